"""`spec.movedFrom` and `state mv` in the local runner."""

import json

import pytest

from fake_provider.schema import HEIR
from fake_provider.site import thing
from fake_provider.tenant import TREE
from harness import manifest, reads
from harness.local import succeeds
from harness.modules import instance, module
from harness.objects import all_are, annotated, message, reasons
from harness.terraform import exported, ids, succeed

CANARY = "canary-0e93aa"
OFFERED = module("tree", TREE)


def pet(name, source=None):
    return manifest("random", "Pet", name, {"length": 4}, **{"movedFrom": {"name": source}} if source else {})


def tree(name, **spec):
    return instance(OFFERED, {"name": "r", "leaves": ["a"]}, name, **spec)


def recorded(local):
    return [item["metadata"]["name"] for item in json.loads(succeeds(local, "state", "list", "-o", "json"))["items"]]


@pytest.mark.parametrize("flags", [[], ["--prune"]])
def test_a_move_is_planned_applied_and_reverted(local, flags):
    made = local.run("apply", [pet("old")])["old"]["id"]
    planned = local.call("plan", local.stack([pet("new", "old")]), "--detailed-exitcode", *flags)
    assert (planned.returncode, recorded(local)) == (2, ["old"]) and "Pet/old" in planned.stdout
    for step in [pet("new", "old"), pet("new", "old"), pet("old")]:
        name = step["metadata"]["name"]
        flags = ["--prune"] if name == "old" else flags
        assert {key: it["id"] for key, it in local.run("apply", [step], *flags).items()} == {name: made}
        assert (local.last.returncode, recorded(local)) == (0, [name])
        assert local.call("plan", "stack.yaml", "--detailed-exitcode", *flags).returncode == 0


def test_the_old_resource_may_stay_in_the_files(local):
    made = local.run("apply", [pet("a")])["a"]["id"]
    for _ in range(2):
        statuses = local.run("apply", [pet("a"), pet("c", "b"), pet("b", "a")])
        assert (reasons(statuses), statuses["c"]["id"]) == ({"a": "Moved", "b": "Moved", "c": "UpToDate"}, made)
        assert local.last.returncode == 0
    local.run("apply", [pet("c")], "--prune")
    assert recorded(local) == ["c"]


def test_a_typo_prunes_nothing(site):
    site.run("apply", [thing("old")])
    statuses = site.run("apply", [thing("new", None, {"movedFrom": {"name": "odl"}})], prune=True)
    assert "Thing/odl" in message(statuses["new"]) and site.local.last.returncode == 1
    assert site.remote() == {"old"}


def test_destroy_finds_a_record_that_has_not_moved_yet(site):
    site.run("apply", [thing("old")])
    site.run("destroy", [thing("new", None, {"movedFrom": {"name": "old"}}, name="old")])
    assert not site.remote() and not site.records()


def test_destroying_the_old_name_leaves_the_heir_its_record(site):
    site.run("apply", [thing("old")])
    site.run("apply", [thing("new", None, {"movedFrom": {"name": "old"}}, name="old")])
    site.run("destroy", [thing("old")])
    assert (site.remote(), set(site.records())) == ({"old"}, {"new"})


def test_an_old_name_takes_nothing_from_a_heir_in_other_files(site):
    site.run("apply", [thing("old")])
    site.run("apply", [thing("new", None, {"movedFrom": {"name": "old"}}, name="old")])
    reused = thing("old", {"replace": "Auto"}, name="other")
    assert "give --prune" in message(site.run("apply", [reused])["old"])
    assert all_are(site.run("apply", [reused, thing("new", name="old")]), "UpToDate")
    assert (site.remote(), site.fake.deleted()) == ({"old", "other"}, [])


def test_readers_follow_to_another_kind(site):
    site.fake.add_types(fake_heir=HEIR)
    old = thing("old", secret=CANARY)
    new = manifest("fake", "Heir", "new", {"name": "old"}, movedFrom={"kind": "Thing", "name": "old"})
    for source in (old, new):
        assert all_are(site.run("apply", [source, thing("reader", None, reads(source, value="it.id"))]), "UpToDate")
        assert CANARY not in site.local.last.stdout + site.local.last.stderr
    assert (set(site.records()), len(site.fake.calls("apply"))) == ({"new", "reader"}, 2)
    site.run("apply", [thing("other")], prune=True)
    assert site.fake.deleted() == ["reader", "old"]


def test_an_instance_moves_with_its_children(site):
    site.run("apply", [OFFERED, tree("main")])
    for step in [tree("next", movedFrom={"name": "main"}), tree("main")]:
        assert all_are(site.run("apply", [OFFERED, step], prune=True), "UpToDate")
        assert [name.split("-")[0] for name in site.records()] == [step["metadata"]["name"]] * 3
    assert len(site.fake.calls("apply")) == 2


def test_state_mv_moves_resources_and_instances(site):
    local = site.local
    site.run("apply", [OFFERED, tree("main"), thing("old", secret=CANARY)])
    printed = succeeds(local, "state", "mv", "thing/old", "new", "--to-namespace", "shop", "-o", "json")
    assert CANARY not in printed and (local.folder / json.loads(printed)["backup"]).is_file()
    succeeds(local, "state", "mv", "Tree/main", "Tree/next")
    new = thing("new", name="old", secret=CANARY)
    new["metadata"]["namespace"] = "shop"
    assert all_are(site.run("apply", [OFFERED, tree("next"), new], prune=True), "UpToDate")
    assert (len(site.fake.calls("apply")), len(site.records())) == (3, 4)


def test_state_mv_refuses_what_would_lose_a_record(site):
    site.run("apply", [OFFERED, tree("main"), thing("a"), thing("b")])
    before = site.records()
    child = next(name for name in before if name.startswith("main-root"))
    for source, target, why in [
        ("Thing/a", "b", "record of its own"),
        ("Thing/a", "a", "that name already"),
        ("Thing/a", "../c", "kind"),
        ("Thing/a", "Not Valid", "no object can be named"),
        ("Thing/none", "c", "Thing/none"),
        (f"Thing/{child}", "c", "child of an instance"),
        ("fake_thing.root", "fake_thing.other", "moved block"),
    ]:
        result = site.local.call("state", "mv", source, target)
        assert result.returncode == 1 and why in result.stderr, result.stderr
    assert site.records() == before


def test_state_mv_takes_addresses(local):
    block = 'resource "random_pet" "{}" {{}}\n'
    local.write("main.tf", block.format("a") + block.format("b"))
    succeed(local, "apply")
    before = ids(exported(local))
    assert "record of its own" in local.call("state", "mv", "random_pet.a", "random_pet.b").stderr
    succeeds(local, "state", "mv", "random_pet.a", "module.m.random_pet.a")
    local.write("m/main.tf", block.format("a"))
    local.write("main.tf", 'module "m" { source = "./m" }\n' + block.format("a") + block.format("b"))
    succeed(local, "apply", "--prune")
    after = ids(exported(local))
    assert after["module.m.random_pet.a"] == before["random_pet.a"] != after["random_pet.a"]


@pytest.mark.parametrize(
    ("source", "is_paused", "stop"),
    [
        ({"kind": "Thing", "name": "old"}, True, "Paused"),
        ({"name": "Thing/old"}, False, "InvalidSpec"),
        ({"kind": "Thing", "name": "old", "namepsace": "default"}, False, "InvalidSpec"),
    ],
)
def test_a_move_that_is_not_even_tried_prunes_nothing(site, source, is_paused, stop):
    site.fake.add_types(fake_heir=HEIR)
    site.run("apply", [thing("old")])
    heir = manifest("fake", "Heir", "new", {"name": "old"}, movedFrom=source)
    statuses = site.run("apply", [annotated(heir, "paused") if is_paused else heir], prune=True)
    assert (reasons(statuses)["new"], site.fake.deleted()) == (stop, [])


def test_a_paused_revert_prunes_nothing(local):
    made = local.run("apply", [pet("old")])["old"]["id"]
    local.run("apply", [pet("new", "old")])
    local.run("apply", [annotated(pet("old"), "paused")], "--prune")
    assert local.run("apply", [pet("old")], "--prune")["old"]["id"] == made
