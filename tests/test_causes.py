"""`replace: Auto` goes ahead for an edit, and never for an input that changed beside one."""

import shutil
from pathlib import Path

import pytest

from harness import PLUGINS, Local, condition, config_map, manifest

SITE = {"configMap": {"name": "site"}}
OTHER = {"configMap": {"name": "other"}}
HELD, REPLACED = ("ReplacementRequired", {"Input"}), ("UpToDate", {"Spec"})


def pet(expressions, **inputs):
    expressions = expressions if isinstance(expressions, dict) else {"prefix": expressions}
    return {"inputs": inputs or {"site": SITE}, "expressions": expressions, "lifecycle": {"replace": "Auto"}}


def echo(text):
    return {"data": {"type": "fake_echo", "expressions": {"name": text}}}


PLAIN = pet("site.tier")
BEHIND_DATA = pet("echo.id", site=SITE, echo=echo("site.tier"))
# The spec before and after `site.tier` changes.
CASES = {
    "unused-added": (PLAIN, pet("site.tier", site=SITE, tier=OTHER), HELD),
    "unused-removed": (pet("site.tier", site=SITE, it=OTHER), PLAIN, HELD),
    "white-space": (PLAIN, pet("( site.tier )\n"), HELD),
    "respelt": (PLAIN, pet('lookup(settings, "tier")', settings=SITE), HELD),
    "behind-data": (BEHIND_DATA, pet("echo.id", site=SITE, echo=echo(" site.tier")), HELD),
    "sibling": (
        pet({"keepers": '{a = site.tier, b = "1"}'}),
        pet({"keepers": '{a = site.tier, b = "2"}'}),
        ("ReplacementRequired", {"Input", "Spec"}),
    ),
    "edited": (PLAIN, pet("upper(site.tier)"), REPLACED),
    "other-source": (PLAIN, pet("site.tier", site=OTHER), REPLACED),
    "other-source-behind-data": (BEHIND_DATA, pet("echo.id", site=OTHER, echo=echo("site.tier")), REPLACED),
}


def stack(tier, specs):
    pets = [manifest("random", "Pet", name, **spec) for name, spec in specs.items()]
    return [config_map("site", tier=tier), config_map("other", tier="far"), *pets]


def verdicts(local, objects):
    """How the apply ends, and the causes that the plan gave for the replacement."""
    plans, applied = local.run("plan", objects), local.run("apply", objects)
    forcing = {name: [c for c in it["plan"]["changes"] if c.get("forcesReplacement")] for name, it in plans.items()}
    return {name: (condition(it, "Synced")[1], {c["cause"] for c in forcing[name]}) for name, it in applied.items()}


def test_only_an_edit_that_changes_the_value_replaces(binary, fake):
    with Local([fake.plugins, *PLUGINS]) as local:
        local.run("apply", stack("one", {name: case[0] for name, case in CASES.items()}))
        found = verdicts(local, stack("two", {name: case[1] for name, case in CASES.items()}))
    assert found == {name: case[2] for name, case in CASES.items()}


@pytest.fixture
def upgraded(local):
    """With the format-1 record of a Pet that had `tier: one` and an unused input named `it`."""
    record = local.state / "records/random.tfbridge.dev/default/Pet/pet"
    record.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("records") / "pet-format-1.json", record)
    return local


@pytest.mark.parametrize("unused", [{"it": OTHER}, {}, {"it": OTHER, "tier": OTHER}], ids=["kept", "removed", "added"])
def test_a_record_of_format_1_shows_no_edit(upgraded, unused):
    assert verdicts(upgraded, stack("two", {"pet": pet("site.tier", site=SITE, **unused)})) == {"pet": HELD}


def test_after_one_check_of_such_a_record_an_edit_replaces(upgraded):
    assert verdicts(upgraded, stack("one", {"pet": PLAIN})) == {"pet": ("UpToDate", set())}
    assert verdicts(upgraded, stack("one", {"pet": pet("upper(site.tier)")})) == {"pet": REPLACED}
