"""What waits, what goes ahead and what is left after a failure, for every lifecycle setting."""

import os
import shlex

from fake_provider.site import thing
from harness import (
    BINARY,
    all_are,
    annotated,
    condition,
    config_map,
    errors,
    manifest,
    message,
    plugin_flags,
    provider_config,
    reasons,
)
from harness.process import run

AUTO = {"replace": "Auto"}
ROLL = {"replace": "Auto", "replaceOrder": "CreateFirst"}


def test_each_replace_setting_and_order(site):
    lifecycles = {
        "approve": {},
        "never": {"replace": "Never"},
        "auto": AUTO,
        "roll": ROLL,
        "abandon": AUTO | {"deletion": "Abandon"},
        "careful": AUTO | {"mode": "Approve"},
    }
    site.run("apply", [thing(name) for name in lifecycles])
    renamed = [thing(name, lifecycle, name=f"{name}2") for name, lifecycle in lifecycles.items()]
    first = site.run("apply", renamed)
    waiting = {name: first[name] for name in ("approve", "never", "careful")}
    assert reasons(first) == dict.fromkeys(lifecycles, "UpToDate") | dict.fromkeys(waiting, "ReplacementRequired")
    assert {condition(status, "Ready")[0] for status in first.values()} == {"True"}
    assert 'spec.forProvider.name from "approve" to "approve2", because the spec was' in message(first["approve"])
    assert "--approve" not in message(first["never"])

    second = site.run("apply", renamed, *waiting.values())
    assert reasons(second) == dict.fromkeys(lifecycles, "UpToDate") | {"never": "ReplacementRequired"}
    assert site.remote() == {"approve2", "never", "auto2", "roll2", "abandon", "abandon2", "careful2"}


def test_only_an_edit_replaces_automatically_and_never_first_after_an_import(site):
    def stack(suffix):
        reads = {"inputs": {"names": {"configMap": {"name": "names"}}}, "expressions": {"name": "names.next"}}
        adopted = thing("adopted", AUTO, {"import": {"id": "adopted"}}, name=f"adopted{suffix}")
        return [config_map("names", next=f"read{suffix}"), thing("read", AUTO, reads, name=None), adopted]

    site.put("adopted")
    assert all_are(site.run("apply", stack("")), "UpToDate")
    waiting = site.run("apply", stack("2"))
    assert all_are(waiting, "ReplacementRequired")
    assert [c["cause"] for c in waiting["read"]["plan"]["changes"] if c.get("forcesReplacement")] == ["Input"]
    assert all_are(site.run("apply", stack("2"), *waiting.values()), "UpToDate")
    assert reasons(site.run("apply", stack("3"))) == {"read": "ReplacementRequired", "adopted": "UpToDate"}
    assert site.remote() == {"read2", "adopted3"}


def test_an_approval_is_good_for_one_plan_once(site):
    def guarded(**fields):
        return thing("a", {"mode": "Approve"}, **{"value": "v", "secret": "one", "token": "one"} | fields)

    def plan_id(**fields):
        return site.run("plan", [guarded(**fields)])["a"]["plan"]["id"]

    create = site.run("apply", [guarded()])["a"]
    assert (condition(create, "Synced")[1], site.remote()) == ("ApprovalRequired", set())
    program, *words = shlex.split(message(create).partition("To go ahead: ")[2])
    assert (program, words[-2:]) == ("tfbridge", ["--approve", create["plan"]["id"]])
    flags = *plugin_flags([site.fake.plugins]), "--cache-dir", site.fake.folder / "cache", "--yes"
    run(BINARY, *words, *flags, cwd=site.local.folder, env=os.environ)
    assert site.remote() == {"a"}

    site.put("a", value="drifted")
    repair = plan_id()
    assert len({repair, plan_id(secret="two"), plan_id(token="two")}) == 3
    in_git = [annotated(guarded(), "approve", repair)]
    assert all_are(site.run("apply", in_git), "UpToDate")
    site.put("a", value="drifted")
    assert all_are(site.run("apply", in_git), "ApprovalRequired")

    deletion = site.run("destroy", in_git)
    assert all_are(deletion, "ApprovalRequired")
    assert site.read("a")["value"] == "drifted"
    site.run("destroy", in_git, deletion["a"])
    assert (site.remote(), site.records()) == (set(), {})


def test_observing_pausing_and_abandoning_leave_the_object_alone(site):
    site.run("apply", [thing(name, value="old") for name in ("observed", "narrowed", "paused", "abandoned")])
    stack = [
        thing("observed", {"mode": "Observe"}, value="new"),
        thing("narrowed", {"mode": "Observe"}),
        annotated(thing("paused", value="new"), "paused", "true"),
        thing("abandoned", {"deletion": "Abandon"}, value="old"),
    ]
    found = site.run("apply", stack)
    assert reasons(found) == {
        "observed": "ChangesPending",
        "narrowed": "UpToDate",
        "paused": "Paused",
        "abandoned": "UpToDate",
    }
    assert {condition(status, "Ready")[0] for status in found.values()} == {"True"}
    site.fake.fail(configure="error")
    site.run("destroy", stack)
    assert set(site.records()) == {"paused"}
    assert [site.read(name)["value"] for name in found] == ["old"] * 4


def test_a_vanished_object_is_made_again_unless_that_needs_a_person(site):
    def stack(label):
        other = {"providerConfigRef": {"name": "other"}}
        things = [thing("auto"), thing("asks", {"recreate": "Approve"}), thing("moved", {}, other)]
        return [provider_config("fake", {"label": label}, "other"), *things, thing("doomed", {}, other)]

    site.run("apply", stack("here"))
    for file in site.fake.remote.iterdir():
        file.unlink()
    found = site.run("apply", stack("there"))
    assert reasons(found) == dict.fromkeys(found, "RemoteMissing") | {"auto": "UpToDate"}
    assert condition(found["asks"], "Ready")[0] == "False"
    again = site.run("apply", stack("there"), found["asks"], found["moved"])
    assert reasons(again) == dict.fromkeys(found, "UpToDate") | {"doomed": "RemoteMissing"}

    deletion = site.run("destroy", stack("there"), again["doomed"])
    assert (reasons(deletion)["doomed"], set(site.records())) == ("RemoteMissing", {"doomed"})
    site.run("destroy", stack("there"), deletion["doomed"])
    assert (site.remote(), site.records()) == (set(), {})


def test_a_create_first_replacement_that_fails_halfway_loses_neither_object(site):
    names = "refused", "partial", "undeletable", "undone"
    site.run("apply", [thing(name) for name in names])
    site.put("undeletable", faults={"apply": "error"})
    faults = {"refused": {"apply": "error"}, "partial": {"apply": "partial"}, "undone": {"apply": "partial"}}
    failed = site.run("apply", [thing(name, ROLL, name=f"{name}2", faults=faults.get(name)) for name in names])
    assert all_are(failed, "ApplyFailed")
    assert site.remote() == {*names, "partial2", "undeletable2", "undone2"}
    assert [site.records()[name]["deposed"] for name in names] == [0, 1, 1, 1]
    assert [condition(failed[name], "Ready")[0] for name in names] == ["True", "False", "True", "False"]

    for name in site.remote():
        site.put(name, faults=None)
    site.put("undone", value="the original")
    mended = [*(thing(name, ROLL, name=f"{name}2") for name in names[:3]), thing("undone", ROLL)]
    assert all_are(site.run("apply", mended), "UpToDate")
    assert site.remote() == {"refused2", "partial2", "undeletable2", "undone"}
    assert site.read("undone")["value"] == "the original"
    assert {record["deposed"] for record in site.records().values()} == {0}


def test_a_create_first_replacement_with_the_same_id_deletes_nothing(local):
    target = local.folder / "kept.txt"

    def file(permission):
        fields = {"filename": str(target), "content": "text", "filePermission": permission}
        return [manifest("local", "File", "a", fields, lifecycle=ROLL)]

    local.run("apply", file("0644"))
    status = local.run("apply", file("0600"))["a"]
    assert (condition(status, "Synced")[1], status["atProvider"]["filePermission"]) == ("UpToDate", "0600")
    assert target.read_text(encoding="utf-8") == "text"


def test_a_destroy_first_replacement_goes_on_after_its_create_failed(site):
    site.run("apply", [thing("a")])
    doomed = [thing("a", name="b", faults={"apply": "error"})]
    failed = site.run("apply", doomed, site.run("plan", doomed)["a"])["a"]
    assert (condition(failed, "Synced")[1], condition(failed, "Ready")[0]) == ("ApplyFailed", "False")
    assert site.remote() == set()
    assert all_are(site.run("apply", [thing("a", name="b")]), "UpToDate")
    assert site.remote() == {"b"}


def test_a_half_made_object_is_kept_and_each_attempt_takes_an_approval(site):
    site.fake.fail(apply="partial")
    failed = site.run("apply", [thing("a")])["a"]
    assert (condition(failed, "Synced")[1], condition(failed, "Ready")[0]) == ("ApplyFailed", "False")
    assert failed["id"] == "a"
    site.fake.fail(apply="error")
    waiting = site.run("apply", [thing("a")])["a"]
    assert condition(waiting, "Synced")[1] == "ReplacementRequired"
    assert all_are(site.run("apply", [thing("a")], waiting), "ApplyFailed")
    site.fake.fail()
    again = site.run("apply", [thing("a")], waiting)
    assert all_are(again, "ReplacementRequired")
    assert condition(site.run("apply", [thing("a")], again["a"])["a"], "Ready")[0] == "True"


def test_a_lost_create_stops_until_it_is_imported_or_approved(site):
    names = "made", "unmade", "made-doomed", "unmade-doomed"
    site.fake.fail(apply="exit")
    for name in names:
        assert all_are(site.run("apply", [thing(name)]), "CreateOutcomeUnknown")
    site.fake.fail()
    site.put("made")
    site.put("made-doomed")
    lost = site.run("apply", [thing(name) for name in names])
    assert all_are(lost, "CreateOutcomeUnknown")
    assert "spec.import" in message(lost["made"])
    assert f"--approve {lost['made']['plan']['id']}" in message(lost["made"])
    assert len(site.fake.calls("apply")) == len(names)

    imported = thing("made", {}, {"import": {"id": "made"}})
    assert all_are(site.run("apply", [imported, thing("unmade")], lost["unmade"]), "UpToDate")
    assert len(site.fake.calls("apply")) == len(names) + 1

    deletion = site.run("destroy", [thing(name) for name in names[2:]])
    assert all_are(deletion, "CreateOutcomeUnknown")
    doomed = [thing("made-doomed", {}, {"import": {"id": "made-doomed"}}), thing("unmade-doomed")]
    site.run("destroy", doomed, deletion["unmade-doomed"])
    assert site.remote() == set(site.records()) == {"made", "unmade"}


def test_the_text_of_its_error_decides_whether_a_create_is_lost_or_tried_again(site):
    def statuses(*codes):
        return [text for code in codes for text in (f"StatusCode: {code}, api error", f"googleapi: Error {code}: no")]

    broken = ['Post "/": EOF', "read: connection reset by peer", "write: broken pipe"]
    late = ["context deadline exceeded", "read: i/o timeout", "timeout while waiting for state to become 'ready'"]
    unclear = [*broken, *late, *statuses(500, 502, 504)]
    clear = ["quota exceeded", "dial tcp: i/o timeout", "connect: connection refused", *statuses(400, 429, 503)]
    texts = {f"n{number}": text for number, text in enumerate(unclear + clear)}
    site.run("apply", [thing(name, faults={"apply": f"say:{text}"}) for name, text in texts.items()])
    assert len(site.fake.calls("apply")) == len(texts)
    found = {texts[name]: why for name, why in reasons(site.run("apply", map(thing, texts))).items()}
    assert found == dict.fromkeys(unclear, "CreateOutcomeUnknown") | dict.fromkeys(clear, "UpToDate")
    assert {texts[name] for name in site.remote()} == set(clear)


def test_a_broken_spec_is_deleted_unless_it_may_mean_to_keep_the_object(site):
    deleted = [
        thing("typo", nmae="x", name=None),
        thing("input", {}, {"inputs": {"gone": {"secret": {"name": "gone"}}}, "expressions": {"value": "gone.x +"}}),
        thing("interval", {"interval": "soon"}),
        thing("config", {}, {"providerConfigRef": {"kind": "Nonsense"}}),
    ]
    kept = [
        thing("mistyped", {"deletion": "Abandn"}),
        thing("misplaced", {}, {"deletion": "Abandon"}),
        thing("foreign", {}, {"deletionPolicy": "Orphan"}),
    ]
    site.run("apply", [thing(item["metadata"]["name"]) for item in deleted + kept])
    found = site.run("destroy", deleted + kept)
    assert site.remote() == set(site.records()) == {"mistyped", "misplaced", "foreign"}
    assert [problem["field"] for problem in errors(found["misplaced"])] == ["spec.deletion"]


def test_pruning_goes_through_the_config_that_last_found_the_object(site):
    configs = [provider_config("fake", {"label": name}, name) for name in ("first", "second")]

    def through(name, config):
        return thing(name, {}, {"providerConfigRef": {"name": config}})

    site.run("apply", [*configs, through("typo", "first"), through("moved", "first")])
    found = site.run("apply", [*configs, through("typo", "frist"), through("moved", "second")])
    assert [condition(found[name], "Synced")[0] for name in ("typo", "moved")] == ["False", "True"]
    site.local.run("apply", configs, "--prune")
    assert site.remote() == set()
    assert sorted(call["label"] for call in site.fake.calls("apply")[2:]) == ["first", "second"]


def test_a_failed_update_does_not_make_its_fields_owned(site):
    site.run("apply", [thing("a")])
    site.put("a", value="by hand")
    site.fake.fail(apply="error")
    assert all_are(site.run("apply", [thing("a", value="mine")]), "ApplyFailed")
    site.fake.fail()
    assert site.run("apply", [thing("a")])["a"]["drift"] == [{"field": "spec.forProvider.value", "value": "by hand"}]


def test_prevent_destroy_in_any_spelling_stops_a_replacement_too(local):
    def pet(length):
        item = manifest("random", "Pet", "p", {"length": length}, lifecycle=AUTO)
        item["metadata"]["annotations"] = {"tfbridge.dev/prevent-destroy": "True"}
        return [item]

    first = local.run("apply", pet(2))["p"]["id"]
    status = local.run("apply", pet(3))["p"]
    assert (status["id"], condition(status, "Synced")[1]) == (first, "ReplacementRequired")
    local.run("destroy", pet(2))
    assert local.last.returncode == 1 and local.run("plan", pet(2))["p"]["id"] == first
