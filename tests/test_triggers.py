"""lifecycle.replaceTriggeredBy."""

from fake_provider.site import thing
from harness import config_map, manifest, reads, reason, secret
from harness.objects import all_are

FIELD = 'spec.lifecycle.replaceTriggeredBy["v"]'


def follower(source, triggers, **lifecycle):
    return thing("b", {"replaceTriggeredBy": triggers, **lifecycle}, reads(source))


def forcing(status):
    return [change for change in status["plan"]["changes"] if change.get("forcesReplacement")]


def test_a_trigger_outlasts_the_apply_of_its_source(site):
    def stack(value):
        return [source := thing("a", value=value), follower(source, {"v": "it.value"})]

    assert all_are(site.run("apply", stack("1")), "UpToDate")
    [change] = forcing(site.run("plan", stack("2"))["b"])
    assert (change["field"], change["cause"], change["before"], change["after"]) == (FIELD, "Input", "1", "2")

    site.run("apply", stack("2"))
    assert (site.read("a")["value"], site.fake.deleted()) == ("2", [])
    waiting = site.run("plan", stack("2"))["b"]
    assert reason(waiting) == "ReplacementRequired"
    assert site.run("plan", stack("3"))["b"]["plan"]["id"] != waiting["plan"]["id"]
    assert all_are(site.run("apply", stack("2"), waiting), "UpToDate")
    assert site.fake.deleted() == ["b"]


def test_a_new_or_removed_label_triggers_nothing(site):
    for value, triggers in [("1", {}), ("2", {"v": "it.value"}), ("3", {"w": "it.value"})]:
        source = thing("a", value=value)
        assert all_are(site.run("apply", [source, follower(source, triggers)]), "UpToDate")
    source = thing("a", value="4")
    automatic = follower(source, {"w": "it.value"}, replace="Auto", replaceOn=["Input"])
    assert site.fake.deleted() == []
    assert all_are(site.run("apply", [source, automatic]), "UpToDate")
    assert site.fake.deleted() == ["b"]


def test_a_sources_replacement_lists_the_reader_that_it_triggers(local):
    def stack(length):
        source = manifest("random", "Pet", "a", {"length": length})
        return [
            source,
            manifest("random", "Pet", "b", lifecycle={"replaceTriggeredBy": {"v": "it.id"}}, **reads(source)),
        ]

    local.run("apply", stack(2))
    statuses = local.run("plan", stack(3))
    assert [reader["name"] for reader in statuses["a"]["plan"]["alsoReplaces"]] == ["b"]
    assert [(change["field"], change["unknown"]) for change in forcing(statuses["b"])] == [(FIELD, True)]


def test_a_secret_value_never_shows(site):
    def stack(source):
        kind = "secret" if source["kind"] == "Secret" else "configMap"
        return [source, thing("b", {"replaceTriggeredBy": {"v": "s.key"}}, {"inputs": {"s": {kind: {"name": "s"}}}})]

    site.run("apply", stack(secret("s", key="hush-one")))
    for source in (secret("s", key="hush-two"), config_map("s", key="open")):
        [change] = forcing(site.run("plan", stack(source))["b"])
        assert change["sensitive"]
        assert "hush" not in site.local.last.stdout + site.local.last.stderr
