"""Moving in from OpenTofu and out again, with OpenTofu as the judge."""

import json
import re
import stat

import pytest
import yaml

from harness import Local, Tofu, condition, manifest, secret

TOKEN = "correct-horse-battery"
RANDOM = """
variable "token" {
  default   = "correct-horse-battery"
  sensitive = true
}
provider "random" {
  alias = "Other_one"
}
resource "random_pet" "my_server" {
  keepers = { mode = "0644", flag = "on", version = "1.10", text = "a \\" \\\\\\n  b\\n", odd = "\\u001b[0m\\u202e $${x}" }
}
resource "random_shuffle" "zones" {
  provider = random.Other_one
  for_each = toset(["a", "B.c"])
  input    = [random_pet.my_server.id, each.key]
}
resource "random_password" "db" {
  count  = 2
  length = 20 + count.index
}
resource "random_id" "suffix" {
  byte_length = 4
  keepers     = { token = var.token, plain = "text" }
}
resource "local_file" "note" {
  filename = "NOTE"
  content  = "${random_pet.my_server.id}:${random_password.db[0].result}"
  lifecycle {
    create_before_destroy = true
  }
}
output "several" {
  value     = { zones = toset(random_shuffle.zones["a"].result), password = random_password.db[1].result }
  sensitive = true
}
output "pet" {
  value = random_pet.my_server.id
}
"""
AWS = """
provider "aws" {
SETTINGS
}
data "aws_partition" "here" {}
resource "aws_s3_bucket" "logs" {
  bucket = "convert-logs"
}
resource "aws_cloudwatch_log_group" "jobs" {
  name              = "convert-jobs"
  retention_in_days = 5
  tags              = { Bucket = aws_s3_bucket.logs.arn, Partition = data.aws_partition.here.partition }
}
resource "aws_ssm_parameter" "token" {
  name  = "/convert/token"
  type  = "SecureString"
  value = "correct-horse-battery"
}
"""
PET = 'resource "random_pet" "a" {\n  length = 3\n}\n'


def convert(local, tofu, *flags, state="terraform.tfstate"):
    return local.call("convert", tofu.folder, "--from-state", tofu.folder / state, *flags)


def move_in(local, tofu):
    """Leaves the manifests in stack.yaml."""
    result = convert(local, tofu)
    assert result.returncode == 0, result.stderr
    local.write("stack.yaml", result.stdout)
    return result


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def assert_no_change(local, *paths):
    result = local.call("plan", *paths, "--detailed-exitcode")
    assert result.returncode == 0, result.stdout + result.stderr


def plan(local):
    result = local.call("plan", "stack.yaml", "-o", "json")
    return {item["metadata"]["name"]: item["status"] for item in json.loads(result.stdout)["items"]}


def export(local):
    result = local.call("state", "export")
    assert result.returncode == 0, result.stderr
    return result.stdout


def move_out(local, tofu):
    """`state push` checks the lineage and the serial. Outputs count as changes too."""
    tofu.call("state", "push", tofu.write("exported.tfstate", export(local)))
    result = tofu.call("plan", "-detailed-exitcode", check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def resources(state):
    return {f"{found['type']}.{found['name']}": found for found in state["resources"] if found["mode"] == "managed"}


def records(local):
    return {path: path.read_bytes() for path in (local.state / "records").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def applied():
    """For tests that change neither its files nor its state."""
    with Tofu() as tofu:
        tofu.configure(RANDOM.replace("NOTE", str(tofu.folder / "note.txt")))
        tofu.state = tofu.apply()
        yield tofu


def test_round_trip_with_random(local, tofu):
    tofu.configure(RANDOM.replace("NOTE", str(tofu.folder / "note.txt")))
    before = resources(tofu.apply())
    printed = move_in(local, tofu).stdout
    objects = {found["metadata"]["name"]: found for found in yaml.safe_load_all(printed)}
    assert list(objects["my-server"]) == ["apiVersion", "kind", "metadata", "spec"]
    keepers = before["random_pet.my_server"]["instances"][0]["attributes"]["keepers"]
    assert objects["my-server"]["spec"]["forProvider"]["keepers"] == keepers
    assert "\x1b" not in printed and "\u202e" not in printed
    assert_no_change(local, "stack.yaml")
    assert_no_change(local, tofu.folder)

    for path in (local.folder / "stack.yaml", tofu.folder / "main.tf"):
        edit(path, "1.10", "1.11")
    stopped = json.loads(local.call("plan", "stack.yaml", "-o", "json").stdout)["items"]
    approvals = [word for item in stopped for word in ("--approve", item["status"].get("plan", {}).get("id") or "-")]
    result = local.call("apply", "stack.yaml", "--yes", *approvals)
    assert result.returncode == 0, result.stdout + result.stderr
    move_out(local, tofu)
    after = resources(json.loads(export(local)))
    assert after["random_password.db"]["instances"] == before["random_password.db"]["instances"]
    assert after["random_pet.my_server"]["instances"][0]["attributes"]["keepers"]["version"] == "1.11"


def test_round_trip_with_aws(local, tofu, moto):
    settings = moto.terraform_settings()
    tofu.configure(AWS.replace("SETTINGS", "".join(f"{key} = {json.dumps(it)}\n" for key, it in settings.items())))
    tofu.apply()
    result = move_in(local, tofu)
    assert TOKEN not in result.stdout + result.stderr
    assert "data.aws_partition.here" in result.stderr
    assert_no_change(local, "stack.yaml")
    assert_no_change(local, tofu.folder)

    edit(local.folder / "stack.yaml", "retentionInDays: 5", "retentionInDays: 7")
    edit(tofu.folder / "main.tf", "retention_in_days = 5", "retention_in_days = 7")
    assert local.call("apply", "stack.yaml", "--yes").returncode == 0
    [group] = moto.client("logs").describe_log_groups(logGroupNamePrefix="convert-jobs")["logGroups"]
    assert group["retentionInDays"] == 7
    move_out(local, tofu)


def test_an_export_right_after_a_conversion_gives_the_state_back(local, applied):
    move_in(local, applied)
    exported = json.loads(export(local))
    assert (exported["lineage"], exported["serial"]) == (applied.state["lineage"], applied.state["serial"] + 1)
    assert exported["outputs"] == applied.state["outputs"]
    assert resources(exported) == resources(applied.state)


def test_secrets_go_to_an_owner_only_file_and_stay_hidden(local, applied):
    password = resources(applied.state)["random_password.db"]["instances"][0]["attributes"]["result"]
    results = [move_in(local, applied), local.call("state", "list", "-o", "json")]
    results.append(local.call("convert", applied.folder, "-o", "json", "--secrets", "own.yaml"))
    assert json.loads(results[-1].stdout)["items"] == list(yaml.safe_load_all(results[0].stdout))
    assert "secrets.yaml" in results[0].stderr
    for path in (local.folder / "own.yaml", *(path for path in local.state.rglob("*") if path.is_file())):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
    assert "/converted/" in (local.state / ".gitignore").read_text()

    again = local.call("convert", applied.folder, "--secrets", "own.yaml")
    other = local.call("convert", applied.folder, "--var", "token=another-long-token")
    assert (again.returncode, other.returncode) == (1, 1)
    assert "exists already" in again.stderr and "other values" in other.stderr

    # The files win over the state folder, and the old value is as secret as the new.
    edit(local.folder / "own.yaml", TOKEN, "another-long-token")
    results += [again, other, local.call("plan", "stack.yaml", "own.yaml", "--detailed-exitcode")]
    assert results[-1].returncode == 2
    for result in results:
        for text in (TOKEN, "another-long-token", password, json.dumps(password)[1:-1]):
            assert text not in result.stdout + result.stderr, result.args


def test_a_mark_that_only_the_state_has_is_kept_and_the_first_replacement_waits(local, tofu):
    tofu.configure(f'resource "random_pet" "a" {{\n  keepers = {{ key = sensitive("{TOKEN}") }}\n}}\n')
    tofu.apply()
    tofu.configure('resource "random_pet" "a" {\n  keepers = { key = "open" }\n}\n')
    move_in(local, tofu)
    [pet] = [found for found in yaml.safe_load_all((local.folder / "stack.yaml").read_text()) if found["kind"] == "Pet"]
    pet["spec"]["forProvider"]["keepers"]["key"] = "edited"
    pet["spec"]["lifecycle"]["replace"] = "Auto"
    assert condition(local.run("apply", [pet])["a"], "Synced") == ("False", "ReplacementRequired")
    assert TOKEN not in local.last.stdout + local.call("state", "show", "Pet/a").stdout


def test_state_from_an_older_provider_is_upgraded_by_the_first_plan(local):
    with Tofu(random="3.1.0") as old:
        old.configure('resource "random_password" "a" {\n  length = 20\n}\n' + PET)
        [instance] = resources(old.apply())["random_password.a"]["instances"]
        move_in(local, old)
    assert instance["attributes"]["result"] not in local.call("state", "show", "Password/a").stdout
    assert resources(json.loads(export(local)))["random_password.a"]["instances"][0]["schema_version"] == 0
    assert_no_change(local, "stack.yaml")
    assert local.call("apply", "stack.yaml", "--yes").returncode == 0
    [upgraded] = resources(json.loads(export(local)))["random_password.a"]["instances"]
    assert upgraded["schema_version"] > 0
    assert upgraded["attributes"]["result"] == instance["attributes"]["result"]


def test_nothing_is_read_while_converting_and_what_is_gone_is_not_made_unasked(local, tofu):
    source, copy = tofu.write("source.txt", "text"), tofu.folder / "copy.txt"
    tofu.configure(f"""
        data "local_file" "source" {{ filename = "{source}" }}
        resource "local_file" "copy" {{
          filename = "{copy}"
          content  = data.local_file.source.content
        }}""")
    tofu.apply()
    source.unlink()
    move_in(local, tofu)
    source.write_text("text")
    assert_no_change(local, "stack.yaml")
    copy.unlink()
    assert condition(plan(local)["copy"], "Synced") == ("False", "RemoteMissing")


def test_taint_and_deposed_objects_move_both_ways(local, tofu):
    tofu.configure(PET)
    state = tofu.apply()
    [current] = instances = state["resources"][0]["instances"]
    instances.append(current | {"deposed": "00000001", "attributes": current["attributes"] | {"id": "old-old-pet"}})
    current["status"] = "tainted"
    tofu.write("terraform.tfstate", json.dumps(state))
    move_in(local, tofu)
    assert plan(local)["a"]["plan"]["action"] == "Replace"
    tofu.write("terraform.tfstate", export(local))
    assert re.search(r"is tainted.*deposed object 00000001.*old-old-pet", tofu.call("plan").stdout, re.DOTALL)


def test_a_state_that_does_not_fit_is_refused_by_name_and_nothing_is_written(local, applied):
    def changed(**changes):
        state = json.loads(json.dumps(applied.state))
        found = resources(state)["random_id.suffix"]
        found["instances"][0].update(changes.pop("instance", {}))
        found.update(changes)
        return json.dumps(state)

    for text, expected in (
        (changed(name="stray"), "random_id.stray is in the state but not in the files"),
        (changed(module="module.net"), "module.net.random_id.suffix is in the state but not in the files"),
        (changed(provider='provider["example.com/acme/random"]'), "example.com/acme/random"),
        (changed(instance={"schema_version": 99}), "random_id.suffix was written by a newer provider"),
        (json.dumps(applied.state | {"version": 3}), "version 3"),
        ("", "is empty"),
    ):
        result = convert(local, applied, state=local.write("broken.tfstate", text))
        assert (result.returncode, result.stdout) == (1, ""), expected
        assert expected in result.stderr and TOKEN not in result.stderr
        assert not records(local) and not (local.state / "converted").exists()


def test_a_state_file_as_windows_saves_it_or_from_a_pipe_gives_the_same_records(applied):
    text = json.dumps(applied.state, indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16", None):
        with Local() as local:
            (local.folder / "saved").write_bytes(text.encode(encoding or "utf-8"))
            result = local.call("convert", applied.folder, "--from-state", "saved" if encoding else "-", input=text)
            assert result.returncode == 0, result.stderr
            assert resources(json.loads(export(local))) == resources(applied.state)


def test_no_record_is_overwritten_and_no_object_is_managed_twice(local, tofu):
    tofu.configure(PET)
    state = tofu.apply()
    move_in(local, tofu)
    before = records(local)
    tofu.configure(PET + PET.replace('"a"', '"b"'))
    state["resources"].append(json.loads(json.dumps(state["resources"][0])) | {"name": "b"})
    tofu.write("terraform.tfstate", json.dumps(state))
    result = convert(local, tofu)
    assert result.returncode == 1 and records(local) == before
    assert "random_pet.a has a record already" in result.stderr
    assert "random_pet.b is already managed by Pet/a" in result.stderr

    del state["resources"][0]
    state["resources"][0]["instances"][0]["attributes"]["id"] = "some-other-pet"
    tofu.write("terraform.tfstate", json.dumps(state | {"lineage": "another"}))
    assert convert(local, tofu).returncode == 0
    exported = json.loads(export(local))
    assert set(resources(exported)) == {"random_pet.a", "random_pet.b"}
    assert exported["lineage"] not in (state["lineage"], "another")


def test_a_record_that_a_cluster_has_is_neither_made_again_nor_left_out(local, applied):
    move_in(local, applied)
    pushed, *others = records(local)
    note = local.state / "pushed" / pushed.relative_to(local.state / "records")
    note.parent.mkdir(parents=True)
    pushed.replace(note).write_text("production")
    results = [local.call("state", "export")]
    for other in others:
        other.unlink()
    for result in (*results, convert(local, applied)):
        assert (result.returncode, result.stdout) == (1, "")
        assert "pushed to production" in result.stderr


def test_objects_that_terraform_never_knew_are_exported_or_refused_whole(local, tofu):
    assert "no records" in local.call("state", "export").stderr
    inputs = {"login": {"secret": {"name": "login"}}}
    expressions = {'keepers["token"]': "login.token"}
    local.run("apply", [
        secret("login", token=TOKEN),
        manifest("random", "Password", "db-main", {"length": 20}),
        manifest("random", "Pet", "1st", {"keepers": {"plain": "text"}}, inputs=inputs, expressions=expressions),
    ])  # fmt: skip
    tofu.configure(f"""
        resource "random_password" "db_main" {{ length = 20 }}
        resource "random_pet" "_1st" {{
          keepers = {{ plain = "text", token = sensitive("{TOKEN}") }}
        }}""")
    move_out(local, tofu)

    next(iter(records(local))).write_text("{")
    result = local.call("state", "export")
    assert (result.returncode, result.stdout) == (1, "")
    assert "corrupt" in result.stderr
