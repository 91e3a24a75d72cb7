"""The provider's calls for a plan and nothing else: upgrade, read, validate and plan. Protocol 5."""

import base64
import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
import msgpack

from harness import Scratch, provider_binary, stubs
from harness.objects import Json

# As OpenTofu and the local runner have it.
PARALLELISM = 10
# As the local runner sets them.
SDK_LOGGERS = "SDK", "SDK_FRAMEWORK", "SDK_HELPER_SCHEMA", "SDK_MUX", "SDK_PROTO"
LOCAL_TUNING = {"GOGC": "400"}
HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
wire, _ = stubs.load("tfplugin")
v5, services = stubs.load("tfplugin5")


def filled(block: Any, given: Json) -> Json:
    """A value needs every attribute and block of its schema."""
    value = {attribute.name: given.get(attribute.name) for attribute in block.attributes}
    for nested in block.block_types:
        items = [filled(nested.block, item) for item in given.get(nested.type_name, [])]
        value[nested.type_name] = None if nested.nesting == wire.SINGLE else items
    return value


def checked(reply: Any) -> Any:
    if any(diagnostic.severity == wire.Diagnostic.ERROR for diagnostic in reply.diagnostics):
        raise RuntimeError(reply.diagnostics)
    return reply


class Bare:
    """Plans the resources of an OpenTofu state. The schema is fetched once, beforehand."""

    def __init__(self, provider: str, settings: Json, type_name: str, configs: dict[str, Json], state: Json) -> None:
        self.provider, self.type_name = provider, type_name
        with self._process() as (_, api):
            schemas = api.GetSchema(wire.Empty())

        def encoded(schema: bytes, given: Json) -> Any:
            return wire.Encoded(msgpack=msgpack.packb(filled(v5.Schema.FromString(schema).block, given)))

        self.settings = encoded(schemas.provider, settings)
        self.objects = [
            (encoded(schemas.resource_schemas[type_name], configs[resource["name"]]), resource["instances"][0])
            for resource in state["resources"]
        ]

    @contextmanager
    def _process(self) -> Iterator[tuple[int, Any]]:
        with Scratch() as scratch:
            quiet = {f"TF_LOG_{name}": "off" for name in (*SDK_LOGGERS, f"PROVIDER_{self.provider.upper()}")}
            env = LOCAL_TUNING | dict(os.environ) | HANDSHAKE | quiet | {"PLUGIN_UNIX_SOCKET_DIR": str(scratch.folder)}
            binary = provider_binary(self.provider)
            with subprocess.Popen(binary, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                try:
                    assert process.stdout
                    socket = process.stdout.readline().decode().split("|")[3]
                    with grpc.insecure_channel(f"unix:{socket}", [("grpc.max_receive_message_length", -1)]) as channel:
                        yield process.pid, services.ProviderStub(channel)
                finally:
                    process.kill()

    @contextmanager
    def configured(self) -> Iterator[tuple[int, Any]]:
        """A new process: its id and its client."""
        with self._process() as (pid, api):
            checked(api.Configure(wire.ConfigureRequest(terraform_version="1.13.0", config=self.settings)))
            yield pid, api

    def plan_all(self, api: Any) -> None:
        if len(self.objects) == 1:
            return self._plan(api, *self.objects[0])
        with ThreadPoolExecutor(PARALLELISM) as threads:
            list(threads.map(lambda pair: self._plan(api, *pair), self.objects))

    def _plan(self, api: Any, config: Any, instance: Json) -> None:
        name, stored = self.type_name, wire.Stored(json=json.dumps(instance["attributes"]).encode())
        upgrade = wire.UpgradeRequest(type_name=name, version=instance["schema_version"], stored=stored)
        state = checked(api.UpgradeResourceState(upgrade)).upgraded_state
        private = base64.b64decode(instance.get("private", ""))
        read = checked(api.ReadResource(wire.ReadRequest(type_name=name, current_state=state, private=private)))
        checked(api.ValidateResourceTypeConfig(wire.ValidateResourceRequest(type_name=name, config=config)))
        prior = {"prior_state": read.new_state, "prior_private": read.private, "prior_identity": read.new_identity}
        if not read.HasField("new_identity"):
            del prior["prior_identity"]
        plan = wire.PlanRequest(type_name=name, proposed_new_state=read.new_state, config=config, **prior)
        checked(api.PlanResourceChange(plan))
