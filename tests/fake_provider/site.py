"""The fake provider and a local runner on it."""

import json
from collections.abc import Iterable
from typing import Any

import msgpack

from fake_provider import FakeProvider
from harness import Local, manifest
from harness.objects import Json


def thing(name: str, lifecycle: Json | None = None, spec: Json | None = None, /, **fields: Any) -> Json:
    """A Thing whose remote name is its own, unless `fields` has another."""
    return manifest("fake", "Thing", name, {"name": name} | fields, lifecycle=lifecycle or {}, **spec or {})


class Site:
    def __init__(self, fake: FakeProvider, local: Local) -> None:
        self.fake, self.local = fake, local

    def run(self, verb: str, objects: Iterable[Json], *approved: Json, prune: bool = False) -> dict[str, Json]:
        """`approved` are statuses whose plans are approved."""
        approvals = (f"--approve={status['plan']['id']}" for status in approved)
        return self.local.run(verb, objects, *approvals, *["--prune"] * prune)

    def remote(self) -> set[str]:
        return {file.name for file in self.fake.remote.iterdir()}

    def read(self, name: str) -> Json:
        found: Json = msgpack.unpackb((self.fake.remote / name).read_bytes())
        return found

    def put(self, name: str, /, **fields: Any) -> None:
        """Makes or edits a remote object behind the bridge's back."""
        blank = dict.fromkeys(["faults", "value", "secret", "token"]) | {"id": name, "name": name}
        known = self.read(name) if name in self.remote() else blank
        (self.fake.remote / name).write_bytes(msgpack.packb(known | fields))

    def records(self) -> dict[str, Json]:
        listed = json.loads(self.local.call("state", "list", "-o", "json").stdout)["items"]
        return {item["metadata"]["name"]: item["record"] for item in listed}
