"""The sidecar and the controller."""

import os
import signal
from collections.abc import Iterable
from pathlib import Path

from harness.kube import ControlPlane
from harness.lab import BINARY, CACHE, PLUGINS, plugin_flags
from harness.network import listening
from harness.process import Process, Scratch


class Bridge(Scratch):
    """Starts nothing until asked. Without a control plane, only the sidecar can run.

    `sidecar.stop()` and `controller.stop()` are `kill -9`; starting either again appends to its log.
    `env` adds to the environment of both.
    """

    sidecar: Process
    controller: Process

    def __init__(
        self, plane: ControlPlane | None = None, plugins: Iterable[Path] = PLUGINS, state_namespace: str = "tfbridge"
    ) -> None:
        super().__init__()
        self.plane, self.state_namespace, self.binary = plane, state_namespace, BINARY
        self.socket = self.folder / "bridge.sock"
        self.address = f"unix://{self.socket}"
        self.flags = [*plugin_flags(plugins), "--cache-dir", str(CACHE)]
        # A killed process cannot remove its providers' socket folders, so they go where `close` will.
        self.env = {"TMPDIR": str(self.folder)}
        # With one identity, no controller waits for the Lease of one that was killed before it.
        self.env["TFBRIDGE_IDENTITY"] = "tests"

    def start(self, *controller_flags: object) -> None:
        self.start_sidecar()
        self.start_controller(*controller_flags)

    def start_sidecar(self, *flags: object) -> None:
        command = self.binary, "serve", "--listen", self.address, *self.flags, *flags
        self.sidecar = self.spawn("sidecar", *command, env=os.environ | self.env)
        self.sidecar.until("the sidecar to listen", lambda: listening(self.socket))

    def start_controller(self, *flags: object, embedded: bool = False, kubeconfig: Path | None = None) -> None:
        """With `embedded`, the controller runs providers itself and needs no sidecar."""
        assert self.plane, "a controller needs a control plane"
        # A restart writes nothing, so that whatever is written then is the controller's doing.
        if not hasattr(self, "controller"):
            self.plane.namespace(self.state_namespace)
        engine = self.flags if embedded else ["--bridge", self.address]
        command = self.binary, "controller", "--state-namespace", self.state_namespace, *engine, *flags
        env = os.environ | self.env | {"KUBECONFIG": str(kubeconfig or self.plane.kubeconfig)}
        self.controller = self.spawn("controller", *command, env=env)

    def restart_sidecar(self, *flags: object, how: signal.Signals = signal.SIGKILL) -> None:
        self.sidecar.stop(how)
        self.start_sidecar(*flags)

    def restart_controller(self, *flags: object, how: signal.Signals = signal.SIGKILL) -> None:
        self.controller.stop(how)
        self.start_controller(*flags)

    def output(self) -> str:
        """All that both have logged."""
        return "".join(log.read_text(encoding="utf-8") for log in sorted(self.folder.glob("*.log")))
