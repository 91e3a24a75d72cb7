"""InputGrant: inputs from other namespaces."""

import json
from contextlib import ExitStack

import pytest

from fake_provider.fixtures import shared_fake
from fake_provider.site import thing
from fake_provider.tenant import TREE, Tenant
from harness import Bridge, provider, reads, reason, reasons
from harness.modules import instance
from harness.objects import annotated, errors, message

CANARY = "canary-7c01d4"
APPS = {"matchLabels": {"tier": "app"}}
PAIRS = 13

fake = shared_fake()


@pytest.fixture(scope="module")
def shards(binary, plane, fake):
    """Two shards, each with its bridge and its unused namespaces."""
    with ExitStack() as stack:
        started = {}
        for name, count in [("near", 2 * PAIRS), ("far", PAIRS)]:
            bridge = stack.enter_context(Bridge(plane, [fake.plugins]))
            namespaces = [plane.namespace() for _ in range(count)]
            bridge.start(f"--shard={name}", *(f"--watch-namespace={it}" for it in namespaces))
            started[name] = bridge, namespaces
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing")
        yield started


@pytest.fixture
def owner(plane, fake, shards):
    return Tenant(plane, fake, shards["near"][1].pop())


@pytest.fixture
def guest(request, plane, fake, shards):
    tenant = Tenant(plane, fake, shards[getattr(request, "param", "near")][1].pop())
    plane.namespace(tenant.namespace, APPS["matchLabels"])
    return tenant


in_either_shard = pytest.mark.parametrize("guest", ["near", "far"], indirect=True)


def grant(*sources, selector=APPS):
    shared = [{"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it["metadata"]["name"]} for it in sources]
    spec = {"namespaceSelector": selector, "resources": shared}
    return {"apiVersion": "tfbridge.dev/v1alpha1", "kind": "InputGrant", "metadata": {"name": "apps"}, "spec": spec}


def reading(source, namespace, **expressions):
    spec = reads(source, **expressions)
    spec["inputs"]["it"]["resource"]["namespace"] = namespace
    return spec


def placed(item, namespace):
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}


def network(owner, name="net", lifecycle=None, **fields):
    return thing("net", lifecycle, name=owner.named(name), **fields)


def subnet(owner, **fields):
    """It is replaced with its network, and has that one's prefix."""
    return thing("sub", None, reading(network(owner), owner.namespace, name='"${it.name}.sub"'), name=None, **fields)


def share(owner, guest, **fields):
    owner.settle(source := network(owner, **fields))
    owner.plane.apply(owner.namespace, grant(source))
    guest.settle(subnet(owner))
    return source


@in_either_shard
def test_a_reader_waits_for_a_grant_and_learns_nothing_without(owner, guest):
    plane, reader = owner.plane, subnet(owner)
    before = message(guest.settle(reader, "WaitingForDependency"))
    owner.settle(source := network(owner))
    plane.apply(owner.namespace, grant(source, selector={"matchLabel": {}}))
    assert errors(owner.status(grant(), "InvalidSpec"))[0]["field"] == "spec.namespaceSelector.matchLabel"
    after = guest.settle(reader := subnet(owner, value="edited"), "WaitingForDependency")
    assert message(after) == before and "InputGrant" in before and "waitingFor" not in after
    owner.settle(grant(source), "Valid")
    guest.status(reader)
    assert owner.remote() == {"net", "net.sub"}


def test_no_secret_is_shared(owner, guest, shards):
    source = share(owner, guest, secret=CANARY)

    def nosy(name, expression):
        spec = reading(source, owner.namespace) | {"writeSecret": {"name": name, "keys": {"all": expression}}}
        return thing(name, None, spec, name=guest.named(name))

    direct = thing("direct", None, reading(source, owner.namespace, value="it.secret"), name=guest.named("direct"))
    assert "not shared" in errors(guest.settle(direct, "InvalidSpec"))[0]["hint"]
    guest.settle(nosy("whole", "jsonencode(it)"))
    secret = {"inputs": {"s": {"secret": {"name": "any", "namespace": owner.namespace}}}}
    guest.settle(thing("secret", None, secret, name=guest.named("secret")), "InvalidSpec")
    written = guest.plane.kubectl(
        "get", "secret/whole", "-n", guest.namespace, "-o", "go-template={{.data.all|base64decode}}"
    )
    things = guest.plane.items(guest.namespace, source["apiVersion"], "Thing")
    assert owner.named("net") in written and CANARY not in written + json.dumps(things) + shards["near"][0].output()


@in_either_shard
def test_a_guest_holds_a_deletion_until_it_is_gone(owner, guest):
    source = share(owner, guest)
    owner.plane.delete(owner.namespace, source, wait=False)
    assert f"Thing/sub in the namespace {guest.namespace}" in message(owner.status(source, "WaitingForReaders"))
    guest.plane.delete(guest.namespace, subnet(owner))
    owner.plane.gone(owner.namespace, source)
    assert owner.deleted() == ["net.sub", "net"]


@in_either_shard
def test_revoking_frees_the_owner_and_freezes_the_guest(owner, guest):
    plane, source = owner.plane, share(owner, guest)
    plane.patch(
        None,
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": guest.namespace}},
        {"metadata": {"labels": {"tier": None}}},
    )
    guest.status(subnet(owner), "WaitingForDependency")
    plane.namespace(guest.namespace, APPS["matchLabels"])
    guest.status(subnet(owner))
    plane.delete(owner.namespace, source, wait=False)
    owner.status(source, "WaitingForReaders")
    plane.delete(owner.namespace, grant())
    plane.gone(owner.namespace, source)
    applies = owner.calls("apply")
    assert "InputGrant" in message(guest.settle(subnet(owner, value="edited"), "WaitingForDependency"))
    assert (owner.remote(), owner.calls("apply")) == ({"net.sub"}, applies)
    plane.delete(guest.namespace, subnet(owner))
    assert owner.remote() == set()


@in_either_shard
@pytest.mark.parametrize("order", ["DestroyFirst", "ReadersFirst"])
def test_each_namespace_approves_its_own_replacement(owner, guest, order):
    plane = owner.plane
    share(owner, guest)
    plan = owner.settle(source := network(owner, "new", {"replaceOrder": order}), "ReplacementRequired")["plan"]
    assert plan["alsoReplaces"] == [{"kind": "Thing", "name": "sub", "namespace": guest.namespace}]
    plane.approve(owner.namespace, source)
    owner.status(source, "WaitingForReaders")
    guest.status(subnet(owner), "ReplacementRequired")
    assert owner.deleted() == []
    plane.approve(guest.namespace, subnet(owner))
    owner.status(source)
    guest.status(subnet(owner))
    assert (owner.deleted(), owner.remote()) == (["net.sub", "net"], {"new", "new.sub"})


@in_either_shard
def test_the_old_object_of_a_create_first_replacement_stays_for_a_guest(owner, guest):
    share(owner, guest)
    owner.settle(
        source := network(owner, "new", {"replace": "Auto", "replaceOrder": "CreateFirst"}), "WaitingForReaders"
    )
    assert owner.remote() == {"net", "net.sub", "new"}
    guest.plane.approve(guest.namespace, subnet(owner))
    owner.status(source)
    guest.status(subnet(owner))
    assert owner.remote() == {"new", "new.sub"}


def test_instances_are_shared_and_read_without_sensitive_outputs(owner, guest):
    offered = owner.offer(TREE + f'output "key" {{\n value = "{CANARY}"\n sensitive = true\n}}\n')
    owner.settle(source := instance(offered, {"name": owner.named("r")}))
    owner.plane.apply(owner.namespace, grant(source))
    reader = instance(offered, {}, **reading(source, owner.namespace, name='"${it.root}-${join("+", keys(it))}"'))
    assert guest.settle(reader)["outputs"]["root"] == owner.named("r-leaves+root")
    owner.plane.delete(owner.namespace, source, wait=False)
    owner.status(source, "WaitingForReaders")
    guest.plane.delete(guest.namespace, reader)
    owner.plane.gone(owner.namespace, source)
    assert owner.deleted() == ["r-leaves+root", "r"]


def test_a_child_behind_a_validation_holds_a_replacement_unless_it_would_follow_in_place(owner, guest):
    offered, source = owner.offer(), network(owner)
    owner.settle(source)
    owner.plane.apply(owner.namespace, grant(source))
    guest.settle(instance(offered, {}, **reading(source, owner.namespace, name='"${it.name}.in"')))
    spec = reading(source, owner.namespace, value="it.name")
    guest.settle(instance(offered, {"name": guest.named("beside")}, "beside", **spec))
    plan = owner.settle(source := network(owner, "new"), "ReplacementRequired")["plan"]
    assert [it["name"].split("-")[0] for it in plan["alsoReplaces"]] == ["main"]
    owner.plane.approve(owner.namespace, source)
    assert "could be lost" in message(owner.status(source, "WaitingForReaders"))
    assert owner.deleted() == []


def test_a_local_run_goes_by_the_grants_in_its_files(site):
    def stack(name, *more, protected=False):
        source = thing("net", {"replaceOrder": "ReadersFirst"}, name=name)
        reader = thing("sub", None, reading(source, "platform", name='"${it.name}.sub"'), name=None)
        return [placed(source, "platform"), annotated(reader, "prevent-destroy") if protected else reader, *more]

    shared = placed(grant(thing("net"), selector={}), "platform")
    assert reasons(site.run("apply", stack("a"))) == {"net": "UpToDate", "sub": "WaitingForDependency"}
    assert reason(site.run("apply", stack("a", shared))["sub"]) == "UpToDate"
    assert site.run("plan", stack("b", shared, protected=True))["net"]["plan"]["refused"]
    assert "alsoReplaces" not in site.run("plan", stack("b"))["net"]["plan"]
    edited = stack("b", shared)
    waiting = site.run("apply", edited, site.run("plan", edited)["net"])
    assert reasons(waiting) == {"net": "WaitingForReaders", "sub": "ReplacementRequired"}
    assert site.remote() == {"a", "a.sub"}
    assert set(reasons(site.run("apply", edited, waiting["sub"])).values()) == {"UpToDate"}
    assert (site.fake.deleted(), site.remote()) == (["a.sub", "a"], {"b", "b.sub"})


def test_a_reader_that_a_move_leaves_behind_is_a_guest(site):
    old = thing("old", name="a")
    reader = thing("sub", None, reads(old, name='"${it.name}.sub"'), name=None)
    site.run("apply", [old, reader])
    heir = thing("net", None, {"movedFrom": {"name": "old", "namespace": "default"}}, name="b")
    edited = [placed(heir, "platform"), reader]
    held = site.run("apply", edited, site.run("apply", edited)["net"])["net"]
    assert reason(held) == "WaitingForReaders"
    assert "Thing/sub in the namespace default, which could be lost" in message(held)
    assert (site.fake.deleted(), site.remote()) == ([], {"a", "a.sub"})
