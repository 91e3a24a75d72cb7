"""Modules, and the ways to refactor them. OpenTofu is the judge."""

import json
import shutil

import pytest

from harness.terraform import exported, ids, judged, outputs, planned, succeed, write

PETS = """
    variable "names" { default = ["a"] }
    variable "suffix" { default = "" }
    resource "random_pet" "this" {
      for_each = toset(var.names)
      prefix   = "${each.key}${var.suffix}"
      length   = 4
    }
    output "prefixes" { value = { for name, pet in random_pet.this : name => pet.prefix } }
"""
PET = 'resource "random_pet" "%s" {\n length = 4\n %s\n}\n'


def call(name, rest=""):
    return f'module "{name}" {{\n source = "./pets"\n {rest}\n}}\n'


def moved(source, target):
    return f"moved {{\n from = {source}\n to = {target}\n}}\n"


def test_nested_and_repeated_modules_are_opentofus_and_state_goes_both_ways(local, tofu):
    main = """
        module "site" {
          source   = "./site"
          for_each = { north = 2, south = 0 }
          size     = each.value
        }
        module "left" {
          source = "./pets"
          suffix = module.right.prefixes.a
        }
        module "right" { source = "./pets" }
        output "all" { value = [module.site, module.left] }
    """
    site = """
        variable "size" { type = number }
        module "rack" {
          source = "../pets"
          count  = var.size
          names  = ["x", "y${count.index}"]
        }
        output "racks" { value = [path.module, module.rack[*].prefixes] }
    """
    write({"main.tf": main, "site/main.tf": site, "pets/main.tf": PETS}, local, tofu)
    assert outputs(local) == judged(tofu)
    theirs = (tofu.folder / "terraform.tfstate").read_text()
    assert ids(exported(local)).keys() == ids(json.loads(theirs)).keys()
    tofu.write("terraform.tfstate", json.dumps(exported(local)))
    assert {tuple(change["actions"]) for change in tofu.plan().values()} == {("no-op",)}

    shutil.rmtree(local.state)
    tried = local.call("plan", ".", "--from-state", "-", "--detailed-exitcode", input=theirs)
    assert tried.returncode == 0, tried
    assert not local.state.exists()
    converted = local.call("convert", ".", "--from-state", "-", input=theirs)
    assert ids(exported(local)) == ids(json.loads(theirs))
    assert local.call("plan", "-", "--detailed-exitcode", input=converted.stdout).returncode == 0


def test_addresses_that_look_alike_are_different_objects(local):
    local.write("main.tf", PET % ("web", 'for_each = toset(["a", "A"])') + PET % ("web_a", "") + PET % ("Web_A", ""))
    succeed(local, "apply")
    before = ids(exported(local))
    assert len(set(before.values())) == 4
    local.write("main.tf", PET % ("web_a", ""))
    succeed(local, "apply", "--prune")
    assert ids(exported(local)) == {"random_pet.web_a": before["random_pet.web_a"]}


IN_MODULE = 'module.m.random_pet.this["a"]'
MOVES = {
    "a chain": (
        PET % ("a", ""),
        PET % ("c", "") + moved("random_pet.b", "random_pet.c") + moved("random_pet.a", "random_pet.b"),
    ),
    "count comes": (PET % ("a", ""), PET % ("a", "count = 1")),
    "count goes": (PET % ("a", "count = 1"), PET % ("a", "")),
    "a key": (
        PET % ("a", "count = 1"),
        PET % ("a", "for_each = { k = 1 }") + moved("random_pet.a[0]", 'random_pet.a["k"]'),
    ),
    "into a module": (PET % ("a", 'prefix = "a"'), call("m") + moved("random_pet.a", IN_MODULE)),
    "out of a module": (call("m"), PET % ("a", 'prefix = "a"') + moved(IN_MODULE, "random_pet.a")),
    "a call": (call("m", "count = 1"), call("n", "count = 1") + moved("module.m", "module.n")),
    "count comes to a call": (call("m"), call("m", "count = 1")),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_is_shown_and_keeps_the_object(local, tofu, name):
    before, after = MOVES[name]
    write({"main.tf": before, "pets/main.tf": PETS}, local, tofu)
    succeed(local, "apply")
    [(source, pet)] = ids(exported(local)).items()
    tofu.write("terraform.tfstate", json.dumps(exported(local)))
    write({"main.tf": after}, local, tofu)
    tofu.call("get")
    [target] = ids(tofu.apply())
    [item] = succeed(local, "plan", "--prune")["items"]
    assert (item["movedFrom"], item["address"]) == (source, target)
    assert local.call("plan", ".", "--detailed-exitcode").returncode == 2
    assert ids(exported(local)) == {source: pet}
    succeed(local, "apply", "--prune")
    assert ids(exported(local)) == {target: pet}
    assert local.call("plan", ".", "--prune", "--detailed-exitcode").returncode == 0


RIVALS = {
    "an explicit move outranks the implied one": (
        PET % ("a", "count = 2"),
        PET % ("a", "") + moved("random_pet.a[1]", "random_pet.a"),
    ),
    "a chain stops before a taken address": (
        PET % ("a", "") + PET % ("b", ""),
        PET % ("c", "") + moved("random_pet.a", "random_pet.b") + moved("random_pet.b", "random_pet.c"),
    ),
}


@pytest.mark.parametrize("name", RIVALS)
def test_of_two_objects_the_same_one_survives(local, tofu, name):
    before, after = RIVALS[name]
    tofu.configure(before)
    local.write("main.tf", before)
    local.call("convert", ".", "--from-state", "-", input=json.dumps(tofu.apply()))
    write({"main.tf": after}, local, tofu)
    succeed(local, "apply", "--prune")
    assert ids(exported(local)) == ids(tofu.apply())


@pytest.mark.parametrize(
    ("second", "end"), [(("random_pet.b", "random_pet.c"), "to"), (("random_pet.a", "x.y"), "from")]
)
def test_ambiguous_moves_are_refused(local, second, end):
    local.write("main.tf", moved("random_pet.a", "random_pet.c") + moved(*second) + PET % ("c", ""))
    assert f"main.tf:5: ambiguous: the block at main.tf:1 has the same {end}" in local.call("plan", ".").stderr


@pytest.mark.parametrize("value", ['"key"', '"key-${random_pet.p.id}"', '["key", random_pet.p.id]'])
def test_an_ephemeral_output_cannot_be_stored(local, value):
    child = PET % ("p", "") + f'output "o" {{\n value = {value}\n ephemeral = true\n}}\n'
    write({"main.tf": call("m") + 'resource "terraform_data" "a" { input = module.m.o }', "pets/main.tf": child}, local)
    assert "an ephemeral value would be stored here" in local.call("plan", ".").stderr


def test_a_validation_that_fails_in_the_apply_stops_the_module(local):
    child = """
        variable "size" {
          validation {
            condition     = var.size == 2
            error_message = "not two"
          }
        }
        resource "terraform_data" "b" { input = var.size }
    """
    main = 'resource "terraform_data" "a" { input = 1 }\n' + call("m", "size = terraform_data.a.output")
    write({"main.tf": main, "pets/main.tf": child}, local)
    assert "module.m.var.size is not valid: not two" in local.call("apply", ".", "--yes").stderr
    assert list(ids(exported(local))) == ["terraform_data.a"]


def test_a_precondition_of_an_output_stops_its_readers(local):
    child = """
        resource "terraform_data" "a" { input = 1 }
        output "o" {
          value = "x"
          precondition {
            condition     = terraform_data.a.output == 2
            error_message = "not two"
          }
        }
    """
    write({"main.tf": call("m") + PET % ("b", "prefix = module.m.o"), "pets/main.tf": child}, local)
    assert "module.m.output.o fails: not two" in local.call("apply", ".", "--yes").stderr
    assert list(ids(exported(local))) == ["module.m.terraform_data.a"]


def test_a_new_block_at_a_moved_objects_first_address_is_a_new_object(local):
    local.write("main.tf", PET % ("a", ""))
    succeed(local, "apply")
    pet = ids(exported(local))["random_pet.a"]
    local.write("main.tf", PET % ("b", "") + moved("random_pet.a", "random_pet.b"))
    succeed(local, "apply")
    local.write("main.tf", PET % ("a", "") + PET % ("b", "") + moved("random_pet.a", "random_pet.b"))
    assert "random_pet.a is still declared" in local.call("plan", ".").stderr
    local.write("main.tf", PET % ("a", "") + PET % ("b", ""))
    succeed(local, "apply")
    after = ids(exported(local))
    assert after["random_pet.b"] == pet != after["random_pet.a"]


def test_a_move_to_another_type_survives_a_crash_between_its_writes(local):
    local.write("main.tf", 'resource "null_resource" "old" { triggers = { a = "b" } }')
    succeed(local, "apply")
    made = ids(exported(local))["null_resource.old"]
    state = json.dumps(exported(local))
    backup = shutil.copytree(local.state, local.folder / ".backup")
    new = 'resource "terraform_data" "new" { triggers_replace = { a = "b" } }\n'
    local.write("main.tf", new + moved("null_resource.old", "terraform_data.new"))
    [item] = json.loads(local.call("plan", ".", "--from-state", "-", "-o", "json", input=state).stdout)["items"]
    assert (item["movedFrom"], item["status"]["plan"]["action"]) == ("null_resource.old", "None")
    for _ in range(2):
        succeed(local, "apply", "--prune")
        assert ids(exported(local)) == {"terraform_data.new": made}
        # The new record is written, and the old one is not yet removed.
        shutil.copytree(backup, local.state, dirs_exist_ok=True)


@pytest.mark.parametrize(("lifecycle", "stays"), [("false", True), ("true", False)])
def test_removed_forgets_or_destroys(local, lifecycle, stays):
    file = 'resource "local_file" "f" {\n filename = "f.txt"\n content = "x"\n}\n'
    write({"main.tf": call("m"), "pets/main.tf": file}, local)
    succeed(local, "apply")
    local.write("main.tf", f"removed {{\n from = module.m\n lifecycle {{ destroy = {lifecycle} }}\n}}\n")
    succeed(local, "apply")
    assert json.loads(local.call("state", "list", "-o", "json").stdout)["items"] == []
    assert (local.folder / "f.txt").exists() == stays


def test_of_two_removed_blocks_the_one_that_spares_wins_and_convert_waits_for_it(local):
    file = 'resource "local_file" "f" {\n filename = "f.txt"\n content = "x"\n}\n'
    write({"main.tf": call("m"), "pets/main.tf": file}, local)
    succeed(local, "apply")
    removed = "removed {\n from = %s\n lifecycle { destroy = %s }\n}\n"
    local.write("main.tf", removed % ("module.m", "true") + removed % ("module.m.local_file.f", "false"))
    assert "module.m.local_file.f is yet to be forgotten" in local.call("convert", ".").stderr
    succeed(local, "apply")
    assert (local.folder / "f.txt").exists()


@pytest.mark.parametrize("link", ["depends_on = [random_pet.none]", "depends_on = [module.m]", "prefix = module.m.o"])
def test_order_passes_through_what_has_no_instances(local, link):
    after = "depends_on = [random_pet.first]"
    main = PET % ("first", "") + PET % ("none", f"count = 0\n{after}") + call("m", after) + PET % ("last", link)
    write({"main.tf": main, "pets/main.tf": 'output "o" { value = "x" }'}, local)
    succeed(local, "apply")
    [last] = [it["instances"][0] for it in exported(local)["resources"] if it["name"] == "last"]
    assert last["dependencies"] == ["random_pet.first"]


def test_prevent_destroy_goes_by_the_address(local):
    guarded = PET % ("db", "lifecycle { prevent_destroy = true }")
    write({"main.tf": call("m", "count = 2") + PET % ("db", ""), "pets/main.tf": guarded}, local)
    succeed(local, "apply")
    local.write("main.tf", call("m", "count = 1"))
    refused = local.call("apply", ".", "--yes", "--prune")
    assert (refused.returncode, refused.stderr.count("has prevent_destroy")) == (1, 1)
    local.write("main.tf", call("m", "count = 2"))
    assert planned(succeed(local, "plan", "--prune"))["random_pet.db"] == "Delete"


def test_a_module_gets_the_provider_config_that_is_passed(local):
    child = """
        terraform {
          required_providers {
            random = { source = "hashicorp/random", configuration_aliases = [random.far] }
          }
          provider_meta "random" { user_agent = ["x"] }
        }
    """
    child += PET % ("far", "provider = random.far") + PET % ("near", "")
    main = 'provider "random" { alias = "west" }\n'
    write({"main.tf": main + call("m", "providers = { random.far = random.west }"), "pets/main.tf": child}, local)
    succeed(local, "apply")
    providers = {it["name"]: it["provider"].rpartition("]")[2] for it in exported(local)["resources"]}
    assert providers == {"far": ".west", "near": ""}
    local.write("main.tf", main + call("m"))
    assert "no provider block of random has the alias far" in local.call("plan", ".").stderr
    local.write("pets/own.tf", 'provider "random" { alias = "far" }')
    succeed(local, "validate")


def test_repeated_modules_are_refused_past_the_limit(local):
    child = "".join(PET % (f"p{n}", "") for n in range(6))
    write({"main.tf": call("m", "count = 10000"), "pets/main.tf": child}, local)
    assert "more than the limit of 50000 instances" in local.call("plan", ".").stderr
