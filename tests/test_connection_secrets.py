"""One Secret from an object and its inputs, with a type, labels and annotations."""

import json

import pytest

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.site import thing
from fake_provider.tenant import TREE
from harness import config_map, errors, message, provider_config, reason, secret, secret_values
from harness.modules import instance, module

CANARY = "canary-7c41d9"
OUT = secret("out")
INPUTS = {"login": {"secret": {"name": "login"}}, "site": {"configMap": {"name": "site"}}}
SOURCES = [secret("login", password=CANARY), config_map("site", host="h")]

fake = shared_fake()
bridge = shared_bridge()


def writer(name, offered=None, **wanted):
    """A Thing, or an instance of the Module, with the remote name `name`."""
    keys = {"url": f'"${{self.{"root" if offered else "id"}}}:${{login.password}}@${{site.host}}"'}
    spec = {"inputs": INPUTS, "writeSecret": {"name": "out", "keys": keys} | wanted}
    return instance(offered, {"name": name}, "db", **spec) if offered else thing("db", None, spec, name=name)


@pytest.mark.parametrize("is_instance", [False, True])
def test_the_secret_follows_its_inputs_and_shows_none_of_them(tenant, bridge, is_instance):
    plane, namespace, name = tenant.plane, tenant.namespace, tenant.named("db")
    plane.apply(namespace, *SOURCES)
    offered = tenant.offer() if is_instance else None
    shown = [tenant.settle(db := writer(name, offered, type="example.com/db", labels={"app": "shop"}))]
    found = plane.get(namespace, OUT)
    assert (found["type"], found["metadata"]["labels"]) == ("example.com/db", {"app": "shop"})
    assert secret_values(found) == {"url": f"{name}:{CANARY}@h"}
    plane.apply(namespace, secret("login", password=f"{CANARY}-2"))
    rotated = plane.until(namespace, OUT, "follow", lambda it: secret_values(it) == {"url": f"{name}:{CANARY}-2@h"})

    plane.delete(namespace, SOURCES[1])
    shown.append(tenant.status(db, "WaitingForDependency"))
    plane.apply(namespace, SOURCES[1])
    shown.append(tenant.settle(writer(name, offered, keys={"port": "tonumber(login.password)"}), "InvalidSpec"))
    assert errors(shown[-1])[0]["field"] == "spec.writeSecret.keys.port"
    assert plane.get(namespace, OUT) == rotated
    assert CANARY not in json.dumps([shown, plane.items(namespace, "v1", "Event")]) + bridge.output()


def test_only_its_own_labels_and_annotations_are_removed_and_put_back(tenant):
    plane, namespace, name = tenant.plane, tenant.namespace, tenant.named("db")
    plane.apply(namespace, *SOURCES)
    tenant.settle(writer(name, labels={"a": "1", "b": "2"}, annotations={"example.com/note": "n"}))
    plane.patch(namespace, OUT, {"metadata": {"labels": {"a": "x", "theirs": "t"}, "annotations": {"theirs": "t"}}})
    plane.until(namespace, OUT, "be mended", lambda it: it["metadata"]["labels"]["a"] == "1")
    tenant.settle(writer(name, labels={"b": "3"}))
    assert plane.get(namespace, OUT)["metadata"]["labels"] == {"b": "3", "theirs": "t"}
    tenant.settle(writer(name))
    metadata = plane.get(namespace, OUT)["metadata"]
    assert (metadata["labels"], metadata["annotations"]) == ({"theirs": "t"}, {"theirs": "t"})


def test_a_new_type_makes_the_secret_anew_unless_that_would_be_refused(tenant):
    plane, namespace, name = tenant.plane, tenant.namespace, tenant.named("db")
    config = provider_config("fake", name="inner", inputs={"s": {"secret": {"name": "out"}}})
    user = thing("user", None, {"providerConfigRef": {"name": "inner"}}, name=tenant.named("user"))
    plane.apply(namespace, *SOURCES, writer(name), config)
    tenant.settle(user)
    first = plane.until(namespace, OUT, "be in use", lambda it: it["metadata"]["finalizers"])
    status = tenant.settle(writer(name, type="kubernetes.io/tls"), "SecretNotWritten")
    assert "tls.crt" in message(status) and CANARY not in json.dumps(status)
    assert plane.get(namespace, OUT) == first

    tenant.settle(writer(name, type="kubernetes.io/basic-auth", keys={"password": "login.password"}))
    second = plane.until(namespace, OUT, "be in use again", lambda it: it["metadata"]["finalizers"])
    assert (second["type"], secret_values(second)) == ("kubernetes.io/basic-auth", {"password": CANARY})
    tenant.status(user)
    tenant.settle(writer(name))
    assert plane.get(namespace, OUT)["type"] == "Opaque"


@pytest.mark.parametrize("offered", [None, module("tree", TREE)], ids=["resource", "instance"])
def test_locally_its_readers_follow_the_inputs_and_can_be_deleted(site, offered):
    reading = {"inputs": {"s": {"secret": {"name": "out"}}}}
    config = provider_config("fake", name="inner", expressions={"label": "s.url"}, **reading)
    app = thing("app", None, reading | {"expressions": {"value": "s.url"}})
    rest = [*filter(None, [offered]), writer("db", offered, labels={"version": 2}), config, app]
    rest.append(thing("user", None, {"providerConfigRef": {"name": "inner"}}))
    for password in (CANARY, f"{CANARY}-2"):
        objects = [secret("login", password=password), SOURCES[1], *rest]
        result = site.local.call("apply", site.local.stack(objects), "--yes")
        assert result.returncode == 0 and CANARY not in result.stdout + result.stderr, result.stdout + result.stderr
        assert site.read("app")["value"] == f"db:{password}@h"
    assert reason(site.run("plan", objects)["app"]) == "UpToDate" and CANARY not in site.local.last.stdout
    site.run("destroy", objects)
    assert (site.local.last.returncode, site.remote(), site.fake.deleted()[-1]) == (0, set(), "db")


def test_a_replacement_lists_the_reader_of_a_secret_that_only_passes_its_value_on(site):
    def objects(name):
        passing = {"inputs": {"it": {"resource": {"kind": "Thing", "name": "source"}}}}
        passing["writeSecret"] = {"name": "out", "keys": {"id": "it.id"}}
        reading = {"inputs": {"s": {"secret": {"name": "out"}}}, "expressions": {"name": '"${s.id}-app"'}}
        return [thing("source", name=name), thing("middle", None, passing), thing("app", None, reading, name=None)]

    site.run("apply", objects("first"))
    plan = site.run("plan", objects("second"))["source"]["plan"]
    assert [reader["name"] for reader in plan["alsoReplaces"]] == ["app"]
