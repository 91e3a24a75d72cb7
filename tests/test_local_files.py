"""The local runner on files as people write them, and on bad ones."""

import json
import os
import subprocess

import pytest

from harness import condition, errors, manifest, secret

PET = """\
apiVersion: random.tfbridge.dev/v1alpha1
kind: Pet
metadata:
  name: rex
spec:
  forProvider:
    prefix: café
    length: 3
"""
FROM_CLUSTER = """\
apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: random.tfbridge.dev/v1alpha1
  kind: Pet
  metadata:
    name: rex
    namespace: default
    generation: 7
    uid: 5f0c
    creationTimestamp: "2026-01-01T00:00:00Z"
    finalizers: [tfbridge.dev/finalizer]
  spec: {forProvider: {prefix: café, length: 3}}
  status: {id: old, conditions: [{type: Ready, status: "True", reason: Available}]}
"""
FOREIGN = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: Not_Ours}\nspec: {mode: 0644}\n"
PET_JSON = manifest("random", "Pet", "rex", {"prefix": "café", "length": 3})
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


def plan(local, content):
    (local.folder / "f.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return local.call("plan", "f.yaml", "-o", "json")


def planned_values(result):
    assert result.returncode == 0, result.stderr
    [item] = json.loads(result.stdout)["items"]
    return {c["field"].removeprefix("spec.forProvider."): c.get("after") for c in item["status"]["plan"]["changes"]}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(PET.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(PET.encode("utf-16"), id="utf-16"),
        pytest.param(f"---\n# nothing\n---\n{PET}...\n---\n", id="empty-documents"),
        pytest.param(PET.replace("prefix: café", "<<: &shared {prefix: café, length: 9}"), id="merge"),
        pytest.param(FROM_CLUSTER, id="kubectl-get"),
        pytest.param(f"{FOREIGN}---\n{PET}", id="foreign"),
        pytest.param(json.dumps(PET_JSON, indent="\t"), id="json"),
        pytest.param(json.dumps([PET_JSON]), id="json-array"),
    ],
)
def test_a_variant_gives_the_clean_plan(local, content):
    [clean], [variant] = (json.loads(plan(local, text).stdout)["items"] for text in (PET, content))
    assert clean["status"]["plan"]["action"] == "Create"
    assert variant["status"]["plan"] == clean["status"]["plan"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(PET.replace("    length", "      length"), "f.yaml:8: not valid YAML", id="indentation"),
        pytest.param(PET + "    length: 4\n", 'f.yaml:9: duplicate key "length", first on line 8', id="key-twice"),
        pytest.param(PET + PET, "is a --- missing", id="no-separator"),
        pytest.param(f"{PET}---\n{PET}", "f.yaml:10: duplicate object: Pet/rex is also at f.yaml:1", id="twice"),
        pytest.param(PET.replace("tfbridge", "tfbrigde"), "did you mean random.tfbridge.dev/v1alpha1?", id="group"),
        pytest.param(PET.replace("v1alpha1", "v1"), "f.yaml:1: apiVersion:", id="version"),
        pytest.param(PET.replace("rex", "../rex"), "f.yaml:4: metadata.name:", id="name"),
        pytest.param(PET.replace("name: rex", "namspace: x"), "did you mean namespace?", id="metadata"),
        pytest.param(PET.replace("spec:", "Spec:"), "f.yaml:5: Spec: no such field", id="root"),
        pytest.param(PET.replace("kind: Pet\n", ""), "kind: is required", id="no-kind"),
        pytest.param(PET.replace("3", "010"), "f.yaml:8: spec.forProvider.length: a leading zero", id="octal"),
        pytest.param(PET.encode("latin-1"), "f.yaml:7: is not valid UTF-8", id="latin-1"),
        pytest.param("just words", "f.yaml:1: expected an object", id="prose"),
        pytest.param(BOMB, "with aliases expanded", id="alias-bomb"),
        pytest.param("- " * 100_000, "limit", id="deep"),
        pytest.param("#" * (17 << 20), "limit of 16 MiB", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(local, content, message):
    result = plan(local, content)
    assert (result.returncode, json.loads(result.stdout)["items"]) == (1, [])
    assert message in result.stderr


def test_the_schema_says_what_an_unquoted_value_is(local):
    head = "apiVersion: random.tfbridge.dev/v1alpha1\nkind: String\nmetadata: {name: 1}\nspec:\n  forProvider:\n"
    body = "    {length: 0x10, special: off, minUpper: 2.0, keepers: {a: 1.10, b: 0644, c: on, d: 7, e: 1e3}}\n"
    (local.folder / "f.yaml").write_text(head + body)
    [item] = json.loads(local.call("apply", "f.yaml", "--yes", "-o", "json").stdout)["items"]
    seen = item["status"]["atProvider"]
    assert (seen["length"], seen["special"], seen["minUpper"]) == (16, False, 2)
    assert seen["keepers"] == {"a": "1.10", "b": "0644", "c": "on", "d": "7", "e": "1e3"}


def test_a_large_integer_is_exact(local):
    text = json.dumps(manifest("random", "Integer", "big", {"min": 2**53 + 1, "max": 2**53 + 1}))
    assert planned_values(plan(local, text))["min"] == 2**53 + 1


def test_problems_are_shown_with_file_line_and_field(local):
    local.write("f.yaml", PET.replace("length", "lenght") + "---\n" + PET.replace("Pet", "Pett"))
    for verb in ("validate", "plan"):
        result = local.call(verb, "f.yaml")
        assert result.returncode == 1
        assert "f.yaml:8: spec.forProvider.lenght" in result.stdout
        assert "did you mean length?" in result.stdout
        assert "f.yaml:11: " in result.stdout


def test_a_missing_provider_stops_only_its_own_resources(local):
    found = local.run("plan", [PET_JSON, manifest("absent", "Thing", "thing")])
    assert condition(found["thing"], "Synced") == ("False", "ProviderUnavailable")
    assert (errors(found["rex"]), local.last.returncode) == ([], 1)


def test_folders_and_standard_input(local):
    local.write("site/a.yaml", PET)
    local.write("site/deep/b.JSON", json.dumps(manifest("random", "Pet", "tom")))
    local.write("site/.hidden/c.yaml", "broken: [")
    local.write("site/notes.txt", "broken: [")
    local.write("site/values.yaml", "replicas: 3")
    (local.folder / "site/deep/loop").symlink_to(local.folder / "site")
    result = local.call("plan", "site", "site/a.yaml", "-", "-o", "json", input=PET.replace("rex", "piped"))
    assert [item["metadata"]["name"] for item in json.loads(result.stdout)["items"]] == ["piped", "rex", "tom"]
    assert "site/values.yaml:1: skipped" in result.stderr


def test_an_empty_pipe_file_or_folder_prunes_nothing(local):
    local.run("apply", [PET_JSON])
    (local.folder / "empty").mkdir()
    local.write("export.yaml", "")
    for path, message in {"-": "is empty", "export.yaml": "is empty", "empty": "no .yaml", "x": "cannot read"}.items():
        result = local.call("apply", path, "--prune", "--yes")
        assert (result.returncode, message in result.stderr) == (1, True)
    assert "Pet/rex" in local.call("state", "list").stdout


def test_a_secret_has_one_source(local):
    writer = manifest("random", "Password", "a", {"length": 8}, writeSecret={"name": "login"})
    assert local.run("plan", [secret("login", user="app"), writer]) == {}
    assert "stack.yaml:4: spec.writeSecret.name: Secret/login already comes from stack.yaml:2" in local.last.stderr


def test_control_characters_never_reach_the_terminal(local):
    nasty = "\x1b[2J\x9b\x07\u202e"
    text = json.dumps([manifest("random", "Pet", "a", {"keepers": {nasty: nasty}}), PET_JSON | {"spec": {nasty: 1}}])
    local.write("f.json", text)
    local.env["CLICOLOR_FORCE"] = "1"
    for flags in ([], ["-o", "json"]):
        result = local.call("plan", "f.json", *flags)
        shown = result.stdout + result.stderr
        assert "\\u001b[2J" in shown
        assert not [part for part in ("\x1b[2J", "\x9b", "\x07", "\u202e") if part in shown]


def test_an_error_shows_its_line(local):
    local.write("f.yaml", PET.replace("3", "three"))
    assert "8 |     length: three\n" in local.call("validate", "f.yaml").stdout
    assert "4 |   name: Rex\n" in local.call("plan", "-", input=PET.replace("rex", "Rex")).stderr


def test_each_error_in_one_long_line_is_reported(local):
    pets = [manifest("random", "Pet", f"p{n}", {"lenght": 1, "prefix": "é" * 50}) for n in range(300)]
    local.write("f.json", json.dumps([*pets, manifest("random", "Pet", "big", {"prefix": "x" * (4 << 20)})]))
    shown = local.call("validate", "f.json").stdout
    assert shown.count("f.json:1: spec.forProvider.lenght: ") == 300
    assert "f.json:1: spec: it is larger than the limit of 4 MiB" in shown and "xxx" not in shown


FILE = "apiVersion: local.tfbridge.dev/v1alpha1\nkind: SensitiveFile\nmetadata: {name: f}\nspec:\n  forProvider:\n"


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(FILE + "    filename: f\n    contnet: hunter2\n", id="misspelt"),
        pytest.param(FILE + "    filename: f\n    content: [hunter2]\n", id="wrong-type"),
        pytest.param(FILE + "    content: hunter2\n    filename: [f] # hunter2\n", id="neighbour"),
        pytest.param(FILE + "    {content: hunter2, filename: f, filePermission: x}\n", id="same-line"),
        pytest.param(FILE + "    content: |\n        a\n      hunter2: x\n", id="broken-text"),
        pytest.param("apiVersion: v1\nstringData:\n  a: b\n   hunter2: c\nkind: Secret\n", id="broken-secret"),
    ],
)
def test_an_excerpt_shows_no_secret(local, content):
    local.write("f.yaml", content)
    result = local.call("validate", "f.yaml")
    assert (result.returncode, "f.yaml:" in result.stdout + result.stderr) == (1, True)
    assert "hunter2" not in result.stdout + result.stderr


def test_a_snake_case_field_is_given_its_name(local):
    assert (
        "did you mean minUpper?" in plan(local, json.dumps(manifest("random", "String", "s", {"min_upper": 1}))).stderr
    )


@pytest.mark.parametrize(
    "words", ["--help", "crds random", "plan f.yaml -o markdown", "import random.Integer --id 1,1,2"]
)
def test_a_closed_pipe_is_no_failure(binary, local, words):
    local.write("f.yaml", PET)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        command = [binary, *words.split(), *local.flags]
        assert subprocess.call(command, stdout=pipe, stderr=pipe, cwd=local.folder) == 0


def test_terraform_files_have_excerpts_too(local):
    local.write("main.tf", 'resource "random_string" "a" {\n  length = 3\n  min_upper = "x" # hunter2\n}\n')
    assert '3 |   min_upper = "x" …\n' in local.call("validate", "main.tf").stdout
    local.write("main.tf", 'variable "a" {\n  sensitive = true\n  default = "hunter2" x\n}\n')
    broken = local.call("validate", "main.tf").stderr
    assert ("main.tf:3: " in broken, "hunter2" in broken) == (True, False)
