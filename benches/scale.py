"""The controller under load: creates, readers, instances, many objects, many tenants and many kinds."""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from installation import Installation
from making import creates, instances, readers
from tenants import tenants
from usage import Split, megabytes, timed
from work import STRING, USER, listed, p95, print_machine, print_table, say

from harness import BINARY, Local, Moto, condition, manifest, provider
from harness.network import isolate

# Each size gets the interval that gives this rate, so that they are measured under the same load.
CHECKS_PER_SECOND = 200
AWS_SHARE = 10
# How many checks are measured at each size, if that is at least one sweep.
SWEPT = 10_000
EDITS = 60
KINDS = 200
LOCAL_SIZES = 1000, 10_000
SHARED = {"kind": "ClusterProviderConfig", "name": "mock"}


class Sweeps(NamedTuple):
    cpu: Split
    """For each sweep."""
    reads: float
    """For each check."""
    writes: Counter[str]
    provider_peaks: dict[str, list[float]]


def load(site: Installation, moto: Moto, count: int) -> float:
    """Returns the seconds until all are up to date."""
    site.plane.install(provider("aws", resources=[USER.type_name], passEnv=["AWS_ENDPOINT_URL"]), USER.kind)
    settings = moto.provider_config()["spec"]["forProvider"]
    site.plane.apply(None, manifest("aws", SHARED["kind"], SHARED["name"], settings, namespaceSelector={}))
    lifecycle = {"interval": f"{max(1000, count * 1000 // CHECKS_PER_SECOND)}ms"}
    kinds = (STRING if number % AWS_SHARE else USER for number in range(count))
    configs = {STRING: None, USER: SHARED}
    objects = [it.manifest(f"o{at}", lifecycle=lifecycle, providerConfigRef=configs[it]) for at, it in enumerate(kinds)]
    return site.roll_out(objects)


def sweep(site: Installation, count: int, times: int) -> Sweeps:
    # The last Events may still be on their way.
    time.sleep(2)
    first, peaks = site.read(), {kind.provider: [0.0] * times for kind in (STRING, USER)}

    def is_done() -> bool:
        number = int((site.checks() - first.checks) // count)
        if number < times:
            for name, by_sweep in peaks.items():
                by_sweep[number] = max(by_sweep[number], site.provider_megabytes(name))
        return number >= times

    site.until("the sweeps", is_done)
    last = site.read()
    sweeps = (last.checks - first.checks) / count
    cpu = Split(*((after - before) / sweeps for after, before in zip(last.cpu, first.cpu, strict=True)))
    reads = (last.reads - first.reads) / (last.checks - first.checks)
    return Sweeps(cpu, reads, last.writes - first.writes, peaks)


def restart(site: Installation, count: int) -> tuple[float, float, Counter[str]]:
    """The seconds until the first checks and until a check of every object, and the writes until then."""
    # The Event of the last edit may still be on its way.
    time.sleep(1)
    writes, started = site.writes(), time.monotonic()
    site.restart()
    site.until("the first checks", lambda: site.checks() > 0)
    listing = time.monotonic() - started
    site.until("the first sweep", lambda: site.checks() >= count and site.metric("tfbridge_queue_depth") < 100)
    assert site.up_to_date() > count
    return listing, time.monotonic() - started, site.writes() - writes


def edits_behind_a_backlog(site: Installation, count: int) -> list[float]:
    """A restart queues every object at once."""
    seconds: list[float] = []
    while len(seconds) < EDITS // 2:
        site.restart()
        site.until("the first checks", lambda: site.checks() > 0)
        seconds += site.edits_while(lambda made: made == 0 or (made < EDITS and site.checks() < count))
    return seconds


def edit_at_a_restart(site: Installation) -> float:
    """It has to wait for the first lists."""
    site.restart()
    return site.edit()


def in_cluster(count: int) -> tuple[dict[str, str], float]:
    """The figures by their headings, and the bridge's CPU time for a sweep."""
    times = max(1, SWEPT // count)
    with Moto() as moto, Installation() as site:
        idle = p95(site.edits_while(lambda made: made < EDITS))
        say(f"creating {count} objects")
        created = load(site, moto, count)
        say(f"that took {created:.0f} s and {sum(site.peak_megabytes()):.0f} MB; sweeping {times} times")
        (own, theirs), reads, writes, peaks = sweep(site, count, times)
        say(f"the bridge took {own / theirs:.3f} of the providers' CPU; editing and restarting")
        busy = p95(site.edits_while(lambda made: made < EDITS))
        controller, sidecar = site.peak_megabytes()
        listing, restarted, restart_writes = restart(site, count)
        restart_peak = sum(site.peak_megabytes())
        backlog = edits_behind_a_backlog(site, count)
        first, behind, at_once = backlog[0], p95(backlog), edit_at_a_restart(site)
    return {
        "Creating them": f"{created:.0f} s",
        "Peak memory, controller + sidecar": f"{controller:.0f} + {sidecar:.0f} = **{controller + sidecar:.0f} MB**",
        "The same after a restart": f"{restart_peak:.0f} MB",
        **{f"{name} in each sweep, MB": ", ".join(f"{it:.0f}" for it in all_) for name, all_ in peaks.items()},
        "CPU for a sweep, bridge ÷ providers": f"{own:.2f} s ÷ {theirs:.2f} s = **{own / theirs:.2f}**",
        "Reads for each check": f"{reads:.2f}",
        "Writes in the sweeps": listed(writes),
        "Writes after a restart": listed(restart_writes),
        "From a restart until it works, and until all is checked": f"{listing:.0f} s, {restarted:.0f} s",
        "An edit when idle, p95": f"{idle * 1000:.0f} ms",
        "An edit during sweeps, p95": f"{busy * 1000:.0f} ms, **{busy / idle:.1f} times**",
        "An edit as the process starts": f"{at_once:.1f} s, **{at_once / idle:.0f} times**",
        "The first edit once it works": f"{first * 1000:.0f} ms, **{first / idle:.1f} times**",
        "An edit with every object queued, p95": f"{behind * 1000:.0f} ms, **{behind / idle:.1f} times**",
    }, own


def locally(count: int) -> float:
    """The bridge's CPU time for a plan."""
    with Local() as local:
        stack = local.stack(STRING.manifest(f"o{number}") for number in range(count))
        local.call("apply", stack, "--yes", timeout=3600).check_returncode()
        plan = BINARY, "plan", stack, "--detailed-exitcode", *local.flags
        return median(timed(plan, cwd=local.folder)[1].host for _ in range(3))


def by_size(sizes: list[int]) -> None:
    columns, cpu = zip(*map(in_cluster, sizes), strict=True)
    rows = [[heading, *(column[heading] for column in columns)] for heading in columns[0]]
    rows.append(
        ["Bridge CPU for a check", *(f"{it / count * 1000:.2f} ms" for it, count in zip(cpu, sizes, strict=True))]
    )
    print_table(["Objects", *(f"{count:,}" for count in sizes)], rows)


def local_sizes() -> None:
    say("planning locally")
    cpu = [locally(count) for count in LOCAL_SIZES]
    row = ["Bridge CPU for a local plan", *(f"{it:.2f} s, **{it / cpu[0]:.1f} times**" for it in cpu)]
    print_table(["Objects", *(f"{count:,}" for count in LOCAL_SIZES)], [row])


def many_kinds() -> None:
    with Local() as local:
        kinds = json.loads(local.call("explain", "aws", "-o", "json").stdout)["kinds"]
    # Spread over the alphabet, so that large and small types are as in the whole.
    types = [kinds[at * len(kinds) // KINDS]["typeName"] for at in range(KINDS)]
    aws = provider("aws", resources=types)
    with Installation() as site:
        idle = p95(site.edits_while(lambda made: made < EDITS))
        server, started = megabytes(site.plane.api_server.pid, "VmRSS"), time.monotonic()
        site.plane.apply(None, aws)
        edits = site.edits_while(lambda _: not condition(site.plane.get(None, aws).get("status", {}), "Ready")[0])
        took, (controller, sidecar) = time.monotonic() - started, site.peak_megabytes()
        server = megabytes(site.plane.api_server.pid, "VmRSS") - server
        assert site.plane.settled(None, aws)["status"]["kinds"] == KINDS
        started = time.monotonic()
        site.restart()
        site.edit()
        again = time.monotonic() - started
    rows = [
        ["Until the Provider is Ready", f"{took:.1f} s"],
        ["Peak memory, controller + sidecar", f"{controller:.0f} + {sidecar:.0f} MB"],
        ["Growth of the API server", f"{server:.0f} MB"],
        ["The slowest edit of another object meanwhile", f"{max(edits):.2f} s; when idle, p95, {idle:.2f} s"],
        ["From a restart until an edit is applied", f"{again:.1f} s"],
    ]
    print_table([f"{KINDS} kinds of aws", ""], rows)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "creates": lambda: creates(options.released),
        "readers": readers,
        "instances": instances,
        "tenants": tenants,
        "objects": lambda: by_size(options.objects),
        "local": local_sizes,
        "kinds": many_kinds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the tables to print")
    parser.add_argument("--objects", type=int, nargs="+", default=[1000, 10_000, 50_000], help="the sizes")
    parser.add_argument("--released", type=Path, help="an optimised binary to compare the creates with")
    options = parser.parse_args()
    isolate()
    print_machine()
    for name in options.only:
        parts[name]()


if __name__ == "__main__":
    main()
