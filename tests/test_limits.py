"""What is too large to take or to show, and what must never be shown."""

import base64
import json

import grpc
import pytest

from fake_provider.fixtures import shared_fake
from harness import Bridge, condition, errors, free_port, manifest, provider, provider_config, secret, wait
from harness.caller import Caller
from harness.metrics import fetch

FAKE = provider("fake", "1.0.0", resources=["fake_thing"], dataSources=["fake_echo"])
CANARY = "cnry-7f3a91c2e5"

fake = shared_fake()


@pytest.fixture(scope="module")
def caller(binary, fake):
    with Bridge(plugins=[fake.plugins]) as bridge:
        bridge.start_sidecar()
        yield Caller(bridge.address, FAKE, provider_config("fake"))


def thing(name, fields=None, **spec):
    return manifest("fake", "Thing", name, {"name": name, **(fields or {})}, **spec)


def nested(levels):
    return [nested(levels - 1)] if levels else 1


def numbered(count, key, value):
    return {key.format(n): value for n in range(count)}


MEGABYTE = 'format("%1000000s", "")'
# Two fifths of the work that an object may take, for a result of a few bytes.
COSTLY = f'tostring(length([for n in range(13) : {MEGABYTE} == ""]))'
EXCESSES = {
    "4 MiB": {"fields": {"value": "x" * (4 << 20)}},
    "64 levels": {"fields": {"value": nested(64)}},
    "limit of 256": {"inputs": numbered(257, "i{}", {"secret": {"name": "s"}})},
    "limit of 1024": {"expressions": numbered(1025, "faults.f{}", '"x"')},
    "limit on the work": {"expressions": numbered(1000, "faults.f{}", COSTLY)},
    "16 MiB": {"expressions": numbered(1000, "faults.f{}", MEGABYTE)},
}


@pytest.mark.parametrize("limit", EXCESSES)
def test_a_spec_past_a_limit_gets_one_problem_and_can_still_be_deleted(caller, fake, limit):
    assert condition(caller.run("Apply", thing("big")), "Synced")[1] == "UpToDate"
    item, plans = thing("big", **EXCESSES[limit]), len(fake.calls("plan"))
    for verb in ("Validate", "Apply"):
        [problem] = errors(caller.run(verb, item))
        assert limit in problem["message"]
    assert len(fake.calls("plan")) == plans
    caller.run("Delete", item)
    assert not (fake.remote / "big").exists()


def test_the_expressions_of_an_object_share_one_limit_on_work(caller):
    def lookups(count):
        return numbered(count, "d{}", {"data": {"type": "fake_echo", "expressions": {"name": COSTLY}}})

    def complaints(name, **spec):
        found = errors(caller.run("Apply", thing(name, **spec)))
        assert all("limit on the work" in problem["message"] for problem in found), found
        return [problem["field"] for problem in found]

    field, written = {"value": COSTLY}, {"name": "s", "keys": {"a": COSTLY}}
    assert complaints("read", inputs=lookups(1), expressions=field) == []
    assert complaints("written", expressions=field, writeSecret=written) == []
    assert complaints("data", inputs=lookups(9), writeSecret=written) == ['spec.inputs.d2.data.expressions["name"]']
    assert complaints("field", inputs=lookups(2), expressions=field) == ['spec.expressions["value"]']
    assert complaints("key", inputs=lookups(1), expressions=field, writeSecret=written) == ["spec.writeSecret.keys.a"]
    # These keys cost nothing until the object is known.
    late = {"name": "s", "keys": numbered(9, "k{}", COSTLY.replace("range(13)", 'range(self.id == "" ? 0 : 13)'))}
    assert complaints("late", expressions=field, writeSecret=late) == ["spec.writeSecret.keys.k1"]


@pytest.mark.parametrize(
    ("value", "code", "said"),
    [
        (lambda: "x" * (64 << 20), grpc.StatusCode.OUT_OF_RANGE, "limit"),
        (lambda: nested(200), grpc.StatusCode.INVALID_ARGUMENT, "recursion limit"),
    ],
)
def test_a_request_past_a_limit_is_refused_and_harms_no_other(caller, value, code, said):
    with pytest.raises(grpc.RpcError) as caught:
        caller.run("Plan", thing("huge", {"value": value()}))
    assert caught.value.code() == code and said in caught.value.details()
    assert caller.run("Plan", thing("small"))["plan"]["action"] == "Create"


def test_a_status_too_large_for_etcd_keeps_its_small_values_and_can_be_approved(binary, plane, namespace, fake):
    def large(letter):
        return thing("large", {"value": letter * 900_000}, lifecycle={"mode": "Approve"})

    reader = thing(
        "reader",
        inputs={"it": {"resource": {"kind": "Thing", "name": "large"}}},
        expressions={"value": "tostring(length(it.value))"},
    )
    with Bridge(plane, [fake.plugins]) as bridge:
        bridge.start("--watch-namespace", namespace)
        plane.install(FAKE, "Thing")
        plane.apply(namespace, provider_config("fake"), reader)
        for letter in "ab":
            plane.apply(namespace, item := large(letter))
            plan = plane.settled(namespace, item, "ApprovalRequired")["status"]["plan"]
            assert {"field": "spec.forProvider.value", "cause": "Spec"} in plan["changes"]
            plane.annotate(namespace, item, "tfbridge.dev/approve", plan["id"])
            status = plane.settled(namespace, item)["status"]
        assert (status["atProvider"]["name"], status["atProvider"].get("value")) == ("large", None)
        assert [(it["severity"], it["reason"]) for it in status["problems"]] == [("Warning", "TooLarge")]
        assert plane.settled(namespace, reader)["status"]["atProvider"]["value"] == "900000"


def spellings(text):
    """The text, and its base64 at each alignment, less the characters that depend on its neighbours."""
    return [text, *(base64.b64encode(b" " * shift + text.encode()).decode()[4:-4] for shift in range(3))]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_canary_is_in_no_status_event_log_or_metric(binary, plane, namespace, fake, log_format):
    login = {"s": {"secret": {"name": "login"}}}
    lookup = {"type": "fake_echo", "arguments": {"faults": {"read_data": "quote"}}, "expressions": {"name": "s.value"}}

    def config(name, **faults):
        label = {"label": f'"${{s.credential}}-{name}"'}
        return provider_config("fake", {"faults": faults}, name, inputs=login, expressions=label)

    def user(name, config="default", inputs=None, **faults):
        fields = {"secret": "s.value", "token": "s.value", "value": "base64encode(s.value)"}
        spec = {"inputs": login | (inputs or {}), "expressions": fields, "providerConfigRef": {"name": config}}
        return thing(f"{name}-{log_format}", {"faults": faults}, writeSecret={"name": name}, **spec)

    cases = [
        (user("sound"), "UpToDate"),
        (user("rejected", "rejected"), "fake refusal"),
        (user("invalid", validate="quote"), "fake refusal"),
        (user("unplanned", plan="quote"), "fake refusal"),
        (user("failed", apply="quote"), "fake refusal"),
        (user("unread", read="quote"), "fake refusal"),
        (user("data", inputs={"d": {"data": lookup}}), "fake refusal"),
        (user("panic", "apart", apply="panic"), "fake trouble"),
    ]
    ports = free_port(), free_port()
    flags = [("--log-level=debug", f"--log-format={log_format}", f"--http-listen=127.0.0.1:{port}") for port in ports]
    with Bridge(plane, [fake.plugins]) as bridge:
        bridge.start_sidecar(*flags[0])
        bridge.start_controller("--watch-namespace", namespace, *flags[1])
        plane.install(FAKE, "Thing")
        configs = config("default"), config("apart"), config("rejected", configure="quote")
        plane.apply(namespace, secret("login", value=f"{CANARY}-value", credential=f"{CANARY}-credential"), *configs)
        plane.apply(namespace, *(item for item, _ in cases))
        shown = [
            plane.until(namespace, item, said, lambda found, said=said: said in json.dumps(found["status"]))
            for item, said in cases
        ]
        plane.delete(namespace, cases[0][0])
        wait("the events", lambda: "fake refusal" in json.dumps(plane.items(namespace, "v1", "Event")))
        shown += plane.items(namespace, "v1", "Event") + [plane.get(namespace, item) for item in configs]
        metrics = "".join(fetch(port, "/metrics")[1] for port in ports)
        everything = json.dumps(shown) + metrics + bridge.output()
    assert CANARY in json.dumps(fake.calls("apply")) and "(sensitive)" in everything
    assert 'call="apply"' in metrics and "DEBUG" in everything
    assert [text for text in spellings(CANARY) if text in everything] == []
