"""Modules in a cluster: their kinds, their revisions and what they may not do."""

import json
import time

import pytest

from fake_provider.fixtures import shared_fake
from fake_provider.tenant import TREE
from harness import PLUGINS, Bridge, condition, errors, manifest, message, provider, wait
from harness.modules import instance
from harness.process import children
from harness.registry import Registry, archive

WORD = 'variable "a" { default = "" }\noutput "word" { value = "${file("${path.module}/word.txt")}${var.a}" }'

fake = shared_fake()


@pytest.fixture(scope="module")
def registry():
    with Registry() as server:
        server.pages["/.well-known/terraform.json"] = {"modules.v1": "/v1/modules/"}
        yield server


@pytest.fixture(scope="module")
def bridge(binary, plane, fake, registry):
    with Bridge(plane, [fake.plugins, *PLUGINS]) as running:
        running.env |= registry.env | {"TFBRIDGE_ALLOW_MODULE": f"{registry.host}/acme/*"}
        running.flags[-1] = str(running.folder / "cache")
        running.start()
        plane.install(provider("fake", "1.0.0"), "ProviderConfig")
        yield running


def publish(registry, name, version, word):
    folder = f"/v1/modules/{name}/any"
    known = registry.pages.setdefault(f"{folder}/versions", {"modules": [{"versions": []}]})
    known["modules"][0]["versions"].append({"version": version})
    registry.pages[f"{folder}/{version}/download"] = {"location": f"/files/{name}-{version}.zip"}
    registry.pages[f"/files/{name}-{version}.zip"] = archive({"main.tf": WORD.encode(), "word.txt": word.encode()})
    return f"{registry.host}/{name}/any"


def refused(tenant, reason, text=TREE, **spec):
    tenant.plane.apply(None, offered := tenant.module(text, **spec))
    return tenant.plane.settled(None, offered, reason)["status"]


def revisions(plane, offered):
    owners = (it["metadata"]["annotations"]["tfbridge.dev/owner"] for it in plane.records("default"))
    return {owner.rpartition(".")[2] for owner in owners if f"/{offered['metadata']['name']}." in owner}


def test_the_crd_has_the_exposed_variables_and_requires_nothing(tenant):
    text = TREE + 'variable "o" { type = map(object({ n = number, b = optional(bool) })) }'
    offered = tenant.offer(text, variables={"value": "v"})
    name = f"{offered['status']['kind'].lower()}s.modules.tfbridge.dev"
    crds = tenant.plane.items(None, "apiextensions.k8s.io/v1", "CustomResourceDefinition")
    [crd] = (
        it for it in crds if it["metadata"].get("labels", {}).get("tfbridge.dev/module") == offered["metadata"]["name"]
    )
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    variables = schema["spec"]["properties"]["variables"]["properties"]
    assert (crd["metadata"]["name"], set(variables)) == (name, {"name", "leaves", "o"})
    assert variables["name"]["description"] == "Of the root. Required."
    assert variables["o"]["additionalProperties"]["properties"]["n"]["type"] == "number"
    assert set(schema["status"]["properties"]["outputs"]["properties"]) == {"root", "leaves"}
    assert '"required"' not in json.dumps(schema["spec"]) and '"default"' not in json.dumps(schema["spec"])


@pytest.mark.parametrize(
    ("text", "spec", "said"),
    [
        ("resource {", {}, "main.tf:1"),
        ('provider "fake" {}', {}, "no provider block"),
        ('module "m" { source = "./m" }', {"files": {"m/main.tf": 'provider "fake" { label = "x" }'}}, "m/main.tf:1"),
        ('module "m" { source = "../m" }', {}, "no folder"),
        ('data "terraform_remote_state" "s" { backend = "local" }', {}, "no remote state"),
        (TREE, {"files": {"../x.tf": ""}}, "spec.files"),
        (TREE, {"variables": {"valeu": 1}}, "did you mean value?"),
        (TREE, {"variables": {"leaves": "a"}}, "spec.variables.leaves"),
        (TREE, {"expose": ["leaves"]}, "name has no default"),
        (TREE, {"providers": {"faek": {}}}, "did you mean fake?"),
        (TREE, {"kind": "lower"}, "spec.kind"),
        (None, {"source": "./here"}, "spec.files"),
        (None, {}, "either source or files"),
    ],
)
def test_a_module_that_does_not_load_says_why(tenant, text, spec, said):
    status = refused(tenant, "InvalidSpec", text, **spec)
    assert (said in message(status), condition(status, "Ready")[0]) == (True, "False"), status


def test_a_module_takes_the_providers_that_the_operator_has(tenant):
    required = 'terraform {\n required_providers {\n fake = { version = ">= 2" }\n }\n}\n'
    assert "needs hashicorp/fake >= 2" in message(refused(tenant, "ProviderUnavailable", required + TREE))
    assert "Provider/time does not exist" in message(
        refused(tenant, "ProviderUnavailable", 'resource "time_static" "t" {}')
    )
    tenant.plane.apply(None, provider("time"))
    tenant.settle(instance(tenant.plane.settled(None, tenant.module())))
    status = tenant.settle(manifest("time", "Static", "raw"), "InvalidSpec")
    assert errors(status)[0]["reason"] == "NotAllowed"


def test_a_kind_has_one_module_and_does_not_change_under_its_instances(tenant):
    first = tenant.offer('output "a" { value = 1 }')
    tenant.settle(main := instance(first))
    kind = first["status"]["kind"]
    assert f"Module/{first['metadata']['name']}" in message(refused(tenant, "Conflict", suffix="b", kind=kind))
    assert refused(tenant, "Conflict", 'output "a" { value = 2 }', kind=f"{kind}X")["kind"] == kind
    assert tenant.status(main)["outputs"] == {"a": 1}


def test_the_last_good_revision_serves_and_a_new_variable_stops_only_those_without_it(tenant):
    first = tenant.offer('variable "a" { default = 1 }\noutput "a" { value = var.a }')
    broken = refused(tenant, "InvalidSpec", "resource {")
    assert (broken["revision"], condition(broken, "Ready")[0]) == (first["status"]["revision"], "True")
    given, bare = instance(first, {"a": 2}, "given"), instance(first, name="bare")
    assert [tenant.settle(it)["outputs"]["a"] for it in (given, bare)] == [2, 1]
    tenant.offer('variable "a" {}\noutput "a" { value = var.a * 2 }')
    tenant.plane.until(tenant.namespace, given, "follow", lambda it: it["status"]["outputs"] == {"a": 4})
    stopped = tenant.status(bare, "InvalidSpec")
    assert (stopped["revision"], stopped["outputs"]) == (first["status"]["revision"], {"a": 1})


def test_a_revision_is_kept_while_it_is_used(tenant):
    plane, first = tenant.plane, tenant.offer('output "n" { value = 0 }')
    tenant.settle(pinned := instance(first, revision=first["status"]["revision"]))
    later = [tenant.offer(f'output "n" {{ value = {n} }}')["status"]["revision"] for n in range(1, 7)]
    wait("the spare ones alone", lambda: revisions(plane, first) == {first["status"]["revision"], *later[1:]})
    plane.delete(tenant.namespace, pinned)
    wait("the unused one to go", lambda: revisions(plane, first) == set(later[1:]))
    plane.delete(None, first)
    wait("all to go", lambda: not revisions(plane, first))


def test_a_source_needs_an_allowance_also_in_a_module_block(tenant, registry):
    source = publish(registry, "other/words", "1.0.0", "one")
    for text, spec in ((None, {"source": source}), (f'module "m" {{ source = "{source}" }}', {})):
        assert "--allow-module" in message(refused(tenant, "ReadFailed", text, **spec))
    assert registry.hits("other/words") == 0


def test_a_revision_keeps_its_pins_and_needs_no_network_after_a_restart(tenant, registry, bridge):
    source = publish(registry, "acme/words", "1.0.0", "one")
    offered = tenant.offer(None, source=source, version="~> 1.0")
    [package] = offered["status"]["packages"]
    assert (package["version"], package["digest"][:7]) == ("1.0.0", "sha256:")
    publish(registry, "acme/words", "1.1.0", "two")
    asked = len(registry.requests)
    bridge.flags[-1] = str(bridge.folder / "empty")
    bridge.restart_sidecar()
    bridge.restart_controller()
    main = instance(offered)
    assert tenant.settle(main)["outputs"] == {"word": "one"}
    tenant.offer(None, source=source, version="~> 1.0", variables={"a": "!"})
    tenant.plane.until(tenant.namespace, main, "follow", lambda it: it["status"]["outputs"] == {"word": "one!"})
    assert len(registry.requests) == asked
    tenant.offer(f'module "m" {{\n source = "{source}"\n}}\noutput "word" {{ value = module.m.word }}')
    tenant.plane.until(tenant.namespace, main, "follow", lambda it: it["status"]["outputs"] == {"word": "two"})


def test_a_module_sees_no_file_and_no_variable_of_the_machine(tenant, bridge):
    canary = bridge.write("canary", "canary-0815")
    files = {"terraform.tfvars": 'path = "terraform.tfvars"'}
    offered = tenant.offer(
        'variable "path" { default = "main.tf" }\noutput "text" { value = file(var.path) }', files=files
    )
    assert tenant.settle(instance(offered))["outputs"]["text"].startswith("variable")
    for path in (str(canary), f"../..{canary}", "~/x"):
        status = tenant.settle(instance(offered, {"path": path}), "InvalidSpec")
        assert "package" in message(status) and "canary-0815" not in json.dumps(status)


def test_too_many_resources_are_refused(tenant):
    offered = tenant.offer('resource "terraform_data" "d" { count = 1001 }')
    assert "limit of 1000" in message(tenant.settle(instance(offered), "InvalidSpec"))


def test_the_process_that_runs_a_modules_functions_outlasts_one_that_only_validates(tenant, bridge):
    tenant.plane.install(provider("time"), "ProviderConfig")
    text = """
    terraform {
      required_providers { time = { source = "hashicorp/time" } }
    }
    variable "at" { type = string }
    output "day" { value = provider::time::rfc3339_parse(var.at).weekday_name }
    """
    status = tenant.settle(instance(tenant.offer(text), {"at": "2020-02-29T00:00:00Z"}))
    assert status["outputs"] == {"day": "Saturday"}
    before = children(bridge.sidecar.pid, "terraform-provider-time")
    time.sleep(7)
    assert set(before) & set(children(bridge.sidecar.pid, "terraform-provider-time"))
