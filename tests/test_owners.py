"""One owner for each remote object in a local run: conflicts, renames, and what counts as a location."""

import json
import shutil

import pytest

from fake_provider.site import thing
from harness import (
    Postgres,
    all_are,
    annotated,
    errors,
    manifest,
    message,
    provider_config,
    reads,
    reason,
    reasons,
    secret,
)

ROLL = {"replace": "Auto", "replaceOrder": "CreateFirst"}


def is_conflict(status):
    return [problem["reason"] for problem in errors(status)] == ["Conflict"]


def database(called, name, config="default", **spec):
    return manifest("postgresql", "Database", called, {"name": name}, providerConfigRef={"name": config}, **spec)


def test_a_create_that_is_an_upsert_overwrites_nothing(local, moto):
    def stack(*owners):
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*"}]}
        policy["Statement"][0]["Resource"] = "arn:aws:s3:::upserted/*"
        items = [moto.provider_config()]
        for owner in owners:
            text = json.dumps(policy | {"Id": owner})
            items += [
                manifest("aws", "SnsTopic", f"{owner}-topic", {"name": "upserted", "displayName": owner}),
                manifest("aws", "S3BucketPolicy", f"{owner}-policy", {"bucket": "upserted", "policy": text}),
                manifest("aws", "S3Object", f"{owner}-file", {"bucket": "upserted", "key": "k", "content": owner}),
            ]
        return items

    s3 = moto.client("s3")
    s3.create_bucket(Bucket="upserted")
    assert all_are(local.run("apply", stack("first")), "UpToDate")
    found = local.run("apply", stack("first", "second"))
    assert [is_conflict(found[f"second-{kind}"]) for kind in ("topic", "policy", "file")] == [True] * 3
    assert "SnsTopic/first-topic" in message(found["second-topic"])

    assert all_are(local.run("apply", stack("first"), "--prune"), "UpToDate")
    assert json.loads(s3.get_bucket_policy(Bucket="upserted")["Policy"])["Id"] == "first"
    assert s3.get_object(Bucket="upserted", Key="k")["Body"].read() == b"first"


def test_of_two_new_resources_with_one_name_only_one_is_made(site):
    found = site.run("apply", [thing(name, name="same", value=name) for name in "ab"])
    assert sorted(reasons(found).values()) == ["Conflict", "UpToDate"]
    assert reason(found[site.read("same")["value"]]) == "UpToDate"
    assert len(site.fake.calls("apply")) == 1


def test_a_replacement_cannot_land_on_another_object(site):
    site.run("apply", [thing("a"), thing("b", value="mine")])
    found = site.run("apply", [thing("a", {"replace": "Auto"}, name="b"), thing("b", value="mine")])
    assert reasons(found) == {"a": "Conflict", "b": "UpToDate"}
    assert (site.remote(), site.read("b")["value"]) == ({"a", "b"}, "mine")


def test_a_type_has_one_owner_under_both_of_its_names(local, plane, namespace):
    def config_map(kind, name, **spec):
        fields = {"metadata": {"name": "shared", "namespace": namespace}, "data": {"k": "v"}}
        return manifest("kubernetes", kind, name, fields, **spec)

    old, new = config_map("ConfigMap", "old"), config_map("ConfigMapV1", "new", import_={"id": f"{namespace}/shared"})
    uid = local.run("apply", [plane.provider_config(), old])["old"]["atProvider"]["metadata"]["uid"]
    assert is_conflict(local.run("apply", [plane.provider_config(), old, new])["new"])
    moved = local.run("apply", [plane.provider_config(), new], "--prune")
    assert reasons(moved) == {"new": "UpToDate", "old": "Deleted"}
    assert [found["metadata"]["uid"] for found in plane.items(namespace, "v1", "ConfigMap")] == [uid]


def test_another_login_leads_to_the_same_object_and_another_server_does_not(local, postgres):
    postgres.sql("create role understudy superuser login password 'second-password'")
    login = postgres.provider_config("login", username="understudy", password="second-password", connectTimeout=9)
    with Postgres() as other:
        configs = [postgres.provider_config(), login, other.provider_config("far")]
        owner = database("owner", "located")
        local.run("apply", [*configs, owner])
        rivals = [
            database("imports", "located", "login", import_={"id": "located"}),
            database("creates", "located", "login"),
        ]
        found = local.run("apply", [*configs, owner, *rivals, database("far", "located", "far")])
        assert [is_conflict(found[name]) for name in ("imports", "creates")] == [True, True]
        assert (reason(found["far"]), "located" in other.databases()) == ("UpToDate", True)
        local.run("apply", [*configs, owner], "--prune")
        assert ("located" in postgres.databases(), "located" in other.databases()) == (True, False)


def test_equal_names_in_two_regions_or_accounts_are_no_conflict(local, moto):
    role = [{"roleArn": "arn:aws:iam::111122223333:role/other"}]
    configs = [
        moto.provider_config(),
        moto.provider_config("west", region="eu-west-1"),
        moto.provider_config("other", assumeRole=role),
    ]
    fields = {"name": "/namesake", "type": "String", "value": "v"}
    parameters = [
        manifest("aws", "SsmParameter", name, fields, providerConfigRef={"name": name})
        for name in ("default", "west", "other")
    ]
    for bus in ("left", "right"):
        moto.client("events").create_event_bus(Name=bus)
        rule = {"name": "namesake", "eventBusName": bus, "eventPattern": '{"source": ["a"]}'}
        parameters.append(manifest("aws", "CloudwatchEventRule", bus, rule))
    parameters.append(manifest("aws", "SsmParameter", "field", fields | {"region": "eu-north-1"}))
    found = local.run("apply", configs + parameters)
    assert all_are(found, "UpToDate")
    assert len({status["atProvider"]["arn"] for status in found.values()}) == 6


def test_a_renamed_stack_keeps_its_objects(site):
    def stack(prefix):
        parent = thing(f"{prefix}-parent", name="parent")
        return [parent, thing(f"{prefix}-child", {}, reads(parent, name='"${it.name}-child"'), name=None)]

    site.run("apply", stack("old"))
    assert is_conflict(site.run("apply", stack("new"))["new-parent"])
    found = site.run("apply", stack("new"), prune=True)
    assert [reason(found[f"new-{name}"]) for name in ("parent", "child")] == ["UpToDate"] * 2
    assert (set(site.records()), len(site.fake.calls("apply"))) == ({"new-parent", "new-child"}, 2)
    site.run("destroy", stack("new"))
    assert site.remote() == set()


def test_a_rename_keeps_an_object_that_no_table_names(local, moto, postgres, plane, namespace):
    def stack(prefix):
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": namespace}}
        grant = {"database": "granted", "role": "grantee", "objectType": "database", "privileges": ["CREATE"]}
        return [
            *(server.provider_config() for server in (moto, postgres, plane)),
            manifest("aws", "SecurityGroup", f"{prefix}-group", {"name": "renamed"}),
            manifest("aws", "Vpc", f"{prefix}-vpc", {"cidrBlock": "10.99.0.0/16"}),
            manifest("kubernetes", "Manifest", f"{prefix}-manifest", {"manifest": body}),
            manifest("postgresql", "Grant", f"{prefix}-grant", grant),
        ]

    postgres.sql("create role grantee")
    postgres.sql("create database granted")
    local.run("apply", stack("old"))
    local.run("apply", stack("new"), "--prune")
    assert (local.last.returncode, local.last.stderr.count("handed over")) == (0, 4)
    assert postgres.sql("select has_database_privilege('grantee', 'granted', 'CREATE')") == "t"


def test_a_rename_keeps_an_object_whose_name_the_provider_made_up(local, moto):
    def stack(name):
        return [moto.provider_config(), manifest("aws", "SqsQueue", name, {"namePrefix": "made-up-"})]

    first = local.run("apply", stack("old"))["old"]["id"]
    renamed = local.run("apply", stack("new"), "--prune")
    assert (renamed["new"]["id"], reason(renamed["old"])) == (first, "Deleted")
    assert reason(local.run("plan", stack("new"))["new"]) == "UpToDate"


def test_a_lost_create_after_an_object_vanished_adopts_nothing_under_its_new_name(site):
    site.run("apply", [thing("a", name="x")])
    (site.fake.remote / "x").unlink()
    site.put("y", value="foreign")
    edited = [thing("a", name="y", value="mine")]
    site.fake.fail(apply="exit")
    site.run("apply", edited)
    site.fake.fail()
    assert reason(site.run("apply", edited)["a"]) == "CreateOutcomeUnknown"
    assert site.read("y")["value"] == "foreign"


def test_a_restored_record_keeps_newcomers_away_before_it_has_read_its_object(site):
    site.run("apply", [thing("a", name="x", value="first")])
    backup = shutil.copytree(site.local.state, site.local.folder / "backup")
    owner = thing("a", name="x", value="mine")
    site.run("apply", [owner])
    shutil.rmtree(site.local.state)
    shutil.copytree(backup, site.local.state)
    paused = annotated(owner, "paused")
    site.run("apply", [paused], site.run("apply", [owner])["a"])
    assert reason(site.run("apply", [paused, thing("b", name="x", value="theirs")])["b"]) == "Conflict"
    assert site.read("x")["value"] == "mine"


def test_a_rename_whose_create_collides_prunes_nothing(local, moto):
    def stack(name):
        return [moto.provider_config(), manifest("aws", "SecurityGroup", name, {"name": "taken", "tags": {"by": name}})]

    local.run("apply", stack("old"))
    assert reasons(local.run("apply", stack("new"), "--prune")) == {"new": "ApplyFailed", "old": "WaitingForSuccessor"}


def test_of_two_equal_grants_the_last_one_revokes(local, postgres):
    def stack(*names):
        grant = {"database": "postgres", "role": "twice", "objectType": "database", "privileges": ["CREATE"]}
        return [postgres.provider_config(), *(manifest("postgresql", "Grant", name, grant) for name in names)]

    postgres.sql("create role twice")
    for names, expected in (("a", "t"), ("ab", "t"), ("b", "t"), ("", "f")):
        local.run("apply", stack(*names), "--prune")
        assert postgres.sql("select has_database_privilege('twice', 'postgres', 'CREATE')") == expected


def test_a_manifest_cannot_import_what_a_typed_resource_manages(local, plane, namespace):
    metadata = {"name": "c", "namespace": namespace}
    stack = [plane.provider_config(), manifest("kubernetes", "ConfigMapV1", "typed", {"metadata": metadata})]
    local.run("apply", stack)
    fields = {"manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}}
    named = {"id": f"apiVersion=v1,kind=ConfigMap,namespace={namespace},name=c"}
    rivals = [
        manifest("kubernetes", "Manifest", "imports", fields, import_=named),
        manifest("kubernetes", "Manifest", "creates", fields),
    ]
    found = local.run("apply", stack + rivals)
    assert [is_conflict(found[name]) for name in ("imports", "creates")] == [True, True]


def test_a_rename_can_go_back_to_the_old_object_of_a_replacement(site):
    def stack(called, name):
        root = thing(called, ROLL, name=name)
        return [root, thing("child", {}, reads(root, name='"${it.name}-child"'), name=None)]

    site.run("apply", stack("old", "a"))
    site.run("apply", stack("old", "b"))
    assert reason(site.run("apply", stack("new", "a"), prune=True)["new"]) == "UpToDate"
    assert "a" not in site.fake.deleted()


@pytest.mark.parametrize("mistake", [{"name": "kept", "valeu": "x"}, {"name": None, "nmae": "kept"}])
def test_a_rename_with_a_mistake_in_it_prunes_nothing(site, mistake):
    site.run("apply", [thing("old", name="kept")])
    found = site.run("apply", [thing("new", **mistake)], prune=True)
    assert (reasons(found), site.remote()) == ({"new": "InvalidSpec", "old": "WaitingForSuccessor"}, {"kept"})
    site.run("apply", [thing("new", name="kept", value="x")], prune=True)
    assert (set(site.records()), site.read("kept")["value"]) == ({"new"}, "x")


def test_a_new_token_is_no_new_location(local, plane, namespace):
    def stack(lifetime):
        account = f"/api/v1/namespaces/{namespace}/serviceaccounts/runner/token"
        token = plane.request("POST", account, {"spec": {"expirationSeconds": lifetime}})["status"]["token"]
        config = plane.provider_config()
        del config["spec"]["forProvider"]["token"]
        config["spec"] |= {"inputs": {"s": {"secret": {"name": "s"}}}, "expressions": {"token": "s.token"}}
        fields = {"metadata": {"name": "c", "namespace": namespace}}
        return [secret("s", token=token), config, manifest("kubernetes", "ConfigMapV1", "c", fields)]

    def record():
        return [path.read_bytes() for path in (local.state / "records").rglob("c")]

    plane.kubectl("create", "serviceaccount", "runner", "-n", namespace)
    binding = "--clusterrole=cluster-admin", f"--serviceaccount={namespace}:runner"
    plane.kubectl("create", "rolebinding", "runner", "-n", namespace, *binding)
    local.run("apply", stack(600))
    local.run("apply", stack(700))
    before = record()
    local.run("apply", stack(800))
    assert record() == before != []
    plane.kubectl("delete", "configmap", "c", "-n", namespace)
    assert all_are(local.run("apply", stack(900)), "UpToDate")


def test_create_first_into_another_region_deletes_the_object_of_equal_id(local, moto):
    for region in ("eu-west-2", "eu-west-3"):
        fields = {"name": "/emigrant", "type": "String", "value": "v", "region": region}
        local.run("apply", [moto.provider_config(), manifest("aws", "SsmParameter", "p", fields, lifecycle=ROLL)])
    counts = [
        len(moto.client("ssm", region).describe_parameters()["Parameters"]) for region in ("eu-west-2", "eu-west-3")
    ]
    assert counts == [0, 1]


@pytest.mark.parametrize("kind", ["File", "SensitiveFile"])
def test_create_first_to_another_path_deletes_the_file_of_equal_id(local, kind):
    for name in ("one.txt", "two.txt", "./two.txt"):
        local.run("apply", [manifest("local", kind, "f", {"filename": name, "content": "same"}, lifecycle=ROLL)])
    assert [path.name for path in local.folder.glob("*.txt")] == ["two.txt"]


def test_a_config_that_comes_to_point_at_another_owner_changes_nothing(site):
    def stack(label):
        configs = [provider_config("fake", {"label": "here"}), provider_config("fake", {"label": label}, "moving")]
        return [*configs, thing("a", name="x"), thing("b", {}, {"providerConfigRef": {"name": "moving"}}, name="x")]

    assert all_are(site.run("apply", stack("there")), "UpToDate")
    found = site.run("apply", stack("here"))
    assert reasons(found) == {"a": "UpToDate", "b": "Conflict"}
    assert errors(found["b"])[0]["field"] == "spec.providerConfigRef"
