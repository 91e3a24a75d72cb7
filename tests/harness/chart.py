"""The Helm chart, the files generated for deploy/, and a stand-in for the kubelet."""

import json
import os
import re
import signal
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import yaml

from harness.kube import ControlPlane
from harness.lab import BIN, BINARY, CACHE, PLUGINS, ROOT
from harness.network import free_port
from harness.objects import Json
from harness.process import Process, Scratch, run

CHART = ROOT / "deploy/chart"
MANIFESTS = ROOT / "deploy/manifests.yaml"
CRDS = {f"{kind}s": CHART / f"crds/{kind}.yaml" for kind in ("provider", "module", "inputgrant")}
ACCOUNT = "system:serviceaccount:tfbridge:tfbridge"
HEADER = "# Written by `make manifests`. Do not edit.\n"
TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"


def helm(*words: object, values: Json | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs helm with none of the user's settings."""
    with Scratch() as home:
        flags = ["--values", home.write("values.json", json.dumps(values))] if values else []
        return run(BIN / "helm", *words, *flags, env={"HOME": str(home.folder)}, check=check)


def install_chart(plane: ControlPlane, values: Json, *more: str, chart: Path = CHART) -> None:
    """As the release `tfbridge`, in the namespace of that name."""
    flags = "--namespace=tfbridge", f"--kubeconfig={plane.kubeconfig}"
    helm("upgrade", "--install", "tfbridge", chart, *flags, *more, values=values)


def documented_values() -> list[Json]:
    """Each YAML block of the guide to operations."""
    page = (ROOT / "docs/guides/operations.md").read_text(encoding="utf-8")
    return [yaml.safe_load(block) for block in re.findall(r"^```yaml\n(.*?)^```", page, re.S | re.M)]


def can(plane: ControlPlane, user: str, verb: str, resource: str, namespace: str = "") -> bool:
    name, _, subresource = resource.partition("/")
    plural, _, group = name.partition(".")
    asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource, "namespace": namespace}
    review = {"spec": {"user": user, "resourceAttributes": asked}}
    return bool(
        plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
    )


def plain_manifests() -> str:
    values = ROOT / "deploy/manifests.values.yaml"
    return HEADER + helm("template", "tfbridge", CHART, "--namespace=tfbridge", "--values", values).stdout


def own_crd(plane: ControlPlane, plural: str) -> str:
    """The CRD of Provider, Module or InputGrant, once a controller has written it."""
    crd: Json = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd["metadata"] = {"name": f"{plural}.tfbridge.dev"}
    stored = plane.until(None, crd, "be written", lambda found: found["metadata"]["annotations"]["tfbridge.dev/digest"])
    crd["metadata"]["labels"] = stored["metadata"]["labels"]
    # They depend on the controller's flags, and a tool that applies this file must not undo them.
    del stored["spec"]["names"]["categories"]
    return HEADER + yaml.safe_dump(crd | {"spec": stored["spec"]}, width=120)


class Pod(Scratch):
    """Runs the tfbridge containers of a pod spec as processes, in a kubelet's order.

    Volumes become folders and ports move to loopback. A container that mounts the token gets `kubeconfig`.
    """

    def __init__(self, name: str, spec: Json, kubeconfig: os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.name, self.spec, self.kubeconfig = name, spec, kubeconfig
        self.volumes = {volume["name"]: self.folder / volume["name"] for volume in spec["volumes"]}
        for folder in self.volumes.values():
            folder.mkdir()
        self.volumes |= {"plugins": PLUGINS[0], "cache": CACHE}
        self.processes: list[Process] = []

    def open(self) -> None:
        for container in self.spec["initContainers"] + self.spec["containers"]:
            if "tfbridge" in container["image"]:
                self._start(container)

    def _start(self, container: Json) -> None:
        mounts = {mount["mountPath"]: self.volumes[mount["name"]] for mount in container["volumeMounts"]}
        ports = {port["name"]: free_port() for port in container["ports"]}
        addresses = {f"[::]:{port['containerPort']}": ports[port["name"]] for port in container["ports"]}

        def mapped(word: str) -> str:
            flag, _, value = word.partition("=")
            if value in addresses:
                return f"{flag}=127.0.0.1:{addresses[value]}"
            path = value.removeprefix("unix://")
            if not path.startswith("/"):
                return word
            mount = next((mount for mount in mounts if f"{path}/".startswith(f"{mount}/")), "")
            return word.removesuffix(path) + str(mounts.get(mount, self.folder / "image")) + path.removeprefix(mount)

        fields = {"metadata.name": self.name}
        given = [
            f"{entry['name']}={entry.get('value') or fields[entry['valueFrom']['fieldRef']['fieldPath']]}"
            for entry in container.get("env", [])
        ]
        env = {"TMPDIR": str(mounts.get("/tmp", self.folder / "read-only")), "TFBRIDGE_OFFLINE": "1"}
        env |= dict(mapped(entry).split("=", 1) for entry in given)
        if TOKEN_FOLDER in mounts:
            env["KUBECONFIG"] = str(self.kubeconfig)
        process = self.spawn(container["name"], BINARY, *map(mapped, container["args"]), env=env)
        self.processes.append(process)
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            if kind in container:
                _await_probe(process, ports[container[kind]["httpGet"]["port"]], container[kind]["httpGet"]["path"])

    def terminate(self) -> list[int]:
        """Stops the containers, the last first, and returns their exit statuses."""
        return [process.stop(signal.SIGTERM) for process in reversed(self.processes)]

    def output(self) -> str:
        return "".join(process.output() for process in self.processes)


def pod(plane: ControlPlane) -> Pod:
    """The pod of the installed chart, with its ServiceAccount's token. It is not started yet."""
    [deployment] = plane.items("tfbridge", "apps/v1", "Deployment")
    return Pod("tfbridge-0", deployment["spec"]["template"]["spec"], plane.account_kubeconfig("tfbridge", "tfbridge"))


def _await_probe(process: Process, port: int, path: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def passes() -> bool:
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}{path}", timeout=10):
            return True
        return False

    process.until(f"{path} to pass", passes)
