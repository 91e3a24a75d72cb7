"""Running the controller: Providers and their CRDs, its flags, restarts and outages."""

import json
import os
import resource
import secrets
import signal
import socket

import pytest

from harness import (
    Bridge,
    ControlPlane,
    HeldCreate,
    condition,
    errors,
    free_port,
    manifest,
    provider,
    provider_config,
    secret,
    wait,
)
from harness.metrics import scrape

RANDOM = provider("random", resources=["random_pet"])
TIME = provider("time", resources=["time_sleep"])


@pytest.fixture(scope="module")
def plane():
    """Its own, because these tests delete CRDs and Providers."""
    with ControlPlane() as running:
        yield running


@pytest.fixture
def start(binary, plane, namespace):
    """Starts a bridge that serves only this test's namespace. Arguments go to `start_controller`."""
    with Bridge(plane) as bridge:

        def start(*flags, embedded=False):
            if not embedded:
                bridge.start_sidecar()
            bridge.start_controller("--watch-namespace", namespace, *flags, embedded=embedded)
            plane.install(RANDOM, "Pet")
            plane.install(TIME, "Sleep")
            return bridge

        yield start


@pytest.fixture
def hold(plane, namespace, tmp_path):
    """Starts a create on a running bridge, and returns once the provider is inside it."""

    def hold():
        plane.install(provider("local", resources=["local_file"]), "File")
        create = HeldCreate(tmp_path / "held")
        plane.apply(namespace, create.item)
        create.wait_until_held()
        return create

    return hold


def pet(name, **spec):
    return manifest("random", "Pet", name, **spec)


def sleep(name, duration):
    return manifest("time", "Sleep", name, {"createDuration": duration})


def crd(name):
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}}


def counted(plane, *verbs, resources):
    """How many such requests the API server has answered."""
    lines = plane.request("GET", "/metrics").splitlines()
    return sum(
        int(line.split()[-1])
        for line in lines
        if line.startswith("apiserver_request_total{")
        and any(f'verb="{verb}"' in line for verb in verbs)
        and any(f',resource="{resource}"' in line for resource in resources)
    )


def test_kinds_come_without_a_restart_and_stay_deletable(plane, namespace, start):
    start()
    number = manifest("random", "Integer", "n", {"min": 1, "max": 9})
    plane.install(provider("random", resources=["random_pet", "random_integer"]), "Integer")
    status = plane.settled(None, RANDOM)["status"]
    assert (status["version"], status["kinds"]) == (RANDOM["spec"]["version"], 2)
    plane.apply(namespace, number)
    plane.settled(namespace, number)

    plane.apply(None, RANDOM)
    assert plane.settled(None, RANDOM)["status"]["kinds"] == 1
    plane.delete(namespace, number)
    assert plane.records(namespace) == []
    assert plane.get(None, crd("integers.random.tfbridge.dev"))


def test_a_missing_binary_is_reported(plane, start):
    start()
    missing = provider("tls", "0.0.1")
    plane.apply(None, missing)
    status = plane.settled(None, missing, "ProviderUnavailable")["status"]
    assert condition(status, "Ready")[0] == "False" and "0.0.1" in json.dumps(errors(status))
    plane.apply(None, provider("tls"))
    plane.settled(None, missing)


def test_a_provider_outlives_its_objects(plane, namespace, start):
    start()
    plane.apply(namespace, pet("cat"))
    plane.settled(namespace, pet("cat"))
    plane.delete(None, RANDOM, wait=False)
    assert plane.get(None, RANDOM)
    plane.delete(namespace, pet("cat"))
    assert plane.records(namespace) == []
    plane.gone(None, RANDOM)


def test_deleting_a_crd_abandons_its_objects(plane, namespace, start, tmp_path):
    start()
    path = tmp_path / "kept"
    file = manifest("local", "File", "f", {"filename": str(path), "content": "x"})
    plane.install(provider("local", resources=["local_file"]), "File")
    plane.apply(namespace, file)
    plane.settled(namespace, file)
    made = path.stat().st_mtime_ns
    files = crd("files.local.tfbridge.dev")
    old = plane.get(None, files)["metadata"]["uid"]
    plane.delete(None, files, wait=False)
    plane.until(None, files, "be installed again", lambda found: found["metadata"]["uid"] != old)
    assert path.exists() and len(plane.records(namespace)) == 1

    plane.until(None, files, "be served", lambda found: condition(found["status"], "Established")[0] == "True")
    plane.apply(namespace, file)
    plane.settled(namespace, file)
    assert path.stat().st_mtime_ns == made


def test_slow_creates_hold_up_nothing_and_other_namespaces_are_ignored(plane, namespace, start):
    start("--concurrency", 1)
    elsewhere = plane.namespace()
    plane.apply(elsewhere, pet("stray"))
    slow = [sleep(f"slow-{number}", "1h") for number in range(3)]
    plane.apply(namespace, *slow)
    for item in slow:
        plane.settled(namespace, item, "Applying")
    plane.apply(namespace, pet("quick"))
    plane.settled(namespace, pet("quick"))
    assert plane.get(elsewhere, pet("stray"))["status"] == {"observedGeneration": -1}


def test_quiet_objects_cause_no_request_and_a_restart_no_write(plane, namespace, start):
    port = free_port()
    flags = "--http-listen", f"127.0.0.1:{port}"
    bridge = start(*flags)
    cat = pet("cat", lifecycle={"interval": "1s"})
    plane.apply(namespace, cat)
    plane.settled(namespace, cat)

    def checks():
        return scrape(port).get('tfbridge_reconciles_total{outcome="done"}', 0)

    def several_checks():
        enough = checks() + 3
        wait("drift checks", lambda: checks() >= enough)

    def requests(*verbs):
        resources = ["pets", "providers", "secrets", "events", "customresourcedefinitions"]
        return counted(plane, *verbs, resources=resources)

    def reads_nothing():
        before = requests("GET", "LIST")
        several_checks()
        return requests("GET", "LIST") == before

    wait("checks that read nothing", reads_nothing)
    writes = "POST", "PUT", "PATCH", "APPLY", "DELETE"
    before = requests(*writes)
    bridge.restart_controller("--watch-namespace", namespace, *flags)
    wait("checks that read nothing", reads_nothing)
    assert requests(*writes) == before


@pytest.mark.parametrize("harm", ["edit", "delete"])
def test_a_drift_check_notices_a_record_that_was_touched(plane, namespace, start, harm):
    start()
    cat = pet("cat", lifecycle={"interval": "1s"})
    plane.apply(namespace, cat)
    plane.settled(namespace, cat)
    wait("the record to be finished", lambda: "tfbridge.dev/unfinished" not in str(plane.records(namespace)))
    [record] = plane.records(namespace)
    stored = secret(record["metadata"]["name"])
    if harm == "edit":
        plane.patch("tfbridge", stored, {"stringData": {"record": "damaged"}})
    else:
        plane.delete("tfbridge", stored)
    plane.settled(namespace, cat, "InvalidRecord")


@pytest.mark.parametrize("embedded", [False, True])
def test_sigterm_stores_a_running_create(plane, namespace, start, hold, embedded):
    bridge = start(embedded=embedded)
    create = hold()
    bridge.controller.send_signal(signal.SIGTERM)
    bridge.controller.until("the drain to begin", lambda: "stopping once" in bridge.controller.output())
    create.finish()
    assert bridge.controller.wait(timeout=90) == 0
    assert condition(plane.get(namespace, create.item)["status"], "Ready")[0] == "True"


def test_killing_the_controller_during_a_create_needs_nobody(plane, namespace, start, hold):
    bridge = start()
    create = hold()
    bridge.restart_controller("--watch-namespace", namespace)
    create.finish()
    plane.settled(namespace, create.item)


def test_killing_a_controller_without_a_sidecar_loses_its_create(plane, namespace, start):
    bridge = start(embedded=True)
    plane.apply(namespace, slow := sleep("slow", "1h"))
    plane.settled(namespace, slow, "Applying")
    bridge.controller.stop()
    start(embedded=True)
    plane.settled(namespace, slow, "CreateOutcomeUnknown")


def test_a_lasting_outage_of_the_sidecar_shows_and_passes(plane, namespace, start):
    bridge = start()
    cat = pet("cat", lifecycle={"interval": "1s"})
    plane.apply(namespace, cat)
    name = plane.settled(namespace, cat)["status"]["id"]
    bridge.sidecar.stop()
    status = plane.settled(namespace, cat, "ProviderUnavailable")["status"]
    assert (status["id"], condition(status, "Ready")[0]) == (name, "True")
    bridge.start_sidecar()
    plane.annotate(namespace, cat, "tfbridge.dev/wake", "1")
    assert plane.settled(namespace, cat)["status"]["id"] == name


@pytest.mark.parametrize(
    "item", [pet("cat"), provider_config("random"), provider("tls")], ids=lambda item: item["kind"]
)
def test_server_side_apply_removes_a_label_and_an_annotation_after_a_status_write(plane, namespace, start, item):
    start()
    marks = {"labels": {"tier": "gold"}, "annotations": {"example.com/note": "soon gone"}}
    plane.apply(namespace, item | {"metadata": item["metadata"] | marks})
    plane.until(namespace, item, "be Ready", lambda found: condition(found["status"], "Ready")[0] == "True")
    plane.apply(namespace, item)
    assert not plane.get(namespace, item)["metadata"].keys() & marks.keys()


def test_a_status_loses_what_is_no_longer_true_and_one_with_nulls_is_written_once(plane, namespace, start):
    port = free_port()
    start("--http-listen", f"127.0.0.1:{port}")
    plane.install(provider("random", resources=["random_shuffle"]), "Shuffle")
    plane.apply(namespace, item := manifest("random", "Shuffle", "s", {"imput": []}))
    assert plane.settled(namespace, item, "InvalidSpec")["status"]["problems"]
    plane.apply(namespace, manifest("random", "Shuffle", "s", {"input": ["a", None]}, lifecycle={"interval": "1s"}))
    status = plane.settled(namespace, item)["status"]
    assert "problems" not in status and status["atProvider"]["input"] == ["a", None]
    writes, done = counted(plane, "PATCH", "PUT", resources=["shuffles"]), 'tfbridge_reconciles_total{outcome="done"}'
    enough = scrape(port)[done] + 3
    wait("drift checks", lambda: scrape(port)[done] >= enough)
    assert counted(plane, "PATCH", "PUT", resources=["shuffles"]) == writes


def test_a_renewed_credentials_file_is_read(plane, namespace, start):
    start()
    plane.install(provider("kubernetes", resources=["kubernetes_config_map_v1"]), "ConfigMapV1")
    config = provider_config("kubernetes", {"configPath": str(plane.write_kubeconfig("renewed", "expired"))})
    item = manifest("kubernetes", "ConfigMapV1", "c", {"metadata": {"name": "c", "namespace": namespace}})
    plane.apply(namespace, config, item)
    plane.settled(namespace, item, "ApplyFailed")
    plane.write_kubeconfig("renewed", plane.token)
    plane.settled(namespace, item)


def test_an_outage_is_logged_with_its_cause_and_an_expired_watch_is_no_failure(plane, namespace, start):
    bridge = start("--log-level", "debug")
    plane.apply(namespace, pet("cat"))
    plane.settled(namespace, pet("cat"))
    plane.api_server.stop()
    try:
        refused = "cannot watch", "Connection refused"
        wait(
            "the cause", lambda: any(all(map(line.count, refused)) for line in bridge.controller.output().splitlines())
        )
    finally:
        plane.start_api_server()
    # A new API server has no history, so it answers 410 to each watch that is resumed.
    wait("a fresh list", lambda: "has forgotten that version" in bridge.controller.output())
    assert "too old resource version" not in bridge.controller.output()


def test_the_limit_on_open_files_is_raised_and_probes_answer_in_both_families(binary):
    with Bridge() as bridge:
        port = free_port()
        command = binary, "serve", "--listen", bridge.address, *bridge.flags, "--http-listen", f"[::]:{port}"
        sidecar = bridge.spawn("sidecar", "prlimit", "--nofile=256:2048", *command, env=os.environ | bridge.env)
        sidecar.until("the probes", lambda: "listening" in sidecar.output())
        assert resource.prlimit(sidecar.pid, resource.RLIMIT_NOFILE) == (2048, 2048)
        for host in ("127.0.0.1", "::1"):
            with socket.create_connection((host, port)) as probe:
                probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
                assert b" 200 " in probe.recv(100)


def test_a_missing_state_namespace_is_named(binary, plane):
    name = f"absent-{secrets.token_hex(4)}"
    with Bridge(plane) as bridge:
        flags = "--bridge", bridge.address, "--state-namespace", name
        controller = bridge.spawn("controller", binary, "controller", *flags, env={"KUBECONFIG": str(plane.kubeconfig)})
        assert controller.wait(timeout=90) == 1
        assert f"cannot keep records in the namespace {name}" in controller.output()
