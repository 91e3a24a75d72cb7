"""How provider processes start, are shared, fail and end."""

import json
import signal
from collections import Counter
from pathlib import Path

import pytest

from fake_provider import FakeProvider, is_running
from harness import OLD_PLUGINS, PLUGINS, Local, condition, manifest, provider, provider_config, wait
from harness.process import children

PET = manifest("random", "Pet", "pet")
SYNCED = ("True", "UpToDate")


def thing(name="a", faults=None, spec=None, **fields):
    return manifest("fake", "Thing", name, {"name": name, "faults": faults, **fields}, **(spec or {}))


@pytest.fixture
def local(binary, fake):
    with Local([fake.plugins, *PLUGINS], fake.folder / "cache") as runner:
        yield runner


def pids(calls):
    return {call["pid"] for call in calls}


def start_hanging_apply(local, fake, *others):
    host = local.start("apply", local.stack([*others, thing(faults={"apply": "hang"})]), "--yes")
    host.until("the apply to start", lambda: fake.calls("apply"))
    return host


def test_each_configuration_gets_one_process_which_is_shut_down_in_order(local, fake):
    configs = [provider_config("fake", {"label": label}, label) for label in ("east", "west")]
    things = [
        thing(f"{label}{n}", spec={"providerConfigRef": {"name": label}})
        for label in ("east", "west")
        for n in range(8)
    ]
    statuses = local.run("apply", configs + things)
    assert {condition(status, "Synced") for status in statuses.values()} == {SYNCED}
    assert sorted(call["config"]["label"] for call in fake.calls("configure")) == ["east", "west"]
    assert all(call["config"]["name"].startswith(call["label"]) for call in fake.calls("apply"))
    assert pids(fake.calls("shutdown")) == pids(fake.calls("start"))
    assert not fake.running()


def test_a_rejected_configuration_is_not_tried_for_each_resource(local, fake):
    config = provider_config("fake", {"faults": {"configure": "error"}})
    statuses = local.run("plan", [config, *(thing(f"t{n}") for n in range(40))])
    assert all("fake failure" in json.dumps(status) for status in statuses.values())
    assert len(fake.calls("configure")) < 10


def test_an_import_never_shares_a_process_with_an_apply(local, fake):
    local.run("apply", [thing("old")])
    local.call("state", "rm", "Thing/old")
    statuses = local.run("apply", [thing("old", spec={"import": {"id": "old"}}), thing("new")])
    assert condition(statuses["old"], "Synced") == SYNCED
    assert fake.calls("import")
    assert not pids(fake.calls("import")) & pids(fake.calls("apply"))


def test_the_socket_is_private_and_logs_are_off_even_under_a_long_tmpdir(local, fake):
    deep = local.write(f"{'deep/' * 30}file", "").parent
    local.env = {"TMPDIR": str(deep), "TF_LOG": "trace", "TF_LOG_PATH": "log", "FAKE_TOKEN": "inherited"}
    assert local.run("plan", [thing()])["a"]["plan"]["action"] == "Create"
    for start in fake.calls("start"):
        logging = {name: value for name, value in start["env"].items() if name.startswith("TF_LOG")}
        loggers = "SDK", "SDK_FRAMEWORK", "SDK_HELPER_SCHEMA", "SDK_MUX", "SDK_PROTO", "PROVIDER_FAKE"
        assert logging == {f"TF_LOG_{name}": "off" for name in loggers}
        assert start["socket_dir_mode"] == 0o700
        assert not Path(start["socket_dir"]).exists()
    [configured] = [start for start in fake.calls("start") if start["pid"] in pids(fake.calls("configure"))]
    assert configured["env"]["FAKE_TOKEN"] == "inherited"


def test_a_killed_host_leaves_no_process_and_no_socket(local, fake):
    host = start_hanging_apply(local, fake, PET)
    providers = set(children(host.pid))
    assert providers > pids(fake.calls("apply")), "the real provider runs too"
    host.stop(signal.SIGKILL)
    wait("the providers to die", lambda: not any(map(is_running, providers)), 20)
    assert not any(Path(start["socket_dir"]).exists() for start in fake.calls("start"))


def test_repeated_ctrl_c_stops_a_hanging_apply_and_keeps_its_state(local, fake):
    host = start_hanging_apply(local, fake)
    host.send_signal(signal.SIGINT)
    host.until("the first Ctrl-C to be answered", lambda: "Stopping" in host.output())
    assert not fake.calls("stop")
    assert host.stop(signal.SIGINT) == 1
    assert pids(fake.calls("stop")) >= pids(fake.calls("apply"))
    fake.release()
    local.run("destroy", [thing()])
    assert not list(fake.remote.iterdir())


def test_a_third_ctrl_c_ends_a_provider_that_ignores_stop(local, fake):
    fake.fail(stop="error")
    host = start_hanging_apply(local, fake)
    host.send_signal(signal.SIGINT)
    host.until("the first Ctrl-C to be answered", lambda: "Stopping" in host.output())
    host.send_signal(signal.SIGINT)
    host.until("the provider to be asked to stop", lambda: fake.calls("stop"))
    assert host.stop(signal.SIGINT) == 1
    assert not fake.running()


def test_a_panic_is_reported_by_its_first_lines_without_secrets(local, fake):
    status = local.run("plan", [thing(faults={"plan": "panic"}, secret="hunter2-hunter2")])["a"]
    assert local.last.returncode == 1
    assert "panic: fake trouble" in json.dumps(status)
    assert "main.frame0" in json.dumps(status)
    assert "main.frame50" not in json.dumps(status)
    assert "hunter2" not in local.last.stdout + local.last.stderr


@pytest.mark.parametrize(
    ("call", "fault", "expected"),
    [
        ("schemas", "panic", "panic: fake trouble"),
        ("schemas", "error", "fake failure"),
        ("configure", "exit", "exit status: 7"),
        ("plan", "exit", "exit status: 7"),
        ("plan", "status", "fake status"),
    ],
)
def test_one_provider_failing_is_explained_and_stops_no_other(local, fake, call, fault, expected):
    fake.fail(**{call: fault})
    statuses = local.run("plan", [thing(), PET])
    assert expected in json.dumps(statuses["a"])
    assert statuses["pet"]["plan"]["action"] == "Create"


def test_a_chatty_provider_neither_blocks_nor_is_heard(local, fake):
    status = local.run("apply", [thing(faults={"apply": "chatty"})])["a"]
    assert condition(status, "Synced") == SYNCED
    assert "chatter" not in local.last.stdout + local.last.stderr


@pytest.mark.parametrize(
    ("script", "mode", "expected"),
    [
        ("#!/bin/sh\necho usage: tool; sleep 600", 0o755, "not a Terraform provider"),
        ("#!/bin/sh\nexec cat /dev/zero", 0o755, "not a Terraform provider"),
        ("#!/bin/sh\necho libfoo.so is missing >&2; exit 3", 0o755, "libfoo.so is missing"),
        ("#!/bin/sh\necho '1|4|unix|nowhere|netrpc'", 0o755, "plugin protocol 4"),
        ("#!/bin/sh\necho '1|5|unix|nowhere|grpc|'", 0o755, "cannot connect"),
        ("#!/bin/sh\n", 0o644, "Permission denied"),
        ("", 0o755, "did not start"),
    ],
)
def test_a_binary_that_is_no_provider_is_named_with_the_cause(local, fake, script, mode, expected):
    fake.binary.write_text(script)
    fake.binary.chmod(mode)
    result = local.call("plan", local.stack([thing()]), "-o", "json")
    assert result.returncode == 1
    assert expected in result.stdout + result.stderr
    assert str(fake.binary) in result.stdout + result.stderr


def test_a_missing_version_names_those_that_are_there(local):
    result = local.call("plan", local.stack([provider("fake", "2.0.0"), thing()]), "-o", "json")
    assert result.returncode == 1
    assert "found only fake 1.0.0" in result.stdout + result.stderr


def test_schemas_are_fetched_again_only_for_a_damaged_cache_or_a_changed_binary(local, fake):
    def fetches_after_a_plan():
        assert local.run("plan", [thing()])["a"]["plan"]["action"] == "Create"
        return len(fake.calls("schemas"))

    assert [fetches_after_a_plan(), fetches_after_a_plan()] == [1, 1]
    [cached] = (fake.folder / "cache/schemas").iterdir()
    cached.write_bytes(cached.read_bytes().replace(b"secret", b"secreT"))
    assert fetches_after_a_plan() == 2
    fake.binary.write_text(fake.binary.read_text() + "\n")
    assert [fetches_after_a_plan(), fetches_after_a_plan()] == [3, 3]


def test_a_cache_that_cannot_be_written_is_harmless(local, fake):
    fake.write("cache", "a file where the folder should be")
    assert condition(local.run("apply", [PET])["pet"], "Synced") == SYNCED


def test_a_provider_without_capabilities_is_asked_for_its_schema_in_every_process(binary):
    with FakeProvider(protocol=5, old=True) as fake, Local([fake.plugins], fake.folder / "cache") as local:
        assert condition(local.run("apply", [thing()])["a"], "Synced") == SYNCED
        local.run("destroy", [thing()])
        assert not list(fake.remote.iterdir())
        assert Counter(call["pid"] for call in fake.calls("schemas")) == Counter(pids(fake.calls("start")))
        assert all(call["config"] for call in fake.calls("plan")), "it is never asked to plan a deletion"


def test_a_required_setting_is_left_to_the_provider_which_may_have_it_from_the_environment(binary):
    with FakeProvider(protocol=5, old=True) as fake, Local([fake.plugins], fake.folder / "cache") as local:
        assert local.run("plan", [provider_config("fake"), thing()])["a"]["plan"]["action"] == "Create"


def test_a_real_provider_from_before_capabilities_and_identities_works(binary):
    with Local(OLD_PLUGINS) as local:
        assert condition(local.run("apply", [provider("random", "3.1.0"), PET])["pet"], "Synced") == SYNCED


def test_the_socket_of_a_provider_that_ignores_the_private_folder_is_unlinked(binary, fake):
    with Local([fake.plugins, *OLD_PLUGINS], fake.folder / "cache") as local:
        temp = local.write("tmp/file", "").parent
        local.env = {"TMPDIR": str(temp)}
        pet = {"pet": {"resource": {"apiVersion": PET["apiVersion"], "kind": "Pet", "name": "pet"}}}
        reader = thing(faults={"apply": "hang"}, spec={"inputs": pet, "expressions": {"value": "pet.id"}})
        host = local.start("apply", local.stack([provider("random", "3.1.0"), PET, reader]), "--yes")
        host.until("the pet to be made and read", lambda: fake.calls("apply"))
        assert [path for path in temp.rglob("*") if path.is_socket()] == []


def test_schemas_are_read_in_the_environment_of_the_calls_and_cached_for_each(local, fake):
    def reason(**env):
        local.env = env
        return condition(local.run("plan", [manifest("fake", "Beta", "b", {"name": "b"})])["b"], "Synced")[1]

    for token in ("first-token", "second-token"):
        reasons = [reason(FAKE_TOKEN=token, FAKE_BETA=switch) for switch in ("false", "true")]
        assert reasons == ["InvalidSpec", "ChangesPending"]
    assert len(fake.calls("schemas")) == 2
