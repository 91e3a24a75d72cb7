"""What a replacement or a deletion does to the objects that read its object, in a local run."""

import json

import pytest

from fake_provider.site import thing
from harness import all_are, annotated, config_map, manifest, message, reads, reason, reasons

AUTO = {"replace": "Auto"}
ROLL = AUTO | {"replaceOrder": "CreateFirst"}
READERS_FIRST = {"replaceOrder": "ReadersFirst"}
FOLLOW = AUTO | {"replaceOn": ["Spec", "Input"]}


def child(name, parent, lifecycle=None):
    return thing(name, lifecycle, reads(parent, name=f'"${{it.name}}-{name}"'), name=None)


def family(name, lifecycle=None, child_lifecycle=None, grandchild_lifecycle=None):
    """A line of three that are replaced together, and one that follows the first in place."""
    root = thing("root", lifecycle, name=name)
    middle = child("child", root, child_lifecycle)
    return [
        root,
        middle,
        child("grandchild", middle, grandchild_lifecycle),
        thing("fan", {}, reads(root, value="it.name")),
    ]


def also_replaced(status):
    return [reader["name"] for reader in status["plan"].get("alsoReplaces", [])]


def database(name, encoding="UTF8", **spec):
    fields = {"name": name, "encoding": encoding, "lcCollate": "C", "lcCtype": "C"}
    return manifest("postgresql", "Database", "db", fields, **spec)


def schema(db, **spec):
    return manifest("postgresql", "Schema", "app", {"name": "app"}, **reads(db, database="it.name"), **spec)


def test_a_plan_lists_the_readers_that_go_with_it(site):
    site.run("apply", family("a"))
    root = site.run("plan", family("b"))["root"]
    assert root["plan"]["alsoReplaces"] == [
        {"kind": "Thing", "name": name, "namespace": "default"} for name in ("child", "grandchild")
    ]
    assert "also replaces Thing/child, Thing/grandchild" in message(root)


@pytest.mark.parametrize("order", ["DestroyFirst", "ReadersFirst"])
def test_a_protected_reader_refuses_a_replacement_at_any_depth(site, order):
    site.run("apply", family("a"))
    before = site.remote()
    edited = family("b", {"replaceOrder": order}, {}, {"replace": "Never"})
    root = site.run("apply", edited, site.run("plan", edited)["root"])["root"]
    assert (reason(root), root["plan"]["refused"], site.remote()) == ("ReplacementRequired", True, before)
    assert "Thing/grandchild" in message(root) and "--approve" not in message(root)
    assert site.local.last.returncode != 0


def protected_reader(route, db):
    """The objects that lead from the database to a protected object in it, which comes last."""
    name = db["spec"]["forProvider"]["name"]
    observer = manifest("postgresql", "Database", "seen", lifecycle={"mode": "Observe"}, **reads(db, name="it.name"))
    middle = manifest("random", "Pet", "middle", **reads(db, **{'keepers["db"]': "it.name"}))
    through_secret = {"inputs": {"s": {"secret": {"name": "s"}}}, "expressions": {"database": "s.name"}}
    *between, reader = {
        "direct": [schema(db)],
        "nameless": [manifest("postgresql", "Publication", "app", {"name": "app"}, **reads(db, database="it.name"))],
        "observer": [observer, schema(observer)],
        "middle": [
            middle,
            manifest("postgresql", "Schema", "app", {"name": "app"}, **reads(middle, database="it.keepers.db")),
        ],
        "secret": [manifest("postgresql", "Schema", "app", {"name": "app"}, **through_secret)],
        "literal": [manifest("postgresql", "Schema", "app", {"name": "app", "database": name})],
        "renamed": [schema(db) | {"metadata": {"name": "heir"}}],
        "imported": [schema(db, import_={"id": f"{name}.app"})],
    }[route]
    return [*between, annotated(reader, "prevent-destroy")]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *((route, route) for route in ("direct", "nameless", "observer", "middle", "secret")),
        *(("direct", route) for route in ("literal", "renamed", None)),
        (None, "imported"),
    ],
)
def test_a_protected_reader_keeps_a_database_that_would_come_back_under_its_name(local, postgres, before, after):
    def stack(encoding, route):
        db = database(name, encoding, writeSecret={"name": "s", "keys": {"name": "self.name"}})
        return [postgres.provider_config(), db, *(protected_reader(route, db) if route else [])]

    name = f"{before}_{after}".lower()
    for _ in range(2 if before == "observer" else 1):
        local.run("apply", stack("UTF8", before))
    postgres.sql("create schema if not exists app; create table app.orders as select 1", name)
    edited, prune = stack("SQL_ASCII", after), ["--prune"] * (after == "renamed")
    plan = local.run("plan", edited, *prune)["db"]["plan"]
    local.run("apply", edited, *prune, "--approve", plan["id"])
    assert (plan["refused"], postgres.sql("select * from app.orders", name)) == (True, "1")


def test_a_reader_that_went_with_its_source_is_made_again_in_the_same_run(local, postgres):
    def stack(db):
        return [postgres.provider_config(), db, schema(db)]

    local.run("apply", stack(database("emptied")))
    assert all_are(local.run("apply", stack(database("emptied", "SQL_ASCII", lifecycle=AUTO))), "UpToDate")
    assert postgres.sql("select count(*) from pg_namespace where nspname = 'app'", "emptied") == "1"


def test_a_replacement_destroys_what_no_resource_manages_in_the_old_object(local, postgres):
    tables = "select count(*) from pg_tables where tablename = 'orders'"
    local.run("apply", [postgres.provider_config(), database("filled")])
    postgres.sql("create table orders ()", "filled")
    assert postgres.sql(tables, "filled") == "1"
    replaced = local.run("apply", [postgres.provider_config(), database("filled", "SQL_ASCII", lifecycle=AUTO)])
    assert (all_are(replaced, "UpToDate"), postgres.sql(tables, "filled")) == (True, "0")


def test_a_reader_that_is_in_sync_inside_the_old_object_keeps_it(local, postgres):
    def stack(db):
        return [postgres.provider_config(), db, schema(db, lifecycle={"ignoreChanges": ["database"]})]

    local.run("apply", stack(database("inhabited")))
    found = local.run("apply", stack(database("inhabited2", "SQL_ASCII", lifecycle=ROLL)))
    assert (reason(found["db"]), "inhabited" in postgres.databases()) == ("WaitingForReaders", True)


def test_a_renamed_reader_does_not_hold_up_an_eviction(site):
    site.run("apply", family("a")[:2])
    root = family("b", READERS_FIRST)[0]
    edited = [root, thing("heir", {}, reads(root, name='"${it.name}-child"'), name=None)]
    site.run("apply", edited, site.run("plan", edited, prune=True)["root"], prune=True)
    assert site.remote() == {"b", "b-child"}


def test_a_source_outlives_a_reader_behind_one_that_has_moved_and_is_known_under_a_new_name(site):
    def stack(source, *others):
        middle = thing("middle", {}, reads(source, value="it.name"))
        return [*others, source, middle, thing("leaf", {}, reads(middle, name='"${it.value}-leaf"'), name=None)]

    site.run("apply", stack(thing("first")))
    site.run("apply", stack(thing("second"), thing("renamed", name="first")), prune=True)
    for _ in range(2):
        found = site.run("apply", stack(thing("second")), prune=True)
        assert (reason(found["renamed"]), site.fake.deleted()) == ("WaitingForReaders", [])
    site.run("apply", stack(thing("second")), found["leaf"], prune=True)
    assert site.fake.deleted() == ["first-leaf", "first"]


def test_one_approval_deletes_the_readers_first_and_makes_them_again(site):
    site.run("apply", family("a"))
    edited = family("b", READERS_FIRST)
    assert all_are(site.run("apply", edited, site.run("plan", edited)["root"]), "UpToDate")
    assert (site.remote(), site.read("fan")["value"]) == ({"b", "b-child", "b-child-grandchild", "fan"}, "b")
    assert site.fake.deleted() == ["a-child-grandchild", "a-child", "a"]


def test_an_approval_does_not_cover_a_reader_that_came_later(site):
    site.run("apply", family("a"))
    approved = site.run("plan", family("b", READERS_FIRST))["root"]
    site.run("apply", [*family("a"), child("late", family("a")[0])])
    found = site.run("apply", [*family("b", READERS_FIRST), child("late", family("a")[0])], approved)
    assert (reason(found["root"]), site.fake.deleted()) == ("ReplacementRequired", [])


def test_readers_first_is_automatic_only_if_each_reader_is(site):
    site.run("apply", family("a"))
    root = site.run("apply", family("b", AUTO | READERS_FIRST, FOLLOW, AUTO))["root"]
    assert (reason(root), site.fake.deleted()) == ("ReplacementRequired", [])
    assert "Thing/grandchild would not be replaced without an approval" in message(root)
    assert all_are(site.run("apply", family("b", AUTO | READERS_FIRST, FOLLOW, FOLLOW)), "UpToDate")


@pytest.mark.parametrize(("name", "left"), [("b", "b"), ("a", "a")], ids=["resumed", "reverted"])
def test_an_eviction_that_failed_halfway_is_resumed_or_taken_back(site, name, left):
    site.run("apply", family("a"))
    site.put("a-child", faults={"apply": "undeletable"})
    edited = family("b", READERS_FIRST)
    failed = site.run("apply", edited, site.run("plan", edited)["root"])
    assert (reason(failed["root"]), reason(failed["child"])) == ("WaitingForReaders", "ApplyFailed")
    assert site.remote() == {"a", "a-child", "fan"}
    site.put("a-child", faults=None)
    assert all_are(site.run("apply", family(name, READERS_FIRST)), "UpToDate")
    assert site.remote() == {left, f"{left}-child", f"{left}-child-grandchild", "fan"}


def test_terraform_files_replace_a_bucket_with_its_objects(local, moto):
    def apply(bucket, *flags):
        resources = {
            "aws_s3_bucket": {"b": {"bucket": bucket}},
            "aws_s3_object": {"o": {"bucket": "${aws_s3_bucket.b.id}", "key": "k", "content": "text"}},
        }
        local.write(
            "tf/main.tf.json", json.dumps({"provider": {"aws": moto.terraform_settings()}, "resource": resources})
        )
        items = json.loads(local.call("apply", "tf", "--yes", "-o", "json", *flags).stdout)["items"]
        return {item["metadata"]["name"]: item["status"] for item in items}

    apply("evicting-old")
    waiting = apply("evicting-new")["b"]
    assert also_replaced(waiting) == ["o"]
    assert all_are(apply("evicting-new", "--approve", waiting["plan"]["id"]), "UpToDate")
    s3 = moto.client("s3")
    assert "evicting-old" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
    assert s3.list_objects_v2(Bucket="evicting-new")["KeyCount"] == 1


def test_a_source_outlives_a_reader_whose_move_waits(site):
    first, second = thing("first"), thing("second")
    site.run("apply", [first, child("reader", first)])
    moved = [second, child("reader", second)]
    found = site.run("apply", moved, prune=True)
    assert reasons(found) == {"first": "WaitingForReaders", "second": "UpToDate", "reader": "ReplacementRequired"}
    site.run("apply", moved, found["reader"], prune=True)
    assert site.fake.deleted() == ["first-reader", "first"]


def test_a_chain_of_create_first_replacements_keeps_the_source_of_a_kept_object(site):
    site.run("apply", family("a"))
    edited = family("b", ROLL, FOLLOW | ROLL)
    found = site.run("apply", edited)
    assert [reason(found[name]) for name in ("root", "child")] == ["WaitingForReaders"] * 2
    assert site.fake.deleted() == []
    assert all_are(site.run("apply", edited, found["grandchild"]), "UpToDate")
    assert site.fake.deleted() == ["a-child-grandchild", "a-child", "a"]


@pytest.mark.parametrize("protection", ["annotation", "Never"])
def test_protection_covers_the_old_object_and_a_revert_goes_back_to_it(site, protection):
    site.run("apply", family("a")[:2])
    site.put("a", value="precious")
    waiting = site.run("apply", family("b", ROLL)[:2])["child"]
    root, reader = family("b", ROLL | ({"replace": "Never"} if protection == "Never" else {}))[:2]
    protected = annotated(root, "prevent-destroy") if protection == "annotation" else root
    found = site.run("apply", [protected, reader], waiting)
    assert reasons(found) == {"root": "ReplacementRequired", "child": "UpToDate"}
    assert site.remote() == {"a", "b", "b-child"}

    assert all_are(site.run("apply", family("a", ROLL, FOLLOW)[:2]), "UpToDate")
    assert (site.remote(), site.read("a")["value"]) == ({"a", "a-child"}, "precious")


def test_the_object_that_a_revert_leaves_takes_an_approval_to_delete(site):
    order = {"replaceOrder": "CreateFirst"}
    site.run("apply", family("a")[:2])
    edited = family("b", order)[:2]
    site.run("apply", edited, site.run("plan", edited)["root"])
    reverted = family("a", order)[:2]
    found = site.run("apply", reverted)
    assert (found["root"]["id"], reason(found["root"]), site.fake.deleted()) == ("a", "ApprovalRequired", [])
    assert all_are(site.run("apply", reverted, found["root"]), "UpToDate")
    assert site.remote() == {"a", "a-child"}


def test_replace_on_names_the_causes_that_need_no_approval(site):
    def stack(name, **lifecycles):
        spec = {"inputs": {"c": {"configMap": {"name": "c"}}}}
        things = [
            thing(
                key, AUTO | {"replaceOn": causes}, spec | {"expressions": {"name": f'"{key}-${{c.name}}"'}}, name=None
            )
            for key, causes in lifecycles.items()
        ]
        return [config_map("c", name=name), *things]

    causes = {"input": ["Input"], "spec": ["Spec"], "none": []}
    site.run("apply", stack("one", **causes))
    found = site.run("apply", stack("two", **causes))
    assert reasons(found) == {"input": "UpToDate", "spec": "ReplacementRequired", "none": "ReplacementRequired"}


def test_renaming_an_inputs_source_approves_nothing(site):
    def stack(source, value):
        spec = {"inputs": {"c": {"configMap": {"name": source}}}, "expressions": {"name": "c.name"}}
        return [config_map(source, name=value), thing("a", AUTO, spec, name=None)]

    site.run("apply", stack("old", "one"))
    for source in ("old", "new"):
        assert all_are(site.run("apply", stack(source, "two")), "ReplacementRequired")


def test_a_certificate_renews_unattended_for_the_cause_provider(local):
    def stack(**lifecycle):
        key = manifest("tls", "PrivateKey", "key", {"algorithm": "ED25519"})
        fields = {"validityPeriodHours": 1, "earlyRenewalHours": 2, "allowedUses": ["server_auth"]}
        spec = reads(key, privateKeyPem="it.privateKeyPem")
        return [key, manifest("tls", "SelfSignedCert", "cert", fields, lifecycle=AUTO | lifecycle, **spec)]

    first = local.run("apply", stack())["cert"]["id"]
    assert local.run("apply", stack())["cert"]["id"] == first
    assert local.run("apply", stack(replaceOn=["Provider"]))["cert"]["id"] != first
