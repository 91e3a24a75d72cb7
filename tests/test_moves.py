"""`spec.movedFrom` in a cluster."""

import json

import pytest

from fake_provider.fixtures import shared_fake
from fake_provider.schema import HEIR
from fake_provider.site import thing
from fake_provider.tenant import TREE, Tenant
from harness import PLUGINS, Bridge, Local, manifest, provider, reads, wait
from harness.modules import instance
from harness.objects import annotated, condition, errors, message, secret, secret_values

CANARY = "canary-51be07"
SECRETIVE = TREE + 'resource "random_password" "it" { length = 20 }\n'
SECRETIVE += 'output "password" {\n value = random_password.it.result\n sensitive = true\n}\n'

fake = shared_fake(fake_heir=HEIR)


@pytest.fixture(scope="module")
def bridge(binary, plane, fake):
    with Bridge(plane, [fake.plugins, *PLUGINS]) as running:
        running.start()
        plane.install(provider("fake", "1.0.0", resources=["fake_thing", "fake_heir"]), "Thing", "Heir")
        plane.install(provider("random", resources=["random_password"]), "Password")
        yield running


def password(name, source=None, **more):
    moved = {"movedFrom": {"name": source, **more}} if source else {}
    return manifest("random", "Password", name, {"length": 20}, writeSecret={"name": "out"}, **moved)


def written(tenant):
    return tenant.plane.until(tenant.namespace, secret("out"), "be written", lambda it: it["data"])


def owner(tenant):
    return written(tenant)["metadata"]["ownerReferences"][0]["name"]


def box(tenant, name, source=None, **fields):
    return thing(name, None, {"movedFrom": {"name": source}} if source else None, name=tenant.named("box"), **fields)


def tree(tenant, of, name="main", **spec):
    return instance(of, {"name": tenant.named("r"), "leaves": ["a"]}, name, writeSecret={"name": "out"}, **spec)


def test_a_password_keeps_its_value_and_its_secret(tenant, bridge):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := password("old"))
    before = written(tenant)
    tenant.settle(password("new", "old"))
    status = tenant.status(old, "Moved")
    assert "Password/new" in message(status) and condition(status, "Ready") == ("True", "Moved")
    plane.delete(namespace, old)
    tenant.settle(password("new"))
    after = written(tenant)
    assert (after["data"], after["metadata"]["uid"], owner(tenant)) == (
        before["data"],
        before["metadata"]["uid"],
        "new",
    )
    assert len(plane.records(namespace)) == 1
    events = plane.items(namespace, "v1", "Event")
    assert "MovedFrom" in {event["reason"] for event in events}
    shown = json.dumps([events, status, plane.get(namespace, password("new"))]) + bridge.output()
    assert secret_values(after)["result"] not in shown


def test_a_name_that_has_moved_makes_nothing_when_the_records_are_lost(tenant):
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(new := box(tenant, "new", "old"))
    tenant.status(old, "Moved")
    for record in tenant.plane.records(tenant.namespace):
        tenant.plane.delete("tfbridge", record)
    tenant.status(new, "InvalidRecord")
    tenant.status(old, "InvalidRecord")
    assert tenant.calls("apply") == ["box"]


@pytest.mark.parametrize("deletes_first", [False, True])
def test_one_commit_and_its_revert(tenant, deletes_first):
    tenant.settle(password("old"))
    before = written(tenant)["data"]
    for leaving, coming in [(password("old"), password("new", "old")), (password("new"), password("old"))]:
        if not deletes_first:
            tenant.plane.apply(tenant.namespace, coming)
        tenant.plane.delete(tenant.namespace, leaving, wait=False)
        tenant.settle(coming)
        tenant.plane.gone(tenant.namespace, leaving)
        assert (written(tenant)["data"], owner(tenant)) == (before, coming["metadata"]["name"])


@pytest.mark.parametrize("returning", [password("b", "a"), password("a")], ids=["last", "both"])
def test_a_revert_after_two_moves(tenant, returning):
    tenant.settle(last := password("a"))
    before = written(tenant)["data"]
    for coming in (password("b", "a"), password("c", "b")):
        tenant.settle(coming)
        tenant.plane.delete(tenant.namespace, last)
        last = coming
    assert "has moved to Password/c" in message(tenant.settle(returning, "WaitingForDependency"))
    tenant.plane.delete(tenant.namespace, last)
    tenant.status(returning)
    assert written(tenant)["data"] == before


def test_an_old_name_is_free_once_its_heir_no_longer_names_it(tenant):
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(box(tenant, "new", "old"))
    tenant.plane.delete(tenant.namespace, old)
    waiting = tenant.settle(other := thing("old", name=tenant.named("other")), "WaitingForDependency")
    assert "remove that one's movedFrom" in message(waiting)
    tenant.settle(box(tenant, "new"))
    tenant.status(other)
    assert tenant.remote() == {"box", "other"}


@pytest.mark.parametrize("moves_on", [False, True])
def test_a_revert_across_namespaces_waits_for_consent(tenant, plane, fake, moves_on):
    far = Tenant(plane, fake)
    tenant.settle(annotated(old := password("old"), "move-to", far.namespace))
    far.settle(new := password("new", "old", namespace=tenant.namespace))
    before = written(far)["data"]
    plane.delete(tenant.namespace, old)
    if moves_on:
        far.settle(new := password("newer", "new"))
        plane.delete(far.namespace, password("new"))
    tenant.settle(old, "WaitingForDependency")
    plane.delete(far.namespace, new, wait=False)
    assert f"move-to: {tenant.namespace}" in message(far.status(new, "WaitingForSuccessor"))
    plane.annotate(far.namespace, new, "tfbridge.dev/move-to", tenant.namespace)
    tenant.status(old)
    plane.gone(far.namespace, new)
    assert written(tenant)["data"] == before


def test_a_mistake_in_the_move_of_an_instance_or_in_its_kind_deletes_nothing(tenant):
    offered = tenant.offer()
    heir = manifest("fake", "Heir", "heir", {"name": tenant.named("box")}, movedFrom={"name": "it"})
    for old, new in [
        (tree(tenant, offered), tree(tenant, offered, "next", movedFrom={"name": "mian"})),
        (box(tenant, "it"), heir),
    ]:
        tenant.settle(old)
        tenant.settle(new, "WaitingForDependency")
        tenant.plane.delete(tenant.namespace, old, wait=False)
        assert f"/{new['metadata']['name']}, whose spec.movedFrom" in message(tenant.status(old, "WaitingForSuccessor"))
    assert tenant.deleted() == []


@pytest.mark.parametrize(
    ("source", "stop"),
    [({"name": "Tree/main"}, "InvalidSpec"), ({"name": "main", "namespace": "tpyo"}, "WaitingForDependency")],
)
def test_a_source_that_is_invalid_or_out_of_reach_holds_deletions(tenant, source, stop):
    offered = tenant.offer()
    tenant.settle(old := tree(tenant, offered))
    tenant.settle(tree(tenant, offered, "next", movedFrom=source), stop)
    tenant.plane.delete(tenant.namespace, old, wait=False)
    assert "/next, whose spec.movedFrom" in message(tenant.status(old, "WaitingForSuccessor"))
    tenant.settle(tree(tenant, offered, "next", movedFrom={"name": "main"}))
    assert tenant.deleted() == []


def test_a_revert_after_the_name_was_freed_waits_for_the_writer_of_its_secret(tenant):
    tenant.settle(old := password("old"))
    before = written(tenant)["data"]
    tenant.settle(password("new", "old"))
    tenant.plane.delete(tenant.namespace, old)
    tenant.settle(new := password("new"))
    assert "write another Secret" in message(tenant.settle(old, "WaitingForDependency"))
    tenant.plane.delete(tenant.namespace, new)
    tenant.status(old)
    assert written(tenant)["data"] == before


def test_a_reused_name_takes_no_object_that_is_to_be_abandoned(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(box(tenant, "new", "old"))
    plane.delete(namespace, old)
    tenant.settle(new := thing("new", {"deletion": "Abandon"}, name=tenant.named("box")))
    tenant.settle(other := thing("old", {"replace": "Auto"}, name=tenant.named("other")), "WaitingForDependency")
    plane.delete(namespace, new, wait=False)
    plane.until(namespace, other, "ask", lambda found: "is to abandon its object" in message(found["status"]))
    plane.delete(namespace, other)
    plane.gone(namespace, new)
    tenant.settle(other)
    assert (tenant.remote(), tenant.deleted()) == ({"box", "other"}, [])


def test_a_rename_that_forgot_a_reader_can_be_reverted(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(reader := thing("reader", None, reads(old, value="it.id"), name=tenant.named("x")))
    tenant.settle(new := box(tenant, "new", "old"))
    plane.delete(namespace, old, wait=False)
    tenant.status(old, "WaitingForReaders")
    plane.delete(namespace, new, wait=False)
    plane.gone(namespace, old)
    tenant.settle(old)
    plane.gone(namespace, new)
    tenant.status(reader)
    assert tenant.deleted() == []


def test_a_move_lifts_no_guard(tenant):
    tenant.settle(annotated(box(tenant, "old"), "prevent-destroy"))
    new = box(tenant, "new", "old")
    assert "prevent-destroy" in message(tenant.settle(new, "WaitingForDependency"))
    tenant.settle(annotated(new, "prevent-destroy"))
    tenant.settle(thing("new", {"mode": "Approve"}, name=tenant.named("box")))
    assert "mode: Approve" in message(tenant.settle(box(tenant, "third", "new"), "WaitingForDependency"))


def test_a_reader_that_has_moved_is_in_no_plan(tenant):
    tenant.settle(source := thing("net", name=tenant.named("net")))
    spec = reads(source, name='"${it.name}.sub"')
    tenant.settle(thing("old", None, spec, name=None))
    tenant.settle(thing("new", None, spec | {"movedFrom": {"name": "old"}}, name=None))
    plan = tenant.settle(thing("net", name=tenant.named("other")), "ReplacementRequired")["plan"]
    assert [it["name"] for it in plan["alsoReplaces"]] == ["new"]


def test_a_chain_ends_at_its_last_resource_and_can_be_walked_back(tenant):
    tenant.settle(a := box(tenant, "a"))
    tenant.plane.apply(tenant.namespace, c := box(tenant, "c", "b", value="edited"), b := box(tenant, "b", "a"))
    tenant.status(c)
    assert "Thing/c" in message(tenant.status(b, "Moved"))
    tenant.status(a, "Moved")
    assert tenant.settle(box(tenant, "a", "c", value="edited"))["atProvider"]["value"] == "edited"
    tenant.status(c, "Moved")
    for spent in (b, c):
        tenant.plane.delete(tenant.namespace, spent)
    assert (tenant.remote(), tenant.deleted()) == ({"box"}, [])


def test_a_reader_of_the_old_name_waits_and_still_holds_the_object(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(reader := thing("reader", None, reads(old, value="it.id"), name=tenant.named("x")))
    tenant.settle(new := box(tenant, "new", "old"))
    assert "has moved to Thing/new" in message(tenant.status(reader, "WaitingForDependency"))
    plane.delete(namespace, old, wait=False)
    assert "not Thing/new" in message(tenant.status(old, "WaitingForReaders"))
    plane.delete(namespace, new, wait=False)
    tenant.status(new, "WaitingForReaders")
    plane.delete(namespace, reader)
    plane.gone(namespace, new)
    plane.gone(namespace, old)
    assert tenant.deleted() == ["x", "box"]


def test_a_mistake_creates_nothing_and_deletes_nothing(tenant):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.settle(old := password("old"))
    before = written(tenant)["data"]
    assert "no record" in message(tenant.settle(password("new", "odl"), "WaitingForDependency"))
    plane.delete(namespace, old, wait=False)
    tenant.status(old, "WaitingForSuccessor")
    for bad in ["new", "../x"]:
        assert errors(tenant.settle(password("new", bad), "InvalidSpec"))[0]["field"] == "spec.movedFrom"
    tenant.settle(password("new", "old"))
    plane.gone(namespace, old)
    assert written(tenant)["data"] == before


def test_two_objects_are_never_merged(tenant):
    tenant.settle(old := box(tenant, "old"))
    tenant.settle(thing("new", name=tenant.named("other")))
    tenant.settle(thing("new", None, {"movedFrom": {"name": "old"}}, name=tenant.named("other")), "Conflict")
    tenant.status(old)
    assert tenant.remote() == {"box", "other"}


def test_another_namespace_needs_consent_and_learns_nothing_without(tenant, plane, fake):
    far = Tenant(plane, fake)
    tenant.settle(old := password("old"))
    before = written(tenant)["data"]
    waits = [far.settle(password(it, it, namespace=tenant.namespace), "WaitingForDependency") for it in ("old", "non")]
    assert message(waits[0]).replace("old", "non") == message(waits[1]) and "move-to" in message(waits[0])
    tenant.settle(annotated(old, "move-to", "elsewhere"))
    plane.delete(tenant.namespace, old, wait=False)
    tenant.status(old, "WaitingForSuccessor")
    far.status(old, "WaitingForDependency")
    plane.annotate(tenant.namespace, old, "tfbridge.dev/move-to", far.namespace)
    far.status(old)
    plane.gone(tenant.namespace, old)
    assert written(far)["data"] == before and not plane.records(tenant.namespace)


def test_another_kind_goes_through_the_provider(tenant, bridge):
    spec = {"movedFrom": {"kind": "Thing", "name": "it"}}
    heir = manifest("fake", "Heir", "it", {"name": tenant.named("box"), "value": "v"}, **spec)
    tenant.settle(old := box(tenant, "it", value="immovable", secret=CANARY))
    refusal = tenant.settle(heir, "PlanFailed")
    tenant.settle(box(tenant, "it", value="v", secret=CANARY))
    status = tenant.status(heir)
    tenant.status(old, "Moved")
    tenant.plane.delete(tenant.namespace, old)
    assert (tenant.remote(), tenant.deleted(), status["atProvider"]["value"]) == ({"box"}, [], "v")
    assert CANARY not in json.dumps([refusal, status]) + bridge.output()


def test_an_instance_moves_with_its_children_and_back(tenant):
    plane, namespace, offered = tenant.plane, tenant.namespace, tenant.offer(SECRETIVE)
    tenant.settle(old := tree(tenant, offered))
    before, applies = written(tenant)["data"], len(tenant.calls("apply"))
    for leaving, coming in [(old, new := tree(tenant, offered, "next", movedFrom={"name": "main"})), (new, old)]:
        plane.delete(namespace, leaving, wait=False)
        tenant.settle(coming)
        plane.gone(namespace, leaving)
        name = coming["metadata"]["name"]
        things = plane.items(namespace, "fake.tfbridge.dev/v1alpha1", "Thing")
        assert [it["metadata"]["labels"]["tfbridge.dev/instance"] for it in things] == [name] * 2
        assert (written(tenant)["data"], owner(tenant)) == (before, name)
    assert (tenant.deleted(), len(tenant.calls("apply"))) == ([], applies)
    plane.delete(namespace, old)
    assert tenant.deleted() == ["r.a", "r"] and not plane.records(namespace)


def test_an_instance_moves_to_another_namespace_and_module(tenant, plane, fake):
    far, first, second = Tenant(plane, fake), tenant.offer(SECRETIVE), tenant.offer(SECRETIVE, "b")
    tenant.settle(old := annotated(tree(tenant, first), "move-to", far.namespace))
    before = written(tenant)["data"]
    child = tenant.children()["fake_thing.root"]["metadata"]["name"]
    tenant.settle(thief := box(tenant, "thief", child), "InvalidSpec")
    plane.delete(tenant.namespace, thief)
    far.settle(tree(tenant, second, movedFrom={"kind": old["kind"], "name": "main", "namespace": tenant.namespace}))
    tenant.status(old, "Moved")
    wait("the old children to go", lambda: not tenant.children())
    plane.delete(tenant.namespace, old)
    assert (written(far)["data"], tenant.deleted(), len(far.children())) == (before, [], 2)
    assert not plane.records(tenant.namespace)


def test_a_preview_shows_the_move_and_makes_none(tenant, fake):
    tenant.settle(old := box(tenant, "old"))
    with Local([fake.plugins], fake.folder / "cache") as local:
        local.env = {"KUBECONFIG": str(tenant.plane.kubeconfig)}
        statuses = local.run("plan", [box(tenant, "new", "old", value="w")], "--cluster", "-n", tenant.namespace)
        assert statuses["new"]["plan"]["action"] == "Update"
        assert json.loads(local.last.stdout)["items"][0]["movedFrom"] == "Thing/old"
    tenant.status(old)
    assert len(tenant.plane.records(tenant.namespace)) == 1
