"""Objects that depend on each other, are renamed or are restored, through a real API server."""

import pytest

from fake_provider.fixtures import shared_fake
from fake_provider.site import Site, thing
from harness import (
    PLUGINS,
    Bridge,
    annotated,
    errors,
    manifest,
    message,
    provider,
    provider_config,
    reads,
    reason,
    secret_values,
    wait,
)

ROLL = {"replace": "Auto", "replaceOrder": "CreateFirst"}

fake = shared_fake()


@pytest.fixture(scope="module")
def bridge(binary, plane, fake):
    with Bridge(plane, [fake.plugins, *PLUGINS]) as running:
        running.start()
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing")
        plane.install(provider("random", resources=["random_pet", "random_bytes"]), "Pet", "Bytes")
        yield running


@pytest.fixture
def site(plane, namespace, fake, bridge):
    """Remote names begin with the test's namespace."""
    fake.fail()
    plane.apply(namespace, provider_config("fake"))
    return Site(fake, None)


def deleted(site, namespace):
    return [name.removeprefix(namespace) for name in site.fake.deleted() if name.startswith(namespace)]


def child(name, parent, lifecycle=None):
    return thing(name, lifecycle, reads(parent, name=f'"${{it.name}}-{name}"'), name=None)


def settle(plane, namespace, *items):
    plane.apply(namespace, *items)
    return [plane.settled(namespace, item)["status"] for item in items]


@pytest.mark.parametrize("order", ["new first", "together", "old first"])
def test_a_renamed_stack_is_handed_over(plane, namespace, site, order):
    def stack(prefix):
        parent = thing(f"{prefix}-parent", name=namespace)
        return [parent, thing(f"{prefix}-child", {}, reads(parent, name='"${it.name}-child"'), name=None)]

    settle(plane, namespace, *stack("old"))
    site.put(namespace, value="precious")
    if order != "old first":
        plane.apply(namespace, *stack("new"))
    if order == "new first":
        assert "Thing/old-parent" in message(plane.settled(namespace, stack("new")[0], "Conflict")["status"])
    for item in stack("old"):
        plane.delete(namespace, item, wait=False)
    settle(plane, namespace, *stack("new"))
    for item in stack("old"):
        plane.gone(namespace, item)
    assert (deleted(site, namespace), site.read(namespace)["value"]) == ([], "precious")
    assert len(plane.records(namespace)) == 2


def test_another_tenant_can_neither_overwrite_nor_inherit_an_object(plane, namespace, site):
    other, owned = plane.namespace(), thing("owned", name=namespace, value="mine")
    settle(plane, namespace, owned)
    rivals = [thing("creates", name=namespace, value="theirs"), thing("imports", {}, {"import": {}}, name=namespace)]
    plane.apply(other, provider_config("fake"), *rivals)
    for rival, stop in zip(rivals, ("Conflict", "ImportFailed"), strict=True):
        assert errors(plane.settled(other, rival, stop)["status"])[0]["reason"] == "Conflict"
    plane.delete(other, rivals[1])
    assert site.read(namespace)["value"] == "mine"
    plane.delete(namespace, owned)
    plane.settled(other, rivals[0])
    assert deleted(site, namespace) == [""]


def test_of_many_creates_of_one_name_at_once_only_one_is_made(plane, namespace, site):
    rivals = [thing(f"rival{n}", name=namespace, value=str(n)) for n in range(6)]
    plane.create_all(namespace, rivals)

    def verdicts():
        return sorted(str(reason(plane.get(namespace, rival)["status"])) for rival in rivals)

    wait("one owner", lambda: verdicts() == ["Conflict"] * 5 + ["UpToDate"])
    assert len([call for call in site.fake.calls("apply") if (call["config"] or {}).get("name") == namespace]) == 1


def test_readers_first_takes_one_approval_and_respects_protection(plane, namespace, site):
    def root(suffix):
        return thing("root", {"replaceOrder": "ReadersFirst"}, name=namespace + suffix)

    middle = child("child", root(""))
    leaf = child("leaf", middle)
    settle(plane, namespace, root("a"), middle, annotated(leaf, "prevent-destroy"))
    plane.apply(namespace, root("b"))
    plan = plane.settled(namespace, root("b"), "ReplacementRequired")["status"]["plan"]
    assert ([reader["name"] for reader in plan["alsoReplaces"]], plan["refused"]) == (["child", "leaf"], True)

    plane.apply(namespace, leaf)
    plane.until(namespace, root("b"), "be open to approval", lambda found: "refused" not in found["status"]["plan"])
    plane.approve(namespace, root("b"))
    plane.until(namespace, leaf, "be made again", lambda found: found["status"]["id"] == f"{namespace}b-child-leaf")
    assert deleted(site, namespace) == ["a-child-leaf", "a-child", "a"]


def test_a_source_outlives_a_reader_whose_move_waits(plane, namespace, site):
    first, second = thing("first", name=f"{namespace}first"), thing("second", name=f"{namespace}second")
    settle(plane, namespace, first, second, child("reader", first))
    plane.apply(namespace, child("reader", second))
    plane.delete(namespace, first, wait=False)
    plane.settled(namespace, first, "WaitingForReaders")
    plane.approve(namespace, child("reader", second))
    plane.gone(namespace, first)
    assert deleted(site, namespace) == ["first-reader", "first"]


def test_a_source_outlives_a_reader_behind_one_that_has_moved(plane, namespace, site):
    def middle(source):
        return thing("middle", {}, reads(source, value="it.name"), name=f"{namespace}middle")

    first, second = thing("first", name=f"{namespace}first"), thing("second", name=f"{namespace}second")
    leaf = thing("leaf", {}, reads(middle(first), name='"${it.value}-leaf"'), name=None)
    settle(plane, namespace, first, second, middle(first), leaf)
    plane.apply(namespace, middle(second))
    plane.settled(namespace, middle(second), "WaitingForReaders")
    plane.delete(namespace, first, wait=False)
    plane.settled(namespace, first, "WaitingForReaders")
    plane.approve(namespace, leaf)
    plane.gone(namespace, first)
    assert deleted(site, namespace) == ["first-leaf", "first"]


def test_reading_a_written_secret_is_reading_its_writer(plane, namespace, site):
    def writer(suffix):
        return thing(
            "writer", ROLL, {"writeSecret": {"name": "s", "keys": {"name": "self.name"}}}, name=namespace + suffix
        )

    spec = {"inputs": {"s": {"secret": {"name": "s"}}}, "expressions": {"name": '"${s.name}-reader"'}}
    reader = thing("reader", {}, spec, name=None)
    settle(plane, namespace, writer("a"), reader)
    plane.apply(namespace, writer("b"))
    plane.settled(namespace, writer("b"), "WaitingForReaders")
    plane.approve(namespace, reader)
    plane.settled(namespace, writer("b"))
    plane.delete(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    assert deleted(site, namespace) == ["a-reader", "a", "b-reader", "b"]


def test_a_revert_goes_back_to_the_old_object(plane, namespace, site):
    old, new = (thing("root", ROLL, name=namespace + suffix) for suffix in "ab")
    settle(plane, namespace, old, child("reader", old))
    plane.apply(namespace, new)
    plane.settled(namespace, new, "WaitingForReaders")
    settle(plane, namespace, old, child("reader", old))
    assert deleted(site, namespace) == ["b"]


def restore(plane, bridge, backup):
    bridge.controller.stop()
    for record in backup:
        plane.delete("tfbridge", record)
        record["metadata"] = {key: record["metadata"][key] for key in ("name", "labels", "annotations")}
        plane.create_all("tfbridge", [record])
    bridge.start_controller()


def test_an_older_record_stops_its_object_and_revives_no_approval(plane, namespace, site, bridge):
    settle(plane, namespace, thing("a", name=f"{namespace}first"))
    backup, edited = plane.records(namespace), thing("a", name=f"{namespace}second")
    plane.apply(namespace, edited)
    plane.approve(namespace, edited)
    spent = plane.settled(namespace, edited)["metadata"]["annotations"]["tfbridge.dev/approve"]
    site.put(f"{namespace}first")
    restore(plane, bridge, backup)
    assert plane.settled(namespace, edited, "InvalidRecord")["status"]["id"] == f"{namespace}second"
    plane.approve(namespace, edited, "InvalidRecord")
    assert plane.settled(namespace, edited, "ReplacementRequired")["status"]["plan"]["id"] != spent
    assert deleted(site, namespace) == ["first"]


def test_readers_do_not_follow_an_older_record(plane, namespace, site, bridge):
    def source(value):
        return thing("source", name=namespace, value=value)

    reader = thing("reader", {}, reads(source(""), value="it.value"), name=f"{namespace}-reader")
    settle(plane, namespace, source("old"))
    backup = plane.records(namespace)
    settle(plane, namespace, source("new"), reader)
    restore(plane, bridge, backup)
    plane.settled(namespace, reader, "WaitingForDependency")
    assert site.read(f"{namespace}-reader")["value"] == "new"


def test_a_reader_whose_record_is_lost_still_protects(plane, namespace, site):
    root = thing("root", {"replace": "Auto"}, name=f"{namespace}a")
    settle(plane, namespace, root, annotated(child("reader", root), "prevent-destroy"))
    [record] = [
        it for it in plane.records(namespace) if it["metadata"]["annotations"]["tfbridge.dev/owner"].endswith("reader")
    ]
    plane.delete("tfbridge", record)
    plane.apply(namespace, thing("root", {"replace": "Auto"}, name=f"{namespace}b"))
    assert plane.settled(namespace, root, "ReplacementRequired")["status"]["plan"]["refused"]


def test_a_reader_behind_a_secret_is_made_again_if_it_went_with_its_source(plane, namespace, postgres, bridge):
    def database(encoding):
        fields = {"name": namespace, "encoding": encoding, "lcCollate": "C", "lcCtype": "C"}
        written = {"name": "s", "keys": {"name": "self.name"}}
        return manifest("postgresql", "Database", "db", fields, lifecycle={"replace": "Auto"}, writeSecret=written)

    spec = {"inputs": {"s": {"secret": {"name": "s"}}}, "expressions": {"database": "s.name"}}
    plane.install(provider("postgresql", source="postgresql", resources=["postgresql_database", "postgresql_schema"]))
    plane.apply(namespace, postgres.provider_config())
    settle(plane, namespace, database("UTF8"), manifest("postgresql", "Schema", "app", {"name": "app"}, **spec))
    settle(plane, namespace, database("SQL_ASCII"))
    wait("the schema", lambda: postgres.sql("select 1 from pg_namespace where nspname = 'app'", namespace))


def test_a_renamed_writer_keeps_its_secret(plane, namespace, site):
    old, new = (
        thing(name, {}, {"writeSecret": {"name": "s", "keys": {"id": "self.id"}}}, name=namespace)
        for name in ("old", "new")
    )
    written = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    settle(plane, namespace, old)
    uid = plane.get(namespace, written)["metadata"]["uid"]
    plane.apply(namespace, new)
    plane.delete(namespace, old)
    plane.settled(namespace, new)
    metadata = plane.get(namespace, written)["metadata"]
    assert (metadata["uid"], metadata["ownerReferences"][0]["name"]) == (uid, "new")


def test_a_lost_record_stops_an_object_that_shows_no_id(plane, namespace, bridge):
    key = manifest("random", "Bytes", "key", {"length": 16}, lifecycle={"interval": "1s"}, writeSecret={"name": "key"})
    written = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}
    [status] = settle(plane, namespace, key)
    before, [record] = secret_values(plane.get(namespace, written)), plane.records(namespace)
    plane.delete("tfbridge", record)
    plane.settled(namespace, key, "InvalidRecord")
    assert ("id" in status, secret_values(plane.get(namespace, written)), plane.records(namespace)) == (
        False,
        before,
        [],
    )


def test_a_refused_foreground_deletion_keeps_the_written_secret(plane, namespace, site):
    spec = {"writeSecret": {"name": "s", "keys": {"name": "self.name"}}}
    kept = annotated(thing("kept", {}, spec, name=namespace), "prevent-destroy")
    written = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
    settle(plane, namespace, kept)
    plane.request("DELETE", plane.path(namespace, kept), {"propagationPolicy": "Foreground"})
    plane.until(namespace, kept, "be released", lambda it: "foregroundDeletion" not in it["metadata"]["finalizers"])
    plane.settled(namespace, kept, "InvalidSpec")
    plane.until(namespace, written, "be there", lambda found: secret_values(found) == {"name": namespace})


def test_an_abandoned_id_is_named_in_an_event(plane, namespace, site, bridge):
    left = thing("left", {"deletion": "Abandon"}, name=f"{namespace}-left")
    settle(plane, namespace, left)
    plane.delete(namespace, left)
    wait(
        "the Event",
        lambda: [it for it in plane.items(namespace, "v1", "Event") if f"{namespace}-left" in it["message"]],
    )
    assert f"{namespace}-left" in bridge.controller.output()


def test_a_slow_first_pass_says_so_and_is_cancelled_by_a_new_config(plane, namespace, site):
    slow = thing("slow", name=namespace)
    plane.apply(namespace, provider_config("fake", {"faults": {"plan": "stuck"}}), slow)
    plane.settled(namespace, slow, "Planning")
    plane.apply(namespace, provider_config("fake"))
    plane.settled(namespace, slow)


def test_a_type_that_is_taken_off_the_list_makes_no_new_objects(plane, namespace, bridge):
    old, new = (manifest("random", "Pet", name, lifecycle={"replace": "Auto"}) for name in ("old", "new"))
    settle(plane, namespace, old)
    plane.apply(None, provider("random", resources=["random_bytes"]))
    plane.apply(namespace, new)
    assert errors(plane.settled(namespace, new, "InvalidSpec")["status"])[0]["reason"] == "NotAllowed"
    old["spec"]["forProvider"] = {"length": 3}
    assert settle(plane, namespace, old)[0]["id"].count("-") == 2
    plane.delete(namespace, old)
