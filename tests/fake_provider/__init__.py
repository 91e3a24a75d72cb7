"""A provider for what no real one shows: rare nesting modes, broken replies, crashes and hangs.

    with FakeProvider(protocol=5) as fake, Local([fake.plugins]) as local:
        local.run("apply", [manifest("fake", "Thing", "a", {"name": "a", "faults": {"apply": "panic"}})])

schema.py has its types. A fault is set for a call, by the call's name in server.py, in one of three places:
the `faults` of a resource, the `faults` of the provider config, or `FakeProvider.fail` for every process.

    panic     prints a Go panic, which quotes the resource's `secret`, and exits
    exit      exits without a word
    hang      waits for `release`, or for Stop, after which it replies with its state and an error
    fragile   waits for `release`, and exits if its call is cancelled meanwhile, as aws does in some reads
    stuck     waits for Stop alone
    chatty    floods stdout, stderr and the stdio stream first, and blocks unless they are read
    status    fails with a gRPC status
    error     replies with an error and nothing else
    warn      does the work, and replies with its result and a warning
    quote     replies with an error that quotes its `secret` and `label`, plain and in base64; `warn_quote` warns so
    leak      keeps 64 MiB more for good
    partial   does the work, and replies with its result and an error
    restless  plans another `name`, with the plugin SDK's excuse
    stray     plans or returns another `value` than it should; `legacy` does so and claims the plugin SDK's excuse
    forgetful an apply that reports success and loses the `value`
    undying   a delete that reports success and does nothing; `undeletable` is one that fails
    boastful  an apply that does nothing, and replies with the planned state and an error, as the plugin SDK does
    absent    a read that finds nothing; `blind` is one that returns the state that it was given
    garbage   replies with a state that cannot be decoded
    binary    replies with `labels` whose key and value are not UTF-8; `garbled` adds a warning that is not
    garbage_identity, deferred, json    the reply has such an identity, is deferred, or has its state as JSON
    say:TEXT  replies with that error
    dial      first sends to each server of `FakeProvider.aim`

For `FakeProvider.fail`, `CALL:TYPE` narrows a fault to one type, and `import:TYPE:ID` to one import ID.
"""

import json
import shlex
import socket
import sys
from pathlib import Path

import msgpack

from harness import Scratch, stubs
from harness.objects import Json


class FakeProvider(Scratch):
    """Installs the provider `fake` into `plugins`. An `old` one has no capabilities, identities or stdio stream."""

    def __init__(self, protocol: int = 6, old: bool = False, version: str = "1.0.0") -> None:
        super().__init__()
        self.plugins = self.folder / "plugins"
        self.remote = self.folder / "remote"
        """Holds one file for each remote object, by name."""
        self.remote.mkdir()
        self._journal = self.write("journal", "")
        self.fail()
        options = json.dumps({"folder": str(self.folder), "protocol": protocol, "old": old})
        generated = Path(stubs.load("tfplugin")[0].__file__).parent
        server = Path(__file__).with_name("server.py")
        command = shlex.join(["env", f"PYTHONPATH={generated}", sys.executable, str(server), options])
        self.binary = self.write(f"plugins/terraform-provider-fake_v{version}", f"#!/bin/sh\nexec {command}\n")
        self.binary.chmod(0o755)

    def fail(self, **faults: str) -> None:
        """Replaces the faults of every process, running ones included."""
        self.write("faults.new", json.dumps(faults)).replace(self.folder / "faults")

    def add_types(self, **blocks: Json) -> None:
        """Further resource types, made with schema.py. Add them before the schemas are first read."""
        (self.folder / "types").write_bytes(msgpack.packb(blocks))

    def aim(self, *servers: socket.socket) -> None:
        """The test's own sockets, for the fault `dial`."""
        self.write("servers", json.dumps([(server.family, server.type, server.getsockname()) for server in servers]))

    def release(self) -> None:
        """Lets hanging calls, and later ones, go on."""
        self.write("released", "")

    def calls(self, name: str | None = None) -> list[Json]:
        """The calls so far, each with `call`, `pid` and its `config` if it has one. `start` has the `env`."""
        whole_lines = self._journal.read_text(encoding="utf-8").split("\n")[:-1]
        return [entry for entry in map(json.loads, whole_lines) if name in (None, entry["call"])]

    def deleted(self) -> list[str]:
        """The names of the remote objects that were deleted, in order."""
        return [entry["name"] for entry in self.calls("deleted")]

    def running(self) -> set[int]:
        """The ids of its live processes."""
        return {entry["pid"] for entry in self.calls("start") if is_running(entry["pid"])}


def is_running(pid: int) -> bool:
    """A zombie counts as dead: in a container, nothing may ever collect it."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(encoding="utf-8").rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
