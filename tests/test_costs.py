"""What changes cost in requests, provider calls and processes, and that no guarantee is given up for that."""

import time
from collections import Counter

import pytest

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.site import thing
from harness import provider_config, reads, reason, wait
from harness.modules import instance

PAIR = """
variable "name" { type = string }
resource "fake_thing" "still" { name = "${var.name}-still" }
resource "fake_thing" "reader" {
  name  = "${var.name}-reader"
  value = fake_thing.still.id
}
resource "fake_thing" "changed" {
  name  = "${var.name}-changed"
  value = "%s"
}
"""

fake = shared_fake()
bridge = shared_bridge()


def own(tenant, name, spec=None, lifecycle=None, **fields):
    return thing(name, lifecycle, spec, name=tenant.named(name), **fields)


def requests_for_a_create(tenant, name):
    plane, item, spent = tenant.plane, own(tenant, name), Counter()
    before = plane.requests()
    plane.apply(tenant.namespace, item)
    # Lists are not counted.
    listed = lambda: plane.items(tenant.namespace, item["apiVersion"], item["kind"])  # noqa: E731
    wait("the create", lambda: all(reason(it["status"]) == "UpToDate" for it in listed()))
    time.sleep(0.3)
    for (sort, resource), count in (plane.requests() - before).items():
        spent[sort] += count if resource else 0
    return spent["writes"] - 1, spent["reads"]


def test_a_quick_create_takes_five_writes_and_two_reads_and_is_validated_once_and_checked(tenant):
    tenant.settle(own(tenant, "first"))
    costs = {}
    # A busy machine can make any one of them slow, and the requests of other tasks count too.
    while (5, 2) not in costs.values() and len(costs) < 60:
        name = f"t{len(costs)}"
        costs[name] = requests_for_a_create(tenant, name)
    assert costs[name] == (5, 2), costs
    assert [tenant.calls(call).count(name) for call in ("validate", "plan", "apply")] == [1, 2, 1]
    events = tenant.plane.items(tenant.namespace, "v1", "Event")
    assert [it["reason"] for it in events if it["involvedObject"]["name"] == name] == ["Created"]


def test_a_result_does_not_wait_for_a_check_that_hangs(tenant, bridge):
    tenant.fake.fail(read="stuck")
    tenant.plane.apply(tenant.namespace, item := own(tenant, "a"))
    tenant.plane.until(tenant.namespace, item, "have its result", lambda it: it["status"]["id"])
    bridge.sidecar.stop()
    tenant.fake.fail()
    bridge.start_sidecar()
    tenant.status(item)
    assert tenant.calls("apply") == ["a"]


def test_a_slow_create_is_shown_also_by_a_controller_that_finds_it_running(tenant, bridge):
    plane, namespace = tenant.plane, tenant.namespace
    status = tenant.settle(item := own(tenant, "a", faults={"apply": "hang"}), "Applying")
    assert status["plan"]["action"] == "Create" and status["recordSerial"]
    bridge.controller.stop()
    removal = [{"op": "remove", "path": "/status"}]
    plane.request("PATCH", plane.path(namespace, item) + "/status", removal, "application/json-patch+json")
    bridge.start_controller()
    tenant.status(item, "Applying")
    tenant.fake.release()
    tenant.status(item)
    assert tenant.calls("apply") == ["a"]


@pytest.mark.parametrize("word", ["pause", "deletion"])
def test_a_word_during_the_first_plan_stops_the_create(tenant, word):
    plane, item = tenant.plane, own(tenant, "a", faults={"plan": "hang"})
    (tenant.fake.folder / "released").unlink(missing_ok=True)
    plane.apply(tenant.namespace, item)
    wait("the plan", lambda: tenant.calls("plan"))
    if word == "pause":
        plane.annotate(tenant.namespace, item, "tfbridge.dev/paused", "true")
    else:
        plane.delete(tenant.namespace, item, wait=False)
    tenant.fake.release()
    plane.until(tenant.namespace, item, "stop", lambda it: not it or reason(it["status"]) == "Paused")
    assert tenant.calls("apply") == []


def test_after_a_slow_first_plan_the_api_server_is_asked_whether_the_create_is_still_wanted(tenant):
    plane, item = tenant.plane, own(tenant, "a", faults={"plan": "hang"})
    (tenant.fake.folder / "released").unlink(missing_ok=True)
    plane.apply(tenant.namespace, item)
    wait("the plan", lambda: tenant.calls("plan"))
    time.sleep(1)
    before = plane.requests()
    tenant.fake.release()
    wait("the create", lambda: tenant.calls("apply"))
    assert (plane.requests() - before)["reads", "things"] > 0
    tenant.status(item)


def test_a_reader_of_a_source_that_gets_no_status_soon_says_that_it_waits(tenant):
    source = own(tenant, "source", faults={"plan": "stuck"})
    tenant.plane.apply(tenant.namespace, source)
    tenant.settle(own(tenant, "reader", reads(source, value="it.id")), "WaitingForDependency")
    tenant.plane.delete(tenant.namespace, source)


def test_readers_that_move_one_by_one_are_not_each_planned_for_all_that_follow(tenant):
    plane, namespace, count = tenant.plane, tenant.namespace, 16
    lifecycle = {"replace": "Auto", "replaceOrder": "CreateFirst"}
    tenant.settle(source := own(tenant, "old", None, lifecycle))
    spec = reads(source, value="it.id")
    readers = [own(tenant, f"r{number:02}", spec, {"mode": "Approve"}) for number in range(count)]
    plane.apply(namespace, *readers)
    for reader in readers:
        plane.approve(namespace, reader, "ApprovalRequired")
        tenant.status(reader)
    plane.patch(namespace, source, {"spec": {"forProvider": {"name": tenant.named("new")}}})
    for reader in readers:
        plane.until(namespace, source, "wait", lambda it, r=reader: r["metadata"]["name"] in str(it["status"]))
        plane.approve(namespace, reader, "ApprovalRequired")
    tenant.status(source)
    plans = Counter(tenant.calls("plan"))
    assert tenant.deleted() == ["old"]
    assert abs(plans["r00"] - plans["r15"]) < count / 2, plans


def test_a_revision_makes_no_call_for_the_children_that_it_leaves_alone(tenant):
    tenant.settle(main := instance(tenant.offer(PAIR % "one"), {"name": tenant.named("x")}))
    before = len(tenant.fake.calls())
    revision = tenant.offer(PAIR % "two")["status"]["revision"]
    tenant.plane.until(tenant.namespace, main, "follow", lambda it: it["status"]["revision"] == revision)
    tenant.status(main)
    names = {(call.get("config") or {}).get("name") or "" for call in tenant.fake.calls()[before:]}
    assert {name for name in names if name.startswith(tenant.namespace)} == {tenant.named("x-changed")}


def test_a_sweep_over_more_configs_than_places_starts_each_process_once(tenant, bridge):
    plane, namespace, labels = tenant.plane, tenant.namespace, [tenant.named(it) for it in "abcd"]
    plane.apply(namespace, *(provider_config("fake", {"label": label}, label) for label in labels))
    # In the order of their names, the configs take turns.
    items = [own(tenant, f"{n}{label[-1]}", {"providerConfigRef": {"name": label}}) for n in "123" for label in labels]
    plane.apply(namespace, *items)
    for item in items:
        tenant.status(item)
    bridge.controller.stop()
    bridge.restart_sidecar("--max-providers", 3)
    configured, planned = len(tenant.fake.calls("configure")), len(tenant.calls("plan"))
    bridge.start_controller()
    wait("the sweep", lambda: len(set(tenant.calls("plan")[planned:])) == len(items))
    started = [call["config"]["label"] for call in tenant.fake.calls("configure")[configured:]]
    assert sorted(label for label in started if label in labels) == labels
