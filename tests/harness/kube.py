"""A real Kubernetes control plane, with no nodes."""

import json
import re
import secrets
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.kube_api import JSON, MERGE, ApiError, KubeApi
from harness.lab import BIN, VERSIONS
from harness.network import free_port, listening
from harness.objects import Json, provider_config
from harness.process import Process, Scratch, run, wait

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CONTROLLERS = ["namespace", "garbagecollector", "clusterrole-aggregation"]
WORKLOAD_CONTROLLERS = ["deployment", "replicaset", "disruption", "serviceaccount", "root-ca-cert-publisher"]
REQUESTS = re.compile(r'apiserver_request_total\{.*,resource="(\w+)".*verb="(\w+)".*\} (\S+)')
USUAL_PROVIDERS = {*VERSIONS, "fake", "terraform"}


def private_key() -> str:
    """A throwaway P-256 key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode()


class ControlPlane(Scratch, KubeApi):
    """etcd, the API server with RBAC, and the namespace and garbage collectors. `flags` go to the API server.

    With `workloads`, Deployments get pods, for which a `docker_node.Node` can then be started.
    """

    def __init__(self, *flags: str, workloads: bool = False) -> None:
        Scratch.__init__(self)
        KubeApi.__init__(self, free_port(), self.folder / "certs/apiserver.crt", secrets.token_hex())
        self.flags = flags
        self.controllers = CONTROLLERS + (WORKLOAD_CONTROLLERS if workloads else [])
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self.token)

    def open(self) -> None:
        self.write("accounts.key", private_key())
        self.write("tokens.csv", f"{self.token},admin,admin,system:masters\n")
        self._start_etcd()
        self.start_api_server()
        self.spawn(
            "kube-controller-manager",
            BIN / "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(self.controllers)}",
            f"--root-ca-file={self.authority}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        )

    def _start_etcd(self) -> None:
        port = free_port()
        self._etcd_url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        etcd = self.spawn(
            "etcd",
            BIN / "etcd",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        etcd.until("etcd to listen", lambda: listening(port))

    def start_api_server(self) -> None:
        """Starts the API server; again, after `api_server.stop()`, to end an outage."""
        self.api_server: Process = self.spawn(
            "kube-apiserver",
            BIN / "kube-apiserver",
            f"--etcd-servers={self._etcd_url}",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            *self.flags,
        )
        self.api_server.until("the API server to be ready", self._ready, seconds=180)

    def _ready(self) -> bool:
        with suppress(OSError, ApiError):
            return self.request("GET", "/readyz") == "ok" and bool(self._find("/api/v1/namespaces/default"))
        return False

    def write_kubeconfig(self, name: str, token: str) -> Path:
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "lab", "cluster": {"server": self.url, "certificate-authority": str(self.authority)}}
            ],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        return self.write(name, json.dumps(config))

    def account_kubeconfig(self, namespace: str, account: str) -> Path:
        """A kubeconfig with only the rights of an existing ServiceAccount."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        token = self.request("POST", path, {"spec": {}})["status"]["token"]
        return self.write_kubeconfig(f"kubeconfig-{namespace}-{account}", token)

    def kubectl(self, *words: object, **options: Any) -> str:
        """Returns what kubectl printed. Takes `input`, and `check=False`."""
        flags = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"
        return run(BIN / "kubectl", *flags, *words, **options).stdout

    def namespace(self, name: str | None = None, labels: dict[str, str] | None = None) -> str:
        """Makes sure of a namespace, by default a new one, and returns its name."""
        name = name or f"test-{secrets.token_hex(4)}"
        self.apply(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        return name

    def records(self, namespace: str, state_namespace: str = "tfbridge") -> list[Json]:
        """The Secrets that hold the records of a namespace."""
        path = f"/api/v1/namespaces/{state_namespace}/secrets?labelSelector=tfbridge.dev/namespace%3D{namespace}"
        return [{"apiVersion": "v1", "kind": "Secret", **item} for item in self.request("GET", path)["items"]]

    def requests(self) -> Counter[tuple[str, str]]:
        """How many the API server has had so far, by "reads" or "writes" and by resource.

        Leases are left out: they are renewed whatever a controller does, and the API server has its own.
        """
        counts: Counter[tuple[str, str]] = Counter()
        for resource, verb, count in REQUESTS.findall(self.request("GET", "/metrics")):
            if resource != "leases" and verb not in ("LIST", "WATCH"):
                counts["reads" if verb == "GET" else "writes", resource] += int(float(count))
        return counts

    def clear(self) -> None:
        """Removes tfbridge's objects, records and CRDs, but for the usual Providers. No controller may be running."""
        groups = [it["name"] for it in self.request("GET", "/apis")["groups"] if it["name"].endswith("tfbridge.dev")]
        for group in groups:
            self._clear_group(group)
        self._resources.clear()
        self.request("DELETE", "/api/v1/namespaces/tfbridge/secrets?fieldSelector=type%3Dtfbridge.dev/record")

    def _clear_group(self, group: str) -> None:
        root = f"/apis/{group}/v1alpha1"
        plurals = [it["name"] for it in (self._find(root) or {}).get("resources", []) if "/" not in it["name"]]
        with closing(self.connect()) as over:
            for plural in plurals:
                for item in (self._find(f"{root}/{plural}") or {}).get("items", []):
                    name, space = item["metadata"]["name"], item["metadata"].get("namespace")
                    if plural == "providers" and name in USUAL_PROVIDERS:
                        continue
                    path = f"{root}/namespaces/{space}/{plural}/{name}" if space else f"{root}/{plural}/{name}"
                    # The garbage collector may be ahead.
                    with suppress(ApiError):
                        self.send(over, "PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
                        self.send(over, "DELETE", path, None, JSON)
        # Another provider's Thing would make that kind ambiguous.
        if group != "tfbridge.dev" and group.partition(".")[0] not in USUAL_PROVIDERS:
            for plural in plurals:
                with suppress(ApiError):
                    self.request("DELETE", f"{CRDS}/{plural}.{group}")
            wait(f"the kinds of {group} to go", lambda: not self._find(root))

    def approve(self, namespace: str, item: Json, reason: str = "ReplacementRequired") -> None:
        """Approves the plan with which the object comes to wait."""
        self.annotate(
            namespace, item, "tfbridge.dev/approve", self.settled(namespace, item, reason)["status"]["plan"]["id"]
        )

    def provider_config(self, name: str = "default") -> Json:
        """A ProviderConfig that points the kubernetes provider at this API server."""
        settings = {"host": self.url, "token": self.token, "clusterCaCertificate": self.authority.read_text()}
        return provider_config("kubernetes", settings, name)
