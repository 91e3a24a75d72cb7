"""state backup and state restore after a lost namespace, cluster or folder, and the state commands with --cluster."""

import base64
import gzip
import json
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from fake_provider import FakeProvider
from harness import (
    BINARY,
    PLUGINS,
    Bridge,
    ControlPlane,
    Local,
    all_are,
    condition,
    manifest,
    message,
    provider,
    provider_config,
    reads,
    reasons,
    secret,
    secret_values,
)
from harness.local import succeeds
from harness.modules import instance, module

CANARY = "cnry-5e17b0"
PROVIDERS = [provider("random", resources=["random_password"]), provider("fake", "1.0.0", resources=["fake_thing"])]
LOGIN = secret("login", label=f"{CANARY}-login")
CONFIG = provider_config("fake", inputs={"s": {"secret": {"name": "login"}}}, expressions={"label": "s.label"})
APP = module(
    "app",
    """
    variable "name" { type = string }
    resource "random_password" "key" {
      length  = 24
      special = false
    }
    resource "fake_thing" "box" {
      name   = var.name
      secret = random_password.key.result
    }
    output "box" { value = fake_thing.box.id }
    output "key" {
      value     = random_password.key.result
      sensitive = true
    }
    """,
)


def thing(key, name=None, value="v", **spec):
    return manifest("fake", "Thing", key, {"name": name or key, "value": value, "secret": CANARY}, **spec)


def password(key, length=20, **spec):
    return manifest("random", "Password", key, {"length": length, "special": False}, writeSecret={"name": key}, **spec)


def app(key, name=None, **spec):
    return instance(APP, {"name": name or key}, key, writeSecret={"name": key}, **spec)


def new_key(local, name="state.key"):
    return f"--state-key-file={local.write(name, base64.b64encode(os.urandom(32)).decode())}"


def restore(local, *words, hidden=()):
    """Each finding by name. Text and JSON agree on the exit status, and neither shows a secret."""
    text = local.call("state", "restore", "records.backup", *words, *({"--dry-run"} - set(words)))
    result = local.call("state", "restore", "records.backup", *words, "-o", "json")
    assert result.stdout, result.stderr
    print(text.stdout, text.stderr)
    found = {item["metadata"]["name"]: item["restore"] for item in json.loads(result.stdout)["items"]}
    assert text.returncode == result.returncode == any(it["needsPerson"] for it in found.values())
    shown = text.stdout + text.stderr + result.stdout + result.stderr
    assert [it for it in (CANARY, *hidden) if it in shown] == []
    return found


def verdicts(found):
    """But for the records that need no word. A `!` marks those that need a person."""
    told = {name: f"{it['change']} {it['action']}{'!' * it['needsPerson']}" for name, it in found.items()}
    return {name: verdict for name, verdict in told.items() if verdict not in ("None Restore", "None Keep")}


def child(names, parent, block):
    [name] = [name for name in names if re.search(rf"\b{parent}\b.*\b{block}\b", name)]
    return name


class Estate:
    """A cluster with encrypted records in a namespace of another name, and a laptop."""

    def __init__(self, plane, fake, local, key):
        self.plane, self.fake, self.local, self.key = plane, fake, local, key
        self.bridge = Bridge(plane, [*PLUGINS, fake.plugins], "records")
        self.namespace = "shop"

    def start(self):
        self.bridge.start(self.key)
        for item, kinds in zip(PROVIDERS, (["Password"], ["Thing", "ProviderConfig"]), strict=True):
            self.plane.install(item, *kinds)
        self.plane.apply(self.plane.namespace(self.namespace), LOGIN, CONFIG, APP)

    def apply(self, *items, reason="UpToDate"):
        self.plane.apply(self.namespace, *items)
        return [self.plane.settled(self.namespace, item, reason)["status"] for item in items]

    def replace(self, *items):
        self.plane.apply(self.namespace, *items)
        for item in items:
            self.plane.approve(
                self.namespace, item, "ApprovalRequired" if item["kind"] == "App" else "ReplacementRequired"
            )
        self.apply(*items)

    def value(self, name):
        return secret_values(self.plane.until(self.namespace, secret(name), "be written", bool))

    def back_up(self):
        (self.local.folder / "records.backup").unlink(missing_ok=True)
        succeeds(self.local, "state", "backup", "records.backup", "--cluster")

    def changes(self):
        return len(self.fake.calls("apply"))


@pytest.fixture(scope="module")
def estate(binary):
    with ControlPlane() as plane, FakeProvider() as fake, Local([*PLUGINS, fake.plugins]) as local:
        key = new_key(local)
        local.env = {"KUBECONFIG": str(plane.kubeconfig), "TFBRIDGE_STATE_KEY_FILE": key.partition("=")[2]}
        found = Estate(plane, fake, local, key)
        with found.bridge:
            found.start()
            yield found


def test_the_status_of_a_tainted_object_names_a_command_that_keeps_it(estate):
    plane, local, namespace, half = estate.plane, estate.local, estate.namespace, thing("half")
    estate.fake.fail(apply="partial")
    plane.apply(namespace, half)
    plane.until(namespace, half, "be tainted", lambda it: condition(it["status"], "Ready")[1] == "Tainted")
    estate.fake.fail()
    status = plane.settled(namespace, half, "ReplacementRequired")["status"]
    listed, shown = (succeeds(local, "state", *words, "--cluster") for words in (["list"], ["show", "thing/half"]))
    assert re.search(r"shop +Thing/half +fake 1.0.0 +Tainted +half", listed) and "value: v" in shown
    assert "encrypted with the key" in local.call("state", "list", "--cluster", new_key(local, "wrong")).stderr

    removed = succeeds(local, *shlex.split(re.search("`tfbridge (.*?)`", message(status))[1]))
    assert CANARY not in listed + shown + removed
    [backup] = (local.state / "backups").rglob("half")
    assert backup.read_bytes().startswith(b"tfbridge-encrypted")
    plane.settled(namespace, half, "InvalidRecord")
    estate.apply(thing("half", import_={"id": "half"}))
    assert estate.fake.deleted() == []
    plane.delete(namespace, half)


def test_an_instance_is_forgotten_with_its_children_even_a_damaged_one(estate):
    plane, local, namespace, main = estate.plane, estate.local, estate.namespace, app("forgotten")
    estate.apply(main)
    estate.back_up()
    value = estate.value("forgotten")
    [head] = [it for it in plane.records(namespace, "records") if "Thing" in it["metadata"]["labels"].values()]
    plane.patch("records", head, {"data": {"record": "AAAA"}})
    listed = local.call("state", "list", "--cluster", "-n", namespace)
    assert listed.returncode == 1 and listed.stdout.count("Unreadable") == 1
    partial = local.call("state", "backup", "partial.backup", "--cluster", "-o", "json")
    assert (partial.returncode, len(json.loads(partial.stdout)["failed"])) == (1, 1)
    assert list(verdicts(restore(local, "--cluster")).values()) == ["Unknown Keep!"]

    removed = json.loads(succeeds(local, "state", "rm", "app/forgotten", "--cluster", "-o", "json"))
    assert len(removed["record"]["children"]) == 2 and plane.records(namespace, "records") == []
    plane.settled(namespace, main, "InvalidRecord")
    assert verdicts(restore(local, "--cluster")) == {}
    estate.apply(main)
    assert estate.value("forgotten") == value
    plane.delete(namespace, main)


def test_history_finds_the_state_namespace(estate):
    """It leaves a Thing that the next test applies too, since a deletion takes seconds."""
    estate.apply(thing("same"))
    printed = succeeds(estate.local, "history", "thing/same", "--cluster", "-n", estate.namespace, "-o", "json")
    assert [(it["result"], it["id"]) for it in json.loads(printed)["items"]] == [("Created", "same")]


def test_the_loss_of_the_state_namespace(estate):
    plane, local, namespace = estate.plane, estate.local, estate.namespace
    steady = [password("db"), thing("same"), app("calm")]
    estate.apply(*steady, password("rolled"), app("busy"), app("before"))
    estate.apply(*map(thing, ["updated", "replaced", "deleted", "old"]))
    values = {name: estate.value(name) for name in ("db", "calm", "busy", "before")}
    estate.back_up()
    assert (local.folder / "records.backup").read_bytes().startswith(b"tfbridge-encrypted")

    updated, created = thing("updated", value="w"), thing("created")
    heirs = [thing("new", "old", movedFrom={"name": "old"}), app("after", "before", movedFrom={"name": "before"})]
    replaced = [password("rolled", 30), thing("replaced", "replaced-2"), app("busy", "busy-2")]
    estate.apply(updated, created, *heirs)
    estate.replace(*replaced)
    plane.settled(namespace, thing("old"), "Moved")
    for item in (thing("deleted"), app("before")):
        plane.delete(namespace, item)
    rolled, changes = estate.value("rolled"), estate.changes()
    hidden = [text for it in (*values.values(), rolled) for text in it.values() if len(text) >= 20]

    found = restore(local, "--cluster", hidden=hidden)
    box = child(found, "busy", "box")
    moved = ["new", "after", child(found, "after", "box"), child(found, "after", "key")]
    left = ["before", child(found, "before", "box"), child(found, "before", "key")]
    assert verdicts(found) == {
        **dict.fromkeys(["rolled", "replaced", box], "Replaced Keep"),
        **dict.fromkeys([*moved, "old"], "Moved Keep"),
        **dict.fromkeys(left, "Moved Skip"),
        "created": "Created Keep",
        "deleted": "Deleted Skip",
    }

    plane.delete(None, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "records"}})
    assert local.call("state", "backup", "empty.backup", "--cluster").returncode == 1
    foreseen = restore(local, "--cluster", "--dry-run", hidden=hidden)
    assert "records" not in plane.kubectl("get", "namespaces")
    found = restore(local, "--cluster", hidden=hidden)
    assert verdicts(foreseen) == verdicts(found)
    assert verdicts(found) == {
        **dict.fromkeys(["replaced", box], "Replaced Skip!"),
        **dict.fromkeys([*moved, "old"], "Moved Restore"),
        child(found, "after", "key"): "Unknown Skip!",
        "rolled": "Unknown Skip!",
        "created": "Created Skip!",
        "deleted": "Deleted Skip",
    }
    assert all(it["metadata"]["labels"]["tfbridge.dev/key"] for it in plane.records(namespace, "records"))
    estate.apply(*steady, updated, heirs[0])
    plane.settled(namespace, thing("old"), "Moved")
    plane.settled(namespace, replaced[0], "InvalidRecord")
    assert estate.value("rolled") == rolled

    estate.apply(thing("created", import_={"id": found["created"]["id"]}))
    estate.apply(thing("replaced", "replaced-2", import_={"id": found["replaced"]["id"]}))
    restore(local, "--cluster", *re.search(r"--force \S+", found[child(found, "after", "key")]["message"])[0].split())
    local.write("child.yaml", succeeds(local, "import", "fake.Thing", "--id", "busy-2", "--name", box, "-n", namespace))
    succeeds(local, "apply", "child.yaml", "--yes")
    succeeds(local, "state", "push", "--overwrite", "--state-namespace", "records")
    assert estate.apply(replaced[2], heirs[1])[0]["outputs"] == {"box": "busy-2"}
    assert [estate.value(name) for name in ("db", "calm", "after")] == [values[it] for it in ("db", "calm", "before")]
    assert estate.value("busy")["key"] == values["busy"]["key"]
    assert [it["config"] for it in estate.fake.calls("apply")[changes:] if it["config"]["name"] != "busy-2"] == []


def test_the_loss_of_the_whole_cluster(estate):
    """It stops the bridge of the others, so it is their last."""
    fake, local = estate.fake, estate.local
    estate.namespace = estate.plane.namespace("mall")
    estate.plane.apply("mall", LOGIN, CONFIG)
    reader = manifest("fake", "Thing", "reader", {"name": "reader"}, **reads(password("vault"), secret="it.result"))
    steady = [password("vault"), reader, app("site")]
    estate.apply(*steady, thing("swapped"), thing("dropped"), password("former"))
    values = [estate.value(name) for name in ("vault", "site", "former")]
    estate.back_up()
    later = [thing("swapped", "swapped-2"), thing("late"), password("latter", movedFrom={"name": "former"})]
    estate.replace(later[0])
    estate.apply(*later[1:])
    for item in (thing("dropped"), password("former")):
        estate.plane.delete("mall", item)
    estate.bridge.controller.stop(signal.SIGTERM)
    changes = estate.changes()

    with ControlPlane() as plane:
        local.env["KUBECONFIG"] = str(plane.kubeconfig)
        unread = verdicts(restore(local, "--cluster", "--dry-run"))
        assert unread["reader"] == "Unknown Skip!" and "vault" not in unread
        emigrant = password("emigrant", movedFrom={"name": "former", "namespace": "mall"})
        emigrant["metadata"]["namespace"] = "abroad"
        words = local.stack([emigrant]), "--cluster", "--dry-run", "--skip-cloud"
        assert verdicts(restore(local, *words))["former"] == "Moved Skip!"
        assert verdicts(restore(local, *words, "--force", "mall/password/former"))["emigrant"] == "Moved Restore"
        files = local.stack([*PROVIDERS, LOGIN, CONFIG, APP, *steady, *later])
        found = restore(local, files, "--cluster", "-n", "mall", hidden=[values[0]["result"]])
        assert {name: it for name, it in verdicts(found).items() if it != "Unknown Skip!"} == {
            "swapped": "Replaced Hold!",
            "late": "Created Skip!",
            "dropped": "Deleted Skip",
            "latter": "Moved Restore",
        }
        assert (found["swapped"]["id"], found["late"]["id"]) == ("swapped-2", "late")

        fresh = Estate(plane, fake, local, estate.key)
        fresh.namespace = "mall"
        with fresh.bridge:
            fresh.start()
            fresh.apply(*steady, later[2], thing("late", import_={"id": "late"}))
            fresh.apply(later[0], reason="RemoteMissing")
            fresh.apply(thing("swapped", "swapped-2", import_={"id": "swapped-2"}))
            assert [fresh.value(name) for name in ("vault", "site", "latter")] == values
            assert fresh.changes() == changes


@pytest.fixture
def laptop(binary, fake):
    with Local([*PLUGINS, fake.plugins]) as local:
        yield local


def test_the_loss_of_a_folder(laptop, fake):
    steady = [password("db"), thing("same"), APP, app("calm")]
    spared = thing("spared", lifecycle={"deletion": "Abandon"})
    laptop.run("apply", [*steady, password("rolled"), thing("vanished"), spared, thing("old")])
    succeeds(laptop, "state", "backup", "records.backup")
    heir, rolled = thing("new", "old", movedFrom={"name": "old"}), password("rolled", 30, lifecycle={"replace": "Auto"})
    stack = [*steady, rolled, thing("vanished"), heir]
    assert all_are({name: it for name, it in laptop.run("apply", stack).items() if name != "old"}, "UpToDate")
    succeeds(laptop, "state", "rm", "thing/spared")
    (fake.remote / "vanished").unlink()
    assert verdicts(restore(laptop, "stack.yaml", "--force", "thing/old"))["old"].startswith("Moved")

    shutil.rmtree(laptop.state)
    fake.fail(read="quote")
    assert verdicts(restore(laptop, "stack.yaml", "--dry-run"))["same"] == "Unknown Skip!"
    assert verdicts(restore(laptop, "stack.yaml", "--dry-run", "--skip-cloud"))["same"] == "Unknown Restore"
    assert not laptop.state.exists()
    fake.fail()
    assert verdicts(restore(laptop, "stack.yaml")) == {
        "rolled": "Unknown Skip!",
        "vanished": "Deleted Hold!",
        "spared": "Deleted Skip!",
        "new": "Moved Restore",
    }
    assert restore(laptop, "stack.yaml", "--force", "default/password/rolled")["rolled"]["action"] == "Restore"
    changes = len(fake.calls("apply"))
    waiting = {name: it for name, it in reasons(laptop.run("apply", stack, "--prune")).items() if it != "UpToDate"}
    assert waiting == {"rolled": "ReplacementRequired", "vanished": "RemoteMissing"}
    assert len(fake.calls("apply")) == changes


def test_a_rename_whose_moved_from_is_gone_is_restored_by_setting_it_again(local):
    local.run("apply", [password("old")])
    succeeds(local, "state", "backup", "records.backup")
    shutil.rmtree(local.state)
    found = restore(local, local.stack([password("new"), manifest("random", "Pet", "unrelated")]))
    assert verdicts(found) == {"old": "Deleted Skip", "new": "Unknown Skip!", "unrelated": "Unknown Skip!"}
    assert "If it is Password/old renamed, name that in spec.movedFrom" in found["new"]["message"]
    assert "movedFrom" not in found["unrelated"]["message"]
    heir = password("new", movedFrom={"name": "old"})
    assert verdicts(restore(local, local.stack([heir]))) == {"new": "Moved Restore"}


def test_a_record_goes_back_to_the_name_that_a_revert_left(local):
    old = manifest("random", "Pet", "old")
    made = local.run("apply", [old])["old"]["id"]
    local.run("apply", [old, manifest("random", "Pet", "new", movedFrom={"name": "old"})])
    succeeds(local, "state", "backup", "records.backup")
    local.run("apply", [old], "--prune")
    shutil.rmtree(local.state)
    assert verdicts(restore(local, "stack.yaml")) == {"old": "Unknown Skip!"}
    assert restore(local, "stack.yaml", "--force", "pet/old")["old"]["action"] == "Restore"
    restored = local.run("apply", [old])
    assert all_are(restored, "UpToDate") and restored["old"]["id"] == made


def test_terraform_files_and_objects_that_the_cloud_names(local, moto):
    settings = json.dumps({"provider": {"aws": moto.terraform_settings()}})
    trust = {
        "Statement": [{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]
    }
    trust = json.dumps({"Version": "2012-10-17"} | trust)
    roles = {name: {"name": f"backups-{name}", "assume_role_policy": trust} for name in ("same", "reborn")}
    local.write("root/provider.tf.json", settings)
    local.write("root/main.tf.json", json.dumps({"resource": {"aws_iam_role": roles}}))
    succeeds(local, "apply", "root", "--yes")
    succeeds(local, "state", "backup", "records.backup")
    local.write("root/later.tf", 'resource "aws_internet_gateway" "later" {}')
    moto.client("iam").delete_role(RoleName="backups-reborn")
    moto.client("iam").create_role(RoleName="backups-reborn", AssumeRolePolicyDocument=trust)
    shutil.rmtree(local.state)
    assert verdicts(restore(local, "root")) == {"reborn": "Replaced Skip!", "later": "Unknown Skip!"}
    assert "backups-same" in succeeds(local, "state", "list")


def test_a_backup_is_private_never_overwritten_and_refused_unless_whole(local):
    def refusal(*words):
        result = local.call("state", *words)
        assert result.returncode == 1 and not result.stdout
        return result.stderr

    file, key = local.folder / "records.backup", new_key(local)
    assert "no state folder" in refusal("backup", file)
    local.run("apply", [password("db")])
    assert "not encrypted" in succeeds(local, "state", "backup", file)
    plain = file.read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600 and "exists already" in refusal("backup", file)
    piped = subprocess.run([BINARY, "state", "backup", "-", key, *local.flags], capture_output=True, check=True).stdout
    shutil.rmtree(local.state)
    for content, complaint in [
        (b"", "empty"),
        (plain[:-9], "damaged"),
        (gzip.decompress(plain), "unpacked"),
        (gzip.compress(b"{}"), "not a file from"),
        (piped, "encrypted with the key"),
    ]:
        file.write_bytes(content)
        assert complaint in refusal("restore", file, "stack.yaml")
    assert "--workspace default" in refusal("restore", file, "stack.yaml", key, "--workspace", "other")
    assert "of a state folder" in refusal("restore", file, key, "--cluster")
    assert "no record of" in refusal("restore", file, "stack.yaml", key, "--dry-run", "--force", "pet/db")
    assert not local.state.exists()
    subprocess.run([BINARY, "state", "restore", "-", "--skip-cloud", key, *local.flags], input=piped, check=True)
    assert all_are(local.run("plan", [password("db")], key), "UpToDate")
