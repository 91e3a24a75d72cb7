"""Our .proto files against what real providers describe through gRPC reflection."""

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from harness import Scratch, provider_binary, stubs

COOKIE = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"
# Our name for a field, and theirs. Names are compared so that two fields of one type cannot be swapped unseen.
RENAMED = {
    "value": {"identity_data"},
    "path": {"attribute"},
    "stored": {"raw_state", "raw_identity"},
    "name": {"attribute_name"},
    "key": {"element_key_string"},
    "index": {"element_key_int"},
}
# The provider of protocol 6 is older than these. Both protocols share their messages.
LISTING = {"ListResource", "ValidateListResourceConfig", "list_resource_schemas", "ListRequest", "ListEvent"}
# Strings that we take as bytes, because they may not be UTF-8.
UNCHECKED_TEXT = {"tfplugin.Diagnostic.summary", "tfplugin.Diagnostic.detail", "tfplugin.Path.Step.key"}
UNCHECKED_TEXT |= {"tfplugin.CallReply.Failure.text"}


@pytest.fixture(scope="module", params=[("random", 5), ("kubernetes", 6)], ids=str)
def described(request):
    name, protocol = request.param
    with Scratch() as scratch:
        env = {"TF_PLUGIN_MAGIC_COOKIE": COOKIE, "PLUGIN_PROTOCOL_VERSIONS": "5,6", "TMPDIR": str(scratch.folder)}
        process = scratch.spawn(name, provider_binary(name), env=env)
        line = process.until("the handshake", lambda: [it for it in process.output().splitlines() if "|grpc|" in it])
        _, spoken, _, socket, *_ = line[0].split("|")
        assert int(spoken) == protocol
        with grpc.insecure_channel(f"unix:{socket}") as channel:
            yield protocol, DescriptorPool(ProtoReflectionDescriptorDatabase(channel))


def compare(ours, theirs, seen, schema):
    """Checks every field that we declare, and follows the schemas that we keep as bytes."""
    if (ours.full_name, theirs.full_name) in seen:
        return
    seen.add((ours.full_name, theirs.full_name))
    for field in ours.fields:
        other = theirs.fields_by_number.get(field.number)
        if field.name in LISTING and theirs.file.package == "tfplugin6":
            continue
        assert other, f"{theirs.full_name} has no field {field.number}"
        assert other.name in {field.name, *RENAMED.get(field.name, ())}, field.full_name
        assert field.is_repeated == other.is_repeated, field.full_name
        if field.type == FieldDescriptor.TYPE_BYTES and other.message_type:
            common = stubs.load("tfplugin")[0]
            identity, function = common.IdentitySchema.DESCRIPTOR, common.Function.DESCRIPTOR
            kept = {"Schema": schema, "ResourceIdentitySchema": identity, "Function": function}[other.message_type.name]
            compare(kept, other.message_type, seen, schema)
            continue
        assert (FieldDescriptor.TYPE_STRING if field.full_name in UNCHECKED_TEXT else field.type) == other.type, (
            field.full_name
        )
        if field.message_type:
            compare(field.message_type, other.message_type, seen, schema)
        if field.enum_type:
            values = [{value.name: value.number for value in it.enum_type.values} for it in (field, other)]
            assert values[0].items() >= values[1].items(), field.full_name


def test_every_call_and_field_is_as_the_provider_describes_it(described):
    protocol, pool = described
    files = [stubs.load(name)[0].DESCRIPTOR for name in (f"tfplugin{protocol}", "plugin", "tfplugin")]
    seen, newer = set(), LISTING if protocol == 6 else set()
    for service in (service for file in files for service in file.services_by_name.values()):
        for method in (it for it in service.methods if it.name not in newer):
            other = pool.FindServiceByName(service.full_name).methods_by_name[method.name]
            assert (method.client_streaming, method.server_streaming) == (
                other.client_streaming,
                other.server_streaming,
            )
            for ours, theirs in ((method.input_type, other.input_type), (method.output_type, other.output_type)):
                compare(ours, theirs, seen, files[0].message_types_by_name["Schema"])
    declared = {
        message.full_name
        for file in files
        for message in file.message_types_by_name.values()
        if message.name not in newer
    }
    assert declared <= {ours for ours, _ in seen}
