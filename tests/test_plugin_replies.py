"""Nesting modes that no real provider uses, and replies that none should send."""

import base64
import json

import pytest

from fake_provider import FakeProvider, schema
from harness import Local, condition, errors, manifest, provider_config, secret

SYNCED = ("True", "UpToDate")
THING = manifest("fake", "Thing", "a", {"name": "a", "value": "v"})
ONE, TWO = {"text": "one"}, {"text": "two"}

BLOCKS = {
    "singleBlock": ONE,
    "groupBlock": ONE,
    "listBlock": [TWO, ONE],
    "setBlock": [ONE],
    "mapBlock": {"snake_key": ONE, "Other": TWO},
    "dynamicList": [{"anything": 1}, {"anything": {"some_key": [True, "x"]}}],
    "dynamicMap": {"k": {"anything": "text"}},
}
BLOCKS_HCL = """
  single_block { text = "one" }
  group_block { text = "one" }
  list_block { text = "two" }
  list_block { text = "one" }
  set_block { text = "one" }
  map_block "snake_key" { text = "one" }
  map_block "Other" { text = "two" }
  dynamic_list { anything = 1 }
  dynamic_list { anything = { some_key = [true, "x"] } }
  dynamic_map "k" { anything = "text" }
"""
ATTRIBUTES = {"single": ONE, "list": [TWO, ONE], "set": [ONE], "map": {"snake_key": ONE, "Other": TWO}}


@pytest.fixture
def fake(request):
    with FakeProvider(getattr(request, "param", 6)) as installed:
        yield installed


@pytest.fixture
def local(binary, fake):
    with Local([fake.plugins], fake.folder / "cache") as runner:
        yield runner


def lend(fake, tofu):
    rc = f'provider_installation {{\n dev_overrides {{\n "hashicorp/fake" = "{fake.plugins}"\n }}\n}}\n'
    tofu.env |= {"TF_CLI_CONFIG_FILE": str(tofu.write("fake.rc", rc)), "TF_DISABLE_PLUGIN_TLS": "1"}


def planned_configs(fake):
    return {call["config"]["name"]: call["config"] for call in fake.calls("plan")}


@pytest.mark.parametrize(("fake", "attributes"), [(5, {}), (6, ATTRIBUTES)], indirect=["fake"], ids=["v5", "v6"])
def test_every_nesting_mode_is_sent_as_opentofu_sends_it_and_converges(local, fake, tofu, attributes):
    lend(fake, tofu)
    body = BLOCKS_HCL + "".join(f"{mode}_attribute = {json.dumps(value)}\n" for mode, value in attributes.items())
    resource = 'resource "fake_nesting" "{0}" {{\n name = "{0}"\n{1}}}\n'
    tofu.configure(resource.format("full", body) + resource.format("bare", ""))
    tofu.call("plan")
    expected = planned_configs(fake)
    assert expected.keys() == {"full", "bare"}

    full = {"name": "full", **BLOCKS, **{f"{mode}Attribute": value for mode, value in attributes.items()}}
    stack = [manifest("fake", "Nesting", "full", full), manifest("fake", "Nesting", "bare", {"name": "bare"})]
    statuses = local.run("apply", stack)
    assert [condition(status, "Synced") for status in statuses.values()] == [SYNCED, SYNCED]
    assert {call["config"]["name"]: call["config"] for call in fake.calls("apply")} == expected
    assert statuses["full"]["atProvider"]["mapBlock"]["snake_key"] == {"text": "one", "uid": "full"}

    assert {status["plan"]["action"] for status in local.run("plan", stack).values()} == {"None"}
    full["mapBlock"] = {"snake_key": TWO}
    assert local.run("plan", stack)["full"]["plan"]["action"] == "Update"


@pytest.mark.parametrize("fake", [5, 6], indirect=True)
def test_a_write_only_value_reaches_the_provider_and_no_record(local, fake):
    status = local.run("apply", [manifest("fake", "Thing", "a", {"name": "a", "token": "one-time-token"})])["a"]
    assert condition(status, "Synced") == SYNCED
    assert [call["config"]["token"] for call in fake.calls("apply")] == ["one-time-token"]
    assert not any(b"one-time-token" in path.read_bytes() for path in local.state.rglob("*") if path.is_file())


def test_a_broken_schema_stops_only_its_own_type(local, fake):
    fake.fail(schemas="garbage")
    statuses = local.run("plan", [THING, manifest("fake", "Broken", "b", {"name": "b"})])
    assert "odd has no valid type" in json.dumps(statuses["b"])
    assert statuses["a"]["plan"]["action"] == "Create"


def test_a_broken_reply_is_an_error_and_never_means_gone(local, fake):
    local.run("apply", [THING])
    for call, fault, expected in [
        ("read", "garbage", "unreadable value"),
        ("read", "error", "fake failure"),
        ("read", "deferred", "deferred the read"),
        ("plan", "garbage", "unreadable value"),
        ("plan", "deferred", "deferred the plan"),
    ]:
        fake.fail(**{call: fault})
        status = local.run("apply", [THING])["a"]
        assert local.last.returncode == 1, (call, fault)
        assert expected in json.dumps(errors(status)), (call, fault)
    fake.fail(read="json", plan="json")
    assert condition(local.run("apply", [THING])["a"], "Synced") == SYNCED
    assert len(fake.calls("apply")) == 1


@pytest.mark.parametrize("fault", ["garbage", "panic", "status"])
def test_a_create_without_a_readable_reply_is_not_repeated(local, fake, fault):
    nesting = manifest("fake", "Nesting", "a", {"name": "a"})
    fake.fail(apply=fault, **{"import": "error"})
    local.run("apply", [nesting])
    fake.fail(**{"import": "error"})
    assert condition(local.run("apply", [nesting])["a"], "Synced") == ("False", "CreateOutcomeUnknown")
    assert len(fake.calls("apply")) == 1


def test_an_unreadable_identity_does_not_lose_the_state_beside_it(local, fake):
    fake.fail(apply="garbage_identity")
    assert local.run("apply", [THING])["a"]["id"] == "a"
    assert local.run("plan", [THING])["a"]["plan"]["action"] == "None"


def test_an_unreadable_upgrade_leaves_the_record_alone(local, fake):
    local.run("apply", [THING])
    newer = fake.binary.with_name("terraform-provider-fake_v2.0.0")
    fake.binary.rename(newer)
    fake.fail(upgrade="garbage")
    assert "unreadable value" in json.dumps(errors(local.run("apply", [THING])["a"]))
    fake.fail()
    assert condition(local.run("apply", [THING])["a"], "Synced") == SYNCED
    assert len(fake.calls("apply")) == 1


def test_keys_and_values_that_are_not_text_are_stored_as_opentofu_stores_them(local, fake, tofu):
    fake.add_types(
        fake_blob={"attributes": [*schema.COMMON, schema.attribute("labels", ["map", "string"], computed=True)]}
    )
    fake.fail(read="binary")
    lend(fake, tofu)
    tofu.configure('resource "fake_blob" "a" { name = "theirs" }')
    tofu.apply()
    expected = tofu.apply()["resources"][0]["instances"][0]["attributes"]["labels"]
    assert expected == {"a\ufffd\ufffd\ufffdz": "a\ufffd\ufffd\ufffdz"}
    for _ in range(2):
        status = local.run("apply", [manifest("fake", "Blob", "a", {"name": "ours"})])["a"]
        assert (condition(status, "Synced"), status["atProvider"]["labels"]) == (SYNCED, expected)
    assert [call["config"]["name"] for call in fake.calls("apply")] == ["theirs", "ours"]


def test_a_diagnostic_that_is_not_text_does_not_lose_the_state_beside_it(local, fake):
    fake.fail(apply="garbled", read="garbled")
    status = local.run("apply", [THING])["a"]
    assert (condition(status, "Synced"), status["id"]) == (SYNCED, "a")
    assert [it["message"] for it in status["problems"]] == ["a\ufffd\ufffd\ufffdz: a\ufffd\ufffd\ufffdz"]


def test_a_secret_with_a_binary_key_stays_manageable_and_keeps_its_bytes(binary, plane, namespace):
    blob = base64.b64encode(b"\x1f\x8b\xff").decode()

    def apply(**labels):
        fields = {"metadata": {"name": "s", "namespace": namespace, "labels": labels}}
        status = local.run("apply", [plane.provider_config(), manifest("kubernetes", "SecretV1", "s", fields)])["s"]
        assert condition(status, "Synced") == SYNCED
        return plane.get(namespace, secret("s"))

    with Local() as local:
        apply(tier="first")
        plane.patch(namespace, secret("s"), {"data": {"blob": blob}})
        edited = apply(tier="second")
        assert (edited["metadata"]["labels"], edited["data"]) == ({"tier": "second"}, {"blob": blob})
        assert apply(tier="second") == edited


@pytest.mark.parametrize("fault", ["status", "error", "panic"])
def test_a_failed_identity_schema_call_costs_only_the_identities_of_that_run(local, fake, fault):
    fake.fail(identity_schemas=fault)
    assert condition(local.run("apply", [THING])["a"], "Synced") == SYNCED
    fake.fail()
    for _ in range(2):
        assert local.run("plan", [THING])["a"]["plan"]["action"] == "None"
    assert len(fake.calls("identity_schemas")) == 2


def test_every_user_of_a_config_shows_its_warnings_without_secrets(local, fake):
    login = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"label": "s.key"}}
    config = provider_config("fake", {"faults": {"configure": "warn_quote"}}, "warns", **login)
    data = {"d": {"data": {"type": "fake_echo", "arguments": {"name": "d"}, "providerConfigRef": {"name": "warns"}}}}
    stack = [
        secret("login", key="hunter2-hunter2"),
        config,
        THING,
        manifest("fake", "Thing", "user", {"name": "user"}, providerConfigRef={"name": "warns"}),
        manifest("fake", "Thing", "reader", {"name": "reader"}, inputs=data),
    ]
    applied = local.run("apply", stack)
    assert {condition(status, "Synced") for status in applied.values()} == {SYNCED}
    assert "hunter2" not in local.last.stdout + local.last.stderr
    [warning] = applied["user"]["problems"]
    assert (warning["severity"], warning["field"]) == ("Warning", "spec.providerConfigRef")
    assert warning["message"].startswith("ProviderConfig/warns: fake refusal") and "(sensitive)" in warning["message"]
    for statuses in (applied, local.run("plan", stack)):
        assert [statuses[name].get("problems") for name in ("user", "reader", "a")] == [[warning], [warning], None]
