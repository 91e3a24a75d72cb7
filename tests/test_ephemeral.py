"""Ephemeral inputs: opened, renewed and closed, and never stored."""

import json
import os
import signal

import pytest

from fake_provider import FakeProvider
from fake_provider.site import thing
from harness import PLUGINS, Bridge, errors, manifest, message, provider, provider_config, reason, wait
from harness.objects import all_are


def ticket(**arguments):
    return {"ephemeral": {"type": "fake_ticket", "arguments": {"name": "t", **arguments}}}


def holder(name, field="token", source=None, **fields):
    return thing(name, None, {"inputs": {"t": source or ticket()}, "expressions": {field: "t.id"}}, **fields)


def tickets(fake, call):
    return [entry["ticket"] for entry in fake.calls(call)]


def stored(local):
    return {file: file.read_bytes() for file in (local.state / "records").rglob("*") if file.is_file()}


def test_readers_share_one_value_that_is_closed_and_never_stored(site):
    stack = [holder("a"), holder("b")]
    assert all_are(site.run("apply", stack), "UpToDate")
    [opened] = tickets(site.fake, "opened")
    assert [call["config"]["token"] for call in site.fake.calls("apply")] == [opened] * 2
    assert tickets(site.fake, "closed") == [opened]
    assert opened not in site.local.last.stdout + site.local.last.stderr

    before = stored(site.local)
    assert before
    assert not any(opened.encode() in content for content in before.values())
    assert all_are(site.run("apply", stack), "UpToDate")
    assert (len(site.fake.calls("apply")), stored(site.local)) == (2, before)


def test_a_new_value_changes_no_plan_id(site):
    site.run("apply", [holder("a")])
    renamed = holder("a")
    renamed["spec"]["forProvider"]["name"] = "b"
    first, second = (site.run("plan", [renamed])["a"]["plan"] for _ in range(2))
    assert (first["action"], first) == ("Replace", second)


def test_it_is_renewed_while_an_apply_runs(site):
    stack = site.local.stack([holder("a", source=ticket(renew=True), faults={"apply": "hang"})])
    running = site.local.start("apply", stack, "--yes")
    running.until("renewals", lambda: site.fake.calls("apply") and len(site.fake.calls("renew")) > 1)
    assert not site.fake.calls("closed")
    site.fake.release()
    [closed] = wait("the closing", lambda: tickets(site.fake, "closed"))
    assert closed.startswith(tickets(site.fake, "opened")[0] + "++")


@pytest.mark.parametrize("fault", ["error", "status"])
def test_after_a_failed_renewal_nobody_gets_it_and_no_result_is_lost(site, fault):
    source = ticket(renew=True)
    late = holder("late", source=source)
    late["spec"]["inputs"]["first"] = {"resource": {"kind": "Thing", "name": "first"}}
    stack = [holder("first", source=source, faults={"apply": "hang"}), late]
    running = site.local.start("apply", site.local.stack(stack), "--yes")
    running.until("the apply", lambda: site.fake.calls("apply"))
    site.fake.fail(renew=fault)
    running.until("the failure", lambda: any(call["fault"] for call in site.fake.calls("renew")))
    renewals = len(site.fake.calls("renew"))
    site.fake.release()
    assert running.wait(90) == 1
    [opened] = tickets(site.fake, "opened")
    assert "failed to renew" in running.output()
    assert "an ephemeral fake_ticket could not be renewed" in running.output()
    assert opened not in running.output()
    assert [closed.rstrip("+") for closed in tickets(site.fake, "closed")] == [opened]
    assert (site.remote(), len(site.fake.calls("renew"))) == ({"first"}, renewals)

    site.fake.fail()
    assert all_are(site.run("apply", stack), "UpToDate")
    assert [call["config"]["name"] for call in site.fake.calls("apply")] == ["first", "late"]


def test_a_failed_closing_is_a_warning_that_quotes_nothing(site):
    site.fake.fail(close="say:hunter2")
    assert all_are(site.run("apply", [holder("a")]), "UpToDate")
    assert "an ephemeral fake_ticket could not be closed" in site.local.last.stderr
    assert "hunter2" not in site.local.last.stderr


ECHO = {"data": {"type": "fake_echo", "expressions": {"name": "t.id"}}}


@pytest.mark.parametrize("verb", ["validate", "apply"])
@pytest.mark.parametrize(
    ("item", "field"),
    [
        (holder("a", "secret"), 'spec.expressions["secret"]'),
        (thing("a", None, {"inputs": {"t": ticket(), "e": ECHO}}), "spec.inputs.e.data.expressions"),
        (
            thing("a", {"replaceTriggeredBy": {"x": "t.id"}}, {"inputs": {"t": ticket()}}),
            'spec.lifecycle.replaceTriggeredBy["x"]',
        ),
    ],
)
def test_it_goes_nowhere_that_is_stored(site, verb, item, field):
    [problem] = errors(site.run(verb, [item])["a"])
    assert (problem["reason"], problem["field"]) == ("NotAllowed", field)
    assert not site.remote()


def test_it_configures_a_provider_and_feeds_another(site):
    first = {"ephemeral": ticket()["ephemeral"] | {"providerConfigRef": {"name": "plain"}}}
    second = {"ephemeral": first["ephemeral"] | {"arguments": {}, "expressions": {"name": "first.id"}}}
    config = provider_config("fake", inputs={"first": first, "second": second}, expressions={"label": "second.id"})
    stack = [provider_config("fake", name="plain"), config, thing("a")]
    assert all_are(site.run("apply", stack), "UpToDate")
    opened = tickets(site.fake, "opened")
    assert [call["label"] for call in site.fake.calls("apply")] == opened[1:]
    assert tickets(site.fake, "closed") == opened[::-1]

    before = stored(site.local)
    assert all_are(site.run("apply", stack), "UpToDate")
    assert stored(site.local) == before


def test_a_random_password_reaches_two_parameters(local, moto):
    def parameter(name):
        fields = {"name": f"/ephemeral/{name}", "type": "SecureString", "valueWoVersion": 1}
        inputs = {"p": {"ephemeral": {"type": "random_password", "arguments": {"length": 24, "special": False}}}}
        return manifest("aws", "SsmParameter", name, fields, inputs=inputs, expressions={"valueWo": "p.result"})

    stack = [moto.provider_config(), parameter("a"), parameter("b")]
    assert all_are(local.run("apply", stack), "UpToDate")
    found = moto.client("ssm").get_parameters(Names=["/ephemeral/a", "/ephemeral/b"], WithDecryption=True)
    first, second = (item["Value"] for item in found["Parameters"])
    assert (len(first), first) == (24, second)
    assert not any(first.encode() in content for content in stored(local).values())
    assert all_are(local.run("plan", stack), "UpToDate")


def test_explain_describes_it(local):
    page = json.loads(local.call("explain", "ephemeral.random_password", "-o", "json").stdout)
    assert page["class"] == "EphemeralResource"
    assert "random_password" in json.loads(local.call("explain", "random", "-o", "json").stdout)["ephemeralResources"]


def test_in_a_cluster_it_must_be_listed_and_outlasts_the_change(binary, plane, namespace):
    with FakeProvider() as fake, Bridge(plane, [fake.plugins, *PLUGINS]) as bridge:
        bridge.start()
        listing = provider("fake", "1.0.0", resources=["fake_thing"])
        plane.install(listing, "Thing")
        item = holder("a", faults={"apply": "hang"})
        plane.apply(namespace, provider_config("fake"), item)

        def status(expected):
            found = plane.get(namespace, item).get("status", {})
            return reason(found) == expected and found

        assert "spec.ephemeralResources" in message(wait("the refusal", lambda: status("InvalidSpec")))
        plane.patch(None, listing, {"spec": {"ephemeralResources": ["fake_*"]}})
        [call] = wait("the apply", lambda: fake.calls("apply"))
        assert call["config"]["token"] not in tickets(fake, "closed")
        fake.release()
        wait("the object", lambda: status("UpToDate"))
        wait("every closing", lambda: sorted(tickets(fake, "closed")) == sorted(tickets(fake, "opened")))
        assert len(fake.calls("apply")) == 1
        plane.delete(namespace, item)
        wait("the deletion", fake.deleted)


def test_in_a_cluster_a_result_is_stored_although_the_closing_hangs(binary, plane, namespace):
    with FakeProvider() as fake, Bridge(plane, [fake.plugins, *PLUGINS]) as bridge:
        bridge.start()
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"], ephemeralResources=["fake_*"]), "Thing")
        item = holder("a", faults={"apply": "hang"})
        plane.apply(namespace, provider_config("fake"), item)
        wait("the apply", lambda: fake.calls("apply"))
        fake.fail(close="stuck")
        fake.release()
        wait("a read of the stored state", lambda: fake.calls("read"), 20)
        fake.fail()
        for pid in fake.running():
            os.kill(pid, signal.SIGKILL)
        plane.delete(namespace, item)


def test_terraform_files_close_what_they_open(site):
    site.local.write("main.tf", """
        ephemeral "fake_ticket" "t" { name = "t" }
        resource "fake_thing" "a" {
          name  = "a"
          token = ephemeral.fake_ticket.t.id
        }
    """)  # fmt: skip
    result = site.local.call("apply", ".", "--yes")
    assert result.returncode == 0, result.stderr
    [opened] = tickets(site.fake, "opened")
    assert tickets(site.fake, "closed") == [opened]


def test_an_unquoted_argument_is_read_by_the_schema(site):
    stack = site.local.stack([holder("a", source=ticket(name="1.10"))])
    site.local.write(stack, (site.local.folder / stack).read_text().replace('"1.10"', "1.10"))
    assert site.local.call("apply", stack, "--yes").returncode == 0
    assert "1.10" in json.dumps(site.fake.calls("open"))
