"""The account of each change: in the record, in an Event and in the log."""

import json

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.site import Site, thing
from fake_provider.tenant import TREE
from harness import reads, secret, wait
from harness.local import succeeds
from harness.modules import instance, module

CANARY = "cnry-audit"
VALUE, NAME = "spec.forProvider.value", "spec.forProvider.name"
LEAF = 'fake_thing.leaf["a"]'


def history(local, *words):
    return json.loads(succeeds(local, "history", *words, "-o", "json"))["items"]


def told(entries):
    return [(it["action"], it["result"], it.get("cause")) for it in entries]


def fields(entry):
    return {it["field"]: (it.get("before"), it.get("after")) for it in entry["changes"]}


def test_a_local_history_has_each_change_with_its_cause_and_approval(site):
    site.run("apply", [thing("a", value="one", secret=CANARY)])
    site.run("apply", [thing("a", value="two", secret=CANARY)])
    site.put("a", value="by hand", secret=f"{CANARY}-by-hand")
    site.run("apply", [thing("a", value="two", secret=CANARY)])
    renamed = [thing("a", name="b", value="two", secret=CANARY)]
    waiting = site.run("apply", renamed)["a"]
    site.run("apply", renamed, waiting)
    site.run("plan", [thing("a", name="c")])

    entries = history(site.local, "Thing/a")
    assert told(entries) == [
        ("Create", "Created", "Spec"),
        ("Update", "Updated", "Spec"),
        ("Update", "Updated", "Remote"),
        ("Replace", "DeletedOld", "Spec"),
        ("Replace", "Created", "Spec"),
    ]
    assert fields(entries[2]) == {VALUE: ("by hand", "two"), "spec.forProvider.secret": (None, None)}
    plan = waiting["plan"]["id"]
    assert [(it["plan"], it["approval"], it["id"]) for it in entries[3:]] == [(plan, {"plan": plan}, it) for it in "ab"]
    assert not any("approval" in it for it in entries[:3])
    text = succeeds(site.local, "history", "thing/a")
    assert f"action Replace, cause Spec, plan {plan}, approved" in text and 'name: "a" -> "b"' in text
    assert CANARY not in text + json.dumps(entries)
    assert "there is no record" in site.local.call("history", "Thing/other").stderr


def test_failed_tries_share_an_entry_and_a_rename_keeps_the_history(site):
    site.run("apply", [thing("a", value="one")])
    site.fake.fail(apply="error")
    for _ in range(2):
        site.run("apply", [thing("a", value="two")])
    site.fake.fail()
    site.run("apply", [thing("b", name="a", value="two")], prune=True)
    entries = history(site.local, "Thing/b")
    assert [(it["result"], it.get("repeats")) for it in entries[:2]] == [("Created", None), ("Failed", 1)]
    assert entries[-1]["result"] == "Updated"


def test_a_reader_that_goes_with_its_source_names_that_approval(site):
    def stack(name):
        source = thing("source", {"replaceOrder": "ReadersFirst"}, name=name)
        reader = thing("reader", {}, reads(source, name='"in-${it.id}"'))
        del reader["spec"]["forProvider"]["name"]
        return [source, reader]

    site.run("apply", stack("a"))
    waiting = site.run("apply", stack("b"))["source"]
    site.run("apply", stack("b"), waiting)
    assert site.remote() == {"b", "in-b"}
    entries = history(site.local, "Thing/reader")[1:]
    assert [(it["action"], it["cause"], it["id"]) for it in entries] == [
        ("Replace", "Input", f"in-{it}") for it in "ab"
    ]
    assert all(it["approval"] == {"plan": waiting["plan"]["id"], "object": "Thing/source"} for it in entries)


def test_a_local_instance_tells_its_approvals_and_its_childrens_changes(site):
    tree = module("tree", TREE)
    site.run("apply", [tree, instance(tree, {"name": "r", "leaves": ["a"]})])
    edited = [tree, instance(tree, {"name": "s"})]
    waiting = site.run("apply", edited)["main"]
    site.run("apply", edited, waiting)
    assert site.remote() == {"s"}
    entries, plan = history(site.local, "Tree/main"), waiting["plan"]["id"]
    approved = [(it["result"], it.get("address")) for it in entries if it.get("approval", {}).get("plan") == plan]
    root = "fake_thing.root"
    assert sorted(approved, key=str) == [("Approved", None), ("Created", root), ("DeletedOld", root), ("Removed", LEAF)]
    assert told(history(site.local, root))[0] == ("Create", "Created", "Spec")


fake = shared_fake()
bridge = shared_bridge("--log-format=json")


def logged(bridge, namespace):
    lines = map(json.loads, bridge.controller.output().split("\n")[:-1])
    return [it for it in lines if it.get("audit") and it["span"]["namespace"] == namespace]


def events(plane, namespace):
    """Those of changes, each with its entry."""
    found = [it for it in plane.items(namespace, "v1", "Event") if "annotations" in it["metadata"]]
    found = [it | {"entry": json.loads(it["metadata"]["annotations"]["tfbridge.dev/audit"])} for it in found]
    return sorted(found, key=lambda it: it["entry"]["time"])


def test_each_change_in_a_cluster_gives_an_event_a_log_line_and_an_entry(plane, bridge, fake, tenant, laptop):
    namespace, remote = tenant.namespace, tenant.named("a")

    def item(name):
        spec = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"secret": "s.password"}}
        return thing("a", {}, spec, name=tenant.named(name), value="kept")

    plane.apply(namespace, secret("login", password=CANARY))
    tenant.settle(item("a"))
    Site(fake, laptop).put(remote, value="by hand", secret=f"{CANARY}-by-hand")
    succeeds(laptop, "reconcile", "Thing/a", "-n", namespace)
    plan = tenant.settle(item("b"), "ReplacementRequired")["plan"]["id"]
    plane.kubectl("annotate", "-n", namespace, "thing/a", f"tfbridge.dev/approve={plan}", "--field-manager=alice")
    tenant.status(item("b"))
    entries = history(laptop, "Thing/a", "-n", namespace)
    plane.delete(namespace, item("b"))

    expected = [("Create", "Created", "Spec"), ("Update", "Updated", "Remote")]
    expected += [("Replace", "DeletedOld", "Spec"), ("Replace", "Created", "Spec"), ("Delete", "Deleted", "Spec")]
    lines, published = logged(bridge, namespace), events(plane, namespace)
    assert told(lines) == told(it["entry"] for it in published) == expected and told(entries) == expected[:-1]
    assert [it.get("approved_by") for it in lines] == [None, None, "alice", "alice", None]
    assert entries[3]["approval"] == {"plan": plan, "manager": "alice"} and lines[3]["plan"] == plan
    assert fields({"changes": json.loads(lines[1]["changes"])})[VALUE] == ("by hand", "kept")
    assert f'{VALUE}: "by hand" -> "kept"' in published[1]["message"]
    assert "secret: (sensitive) -> (sensitive)" in published[1]["message"]
    assert f"(action Replace, cause Spec, plan {plan}, approved by alice); {NAME}" in published[3]["message"]
    assert CANARY not in json.dumps([entries, plane.items(namespace, "v1", "Event")]) + bridge.output()
    assert "kubectl get events" in laptop.call("history", "Thing/a", "-n", namespace).stderr


def test_the_children_of_an_instance_name_whoever_approved_it(plane, bridge, tenant, laptop):
    namespace, offered = tenant.namespace, tenant.offer()
    tenant.settle(instance(offered, {"name": tenant.named("r"), "leaves": ["a"]}))
    edited = instance(offered, {"name": tenant.named("s")})
    plan, name = tenant.settle(edited, "ApprovalRequired")["plan"]["id"], f"{edited['kind']}/main"
    succeeds(laptop, "approve", name, "-n", namespace, "--yes")
    tenant.status(edited)
    assert tenant.remote() == {"s"}

    approved = [it for it in history(laptop, name, "-n", namespace) if "approval" in it]
    assert sorted(it["result"] for it in approved) == ["Approved", "Created", "DeletedOld", "Removed"]
    assert {(it["approval"]["plan"], it["approval"]["manager"]) for it in approved} == {
        (plan, "tfbridge-approve:admin")
    }
    [deletion] = [it for it in logged(bridge, namespace) if it["result"] == "Deleted"]
    assert (deletion["approved_on"], deletion["approved_plan"]) == (name, plan)

    tenant.settle(instance(offered, {"name": tenant.named("s"), "value": "later"}))
    last = history(laptop, name, "-n", namespace)[-1]
    assert (last["result"], last["address"], "approval" in last) == ("Updated", "fake_thing.root", False)


def test_a_change_that_a_crash_cuts_off_is_told_too(plane, bridge, fake, tenant, laptop):
    item = thing("a", name=tenant.named("a"), faults={"apply": "stuck"})
    plane.apply(tenant.namespace, item)
    wait("the create", lambda: tenant.calls("apply"))
    bridge.restart_sidecar()
    tenant.status(item, "CreateOutcomeUnknown")
    assert told(history(laptop, "Thing/a", "-n", tenant.namespace)) == [("Create", "Unknown", "Spec")]
    [event] = events(plane, tenant.namespace)
    assert (event["type"], event["reason"]) == ("Warning", "ChangeOutcomeUnknown")
