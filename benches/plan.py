"""A plan with no changes, in turns: by OpenTofu, by the bare provider calls, and by tfbridge."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from bare import Bare
from usage import Split, children_cpu_seconds, cpu_seconds, megabytes, peak_memory, timed
from work import STRING, USER, Kind, print_machine, print_table

from harness import BIN, BINARY, Bridge, Local, Moto, Tofu, condition, provider
from harness.caller import Caller
from harness.network import isolate
from harness.process import children

ROUNDS = 7
WARM_CHECKS = 200


class Contender(NamedTuple):
    run: Callable[[], tuple[float, Split]]
    memory: Callable[[], Split]


class Row(NamedTuple):
    title: str
    target: int
    """How many times faster than OpenTofu tfbridge is to be."""
    walls: list[list[float]]
    """For each round: of OpenTofu, the bare calls and tfbridge."""
    cpu: list[Split]
    memory: list[Split]

    def speed_up(self) -> float:
        return median(tofu / bridge for tofu, _, bridge in self.walls)


def race(title: str, target: int, *contenders: Contender) -> Row:
    rounds = [[contender.run() for contender in contenders] for _ in range(ROUNDS)]
    cpu = [Split(*map(median, zip(*(cpu for _, cpu in runs), strict=True))) for runs in zip(*rounds, strict=True)]
    print(f"measured {title}", file=sys.stderr)
    return Row(title, target, [[wall for wall, _ in runs] for runs in rounds], cpu, [it.memory() for it in contenders])


def command(*words: object, cwd: object, env: dict[str, str]) -> Contender:
    options = {"cwd": cwd, "env": os.environ | env}
    return Contender(lambda: timed(words, **options), lambda: peak_memory(words, **options))


@contextmanager
def rivals(moto: Moto, kind: Kind, count: int, label: str) -> Iterator[tuple[Contender, Bare]]:
    """OpenTofu and the bare calls, on objects that OpenTofu has made."""
    settings = moto.terraform_settings() if kind == USER else {}
    configs = {f"r{number}": kind.fields(f"tofu-{label}-{number}") for number in range(count)}
    with Tofu() as tofu:
        tofu.configure({"provider": {kind.provider: settings}, "resource": {kind.type_name: configs}})
        bare = Bare(kind.provider, settings, kind.type_name, configs, tofu.apply())
        yield command(BIN / "tofu", "plan", "-detailed-exitcode", cwd=tofu.folder, env=tofu.env), bare


def cold(bare: Bare) -> Contender:
    peaks = []

    def run() -> tuple[float, Split]:
        started = time.perf_counter()
        with bare.configured() as (pid, api):
            bare.plan_all(api)
            peaks.append(megabytes(pid))
            return time.perf_counter() - started, Split(0, cpu_seconds(pid))

    return Contender(run, lambda: Split(0, max(peaks)))


def new_process(moto: Moto, kind: Kind, count: int, target: int) -> Row:
    with rivals(moto, kind, count, str(count)) as (tofu, bare), Local() as local:
        objects = [kind.manifest(f"bridge-{count}-{number}") for number in range(count)]
        stack = local.stack([moto.provider_config(), *objects] if kind == USER else objects)
        local.call("apply", stack, "--yes").check_returncode()
        bridge = command(BINARY, "plan", stack, "--detailed-exitcode", *local.flags, cwd=local.folder, env={})
        return race(f"{count:,} `{kind.type_name}`", target, tofu, cold(bare), bridge)


def warm(check: Callable[[], object], cpu: Callable[[], Split], memory: Callable[[], Split]) -> Contender:
    def run() -> tuple[float, Split]:
        before, started = cpu(), time.perf_counter()
        for _ in range(WARM_CHECKS):
            check()
        wall = (time.perf_counter() - started) / WARM_CHECKS
        return wall, Split(*((now - then) / WARM_CHECKS for now, then in zip(cpu(), before, strict=True)))

    return Contender(run, memory)


def warm_sidecar(moto: Moto, target: int) -> Row:
    with rivals(moto, USER, 1, "warm") as (tofu, bare), bare.configured() as (pid, api), Bridge() as bridge:
        bridge.start_sidecar("--provider-rate", 0)
        caller, sidecar = Caller(bridge.address, provider("aws"), moto.provider_config()), bridge.sidecar.pid
        user = USER.manifest("bridge-warm")
        user["status"] = caller.run("Apply", user)

        def check() -> None:
            status = json.loads(caller.step("Apply", user).status)
            assert condition(status, "Synced") == ("True", "UpToDate"), status

        calls = warm(lambda: bare.plan_all(api), lambda: Split(0, cpu_seconds(pid)), lambda: Split(0, megabytes(pid)))
        ours = warm(
            check,
            lambda: Split(cpu_seconds(sidecar), children_cpu_seconds(sidecar)),
            lambda: Split(megabytes(sidecar), max(map(megabytes, children(sidecar)))),
        )
        return race(f"1 `{USER.type_name}`, warm sidecar", target, tofu, calls, ours)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.2g} ms"


def report(rows: list[Row]) -> None:
    def times(row: Row) -> list[str]:
        walls = [duration(median(column)) for column in zip(*row.walls, strict=True)]
        overhead = median(bridge / bare for _, bare, bridge in row.walls)
        return [row.title, *walls, f"**{row.speed_up():.1f}**", str(row.target), f"{overhead:.2f}"]

    def costs(row: Row) -> list[str]:
        both = [(f"{duration(host)} + {duration(theirs)}", duration(theirs)) for host, theirs in row.cpu]
        held = [(f"{host:.0f} + {theirs:.0f}", f"{theirs:.0f}") for host, theirs in row.memory]
        return [row.title, both[0][0], both[1][1], both[2][0], held[0][0], held[1][1], held[2][0]]

    names = "OpenTofu", "Bare calls", "tfbridge"
    print_table(["Work", *names, "OpenTofu ÷ tfbridge", "Target", "tfbridge ÷ bare"], map(times, rows))
    print_table(["Host + provider", *(f"{name}, {unit}" for unit in ("CPU", "MB") for name in names)], map(costs, rows))


def main() -> None:
    isolate()
    print_machine()
    with Moto() as moto:
        cases = (USER, 1, 8), (USER, 200, 4), (STRING, 1, 6), (STRING, 1000, 4)
        report([*(new_process(moto, *case) for case in cases), warm_sidecar(moto, 300)])


if __name__ == "__main__":
    main()
