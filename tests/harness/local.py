"""The local runner."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from harness.lab import BINARY, CACHE, PLUGINS, plugin_flags
from harness.objects import Json
from harness.process import Process, Scratch, run


class Local(Scratch):
    """Runs tfbridge in a scratch folder, with records in `state`. `env` adds to its environment."""

    def __init__(self, plugins: Iterable[Path] = PLUGINS, cache: Path = CACHE) -> None:
        super().__init__()
        self.state = self.folder / "state"
        self.flags = [*plugin_flags(plugins), "--cache-dir", str(cache), "--state", str(self.state)]
        self.env: dict[str, str] = {}

    def call(self, *words: object, **options: Any) -> CompletedProcess[str]:
        """Runs any command and leaves the exit status to the caller. `input` is its standard input."""
        return run(BINARY, *words, *self.flags, check=False, cwd=self.folder, env=os.environ | self.env, **options)

    def start(self, *words: object, **options: Any) -> Process:
        """Starts a command in the background."""
        return self.spawn("tfbridge", BINARY, *words, *self.flags, env=os.environ | self.env, **options)

    def stack(self, objects: Iterable[Json], name: str = "stack.yaml") -> str:
        """Writes the objects to one file, and returns its name."""
        self.write(name, "".join(f"---\n{json.dumps(item, ensure_ascii=False)}\n" for item in objects) or "---\n")
        return name

    def run(self, verb: str, objects: Iterable[Json], *flags: str) -> dict[str, Json]:
        """Plans, applies or destroys, and returns each resource's status by name. `last` keeps the raw result."""
        consent = ["--yes"] if verb in ("apply", "destroy") else []
        self.last = self.call(verb, self.stack(objects), "-o", "json", *consent, *flags)
        if self.last.returncode not in (0, 1, 2) or not self.last.stdout:
            raise AssertionError(f"{verb} exited {self.last.returncode}:\n{self.last.stderr}")
        return {item["metadata"]["name"]: item.get("status", {}) for item in json.loads(self.last.stdout)["items"]}


def succeeds(local: Local, *words: object) -> str:
    """The standard output of a command that must exit 0."""
    result = local.call(*words)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
