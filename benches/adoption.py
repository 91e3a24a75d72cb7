"""Two ways to a manifest for an existing object: the search of `tfbridge import`, and GenerateResourceConfig."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
import msgpack
import yaml
from bare import HANDSHAKE, checked, filled, wire
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from work import print_machine, print_table

from harness import Local, Moto, Scratch, manifest, provider_binary
from harness.network import isolate
from harness.objects import Json, camel, errors

TRUST = json.dumps({"Version": "2012-10-17", "Statement": []})
TABLE = {"billingMode": "PAY_PER_REQUEST", "hashKey": "k", "attribute": [{"name": "k", "type": "S"}]}
ALARM = {"comparisonOperator": "GreaterThanThreshold", "evaluationPeriods": 2, "metricName": "m", "namespace": "n"}
OBJECTS: dict[str, Json] = {
    "IamRole": {"name": "a", "assumeRolePolicy": TRUST, "description": "Builds"},
    "IamUser": {"name": "a", "tags": {"team": "a"}},
    "S3Bucket": {"bucket": "adopted"},
    "SnsTopic": {"name": "a"},
    "Vpc": {"cidrBlock": "10.1.0.0/16"},
    "SecurityGroup": {"name": "a", "description": "Web"},
    "CloudwatchLogGroup": {"name": "a", "retentionInDays": 7},
    "CloudwatchMetricAlarm": {"alarmName": "a", "period": 60, "statistic": "Sum", "threshold": 1, **ALARM},
    "DynamodbTable": {"name": "adopted", **TABLE},
    "EcrRepository": {"name": "adopted"},
    "SsmParameter": {"name": "a", "type": "SecureString", "value": "hunter2"},
}


class Generator:
    """tfbridge does not declare this call, so its messages come from the provider's own description."""

    def __init__(self, channel: grpc.Channel, settings: Json) -> None:
        self.channel = channel
        pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        self.methods = pool.FindServiceByName("tfplugin5.Provider").methods_by_name
        self.schemas = self.call("GetSchema")
        self.call("Configure", config={"msgpack": msgpack.packb(filled(self.schemas.provider.block, settings))})

    def call(self, name: str, **fields: Any) -> Any:
        method = self.methods[name]
        request = GetMessageClass(method.input_type)(**fields).SerializeToString()
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self.channel.unary_unary(f"/tfplugin5.Provider/{name}")
        return checked(GetMessageClass(method.output_type).FromString(send(request)))

    def generate(self, type_name: str, instance: Json) -> Json:
        stored = {"json": json.dumps(instance["attributes"]).encode()}
        version = instance["schema_version"]
        state = self.call("UpgradeResourceState", type_name=type_name, version=version, raw_state=stored).upgraded_state
        config = self.call("GenerateResourceConfig", type_name=type_name, state=state).config
        return written(self.schemas.resource_schemas[type_name].block, msgpack.unpackb(config.msgpack))


@contextmanager
def generator(settings: Json) -> Iterator[Generator]:
    with Scratch() as scratch:
        env = HANDSHAKE | {"TMPDIR": str(scratch.folder), "TF_LOG_SDK": "off", "TF_LOG_PROVIDER_AWS": "off"}
        process = scratch.spawn("aws", provider_binary("aws"), env=env)
        lines = process.until("the handshake", lambda: [it for it in process.output().splitlines() if "|grpc|" in it])
        with grpc.insecure_channel(f"unix:{lines[0].split('|')[3]}", [("grpc.max_receive_message_length", -1)]) as to:
            yield Generator(to, settings)


def written(block: Any, config: Json) -> Json:
    """As a manifest has it, without nulls and empty blocks."""
    fields = {camel(it.name): config[it.name] for it in block.attributes if config[it.name] is not None}
    for nested in block.block_types:
        if value := config[nested.type_name]:
            items = [written(nested.block, item) for item in (value if isinstance(value, list) else [value])]
            is_single = nested.max_items == 1 or nested.nesting == wire.SINGLE
            fields[camel(nested.type_name)] = items[0] if is_single else items
    return fields


def verdict(status: Json) -> str:
    if errors(status):
        return "invalid"
    return "matches" if status["plan"]["action"] == "None" else f"{len(status['plan']['changes'])} changes"


def compare(local: Local, config: Json, generate: Generator, resource: Json, kind: str) -> list[str]:
    instance = resource["instances"][0]
    adopts = {"id": instance["attributes"]["id"]}
    started = time.monotonic()
    search = local.call("import", f"aws.{kind}", local.stack([config]), "--id", adopts["id"])
    assert search.stdout, search.stderr
    searched = time.monotonic()
    generated = generate.generate(resource["type"], instance)
    status = local.run("plan", [config, manifest("aws", kind, "generated", generated, import_=adopts)])["generated"]
    return [
        kind,
        "matches" if search.returncode == 0 else "differs",
        str(len(yaml.safe_load(search.stdout)["spec"]["forProvider"])),
        f"{searched - started:.1f} s",
        verdict(status),
        str(len(generated)),
        f"{time.monotonic() - searched:.1f} s",
    ]


def main() -> None:
    # gRPC's handlers abort a child that is forked while a channel is open.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    isolate()
    print_machine()
    with Moto() as moto, Local() as maker, Local() as local, generator(moto.terraform_settings()) as generate:
        config, kinds = moto.provider_config(), {kind.lower(): kind for kind in OBJECTS}
        maker.run("apply", [config, *(manifest("aws", kind, name, OBJECTS[kind]) for name, kind in kinds.items())])
        resources = json.loads(maker.call("state", "export").stdout)["resources"]
        rows = [compare(local, config, generate, resource, kinds[resource["name"]]) for resource in resources]
    print_table(["Kind", "Search", "Fields", "Time", "Generated", "Fields", "Time, with one plan"], rows)


if __name__ == "__main__":
    main()
