"""What a GitOps tool sees. Helm waits with the real kstatus, and `ControlPlane.settled` holds every other test to its rules."""

import json

import pytest

from fake_provider.fixtures import shared_bridge, shared_fake
from fake_provider.site import thing
from harness import PLUGINS, Bridge, Scratch, condition, kstatus, manifest, provider, provider_config, secret
from harness.chart import helm
from harness.modules import instance

fake = shared_fake()
bridge = shared_bridge(plugins=PLUGINS)


@pytest.fixture
def release(tenant):
    """Installs or upgrades a chart of these objects, and returns what Helm has against them."""
    with Scratch() as chart:
        chart.write("Chart.yaml", json.dumps({"apiVersion": "v2", "name": "it", "version": "1.0.0"}))

        def upgrade(*items, timeout="90s"):
            chart.write("templates/all.yaml", "".join(f"---\n{json.dumps(item)}\n" for item in items))
            flags = f"--kubeconfig={tenant.plane.kubeconfig}", f"--namespace={tenant.namespace}", f"--timeout={timeout}"
            result = helm("upgrade", "--install", "it", chart.folder, "--wait=watcher", *flags, check=False)
            return result.stderr if result.returncode else None

        yield upgrade


def test_helm_waits_for_the_cloud_and_not_for_a_resource_that_has_moved(tenant, release):
    offered = tenant.offer()

    def tree(**variables):
        return instance(offered, {"name": tenant.named("r"), **variables}, "main")

    old = thing("old", name=tenant.named("box"))
    assert release(old, tree()) is None and tenant.remote() == {"box", "r"}
    new = thing("new", None, {"movedFrom": {"name": "old"}}, name=tenant.named("box"))
    assert release(old, new, tree(leaves=["a"])) is None and tenant.remote() == {"box", "r", "r.a"}
    tenant.status(old, "Moved")

    early = thing("early", None, {"inputs": {"s": {"secret": {"name": "absent"}}}}, name=tenant.named("early"))
    refusal = release(old, new, tree(), early, timeout="5s")
    tenant.status(tree(), "ApprovalRequired")
    tenant.status(early, "WaitingForDependency")
    assert "/main" in refusal and "/early" in refusal and "/old" not in refusal and "/new" not in refusal


def test_no_kind_passes_for_healthy_before_its_first_status(plane, tenant):
    grant = {"apiVersion": "tfbridge.dev/v1alpha1", "kind": "InputGrant", "metadata": {"name": "it"}, "spec": {}}
    offered = tenant.offer()
    others = [
        provider("tls"),
        provider_config("fake"),
        manifest("fake", "ClusterProviderConfig", "it"),
        tenant.module(),
    ]
    for item in [thing("it"), instance(offered, {"name": "it"}, "main"), grant, *others]:
        collection = plane.path(tenant.namespace, item).rpartition("/")[0]
        made = plane.request("POST", f"{collection}?dryRun=All", item | {"metadata": {"name": "unseen"}})
        assert kstatus.verdict(made) == "InProgress", item["kind"]


def test_a_provider_config_shows_that_its_login_fails(plane, bridge, namespace, postgres):
    plane.install(provider("postgresql", resources=["postgresql_role"]), "Role", "ProviderConfig")
    config = postgres.provider_config()
    del config["spec"]["forProvider"]["password"]
    config["spec"] |= {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"password": "s.password"}}
    role = manifest("postgresql", "Role", "it", {"name": namespace})
    wrong, right = secret("login", password="canary-7d01c2"), secret("login", password=postgres.password)

    def shown(ready):
        return plane.until(namespace, config, f"be {ready}", lambda it: condition(it["status"], "Ready") == ready)[
            "status"
        ]

    plane.apply(namespace, wrong, config, role)
    failing = plane.until(namespace, config, "show it", lambda it: it["status"]["lastFailure"])["status"]
    failure = failing["lastFailure"]
    assert condition(failing, "Ready")[0] == "True", "a create may fail for its own spec"
    assert "password authentication failed" in failure["message"] and "canary" not in json.dumps(failing)
    assert (failure["object"]["kind"], failure["object"]["name"]) == ("Role", "it")
    assert failure["reason"] in plane.kubectl("get", "providerconfigs.postgresql.tfbridge.dev", "-n", namespace)
    plane.apply(namespace, right)
    plane.settled(namespace, role)
    plane.until(namespace, config, "forget it", lambda it: "lastFailure" not in it["status"])
    shown(("True", "Available"))

    # The fault of one resource is none of the config's.
    reserved = manifest("postgresql", "Role", "reserved", {"name": "pg_reserved"})
    plane.apply(namespace, reserved)
    found = plane.until(namespace, config, "show it", lambda it: it["status"]["lastFailure"])["status"]
    assert (found["lastFailure"]["object"]["name"], condition(found, "Ready")[0]) == ("reserved", "True")
    plane.delete(namespace, reserved)
    plane.until(namespace, config, "forget it", lambda it: "lastFailure" not in it["status"])

    plane.apply(namespace, wrong)
    assert shown(("False", "Failing"))["lastFailure"]["reason"] == "ReadFailed"


def test_a_shard_shows_its_failure_once_that_of_another_is_gone(plane, bridge, postgres):
    """It stops the bridge of the others, so it is their last."""
    plane.install(provider("postgresql", resources=["postgresql_role"]), "Role", "ClusterProviderConfig")
    bridge.controller.stop()
    settings = postgres.provider_config()["spec"]["forProvider"]
    config = manifest("postgresql", "ClusterProviderConfig", "shared", settings, namespaceSelector={})
    reference = {"kind": "ClusterProviderConfig", "name": "shared"}
    reserved = manifest("postgresql", "Role", "reserved", {"name": "pg_reserved"}, providerConfigRef=reference)
    spaces = {"a": plane.namespace(), "b": plane.namespace()}

    def shows(shard):
        plane.until(None, config, f"name {shard}", lambda it: it["status"]["lastFailure"]["shard"] == shard)

    with Bridge(plane) as a, Bridge(plane) as b:
        plane.apply(None, config)
        for shard, running in {"a": a, "b": b}.items():
            running.start_controller("--shard", shard, "--watch-namespace", spaces[shard], embedded=True)
            plane.apply(spaces[shard], reserved)
            shows(shard)
        plane.delete(spaces["b"], reserved)
        shows("a")
        plane.delete(spaces["a"], reserved)
        plane.until(None, config, "forget it", lambda it: "lastFailure" not in it["status"])
