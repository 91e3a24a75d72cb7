"""Equal data inputs are read once for a local run."""

from fake_provider.site import thing
from harness import provider_config, reads, reason
from harness.objects import all_are


def reader(name, value="e.id", inputs=None, **query):
    echo = {"data": {"type": "fake_echo", **(query or {"arguments": {"name": "x"}})}}
    return thing(name, None, {"inputs": {"e": echo, **(inputs or {})}, "expressions": {"value": value}})


def asked(site):
    return sorted(call["config"]["name"] for call in site.fake.calls("read_data"))


def test_one_read_serves_every_reader_through_plan_and_apply(site):
    other_config = reader("other", arguments={"name": "x"}, providerConfigRef={"name": "other"})
    stack = [*(reader(f"r{number}") for number in range(6)), reader("y", arguments={"name": "y"}), other_config]
    assert all_are(site.run("apply", [*stack, provider_config("fake", name="other")]), "UpToDate")
    assert asked(site) == ["x", "x", "y"]


def test_a_read_is_not_shared_with_one_that_follows_a_resource(site):
    source = thing("x")
    later = reader("later", inputs=reads(source)["inputs"], expressions={"name": "it.name"})
    assert all_are(site.run("apply", [source, reader("first"), later]), "UpToDate")
    assert asked(site) == ["x", "x"]


def test_a_failed_read_stops_each_reader(site):
    site.fake.fail(read_data="error")
    assert {reason(status) for status in site.run("plan", [reader("a"), reader("b")]).values()} == {
        "WaitingForDependency"
    }


def test_the_arguments_of_a_deferred_read_are_known(site):
    source = thing("x")
    query = {"inputs": reads(source)["inputs"], "expressions": {"name": "it.name"}}
    statuses = site.run("plan", [source, reader("name", "e.name", **query), reader("id", "e.id", **query)])
    [name, id_] = (
        next(change for change in statuses[key]["plan"]["changes"] if change["field"] == "spec.forProvider.value")
        for key in ("name", "id")
    )
    assert (name["after"], id_["unknown"], asked(site)) == ("x", True, [])


def test_a_read_that_waits_through_another_is_not_answered_from_before_the_change(site):
    def echo(name, after=None):
        waits = {"expressions": {"_dependsOn": f"[null, {after}][0]"}} if after else {}
        return {"data": {"type": "fake_echo", "arguments": {"name": name}} | waits}

    source = {"resource": {"kind": "Thing", "name": "early"}}
    inputs = {"source": source, "between": echo("between", "source"), "it": echo("same", "between")}
    stack = [thing("early", None, {"inputs": {"it": echo("same")}}), thing("late", None, {"inputs": inputs})]
    assert all_are(site.run("apply", stack), "UpToDate")
    assert [call["config"]["name"] for call in site.fake.calls("read_data")] == ["same", "between", "same"]
