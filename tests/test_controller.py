"""The main job through a real API server: a custom resource in, a remote object and a status out."""

import base64
import json

import pytest

from harness import condition, config_map, errors, manifest, provider, secret, secret_values, wait

APPROVE = "tfbridge.dev/approve"
HOLD = "in-use.tfbridge.dev/tfbridge"


@pytest.fixture(scope="module", autouse=True)
def providers(plane, bridge):
    plane.install(provider("aws", resources=["aws_iam_user", "aws_vpc"]), "IamUser", "Vpc")
    plane.install(provider("random", resources=["random_pet", "random_password", "random_bytes"]), "Pet", "Bytes")
    plane.install(provider("kubernetes", resources=["kubernetes_config_map_v1", "kubernetes_manifest"]), "Manifest")


@pytest.fixture
def iam(plane, namespace, moto):
    plane.apply(namespace, moto.provider_config())
    return moto.client("iam")


def user(name, tags=None, **spec):
    return manifest("aws", "IamUser", name, {"name": name, "tags": tags or {"made": "here"}}, **spec)


def users(iam):
    return {found["UserName"] for found in iam.list_users()["Users"]}


def tags(iam, name):
    return {tag["Key"]: tag["Value"] for tag in iam.list_user_tags(UserName=name)["Tags"]}


def pet(name, fields=None, **spec):
    return manifest("random", "Pet", name, fields, **spec)


def after(name):
    return {"other": {"resource": {"kind": "Pet", "name": name}}}


def event_reasons(plane, namespace):
    return {event["reason"] for event in plane.items(namespace, "v1", "Event")}


def is_held(found):
    return HOLD in found["metadata"].get("finalizers", [])


def test_create_update_and_delete(plane, namespace, iam):
    app = user(namespace, {"cost_center": "7"})
    plane.apply(namespace, app)
    found = plane.settled(namespace, app)
    assert condition(found["status"], "Ready") == ("True", "Available")
    assert found["status"]["atProvider"]["arn"].endswith(f"user/{namespace}")
    assert (found["spec"], found["metadata"]["generation"]) == (app["spec"], 1)
    [record] = plane.records(namespace)
    assert record["metadata"]["annotations"]["tfbridge.dev/owner"].endswith(f"/IamUser/{namespace}/{namespace}")

    plane.apply(namespace, user(namespace, {"Name": "y"}))
    plane.settled(namespace, app)
    assert tags(iam, namespace) == {"Name": "y"}

    plane.delete(namespace, app)
    assert namespace not in users(iam)
    assert plane.records(namespace) == []
    assert event_reasons(plane, namespace) >= {"Created", "Updated", "Deleted"}


def test_mistakes_reach_the_status_and_do_not_block_deletion(plane, namespace, iam, moto):
    mistakes = [
        (manifest("aws", "Vpc", "bad", {"cidrBlock": "10.0.0.1/16"}), "cidrBlock"),
        (manifest("aws", "IamUser", "typo", {"name": "t", "pth": "/"}), "pth"),
        (moto.provider_config("typo", regoin="eu-west-1"), "regoin"),
    ]
    for item, field in mistakes:
        plane.apply(namespace, item)
        status = plane.settled(namespace, item, "InvalidSpec")["status"]
        assert [problem["field"] for problem in errors(status)] == [f"spec.forProvider.{field}"]
        plane.delete(namespace, item)
    wait("a warning", lambda: "InvalidSpec" in event_reasons(plane, namespace))
    plane.settled(namespace, moto.provider_config(), "Valid")


def test_a_replacement_waits_for_its_approval(plane, namespace):
    cat = pet("cat", {"length": 2})
    plane.apply(namespace, cat)
    first = plane.settled(namespace, cat)["status"]["id"]
    plane.apply(namespace, pet("cat", {"length": 4}))
    status = plane.settled(namespace, cat, "ReplacementRequired")["status"]
    assert (status["id"], condition(status, "Ready")[0]) == (first, "True")
    plane.annotate(namespace, cat, APPROVE, status["plan"]["id"])
    assert plane.settled(namespace, cat)["status"]["id"].count("-") == 3


def test_drift_is_mended(plane, namespace, iam):
    app = user(namespace, {"a": "1"}, lifecycle={"interval": "1s"})
    plane.apply(namespace, app)
    plane.settled(namespace, app)
    iam.untag_user(UserName=namespace, TagKeys=["a"])
    wait("the tag to return", lambda: tags(iam, namespace) == {"a": "1"})
    plane.delete(namespace, app)


def test_a_remote_object_has_one_manager(plane, namespace, iam):
    first = user(namespace)
    second = manifest("aws", "IamUser", "second", {"name": namespace}, import_={"id": namespace})
    plane.apply(namespace, first)
    plane.settled(namespace, first)
    plane.apply(namespace, second)
    assert f"IamUser/{namespace}" in json.dumps(plane.settled(namespace, second, "ImportFailed")["status"])
    plane.delete(namespace, second)
    assert namespace in users(iam)


def test_inputs_are_awaited_followed_and_never_shown(plane, namespace, iam, bridge):
    inputs = {
        "login": {"secret": {"name": "login"}},
        "site": {"configMap": {"name": "site"}},
        "cat": {"resource": {"apiVersion": "random.tfbridge.dev/v1alpha1", "kind": "Pet", "name": "cat"}},
    }
    expressions = {"tags": "{password = login.password, site = site.name, cat = cat.id}"}
    app = manifest("aws", "IamUser", "app", {"name": namespace}, inputs=inputs, expressions=expressions)
    plane.apply(namespace, app)
    plane.settled(namespace, app, "WaitingForDependency")
    plane.apply(namespace, secret("login", password="canary-one"), config_map("site", name="shop"), pet("cat"))
    plane.settled(namespace, app)
    cat = plane.settled(namespace, pet("cat"))["status"]["id"]
    plane.apply(namespace, secret("login", password="canary-two"), config_map("site", name="blog"))
    wait("the new values", lambda: tags(iam, namespace) == {"password": "canary-two", "site": "blog", "cat": cat})
    shown = [plane.settled(namespace, app), plane.items(namespace, "v1", "Event"), bridge.output()]
    assert "canary-" not in json.dumps(shown)


def test_deletion_waits_for_readers(plane, namespace):
    parent, child = pet("parent"), pet("child", inputs=after("parent"))
    plane.apply(namespace, child, parent)
    plane.settled(namespace, child)
    plane.delete(namespace, parent, wait=False)
    assert "Pet/child" in json.dumps(plane.settled(namespace, parent, "WaitingForReaders")["status"])
    plane.delete(namespace, child)
    plane.gone(namespace, parent)


def test_a_cycle_is_named_and_can_be_deleted(plane, namespace):
    cycle = pet("a", inputs=after("b")), pet("b", inputs=after("a"))
    plane.apply(namespace, *cycle)
    for member in cycle:
        plane.settled(namespace, member, "DependencyCycle")
    for member in cycle:
        plane.delete(namespace, member, wait=False)
    for member in cycle:
        plane.gone(namespace, member)


def test_a_written_secret_is_restored_moved_and_never_stolen(plane, namespace):
    def password(name):
        wanted = {"name": name, "keys": {"password": "self.result"}}
        return manifest("random", "Password", "db", {"length": 24}, writeSecret=wanted)

    plane.apply(namespace, password("first"), secret("taken", theirs="1"))
    plane.settled(namespace, password("first"))
    values = secret_values(plane.get(namespace, secret("first")))
    assert len(values["password"]) == 24

    def holds_the_password(name):
        plane.until(namespace, secret(name), "hold the password", lambda found: secret_values(found) == values)

    plane.patch(namespace, secret("first"), {"stringData": {"password": "edited", "extra": "1"}})
    holds_the_password("first")
    plane.delete(namespace, secret("first"), wait=False)
    holds_the_password("first")

    plane.apply(namespace, password("taken"))
    status = plane.settled(namespace, password("taken"), "SecretNotWritten")["status"]
    assert [problem["field"] for problem in errors(status)] == ["spec.writeSecret.name"]
    assert secret_values(plane.get(namespace, secret("taken"))) == {"theirs": "1"}
    holds_the_password("first")

    plane.apply(namespace, password("second"))
    holds_the_password("second")
    plane.gone(namespace, secret("first"))


def test_credentials_are_held_only_while_they_are_needed(plane, namespace, moto):
    login = secret("login", key="testing")
    config = moto.provider_config(secretKey=None)
    config["spec"] |= {"inputs": {"login": {"secret": {"name": "login"}}}, "expressions": {"secretKey": "login.key"}}
    app = user(namespace)
    plane.apply(namespace, login, config, app)
    plane.settled(namespace, app)
    assert is_held(plane.get(namespace, login)) and is_held(plane.get(namespace, config))
    plane.delete(namespace, app)
    for item in login, config:
        plane.until(namespace, item, "be released", lambda found: not is_held(found))

    kept = user(f"{namespace}-kept", lifecycle={"deletion": "Abandon"})
    plane.apply(namespace, app, kept)
    for item in app, kept:
        plane.settled(namespace, item)
    plane.delete(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    assert {name for name in users(moto.client("iam")) if name.startswith(namespace)} == {f"{namespace}-kept"}
    assert plane.records(namespace) == []


def test_a_record_too_large_for_one_secret_is_split(plane, namespace):
    def blob(length):
        return manifest("random", "Bytes", "blob", {"length": length}, lifecycle={"replace": "Auto"})

    plane.apply(namespace, blob(600_000))
    plane.settled(namespace, blob(0))
    stored = plane.records(namespace)
    assert len(stored) > 1
    assert sum(len(base64.b64decode(part["data"]["record"])) for part in stored) > 1 << 20
    plane.apply(namespace, blob(8))
    plane.settled(namespace, blob(0))
    assert len(plane.records(namespace)) == 1
    plane.delete(namespace, blob(0))
    assert plane.records(namespace) == []


def test_a_damaged_record_is_never_overwritten(plane, namespace):
    cat = pet("cat")
    plane.apply(namespace, cat)
    name = plane.settled(namespace, cat)["status"]["id"]
    [record] = plane.records(namespace)
    stored = secret(record["metadata"]["name"])
    plane.patch("tfbridge", stored, {"stringData": {"record": "damaged"}})
    plane.apply(namespace, pet("cat", lifecycle={"interval": "1h"}))
    plane.settled(namespace, cat, "InvalidRecord")
    assert secret_values(plane.get("tfbridge", stored)) == {"record": "damaged"}
    plane.patch("tfbridge", stored, {"data": record["data"]})
    assert plane.settled(namespace, cat)["status"]["id"] == name


def test_protocol_6_makes_real_objects(plane, namespace):
    def objects(value):
        typed = {"metadata": {"name": "typed", "namespace": namespace}, "data": {"my_key": value}}
        free = config_map("free", my_key=value)
        free["metadata"]["namespace"] = namespace
        return (
            manifest("kubernetes", "ConfigMapV1", "typed", typed),
            manifest("kubernetes", "Manifest", "free", {"manifest": free}),
        )

    plane.apply(namespace, plane.provider_config())
    for value in "one", "two":
        plane.apply(namespace, *objects(value))
        for item in objects(value):
            plane.settled(namespace, item)
            assert plane.get(namespace, config_map(item["metadata"]["name"]))["data"] == {"my_key": value}
    for item in objects("two"):
        plane.delete(namespace, item)
        assert plane.get(namespace, config_map(item["metadata"]["name"])) == {}
