"""plan, apply, destroy and state: order, approvals, exit codes and records."""

import json
import os
import stat
from pathlib import Path

from harness import ROOT, condition, errors, manifest

SYNCED = ("True", "UpToDate")


def pet(name, length=2, reads=(), **spec):
    inputs = {f"in{n}": {"resource": {"kind": "Pet", "name": other}} for n, other in enumerate(reads)}
    return manifest("random", "Pet", name, {"length": length}, inputs=inputs, **spec)


def record(local, name, kind="Pet"):
    return local.state / "records/random.tfbridge.dev/default" / kind / name


def recorded(local):
    return [item["metadata"]["name"] for item in json.loads(local.call("state", "list", "-o", "json").stdout)["items"]]


def in_order(local, done):
    lines = local.last.stderr.splitlines()
    return [line.split(":")[0].removeprefix("Pet/") for line in lines if f": {done} (" in line]


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_the_demo_settles_after_one_apply(local):
    demo = ROOT / "examples/demo"
    assert local.call("validate", demo).returncode == 0
    assert local.call("plan", demo).returncode == 0
    assert local.call("plan", demo, "--detailed-exitcode").returncode == 2
    assert not local.state.exists()
    assert "Done: 4 created." in local.call("apply", demo, "--yes").stdout
    before = snapshot(local.state)
    settled = local.call("plan", demo, "--detailed-exitcode")
    assert (settled.returncode, settled.stdout, settled.stderr) == (0, "No changes.\n", "")
    assert "4 to delete" in local.call("plan", demo, "--destroy").stdout
    assert snapshot(local.state) == before
    assert local.call("apply", demo).returncode == 0
    assert "Done: 4 deleted." in local.call("destroy", demo, "--yes").stdout
    assert recorded(local) == []


def test_without_a_terminal_or_yes_nothing_changes(local):
    result = local.call("apply", local.stack([pet("a")]), input="yes\n")
    assert (result.returncode, "--yes" in result.stderr, recorded(local)) == (1, True, [])


def test_a_replacement_waits_for_its_own_approval(local):
    first = local.run("apply", [pet("a")])["a"]["id"]
    waiting = local.run("apply", [pet("a", 3)], "--approve", "0123456789ab")["a"]
    assert (condition(waiting, "Synced"), waiting["id"]) == (("False", "ReplacementRequired"), first)
    assert (local.last.returncode, "matches no plan" in local.last.stderr) == (1, True)
    shown = local.call("plan", "stack.yaml").stdout
    assert "~ length: 2 -> 3  # forces replacement: edited in the spec" in shown
    assert f"--approve {waiting['plan']['id']}" in shown
    replaced = local.run("apply", [pet("a", 3)], "--approve", waiting["plan"]["id"])["a"]
    assert (condition(replaced, "Synced"), replaced["id"].count("-"), local.last.returncode) == (SYNCED, 2, 0)


def test_inputs_come_first_and_go_last(local):
    stack = [pet("a", reads=["b"]), pet("b", reads=["c"]), pet("c")]
    local.run("apply", stack)
    assert in_order(local, "created") == ["c", "b", "a"]
    local.run("destroy", [pet("c"), pet("b"), pet("a")], "--parallelism", "1")
    assert in_order(local, "deleted") == ["a", "b", "c"]


def test_a_problem_stops_only_its_readers(local):
    cycle = [pet("x", reads=["y"]), pet("y", reads=["x"])]
    found = local.run("apply", [pet("bad", "many"), pet("reader", reads=["bad"]), pet("free"), *cycle])
    reasons = {name: condition(status, "Synced")[1] for name, status in found.items()}
    assert reasons == {
        "bad": "InvalidSpec",
        "reader": "WaitingForDependency",
        "free": "UpToDate",
        "x": "DependencyCycle",
        "y": "DependencyCycle",
    }
    assert local.last.returncode == 1


def test_values_flow_through_a_written_secret(local):
    writer = pet("z", writeSecret={"name": "shared", "keys": {"name": "self.id"}})
    inputs = {"shared": {"secret": {"name": "shared"}}}
    target = local.folder / "out.txt"
    reader = manifest("local", "File", "a", {"filename": str(target)}, inputs=inputs)
    reader["spec"]["expressions"] = {"content": "shared.name"}
    found = local.run("apply", [reader, writer])
    assert (local.last.returncode, target.read_text()) == (0, found["z"]["id"])
    local.run("destroy", [reader, writer])
    assert (local.last.returncode, target.exists()) == (0, False)


def test_the_old_object_goes_after_its_readers_have_moved(local):
    def stack(length):
        source = pet("source", length, lifecycle={"replace": "Auto", "replaceOrder": "CreateFirst"})
        inputs = {"pet": {"resource": {"apiVersion": source["apiVersion"], "kind": "Pet", "name": "source"}}}
        reader = manifest("time", "Offset", "reader", inputs=inputs, expressions={"offsetDays": "pet.length"})
        return [source, reader]

    local.run("apply", stack(2))
    found = local.run("apply", stack(3))
    steps = [line.split(" (")[0] for line in local.last.stderr.splitlines() if line.endswith("s)")]
    assert steps == ["Pet/source: created", "Offset/reader: updated", "Pet/source: deleted the old object"]
    assert (found["reader"]["atProvider"]["offsetDays"], local.last.returncode) == (3, 0)


def test_a_record_without_a_manifest_stays_until_pruned(local):
    local.run("apply", [pet("kept"), pet("old"), pet("older", reads=["old"])])
    assert list(local.run("apply", [pet("kept")])) == ["kept"]
    assert (local.last.returncode, "Pet/old, Pet/older" in local.last.stderr) == (0, True)
    assert local.run("plan", [pet("kept")], "--prune")["old"]["plan"]["action"] == "Delete"
    local.run("apply", [pet("kept")], "--prune")
    assert (in_order(local, "deleted"), recorded(local)) == (["older", "old"], ["kept"])


def test_destroy_waits_for_a_reader_that_is_not_in_the_files(local):
    local.run("apply", [pet("a"), pet("b", reads=["a"]), pet("c")])
    found = local.run("destroy", [pet("a"), pet("c")])
    assert condition(found["a"], "Synced") == ("False", "WaitingForReaders")
    assert (local.last.returncode, recorded(local)) == (1, ["a", "b"])


def test_a_misspelt_kind_prunes_nothing(local):
    local.run("apply", [pet("a")])
    local.run("apply", [pet("a") | {"kind": "Pett"}], "--prune")
    assert (local.last.returncode, recorded(local)) == (1, ["a"])


def test_an_object_has_one_manager_and_a_rename_never_prunes_it(local, moto):
    def user(name, **spec):
        return manifest("aws", "IamUser", name, {"name": "local-runner-claim"}, **spec)

    local.run("apply", [moto.provider_config(), user("old")])
    renamed = [moto.provider_config(), user("new", import_={"id": "local-runner-claim"})]
    for verb in ("plan", "apply"):
        assert "IamUser/old" in errors(local.run(verb, renamed)["new"])[0]["message"]
    assert recorded(local) == ["old"]
    assert "1 to import, 1 to forget" in local.call("plan", "stack.yaml", "--prune").stdout
    assert condition(local.run("apply", renamed, "--prune")["new"], "Synced") == SYNCED
    assert recorded(local) == ["new"]
    assert moto.client("iam").get_user(UserName="local-runner-claim")


def test_records_are_private_and_state_prints_no_secret(local):
    password = manifest("random", "Password", "db", {"length": 30, "special": False})
    inputs = {"db": {"resource": {"apiVersion": password["apiVersion"], "kind": "Password", "name": "db"}}}
    copy = manifest("local", "SensitiveFile", "copy", {"filename": "copy.txt"}, inputs=inputs)
    copy["spec"]["expressions"] = {"content": "db.result"}
    outputs = [local.call("apply", local.stack([password, copy]), "--yes")]
    for words in (["list"], ["show", "Password/db"], ["show", "SensitiveFile/copy"]):
        outputs += [local.call("state", *words), local.call("state", *words, "-o", "json")]
    value = (local.folder / "copy.txt").read_text()
    assert [(out.returncode, value in out.stdout + out.stderr) for out in outputs] == [(0, False)] * 7
    assert "length: 30" in outputs[3].stdout
    assert value in (local.state / "records/random.tfbridge.dev/default/Password/db").read_text()
    for path in [local.state, *local.state.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    assert "/records/" in (local.state / ".gitignore").read_text()


def test_a_corrupt_record_is_kept_and_stops_only_its_own_resource(local):
    local.run("apply", [pet("a")])
    for broken in (b"", record(local, "a").read_bytes()[:40]):
        record(local, "a").write_bytes(broken)
        for verb, stack in [("apply", [pet("a"), pet("b")]), ("destroy", [pet("a"), pet("b")]), ("apply", [pet("b")])]:
            found = local.run(verb, stack, "--prune")
            assert condition(found["a"], "Synced") == ("False", "InvalidRecord")
            assert str(record(local, "a")) in errors(found["a"])[0]["message"]
            assert (condition(found["b"], "Synced")[0], record(local, "a").read_bytes()) == ("True", broken)
    assert local.call("state", "list").returncode == 1
    backup = json.loads(local.call("state", "rm", "Pet/a", "-o", "json").stdout)["record"]["backup"]
    assert (Path(backup).read_bytes(), recorded(local)) == (broken, ["b"])


def test_an_ambiguous_name_says_how_to_choose(local):
    name = "n" * 253
    local.run("apply", [pet(name), pet(name) | {"metadata": {"name": name, "namespace": "team"}}])
    refused = local.call("state", "rm", f"Pet/{name}")
    assert (refused.returncode, f"Pet.random/{name} --namespace team" in refused.stderr) == (1, True)
    assert local.call("state", "rm", f"Pet.random/{name}", "--namespace", "team").returncode == 0
    assert (
        json.loads(local.call("state", "show", f"Pet/{name}", "-o", "json").stdout)["metadata"]["namespace"]
        == "default"
    )


def test_a_closed_pipe_does_not_stop_an_apply(local):
    reader, writer = os.pipe()
    os.close(reader)
    process = local.start("apply", local.stack([pet("a")]), "--yes", stdout=writer, stderr=writer)
    os.close(writer)
    assert (process.wait(), recorded(local)) == (0, ["a"])
