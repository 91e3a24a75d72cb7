"""Instances whose users change their minds, and whose children lean on them."""

import json
import time

import pytest

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.site import thing
from fake_provider.tenant import TREE
from harness import PLUGINS, provider_config, reads, secret, wait
from harness.modules import instance, listed

CANARY = "canary-77d0c4"
ROOT, LEAF = "fake_thing.root", 'fake_thing.leaf["a"]'
FORGETFUL = TREE[: TREE.index('resource "fake_thing" "leaf"')] + (
    'removed { from = fake_thing.leaf }\noutput "root" { value = fake_thing.root.id }'
)

fake = shared_fake()
bridge = shared_bridge(plugins=PLUGINS)


def tree(tenant, of, root="r", leaves="a", **spec):
    return instance(of, {"name": tenant.named(root), "leaves": list(leaves)}, **spec)


def read_leaf(tenant):
    """Returns the leaf, and a resource that holds its deletion up."""
    leaf = tenant.children()[LEAF]
    tenant.settle(reader := thing("reader", None, reads(leaf, value="it.id"), name=tenant.named("x")))
    return leaf, reader


@pytest.mark.parametrize("then", ["a mistake", "a revert", "a deletion"])
def test_a_forgotten_child_stays_forgotten(tenant, then):
    plane, namespace, offered = tenant.plane, tenant.namespace, tenant.offer()
    tenant.settle(main := tree(tenant, offered))
    leaf, reader = read_leaf(tenant)
    tenant.offer(FORGETFUL)
    tenant.status(leaf, "WaitingForReaders")
    if then == "a mistake":
        tenant.settle(tree(tenant, offered, "r-bad"), "InvalidSpec")
    elif then == "a revert":
        revision = tenant.offer()["status"]["revision"]
        plane.until(namespace, main, "follow", lambda it: it["status"]["revision"] == revision)
    else:
        plane.delete(namespace, main, wait=False)
        tenant.status(main, "Applying")
    plane.delete(namespace, reader)
    plane.until(namespace, leaf, "go", lambda it: not it or it["metadata"]["uid"] != leaf["metadata"]["uid"])
    assert "r.a" not in tenant.deleted()


def test_a_deletion_spares_what_the_module_had_yet_to_forget(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(main := tree(tenant, tenant.offer()))
    tenant.offer(FORGETFUL + '\nresource "fake_thing" "new" {\n name = "new"\n faults = { plan = "error" }\n}')
    tenant.status(main, "PlanFailed")
    plane.delete(namespace, main)
    assert tenant.remote() == {"r.a"}


def test_a_replacement_does_not_take_along_a_child_that_is_to_be_forgotten(tenant):
    offered = tenant.offer()
    tenant.settle(main := tree(tenant, offered))
    tenant.settle(thing("reader", None, reads(main, name='"${it.root}-x"'), name=None))
    tenant.settle(main := tree(tenant, offered, "s"), "ApprovalRequired")
    revision = tenant.offer(FORGETFUL)["status"]["revision"]
    tenant.plane.until(tenant.namespace, main, "follow", lambda it: it["status"]["revision"] == revision)
    assert tenant.approve(main) == {ROOT: "Replace", "Thing/reader": "Replace"}
    wait("the reader to follow", lambda: "s-x" in tenant.remote())
    assert tenant.deleted() == ["r-x", "r"]


def test_an_approval_to_forget_never_becomes_a_deletion(tenant):
    offered, keep = tenant.offer(), {"deletion": "Abandon"}
    tenant.settle(tree(tenant, offered, lifecycle=keep))
    leaf, reader = read_leaf(tenant)
    tenant.settle(main := tree(tenant, offered, leaves="", lifecycle=keep), "ApprovalRequired")
    tenant.approve(main)
    tenant.status(leaf, "WaitingForReaders")
    tenant.settle(main := tree(tenant, offered, leaves="", lifecycle={"deletion": "Delete"}), "WaitingForReaders")
    tenant.plane.delete(tenant.namespace, reader)
    tenant.status(main)
    assert tenant.remote() == {"r", "r.a"}


def test_a_child_that_is_wanted_again_before_it_is_deleted_keeps_its_object(tenant):
    offered = tenant.offer()
    tenant.settle(full := tree(tenant, offered))
    leaf, _ = read_leaf(tenant)
    tenant.settle(main := tree(tenant, offered, leaves=""), "ApprovalRequired")
    tenant.approve(main)
    tenant.status(leaf, "WaitingForReaders")
    assert tenant.settle(full)["resources"] == {"total": 2, "ready": 2}
    assert (tenant.deleted(), tenant.calls("apply").count("r.a")) == ([], 1)


def test_a_child_that_lost_its_finalizer_is_held_again_before_it_is_forgotten(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(main := tree(tenant, tenant.offer()))
    leaf = tenant.children()[LEAF]
    tenant.offer(FORGETFUL + '\nresource "fake_thing" "new" {\n name = "new"\n faults = { plan = "error" }\n}')
    tenant.status(main, "PlanFailed")
    plane.patch(namespace, leaf, {"metadata": {"finalizers": None}})
    plane.until(namespace, leaf, "be held", lambda it: "tfbridge.dev/held-by-instance" in it["metadata"]["finalizers"])


def test_a_child_that_is_dropped_while_it_imports_deletes_nothing(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := thing("old", {"deletion": "Abandon"}, name=tenant.named("r.a")))
    plane.delete(namespace, old)
    block = 'import {\n for_each = var.leaves\n to = fake_thing.leaf[each.key]\n id = "${var.name}.${each.key}"\n}'
    offered = tenant.offer(TREE + block)
    tenant.settle(bare := tree(tenant, offered, leaves=""))
    tenant.fake.fail(**{"import": "hang"})
    plane.apply(namespace, tree(tenant, offered))
    wait("the import", lambda: tenant.fake.calls("import"))
    leaf = tenant.children()[LEAF]
    plane.apply(namespace, bare)
    plane.until(namespace, leaf, "be dropped", lambda it: it["metadata"]["deletionTimestamp"])
    time.sleep(0.5)
    tenant.fake.release()
    # A slow import is given up, and then there is nothing to approve.
    plane.until(namespace, bare, "decide", lambda it: LEAF not in tenant.children() or listed(it["status"]))
    assert tenant.deleted() == []


def test_an_approval_that_was_called_off_is_taken_back_from_the_child(tenant):
    offered = tenant.offer()
    tenant.settle(before := tree(tenant, offered))
    tenant.fake.fail(apply="undeletable")
    tenant.settle(edited := tree(tenant, offered, "s"), "ApprovalRequired")
    tenant.approve(edited)
    tenant.status(edited, "ApplyFailed")
    tenant.plane.apply(tenant.namespace, before)
    root = tenant.children()[ROOT]
    tenant.status(before)
    tenant.fake.fail()
    assert "tfbridge.dev/approve" not in tenant.plane.get(tenant.namespace, root)["metadata"]["annotations"]
    assert set(listed(tenant.settle(edited, "ApprovalRequired"))) == {ROOT, LEAF}
    assert tenant.deleted() == []


def test_a_child_that_logs_in_with_the_instances_secret_is_deleted_first(tenant):
    text = """
        terraform {
          required_providers {
            fake = { source = "hashicorp/fake", configuration_aliases = [fake.inner] }
          }
        }
        variable "name" {}
        resource "fake_thing" "server" { name = "${var.name}server" }
        resource "fake_thing" "user" {
          provider = fake.inner
          name     = "${var.name}user"
        }
        output "host" { value = fake_thing.server.id }
    """
    login = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"label": "s.host"}}
    tenant.plane.apply(tenant.namespace, provider_config("fake", {}, "inner", **login))
    spec = {
        "providers": {"fake.inner": {"name": "inner"}},
        "writeSecret": {"name": "login", "keys": {"host": "self.host"}},
    }
    tenant.settle(main := instance(tenant.offer(text), {"name": tenant.named("")}, **spec))
    tenant.plane.delete(tenant.namespace, main)
    assert tenant.deleted() == ["user", "server"]


def test_data_that_is_never_the_same_does_not_make_the_instance_loop(tenant):
    text = """
        variable "name" {}
        variable "value" { default = "v" }
        resource "fake_thing" "cluster" {
          name  = "${var.name}cluster"
          value = var.value
        }
        data "fake_echo" "token" {
          name       = "${var.name}token-volatile"
          depends_on = [fake_thing.cluster]
        }
        resource "fake_thing" "login" {
          name  = "${var.name}login"
          value = data.fake_echo.token.id
        }
        data "fake_echo" "last" {
          name       = "${var.name}last"
          depends_on = [fake_thing.login]
        }
    """
    tenant.settle(instance(tenant.offer(text), {"name": tenant.named("")}))
    time.sleep(2)
    assert (tenant.calls("read_data"), tenant.calls("apply")) == (["token-volatile", "last"], ["cluster", "login"])


def test_data_is_read_again_once_what_it_comes_after_has_changed(tenant):
    text = TREE + 'data "fake_echo" "e" {\n name = "${var.name}-volatile"\n depends_on = [fake_thing.leaf]\n}\n'
    offered = tenant.offer(text + 'output "found" { value = data.fake_echo.e.id }')
    tenant.settle(tree(tenant, offered, leaves="ab"))
    tenant.settle(main := tree(tenant, offered, leaves=""), "ApprovalRequired")
    tenant.fake.fail(apply="undeletable")
    tenant.approve(main)
    before = tenant.status(main, "ApplyFailed")["outputs"]["found"]
    tenant.fake.fail()
    assert tenant.status(main)["outputs"]["found"] != before


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('variable "key" { type = number }', "InvalidSpec"),
        ('variable "key" {\n validation {\n condition = var.key == "a"\n error_message = "Not ${var.key}."\n}\n}', "InvalidSpec"),
        ('variable "key" {}\noutput "o" { value = tonumber(var.key) }', "InvalidSpec"),
        ('variable "key" {}\noutput "o" { value = { a = 1 }[var.key] }', "InvalidSpec"),
        ('variable "key" {}\noutput "o" { value = file(var.key) }', "InvalidSpec"),
        ('variable "key" {}\noutput "o" { value = { (var.key) = 1 } }', "UpToDate"),
        ('variable "key" {}\nresource "fake_thing" "t" {\n for_each = toset([var.key])\n name = "a"\n}', "InvalidSpec"),
        ('variable "key" {}\nresource "fake_thing" "t" { name = "a" }\nimport {\n to = fake_thing.t\n id = var.key\n}', "InvalidSpec"),
        ('variable "key" {}\ndata "fake_echo" "e" { name = var.key }\noutput "o" { value = data.fake_echo.e.name }', "UpToDate"),
        ('variable "key" {}\nresource "terraform_data" "t" { input = { (var.key) = upper(var.key) } }', "UpToDate"),
    ],
)  # fmt: skip
def test_a_secret_shows_nowhere_whatever_the_module_does_with_it(tenant, bridge, text, reason):
    plane, namespace = tenant.plane, tenant.namespace
    plane.apply(namespace, secret("login", key=CANARY))
    spec = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"key": "s.key"}}
    status = tenant.settle(instance(tenant.offer(text), **spec), reason)
    shown = [status, tenant.children(), plane.items(namespace, "v1", "Event")]
    assert CANARY not in json.dumps(shown) + bridge.output()


def test_an_expression_of_the_instance_reads_no_file_of_the_module(tenant):
    offered = tenant.offer('variable "a" {}\noutput "a" { value = var.a }', files={"key.txt": CANARY})
    tenant.settle(source := thing("source", name=tenant.named("source")))
    main = instance(offered, **reads(source, a='try(file("key.txt"), it.id)'))
    tenant.plane.apply(tenant.namespace, main)
    assert CANARY not in json.dumps(tenant.status(main, "InvalidSpec"))
