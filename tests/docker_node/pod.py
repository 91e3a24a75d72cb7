"""The life of one pod."""

import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from docker_node import container, volumes
from docker_node.container import Container
from docker_node.docker import docker
from harness.kube import ControlPlane
from harness.kube_api import MERGE, ApiError
from harness.objects import Json
from harness.process import Scratch, wait

RELAY = Path(__file__).with_name("relay.py")
TICK = 0.2


@dataclass
class Host:
    """What the pods of a node share."""

    plane: ControlPlane
    folder: Path
    sandbox_image: str
    """It has Python and coreutils."""
    ports: list[int]
    unpack: Callable[[str], Path]


class Stopping(Exception):
    pass


class Pod:
    """`live` runs it until it is deleted. `events` has each start and exit of a container, in order."""

    def __init__(self, host: Host, found: Json) -> None:
        self.host, self.found, self.name = host, found, found["metadata"]["name"]
        self.folder = host.folder / found["metadata"]["uid"][:8]
        self.path = f"/api/v1/namespaces/{found['metadata']['namespace']}/pods/{self.name}"
        self.sandbox = f"{host.folder.name}-{self.folder.name}"
        self.containers: dict[str, Container] = {}
        self.events: list[str] = []
        self.deadline: float | None = None
        """When its containers are killed. Present once it is told to stop."""
        self.is_ready = self.is_gone = False
        self._running: list[Container] = []

    def stop_within(self, seconds: float) -> None:
        self.deadline = min(time.monotonic() + seconds, self.deadline or float("inf"))

    def live(self) -> None:
        with ExitStack() as cleanup:
            self._prepare(cleanup)
            with suppress(Stopping):
                self._start()
                self._supervise(lambda: False)
            self._stop()
        with suppress(ApiError):
            self.host.plane.request("DELETE", f"{self.path}?gracePeriodSeconds=0")
        self.is_gone = True

    def _prepare(self, cleanup: ExitStack) -> None:
        host, spec = self.host, self.found["spec"]
        (self.folder / "volumes").mkdir(parents=True)
        mounts = {volume["name"]: self._volume(volume) for volume in spec["volumes"]}
        routes = [f"{port}={host.folder}/{port}" for port in host.ports]
        shared = [f"--network=container:{self.sandbox}", f"--label=dev.tfbridge.node={host.folder.name}"]
        shared += ["--env=KUBERNETES_SERVICE_HOST=127.0.0.1", f"--env=KUBERNETES_SERVICE_PORT={host.plane.port}"]
        for one in spec["initContainers"] + spec["containers"]:
            ports = {port["name"]: self.folder / str(port["containerPort"]) for port in one.get("ports", [])}
            routes += [f"{socket}={socket.name}" for socket in ports.values()]
            flags = shared + container.flags(self.found, one, mounts)
            log = self.folder / f"{one['name']}.log"
            log.touch()
            Scratch.logs.add(log)
            self.containers[one["name"]] = Container(one, f"{self.sandbox}-{one['name']}", flags, ports, log)

        flags = [f"--name={self.sandbox}", "--network=none", shared[1], f"--volume={host.folder}:{host.folder}"]
        relay = f"--volume={RELAY}:/relay.py:ro", host.sandbox_image, "python3", "/relay.py", *routes
        docker("run", "--detach", *flags, *relay)
        cleanup.callback(docker, "rm", "--force", self.sandbox)
        # Only root can remove what the containers wrote.
        cleanup.callback(docker, "exec", self.sandbox, "rm", "-rf", self.folder / "volumes")
        docker("exec", self.sandbox, "sh", "-c", volumes.ownership(self.found, f"{self.folder}/volumes"))
        wait("the relay to listen", lambda: docker("logs", self.sandbox))

    def _volume(self, volume: Json) -> Path:
        source = {kind: spec for kind, spec in volume.items() if kind != "name"}
        if "image" in source:
            return self.host.unpack(source["image"]["reference"])
        if "hostPath" in source:
            return Path(source["hostPath"]["path"])
        folder: Path = self.folder / "volumes" / volume["name"]
        volumes.fill(self.host.plane, self.found, source, folder)
        return folder

    def _start(self) -> None:
        """An init container must succeed before the next begins, and a sidecar must pass its startup probe."""
        for spec in self.found["spec"]["initContainers"]:
            self._initialise(self.containers[spec["name"]])
        for spec in self.found["spec"]["containers"]:
            self._launch(self.containers[spec["name"]])

    def _initialise(self, one: Container) -> None:
        self._launch(one)
        self._supervise(lambda: one.has_started if "restartPolicy" in one.spec else one not in self._running)

    def _launch(self, one: Container) -> None:
        one.start()
        self._running.append(one)
        self.events.append(f"{one.spec['name']} started")

    def _reap(self) -> list[Container]:
        """Returns those that have exited and are to run again."""
        again = []
        for one in [one for one in self._running if not one.is_running]:
            assert isinstance(one.process, subprocess.Popen)
            self._running.remove(one)
            self.events.append(f"{one.spec['name']} exited {one.process.returncode}")
            is_init = one.spec in self.found["spec"]["initContainers"] and "restartPolicy" not in one.spec
            again += [one] if one.process.returncode or not is_init else []
        return again

    def _supervise(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            if self.deadline is not None:
                raise Stopping
            for one in self._reap():
                # As CrashLoopBackOff does, with shorter pauses.
                time.sleep(min(one.starts - 1, 5))
                self._launch(one)
            for one in self._running:
                one.probe()
            self._report(all(self.containers[spec["name"]].is_ready for spec in self.found["spec"]["containers"]))
            time.sleep(TICK)

    def _report(self, is_ready: bool) -> None:
        if is_ready != self.is_ready:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
            with suppress(ApiError):
                self.host.plane.request("PATCH", f"{self.path}/status", {"status": status}, MERGE)
            self.is_ready = is_ready

    def _stop(self) -> None:
        """All containers but the sidecars, and then those, the last first."""
        self._report(False)
        specs = self.found["spec"]["initContainers"]
        sidecars = [self.containers[spec["name"]] for spec in specs if "restartPolicy" in spec]
        for group in [[one for one in self._running if one not in sidecars], *([one] for one in reversed(sidecars))]:
            self._signal(group, "TERM", lambda: time.monotonic() < (self.deadline or 0))
            self._signal(group, "KILL", lambda: True)
            self._reap()

    @staticmethod
    def _signal(group: list[Container], name: str, may_wait: Callable[[], bool]) -> None:
        for one in group:
            if one.is_running and may_wait():
                one.signal(name)
        while any(one.is_running for one in group) and may_wait():
            time.sleep(TICK)
