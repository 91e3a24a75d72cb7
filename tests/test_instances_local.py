"""Modules and their instances in the local runner."""

import os
import pty

import pytest

from fake_provider.site import thing
from fake_provider.tenant import TREE
from harness import errors, message, reads, reason
from harness.modules import instance, listed, module

OFFERED = module("tree", TREE)
LATE = module(
    "late",
    'resource "terraform_data" "d" { input = "ab" }\n'
    'resource "fake_thing" "t" {\n for_each = toset(split("", terraform_data.d.output))\n name = each.key\n}',
)
LEAF_A, LEAF_B = 'fake_thing.leaf["a"]', 'fake_thing.leaf["b"]'


def tree(root="r", leaves=(), name="main", **spec):
    return instance(OFFERED, {"name": root, "leaves": list(leaves)}, name, **spec)


def is_at_rest(site, objects):
    return site.local.call("plan", site.local.stack(objects), "--detailed-exitcode").returncode == 0


def test_instances_and_resources_read_each_other_and_go_in_order(site):
    base = thing("base")
    first = instance(OFFERED, {"leaves": ["a"]}, "first", **reads(base, name='"${it.id}-1"'))
    second = instance(OFFERED, name="second", **reads(first, name='"${it.leaves.a}-2"'))
    last = thing("last", None, reads(second, name='"${it.root}-3"'), name=None)
    objects, chain = [OFFERED, base, first, second, last], ["base", "base-1", "base-1.a", "base-1.a-2", "base-1.a-2-3"]
    assert site.local.call("validate", site.local.stack(objects)).returncode == 0
    assert site.run("apply", objects)["second"]["outputs"]["root"] == "base-1.a-2"
    assert (site.local.last.returncode, site.remote(), is_at_rest(site, objects)) == (0, set(chain), True)
    site.run("destroy", objects[1:])
    assert (site.local.last.returncode, site.fake.deleted(), site.records()) == (0, chain[::-1], {})


def test_one_approval_covers_what_the_instance_lists(site):
    site.run("apply", [OFFERED, tree(leaves="ab")])
    edited = [OFFERED, tree("s", "a")]
    status = site.run("apply", edited)["main"]
    assert listed(status) == {"fake_thing.root": "Replace", LEAF_A: "Replace", LEAF_B: "Delete"}
    assert (reason(status), site.fake.deleted()) == ("ApprovalRequired", [])
    assert site.run("apply", edited, status)["main"]["outputs"]["root"] == "s"
    assert (site.remote(), site.fake.deleted()[-1], is_at_rest(site, edited)) == ({"s", "s.a"}, "r", True)


def test_a_removal_takes_an_approval_or_prune_and_a_broken_instance_loses_nothing(site):
    site.run("apply", [OFFERED, tree(leaves="ab")])
    assert listed(site.run("apply", [OFFERED, tree(leaves="a")])["main"]) == {LEAF_B: "Delete"}
    status = site.run("apply", [OFFERED, tree("r-bad")], prune=True)["main"]
    assert (errors(status)[0]["field"], site.fake.deleted()) == ("spec.variables.name", [])
    site.run("apply", [OFFERED, tree(leaves="a")], prune=True)
    assert site.fake.deleted() == ["r.b"]
    site.run("apply", [OFFERED])
    assert site.remote() == {"r", "r.a"}
    site.run("apply", [OFFERED], prune=True)
    assert (site.fake.deleted(), site.records()) == (["r.b", "r.a", "r"], {})


def test_a_gated_revision_and_a_move(site):
    site.run("apply", [OFFERED, tree(leaves="a")])
    text = TREE.replace('"root" {\n  name', '"top" {\n  name').replace("fake_thing.root", "fake_thing.top")
    text = (
        text.replace("value = var.value", 'value = "new"') + "moved {\n from = fake_thing.root\n to = fake_thing.top\n}"
    )
    revised = [module("tree", text, rollout="Approve"), tree(leaves="a")]
    status = site.run("apply", revised)["main"]
    assert (listed(status), site.read("r")["value"]) == ({"fake_thing.top": "Update"}, "v")
    site.run("apply", revised, status)
    assert (site.read("r")["value"], site.fake.deleted(), is_at_rest(site, revised)) == ("new", [], True)


def test_keys_that_only_the_apply_knows_take_a_further_round(site):
    assert site.run("apply", [LATE, instance(LATE)])["main"]["resources"] == {"total": 3, "ready": 3}
    assert (site.local.last.returncode, site.remote()) == (0, {"a", "b"})


@pytest.mark.parametrize(("lifecycle", "code"), [({}, 1), ({"deletion": "Abandon"}, 0)])
def test_protection_and_abandon_reach_the_children(site, lifecycle, code):
    offered = module("tree", TREE.replace("value = var.value", "lifecycle { prevent_destroy = true }"))
    site.run("apply", [offered, tree(leaves="a")])
    site.run("destroy", [tree(leaves="a", lifecycle=lifecycle)])
    assert (site.local.last.returncode, site.remote(), bool(site.records())) == (code, {"r", "r.a"}, bool(code))


def test_a_folder_beside_the_file_is_a_source(site):
    site.local.write("tree/main.tf", TREE)
    assert site.run("apply", [module("tree", source="./tree"), tree()])["main"]["outputs"]["root"] == "r"


def test_mistakes_name_their_cause(site):
    assert "did you mean Tree?" in message(site.run("plan", [OFFERED, tree() | {"kind": "Tre"}])["main"])
    own = tree(**reads(tree(), value="it.root"))
    assert reason(site.run("plan", [OFFERED, own])["main"]) == "DependencyCycle"
    result = site.local.call("plan", site.local.stack([module("tree", "resource {"), tree()]))
    assert (result.returncode, "Module/tree: main.tf:1" in result.stderr) == (1, True)


def record_of(site, name="main"):
    return site.local.state / "records/modules.tfbridge.dev/default/Tree" / name


@pytest.mark.parametrize("damage", ["corrupt", "lost", "older"])
def test_prune_spares_the_children_that_a_damaged_inventory_lacks(site, damage):
    site.run("apply", [OFFERED, tree()])
    older = record_of(site).read_bytes()
    site.run("apply", [OFFERED, tree(leaves="a"), thing("stray")])
    record_of(site).unlink()
    if damage != "lost":
        record_of(site).write_bytes(older if damage == "older" else b"{")
    site.run("apply", [OFFERED, tree("r" if damage == "corrupt" else "r-bad", "a")], prune=True)
    assert (site.local.last.returncode, site.fake.deleted()) == (1, ["stray"])
    record_of(site).unlink(missing_ok=True)
    site.run("apply", [OFFERED, tree(leaves="a")], prune=True)
    assert (site.local.last.returncode, site.fake.deleted()) == (0, ["stray"])


def test_a_renamed_instance_keeps_its_objects_also_while_it_is_broken(site):
    site.run("apply", [OFFERED, tree(leaves="a")])
    found = site.run("apply", [OFFERED, tree(leaves="a", name="other", providers={"nope": {"name": "x"}})], prune=True)
    assert ("not pruned while Tree/other" in message(found["main"]), site.fake.deleted()) == (True, [])
    site.run("apply", [OFFERED, tree(leaves="a", name="other")], prune=True)
    assert (site.local.last.returncode, site.fake.deleted(), "main" in site.records()) == (0, [], False)


def test_a_renamed_instance_keeps_the_objects_of_a_further_round(site):
    site.run("apply", [LATE, instance(LATE)])
    site.run("apply", [LATE, instance(LATE, name="other")], prune=True)
    assert (site.local.last.returncode, site.fake.deleted(), "main" in site.records()) == (0, [], False)


@pytest.mark.parametrize("is_protected", [True, False])
def test_destroy_goes_by_the_prevent_destroy_in_the_files(site, is_protected):
    protected = module("tree", TREE.replace("value = var.value", "lifecycle { prevent_destroy = true }"))
    before, after = (OFFERED, protected) if is_protected else (protected, OFFERED)
    site.run("apply", [before, tree(leaves="a")])
    site.run("destroy", [after, tree(leaves="a")])
    assert (site.local.last.returncode, site.remote()) == ((1, {"r", "r.a"}) if is_protected else (0, set()))


def test_destroy_goes_by_the_lifecycle_in_the_files(site):
    site.run("apply", [OFFERED, tree(leaves="a", lifecycle={"deletion": "Abandon"})])
    paused = tree(leaves="a") | {"metadata": {"name": "main", "annotations": {"tfbridge.dev/paused": "true"}}}
    assert {reason(status) for status in site.run("destroy", [paused]).values()} == {"Paused"}
    gated = [tree(leaves="a", lifecycle={"mode": "Approve"})]
    status = site.run("destroy", gated)["main"]
    assert (listed(status), site.remote()) == ({"fake_thing.root": "Delete", LEAF_A: "Delete"}, {"r", "r.a"})
    site.run("destroy", gated, status)
    assert (site.local.last.returncode, site.remote(), site.records()) == (0, set(), {})


def test_a_pruned_instance_in_mode_approve_waits(site):
    gated = [OFFERED, tree(lifecycle={"mode": "Approve"})]
    site.run("apply", gated, site.run("plan", gated)["main"])
    [status] = [it for it in site.run("apply", [OFFERED], prune=True).values() if reason(it) == "ApprovalRequired"]
    assert site.remote() == {"r"}
    site.run("apply", [OFFERED], status, prune=True)
    assert (site.local.last.returncode, site.remote(), site.records()) == (0, set(), {})


def test_what_waits_is_told_as_one_plan_and_not_as_done(site):
    site.run("apply", [OFFERED, tree(leaves="ab")])
    result = site.local.call("apply", site.local.stack([OFFERED, tree(leaves="a")]), "--yes")
    assert ("updated" in result.stdout + result.stderr, "Not finished" in result.stdout) == (False, True)
    text = site.local.call("plan", site.local.stack([OFFERED, tree("s")]), "-o", "markdown").stdout
    assert " 1 waiting for approval." in text and "| to replace |  |" in text


def test_a_plan_tells_another_instances_child_from_its_own(site):
    second = instance(OFFERED, name="second", **reads(tree(), name='"${it.root}-2"'))
    site.run("apply", [OFFERED, tree(), second])
    [child] = site.records()["second"]["children"]
    status = site.run("plan", [OFFERED, tree("s"), second])["main"]
    assert listed(status) == {"fake_thing.root": "Replace", child["object"]: "Replace"}


@pytest.mark.parametrize(("answer", "left"), [("no", {"r", "r.a"}), ("yes", set())])
def test_the_prompt_asks_once_for_the_deletion_of_an_instance(site, answer, left):
    site.run("apply", [OFFERED, tree(leaves="a")])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\nyes\n".encode())
    stack = site.local.stack([tree(leaves="a", lifecycle={"mode": "Approve"})])
    result = site.local.call("destroy", stack, stdin=terminal, input=None, timeout=60)
    [os.close(end) for end in (keyboard, terminal)]
    assert (result.stderr.count("Approve plan"), site.remote()) == (1, left), result.stderr
