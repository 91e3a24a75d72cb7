"""What Terraform files learn during a run: data sources, planned values, conditions and other states."""

import json
import re

import pytest

from harness.terraform import exported, ids, judged, outputs, planned, succeed, write

SECRET = "hunter2-Zq81-hunter2"


def test_shapes_come_from_data_and_from_planned_values(local, tofu):
    main = """
        data "local_file" "names" { filename = "names.txt" }
        resource "random_integer" "n" {
          min = 2
          max = 2
        }
        resource "terraform_data" "named" {
          for_each = toset(split(",", data.local_file.names.content))
          input    = each.key
        }
        resource "terraform_data" "counted" { count = random_integer.n.min }
        output "shape" { value = [[for it in terraform_data.named : it.output], length(terraform_data.counted)] }
    """
    write({"main.tf": main, "names.txt": "b,a"}, local, tofu)
    assert planned(succeed(local, "plan")).keys() == tofu.plan().keys()
    assert outputs(local) == judged(tofu)


def test_keys_known_after_apply_take_a_further_round_and_are_never_pruned(local):
    local.write("main.tf", """
        variable "size" { default = 2 }
        resource "terraform_data" "size" { input = var.size }
        resource "random_pet" "each" { count = terraform_data.size.output }
        output "made" { value = length(random_pet.each) }
    """)  # fmt: skip
    first = succeed(local, "plan")
    assert first["deferred"] == [{"address": "random_pet.each", "argument": "count"}]
    assert outputs(local) == {"made": 2}
    before = ids(exported(local))
    assert "Delete" not in planned(succeed(local, "plan", "--prune", "--var=size=3")).values()
    assert outputs(local, "--prune", "--var=size=3") == {"made": 3}
    assert before.items() < ids(exported(local)).items()
    succeed(local, "destroy", "--var=size=3")
    assert json.loads(local.call("state", "list", "-o", "json").stdout)["items"] == []


def test_a_data_source_waits_for_a_change_that_it_depends_on(local, tofu):
    main = """
        resource "local_file" "f" {
          filename = "f.txt"
          content  = "written"
        }
        data "local_file" "f" {
          filename   = "f.txt"
          depends_on = [local_file.f]
        }
        output "read" { value = data.local_file.f.content }
    """
    write({"main.tf": main}, local, tofu)
    assert outputs(local) == judged(tofu) == {"read": "written"}


def test_a_data_source_is_read_again_after_a_deletion_that_it_depends_on(local):
    local.write("main.tf", """
        variable "copies" { default = 2 }
        resource "local_file" "f" {
          count    = var.copies
          filename = "notes/${count.index}"
          content  = ""
        }
        data "local_command" "list" {
          command    = "ls"
          arguments  = ["notes"]
          depends_on = [local_file.f]
        }
        resource "terraform_data" "a" { input = data.local_command.list.stdout }
        output "listed" { value = terraform_data.a.output }
    """)  # fmt: skip
    assert outputs(local) == {"listed": "0\n1\n"}
    assert outputs(local, "--prune", "--var=copies=1") == {"listed": "0\n"}


def test_a_data_source_with_no_reader_is_read(local):
    local.write("main.tf", 'data "local_file" "f" { filename = "absent.txt" }')
    result = local.call("plan", ".")
    assert result.returncode == 1
    assert "main.tf:1: data.local_file.f: " in result.stderr


@pytest.mark.parametrize(("block", "made"), [("precondition", ["a"]), ("postcondition", ["a", "b"])])
def test_a_condition_that_fails_in_the_apply_stops_the_readers(local, block, made):
    local.write("main.tf", """
        resource "terraform_data" "a" { input = "no" }
        resource "terraform_data" "b" {
          lifecycle {
            BLOCK {
              condition     = terraform_data.a.output == "yes"
              error_message = "it said ${terraform_data.a.output}"
            }
          }
        }
        resource "terraform_data" "c" { input = terraform_data.b.id }
    """.replace("BLOCK", block))  # fmt: skip
    result = local.call("apply", ".", "--yes")
    assert result.returncode == 1
    assert "it said no (main.tf:6)" in result.stdout + result.stderr
    assert list(ids(exported(local))) == [f"terraform_data.{name}" for name in made]


def test_a_failed_check_is_a_warning_that_shows_no_secret(local):
    local.write("main.tf", """
        variable "key" { sensitive = true }
        check "length" {
          assert {
            condition     = length(var.key) > 99
            error_message = "${var.key} is short"
          }
        }
    """)  # fmt: skip
    result = local.call("apply", ".", "--yes", f"--var=key={SECRET}")
    assert (result.returncode, result.stderr.count("check.length fails")) == (0, 1)
    assert SECRET not in result.stdout + result.stderr


def test_a_backend_stops_a_run_that_has_no_records(local):
    local.write("main.tf", 'terraform {\n backend "s3" {}\n}\nresource "random_pet" "a" {}\n')
    del local.flags[-2:]
    succeed(local, "validate")
    succeed(local, "convert")
    stopped = local.call("apply", ".", "--yes")
    assert stopped.returncode == 1
    assert "main.tf:2: " in stopped.stderr and "--from-state" in stopped.stderr
    succeed(local, "apply", "--state", ".tfbridge")
    assert planned(succeed(local, "plan")) == {"random_pet.a": "None"}


def test_a_plan_from_a_state_lists_what_only_the_state_has(local, tofu):
    tofu.configure('resource "random_pet" "a" {}\nresource "random_pet" "b" {}\n')
    state = local.write("pulled.json", json.dumps(tofu.apply()))
    local.write("main.tf", 'resource "random_pet" "a" { length = 3 }')
    listing = succeed(local, "plan", "--from-state", str(state))
    assert planned(listing) == {"random_pet.a": "Replace"}
    assert listing["onlyInState"] == [{"address": "random_pet.b", "action": "delete"}]
    assert not local.state.exists()
    local.write("main.tf", 'resource "random_pet" "a" {}')
    for form in ("text", "markdown"):
        assert "Plan: 1 to delete, 1 unchanged." in local.call("plan", ".", "--from-state", state, "-o", form).stdout
    local.write("more.tf", 'resource "random_pet" "b" {\n count = 0\n lifecycle { prevent_destroy = true }\n}')
    assert "random_pet.b has prevent_destroy" in local.call("plan", ".", "--from-state", state).stderr


def test_remote_state_is_read_from_a_file(local, tofu):
    tofu.configure('output "zones" { value = toset(["b", "a"]) }')
    tofu.apply()
    theirs = tofu.folder / "terraform.tfstate"
    main = """
        data "terraform_remote_state" "net" {
          backend = "%s"
          config  = { path = "%s" }
        }
        output "zones" { value = [for key, zone in data.terraform_remote_state.net.outputs.zones : key] }
    """
    local.write("main.tf", main % ("local", theirs))
    assert outputs(local) == {"zones": ["a", "b"]}
    local.write("main.tf", main % ("s3", ""))
    assert "--remote-state net=FILE" in local.call("plan", ".").stderr
    assert outputs(local, f"--remote-state=net={theirs}") == {"zones": ["a", "b"]}
    given = [f"--remote-state={name}={theirs}" for name in ("data.terraform_remote_state.net", "nett")]
    assert re.findall(r"--remote-state (\S+) matches no", local.call("plan", ".", *given).stderr) == ["nett"]


def test_each_workspace_has_its_own_records(local):
    local.write("main.tf", 'resource "random_pet" "a" { prefix = terraform.workspace }')
    for flags in ([], ["--workspace=blue"]):
        succeed(local, "apply", "--prune", *flags)
    local.env["TF_WORKSPACE"] = "blue"
    assert 'has the workspace "blue" selected' in local.call("plan", ".").stderr
    assert ids(exported(local))["random_pet.a"].startswith("default-")
    assert ids(exported(local, "--workspace=blue"))["random_pet.a"].startswith("blue-")


def test_an_ephemeral_value_is_never_stored(local, moto):
    def configure(argument, **more):
        value = "${var.key}-${ephemeral.random_password.p.length}"
        parameter = {"name": "ephemeral-variable", "type": "SecureString", argument: value, **more}
        config = {
            "provider": {"aws": moto.terraform_settings()},
            "variable": {"key": {"ephemeral": True}},
            "ephemeral": {"random_password": {"p": {"length": 9}}},
            "resource": {"aws_ssm_parameter": {"p": parameter}},
        }
        local.write("main.tf.json", json.dumps(config))

    configure("value_wo", value_wo_version=1)
    succeed(local, "apply", f"--var=key={SECRET}")
    sent = moto.client("ssm").get_parameter(Name="ephemeral-variable", WithDecryption=True)["Parameter"]["Value"]
    assert sent == f"{SECRET}-9"
    stored = "".join(file.read_text() for file in local.state.rglob("*") if file.is_file())
    assert "ephemeral-variable" in stored and SECRET not in stored
    configure("value")
    assert "an ephemeral value would be stored here" in local.call("plan", ".", f"--var=key={SECRET}").stderr


@pytest.mark.parametrize(
    "value", ["templatestring(var.e, {})", "abspath(var.e)", "provider::terraform::encode_expr(var.e)"]
)
def test_no_function_makes_an_ephemeral_value_storable(local, value):
    providers = 'terraform {\n required_providers { terraform = { source = "terraform.io/builtin/terraform" } }\n}\n'
    main = f'variable "e" {{ ephemeral = true }}\nresource "terraform_data" "a" {{ input = {value} }}\n'
    local.write("main.tf", providers + main)
    assert "an ephemeral value would be stored here" in local.call("plan", ".", f"--var=e={SECRET}").stderr


def test_blocks_may_be_null_or_unlike_in_a_data_source_and_null_sets_no_argument(local, moto):
    local.write("aws.tf.json", json.dumps({"provider": {"aws": moto.terraform_settings()}}))
    local.write("main.tf", """
        data "aws_availability_zones" "all" {}
        resource "terraform_data" "zone" {
          input  = data.aws_availability_zones.all.names[0]
          output = null
        }
        data "aws_iam_policy_document" "d" {
          statement { actions = ["s3:*"] }
          statement {
            condition {
              test     = "Bool"
              variable = "aws:SecureTransport"
              values   = ["true"]
            }
          }
        }
        output "read" { value = [terraform_data.zone.output, data.aws_availability_zones.all.filter] }
        output "sizes" { value = [for it in data.aws_iam_policy_document.d.statement : length(it.condition)] }
    """)  # fmt: skip
    assert outputs(local) == {"read": ["us-east-1a", None], "sizes": [0, 1]}


def test_time_and_chance_are_known_only_in_the_apply(local):
    local.write("main.tf", """
        resource "terraform_data" "a" {
          count = 2
          input = [uuid(), timestamp()]
          lifecycle { ignore_changes = [input] }
        }
        output "drawn" { value = terraform_data.a[*].output[0] }
    """)  # fmt: skip
    plans = [[item["status"]["plan"] for item in succeed(local, "plan")["items"]] for _ in range(2)]
    assert plans[0] == plans[1]
    drawn = outputs(local)["drawn"]
    assert len(set(drawn)) == 2
    assert outputs(local)["drawn"] == drawn


def test_a_replacement_for_a_new_uuid_can_be_approved(local):
    local.write("main.tf", 'resource "terraform_data" "a" { triggers_replace = uuid() }')
    succeed(local, "apply")
    before = ids(exported(local))
    [waiting] = json.loads(local.call("apply", ".", "--yes", "-o", "json").stdout)["items"]
    succeed(local, "apply", "--approve", waiting["status"]["plan"]["id"])
    assert ids(exported(local)) != before


@pytest.mark.parametrize(
    ("added", "action"),
    [
        ('separator = "-"', "None"),
        ("prefix = null", "None"),
        ('prefix = "a"', "Replace"),
        ("lifecycle { ignore_changes = [keepers] }", "None"),
    ],
)
def test_a_whole_resource_triggers_only_when_it_changes(local, added, action):
    main = 'resource "random_pet" "t" {\n keepers = { a = 1 }\n %s\n}\n'
    main += 'resource "terraform_data" "r" {\n lifecycle { replace_triggered_by = [random_pet.t] }\n}\n'
    local.write("main.tf", main % "")
    succeed(local, "apply")
    local.write("main.tf", main % added)
    assert planned(succeed(local, "plan")) == {"random_pet.t": action, "terraform_data.r": action}


@pytest.mark.parametrize("part", ["", ".input"])
def test_a_trigger_fires_although_its_source_moves(local, part):
    main = 'resource "terraform_data" "NAME" { input = "NAME" }\n'
    main += f'resource "random_pet" "r" {{\n lifecycle {{ replace_triggered_by = [terraform_data.NAME{part}] }}\n}}\n'
    local.write("main.tf", main.replace("NAME", "a"))
    succeed(local, "apply")
    local.write("main.tf", main.replace("NAME", "b") + "moved {\n from = terraform_data.a\n to = terraform_data.b\n}")
    assert planned(succeed(local, "plan")) == {"terraform_data.b": "Update", "random_pet.r": "Replace"}


def test_the_rest_of_the_language_is_opentofus(local, tofu):
    main = """
        variable "on" { default = false }
        resource "terraform_data" "off" {
          lifecycle { enabled = var.on }
          provisioner "local-exec" { command = "false" }
        }
        resource "terraform_data" "a" { input = "base" }
        resource "terraform_data" "set" { input = toset(["y", "x"]) }
        resource "terraform_data" "each" { for_each = terraform_data.set.input }
        output "all" {
          value = [
            { for key, item in terraform_data.set.output : key => item }, keys(terraform_data.each),
            terraform_data.off, resource.terraform_data.a.output, local.from, { a = 1, a = 2 },
            fileset(path.module, "notes/**/*.{txt,md}"), templatestring(local.template, { x = 1 }),
            abspath("x") == "${path.cwd}/x", tomap({}) != {},
          ]
        }
    """
    files = {
        "main.tf": main,
        "a_override.tf": 'resource "terraform_data" "a" { input = "overridden" }',
        "more.tf": "not read",
        "more.tofu": 'locals {\n from = "tofu"\n template = "x=$${x}"\n}',
    }
    write(files | dict.fromkeys(["notes/a.txt", "notes/deep/b.md", "notes/c.bin"], ""), local, tofu)
    assert outputs(local) == judged(tofu)
