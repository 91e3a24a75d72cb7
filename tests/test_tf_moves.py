"""Moves to another type, whose state a provider translates."""

import json
import shutil

import pytest

from fake_provider import FakeProvider
from fake_provider.schema import HEIR
from harness import Local
from harness.terraform import exported, ids, succeed

CANARY = "canary-7c21e0"
# Only the state says that `hidden` is secret.
IGNORING = "lifecycle { ignore_changes = [hidden] }"


def block(type_name, rest="", value="v", name="a"):
    return f'resource "{type_name}" "a" {{\n name = "{name}"\n value = "{value}"\n {rest}\n}}\n'


def moved(source, target):
    return f"moved {{\n from = {source}.a\n to = {target}.a\n}}\n"


def start(site, value="v"):
    """Applies a fake_thing, and then moves it in the files. Returns the state from before."""
    site.fake.add_types(fake_heir=HEIR, fake_last=HEIR)
    site.local.write("main.tf", block("fake_thing", f'secret = "{CANARY}"', value))
    succeed(site.local, "apply")
    site.local.write("main.tf", block("fake_heir", IGNORING, value) + moved("fake_thing", "fake_heir"))
    return exported(site.local)


def plan(local, state):
    """Against that state, or else against the records."""
    flags = ["--from-state", "-"] if state else []
    return local.call("plan", ".", "-o", "json", *flags, input=json.dumps(state))


def records(local):
    return {file: file.read_bytes() for file in (local.state / "records").rglob("*") if file.is_file()}


def finish(site, address, applies=1):
    """The one object that was ever made ends up at this address."""
    succeed(site.local, "apply", "--prune")
    assert ids(exported(site.local)) == {address: "a"}
    assert (site.remote(), site.fake.deleted(), len(site.fake.calls("apply"))) == ({"a"}, [], applies)
    assert site.local.call("plan", ".", "--prune", "--detailed-exitcode").returncode == 0


@pytest.mark.parametrize("from_state", [False, True])
def test_the_provider_translates_the_state_and_a_renamed_secret_stays_one(site, from_state):
    state, before = start(site), records(site.local)
    result = plan(site.local, from_state and state)
    [item] = json.loads(result.stdout)["items"]
    assert (item["movedFrom"], item["status"]["plan"]["action"]) == ("fake_thing.a", "None")
    assert CANARY not in result.stdout + result.stderr
    [call] = site.fake.calls("moved")
    address, type_name = call["source"]
    assert (address.split("/")[1:], type_name, call["private"]) == (["hashicorp", "fake"], "fake_thing", "ff00")
    assert records(site.local) == before
    finish(site, "fake_heir.a")
    assert exported(site.local)["resources"][0]["instances"][0]["attributes"]["hidden"] == CANARY


@pytest.mark.parametrize("from_state", [False, True])
def test_a_refusal_quotes_no_secret(site, from_state):
    state = start(site, "immovable")
    result = plan(site.local, from_state and state)
    assert (result.returncode, "fake refusal" in result.stderr) == (1, True)
    assert CANARY not in result.stdout + result.stderr


@pytest.mark.parametrize("fault", ["error", "panic", "status"])
def test_a_move_that_fails_changes_nothing(site, fault):
    start(site)
    before = records(site.local)
    site.fake.fail(move=fault)
    assert site.local.call("apply", ".", "--yes", "--prune").returncode == 1
    assert records(site.local) == before
    site.fake.fail()
    finish(site, "fake_heir.a")


def test_a_state_with_a_newer_schema_is_not_moved(site):
    state = start(site)
    state["resources"][0]["instances"][0]["schema_version"] = 1
    assert "written by a newer provider" in plan(site.local, state).stderr
    assert not site.fake.calls("move")


def test_a_record_that_an_older_provider_cannot_judge_is_not_moved(binary):
    with (
        FakeProvider() as old,
        FakeProvider(version="2.0.0") as new,
        Local([new.plugins], new.folder / "cache") as local,
    ):
        new.add_types(fake_last=HEIR)
        old.add_types(fake_heir=HEIR)
        local.write("main.tf", block("fake_last"))
        succeed(local, "apply")
        local.write("main.tf", block("fake_heir") + moved("fake_last", "fake_heir"))
        local.flags = [flag.replace(str(new.plugins), str(old.plugins)) for flag in local.flags]
        assert "written by version 2.0.0" in local.call("apply", ".", "--yes").stderr
        assert not old.calls("move")


@pytest.mark.parametrize(("call", "holder"), [("move", "Thing"), ("apply", "Heir")])
def test_a_kill_loses_nothing(site, call, holder):
    """While the provider translates the state, and in the update that follows."""
    start(site)
    site.local.write("main.tf", block("fake_heir", IGNORING, "w") + moved("fake_thing", "fake_heir"))
    site.fake.fail(**{call: "stuck"})
    earlier = len(site.fake.calls(call))
    running = site.local.start("apply", ".", "--yes", "--prune")
    running.until("the call", lambda: len(site.fake.calls(call)) > earlier)
    running.close()
    site.fake.fail()
    listed = json.loads(site.local.call("state", "list", "-o", "json").stdout)["items"]
    assert [item["kind"] for item in listed] == [holder]
    finish(site, "fake_heir.a", applies=len(site.fake.calls("apply")) + 1)
    assert site.read("a")["value"] == "w"


def test_a_record_that_outlasts_two_moves_is_no_orphan(site):
    start(site)
    backup = shutil.copytree(site.local.state, site.local.folder / ".backup")
    succeed(site.local, "apply")
    moves = moved("fake_thing", "fake_heir") + moved("fake_heir", "fake_last")
    site.local.write("main.tf", block("fake_last", IGNORING) + moves)
    succeed(site.local, "apply")
    # Crashes have kept the first record from being removed, but not the second.
    shutil.copytree(backup, site.local.state, dirs_exist_ok=True)
    finish(site, "fake_last.a")


def test_a_new_record_under_the_old_name_is_kept_whatever_its_serial(site):
    start(site)
    with Local([site.fake.plugins], site.fake.folder / "cache") as other:
        # A serial starts at the time, so this stands for a record that is made under a slow clock.
        other.write("main.tf", block("fake_thing", name="b"))
        succeed(other, "apply")
        succeed(site.local, "apply")
        shutil.copytree(other.state / "records", site.local.state / "records", dirs_exist_ok=True)
    site.local.write("main.tf", block("fake_heir", IGNORING) + block("fake_thing", name="b"))
    assert site.local.call("plan", ".", "--prune", "--detailed-exitcode").returncode == 0
