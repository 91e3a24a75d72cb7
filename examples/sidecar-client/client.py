"""Drives one object through the sidecar's protocol, with its record in a file, and prints its status.

    pip install grpcio grpcio-tools
    export PYTHONPATH=../../proto
    python client.py apply pet.json provider.json --record pet.record --bridge unix:///tmp/bridge.sock

The files after the first stand for a cluster: each is sent only when the sidecar asks for it.
Exits 0 once the object matches its spec or is gone. A controller would call again later instead of exiting 1.
"""

import argparse
import fcntl
import json
import os
import sys
from pathlib import Path
from typing import Any

import grpc

# Compiled on the spot, from the folder in PYTHONPATH.
messages: Any
services: Any
messages, services = grpc.protos_and_services("tfbridge/v1/bridge.proto")

# Group, kind, namespace and name.
Key = tuple[str, str, str, str]


class RecordFile:
    """A record, locked for as long as the process lives. In a shared store, use a compare-and-swap instead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = os.open(path.parent, os.O_RDONLY)
        fcntl.flock(self.folder, fcntl.LOCK_EX)

    def load(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def write(self, record: bytes) -> None:
        draft = self.path.with_name(f"{self.path.name}.new")
        # Records hold secrets.
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(record)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        os.fsync(self.folder)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        os.fsync(self.folder)


def key_of(text: str) -> Key:
    item = json.loads(text)
    group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
    is_global = item["kind"] in ("Provider", "ClusterProviderConfig", "Namespace")
    return group, item["kind"], "" if is_global else metadata.get("namespace", "default"), metadata["name"]


def reconcile(bridge: Any, delete: bool, manifest: str, cluster: dict[Key, str], store: RecordFile) -> Any:
    """Returns the last response. After a crash at any point, calling this again picks up where it left off."""
    call = bridge.Delete if delete else bridge.Apply
    related: dict[Key, str] = {}
    while True:
        objects = [messages.RelatedObject(object=text) for text in related.values()]
        # No deadline: a change may take hours.
        reply = call(messages.ResourceRequest(manifest=manifest, record=store.load(), related=objects))
        if reply.record_change == messages.RECORD_CHANGE_WRITE:
            store.write(reply.record)
        elif reply.record_change == messages.RECORD_CHANGE_REMOVE:
            store.remove()
        # Only now may the sidecar forget the result.
        if reply.operation:
            bridge.Acknowledge(messages.AcknowledgeRequest(operation=reply.operation))
        # The list grows as objects arrive: a provider config has needs of its own.
        needs = {(need.group, need.kind, need.namespace, need.name) for need in reply.needs}
        found = {key: cluster[key] for key in needs - related.keys() if key in cluster}
        related |= found
        if reply.next == messages.NEXT_GONE or not (found or reply.next == messages.NEXT_CONTINUE):
            return reply


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("verb", choices=["apply", "delete"])
    parser.add_argument("manifest", type=Path, help="the object, as JSON")
    parser.add_argument("related", type=Path, nargs="*", help="its Provider, config, Namespace, Secrets and ConfigMaps")
    parser.add_argument("--record", type=Path, required=True, help="the file that keeps the record")
    parser.add_argument("--bridge", default="unix:///run/tfbridge/bridge.sock", help="the sidecar's socket")
    options = parser.parse_args()
    manifest, *related = (path.read_text(encoding="utf-8") for path in [options.manifest, *options.related])
    cluster = {key_of(text): text for text in related}

    # A response may hold the only copy of a record, so none may be refused for its size.
    with grpc.insecure_channel(options.bridge, [("grpc.max_receive_message_length", -1)]) as channel:
        bridge = services.BridgeStub(channel)
        reply = reconcile(bridge, options.verb == "delete", manifest, cluster, RecordFile(options.record))

    status = json.loads(reply.status)
    print(json.dumps(status, indent=2))
    synced = any(entry["type"] == "Synced" and entry["status"] == "True" for entry in status["conditions"])
    return 0 if synced or reply.next == messages.NEXT_GONE else 1


if __name__ == "__main__":
    sys.exit(main())
