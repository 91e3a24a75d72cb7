"""The objects that the benchmarks manage, and their reports."""

import os
import platform
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import quantiles
from typing import Any, NamedTuple

from harness import manifest
from harness.objects import Json


class Kind(NamedTuple):
    provider: str
    type_name: str
    kind: str

    def fields(self, name: str) -> Json:
        """Spelled the same in Terraform and in a manifest."""
        return {"name": name} if self.provider == "aws" else {"length": 16}

    def manifest(self, name: str, **spec: Any) -> Json:
        return manifest(self.provider, self.kind, name, self.fields(name), **spec)


USER = Kind("aws", "aws_iam_user", "IamUser")
STRING = Kind("random", "random_string", "String")


def say(text: str) -> None:
    print(time.strftime("%X"), text, file=sys.stderr, flush=True)


def p95(seconds: list[float]) -> float:
    return quantiles(seconds, n=20, method="inclusive")[-1]


def listed(writes: Counter[str]) -> str:
    return ", ".join(f"**{count}** to {resource}" for resource, count in writes.items()) or "**0**"


def print_machine() -> None:
    cpu = Path("/proc/cpuinfo").read_text(encoding="utf-8").partition("model name")[2].partition("\n")[0].strip("\t :")
    print(f"{len(os.sched_getaffinity(0))} cores, {cpu or platform.machine()}, load {os.getloadavg()[0]:.1f}\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown."""
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
