"""explain, crds, compat diff and import, where the files have Modules and instances."""

import json

import pytest
import yaml

from harness import OLD_PLUGINS, PLUGINS, VERSIONS, Local, manifest, provider, reads
from harness.modules import instance, module

CANARY = "canary-70c1d4"
TEXT = """
variable "name" {
  type        = string
  description = "What to call it."
}
variable "rules" {
  type    = list(object({ port = number, note = optional(string, "none") }))
  default = []
}
variable "token" {
  default   = "canary-70c1d4"
  sensitive = true
}
variable "size" { type = number }
resource "random_password" "it" { length = var.size }
resource "random_pet" "it" { prefix = var.name }
output "pet" {
  value       = random_pet.it.id
  description = "Its full name."
}
"""
KENNEL = module("dog-house", TEXT, variables={"size": 12})


@pytest.fixture
def explain(local):
    def run(subject, *flags, code=0):
        result = local.call("explain", subject, "-f", local.stack([KENNEL, module("broken", "{")]), *flags)
        assert (result.returncode, CANARY in result.stdout) == (code, False), result.stderr
        return json.loads(result.stdout) if "json" in flags else result.stdout + result.stderr

    return run


def test_explain_describes_the_kind(explain):
    text = explain("DogHouse")
    assert "name  <string>  required\n    What to call it." in text and "Its full name." in text
    assert "rules  <list(object)>\n    Default: []" in text and "size" not in text
    page = explain("dog-house", "--recursive", "-o", "json")
    assert (page["kind"], page["providers"], page["outputs"][0]["name"]) == ("DogHouse", ["random"], "pet")
    name, rules, token = page["variables"]
    assert (name["required"], rules["fields"][0]["default"], token["sensitive"]) == (True, "none", True)


def test_explain_describes_one_field(explain):
    for path in ("rules.port", "spec.variables.rules[0].port"):
        field = explain(f"DogHouse.{path}", "-o", "json")["field"]
        assert (field["name"], field["type"], field["required"]) == ("variables.rules.port", "number", True)
    assert "Its full name." in explain("DogHouse.status.outputs.pet")
    assert "did you mean rules?" in explain("DogHouse.rule", code=1)
    assert "does not expose" in explain("DogHouse.size", code=1)
    assert "they have Broken, DogHouse" in explain("Cattery", code=1)
    assert "syntax error" in explain("Broken", code=1)


def test_crds_prints_what_an_api_server_takes(local, plane):
    result = local.call("crds", "-f", local.stack([KENNEL]))
    assert [crd["spec"]["names"]["kind"] for crd in yaml.safe_load_all(result.stdout)] == ["Module", "DogHouse"]
    assert CANARY not in result.stdout
    plane.kubectl("apply", "--dry-run=server", "-f", local.write("crds.yaml", result.stdout))


def test_compat_diff_rehearses_the_children_and_the_readers(binary):
    main = instance(KENNEL, {"name": "rex"}, writeSecret={"name": "dog", "keys": {"pet": "self.pet"}})
    by_secret = {"inputs": {"it": {"secret": {"name": "dog"}}}, "expressions": {"keepers.pet": "it.pet"}}
    readers = [
        manifest("random", "Pet", "a", **reads(main, prefix="it.pet")),
        manifest("random", "Pet", "b", **by_secret),
    ]
    with Local([*PLUGINS, *OLD_PLUGINS]) as local:
        local.run("apply", [provider("random", "3.1.0"), KENNEL, main, *readers])
        assert local.last.returncode == 0, local.last.stderr
        result = local.call("compat", "diff", "random", "3.1.0", VERSIONS["random"], "stack.yaml", "-o", "json")
        assert result.returncode == 0, result.stdout + result.stderr
        found = [(it["kind"], it["verdict"], it["after"]["reason"]) for it in json.loads(result.stdout)["objects"]]
        assert sorted(found) == [(kind, "unchanged", "UpToDate") for kind in ("Password", "Pet", "Pet", "Pet")]


def test_import_takes_no_instance_for_a_resource(local):
    local.run("apply", [provider("random"), KENNEL, instance(KENNEL, {"name": "rex"})])
    result = local.call("import", "Integer", "--id", "5,1,9", "stack.yaml")
    assert yaml.safe_load(result.stdout)["kind"] == "Integer", result.stderr
    assert "has no kind DogHouse" in local.call("import", "DogHouse", "--id", "x", "stack.yaml").stderr
