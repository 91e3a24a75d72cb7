"""The local runner on Terraform files. OpenTofu is the judge of what they mean."""

import json
from pathlib import Path

import pytest

from harness import OLD_PLUGINS, plugin_flags
from harness.terraform import judged, outputs, succeed, write

VALUES = (Path(__file__).parent / "terraform" / "values.tf").read_text(encoding="utf-8")
PET = 'resource "random_pet" "a" {\n  %s\n}\n'
SECRET = "hunter2-Zq81-hunter2"


def actions(listing):
    return {item["metadata"]["name"]: item["status"]["plan"]["action"] for item in listing["items"]}


def test_values_are_opentofus(local, tofu):
    template = "${year}\n%{ for zone in zones ~}\n${upper(zone)}\n%{ endfor ~}\n"
    write({"main.tf": VALUES, "note.tftpl": template}, local, tofu)
    succeed(local, "validate")
    assert outputs(local) == judged(tofu)
    assert set(actions(succeed(local, "plan")).values()) == {"None"}
    assert "outputs" not in succeed(local, "destroy")
    assert not (local.folder / "note.txt").exists()


def test_json_syntax_is_opentofus(local, tofu):
    subject = {"for_each": ["x"], "content": {"common_name": "${subject.value}${var.plain}"}}
    request = {"private_key_pem": "${tls_private_key.k.private_key_pem}", "dynamic": {"subject": subject}}
    number = {"//": "note", "count": 2, "min": "${count.index}", "max": "${count.index}", "provider": "random.other"}
    config = {
        "provider": {"random": [{"alias": "other"}]},
        "variable": {"plain": {"type": "string", "default": "${kept}"}},
        "locals": {"keyed": {"k${1 + 1}": [1.5, None, "a\\n\n$${b}", "", "1.10"]}},
        "resource": [
            {"random_integer": {"n": {**number, "lifecycle": {"ignore_changes": ["keepers"]}}}},
            {"tls_private_key": {"k": {"algorithm": "ED25519", "depends_on": ["random_integer.n"]}}},
            {"tls_cert_request": {"r": request}},
        ],
        "output": {
            "all": {"value": ["${local.keyed}", "${random_integer.n.*.result}", "${tls_cert_request.r.subject}"]}
        },
    }
    write({"main.tf.json": json.dumps(config, indent="\t")}, local, tofu)
    assert outputs(local) == judged(tofu)


def test_variables_have_opentofus_precedence(local, tofu):
    layers = ["terraform.tfvars", "terraform.tfvars.json", "a.auto.tfvars.json", "b.auto.tfvars", "named.tfvars"]
    names = [f"v{index}" for index in range(9)]
    files = {
        "main.tf": "".join(f'variable "{it}" {{ default = 0 }}\noutput "{it}" {{ value = var.{it} }}\n' for it in names)
    }
    files["typed.tf"] = """
        variable "list" { type = list(number) }
        variable "solid" {
          default  = "default"
          nullable = false
        }
        output "typed" { value = [var.list, var.solid] }
    """
    for index, layer in enumerate(layers):
        values = dict.fromkeys(names[index + 2 :], layer) | {"solid": None}
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
        files[layer] = json.dumps(values) if layer.endswith(".json") else lines
    write(files, local, tofu)
    for runner in (local, tofu):
        runner.env |= {f"TF_VAR_{name}": "[env]" for name in names[1:]} | {"TF_VAR_list": '["1", 2]'}
    flags = ["--var=v7=early", "--var-file=named.tfvars", "--var=v8=a=b"]
    ours = outputs(local, *flags)
    assert ours == judged(tofu, *flags)
    assert [ours[name] for name in names] == [0, "[env]", *layers, "named.tfvars", "a=b"]


def test_files_from_windows_mean_what_they_do_to_opentofu(local, tofu):
    main = 'variable "a" {} # note\noutput "o" {\n  value = [var.a, <<-X\n    one\n      two\n    X\n  ]\n}\n'
    files = {"main.tf": main, "terraform.tfvars": 'a = "é"\n'}
    write({name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}, local, tofu)
    assert outputs(local) == judged(tofu)


def test_secrets_are_never_shown(local):
    local.write("main.tf", """
        variable "login" {
          type      = object({ password = string, length = number })
          sensitive = true
        }
        resource "random_pet" "a" {
          length  = var.login.length
          keepers = { url = "db://${var.login.password}", open = "plain" }
        }
        resource "local_sensitive_file" "b" {
          filename = "b.txt"
          content  = "literal-%s"
        }
        resource "local_file" "c" {
          filename = "c.txt"
          content  = "${random_pet.a.keepers.url} ${random_pet.a.length}"
        }
        output "derived" { value = upper(var.login.password) }
        output "marked" {
          value     = random_pet.a.keepers.open
          sensitive = true
        }
        output "open" { value = random_pet.a.keepers.open }
    """ % SECRET)  # fmt: skip  # noqa: UP031
    flag = f'--var=login={{password = "{SECRET}", length = 3}}'
    runs = [local.call(*words, ".", flag) for words in (["plan"], ["apply", "-y"], ["apply", "-y", "-o", "json"])]
    assert [run.returncode for run in runs] == [0, 0, 0], runs
    runs.append(local.call("plan", ".", flag.replace("= 3", "= 4")))
    runs.append(local.call("plan", ".", flag.replace("= 3", f'= "{SECRET}"')))
    assert SECRET.lower() not in "".join(run.stdout + run.stderr for run in runs).lower()
    assert 'Outputs:\nderived = (sensitive)\nmarked = (sensitive)\nopen = "plain"\n' in runs[1].stdout
    assert json.loads(runs[2].stdout)["outputs"]["marked"] == {"sensitive": True}
    assert "--var login=..." in runs[3].stdout
    assert "var.login: length: expected a number" in runs[4].stderr
    assert (local.folder / "b.txt").read_text() == f"literal-{SECRET}"
    assert (local.folder / "c.txt").read_text() == f"db://{SECRET} 3"


def test_import_and_lifecycle(local):
    config = """
        variable "note" { default = "a" }
        variable "copies" { default = 2 }
        import {
          for_each = range(var.copies)
          to       = random_integer.kept[each.key]
          id       = "${each.value + 5},1,9"
        }
        resource "random_integer" "kept" {
          count = var.copies
          min   = 1
          max   = 9
          lifecycle { prevent_destroy = true }
        }
        resource "random_pet" "reader" {
          keepers = { note = var.note }
          lifecycle { ignore_changes = [keepers["note"]] }
        }
        output "kept" { value = random_integer.kept[*].result }
    """
    local.write("main.tf", config)
    assert outputs(local) == {"kept": [5, 6]}
    for words in (["destroy"], ["apply", "--prune", "--var=copies=1"]):
        refused = local.call(*words, ".", "--yes")
        assert refused.returncode == 1
        assert "Integer/kept-1 has prevent_destroy" in refused.stderr
    assert actions(succeed(local, "plan", "--var=note=b")) == {"kept-0": "None", "kept-1": "None", "reader": "None"}
    local.write("main.tf", config.replace("max   = 9", "max   = 8"))
    assert "lifecycle.replace is Never" in local.call("apply", ".", "--yes").stdout


def test_constraints_and_the_lock_file_choose_the_binary(local):
    def plan(constraint):
        local.write(
            "main.tf",
            f'terraform {{\n required_providers {{ random = "{constraint}" }}\n}}\nresource "random_no" "a" {{}}',
        )
        return local.call("plan", ".", *plugin_flags(OLD_PLUGINS)).stderr

    assert "provider random 3.9.0 has no" in plan(">= 3.0")
    assert "provider random 3.1.0 has no" in plan("~> 3.1.0")
    local.write(".terraform.lock.hcl", 'provider "registry.opentofu.org/hashicorp/random" {\n version = "3.1.0"\n}\n')
    assert "provider random 3.1.0 has no" in plan(">= 3.0")
    assert ".terraform.lock.hcl:2: " in plan(">= 3.5")


def test_problems_point_at_their_lines(local):
    local.write("data.tf", '\n\ndata "tls_certificate" "d" {\n  url = "ftp://127.0.0.1"\n}\n')
    local.write("main.tf", """resource "tls_private_key" "k" {
          rsa_bits  = 2048
          algorithm = "ROT13"
        }
        resource "random_pet" "a" {
          prefix = data.tls_certificate.d.id
          length = "many"
        }
    """)  # fmt: skip
    shown = local.call("validate", ".").stdout
    for expected in ("main.tf:3", "main.tf:7", "data.tf:4"):
        assert expected in shown


DOUBLING = "".join(f"l{n + 1} = [local.l{n}, local.l{n}]\n" for n in range(40))
CHAIN = "".join(f"l{n} = local.l{n + 1}\n" for n in range(2000))
REFUSED = [
    ('\nmodule "m" {}', "main.tf:2: a module block takes a source"),
    ('module "m" { source = "./" }', "modules nest deeper than the limit of 32"),
    ("", "main.tf: is empty"),
    ("locals {\r}\r", "bare carriage return"),
    ("moved {}", "main.tf:1: "),
    ('provider "random" {\n  for_each = {}\n}', "main.tf:2: for_each is not supported"),
    (PET % 'provisioner "local-exec" {}', "main.tf:2: provisioner is not supported"),
    (PET % "prefx = 1", "main.tf:2: prefx: this provider version has no such argument; did you mean prefix?"),
    (PET % "prefix = try(var.no, 1)", "main.tf:2: prefix: var.no is not declared"),
    (PET % "provider = random.no", "main.tf:1: no provider block of random has the alias no"),
    (PET % "prefix = ", "main.tf:2: syntax error"),
    (PET % "" * 2, "main.tf:4: this name is already declared at main.tf:1"),
    (PET % 'for_each = ["a"]', "main.tf:2: for_each: expected a map, or a set of strings"),
    (PET % 'for_each = sensitive(toset(["a"]))', "main.tf:2: for_each: is sensitive"),
    (PET % "count = 10001", "main.tf:2: count: count and for_each make more than the limit"),
    ("locals {\na = local.b\nb = local.a\n}", "main.tf:3: b: local.a depends on itself"),
    (PET % "" + f"locals {{\nl0 = random_pet.a.id\n{DOUBLING}}}", "passes the limit on the size"),
    (f"locals {{\n{CHAIN}l2000 = 1\n}}", "nest deeper than the limit"),
    ("a {\n" * 100_000, "main.tf:"),
    ("#" * (5 << 20), "larger than the limit of 4 MiB"),
    ('variable "a" {}', "main.tf:1: var.a has no value"),
    (
        'variable "a" {\ndefault = 1\nvalidation {\ncondition = var.a > 1\nerror_message = "${var.a} is small"\n}\n}',
        "main.tf:4: var.a is not valid: 1 is small",
    ),
]


@pytest.mark.parametrize(("config", "expected"), REFUSED, ids=[expected for _, expected in REFUSED])
def test_refusals_name_the_cause_and_the_line(local, config, expected):
    local.write("main.tf", config)
    result = local.call("plan", ".")
    assert result.returncode == 1
    assert expected in result.stderr


def test_other_files_are_not_passed_over_in_silence(local):
    local.write("main.tf", "# nothing")
    assert "takes Terraform files or manifests" in local.call("plan", "main.tf", local.stack([])).stderr
    assert "no variable x is declared" in local.call("plan", ".", "--var=x=1").stderr
    assert "in lower case" in local.call("plan", local.write("other.TF", "locals {}")).stderr
    local.write("terraform.tfstate", "{}")
    assert "terraform.tfstate is not read" in local.call("plan", ".").stderr


def test_nothing_is_pruned_for_an_unread_file(local):
    def refusal(*paths):
        result = local.call("apply", *paths, "--yes", "--prune")
        assert result.returncode == 1
        return result.stderr

    local.write("main.tf", PET % "")
    local.write("other.tf", 'resource "random_pet" "b" {}\n')
    succeed(local, "apply")
    assert "other.tf: is not read in this run" in refusal("main.tf")
    assert actions(succeed(local, "plan")) == {"a": "None", "b": "None"}
    local.write("stack.yaml", "apiVersion: random.tfbridge.dev/v1alpha1\n")
    assert "stack.yaml: is not read in this run" in refusal(".")


def test_converted_literals_have_the_types_of_the_crd(local):
    local.write("main.tf", PET % 'prefix = 0\n  length = "3"\n  keepers = { port = 80, on = true }')
    [pet] = [item for item in succeed(local, "convert")["items"] if item["kind"] == "Pet"]
    assert pet["spec"]["forProvider"] == {"prefix": "0", "length": 3, "keepers": {"port": "80", "on": "true"}}
