"""Instances of Modules, through a real API server."""

import json
import time

import pytest

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.schema import HEIR
from fake_provider.site import thing
from fake_provider.tenant import TREE
from harness import (
    PLUGINS,
    Local,
    annotated,
    condition,
    config_map,
    errors,
    manifest,
    message,
    reads,
    secret,
    secret_values,
    wait,
)
from harness.modules import instance, listed

CANARY = "canary-51b7e2"
LEAF_A, LEAF_B = 'fake_thing.leaf["a"]', 'fake_thing.leaf["b"]'
PROTECTED = TREE.replace("value = var.value", "value = var.value\n lifecycle { prevent_destroy = true }")

fake = shared_fake(fake_heir=HEIR)
bridge = shared_bridge(plugins=PLUGINS)


def tree(tenant, of, root="r", leaves=(), value="v", name="main", **spec):
    return instance(of, {"name": tenant.named(root), "leaves": list(leaves), "value": value}, name, **spec)


def versions(tenant, item):
    plane, namespace = tenant.plane, tenant.namespace
    objects = [plane.get(namespace, item), *tenant.children().values(), *plane.records(namespace)]
    return {it["metadata"]["name"]: it["metadata"]["resourceVersion"] for it in objects}


def follows(tenant, item, revision, reason="UpToDate"):
    tenant.plane.until(tenant.namespace, item, "follow", lambda it: it["status"]["revision"] == revision)
    return tenant.status(item, reason)


def test_each_resource_is_a_child_and_the_outputs_are_the_instances(tenant):
    main = tree(tenant, tenant.offer(), leaves="ab", writeSecret={"name": "out", "keys": {"root": "self.root"}})
    status, root = tenant.settle(main), tenant.named("r")
    assert (condition(status, "Ready")[0], status["resources"]) == ("True", {"total": 3, "ready": 3})
    assert status["outputs"] == {"root": root, "leaves": {"a": f"{root}.a", "b": f"{root}.b"}}
    assert secret_values(tenant.plane.get(tenant.namespace, secret("out"))) == {"root": root}
    child = tenant.children()[LEAF_A]
    assert child["metadata"]["labels"] == {"tfbridge.dev/instance": "main"}
    assert child["spec"]["lifecycle"] == {"unsetFields": "Enforce", "replaceOrder": "ReadersFirst"}
    tenant.plane.delete(tenant.namespace, main)
    assert (tenant.deleted()[-1], tenant.remote(), tenant.children()) == ("r", set(), {})
    assert tenant.plane.records(tenant.namespace) == []


@pytest.mark.parametrize(
    ("variables", "fields"),
    [
        ({"nmae": "x"}, {"nmae": "UnknownField", "name": "MissingField"}),
        ({"name": "x", "value": "w", "leaves": []}, {"value": "NotAllowed", "leaves": "NotAllowed"}),
        ({"name": "x-bad"}, {"name": "InvalidValue"}),
    ],
)
def test_a_mistake_is_at_its_variable(tenant, variables, fields):
    status = tenant.settle(instance(tenant.offer(variables={"value": "v"}, expose=["name"]), variables), "InvalidSpec")
    assert {it["field"].removeprefix("spec.variables."): it["reason"] for it in errors(status)} == fields
    assert tenant.children() == {}


def test_null_is_not_absent(tenant):
    offered = tenant.offer('variable "a" { default = "d" }\noutput "a" { value = var.a == null ? "null" : var.a }')
    tenant.plane.create_all(tenant.namespace, [nulled := instance(offered, {"a": None}, "nulled")])
    assert tenant.status(nulled)["outputs"] == {"a": "null"}
    assert tenant.settle(instance(offered))["outputs"] == {"a": "d"}


def test_a_childs_error_has_its_address_and_a_child_that_was_never_made_goes_unasked(tenant):
    text = 'variable "name" {}\nvariable "on" {}\nresource "fake_thing" "t" {\n count = var.on\n name = var.name\n'
    offered = tenant.offer(text + ' faults = { plan = "say:no room" }\n}')
    [problem] = errors(tenant.settle(instance(offered, {"name": tenant.named("t"), "on": 1}), "PlanFailed"))
    assert (problem["address"], "no room" in problem["message"]) == ("fake_thing.t[0]", True)
    assert tenant.settle(instance(offered, {"name": tenant.named("t"), "on": 0}))["resources"]["total"] == 0


def test_one_approval_covers_a_replacement_its_readers_and_a_removal(tenant):
    offered = tenant.offer()
    tenant.settle(tree(tenant, offered, leaves="ab"))
    status = tenant.settle(edited := tree(tenant, offered, "s", "ac"), "ApprovalRequired")
    assert listed(status) == {"fake_thing.root": "Replace", LEAF_A: "Replace", LEAF_B: "Delete"}
    root, leaf = (
        next(it for it in status["plan"]["resources"] if it["address"] == a) for a in ("fake_thing.root", LEAF_A)
    )
    forcing = [change["field"] for change in root["changes"] if change.get("forcesReplacement")]
    assert (root["cause"], forcing, leaf["replacedWith"]) == ("Spec", ["spec.forProvider.name"], "fake_thing.root")
    assert (tenant.remote(), condition(status, "Ready")[0]) == ({"r", "r.a", "r.b"}, "True")
    tenant.approve(edited)
    assert tenant.status(edited)["outputs"]["root"] == tenant.named("s")
    assert (tenant.remote(), tenant.deleted()[2:]) == ({"s", "s.a", "s.c"}, ["r"])


def test_an_approval_covers_nothing_else_and_is_good_once(tenant):
    offered = tenant.offer()
    tenant.settle(full := tree(tenant, offered, leaves="ab"))
    first = tenant.settle(tree(tenant, offered, leaves="a"), "ApprovalRequired")["plan"]["id"]
    both = tenant.settle(annotated(tree(tenant, offered), "approve", first), "ApprovalRequired")
    assert (set(listed(both)), tenant.deleted()) == ({LEAF_A, LEAF_B}, [])
    assert "plan" not in tenant.settle(full)
    tenant.settle(annotated(tree(tenant, offered, leaves="a"), "approve", first))
    tenant.settle(annotated(full, "approve", first))
    again = tenant.settle(annotated(tree(tenant, offered, leaves="a"), "approve", first), "ApprovalRequired")
    assert (listed(again), tenant.deleted()) == ({LEAF_B: "Delete"}, ["r.b"])


def test_in_approve_mode_every_change_waits(tenant):
    offered, lifecycle = tenant.offer(), {"mode": "Approve"}
    tenant.settle(main := tree(tenant, offered, leaves="a", lifecycle=lifecycle), "ApprovalRequired")
    assert (tenant.children(), tenant.approve(main)) == ({}, {"fake_thing.root": "Create", LEAF_A: "Create"})
    tenant.status(main)
    tenant.settle(main := tree(tenant, offered, leaves="a", value="w", lifecycle=lifecycle), "ApprovalRequired")
    assert tenant.approve(main) == {"fake_thing.root": "Update"}
    tenant.status(main)
    tenant.plane.delete(tenant.namespace, main, wait=False)
    assert (tenant.approve(main), tenant.deleted()[2:]) == ({"fake_thing.root": "Delete", LEAF_A: "Delete"}, [])
    tenant.plane.gone(tenant.namespace, main)
    assert tenant.remote() == set()


def test_a_gated_revision_waits_only_where_it_changes_something(tenant, fake):
    plane, first = tenant.plane, tenant.offer(rollout="Approve")
    bare, leafy = tree(tenant, first, name="bare"), tree(tenant, first, "s", "a", name="leafy")
    pinned = tree(tenant, first, "t", "a", name="pinned", revision=first["status"]["revision"])
    [tenant.settle(item) for item in (bare, leafy, pinned)]
    text = TREE.replace("for_each = var.leaves", 'for_each = var.leaves\n value = "new"')
    with Local([fake.plugins]) as laptop:
        laptop.env["KUBECONFIG"] = str(plane.kubeconfig)
        planned = laptop.run("plan", [tenant.module(text, rollout="Approve")], "--cluster")
        assert (listed(planned["leafy"]), planned["bare"]["plan"]["action"]) == ({LEAF_A: "Update"}, "None")
        assert planned["pinned"]["plan"]["action"] == "None"
        shown = laptop.call("plan", "stack.yaml", "--cluster", "-o", "markdown").stdout
        assert (LEAF_A in shown, "tfbridge apply" in shown, "<cluster>:0" in shown) == (True, False, False)
        for edited, complaint in [
            (tenant.module(kind="Other"), "it cannot change while the cluster has instances"),
            (tenant.module(suffix="-twin", kind=bare["kind"]), "has this kind"),
        ]:
            result = laptop.call("plan", laptop.stack([edited]), "--cluster")
            assert (result.returncode, complaint in result.stderr) == (1, True), result.stderr
    second = tenant.offer(text, rollout="Approve")
    revision = second["status"]["revision"]
    follows(tenant, bare, revision)
    waiting = tenant.status(leafy, "ApprovalRequired")
    assert (waiting["revision"], waiting["plan"]["revision"]) == (first["status"]["revision"], revision)
    counts = [{"id": revision, "instances": 1}, {"id": first["status"]["revision"], "instances": 2}]
    plane.until(None, second, "count", lambda it: (it["status"]["revisions"], it["status"]["waiting"]) == (counts, 1))
    assert "value" not in tenant.children()[LEAF_A]["spec"]["forProvider"]
    assert tenant.approve(leafy) == {LEAF_A: "Update"}
    follows(tenant, leafy, revision)
    assert tenant.status(pinned)["revision"] == first["status"]["revision"]
    assert (
        errors(tenant.settle(tree(tenant, first, "t", name="pinned", revision="0a"), "InvalidSpec"))[0]["field"]
        == "spec.revision"
    )


def test_a_pin_is_no_way_around_a_tightened_module(tenant, fake):
    loose = tenant.offer()["status"]["revision"]
    tenant.settle(old := tree(tenant, tenant.offer(), name="old", revision=loose))
    tight = tenant.offer(variables={"value": "fixed"})
    [problem] = errors(tenant.settle(tree(tenant, tight, "s", revision=loose), "InvalidSpec"))
    assert (problem["field"], problem["reason"], tenant.remote()) == ("spec.revision", "NotAllowed", {"r"})
    with Local([fake.plugins]) as laptop:
        laptop.env["KUBECONFIG"] = str(tenant.plane.kubeconfig)
        planned = laptop.run("plan", [tenant.module(variables={"value": "fixed"})], "--cluster")
        assert (errors(planned["main"]), errors(planned["old"])) == ([problem], [])
    assert tenant.settle(tree(tenant, tight, value="w", name="old", revision=loose))["revision"] == loose
    tenant.offer(TREE + "# edited")
    assert tenant.settle(tree(tenant, tight, "s", revision=loose))["revision"] == tenant.status(old)["revision"]


@pytest.mark.parametrize("type_name", ["fake_thing", "fake_heir"])
def test_a_move_changes_no_object(tenant, type_name):
    tenant.settle(main := tree(tenant, tenant.offer(), leaves="a"))
    text = TREE.replace('"fake_thing" "root"', f'"{type_name}" "top"').replace("fake_thing.root", f"{type_name}.top")
    revised = tenant.offer(text + f"moved {{\n from = fake_thing.root\n to = {type_name}.top\n}}")
    assert follows(tenant, main, revised["status"]["revision"])["resources"]["total"] == 2
    kind = "Heir" if type_name == "fake_heir" else "Thing"
    assert set(tenant.children() | tenant.children(kind)) == {f"{type_name}.top", LEAF_A}
    assert (tenant.calls("apply"), tenant.deleted()) == (["r", "r.a"], [])
    tenant.plane.delete(tenant.namespace, main)
    assert tenant.deleted() == ["r.a", "r"]


def test_a_rename_without_a_move_hands_the_object_over_and_a_removed_block_forgets(tenant):
    tenant.settle(main := tree(tenant, tenant.offer(), leaves="a"))
    renamed = TREE.replace('"fake_thing" "leaf"', '"fake_thing" "twig"').replace("fake_thing.leaf", "fake_thing.twig")
    revision = tenant.offer(renamed)["status"]["revision"]
    follows(tenant, main, revision, "ApprovalRequired")
    assert tenant.approve(main) == {LEAF_A: "Delete"}
    tenant.status(main)
    bare = TREE[: TREE.index('resource "fake_thing" "leaf"')] + "removed { from = fake_thing.twig }"
    follows(tenant, main, tenant.offer(bare)["status"]["revision"])
    assert (set(tenant.children()), tenant.remote(), tenant.deleted()) == ({"fake_thing.root"}, {"r", "r.a"}, [])


def test_edits_to_a_child_are_put_back_and_its_deletion_spares_the_object(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(main := tree(tenant, tenant.offer(), leaves="a"))
    root, leaf = (tenant.children()[address] for address in ("fake_thing.root", LEAF_A))
    plane.patch(namespace, root, {"spec": {"forProvider": {"value": "mine"}}, "metadata": {"labels": None}})
    plane.until(namespace, root, "be put back", lambda it: it["spec"] == root["spec"] and it["metadata"]["labels"])
    plane.delete(namespace, leaf, wait=False)
    plane.until(namespace, leaf, "come back", lambda it: it["metadata"]["uid"] != leaf["metadata"]["uid"])
    plane.settled(namespace, leaf)
    tenant.status(main)
    assert (tenant.deleted(), tenant.calls("apply").count("r.a")) == ([], 1)


def test_at_rest_nothing_is_written_and_data_is_read_once_a_check(tenant):
    text = TREE.replace("value = var.value", "value = data.fake_echo.e.id")
    text += 'data "fake_echo" "e" { name = "${var.name}-data" }\noutput "id" { value = "${uuid()} ${timestamp()}" }'
    offered = tenant.offer(text)
    tenant.settle(tree(tenant, offered, leaves="abc"))
    assert tenant.calls("read_data") == ["r-data"]
    tenant.settle(main := tree(tenant, offered, leaves="abc", lifecycle={"interval": "1s"}))
    before, reads_before = versions(tenant, main), len(tenant.calls("read_data"))
    wait("three checks", lambda: len(tenant.calls("read_data")) >= reads_before + 3)
    assert versions(tenant, main) == before


def test_a_failed_read_prunes_nothing_and_late_data_comes_in_a_further_round(tenant, fake):
    text = """
        variable "name" {}
        resource "terraform_data" "first" { input = "${var.name}-ab" }
        data "fake_echo" "e" { name = terraform_data.first.output }
        resource "fake_thing" "t" {
          for_each = toset(split("", substr(data.fake_echo.e.id, -2, 2)))
          name     = "${var.name}-${each.key}"
        }
    """
    tenant.settle(main := instance(tenant.offer(text), {"name": tenant.named("x")}, lifecycle={"interval": "1s"}))
    fake.fail(read_data="error")
    status = tenant.status(main, "ReadFailed")
    assert "data.fake_echo.e" in message(status) and "plan" not in status
    fake.fail()
    tenant.status(main)
    assert (tenant.remote(), tenant.deleted()) == ({"x-a", "x-b"}, [])


def test_a_secret_reaches_a_child_and_no_spec_status_event_or_log(tenant, bridge):
    text = 'variable "name" {}\nvariable "key" {}\nresource "fake_thing" "t" {\n name = var.name\n value = "k=${var.key}"\n}\n'
    offered = tenant.offer(text + 'output "key" { value = var.key }\noutput "plain" { value = 1 }')
    spec = {
        "inputs": {"s": {"secret": {"name": "login"}}},
        "expressions": {"key": "s.key"},
        "writeSecret": {"name": "out"},
    }
    plane, namespace = tenant.plane, tenant.namespace
    main = instance(offered, {"name": tenant.named("t")}, **spec)
    tenant.settle(main, "WaitingForDependency")
    for key in (CANARY, CANARY + "2"):
        plane.apply(namespace, secret("login", key=key))
        plane.until(namespace, secret("out"), "be written", lambda it, key=key: secret_values(it) == {"key": key})
        assert tenant.status(main)["outputs"] == {"plain": 1}
        assert f"k={key}".encode() in (tenant.fake.remote / tenant.named("t")).read_bytes()
    shown = [plane.get(namespace, main), tenant.children(), plane.items(namespace, "v1", "Event")]
    assert CANARY not in json.dumps(shown) + bridge.output()
    plane.delete(namespace, main)
    wait("the Secrets to go", lambda: len(plane.items(namespace, "v1", "Secret")) == 1)


@pytest.mark.parametrize("cascade", ["Background", "Foreground"])
def test_abandon_and_prevent_destroy_reach_the_children(tenant, cascade):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(main := tree(tenant, tenant.offer(PROTECTED), leaves="a"))
    plane.request("DELETE", f"{plane.path(namespace, main)}?propagationPolicy={cascade}")
    assert [it["address"] for it in errors(tenant.status(main, "InvalidSpec"))] == ["fake_thing.root"]
    if cascade == "Foreground":
        # The collector does this only if it gets to a child before it releases the owner, which no child blocks.
        for child in tenant.children().values():
            plane.delete(namespace, child, wait=False)
    plane.patch(namespace, main, {"spec": {"lifecycle": {"deletion": "Abandon"}}})
    plane.gone(namespace, main)
    assert (tenant.children(), tenant.remote(), plane.records(namespace)) == ({}, {"r", "r.a"}, [])


def test_a_protected_child_is_not_replaced(tenant):
    offered = tenant.offer(PROTECTED)
    tenant.settle(tree(tenant, offered))
    status = tenant.settle(tree(tenant, offered, "s"), "ReplacementRequired")
    assert ("plan" in status, errors(status)[0]["address"]) == (False, "fake_thing.root")


def test_a_deletion_needs_no_module_and_a_module_waits_for_its_instances(tenant):
    plane, offered = tenant.plane, tenant.offer()
    tenant.settle(main := tree(tenant, offered, leaves="a"))
    tenant.settle(instance(offered, {"nonsense": 1}), "InvalidSpec")
    plane.until(None, offered, "be in use", lambda it: it["metadata"]["finalizers"])
    plane.delete(None, offered, wait=False)
    assert "It has 1." in message(plane.settled(None, offered, "WaitingForReaders")["status"])
    plane.patch(None, offered, {"metadata": {"finalizers": None}})
    assert "Module" in message(tenant.status(main, "WaitingForDependency"))
    plane.delete(tenant.namespace, main)
    assert tenant.deleted() == ["r.a", "r"]


def test_deleting_the_namespace_goes_in_order(tenant):
    tenant.settle(tree(tenant, tenant.offer(), leaves="ab"))
    tenant.plane.delete(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": tenant.namespace}})
    assert (tenant.remote(), tenant.deleted()[-1]) == (set(), "r")


def test_a_pause_reaches_the_children(tenant):
    offered = tenant.offer()
    tenant.settle(tree(tenant, offered))
    tenant.settle(annotated(edited := tree(tenant, offered, leaves="a"), "paused"), "Paused")
    tenant.status(tenant.children()["fake_thing.root"], "Paused")
    assert tenant.remote() == {"r"}
    tenant.settle(edited)
    assert tenant.remote() == {"r", "r.a"}


def test_a_restored_instance_finds_its_children_and_an_older_record_stops_it(tenant):
    plane, namespace, offered = tenant.plane, tenant.namespace, tenant.offer()
    tenant.settle(main := tree(tenant, offered))
    [backup] = (it for it in plane.records(namespace) if it["metadata"]["labels"]["tfbridge.dev/kind"] == main["kind"])
    tenant.settle(main := tree(tenant, offered, leaves="a"))
    plane.patch("tfbridge", backup, {"data": backup["data"]})
    plane.annotate(namespace, main, "tfbridge.dev/approve", "none")
    plane.approve(namespace, main, "InvalidRecord")
    tenant.status(main)
    plane.apply(namespace, annotated(main, "paused"))
    plane.delete(namespace, main, wait=False)
    plane.patch(namespace, main, {"metadata": {"finalizers": None}})
    wait("the collector", lambda: all("deletionTimestamp" in it["metadata"] for it in tenant.children().values()))
    assert tenant.settle(main)["resources"] == {"total": 2, "ready": 2}
    assert (tenant.calls("apply"), tenant.deleted()) == (["r", "r.a"], [])


def test_a_fixed_provider_config_cannot_be_changed(tenant):
    shared = manifest("fake", "ClusterProviderConfig", tenant.namespace, {"label": "prod"}, namespaceSelector={})
    tenant.plane.apply(None, shared)
    chosen = {"kind": "ClusterProviderConfig", "name": tenant.namespace}
    offered = tenant.offer(providers={"fake": chosen})
    status = tenant.settle(tree(tenant, offered, providers={"fake": {"name": "default"}}), "InvalidSpec")
    assert errors(status)[0]["field"] == "spec.providers.fake"
    tenant.settle(tree(tenant, offered))
    assert tenant.children()["fake_thing.root"]["spec"]["providerConfigRef"] == chosen


def test_a_reader_holds_a_removal_until_it_has_moved_and_a_deletion_until_it_is_gone(tenant):
    plane, namespace, offered = tenant.plane, tenant.namespace, tenant.offer()
    tenant.settle(main := tree(tenant, offered, leaves="ab"))
    tenant.settle(reader := thing("reader", None, reads(main, name='"${values(it.leaves)[0]}-x"'), name=None))
    tenant.settle(main := tree(tenant, offered, leaves="b"), "ApprovalRequired")
    tenant.approve(main)
    plane.until(namespace, main, "name its reader", lambda it: "Thing/reader" in message(it["status"]))
    assert tenant.deleted() == []
    plane.approve(namespace, reader)
    wait("the removal", lambda: tenant.deleted() == ["r.a-x", "r.a"])
    plane.delete(namespace, main, wait=False)
    assert "Thing/reader" in message(tenant.status(main, "WaitingForReaders"))
    plane.delete(namespace, reader)
    plane.gone(namespace, main)
    assert tenant.deleted()[2:] == ["r.b-x", "r.b", "r"]


UNCHECKED = (
    'variable "name" {}\nresource "fake_thing" "root" { name = var.name }\noutput "root" { value = fake_thing.root.id }'
)


def test_a_replacement_lists_and_takes_along_the_children_of_an_instance_that_reads_it(tenant):
    below, above = tenant.offer(), tenant.offer(UNCHECKED, "b")
    tenant.settle(source := tree(tenant, below))
    tenant.settle(reader := instance(above, name="app", **reads(source, name='"${it.root}-app"')))
    tenant.settle(source := tree(tenant, below, "s"), "ApprovalRequired")
    [theirs] = (
        it
        for it in tenant.plane.items(tenant.namespace, "fake.tfbridge.dev/v1alpha1", "Thing")
        if "app" in it["metadata"]["name"]
    )
    assert tenant.approve(source) == {"fake_thing.root": "Replace", f"Thing/{theirs['metadata']['name']}": "Replace"}
    tenant.plane.until(tenant.namespace, reader, "follow", lambda it: it["status"]["outputs"]["root"].endswith("s-app"))
    assert (tenant.deleted(), tenant.remote()) == (["r-app", "r"], {"s", "s-app"})


def test_no_input_gets_past_a_validation(tenant):
    text = TREE.replace('variable "value" { default = "v" }', """variable "value" {
      validation {
        condition     = var.value != "huge"
        error_message = "Too large."
      }
    }""")  # fmt: skip
    tenant.settle(source := thing("source", name=tenant.named("source"), value="small"))
    spec = reads(source, value="it.value")
    spec["inputs"]["site"], spec["expressions"]["name"] = {"configMap": {"name": "site"}}, "site.name"
    tenant.plane.apply(tenant.namespace, config_map("site", name=tenant.named("r")))
    tenant.settle(main := instance(tenant.offer(text), **spec))
    tenant.settle(thing("source", name=tenant.named("source"), value="huge"))
    assert errors(tenant.status(main, "InvalidSpec"))[0]["field"] == "spec.variables.value"
    time.sleep(1)
    assert tenant.children()["fake_thing.root"]["status"]["atProvider"]["value"] == "small"
    tenant.settle(thing("source", name=tenant.named("source"), value="fair"))
    tenant.status(main)
    assert tenant.children()["fake_thing.root"]["status"]["atProvider"]["value"] == "fair"


def test_a_create_first_replacement_keeps_its_old_object_until_outside_readers_have_moved(tenant):
    offered = tenant.offer(
        UNCHECKED.replace("{ name = var.name }", "{\n name = var.name\n lifecycle { create_before_destroy = true }\n}")
    )
    tenant.settle(main := instance(offered, {"name": tenant.named("r")}))
    tenant.settle(reader := thing("reader", {"mode": "Manage"}, reads(main, value="it.root"), name=tenant.named("x")))
    tenant.settle(annotated(reader, "paused"), "Paused")
    tenant.settle(main := instance(offered, {"name": tenant.named("s")}), "ApprovalRequired")
    tenant.approve(main)
    assert tenant.status(main, "WaitingForReaders")["outputs"]["root"] == tenant.named("s")
    assert tenant.deleted() == []
    tenant.settle(reader)
    tenant.status(main)
    assert tenant.deleted() == ["r"]


def test_a_condition_on_a_child_holds_its_readers(tenant):
    check = 'lifecycle {\n postcondition {\n condition = self.value != "no"\n error_message = "It said no."\n }\n}'
    offered = tenant.offer(TREE.replace("value = var.value", f"value = var.value\n{check}"))
    assert "It said no." in message(tenant.settle(tree(tenant, offered, leaves="a", value="no"), "InvalidSpec"))
    assert tenant.remote() == {"r"}
    tenant.settle(tree(tenant, offered, leaves="a"))
    assert tenant.remote() == {"r", "r.a"}
