"""What it costs a cluster to make objects: plain ones, the children of instances, and readers that have to move."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from installation import NAMESPACE, Installation
from work import STRING, listed, print_table, say

from harness import BINARY, free_port, manifest, provider, reads, reason
from harness.modules import instance, module
from harness.objects import Json

CREATES = 500
ROUNDS = 3
INSTANCES = 1000
CHILDREN = 4
INTERVAL_SECONDS = 45
READERS = 15, 60
# The last child reads the first, and the revision changes only the second.
MODULE = """
variable "length" { type = number }
resource "random_string" "first" { length = var.length }
resource "terraform_data" "second" { input = "%s" }
resource "random_string" "third" { length = var.length }
resource "random_string" "last" {
  length  = var.length
  keepers = { first = random_string.first.id }
}
output "id" { value = random_string.last.id }
"""


class Cost(NamedTuple):
    seconds: float
    writes: float
    reads: float


@contextmanager
def counted(site: Installation) -> Iterator[Counter[str]]:
    """Holds the "reads" and the "writes" afterwards."""
    before, spent = site.plane.requests(), Counter[str]()
    yield spent
    site.until("the queue to empty", lambda: site.metric("tfbridge_queue_depth") == 0)
    time.sleep(1)
    for (sort, _), count in (site.plane.requests() - before).items():
        spent[sort] += count


def cost(site: Installation, count: int, make: Callable[[], float]) -> Cost:
    """The requests are the controller's, for each of `count` objects."""
    with counted(site) as spent:
        seconds = make()
    return Cost(seconds, spent["writes"] / count - 1, spent["reads"] / count)


def pets(binary: Path, has_rate: bool) -> Cost:
    objects = [manifest("random", "Pet", f"o{number}", {"length": 5}) for number in range(CREATES)]
    with Installation(binary=binary, has_rate=has_rate) as site:
        site.plane.install(provider("random", resources=[STRING.type_name, "random_pet"]), "Pet")
        return cost(site, CREATES, lambda: site.work_off(objects))


def by_hand(make: Callable[[Installation, list[Json]], float]) -> float:
    """The seconds for the resources that the instances come to."""
    objects: list[Json] = []
    for number in range(INSTANCES):
        first, second = STRING.manifest(f"a{number}"), manifest("terraform", "Data", f"b{number}", {"input": "one"})
        last = STRING.manifest(f"d{number}", **reads(first, **{"keepers.first": "it.id"}))
        objects += first, second, STRING.manifest(f"c{number}"), last
    built_in = provider("terraform", "any", source="terraform.io/builtin/terraform", resources=["terraform_data"])
    del built_in["spec"]["version"]
    with Installation() as site:
        site.plane.install(built_in, "Data")
        return make(site, objects)


def creates(released: Path | None) -> None:
    binaries = {"This build": BINARY} | ({"The last release": released} if released else {})
    rows = []
    for flags, has_rate in ("the default flags", True), ("`--provider-rate 0`", False):
        say(f"creating {CREATES} objects with {flags}, {ROUNDS} times")
        rounds = [[pets(binary, has_rate) for binary in binaries.values()] for _ in range(ROUNDS)]
        costs = [Cost(*map(median, zip(*column, strict=True))) for column in zip(*rounds, strict=True)]
        lead = f", **{median(each[-1].seconds / each[0].seconds for each in rounds):.1f} times**" if released else ""
        own, *others = (f"{CREATES / it.seconds:.0f}" for it in costs)
        rows.append([f"Creates a second, with {flags}", own + lead, *others])
    rows.append(["Writes for each", *(f"{it.writes:.1f}" for it in costs)])
    rows.append(["Reads for each", *(f"{it.reads:.1f}" for it in costs)])
    print_table([f"{CREATES:,} creates", *binaries], rows)


def reads_while_moving(count: int) -> int:
    source = manifest("random", STRING.kind, "source", {"length": 8})
    source["spec"]["lifecycle"] = {"replace": "Auto", "replaceOrder": "CreateFirst"}
    spec = reads(source, **{"keepers.of": "it.id"}) | {"lifecycle": {"replace": "Auto", "replaceOn": ["Input"]}}
    with Installation() as site:
        site.work_off([source, *(STRING.manifest(f"reader{number}", **spec) for number in range(count))])
        with counted(site) as spent:
            site.edit(source)
        return spent["reads"]


def readers() -> None:
    say("moving readers")
    found = {count: reads_while_moving(count) for count in READERS}
    row = ["Reads", *(f"{it:,}, **{it / count:.0f}** each" for count, it in found.items())]
    print_table(["Readers that move off a replaced object", *map(str, READERS)], [row])


def offer(site: Installation, offered: Json) -> list[Json]:
    """Returns instances of the Module, once it is served."""
    site.plane.apply(None, offered)
    site.plane.settled(None, offered)
    return [instance(offered, {"length": 16}, f"i{number}") for number in range(INSTANCES)]


def writes_at_rest(site: Installation, objects: list[Json]) -> Counter[str]:
    """Shortens the interval of the instances, which their children inherit, and waits for one."""
    for item in objects:
        site.plane.patch(NAMESPACE, item, {"spec": {"lifecycle": {"interval": f"{INTERVAL_SECONDS}s"}}})

    def have_followed() -> bool:
        found = site.plane.items(NAMESPACE, objects[0]["apiVersion"], objects[0]["kind"])
        statuses = [it["status"] for it in found]
        return all(it["observedGeneration"] == 2 and reason(it) == "UpToDate" for it in statuses)

    site.until("the new interval", have_followed, poll=5)
    time.sleep(3)
    writes, checks = site.writes(), site.checks()
    site.until("a sweep", lambda: site.checks() >= checks + len(objects) * (CHILDREN + 1))
    return site.writes() - writes


def instances() -> None:
    say(f"creating {INSTANCES * CHILDREN} plain objects, then {INSTANCES} instances, in two ways")
    before, after = (module("bundle", MODULE % text) for text in ("one", "two"))
    posted_alone = by_hand(Installation.roll_out)
    with Installation() as site:
        posted = site.roll_out(offer(site, before), INSTANCES * CHILDREN)
    alone, port = by_hand(Installation.work_off), free_port()
    with Installation("--http-listen", f"127.0.0.1:{port}") as site:
        objects = offer(site, before)
        made = cost(site, INSTANCES, lambda: site.work_off(objects, INSTANCES * CHILDREN))
        everything = site.up_to_date()

        say("revising the module")
        calls, started = (
            site.metric("tfbridge_provider_call_duration_seconds_count", '"random"', port),
            time.monotonic(),
        )
        site.plane.apply(None, after)
        revision = site.plane.settled(None, after)["status"]["revision"]

        def has_all() -> bool:
            newest = site.plane.get(None, after)["status"]["revisions"][0]
            return newest == {"id": revision, "instances": INSTANCES} and site.up_to_date() == everything

        site.until("the revision", has_all)
        revised = time.monotonic() - started
        calls = site.metric("tfbridge_provider_call_duration_seconds_count", '"random"', port) - calls
        controller, sidecar = site.peak_megabytes()

        say("checking every object")
        time.sleep(3)
        writes = site.writes()
        site.restart()
        site.until("a sweep", lambda: site.checks() >= everything and site.metric("tfbridge_queue_depth") == 0)
        writes = site.writes() - writes
        at_rest = writes_at_rest(site, objects)

    def beside(own: float, plain: float) -> str:
        return f"{own:.0f} s ÷ {plain:.0f} s = **{own / plain:.2f}**"

    rows = [
        ["From posting the first, instances ÷ plain resources", beside(posted, posted_alone)],
        ["From the start of a controller that finds them", beside(made.seconds, alone)],
        ["Requests for each, with its children", f"{made.writes:.0f} writes, {made.reads:.0f} reads"],
        ["Peak memory, controller + sidecar", f"{controller:.0f} + {sidecar:.0f} = **{controller + sidecar:.0f} MB**"],
        ["A revision that changes one field of one child", f"{revised:.0f} s"],
        ["Provider calls for the other children meanwhile", f"**{calls:.0f}**"],
        ["Writes in a sweep after a restart", listed(writes)],
        ["Writes in a sweep at rest", listed(at_rest)],
    ]
    print_table([f"{INSTANCES:,} instances with {CHILDREN} children each", ""], rows)
