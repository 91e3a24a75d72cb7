"""Modules under the chart's own rights, and a tenant who has only the role `instances`."""

import json

import pytest

from harness import BINARY, ControlPlane, manifest, provider, provider_config, secret, secret_values, wait
from harness.chart import ACCOUNT, can, install_chart, pod
from harness.process import run

PETS = "pets.random.tfbridge.dev"
HERDS = "herds.modules.tfbridge.dev"
RECORDS = "app.kubernetes.io/managed-by=tfbridge"
TEXT = """
variable "names" { type = set(string) }
variable "brand" {
  type      = string
  sensitive = true
}
resource "random_pet" "animal" {
  for_each = var.names
  prefix   = each.key
  keepers  = { brand = var.brand }
}
resource "terraform_data" "size" { input = length(var.names) }
output "ids" { value = join(" ", [for pet in random_pet.animal : pet.id]) }
"""
MODULE = {
    "apiVersion": "tfbridge.dev/v1alpha1",
    "kind": "Module",
    "metadata": {"name": "herd"},
    "spec": {"files": {"main.tf": TEXT}},
}
VALUES = {
    "image": {"repository": "localhost/tfbridge"},
    "providers": {"random": {"spec": provider("random")["spec"]}, "terraform": {}, "tls": {"children": False}},
    "modules": {"userResources": ["herds"]},
    "watchNamespaces": ["farm"],
}


def herd(*names):
    spec = {
        "variables": {"names": names, "brand": "lazy-k"},
        "writeSecret": {"name": "herd", "keys": {"ids": "self.ids"}},
    }
    return {"apiVersion": "modules.tfbridge.dev/v1alpha1", "kind": "Herd", "metadata": {"name": "main"}, "spec": spec}


@pytest.fixture(scope="module")
def plane():
    """Its own, since it checks the right to set an owner reference, as OpenShift does."""
    with ControlPlane("--enable-admission-plugins=OwnerReferencesPermissionEnforcement") as running:
        running.namespace("tfbridge")
        running.namespace("farm")
        install_chart(running, VALUES)
        running.kubectl("create", "serviceaccount", "tenant", "-n", "farm")
        binding = "--clusterrole=tfbridge:tfbridge:instances", "--serviceaccount=farm:tenant"
        running.kubectl("create", "rolebinding", "tenant", *binding, "-n", "farm")
        yield running


@pytest.fixture(scope="module")
def running(binary, plane):
    with pod(plane) as started:
        plane.apply(None, MODULE)
        plane.settled(None, MODULE)
        yield started


def test_a_tenant_creates_approves_and_deletes_with_that_role_alone(plane, running):
    tenant = "--as=system:serviceaccount:farm:tenant", "--namespace=farm"

    def pets():
        return plane.items("farm", "random.tfbridge.dev/v1alpha1", "Pet")

    def secrets():
        return plane.items("farm", "v1", "Secret")

    plane.get("farm", herd())
    plane.kubectl("apply", *tenant, "--filename=-", input=json.dumps(herd("a", "b")))
    assert plane.settled("farm", herd())["status"]["resources"] == {"total": 3, "ready": 3}
    assert len(secret_values(plane.get("farm", secret("herd")))["ids"].split()) == 2
    assert len(secrets()) == 3, "each pet has one for its secret value"

    plane.kubectl("apply", *tenant, "--filename=-", input=json.dumps(herd("a")))
    plan = plane.settled("farm", herd(), "ApprovalRequired")["status"]["plan"]
    assert [(it["address"], it["action"]) for it in plan["resources"]] == [('random_pet.animal["b"]', "Delete")]
    assert len(pets()) == 2
    kubeconfig = plane.account_kubeconfig("farm", "tenant")
    run(BINARY, "approve", "Herd/main", plan["id"], "--yes", "-n", "farm", "--kubeconfig", kubeconfig)
    plane.settled("farm", herd())
    [pet] = pets()
    assert len(secrets()) == 2

    # The controller puts back a deleted child, which has first to lose its finalizers.
    plane.delete("farm", pet, wait=False)
    again = plane.until("farm", pet, "be put back", lambda found: found["metadata"]["uid"] != pet["metadata"]["uid"])
    assert plane.settled("farm", again)["status"]["id"] == pet["status"]["id"]

    plane.until(None, MODULE, "be held", lambda found: found["metadata"]["finalizers"] and found["status"]["instances"])
    plane.kubectl("delete", *tenant, f"{HERDS}/main", "--timeout=90s")
    assert pets() == [] and plane.records("farm") == []
    wait("the Secrets to go", lambda: not secrets())
    plane.until(None, MODULE, "be released", lambda found: not found["metadata"].get("finalizers"))
    assert "forbidden" not in running.output().lower()


def test_the_tenant_has_no_other_rights(plane):
    tenant = "system:serviceaccount:farm:tenant"
    assert can(plane, tenant, "patch", HERDS, "farm")
    assert not can(plane, tenant, "patch", HERDS, "default")
    for resource in [f"{HERDS}/status", "others.modules.tfbridge.dev", "modules.tfbridge.dev", PETS, "secrets"]:
        for verb in ["get", "create", "patch", "delete"]:
            assert not can(plane, tenant, verb, resource, "farm"), (verb, resource)


def test_the_built_in_roles_gain_the_listed_kinds(plane):
    for role in ["view", "edit"]:
        plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}", "-n", "farm")
    wait("the roles to be aggregated", lambda: can(plane, "view", "list", HERDS, "farm"))
    wait("the roles to be aggregated", lambda: can(plane, "edit", "create", HERDS, "farm"))
    assert not can(plane, "view", "patch", HERDS, "farm")


def test_the_controller_creates_and_deletes_only_children(plane, running):
    for resource, namespace in [
        (HERDS, "farm"),
        ("modules.tfbridge.dev", ""),
        ("privatekeys.tls.tfbridge.dev", "farm"),
        (PETS, "default"),
    ]:
        for verb in ["create", "update", "delete"]:
            assert not can(plane, ACCOUNT, verb, resource, namespace), (verb, resource)

    controller = f"--as={ACCOUNT}", "--namespace=farm", "--dry-run=server", "--filename=-"
    config = provider_config("random", name="other")
    config["metadata"]["labels"] = {"tfbridge.dev/instance": "main"}
    for item, refusal in [(manifest("random", "Pet", "own"), "only the children"), (config, "a provider config")]:
        with pytest.raises(AssertionError, match=refusal):
            plane.kubectl("create", *controller, input=json.dumps(item))
        plane.apply("farm", item)
        with pytest.raises(AssertionError, match=refusal):
            plane.kubectl("delete", *controller, input=json.dumps(item))
        plane.delete("farm", item)


def test_an_instance_finds_its_children_again_from_the_records_alone(binary):
    """As after a restore, where only the records and the manifests that people wrote come back."""

    def run_once(records):
        with ControlPlane() as plane:
            plane.namespace("tfbridge")
            plane.namespace("farm")
            if records:
                plane.kubectl("create", "--filename=-", input=records)
            install_chart(plane, VALUES)
            with pod(plane):
                plane.apply("farm", MODULE, herd("a", "b"))
                outputs = plane.settled("farm", herd())["status"]["outputs"]
            return outputs, plane.kubectl("get", "secrets", "-n", "tfbridge", "-l", RECORDS, "-o", "json")

    outputs, records = run_once(None)
    assert run_once(records)[0] == outputs
