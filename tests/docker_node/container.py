"""One container of a pod: its flags, its process and its probes."""

import socket
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from docker_node import volumes
from docker_node.docker import docker
from harness.objects import Json


def flags(pod: Json, spec: Json, mounts: dict[str, Path]) -> list[str]:
    """Those of `docker run`, with the image and the command."""
    security = pod["spec"]["securityContext"] | spec["securityContext"]
    words = [f"--user={security['runAsUser']}:{security['runAsGroup']}"]
    words += [f"--group-add={security['fsGroup']}"] if "fsGroup" in security else []
    words += ["--read-only"] if security.get("readOnlyRootFilesystem") else []
    words += [] if security.get("allowPrivilegeEscalation", True) else ["--security-opt=no-new-privileges"]
    words += [f"--cap-drop={name}" for name in security.get("capabilities", {}).get("drop", [])]
    for entry in spec.get("env", []):
        value = volumes.field(pod, entry["valueFrom"]) if "valueFrom" in entry else entry["value"]
        words.append(f"--env={entry['name']}={value}")
    for mount in spec.get("volumeMounts", []):
        words.append(f"--volume={mounts[mount['name']]}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
    command = spec.get("command", [])
    words += [f"--entrypoint={program}" for program in command[:1]]
    return [*words, spec["image"], *command[1:], *spec.get("args", [])]


@dataclass
class Probe:
    spec: Json
    port: Path
    """A socket that leads to the container's port."""
    has_passed: bool = False
    failures: int = 0
    due: float = 0

    @property
    def has_failed(self) -> bool:
        return bool(self.failures >= self.spec["failureThreshold"])

    def run_if_due(self) -> None:
        if time.monotonic() >= self.due:
            passes = 200 <= self._status() < 400
            self.has_passed |= passes
            self.failures = 0 if passes else self.failures + 1
            self.due = time.monotonic() + self.spec["periodSeconds"]

    def _status(self) -> int:
        with closing(HTTPConnection("127.0.0.1")) as connection, suppress(OSError, HTTPException):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(self.spec["timeoutSeconds"])
            connection.sock.connect(str(self.port))
            connection.request("GET", self.spec["httpGet"]["path"])
            return connection.getresponse().status
        return 0


@dataclass
class Container:
    spec: Json
    name: str
    """The engine's name for it."""
    flags: list[str]
    ports: dict[str, Path]
    log: Path
    starts: int = 0
    process: subprocess.Popen[bytes] | None = None
    probes: dict[str, Probe] = field(default_factory=dict)

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def has_started(self) -> bool:
        return self.is_running and ("startupProbe" not in self.probes or self.probes["startupProbe"].has_passed)

    @property
    def is_ready(self) -> bool:
        probe = self.probes.get("readinessProbe")
        return self.has_started and (probe is None or (probe.has_passed and not probe.has_failed))

    def start(self) -> None:
        """Returns once it can get a signal."""
        docker("create", "--rm", f"--name={self.name}", *self.flags)
        with self.log.open("ab") as out:
            command = ["docker", "start", "--attach", self.name]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        while self.is_running and docker("inspect", "--format={{.State.Status}}", self.name, check=False) == "created":
            time.sleep(0.1)
        self.starts += 1
        specs = {kind: spec for kind, spec in self.spec.items() if kind.endswith("Probe")}
        self.probes = {kind: Probe(spec, self.ports[spec["httpGet"]["port"]]) for kind, spec in specs.items()}

    def probe(self) -> None:
        """Kills it if it does not start or is not alive."""
        for kind, probe in self.probes.items():
            if (kind == "startupProbe") != self.has_started:
                probe.run_if_due()
            if probe.has_failed and kind != "readinessProbe":
                self.signal("KILL")

    def signal(self, name: str) -> None:
        docker("kill", f"--signal={name}", self.name, check=False)

    def shell(self, script: str) -> str:
        return docker("exec", self.name, "sh", "-c", script)

    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")
