"""The controller and the local runner at a thousand and at ten thousand objects, and a provider with many kinds."""

import argparse
import json
import sys
import time
from collections import Counter
from statistics import median, quantiles
from typing import NamedTuple

from installation import NAMESPACE, Installation
from usage import Split, megabytes, timed
from work import STRING, USER, print_machine, print_table

from harness import BINARY, Local, Moto, condition, manifest, provider
from harness.network import isolate

# Each size gets the interval that gives this rate, so that they are measured under the same load.
CHECKS_PER_SECOND = 200
AWS_SHARE = 10
EDITS = 60
KINDS = 200
SHARED = {"kind": "ClusterProviderConfig", "name": "mock"}


class Sweeps(NamedTuple):
    cpu: Split
    """For each sweep."""
    writes: Counter[str]
    provider_peaks: dict[str, list[float]]


def say(text: str) -> None:
    print(time.strftime("%X"), text, file=sys.stderr, flush=True)


def p95(seconds: list[float]) -> float:
    return quantiles(seconds, n=20, method="inclusive")[-1]


def listed(writes: Counter[str]) -> str:
    return ", ".join(f"**{count}** to {resource}" for resource, count in writes.items()) or "**0**"


def load(site: Installation, moto: Moto, count: int) -> float:
    """Returns the seconds until all are up to date."""
    site.plane.install(provider("aws", resources=[USER.type_name], passEnv=["AWS_ENDPOINT_URL"]), USER.kind)
    settings = moto.provider_config()["spec"]["forProvider"]
    site.plane.apply(None, manifest("aws", SHARED["kind"], SHARED["name"], settings, namespaceSelector={}))
    lifecycle = {"interval": f"{max(1000, count * 1000 // CHECKS_PER_SECOND)}ms"}
    kinds = (STRING if number % AWS_SHARE else USER for number in range(count))
    started = time.monotonic()
    configs = {STRING: None, USER: SHARED}
    objects = [it.manifest(f"o{at}", lifecycle=lifecycle, providerConfigRef=configs[it]) for at, it in enumerate(kinds)]
    site.plane.create_all(NAMESPACE, objects)
    site.until("every object", lambda: site.metric("tfbridge_objects", '"UpToDate"') > count)
    return time.monotonic() - started


def sweep(site: Installation, count: int, times: int) -> Sweeps:
    # The first takes in what is left of the creation.
    warm = site.checks() + count
    site.until("a sweep", lambda: site.checks() >= warm)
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
    return Sweeps(cpu, last.writes - first.writes, peaks)


def restart(site: Installation, count: int) -> tuple[float, Counter[str]]:
    """The seconds for a check of every object, and the writes until well after that."""
    # The Event of the last edit may still be on its way.
    time.sleep(1)
    writes, started = site.writes(), time.monotonic()
    site.restart()
    site.until("the first sweep", lambda: site.checks() >= count)
    took = time.monotonic() - started
    # The count is of checks, and a quick object may have had two.
    site.until("the queue to empty", lambda: site.checks() >= 1.5 * count and site.metric("tfbridge_queue_depth") == 0)
    assert site.metric("tfbridge_objects", '"UpToDate"') > count
    return took, site.writes() - writes


def edits_behind_a_backlog(site: Installation, count: int) -> list[float]:
    """A restart queues every object at once."""
    seconds: list[float] = []
    while len(seconds) < EDITS // 2:
        site.restart()
        site.until("the first checks", lambda: site.checks() >= AWS_SHARE)
        seconds += site.edits_while(lambda made: made == 0 or site.checks() < count)
    return seconds


def in_cluster(count: int, times: int) -> tuple[dict[str, str], float]:
    """The figures by their headings, and the bridge's CPU time for a sweep."""
    with Moto() as moto, Installation() as site:
        idle = p95(site.edits_while(lambda made: made < EDITS))
        say(f"creating {count} objects")
        created = load(site, moto, count)
        say(f"sweeping {times} times")
        (own, theirs), writes, peaks = sweep(site, count, times)
        say(f"the bridge took {own / theirs:.3f} of the providers' CPU; editing and restarting")
        busy = p95(site.edits_while(lambda made: made < EDITS))
        controller, sidecar = site.peak_megabytes()
        restarted, restart_writes = restart(site, count)
        restart_peak = sum(site.peak_megabytes())
        behind = p95(edits_behind_a_backlog(site, count))
    return {
        "Creating them": f"{created:.0f} s",
        "Peak memory, controller + sidecar": f"{controller:.0f} + {sidecar:.0f} = **{controller + sidecar:.0f} MB**",
        "The same after a restart": f"{restart_peak:.0f} MB",
        **{f"{name} in each sweep, MB": ", ".join(f"{it:.0f}" for it in all_) for name, all_ in peaks.items()},
        "CPU for a sweep, bridge ÷ providers": f"{own:.2f} s ÷ {theirs:.2f} s = **{own / theirs:.2f}**",
        "Writes in the sweeps": listed(writes),
        "Writes after a restart": listed(restart_writes),
        "The first sweep after a restart": f"{restarted:.0f} s",
        "An edit when idle, p95": f"{idle * 1000:.0f} ms",
        "An edit during sweeps, p95": f"{busy * 1000:.0f} ms, **{busy / idle:.1f} times**",
        "An edit with every object queued, p95": f"{behind * 1000:.0f} ms, **{behind / idle:.1f} times**",
    }, own


def locally(count: int) -> float:
    """The bridge's CPU time for a plan."""
    with Local() as local:
        stack = local.stack(STRING.manifest(f"o{number}") for number in range(count))
        local.call("apply", stack, "--yes", timeout=3600).check_returncode()
        plan = BINARY, "plan", stack, "--detailed-exitcode", *local.flags
        return median(timed(plan, cwd=local.folder)[1].host for _ in range(3))


def by_size(sizes: list[int], times: int) -> None:
    columns, in_sweeps = zip(*(in_cluster(count, times) for count in sizes), strict=True)
    rows = [[heading, *(column[heading] for column in columns)] for heading in columns[0]]
    say("planning locally")
    for where, cpu in ("a sweep", in_sweeps), ("a local plan", [locally(count) for count in sizes]):
        rows.append([f"Bridge CPU for {where}", *(f"{it:.2f} s, **{it / cpu[0]:.1f} times**" for it in cpu)])
    print_table(["Objects", *(f"{count:,}" for count in sizes)], rows)


def many_kinds() -> None:
    with Local() as local:
        listed = json.loads(local.call("explain", "aws", "-o", "json").stdout)["kinds"]
    # Spread over the alphabet, so that large and small types are as in the whole.
    types = [listed[at * len(listed) // KINDS]["typeName"] for at in range(KINDS)]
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--objects", type=int, nargs="*", default=[1000, 10_000], help="the sizes; none for only the kinds"
    )
    parser.add_argument("--sweeps", type=int, default=10)
    parser.add_argument("--no-kinds", action="store_true")
    options = parser.parse_args()
    isolate()
    print_machine()
    if options.objects:
        by_size(options.objects, options.sweeps)
    if not options.no_kinds:
        many_kinds()


if __name__ == "__main__":
    main()
