"""UpToDate is true and nothing is stuck, in a local run: failed updates, edits without effect, restores and guards."""

import json
import shutil

import pytest

from fake_provider.site import thing
from harness import all_are, annotated, errors, manifest, message, reason, reasons, wait


def warnings(status):
    return [problem["field"] for problem in status.get("problems", []) if problem["severity"] == "Warning"]


def test_a_failed_update_of_a_field_that_no_read_returns_is_tried_again(site):
    site.run("apply", [thing("a", value="old")])
    site.fake.fail(apply="boastful", read="blind")
    for _ in range(2):
        assert all_are(site.run("apply", [thing("a", value="new")]), "ApplyFailed")
    site.fake.fail(read="blind")
    assert all_are(site.run("apply", [thing("a", value="new")]), "UpToDate")
    assert site.read("a")["value"] == "new"


def test_a_failed_update_that_took_effect_is_not_repeated(site):
    site.run("apply", [thing("a", value="old")])
    site.fake.fail(apply="partial")
    assert all_are(site.run("apply", [thing("a", value="new")]), "ApplyFailed")
    assert all_are(site.run("apply", [thing("a", value="new")]), "UpToDate")


def test_a_failed_update_that_may_have_taken_effect_is_undone_by_a_revert(site):
    site.run("apply", [thing("a", value="old")])
    site.fake.fail(apply="partial", read="blind")
    site.run("apply", [thing("a", value="new")])
    site.fake.fail(read="blind")
    assert all_are(site.run("apply", [thing("a", value="old")]), "UpToDate")
    assert site.read("a")["value"] == "old"


def test_an_object_that_is_not_visible_yet_is_neither_made_again_nor_forgotten(site):
    site.fake.fail(read="absent")
    for verb, reads in (("apply", 2), ("apply", 4), ("destroy", 6)):
        run = site.local.start(verb, site.local.stack([thing("a")]), "--yes")
        wait("reads", lambda count=reads: len(site.fake.calls("read")) >= count)
        run.stop()
    assert (len(site.fake.calls("apply")), set(site.records())) == (1, {"a"})
    site.fake.fail()
    site.run("destroy", [thing("a")])
    assert site.remote() == set()


def test_an_object_that_no_read_has_found_in_five_minutes_is_gone(site):
    site.fake.fail(read="absent")
    run = site.local.start("apply", site.local.stack([thing("a")]), "--yes")
    wait("reads", lambda: len(site.fake.calls("read")) >= 2)
    run.stop()
    assert all_are(site.run("plan", [thing("a")]), "NotYetVisible")
    path = site.local.state / "records/fake.tfbridge.dev/default/Thing/a"
    record = json.loads(path.read_text())
    record["current"]["unseenSince"] -= 5 * 60
    path.write_text(json.dumps(record))
    assert site.run("plan", [thing("a")])["a"]["plan"]["action"] == "Create"


def test_a_changed_import_is_followed_by_an_observer_and_warned_of_by_an_owner(site):
    def stack(suffix):
        return [
            thing("observer", {"mode": "Observe"}, {"import": {"id": f"seen{suffix}"}}, name=None),
            thing("owner", {}, {"import": {"id": f"owned{suffix}"}}, name="owned1"),
        ]

    for name in ("seen1", "seen2", "owned1", "owned2"):
        site.put(name)
    site.run("apply", stack(1))
    found = site.run("apply", stack(2))
    assert [(found[name]["id"], warnings(found[name])) for name in ("observer", "owner")] == [
        ("seen2", []),
        ("owned1", ["spec.import"]),
    ]
    assert warnings(site.run("apply", stack(1))["owner"]) == []
    assert reason(site.run("apply", stack(3))["observer"]) == "ImportFailed"


def test_an_observer_that_becomes_an_owner_takes_the_object_that_it_names_then(site):
    for name in ("seen", "wanted"):
        site.put(name)
    site.run("apply", [thing("a", {"mode": "Observe"}, {"import": {"id": "seen"}}, name=None)])
    found = site.run("apply", [thing("a", {}, {"import": {"id": "wanted"}}, name="wanted")])["a"]
    assert (reason(found), found["id"]) == ("UpToDate", "wanted")


def test_an_unknown_field_holds_a_deletion_and_an_unknown_annotation_is_warned_of(site):
    [warned] = site.run("apply", [annotated(thing("a"), "prevent-destory")])["a"]["problems"]
    assert (warned["severity"], "prevent-destroy" in json.dumps(warned)) == ("Warning", True)
    found = site.run("destroy", [thing("a", {}, {"managementPolicies": ["Observe"]})])["a"]
    assert ([problem["field"] for problem in errors(found)], site.remote()) == (["spec.managementPolicies"], {"a"})


def test_a_restored_state_folder_revives_no_approval(site):
    site.run("apply", [thing("a", name="first")])
    backup = shutil.copytree(site.local.state, site.local.folder / "backup")
    edited = [thing("a", name="second")]
    spent = site.run("plan", edited)["a"]
    site.run("apply", edited, spent)
    site.put("first", value="live again")
    shutil.rmtree(site.local.state)
    shutil.copytree(backup, site.local.state)

    stopped = site.run("apply", edited, spent)["a"]
    assert (reason(stopped), f"--approve {stopped['plan']['id']}" in message(stopped)) == ("InvalidRecord", True)
    assert all_are(site.run("apply", edited, spent, stopped), "ReplacementRequired")
    assert all_are(site.run("apply", edited, spent, stopped), "ReplacementRequired")
    assert site.fake.deleted() == ["first"]


def test_a_deleted_record_makes_the_object_again(site):
    site.run("apply", [thing("a")])
    (site.local.state / "records/fake.tfbridge.dev/default/Thing/a").unlink()
    assert all_are(site.run("apply", [thing("a")]), "UpToDate")
    assert (len(site.fake.calls("apply")), site.fake.deleted()) == (2, [])


def test_a_record_that_comes_back_after_its_deletion_revives_no_approval(site):
    guarded = [thing("a", {"mode": "Approve"})]
    site.run("apply", guarded, site.run("plan", guarded)["a"])
    backup = shutil.copytree(site.local.state, site.local.folder / "backup")
    spent = site.run("destroy", guarded)["a"]
    site.run("destroy", guarded, spent)
    site.put("a")
    shutil.copytree(backup, site.local.state, dirs_exist_ok=True)
    assert (reason(site.run("destroy", guarded, spent)["a"]), site.remote()) == ("InvalidRecord", {"a"})


@pytest.mark.parametrize("order", ["DestroyFirst", "CreateFirst"])
def test_an_edit_that_lifts_a_guard_reaches_the_deletion_in_a_replacement(local, moto, order):
    def stack(suffix, **fields):
        lifecycle = {"replace": "Auto", "replaceOrder": order}
        bucket = manifest("aws", "S3Bucket", "b", {"bucket": order.lower() + suffix} | fields, lifecycle=lifecycle)
        return [moto.provider_config(), bucket]

    local.run("apply", stack("1"))
    moto.client("s3").put_object(Bucket=f"{order.lower()}1", Key="k", Body=b"x")
    assert all_are(local.run("apply", stack("2")), "ApplyFailed")
    assert all_are(local.run("apply", stack("2", forceDestroy=True)), "UpToDate")


def test_an_edit_that_lifts_a_guard_reaches_the_deletion(local, moto):
    def stack(**fields):
        bucket = manifest("aws", "S3Bucket", "bucket", {"bucket": "guarded"} | fields.get("bucket", {}))
        keys = {"name": "guarded", "hashKey": "k", "attribute": [{"name": "k", "type": "S"}]}
        table = keys | {"billingMode": "PAY_PER_REQUEST", "deletionProtectionEnabled": not fields}
        return [moto.provider_config(), bucket, manifest("aws", "DynamodbTable", "table", table)]

    local.run("apply", stack())
    moto.client("s3").put_object(Bucket="guarded", Key="k", Body=b"x")
    assert all_are(local.run("destroy", stack()), "ApplyFailed")
    assert reasons(local.run("destroy", stack(bucket={"forceDestroy": True}))) == {
        "bucket": "Deleted",
        "table": "Deleted",
    }
    assert "guarded" not in moto.client("dynamodb").list_tables()["TableNames"]


def test_a_plan_during_another_run_says_so(site):
    site.fake.fail(apply="hang")
    site.local.start("apply", site.local.stack([thing("a")]), "--yes")
    wait("the create", lambda: site.fake.calls("apply"))
    found = site.run("plan", [thing("a")])["a"]
    site.fake.release()
    assert (reason(found), "Another run" in message(found)) == ("Applying", True)
