"""A record in a cluster is written before the change that it announces, and never over a write that was not seen."""

import base64
import gzip
import json
import time

import pytest

from fake_provider import FakeProvider
from fake_provider.site import Site, thing
from harness import Bridge, ControlPlane, Local, provider, provider_config, secret, wait
from harness.gateway import Gateway

FINALIZER = "tfbridge.dev/remote-object"
DAMAGED = secret("", record="a rival's")["data"]


def readable(text):
    """The data of a Secret that opens, as one that a push may replace must."""
    return {"record": base64.b64encode(gzip.compress(text.encode())).decode()}


class Cluster:
    """A bridge for one namespace, which reaches the API server through `gateway`."""

    def __init__(self, plane, namespace, state, gateway, site):
        self.plane, self.namespace, self.state, self.gateway, self.site = plane, namespace, state, gateway, site
        self.secrets = f"/api/v1/namespaces/{state}/secrets"

    def settle(self, item):
        """Applies it, and waits until the controller has made its last write to the record."""
        self.plane.apply(self.namespace, item)
        self.plane.settled(self.namespace, item)
        wait("the record to be finished", lambda: "tfbridge.dev/unfinished" not in str(self.records()))

    def records(self):
        return self.plane.records(self.namespace, self.state)

    def race(self, method, data=None):
        """Gets ahead of the next such write to a record: with this data, or else with an annotation."""

        def rival(write):
            if method == "POST":
                self.plane.request("POST", self.secrets, json.loads(write.body) | {"data": data})
            elif data:
                self.plane.patch(self.state, self.records()[0], {"data": data})
            else:
                self.plane.annotate(self.state, self.records()[0], "example.com/touched", "yes")

        self.gateway.before(f"{method} {self.secrets}", rival)

    def conflicts(self):
        return [it.method for it in self.gateway.writes if it.path.startswith(self.secrets) and it.status == 409]

    def applies(self):
        return len(self.site.fake.calls("apply"))


@pytest.fixture(scope="module")
def plane():
    """Its own, because these tests leave objects that another file's bridge would take up."""
    with ControlPlane() as running:
        yield running


@pytest.fixture
def cluster(binary, plane, namespace):
    state = f"{namespace}-state"
    with (
        FakeProvider() as fake,
        Gateway(plane) as gateway,
        Bridge(plane, [fake.plugins], state) as bridge,
        Local([fake.plugins]) as local,
    ):
        bridge.start_sidecar()
        bridge.start_controller("--watch-namespace", namespace, kubeconfig=gateway.kubeconfig)
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing")
        plane.apply(namespace, provider_config("fake"))
        plane.settled(namespace, provider_config("fake"), "Valid")
        local.env["KUBECONFIG"] = str(gateway.kubeconfig)
        yield Cluster(plane, namespace, state, gateway, Site(fake, local))


def test_the_finalizer_and_then_the_intent_are_stored_before_a_create(plane, namespace, cluster):
    seen = []

    def look(_):
        seen.append((plane.get(namespace, thing("a"))["metadata"].get("finalizers"), cluster.applies()))

    cluster.gateway.before(f"POST {cluster.secrets}", look)
    cluster.settle(thing("a"))
    assert (seen, cluster.applies()) == ([([FINALIZER], 0)], 1)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("paused_during", ["intent", "status"])
def test_a_known_pause_stops_a_create_whose_status_cannot_be_written(
    plane, namespace, cluster, is_first, paused_during
):
    path = plane.path(namespace, thing("a"))

    def pause(write):
        if write == paused_during:
            plane.annotate(namespace, thing("a"), "tfbridge.dev/paused", "true")
            time.sleep(0.5)

    def hang_up(_):
        raise ConnectionResetError

    def on_status(call):
        pause("status")
        hang_up(call)

    def on_intent(_):
        pause("intent")
        cluster.gateway.before(f"PATCH {path}/status", on_status)
        if is_first and paused_during == "status":
            # A first create writes a status beforehand only if it is slow and its object cannot be read.
            time.sleep(1.2)
            cluster.gateway.before(f"GET {path}", hang_up)

    if not is_first:
        cluster.settle(thing("a"))
        (cluster.site.fake.remote / "a").unlink()
    applies, earlier = cluster.applies(), len(cluster.gateway.writes)
    cluster.gateway.before(f"{'POST' if is_first else 'PUT'} {cluster.secrets}", on_intent)
    plane.apply(namespace, thing("a", value="new"))
    plane.settled(namespace, thing("a"), "Paused")
    statuses = [it.status for it in cluster.gateway.writes[earlier:] if it.path.split("?")[0].endswith("/a/status")]
    assert (statuses[0], cluster.applies()) == (None, applies)


def test_a_create_whose_intent_meets_another_record_does_not_start(plane, namespace, cluster):
    cluster.race("POST", DAMAGED)
    plane.apply(namespace, thing("a"))
    plane.settled(namespace, thing("a"), "InvalidRecord")
    assert (cluster.conflicts(), cluster.applies()) == (["POST"], 0)
    assert [record["data"] for record in cluster.records()] == [DAMAGED]


def test_an_update_whose_intent_meets_another_record_does_not_start(plane, namespace, cluster):
    cluster.settle(thing("a", value="old"))
    cluster.race("PUT", DAMAGED)
    plane.apply(namespace, thing("a", value="new"))
    plane.settled(namespace, thing("a"), "InvalidRecord")
    assert (cluster.conflicts(), cluster.site.read("a")["value"]) == (["PUT"], "old")
    assert [record["data"] for record in cluster.records()] == [DAMAGED]


def test_a_removal_that_meets_another_record_keeps_it_and_the_finalizer(plane, namespace, cluster):
    cluster.settle(thing("a"))
    cluster.race("DELETE", DAMAGED)
    plane.delete(namespace, thing("a"), wait=False)
    assert plane.settled(namespace, thing("a"), "InvalidRecord")["metadata"]["finalizers"] == [FINALIZER]
    assert (cluster.conflicts(), [record["data"] for record in cluster.records()]) == (["DELETE"], [DAMAGED])


def test_a_harmless_conflict_on_an_intent_or_a_removal_needs_nobody_and_repeats_nothing(plane, namespace, cluster):
    cluster.settle(thing("a", value="old"))
    cluster.race("PUT")
    cluster.settle(thing("a", value="new"))
    assert (cluster.conflicts(), cluster.applies(), cluster.site.read("a")["value"]) == (["PUT"], 2, "new")
    cluster.race("DELETE")
    plane.delete(namespace, thing("a"))
    assert (cluster.conflicts(), cluster.applies()) == (["PUT", "DELETE"], 3)
    assert (cluster.records(), cluster.site.remote()) == ([], set())


def test_a_push_that_meets_another_record_changes_neither_side(namespace, cluster):
    site = cluster.site
    site.run("apply", [thing("a") | {"metadata": {"name": "a", "namespace": namespace}}])
    ours, push = site.records(), ("state", "push", "--overwrite", "--state-namespace", cluster.state)
    # The first rival makes the record that the push found absent. The second changes the one that it would replace.
    for method in ("POST", "PUT"):
        cluster.race(method, theirs := readable(f"before the {method}"))
        refused = site.local.call(*push)
        assert (refused.returncode, "the cluster wrote its record first" in refused.stderr) == (1, True), refused.stderr
        assert ([record["data"] for record in cluster.records()], site.records()) == ([theirs], ours)
    assert cluster.conflicts() == ["POST", "PUT"]
    assert site.local.call(*push).returncode == 0
    cluster.settle(thing("a"))
    assert cluster.applies() == 1


def test_removing_the_finalizer_by_hand_leaves_the_remote_object(plane, namespace, cluster):
    cluster.settle(thing("kept"))
    cluster.site.fake.fail(read="error")
    plane.delete(namespace, thing("kept"), wait=False)
    plane.settled(namespace, thing("kept"), "ReadFailed")
    plane.patch(namespace, thing("kept"), {"metadata": {"finalizers": None}})
    plane.gone(namespace, thing("kept"))
    cluster.site.fake.fail()
    cluster.settle(thing("later"))
    assert (cluster.site.remote(), len(cluster.records())) == ({"kept", "later"}, 2)
