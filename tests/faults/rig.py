"""The running system, with a handle on each part that can break."""

import base64
import gzip
import json
import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from faults.cable import Cable
from faults.cloud import OWNER, Cloud, Point, Trap
from faults.subjects import ROLE, VPC, Change, Subject
from harness import Bridge, ControlPlane, Moto, provider, wait
from harness.objects import Json
from harness.process import children

ACCESS_KEY = "testing"


def _is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


class Rig(Bridge):
    """A bridge for one new namespace. It reaches the API server through `cable`, and its own mock through `cloud`."""

    plane: ControlPlane

    def __init__(self, plane: ControlPlane) -> None:
        self.namespace = plane.namespace()
        super().__init__(plane, state_namespace=f"{self.namespace}-state")

    def open(self) -> None:
        self.moto = self.cleanup.enter_context(Moto())
        self.ec2, self.iam = self.moto.client("ec2"), self.moto.client("iam")
        self.cloud, self.cable = Cloud(self.moto.port), Cable(self.plane.port)
        self.cleanup.callback(self.cloud.close)
        self.cleanup.callback(self.cable.close)
        relayed = self.plane.kubeconfig.read_text().replace(self.plane.url, f"https://127.0.0.1:{self.cable.port}")
        self._kubeconfig = self.write("kubeconfig", relayed)
        self.restore()
        self.plane.install(provider("aws", resources=["aws_vpc", "aws_iam_role"]), VPC.name, ROLE.name)
        self.use_key(ACCESS_KEY)

    def restore(self) -> None:
        """Mends the cable and, like a kubelet, starts whichever container is not running."""
        self.cable.mend()
        if not hasattr(self, "sidecar") or self.sidecar.poll() is not None:
            self.start_sidecar()
        if not hasattr(self, "controller") or self.controller.poll() is not None:
            self.start_controller("--watch-namespace", self.namespace, kubeconfig=self._kubeconfig)

    def use_key(self, access_key: str, attempts: int = 1) -> None:
        files = self.moto.config_files(self.cloud.url)
        # An SDK that retries hides the faults from the bridge.
        config = self.moto.provider_config(sharedConfigFiles=files, accessKey=access_key, maxRetries=attempts)
        self.plane.apply(self.namespace, config)

    def kill_providers(self, with_sidecar: bool = False) -> None:
        providers = children(self.sidecar.pid)
        assert providers, "the sidecar runs no provider"
        if with_sidecar:
            self.sidecar.stop()
        else:
            for pid in providers:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        wait("the providers to die", lambda: not any(map(_is_running, providers)))

    def submit(self, subject: Subject) -> None:
        if subject.deleted:
            self.plane.delete(self.namespace, subject.manifest, wait=False)
        else:
            self.plane.apply(self.namespace, subject.manifest)

    def begin(self, subject: Subject, change: Change, point: Point) -> Trap:
        """Asks for a change, with a trap set for it."""
        trap = self.cloud.trap(subject.name, point)
        subject.edit(change)
        self.submit(subject)
        return trap

    def record_secrets(self) -> dict[str, Json]:
        """By the name of their subject. A child of an instance has that within its own."""
        return {
            name: found
            for found in self.plane.records(self.namespace, self.state_namespace)
            for name in OWNER.findall(found["metadata"]["annotations"]["tfbridge.dev/owner"])
        }

    def records(self) -> dict[str, Json]:
        packed = {name: base64.b64decode(found["data"]["record"]) for name, found in self.record_secrets().items()}
        return {name: json.loads(gzip.decompress(record)) for name, record in packed.items()}

    def remote(self) -> defaultdict[str, dict[str, str | None]]:
        """What the cloud has, asked directly: for each owner, the ID and revision of its objects."""
        with self.cloud.mock_lock:
            vpcs = [vpc for vpc in self.ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]]
            roles = [role["RoleName"] for role in self.iam.list_roles()["Roles"]]
            tagged = [(vpc["VpcId"], vpc.get("Tags", [])) for vpc in vpcs]
            tagged += [(name, self.iam.list_role_tags(RoleName=name)["Tags"]) for name in roles]
        owned: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        for identifier, pairs in tagged:
            tags = {pair["Key"]: pair["Value"] for pair in pairs}
            owned[tags.get("Owner", "nobody")][identifier] = tags.get("Revision")
        return owned

    def await_complaints(self, names: set[str], since: int) -> None:
        """Waits until the controller's log, from that offset, says that it will try again for each of these."""

        def complained() -> bool:
            lines = self.controller.log.read_bytes()[since:].decode(errors="replace").splitlines()
            return names <= {name for line in lines if "will try again" in line for name in OWNER.findall(line)}

        wait(f"the controller to fail a call for {sorted(names)}", lambda: complained() or self.controller.poll())
