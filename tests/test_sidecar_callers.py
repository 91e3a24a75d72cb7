"""What a newcomer's controller meets: needs that it has not sent, and objects that are being deleted."""

import json
import os
import sys

import pytest

from harness import Bridge, stubs
from harness.caller import Caller
from harness.lab import ROOT
from harness.objects import annotated, config_map, errors, manifest, message, provider, provider_config, reason, secret
from harness.process import run

pb, _ = stubs.load("tfbridge/v1/bridge")
SHARED = manifest("random", "ClusterProviderConfig", "shared", namespaceSelector={"matchLabels": {"tier": "app"}})
USES_SHARED = {"providerConfigRef": {"kind": "ClusterProviderConfig", "name": "shared"}}
READS_SITE = {"inputs": {"site": {"configMap": {"name": "site"}}}, "expressions": {"prefix": "site.prefix"}}


def namespace(tier):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"tier": tier}}}


def leaving(item):
    return item | {"metadata": item["metadata"] | {"deletionTimestamp": "2020-01-01T00:00:00Z"}}


def status(response):
    return json.loads(response.status)


def refused_fields(found):
    return [problem["field"] for problem in errors(found)]


@pytest.fixture(scope="module")
def sidecar(binary):
    with Bridge() as bridge:
        bridge.start_sidecar()
        yield bridge


@pytest.fixture
def caller(sidecar):
    return Caller(sidecar.address, provider("random"), provider("local"))


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "made"
    return path, manifest("local", "File", "made", {"filename": str(path), "content": "one"})


@pytest.mark.parametrize(
    ("spec", "sent", "missing"),
    [
        (READS_SITE, [], "ConfigMap/site"),
        ({"inputs": {"other": {"resource": {"kind": "Pet", "name": "other"}}}}, [], "Pet/other"),
        (USES_SHARED, [], "ClusterProviderConfig/shared"),
        (USES_SHARED, [SHARED], "Namespace/default"),
    ],
)
def test_a_need_that_was_not_sent_gives_no_long_wait_unless_the_caller_watches_it(caller, spec, sent, missing):
    related = [pb.RelatedObject(object=json.dumps(item)) for item in (provider("random"), *sent)]
    request = pb.ResourceRequest(manifest=json.dumps(manifest("random", "Pet", "early", **spec)), related=related)
    response = caller.api.Apply(request)
    assert (response.next, reason(status(response))) == (pb.NEXT_RETRY, "WaitingForDependency")
    assert missing in message(status(response))
    assert missing in [f"{need.kind}/{need.name}" for need in response.needs]
    request.watches_needs = True
    assert caller.api.Apply(request).next == pb.NEXT_WAIT


def test_the_labels_of_the_namespace_decide(caller):
    item = manifest("random", "Pet", "tenant", **USES_SHARED)
    assert refused_fields(caller.run("Apply", item, SHARED, namespace("other"))) == ["spec.providerConfigRef"]
    assert reason(caller.run("Apply", item, SHARED, namespace("app"))) == "UpToDate"


def test_the_example_client_follows_needs_as_they_grow(sidecar):
    config = SHARED | {"spec": SHARED["spec"] | {"inputs": {"key": {"secret": {"name": "key", "namespace": "admin"}}}}}
    key = secret("key", token="hunter2") | {"metadata": {"name": "key", "namespace": "admin"}}
    pet = manifest("random", "Pet", "asks", **USES_SHARED, **READS_SITE)
    items = pet, provider("random"), config, provider_config("tls"), namespace("app"), config_map("site", prefix="shop")
    files = [sidecar.write(f"{number}.json", json.dumps(item)) for number, item in enumerate((*items, key))]

    def client(*given):
        flags = "--record", sidecar.folder / "asks.record", "--bridge", sidecar.address
        env = os.environ | {"PYTHONPATH": str(ROOT / "proto")}
        script = ROOT / "examples/sidecar-client/client.py"
        result = run(sys.executable, script, "apply", *given, *flags, env=env, check=False)
        return result.returncode, json.loads(result.stdout)

    code, waiting = client(*files[:-1])
    assert code == 1 and "Secret/key" in message(waiting)
    code, created = client(*files)
    assert code == 0 and created["id"].startswith("shop-")


def test_go_package_is_set():
    assert pb.DESCRIPTOR.GetOptions().go_package == "tfbridge.dev/api/tfbridge/v1;tfbridgev1"


def test_a_plan_of_a_deletion_changes_nothing_and_its_id_approves_the_deletion(caller, tmp_path):
    path = tmp_path / "made"
    fields = {"filename": str(path), "content": "hunter2"}
    item = manifest("local", "SensitiveFile", "made", fields, lifecycle={"mode": "Approve"})
    caller.run("Apply", annotated(item, "approve", caller.run("Apply", item)["plan"]["id"]))
    planned = caller.step("PlanDelete", item)
    plan = status(planned)["plan"]
    assert (plan["action"], planned.record_change, planned.operation) == ("Delete", pb.RECORD_CHANGE_KEEP, "")
    assert b"hunter2" not in planned.SerializeToString()
    protected = status(caller.step("PlanDelete", annotated(item, "prevent-destroy")))
    assert "prevent-destroy" in refused_fields(protected)[0]
    assert caller.run("Delete", item)["plan"]["id"] == plan["id"] and path.exists()
    caller.run("Delete", annotated(item, "approve", plan["id"]))
    assert not path.exists()


@pytest.mark.parametrize("stage", ["new", "announced", "vanished"])
def test_apply_creates_nothing_for_an_object_that_is_being_deleted(caller, file, stage):
    path, item = file
    if stage == "announced":
        assert caller.step("Apply", item).next == pb.NEXT_CONTINUE
    if stage == "vanished":
        caller.run("Apply", item)
        path.unlink()
    for _ in range(2):
        assert refused_fields(caller.run("Apply", leaving(item))) == ["metadata.deletionTimestamp"]
    assert reason(caller.run("Delete", leaving(item))) == "Deleted"
    assert not path.exists()


def test_apply_neither_replaces_nor_adopts_for_an_object_that_is_being_deleted(caller, file):
    path, item = file
    item["spec"]["lifecycle"] = {"replace": "Auto"}
    caller.run("Apply", item)
    assert reason(caller.run("Apply", leaving(item))) == "UpToDate"
    item["spec"]["forProvider"]["content"] = "two"
    assert refused_fields(caller.run("Apply", leaving(item))) == ["metadata.deletionTimestamp"]
    assert path.read_text() == "one"
    seven = manifest("random", "Integer", "seven", {"min": 1, "max": 9}, import_={"id": "7,1,9"})
    assert caller.step("Apply", leaving(seven)).record_change == pb.RECORD_CHANGE_KEEP
