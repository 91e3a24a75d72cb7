"""A laptop and a cluster together: push, pull, the preview and approve. Also import, which needs no cluster."""

import json
import os
import pty
import re

import pytest
import yaml

from fake_provider.fixtures import shared_fake
from harness import (
    PLUGINS,
    Bridge,
    Local,
    condition,
    config_map,
    manifest,
    provider,
    provider_config,
    secret,
    wait,
)
from harness.local import succeeds

fake = shared_fake()


@pytest.fixture(scope="module")
def cluster(binary, plane, fake):
    with Bridge(plane, [*PLUGINS, fake.plugins]) as bridge:
        bridge.start()
        plane.install(provider("random", resources=["random_pet", "random_password"]), "Pet", "Password")
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing", "ProviderConfig")
        yield plane


@pytest.fixture
def laptop(binary, fake):
    with Local([*PLUGINS, fake.plugins]) as runner:
        yield runner


@pytest.fixture
def place(cluster, laptop, namespace):
    """Gives the laptop a kubeconfig, and returns a function that puts a manifest in the test's namespace."""
    laptop.env["KUBECONFIG"] = str(cluster.kubeconfig)
    return lambda item: item | {"metadata": item["metadata"] | {"namespace": namespace}}


def pet(name, length=2, **spec):
    return manifest("random", "Pet", name, {"length": length}, **spec)


def refusal(laptop, *words):
    result = laptop.call(*words)
    assert result.returncode == 1, result.stdout
    return result.stderr


def backups(laptop):
    return "".join(path.read_text() for path in (laptop.state / "backups").rglob("*") if path.is_file())


def record_versions(cluster):
    return {
        found["metadata"]["name"]: found["metadata"]["resourceVersion"]
        for found in cluster.items("tfbridge", "v1", "Secret")
    }


def test_a_pushed_record_is_adopted_and_can_come_back(cluster, laptop, place, namespace):
    stack = [place(pet("a")), place(manifest("random", "Password", "b", {"length": 20}))]
    made = laptop.run("apply", stack)
    assert "no controller keeps" in refusal(laptop, "state", "push", "--state-namespace", "default")
    assert f"the cluster manages it after kubectl apply -n {namespace}" in succeeds(laptop, "state", "push")
    laptop.run("apply", stack)
    assert (laptop.last.returncode, "it was pushed to" in laptop.last.stderr) == (1, True)

    cluster.kubectl("apply", "-f", laptop.folder / laptop.stack(stack))
    for item in stack:
        assert cluster.settled(namespace, item)["status"]["atProvider"] == made[item["metadata"]["name"]]["atProvider"]
    assert not {"Created", "Updated"} & {event["reason"] for event in cluster.items(namespace, "v1", "Event")}

    assert "the cluster still manages it" in succeeds(laptop, "state", "pull", "-n", namespace)
    assert {status["plan"]["action"] for status in laptop.run("plan", stack).values()} == {"None"}
    assert "already there" in succeeds(laptop, "state", "pull", "pet/a", "-n", namespace)
    assert "has no record of" in refusal(laptop, "state", "pull", "Pet/absent")


def test_a_different_record_gives_way_only_when_told_to(cluster, laptop, place, namespace):
    item = place(pet("twin", 4))
    cluster.apply(namespace, item)
    theirs, ours = cluster.settled(namespace, item)["status"]["id"], laptop.run("apply", [item])["twin"]["id"]
    for verb in ("push", "pull"):
        assert "has a different record" in refusal(laptop, "state", verb, "-n", namespace)
    assert not backups(laptop)

    [pushed] = json.loads(succeeds(laptop, "state", "push", "--overwrite", "-o", "json"))["items"]
    assert theirs in (laptop.folder / pushed["record"]["backup"]).read_text()
    cluster.until(namespace, item, "follow the record", lambda found: found["status"]["id"] == ours)

    succeeds(laptop, "state", "rm", "Pet/twin")
    third = laptop.run("apply", [item])["twin"]["id"]
    succeeds(laptop, "state", "pull", "-n", namespace, "--overwrite")
    assert third in backups(laptop)
    assert laptop.run("plan", [item])["twin"]["id"] == ours


def test_an_object_keeps_one_manager(cluster, laptop, place, namespace):
    config, owner = place(provider_config("fake")), place(manifest("fake", "Thing", "owner", {"name": "wanted"}))
    rival = place(manifest("fake", "Thing", "rival", {"name": "wanted"}, import_={"id": "wanted"}))
    cluster.apply(namespace, config, owner)
    cluster.settled(namespace, owner)
    assert "Thing/owner" in laptop.run("plan", [rival], "--cluster")["rival"]["problems"][0]["message"]
    laptop.run("apply", [rival])
    assert "Thing/owner in the namespace" in refusal(laptop, "state", "push", "--overwrite")
    assert "Thing/rival" in refusal(laptop, "state", "pull", "-n", namespace, "--overwrite")


def test_a_running_change_is_neither_moved_nor_called_lost(cluster, laptop, place, namespace, fake):
    slow = place(manifest("fake", "Thing", "slow", {"name": "slow", "faults": {"apply": "hang"}}))
    before = len(fake.calls("apply"))
    cluster.apply(namespace, provider_config("fake"), slow)
    running = laptop.start("apply", laptop.stack([slow]), "--yes")
    wait("both creates to start", lambda: len(fake.calls("apply")) == before + 2)
    running.stop()
    assert "a change is under way, or its result is lost" in refusal(laptop, "state", "push", "--overwrite")
    assert "under way in the cluster" in refusal(laptop, "state", "pull", "-n", namespace, "--overwrite")
    assert condition(laptop.run("plan", [slow], "--cluster")["slow"], "Synced") == ("False", "Applying")
    assert laptop.last.returncode == 0
    fake.release()
    cluster.settled(namespace, slow)


def test_a_preview_reads_files_first_and_writes_nothing(cluster, laptop, place, namespace):
    inputs = {
        "base": {"resource": {"kind": "Pet", "name": "base"}},
        "site": {"configMap": {"name": "site"}},
        "login": {"secret": {"name": "login"}},
    }
    keepers = {'keepers["base"]': "base.id", 'keepers["site"]': "site.name", 'keepers["key"]': "login.key"}
    reader = pet("reader", inputs=inputs, expressions=keepers)
    cluster.apply(
        namespace, config_map("site", name="old"), secret("login", key="hunter2-hunter2"), pet("base"), reader
    )
    cluster.settled(namespace, reader)
    flags = "--cluster", "-n", namespace
    wait("no change", lambda: laptop.run("plan", [reader], *flags)["reader"].get("plan", {}).get("action") == "None")
    before = record_versions(cluster)

    edits = [config_map("site", name="new"), secret("login", key="hunter3-hunter3")]
    plan = laptop.run("plan", [*edits, reader], *flags)["reader"]["plan"]
    assert (plan["action"], "new" in [change.get("after") for change in plan["changes"]]) == ("Replace", True)
    assert "hunter" not in laptop.last.stdout + laptop.last.stderr
    assert laptop.run("plan", [reader], *flags, "--destroy")["reader"]["plan"]["action"] == "Delete"
    assert (record_versions(cluster), laptop.state.exists()) == (before, False)

    cluster.apply(namespace, *edits)
    cluster.until(namespace, reader, "have the same plan", lambda found: found["status"]["plan"]["id"] == plan["id"])


def test_a_preview_follows_the_clusters_rules(cluster, laptop, place, namespace):
    thing, gated = place(manifest("fake", "Thing", "t", {"name": "t"})), place(pet("p", lifecycle={"mode": "Approve"}))
    found = laptop.run("plan", [thing, gated], "--cluster")
    assert condition(found["t"], "Synced")[1] == "WaitingForDependency"
    assert "will not call this plan" in found["p"]["problems"][0]["message"]
    cluster.apply(namespace, gated)
    waiting = cluster.settled(namespace, gated, "ApprovalRequired")["status"]["plan"]
    assert laptop.run("plan", [gated], "--cluster")["p"]["plan"] == waiting
    assert "cannot find a cluster" in refusal(laptop, "plan", "stack.yaml", "--cluster", "--context", "absent")


def test_approve_releases_only_the_plan_that_was_shown(cluster, laptop, place, namespace):
    def waits(length):
        cluster.apply(namespace, pet("rex", length))
        return cluster.settled(namespace, pet("rex"), "ReplacementRequired")["status"]["plan"]["id"]

    approve = "approve", "pet/rex", "-n", namespace
    cluster.apply(namespace, pet("rex"))
    cluster.settled(namespace, pet("rex"))
    assert "has no plan that an approval would release" in refusal(laptop, *approve, "--yes")
    first = waits(3)
    assert "no terminal" in refusal(laptop, *approve)

    typed, terminal = pty.openpty()
    asking = laptop.start(*approve, stdin=terminal)
    asking.until("the question", lambda: f"Approve plan {first}" in asking.output())
    second = waits(4)
    os.write(typed, b"yes\n")
    assert (asking.wait(), "the plan changed" in asking.output()) == (1, True)
    os.close(typed)
    os.close(terminal)
    assert f"is {second}, not {first}" in refusal(laptop, *approve, first, "--yes")
    assert "annotations" not in cluster.get(namespace, pet("rex"))["metadata"]

    assert "length: 2 -> 4" in succeeds(laptop, *approve, second, "--yes")
    assert cluster.settled(namespace, pet("rex"))["status"]["atProvider"]["length"] == 4


def test_markdown_keeps_text_inside_code_and_fits_a_comment(laptop):
    markup = "````\n</details> @everyone <img src=x> | [a](b)"
    odd = manifest("random", "Pet", "odd", {"keepers": {markup: markup}}) | {"spec": {markup: 1}}
    many = [manifest("random", "Pet", f"p{n}", {"prefix": markup + "x" * 9000}) for n in range(15)]
    laptop.env["CLICOLOR_FORCE"] = "1"
    text = laptop.call("plan", laptop.stack([*many, odd]), "-o", "markdown").stdout
    prose = re.sub(r"(?ms)^(`{3,})diff\n.*?^ {0,3}\1`*\s*$", "", text)
    assert ("@everyone" in text, "@everyone" in prose, "\x1b" in text) == (True, False, False)
    assert text.startswith("### tfbridge: Plan: 15 to create, 1 with problems.")
    assert text.index("Pet/odd") < text.index("Pet/p0")
    assert len(text.encode()) <= 60_000 and "more are left out" in prose
    assert "could not be made" in laptop.call("plan", "absent.yaml", "-o", "markdown").stdout
    assert "only plan" in refusal(laptop, "apply", "stack.yaml", "-o", "markdown")


@pytest.mark.parametrize("value", ["on", "0644", "1.10", "${x}: #\n", "\u202e"])
def test_import_prints_a_manifest_that_plans_no_change(laptop, value):
    config = provider_config("fake", {"label": "x"}, "other")
    fields = {"name": "found", "value": value, "secret": "hunter2-hunter2"}
    laptop.run("apply", [config, manifest("fake", "Thing", "t", fields, providerConfigRef={"name": "other"})])
    succeeds(laptop, "state", "rm", "Thing/t")
    files = laptop.stack([config], "config.yaml")
    text = succeeds(laptop, "import", "Thing", files, "--id", "found", "--provider-config", "other")
    assert yaml.safe_load(text)["spec"] == {
        "forProvider": {"name": "found", "value": value},
        "import": {"id": "found"},
        "providerConfigRef": {"name": "other"},
    }
    assert "Thing" not in succeeds(laptop, "state", "list")
    laptop.write("found.yaml", text)
    [item] = json.loads(succeeds(laptop, "plan", files, "found.yaml", "-o", "json"))["items"]
    assert item["status"]["plan"]["action"] == "None"


def test_import_prints_no_secret_and_explains_a_failure(laptop):
    result = laptop.call("import", "random_password", "--id", "hunter2hunter2")
    assert yaml.safe_load(result.stdout)["spec"]["forProvider"] == {"length": 14}
    assert "hunter2" not in result.stdout + result.stderr
    assert "no remote object has" in refusal(laptop, "import", "fake.Thing", "--id", "absent")
    assert "did you mean Thing?" in refusal(laptop, "import", "fake.Thign", "--id", "x")
    assert not laptop.state.exists()
