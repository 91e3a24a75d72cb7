"""Records that are encrypted with --state-key-file, in a folder and in a cluster."""

import base64
import gzip
import json
import os
import signal

import pytest

from harness import (
    Bridge,
    all_are,
    free_port,
    manifest,
    message,
    provider,
    secret,
    secret_values,
    wait,
)
from harness.chart import CHART, helm
from harness.local import succeeds
from harness.metrics import scrape
from harness.modules import instance, module

MARK = b"tfbridge-encrypted 1 "
PET = manifest("random", "Pet", "cat", {"length": 5})
PASSWORD = manifest("random", "Password", "db", {"length": 24, "special": False}, writeSecret={"name": "db"})
LITTER = module("litter", 'resource "random_pet" "one" { length = 5 }\noutput "name" { value = random_pet.one.id }')


@pytest.fixture
def keys(local):
    """The flags for the keys with these names, which are made on first use."""

    def flags(*names):
        for name in names:
            if not (local.folder / name).exists():
                local.write(name, base64.b64encode(os.urandom(32)).decode() + "\n")
        return [f"--state-key-file={local.folder / name}" for name in names]

    return flags


def files(local):
    return {path: path.read_bytes() for path in local.state.rglob("*") if path.is_file() and path.name != "lock"}


def test_a_folder_is_encrypted_rotated_and_decrypted_with_its_backups_and_workspaces(local, keys):
    stack = [PET, LITTER, instance(LITTER)]
    made = local.run("apply", [*stack, manifest("random", "Pet", "gone", {"length": 5})])
    other = local.run("apply", [PET], "--workspace=other")["cat"]["id"]
    succeeds(local, "state", "rm", "pet/gone")
    plain = files(local)
    ids = [made["cat"]["id"], made["gone"]["id"], made["main"]["outputs"]["name"], other]
    assert all_are(local.run("plan", stack, *keys("old")), "UpToDate")

    for given, counts in [(["old"], (5, 0)), (["old"], (0, 5)), (["new", "old"], (5, 0))]:
        report = json.loads(succeeds(local, "state", "rekey", "-o", "json", *keys(*given)))
        assert (report["rewritten"], report["unchanged"], report["failed"]) == (*counts, [])
        assert [it for it in ids if any(it.encode() in content for content in files(local).values())] == []
    assert all_are(local.run("plan", stack, *keys("new")), "UpToDate")
    succeeds(local, "state", "rekey", "--decrypt", *keys("new"))
    assert files(local) == plain


def test_a_missing_or_wrong_key_or_another_name_changes_nothing(local, keys):
    local.run("apply", [PET], *keys("right"))
    before = files(local)
    for flags in ([], keys("wrong")):
        for words in (["apply", "stack.yaml", "--yes"], ["destroy", "stack.yaml", "--yes"], ["state", "list"]):
            result = local.call(*words, *flags)
            assert result.returncode == 1 and "encrypted with the key" in result.stderr, result.stderr
    assert local.call("state", "rekey", *keys("wrong")).returncode == 1
    assert files(local) == before

    [record] = (local.state / "records").rglob("cat")
    record.rename(record.with_name("dog"))
    status = local.run("apply", [manifest("random", "Pet", "dog")], *keys("right"))["dog"]
    assert "does not decrypt" in message(status)


def test_a_key_file_is_read_as_editors_save_it_and_never_quoted(local, keys):
    local.run("apply", [PET], *keys("key"))
    key = (local.folder / "key").read_text().strip()
    for encoding in ("utf-8-sig", "utf-16"):
        (local.folder / "saved").write_bytes(f" {key} \r\n\r\n".encode(encoding))
        assert "Pet/cat" in succeeds(local, "state", "list", *keys("saved"))
    for wrong in ("", key[:-4], key + key):
        local.write("saved", wrong)
        result = local.call("state", "list", *keys("saved"))
        assert result.returncode == 1 and "32 bytes in base64" in result.stderr and key[:20] not in result.stderr


def test_a_cluster_rotates_its_key_and_stops_without_it(binary, plane, namespace, local, keys):
    port, local.env["KUBECONFIG"] = free_port(), str(plane.kubeconfig)
    state, main = plane.namespace(), instance(LITTER)

    def stored():
        found = [it for it in plane.items(state, "v1", "Secret") if "record" in it["data"]]
        return [base64.b64decode(it["data"]["record"]) for it in found]

    def restart(*flags):
        bridge.restart_controller(f"--http-listen=127.0.0.1:{port}", *flags, how=signal.SIGTERM)

    def counted(expected):
        def counts():
            return {k.split('"')[1]: n for k, n in scrape(port).items() if k.startswith("tfbridge_records{") and n}

        wait(f"the metric to count {expected}", lambda: counts() == expected)

    def rekey(*flags):
        words = "state", "rekey", "--cluster", "--state-namespace", state, "-o", "json", *flags
        return json.loads(wait("all to be rewritten", lambda: (it := local.call(*words)).returncode == 0 and it.stdout))

    with Bridge(plane, state_namespace=state) as bridge:
        bridge.start("--write-plain", *keys("old"))
        plane.install(provider("random", resources=["random_pet", "random_password"]), "Password")
        plane.apply(namespace, PASSWORD, LITTER, main)
        plane.settled(namespace, PASSWORD)
        outputs = plane.settled(namespace, main)["status"]["outputs"]
        value = secret_values(plane.get(namespace, secret("db")))["result"]
        assert any(value.encode() in gzip.decompress(it) for it in stored())

        restart(*keys("old"))
        counted({rekey(*keys("old"))["key"]: 4})
        restart(*keys("new", "old"))
        new = rekey(*keys("new", "old"))["key"]
        counted({new: 4})
        assert [it[: len(MARK) + 16] for it in stored()] == [MARK + new.encode()] * 4

        before = stored()
        restart(*keys("old"))
        counted({"unknown": 4})
        for item in (PASSWORD, main):
            assert new in message(plane.settled(namespace, item, "InvalidRecord")["status"])
        assert stored() == before

        restart(*keys("new"))
        plane.settled(namespace, PASSWORD)
        assert plane.settled(namespace, main)["status"]["outputs"] == outputs
        assert secret_values(plane.get(namespace, secret("db")))["result"] == value
        hidden = [value, *((local.folder / name).read_text().strip() for name in ("old", "new"))]
        assert [it for it in hidden if it in bridge.output()] == []
        for item in (PASSWORD, main, LITTER):
            plane.delete(namespace, item)


def test_the_chart_wants_both_the_secret_and_its_keys():
    image = {"image": {"repository": "localhost/tfbridge"}}
    for half in ({"secretName": "state-keys"}, {"keys": ["a"]}):
        result = helm("template", "tfbridge", CHART, values=image | {"encryption": half}, check=False)
        assert result.returncode == 1 and "needs encryption." in result.stderr
