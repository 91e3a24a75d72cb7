"""The fake provider's process. __init__.py says how to steer it."""

import base64
import json
import os
import queue
import signal
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import grpc
import msgpack
import schema

OPTIONS = json.loads(sys.argv[1])
FOLDER, PROTOCOL, OLD = Path(OPTIONS["folder"]), OPTIONS["protocol"], OPTIONS["old"]
wire, versioned = import_module("tfplugin_pb2"), import_module(f"tfplugin{PROTOCOL}_pb2")

Json = dict[str, Any]
UNKNOWN = msgpack.ExtType(0, b"\0")
GARBAGE = {"msgpack": b"\x93\x01"}
# A byte that no character has, and a character that is cut short.
NOT_TEXT = b"a\xff\xe2\x82z".decode(errors="surrogateescape")
STATE_FIELDS = ("new_state", "planned_state", "upgraded_state", "state")

settings: Json = {}
leaked: list[bytes] = []
stopped = threading.Event()
printed: queue.Queue[bytes] = queue.Queue(maxsize=1)


def decode(encoded: Any) -> Any:
    return msgpack.unpackb(encoded.msgpack, unicode_errors="surrogateescape")


def encode(value: object) -> Json:
    return {"msgpack": msgpack.packb(value, unicode_errors="surrogateescape")}


def error(summary: str) -> Json:
    return {"diagnostics": [{"severity": "ERROR", "summary": summary}]}


def quote(subject: Json) -> Json:
    texts = [(values.get(key) or "") for values in (subject, settings) for key in ("secret", "label")]
    quoted = (f"{text} ({base64.b64encode(text.encode()).decode()})" for text in texts)
    return error(f"fake refusal of {', '.join(quoted)}")


def note(call: str, **facts: object) -> None:
    line = json.dumps({"call": call, "pid": os.getpid(), **facts}, default=bytes.decode) + "\n"
    with (FOLDER / "journal").open("ab", buffering=0) as journal:
        journal.write(line.encode())


def computed(value: Any, old: object, new: object) -> Any:
    """Replaces `old` with `new` in every computed attribute."""
    if isinstance(value, dict):
        return {k: new if k in ("id", "uid") and v == old else computed(v, old, new) for k, v in value.items()}
    return [computed(item, old, new) for item in value] if isinstance(value, list) else value


def identity(type_name: str, state: Json | None) -> Json | None:
    return {"value": encode({"name": state["name"]})} if state and type_name in schema.IDENTITIES and not OLD else None


def remote(name: str) -> Path:
    return FOLDER / "remote" / name


def schemas(_: Any) -> Json:
    def encoded(block: Json) -> Any:
        return versioned.Schema(block=block).SerializeToString()

    added = msgpack.unpackb((FOLDER / "types").read_bytes()) if (FOLDER / "types").exists() else {}
    return {
        "provider": encoded(schema.OLD_PROVIDER if OLD else schema.PROVIDER),
        "provider_meta": None if OLD else encoded(schema.META),
        "resource_schemas": {name: encoded(block) for name, block in (schema.resources(PROTOCOL) | added).items()},
        "data_source_schemas": {name: encoded(block) for name, block in schema.DATA_SOURCES.items()},
        "ephemeral_resource_schemas": {name: encoded(block) for name, block in schema.EPHEMERAL.items()},
        "list_resource_schemas": {} if OLD else {name: encoded(block) for name, block in schema.LISTS.items()},
        "server_capabilities": None if OLD else {"plan_destroy": True, "get_provider_schema_optional": True},
    }


def identity_schemas(_: Any) -> Json:
    encoded = {k: wire.IdentitySchema(identity_attributes=v).SerializeToString() for k, v in schema.IDENTITIES.items()}
    return {"identity_schemas": encoded}


def configure(request: Any) -> Json:
    settings.update(decode(request.config))
    return {}


def read(request: Any) -> Json:
    stored = remote(decode(request.current_state)["name"])
    state = msgpack.unpackb(stored.read_bytes()) if stored.exists() else None
    if state and "hidden" in decode(request.current_state) and "secret" in state:
        state["hidden"] = state.pop("secret")
    return {"new_state": encode(state), "private": request.private, "new_identity": identity(request.type_name, state)}


def plan(request: Any) -> Json:
    state = computed(decode(request.proposed_new_state), None, UNKNOWN)
    if state and "token" in state:
        state["token"] = None
    return {
        "planned_state": encode(state),
        "requires_replace": [{"steps": [{"name": "name"}]}],
        "planned_private": request.prior_private,
        "planned_identity": identity(request.type_name, state),
    }


def apply(request: Any) -> Json:
    if state := decode(request.planned_state):
        state = computed(state, UNKNOWN, state["name"])
        remote(state["name"]).write_bytes(msgpack.packb(state))
    else:
        name = decode(request.prior_state)["name"]
        remote(name).unlink(missing_ok=True)
        note("deleted", name=name)
    return {"new_state": encode(state), "private": b"\xff\0", "new_identity": identity(request.type_name, state)}


def import_(request: Any) -> Json:
    name = request.id or decode(request.identity.value)["name"]
    stub = {"json": json.dumps({"id": name, "name": name}).encode()}
    return {"imported_resources": [{"type_name": "fake_other"}, {"type_name": request.type_name, "state": stub}]}


def list_(data: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
    request = wire.ListRequest.FromString(data)
    config, fault = decode(request.config), json.loads((FOLDER / "faults").read_bytes()).get("list")
    note("list", config=config)
    for file in sorted((FOLDER / "remote").glob(f"{config['prefix'] or ''}*")):
        yield wire.ListEvent(identity=identity(request.type_name, {"name": file.name})).SerializeToString()
    before(fault, {}, context)
    if refused := refusal(fault, {}):
        summary = refused["diagnostics"][0]["summary"].encode()
        yield wire.ListEvent(diagnostic=[{"severity": "ERROR", "summary": summary}]).SerializeToString()


def move(request: Any) -> Json:
    """To a type that a test has added, which calls the `secret` of a fake_thing `hidden`."""
    state = json.loads(request.source_state.json)
    note(
        "moved",
        source=[request.source_provider_address, request.source_type_name],
        private=request.source_private.hex(),
    )
    if state.get("value") == "immovable":
        return quote(state)
    state = {"hidden" if key == "secret" else key: value for key, value in state.items()}
    return {"target_state": encode(state), "target_private": request.source_private}


def read_data(request: Any) -> Json:
    config = decode(request.config)
    is_volatile = config["name"].endswith("-volatile")
    return {"state": encode(config | {"id": str(uuid.uuid4()) if is_volatile else config["name"]})}


def open_(request: Any) -> Json:
    config, ticket = decode(request.config), f"ticket-{uuid.uuid4()}"
    note("opened", ticket=ticket)
    renew_at = {"seconds": 1} if config["renew"] else None
    return {"result": encode(config | {"id": ticket}), "private": ticket.encode(), "renew_at": renew_at}


def renew(request: Any) -> Json:
    return {"private": request.private + b"+", "renew_at": {"seconds": 1}}


def close(request: Any) -> Json:
    """The ticket has a plus for each renewal."""
    note("closed", ticket=request.private)
    return {}


def stop(_: Any) -> Json:
    stopped.set()
    return {}


# Our name for each call, its handler, and its names in the two protocols.
CALLS: list[tuple[str, Callable[[Any], Json], str]] = [
    ("schemas", schemas, "GetSchema GetProviderSchema"),
    ("identity_schemas", identity_schemas, "" if OLD else "GetResourceIdentitySchemas"),
    ("validate_provider", lambda _: {}, "PrepareProviderConfig ValidateProviderConfig"),
    ("validate", lambda _: {}, "ValidateResourceTypeConfig ValidateResourceConfig"),
    ("validate_data", lambda _: {}, "ValidateDataSourceConfig ValidateDataResourceConfig"),
    ("validate_list", lambda _: {}, "ValidateListResourceConfig"),
    ("configure", configure, "Configure ConfigureProvider"),
    ("upgrade", lambda request: {"upgraded_state": {"json": request.stored.json}}, "UpgradeResourceState"),
    ("read", read, "ReadResource"),
    ("plan", plan, "PlanResourceChange"),
    ("apply", apply, "ApplyResourceChange"),
    ("import", import_, "ImportResourceState"),
    ("move", move, "MoveResourceState"),
    ("read_data", read_data, "ReadDataSource"),
    ("validate_ephemeral", lambda _: {}, "ValidateEphemeralResourceConfig"),
    ("open", open_, "OpenEphemeralResource"),
    ("renew", renew, "RenewEphemeralResource"),
    ("close", close, "CloseEphemeralResource"),
    ("stop", stop, "Stop StopProvider"),
]


def dial() -> None:
    for family, kind, address in json.loads((FOLDER / "servers").read_bytes()):
        try:
            with socket.socket(family, kind) as client:
                target = address if isinstance(address, str) else tuple(address)
                if kind == socket.SOCK_DGRAM:
                    client.sendto(b"hello", target)
                else:
                    client.connect(target)
            note("dial", errno=None)
        except OSError as failure:
            note("dial", errno=failure.errno)


def before(fault: str | None, subject: Json, context: grpc.ServicerContext) -> None:
    match fault:
        case "panic":
            stack = "".join(f"main.frame{depth}()\n\t/src/main.go:{depth}\n" for depth in range(200))
            os.write(2, f"panic: fake trouble with {subject.get('secret')}\n\ngoroutine 1 [running]:\n{stack}".encode())
            os._exit(2)
        case "exit":
            os._exit(7)
        case "hang":
            while not stopped.wait(0.05) and not (FOLDER / "released").exists():
                pass
        case "fragile":
            while not (FOLDER / "released").exists():
                if not context.is_active():
                    os._exit(2)
                time.sleep(0.05)
        case "stuck":
            stopped.wait()
        case "leak":
            leaked.append(b"x" * (64 << 20))
        case "chatty":
            noise = b"[DEBUG] chatter \xff" * 4096 + b"\n"
            for _ in range(64):
                os.write(1, noise)
                os.write(2, noise)
                printed.put(b"\x08\x01\x12\x07chatter")
        case "dial":
            dial()
        case "status":
            context.abort(grpc.StatusCode.INTERNAL, "fake status")


def refusal(fault: str | None, subject: Json) -> Json | None:
    if fault == "quote":
        return quote(subject)
    if fault and fault.startswith("say:"):
        return error(fault.removeprefix("say:"))
    return error("fake failure") if fault == "error" else None


def shirk(fault: str | None, values: Json) -> Json | None:
    """The reply to a delete that is not carried out."""
    replies = {"undying": {"new_state": encode(None)}, "undeletable": error("fake failure")}
    return replies.get(fault or "") if not values.get("config") else None


def pretend(fault: str | None, request: Any) -> Json | None:
    """A reply that does not look at the remote object."""
    match fault:
        case "absent":
            return {"new_state": encode(None)}
        case "blind":
            return {"new_state": encode(decode(request.current_state))}
        case "boastful":
            return {"new_state": encode(decode(request.planned_state))} | error("fake failure")
    return None


def spoil(fault: str | None, reply: Json) -> Json:
    states = [field for field in STATE_FIELDS if field in reply]
    match fault:
        case "partial":
            return reply | error("fake failure")
        case "warn":
            return reply | {"diagnostics": [{"severity": "WARNING", "summary": "fake warning"}]}
        case "hang" if stopped.is_set():
            return reply | error("stopped")
        case "garbage" if "resource_schemas" in reply:
            reply["resource_schemas"]["fake_broken"] = versioned.Schema(block=schema.BROKEN).SerializeToString()
        case "garbage":
            return reply | dict.fromkeys(states, GARBAGE)
        case "garbage_identity":
            return reply | {field: {"value": GARBAGE} for field in reply if field.endswith("_identity")}
        case "stray" | "legacy":
            strayed = {field: msgpack.unpackb(reply[field]["msgpack"]) for field in states}
            strayed = {field: encode(state and state | {"value": "stray"}) for field, state in strayed.items()}
            return reply | strayed | ({"legacy_type_system": True} if fault == "legacy" else {})
        case "restless" if state := msgpack.unpackb(reply["planned_state"]["msgpack"]):
            return reply | {
                "planned_state": encode(state | {"name": f"{state['name']}-again"}),
                "legacy_type_system": True,
            }
        case "forgetful" if state := msgpack.unpackb(reply["new_state"]["msgpack"]):
            remote(state["name"]).write_bytes(msgpack.packb(state | {"value": None}))
        case "binary":
            return reply | {
                f: encode(msgpack.unpackb(reply[f]["msgpack"]) | {"labels": {NOT_TEXT: NOT_TEXT}}) for f in states
            }
        case "garbled":
            return reply | {"diagnostics": [{"severity": "WARNING", "summary": NOT_TEXT, "detail": NOT_TEXT}]}
        case "warn_quote":
            return reply | {"diagnostics": [quote({})["diagnostics"][0] | {"severity": "WARNING"}]}
        case "deferred":
            return reply | {"deferred": {}}
        case "json":
            return reply | {f: {"json": json.dumps(msgpack.unpackb(reply[f]["msgpack"])).encode()} for f in states}
    return reply


def handler(call: str, work: Callable[[Any], Json], method: Any) -> Any:
    def handle(data: bytes, context: grpc.ServicerContext) -> Any:
        request = getattr(wire, method.input_type.name).FromString(data)
        fields = [field for field in ("config", "current_state", "prior_state") if hasattr(request, field)]
        values = {field: decode(getattr(request, field)) for field in fields}
        subject: Json = next(filter(None, values.values()), {})
        meta = decode(request.provider_meta) if hasattr(request, "provider_meta") and not OLD else None
        faults = json.loads((FOLDER / "faults").read_bytes()) | (settings.get("faults") or {})
        typed = f"{call}:{getattr(request, 'type_name', '')}"
        narrow = faults.get(f"{typed}:{getattr(request, 'id', '')}") or faults.get(typed)
        fault = narrow or (faults | (subject.get("faults") or {})).get(call)
        note(call, config=values.get("config"), label=settings.get("label"), meta=meta, fault=fault)
        before(fault, subject, context)
        reply = refusal(fault, subject) or shirk(fault, values) or pretend(fault, request)
        reply = reply or spoil(fault, work(request))
        for diagnostic in reply.get("diagnostics", []):
            for field in diagnostic.keys() & {"summary", "detail"}:
                diagnostic[field] = diagnostic[field].encode(errors="surrogateescape")
        return getattr(wire, method.output_type.name)(**reply).SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle)


def shutdown(*_: object) -> None:
    note("shutdown")
    os._exit(0)


def stdio(*_: object) -> Iterator[bytes]:
    while True:
        yield printed.get()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folder = Path(os.environ.get("PLUGIN_UNIX_SOCKET_DIR", FOLDER))
    mode = folder.stat().st_mode & 0o777
    note("start", env=dict(os.environ), cwd=str(Path.cwd()), socket_dir=str(folder), socket_dir_mode=mode)
    methods = versioned.DESCRIPTOR.services_by_name["Provider"].methods_by_name
    calls = {n: handler(call, work, methods[n]) for call, work, names in CALLS for n in names.split() if n in methods}
    services = {
        f"tfplugin{PROTOCOL}.Provider": calls | {"ListResource": grpc.unary_stream_rpc_method_handler(list_)},
        "plugin.GRPCController": {"Shutdown": grpc.unary_unary_rpc_method_handler(shutdown)},
        "plugin.GRPCStdio": {} if OLD else {"StreamStdio": grpc.unary_stream_rpc_method_handler(stdio)},
    }
    handlers = [grpc.method_handlers_generic_handler(name, calls) for name, calls in services.items()]
    server = grpc.server(ThreadPoolExecutor(64), handlers, options=[("grpc.max_receive_message_length", -1)])
    address = folder / f"plugin{os.getpid()}"
    server.add_insecure_port(f"unix:{address}")
    server.start()
    print(f"1|{PROTOCOL}|unix|{address}|grpc|", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
