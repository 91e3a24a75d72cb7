"""`compat run`: verdicts, the checks that nobody asks for, and cleaning up."""

import json
import os
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BIN, BINARY, OLD_PLUGINS, PLUGINS, Local, manifest, provider_config, secret

SECRET = "hunter2-do-not-show"
PET = """\
name: a pet survives an upgrade
provider: hashicorp/random
version: 3.1.0
kind: Pet
given:
  - {apiVersion: random.tfbridge.dev/v1alpha1, kind: Id, metadata: {name: seed}, spec: {forProvider: {byteLength: 4}}}
steps:
  - spec:
      forProvider: {length: 2, keepers: {odd: "$${x} %{y}", release: 1.10}}
      inputs: &inputs {seed: {resource: {kind: Id, name: seed}}}
      expressions: {prefix: seed.hex}
    expect: {action: Create, atProvider: {keepers: {release: "1.10"}}}
  - {version: 3.9.0, expect: {action: None}}
  - spec:
      forProvider: {length: 3, keepers: {odd: "$${x} %{y}", release: 1.10}}
      inputs: *inputs
      expressions: {prefix: seed.hex}
    expect: {action: Replace, fields: [length]}
  - spec: {forProvider: {lenght: 3}}
    expect: {problems: [{reason: UnknownField, field: lenght, message: did you mean length}]}
"""


@pytest.fixture
def runner(binary, fake):
    with Local([*PLUGINS, *OLD_PLUGINS, fake.plugins]) as local:
        yield local


def step(name, expect=None, spec=None, **fields):
    return {"spec": {"forProvider": {"name": name, **fields}, **(spec or {})}, "expect": expect}


def thing(name, *steps, **more):
    return {"name": name, "provider": "fake", "kind": "Thing", "steps": steps, **more}


def play(runner, scenarios, *flags):
    """Returns each scenario's result by name. `runner.last` keeps the raw result."""
    file = scenarios if isinstance(scenarios, str) else runner.stack(scenarios, "scenarios.yaml")
    runner.last = runner.call("compat", "run", file, "-o", "json", *flags, timeout=120)
    assert runner.last.stdout, runner.last.stderr
    report = json.loads(runner.last.stdout)
    assert runner.last.returncode == (1 if report["summary"]["failed"] else 0)
    return {scenario["name"]: scenario for scenario in report["scenarios"]}


def said(scenario, key="findings"):
    return "\n".join(
        line for part in (scenario["setUp"], *scenario["steps"], scenario["cleanUp"]) for line in part[key]
    )


def gone(scenario):
    return {entry["name"]: entry["gone"] for entry in scenario["cleanUp"]["objects"]}


def remote(fake):
    return sorted(path.name for path in fake.remote.iterdir())


def kept(runner):
    return list(runner.folder.glob(".tfbridge-run-*"))


def finish(command):
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    result = subprocess.run(command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_real_providers_pass_and_opentofu_agrees(runner):
    target = runner.folder / "made.txt"
    steps = [
        {"spec": {"forProvider": {"filename": str(target), "content": text}}, "expect": {"action": action}}
        for text, action in (("a", "Create"), ("b", "Replace"))
    ]
    runner.write("all/pet.yaml", PET)
    runner.stack([{"name": "file", "provider": "local", "kind": "File", "steps": steps}], "all/sub/file.yml")
    pet, file = play(runner, "all", "--against", "tofu", "--tofu", BIN / "tofu").values()

    assert pet["passed"] and file["passed"], said(pet) + said(file)
    assert json.loads(runner.last.stdout)["summary"] == {"scenarios": 2, "passed": 2, "failed": 0, "steps": 6}
    assert pet["types"] == ["random_id", "random_pet"]
    assert [(it["version"], it["action"], it["tofu"]["action"], it["tofu"]["forcing"]) for it in pet["steps"]] == [
        ("3.1.0", "Create", "Create", []),
        ("3.9.0", "None", "None", []),
        ("3.9.0", "Replace", "Replace", ["length"]),
        ("3.9.0", None, None, []),
    ]
    assert pet["steps"][3]["tofu"]["invalid"] and pet["steps"][0]["imported"] == "unsupported"
    assert gone(pet) == {"subject": "uncheckable", "seed": "uncheckable"} and gone(file) == {"subject": "held"}
    assert not target.exists() and not kept(runner) and not runner.state.exists()


def test_an_import_id_for_a_type_without_import_fails(runner):
    scenario = {"provider": "random", "kind": "Pet", "import": {"id": "self.id"}, "steps": [{}]}
    [result] = play(runner, [scenario]).values()
    assert not result["passed"] and "import: NotAllowed" in said(result), said(result)


def test_a_difference_from_opentofu_fails_unless_ownership_explains_it(runner, fake):
    # The fake provider speaks no TLS.
    runner.env["TF_DISABLE_PLUGIN_TLS"] = "1"
    drifting = thing("drift", step("a", faults={"read": "stray"}), {"expect": {"action": "None"}})
    [result] = play(runner, [drifting], "--tofu", BIN / "tofu").values()
    assert result["passed"] and [it["tofu"]["agrees"] for it in result["steps"]] == [True, False], said(result)
    assert "plans Update, but tfbridge plans None: unsetFields: Ignore leaves [value] alone" in said(result, "notes")
    assert not remote(fake) and not kept(runner)

    refusing = runner.write("bin/tofu", "#!/bin/sh\ncat main.tf.json >&2\nexit 1\n")
    refusing.chmod(0o755)
    runner.env["PATH"] = f"{refusing.parent}:{os.environ['PATH']}"
    [result] = play(runner, [thing("refused", step("a", secret=SECRET))], "--against", "tofu").values()
    assert not result["passed"] and "(sensitive)" in said(result)
    assert SECRET not in runner.last.stdout + runner.last.stderr


def test_an_opentofu_that_cannot_start_the_provider_does_not_agree_with_a_refusal(runner):
    invalid = thing("invalid", step("a", {"problems": [{"reason": "UnknownField"}]}, typo=1))
    [result] = play(runner, [invalid], "--tofu", BIN / "tofu").values()
    assert not result["passed"] and "OpenTofu: it failed before it judged the spec" in said(result), said(result)


def tofu_that(runner, command, shell):
    """The real one, after a line of shell when it is given that command."""
    runner.env["TF_DISABLE_PLUGIN_TLS"] = "1"
    script = runner.write("my bin/tofu", f'#!/bin/sh\n[ "$1" != {command} ] || {shell}\nexec {BIN / "tofu"} "$@"\n')
    script.chmod(0o755)
    return script


def test_a_failed_opentofu_destroy_keeps_what_it_needs_and_both_ways_finish(runner, fake):
    tofu = tofu_that(runner, "destroy", f"""echo '{{"apply": "undeletable"}}' > {fake.folder / "faults"}""")
    scenario = thing("left", step("child"), given=[manifest("fake", "Thing", "parent", {"name": "parent"})])
    for folder in ("by commands", "by script"):
        [result] = play(runner, [scenario], "--tofu", tofu, "--work-dir", folder).values()
        assert "OpenTofu's object was not deleted: fake failure" in said(result) and remote(fake) == ["child", "parent"]
        fake.fail()
        commands = (
            result["cleanUp"]["finish"]
            if folder == "by commands"
            else [f"sh '{runner.folder / folder}'/.t*/1/finish.sh"]
        )
        finish(" && ".join(["export TF_DISABLE_PLUGIN_TLS=1", *commands]))
        assert not remote(fake)


def test_opentofu_does_not_show_the_secret_of_an_earlier_step(runner):
    tofu = tofu_that(runner, "plan", "[ ! -s terraform.tfstate ] || { cat terraform.tfstate >&2; exit 1; }")
    hidden = {"inputs": {"login": {"secret": {"name": "login"}}}, "expressions": {"value": "login.a"}}
    scenario = thing("old", step("a", spec=hidden), step("a", value="open"), given=[secret("login", a=SECRET)])
    [result] = play(runner, [scenario], "--tofu", tofu).values()
    assert '"value":"(sensitive)"' in said(result) and SECRET not in runner.last.stdout + runner.last.stderr, said(
        result
    )


def test_opentofu_leaves_an_abandoned_object_alone(runner, fake):
    runner.env["TF_DISABLE_PLUGIN_TLS"] = "1"
    abandon = {"lifecycle": {"deletion": "Abandon"}}
    scenario = thing("spared", step("old"), step("new", spec=abandon), step("new"))
    [result] = play(runner, [scenario], "--tofu", BIN / "tofu").values()
    assert result["passed"] and remote(fake) == ["old"] and "the old object is left in place" in said(result, "notes")
    assert "Compared with OpenTofu: 0." in runner.call("compat", "run", "scenarios.yaml", "--tofu", BIN / "tofu").stdout


def test_each_kind_of_failure_is_named_and_cleaned_up(runner, fake):
    parent = manifest("fake", "Thing", "parent", {"name": "parent"})
    broken = manifest("fake", "Thing", "broken", {"name": "broken", "faults": {"apply": "error"}})
    forgetful = {"value": "x", "faults": {"apply": "forgetful"}}
    update = {"action": "Update", "fields": ["value"], "atProvider": {"value": "2"}}
    failing = {
        "expected the action Update, but the plan is Replace for [name]": thing(
            "action", step("a"), step("a2", {"action": "Update"}), step("a3"), given=[parent]
        ),
        "expected the fields [name], but the Update is for [value]": thing(
            "fields", step("b"), step("b", {"fields": ["name"]}, value="x")
        ),
        'expected atProvider.id to be "d", but it is "c"': thing("object", step("c", {"atProvider": {"id": "d"}})),
        "expected Conflict, but there is none": thing("absent", step("d", {"problems": [{"reason": "Conflict"}]})),
        "unexpected UnknownField": thing("invalid", step("e"), step("e", spec={"lifecycle": {"deletoin": "x"}})),
        "after the apply, the plan is Update for [value]": thing("restless", step("f", **forgetful)),
        "nothing to compare with settles": thing(
            "unapplied", step("q", {"settles": False, "problems": [{}]}, faults={"apply": "error"})
        ),
        "expected it not to settle": thing("calm", step("g", {"settles": False})),
        "the planned value is not the configured one": thing("plan", step("h", faults={"plan": "stray"})),
        "the result is not the planned value": thing("result", step("i", faults={"apply": "stray"})),
        "import: NotFound": thing("import", step("j"), **{"import": {"id": '"${self.id}-other"'}}),
        "Thing/broken: ProviderError": thing("given", step("k"), given=[broken]),
        "9.9.9": thing("version", step("l"), {"version": "9.9.9"}),
    }
    passing = [
        thing("good", step("m", value="1"), step("m", update, value="2"), step("m2", {"action": "Replace"})),
        thing("known", step("n", {"settles": False}, **forgetful)),
        thing("legacy", step("o", value="x", faults={"apply": "legacy"})),
        thing("default", step("r", faults={"plan": "legacy"})),
        thing("expected", step("p", {"problems": [{"message": "fake failure"}]}, faults={"apply": "error"})),
    ]
    found = play(runner, [*failing.values(), *passing], "--offline")

    assert list(found) == [scenario["name"] for scenario in (*failing.values(), *passing)]
    for expected, scenario in failing.items():
        result = found[scenario["name"]]
        assert not result["passed"] and result["cleanUp"]["passed"] and expected in said(result), said(result)
    for scenario in passing:
        assert found[scenario["name"]]["passed"], said(found[scenario["name"]])
    assert [it["skipped"] for it in found["action"]["steps"]] == [False, False, True]
    assert [it["imported"] for it in found["good"]["steps"]] == ["held"] * 3
    assert "legacy SDK provider: the result is not the planned value for [value]" in said(found["legacy"], "notes")
    assert not said(found["default"], "notes")
    assert not remote(fake) and not kept(runner)


def test_a_failed_or_lying_delete_keeps_the_records_and_says_how_to_finish(runner, fake):
    settings = provider_config(
        "fake", inputs={"login": {"secret": {"name": "login"}}}, expressions={"label": "login.a"}
    )
    config = runner.stack([settings, secret("login", a=SECRET)], "my config.yaml")
    for fault, expected in (("undeletable", "was not deleted: ProviderError"), ("undying", "and still finds it")):
        fake.fail(apply=fault)
        [result] = play(runner, [thing(fault, step("left-behind"))], "--config", config).values()
        assert expected in said(result) and gone(result) == {"subject": "failed"} and remote(fake) == ["left-behind"]
        [command] = result["cleanUp"]["finish"]
        assert command in runner.last.stderr
        assert all('"login"' not in file.read_text() for run in kept(runner) for file in run.glob("*/manifests.json"))
        fake.fail()
        finish(command)
        assert not remote(fake)
    assert {call["label"] for call in fake.calls("apply")} == {SECRET}


def test_every_object_that_outlives_its_delete_is_named(runner, fake):
    fake.fail(apply="undying")
    [result] = play(runner, [thing("both", step("older-thing"), step("newer-thing"))]).values()
    assert '"newer-thing" deleted, and still finds it\n' in said(result)
    assert '"older-thing" deleted, and still finds it; no record holds it, so delete it yourself' in said(result)


def test_what_it_did_not_create_is_never_destroyed(runner, fake):
    runner.run("apply", [manifest("fake", "Thing", name, {"name": name}) for name in "abcd"])
    records = {path: path.read_bytes() for path in runner.state.rglob("*") if path.is_file()}
    given = manifest("fake", "Thing", "theirs", {"name": "c"}, import_={})
    found = play(
        runner,
        [
            thing("kept", step("a", spec={"import": {}}), step("a", value="edited"), given=[given]),
            thing("replaced", step("b", spec={"import": {}}), step("own", {"action": "Replace"})),
            thing("created", step("new", spec={"import": {"ifMissing": "Create"}})),
            thing("overwritten", step("d", spec={"import": {}}), step("other"), step("d", {"action": "Replace"})),
        ],
    )
    assert all(result["passed"] for result in found.values()), [said(result) for result in found.values()]
    assert [gone(result)["subject"] for result in found.values()] == ["abandoned", "held", "held", "abandoned"]
    assert remote(fake) == ["a", "b", "c", "d"]
    assert records == {path: path.read_bytes() for path in runner.state.rglob("*") if path.is_file()}


def start_hanging(runner, fake):
    given = manifest("fake", "Thing", "parent", {"name": "parent"})
    steps = step("a"), step("a", value="x", faults={"apply": "hang"}), step("never")
    file = runner.stack([thing("first", *steps, given=[given]), thing("second", step("never"))])
    process = runner.start("compat", "run", file, "--parallelism", "1")
    process.until("the update", lambda: len(fake.calls("apply")) == 3)
    return process


def test_an_interrupt_cleans_up(runner, fake):
    process = start_hanging(runner, fake)
    process.send_signal(signal.SIGINT)
    process.until("the notice", lambda: "Stopping" in process.output())
    fake.release()
    assert process.wait(60) == 1 and "interrupted" in process.output()
    assert not remote(fake) and not kept(runner) and "never" not in json.dumps(fake.calls("apply"))


def test_a_second_interrupt_cancels_and_says_how_to_finish(runner, fake):
    process = start_hanging(runner, fake)
    for notice in ("Stopping", "Asking the providers to cancel"):
        process.send_signal(signal.SIGINT)
        process.until("the notice", lambda notice=notice: notice in process.output())
    assert process.wait(60) == 1 and "Not cleaned up: 1." in process.output() and remote(fake) == ["a", "parent"]
    fake.release()
    finish(next(line for line in process.output().splitlines() if line.strip().startswith("tfbridge destroy")))
    assert not remote(fake)


def test_a_killed_run_leaves_a_script_that_cleans_up(runner, fake):
    start_hanging(runner, fake).close()
    fake.release()
    assert remote(fake) == ["a", "parent"]
    finish(f"sh {kept(runner)[0]}/1/finish.sh")
    assert not remote(fake)


def test_no_report_shows_a_secret(runner):
    by_secret = {"import": {"id": '"x${self.secret}"'}}
    file = runner.stack(
        [
            thing("<quoted>", step("a", secret=SECRET, faults={"apply": "quote"})),
            thing("compared", step("b", {"atProvider": {"secret": f"{SECRET}!"}}, secret=SECRET)),
            thing("imported", step("c", secret=SECRET), **by_secret),
        ]
    )
    results = {form: runner.call("compat", "run", file, "-o", form) for form in ("text", "json", "junit", "markdown")}
    for result in results.values():
        assert result.returncode == 1 and "sensitive" in result.stdout and SECRET not in result.stdout + result.stderr
    suites = ElementTree.fromstring(results["junit"].stdout)
    assert [(suite.get("name"), suite.get("failures")) for suite in suites] == [
        (f"fake: {name}", "1") for name in ("<quoted>", "compared", "imported")
    ]


def test_files_are_read_as_they_are_saved_and_a_mistake_runs_nothing(runner, fake):
    text = "name: né\nprovider: fake\nkind: Thing\nsteps:\n  - spec: {forProvider: {name: a}}\n"
    (runner.folder / "windows.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    runner.write("typo.yaml", text + "    expct: {}\n")
    resource = runner.stack([manifest("fake", "Thing", "a", {"name": "a"})])
    for words, expected in (
        (["typo.yaml"], "typo.yaml:6: steps[0].expct: no such field; did you mean expect?"),
        ([resource], "give it with --config"),
        (["--config", resource], "--config takes no resources"),
        (["--tofu", "./absent"], "cannot find ./absent"),
    ):
        result = runner.call("compat", "run", "windows.yaml", *words)
        assert result.returncode == 1 and expected in result.stderr, result.stderr
    assert not fake.calls()
    assert play(runner, "windows.yaml")["né"]["passed"]
