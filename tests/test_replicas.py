"""Several controllers, each with its own sidecar: elections, hand-overs and shards."""

import signal
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from harness import Bridge, HeldCreate, condition, free_port, manifest, provider, provider_config, wait
from harness.metrics import scrape

LOCAL = provider("local", resources=["local_file"])
RANDOM = provider("random", resources=["random_pet", "random_string", "random_password"])
WAITING = "waiting for the replica that started a change"


class Replica(Bridge):
    def run(self, *flags, **options):
        """Starts the controller, with a random identity, and waits until it is ready."""
        self.env.pop("TFBRIDGE_IDENTITY", None)
        self.port, self.controller_flags = free_port(), flags
        self.env["TFBRIDGE_LEASE_DURATION"] = "5s"
        self.start_controller("--log-level=debug", f"--http-listen=127.0.0.1:{self.port}", *flags, **options)
        self.controller.until("the first lists", lambda: "tfbridge_leader" in scrape(self.port))

    def leads(self):
        return scrape(self.port)["tfbridge_leader"] == 1

    def until_logged(self, text):
        self.controller.until(f"the log to say {text}", lambda: text in self.controller.output())


class Relay:
    """A way to the API server that can be cut."""

    def __init__(self, plane):
        self.open, self.target, self.sockets = True, ("127.0.0.1", plane.port), []
        self.server = socket.create_server(("127.0.0.1", 0))
        port = self.server.getsockname()[1]
        self.kubeconfig = plane.write(
            f"relay-{port}", plane.kubeconfig.read_text().replace(f":{plane.port}", f":{port}")
        )
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while client := self.server.accept()[0]:
                if not self.open:
                    client.close()
                    continue
                ends = client, socket.create_connection(self.target)
                self.sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        self.open = False
        for end in self.sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self.server.shutdown(socket.SHUT_RDWR)
        for end in [self.server, *self.sockets]:
            end.close()


class ClusterCreate(HeldCreate):
    """A held create that is applied to the cluster, and has reached the provider."""

    def __init__(self, plane, namespace, path, **labels):
        super().__init__(path)
        self.plane, self.namespace = plane, namespace
        plane.apply(namespace, labelled(self.item, **labels))
        self.wait_until_held()

    def settles_with_one_create(self):
        self.plane.settled(self.namespace, self.item)
        events = self.plane.items(self.namespace, "v1", "Event")
        reasons = [event["reason"] for event in events if event["involvedObject"]["name"] == "held"]
        assert reasons.count("Created") == 1
        return reasons


def labelled(item, **labels):
    return item | {"metadata": item["metadata"] | {"labels": labels}}


def pet(name, **spec):
    return manifest("random", "Pet", name, **spec)


def reading(item):
    return {
        "x": {"resource": {"apiVersion": item["apiVersion"], "kind": item["kind"], "name": item["metadata"]["name"]}}
    }


@pytest.fixture
def state(plane):
    return plane.namespace()


@pytest.fixture
def replica(binary, plane, namespace, state):
    with ExitStack() as stack:

        def start(*flags, plugins=None, **options):
            new = stack.enter_context(
                Replica(plane, state_namespace=state, **({"plugins": plugins} if plugins else {}))
            )
            new.start_sidecar()
            new.run("--watch-namespace", namespace, *flags, **options)
            plane.install(LOCAL, "File")
            plane.install(RANDOM, "Pet", "String", "Password")
            return new

        yield start


@pytest.fixture
def hold(plane, namespace, tmp_path):
    return lambda **labels: ClusterCreate(plane, namespace, tmp_path / "held", **labels)


def leases(plane, state):
    return sorted(lease["metadata"]["name"] for lease in plane.items(state, "coordination.k8s.io/v1", "Lease"))


def test_sigterm_hands_over_at_once_and_the_running_create_is_left_to_finish(plane, namespace, state, replica, hold):
    old = replica("--lease-duration=1h")
    create = hold()
    new = replica()
    assert (old.leads(), new.leads()) == (True, False)
    assert scrape(old.port)["tfbridge_running_applies"] == 1
    assert scrape(new.port)["tfbridge_reconcile_duration_seconds_count"] == 0

    old.controller.send_signal(signal.SIGTERM)
    new.until_logged(WAITING)
    plane.apply(namespace, pet("cat"))
    plane.settled(namespace, pet("cat"))
    plane.settled(namespace, create.item, "Applying")
    create.finish()
    assert old.controller.wait(timeout=90) == 0
    assert "CreateOutcomeUnknown" not in create.settles_with_one_create()
    assert "Pet" not in old.sidecar.output()

    assert new.controller.stop(signal.SIGTERM) == 0
    assert leases(plane, state) == ["tfbridge"]


def test_a_killed_controller_comes_back_as_a_standby_and_stores_its_result(replica, hold):
    old = replica()
    create = hold()
    new = replica()
    old.controller.stop()
    new.until_logged(WAITING)
    old.run(*old.controller_flags)
    assert not old.leads()
    create.finish()
    assert "CreateOutcomeUnknown" not in create.settles_with_one_create()


def test_a_dead_replica_is_given_up_and_leaves_no_lease(plane, namespace, state, replica, hold):
    old = replica()
    create = hold()
    replica()
    wait("the Lease of each replica", lambda: len(leases(plane, state)) == 3)
    old.controller.stop()
    old.sidecar.stop()
    plane.settled(namespace, create.item, "CreateOutcomeUnknown")
    assert len(leases(plane, state)) == 2


def test_the_same_identity_gets_its_lease_back(replica):
    only = replica("--lease-duration=1h", "--identity=one")
    wait("a leader", only.leads)
    only.controller.stop()
    only.run(*only.controller_flags)
    wait("the same leader", only.leads)


def test_a_leader_that_is_cut_off_steps_down_and_stores_its_result_later(plane, namespace, replica, hold, request):
    relay = Relay(plane)
    request.addfinalizer(relay.close)
    old = replica(kubeconfig=relay.kubeconfig)
    create = hold()
    new = replica()
    relay.cut()
    wait("the standby to lead", new.leads)
    assert not old.leads()
    create.finish()
    plane.apply(namespace, pet("cat"))
    plane.settled(namespace, pet("cat"))

    # Even a replica that was taken for dead has the last word.
    plane.settled(namespace, create.item, "CreateOutcomeUnknown")
    relay.open = True
    create.settles_with_one_create()
    assert "Pet" not in old.sidecar.output()


def test_an_object_moves_between_shards_during_its_create(plane, namespace, state, replica, hold):
    first = replica("--shard=a", "--watch-label=shard=a")
    create = hold(shard="a")
    second = replica("--shard=b", "--watch-label=shard in (b, c)")
    plane.apply(namespace, pet("stray"), labelled(create.item, shard="b"))
    second.until_logged(WAITING)
    create.finish()
    assert "CreateOutcomeUnknown" not in create.settles_with_one_create()
    assert {"tfbridge-a", "tfbridge-b"} < set(leases(plane, state))

    plane.delete(namespace, create.item)
    assert not create.path.exists()
    assert "Deleted" in second.sidecar.output() and "Deleted" not in first.sidecar.output()
    assert plane.get(namespace, pet("stray"))["status"] == {"observedGeneration": -1}


def test_inputs_readers_holds_and_claims_cross_shards(plane, namespace, state, replica):
    replica("--shard=a", "--watch-label=!shard")
    replica("--shard=b", "--watch-label=shard=b")
    config = provider_config("random")
    source = manifest("random", "Password", "source", {"length": 8})
    reader = pet("reader", inputs=reading(source))
    plane.apply(namespace, config, labelled(reader, shard="b"))
    plane.settled(namespace, reader, "WaitingForDependency")
    plane.apply(namespace, source)
    plane.settled(namespace, reader)
    holds = {f"{shard}.in-use.tfbridge.dev/{state}" for shard in "ab"}
    plane.until(namespace, config, "be held by both", lambda found: set(found["metadata"]["finalizers"]) == holds)

    twins = [manifest("random", "String", name, {"length": 4}, import_={"id": "same"}) for name in ("one", "two")]
    plane.apply(namespace, twins[0], labelled(twins[1], shard="b"))

    def reasons():
        return {condition(plane.get(namespace, twin).get("status", {}), "Synced")[1] for twin in twins}

    wait("one import to win", lambda: reasons() == {"UpToDate", "ImportFailed"})

    for item in (config, source, *twins):
        plane.delete(namespace, item, wait=False)
    plane.settled(namespace, source, "WaitingForReaders")
    plane.delete(namespace, reader)
    plane.gone(namespace, source)
    plane.gone(namespace, config)


def test_a_shard_without_a_binary_leaves_the_shared_status_alone(plane, namespace, replica, tmp_path):
    replica("--shard=a", "--watch-label=!shard")
    before = plane.settled(None, RANDOM)["status"]
    bare = replica("--shard=b", "--watch-label=shard=b", plugins=[tmp_path])
    plane.apply(namespace, labelled(pet("cat"), shard="b"))
    plane.settled(namespace, pet("cat"), "ProviderUnavailable")
    assert bare.controller.stop(signal.SIGTERM) == 0
    assert plane.get(None, RANDOM)["status"] == before


def test_a_replaced_object_stays_until_its_reader_in_another_shard_has_moved(plane, namespace, replica, tmp_path):
    replica("--shard=a", "--watch-label=!shard")
    replica("--shard=b", "--watch-label=shard=b")
    old, new = tmp_path / "old", tmp_path / "new"
    lifecycle = {"replace": "Auto", "replaceOrder": "CreateFirst"}
    file = manifest("local", "File", "file", {"filename": str(old), "content": "1"}, lifecycle=lifecycle)
    reader = pet("reader", inputs=reading(file), expressions={"prefix": "x.content"})
    plane.apply(namespace, file, labelled(reader, shard="b"))
    plane.settled(namespace, reader)

    plane.patch(namespace, file, {"spec": {"forProvider": {"filename": str(new), "content": "2"}}})
    plan = plane.settled(namespace, reader, "ReplacementRequired")["status"]["plan"]
    status = plane.settled(namespace, file, "WaitingForReaders")["status"]
    assert old.exists() and new.exists() and "Pet/reader" in str(status["conditions"])
    plane.annotate(namespace, reader, "tfbridge.dev/approve", plan["id"])
    plane.settled(namespace, file)
    assert not old.exists() and new.exists()
    assert plane.get(namespace, reader)["status"]["id"].startswith("2-")
