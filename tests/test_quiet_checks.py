"""Which calls a check makes when nothing has changed, and that none is left out when something has."""

import pytest

from harness import Local, condition, manifest, provider_config

ALL = ["validate", "read", "plan"]


@pytest.fixture
def local(binary, fake):
    with Local([fake.plugins], fake.folder / "cache") as runner:
        yield runner


def thing(name="a", **fields):
    return manifest("fake", "Thing", name, {"name": name, **fields})


def calls_of_a_plan(local, fake, *objects):
    before = len(fake.calls())
    local.run("plan", objects)
    return [call["call"] for call in fake.calls()[before:] if call["call"] in ("upgrade", *ALL)]


def test_only_read_and_plan_are_repeated_until_the_spec_the_settings_or_the_version_change(local, fake):
    item = thing(value="1", secret="hunter2-hunter2")
    local.run("apply", [item])
    assert calls_of_a_plan(local, fake, item) == ["read", "plan"]
    assert calls_of_a_plan(local, fake, thing(value="1", secret="another-secret"))[0] == "validate"
    assert calls_of_a_plan(local, fake, item, provider_config("fake", {"label": "new"})) == ALL
    fake.binary.rename(fake.binary.with_name("terraform-provider-fake_v1.1.0"))
    assert calls_of_a_plan(local, fake, item) == ["validate", "upgrade", "read", "plan"]


def test_a_write_only_value_is_validated_every_time(local, fake):
    local.run("apply", [thing(token="first-token")])
    assert calls_of_a_plan(local, fake, thing(token="first-token")) == ALL


def test_a_warning_of_the_validation_stays(local):
    item = thing(faults={"validate": "warn"})
    local.run("apply", [item])
    assert "fake warning" in str(local.run("plan", [item])["a"]["problems"])


def test_no_change_is_made_on_an_old_validation(local, fake):
    local.run("apply", [thing()])
    (fake.remote / "a").unlink()
    fake.fail(validate="error")
    assert condition(local.run("apply", [thing()])["a"], "Synced") == ("False", "InvalidSpec")
    assert not (fake.remote / "a").exists()
