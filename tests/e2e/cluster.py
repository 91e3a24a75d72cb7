"""What the tests of `make e2e` share."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from docker_node import Node, docker
from harness import ControlPlane, Postgres, manifest, provider, wait
from harness.chart import CHART, install_chart

PROVIDERS = [
    provider("random", resources=["random_password"]),
    provider("postgresql", source="cyrilgdn/postgresql", resources=["postgresql_role", "postgresql_database"]),
]


def role(name, **fields):
    return manifest("postgresql", "Role", name, {"name": name, **fields})


class Images:
    def __init__(self, prefix, released_source: Path):
        self.prefix, self.released_source = prefix, released_source
        self.repository = f"{prefix}/tfbridge"
        self.bridge, self.released = map(self._named_by, [CHART, released_source / "deploy/chart"])
        self.providers, self.all_providers = f"{prefix}/providers:small", f"{prefix}/providers:all"
        self.tools, self.client = f"{prefix}/tools:1", f"{prefix}/client:1"

    def _named_by(self, chart):
        return f"{self.repository}:{yaml.safe_load((chart / 'Chart.yaml').read_text())['appVersion']}"

    def remove(self):
        if tags := docker("images", "--format={{.Repository}}:{{.Tag}}", f"{self.prefix}/*").split():
            docker("rmi", "--force", *tags)


@dataclass
class Cluster:
    plane: ControlPlane
    node: Node
    images: Images
    postgres: Postgres

    def install(self, *flags, chart=CHART, **values):
        """With the small providers, unless the values say otherwise. Returns the pods once they are ready."""
        usual = {
            "image": {"repository": self.images.repository},
            "providers": {it["metadata"]["name"]: {"spec": it["spec"]} for it in PROVIDERS},
            "plugins": {"images": [self.images.providers]},
        }
        install_chart(self.plane, usual | values, *flags, chart=chart)
        return self.rolled_out(values.get("replicas", 1))

    def rolled_out(self, replicas=1):
        """An old pod may still be stopping."""
        self.plane.kubectl("rollout", "status", "deployment/tfbridge", "-n", "tfbridge", "--timeout=4m")
        return self.node.ready(replicas)

    def leader(self):
        def holder():
            lease = self.plane.request("GET", "/apis/coordination.k8s.io/v1/namespaces/tfbridge/leases/tfbridge")
            live = [pod for pod in list(self.node.pods.values()) if pod.deadline is None]
            return next((pod for pod in live if pod.name == lease["spec"].get("holderIdentity")), None)

        return wait("a pod to lead", holder)

    def namespace(self):
        """A new one, with a config for the database."""
        name = self.plane.namespace()
        self.plane.apply(name, self.postgres.provider_config())
        return name

    def settle(self, namespace, *items):
        self.plane.apply(namespace, *items)
        return [self.plane.settled(namespace, item)["status"] for item in items]

    def role_id(self, name):
        """Another create would give another."""
        return self.postgres.sql(f"select oid from pg_roles where rolname = '{name}'")

    def events(self, namespace):
        return [event["reason"] for event in self.plane.items(namespace, "v1", "Event")]
