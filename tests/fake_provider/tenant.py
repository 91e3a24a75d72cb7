"""One namespace of a cluster in which Modules make things of the fake provider."""

from typing import Any

from fake_provider import FakeProvider
from harness import ControlPlane, provider_config
from harness.modules import listed, module
from harness.objects import Json

TREE = """
variable "name" {
  type        = string
  description = "Of the root"
  validation {
    condition     = !endswith(var.name, "-bad")
    error_message = "It must be good."
  }
}
variable "leaves" {
  type    = set(string)
  default = []
}
variable "value" { default = "v" }
resource "fake_thing" "root" {
  name  = var.name
  value = var.value
}
resource "fake_thing" "leaf" {
  for_each = var.leaves
  name     = "${fake_thing.root.id}.${each.key}"
}
output "root" { value = fake_thing.root.id }
output "leaves" { value = { for key, leaf in fake_thing.leaf : key => leaf.id } }
"""


class Tenant:
    """Remote names begin with the namespace, and are given here without it."""

    def __init__(self, plane: ControlPlane, fake: FakeProvider, namespace: str | None = None) -> None:
        self.plane, self.fake, self.namespace = plane, fake, plane.namespace(namespace)
        fake.fail()
        plane.apply(self.namespace, provider_config("fake"))

    def named(self, name: str) -> str:
        return f"{self.namespace}-{name}"

    def module(self, text: str | None = TREE, suffix: str = "", **spec: Any) -> Json:
        """The tenant's own Module, whose kind no other test has."""
        return module(f"m{self.namespace.removeprefix('test-')}{suffix}", text, **spec)

    def offer(self, text: str | None = TREE, suffix: str = "", **spec: Any) -> Json:
        """Makes or edits that Module, and returns it once it is served."""
        offered = self.module(text, suffix, **spec)
        self.plane.apply(None, offered)
        return self.plane.settled(None, offered)

    def settle(self, item: Json, reason: str = "UpToDate") -> Json:
        """Applies the object, and returns its status."""
        self.plane.apply(self.namespace, item)
        return self.status(item, reason)

    def status(self, item: Json, reason: str = "UpToDate") -> Json:
        status: Json = self.plane.settled(self.namespace, item, reason)["status"]
        return status

    def approve(self, item: Json) -> dict[str, str]:
        """Returns what the plan listed, once the approval is taken."""
        status = self.status(item, "ApprovalRequired")
        plan = status["plan"]["id"]
        self.plane.annotate(self.namespace, item, "tfbridge.dev/approve", plan)
        self.plane.until(
            self.namespace, item, "go on", lambda it: it.get("status", {}).get("plan", {}).get("id") != plan
        )
        return listed(status)

    def children(self, kind: str = "Thing") -> dict[str, Json]:
        """By address."""
        found = self.plane.items(self.namespace, "fake.tfbridge.dev/v1alpha1", kind)
        addressed = ((it["metadata"].get("annotations", {}).get("tfbridge.dev/address"), it) for it in found)
        return {address: it for address, it in addressed if address}

    def _own(self, names: list[str]) -> list[str]:
        return [name.removeprefix(self.named("")) for name in names if name.startswith(self.named(""))]

    def remote(self) -> set[str]:
        return set(self._own([file.name for file in self.fake.remote.iterdir()]))

    def deleted(self) -> list[str]:
        return self._own(self.fake.deleted())

    def calls(self, call: str) -> list[str]:
        """The names in the configs of those calls."""
        return self._own([(entry.get("config") or {}).get("name") or "" for entry in self.fake.calls(call)])
