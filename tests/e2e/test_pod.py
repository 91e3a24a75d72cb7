"""The chart's pod: what its containers may do, and what survives when they stop. The tests share one installation."""

import base64
import json

import pytest
import yaml

from docker_node import docker
from e2e.cluster import role
from harness import ROOT, ApiError, manifest, wait
from harness.chart import TOKEN_FOLDER

STARTED = ["providers-0 started", "providers-0 exited 0", "sidecar started", "controller started"]
STOPPED = ["controller exited 0", "sidecar exited 0"]


@pytest.fixture(scope="module", autouse=True)
def installed(cluster):
    cluster.install()


@pytest.fixture
def namespace(cluster):
    return cluster.namespace()


def has_one_create(cluster, namespace, item):
    """With no person's help."""
    name = cluster.plane.settled(namespace, item)["status"]["id"]
    wait("the Event", lambda: "Created" in cluster.events(namespace))
    assert cluster.role_id(name) and len(cluster.plane.records(namespace)) == 1
    assert not {"CreateOutcomeUnknown", "ApplyFailed", "Imported"} & set(cluster.events(namespace))


def test_providers_run_as_nonroot_on_a_read_only_root(cluster, namespace):
    cluster.settle(namespace, role("confined"), manifest("random", "Password", "it", {"length": 8}))
    [pod] = cluster.node.ready()
    assert pod.events == STARTED
    sidecar, controller = pod.containers["sidecar"], pod.containers["controller"]
    processes = [line.split() for line in docker("top", sidecar.name, "-o", "pid,uid,gid,args").splitlines()[1:]]
    assert {(uid, gid) for _, uid, gid, *_ in processes} == {("65532", "65532")}
    assert any(words[3].startswith("/plugins/registry.opentofu.org/cyrilgdn/postgresql/") for words in processes)

    script = "for f in / /tmp /plugins /run/tfbridge /var/cache/tfbridge; do (: > $f/x) 2>&- && echo $f; done; :"
    assert sidecar.shell(script).split() == ["/tmp", "/run/tfbridge", "/var/cache/tfbridge"]
    assert controller.shell(script).split() == ["/run/tfbridge"]
    socket = (pod.folder / "volumes/socket/bridge.sock").stat()
    assert (socket.st_uid, socket.st_gid, socket.st_mode & 0o777) == (65532, 65532, 0o660)
    assert sidecar.shell("git --version").startswith("git version")


def test_only_the_controller_has_a_token_and_it_is_bound_to_the_pod(cluster):
    [pod] = cluster.node.ready()
    assert pod.containers["sidecar"].shell(f"test -e {TOKEN_FOLDER} || echo none") == "none"
    token = pod.containers["controller"].shell(f"read -r token < {TOKEN_FOLDER}/token; echo $token")
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert claims["kubernetes.io"]["pod"]["name"] == pod.name
    assert (claims["exp"] - claims["iat"]) / 5 >= pod.found["spec"]["terminationGracePeriodSeconds"]


def test_every_probe_passes(cluster):
    [pod] = cluster.node.ready()
    probes = {(name, kind): it for name, one in pod.containers.items() for kind, it in one.probes.items()}
    assert len(probes) == 4
    wait("the probes to pass", lambda: all(probe.has_passed for probe in probes.values()))


@pytest.mark.parametrize("way", ["rolling-update", "deleted-pod"])
def test_a_pod_that_stops_during_a_create_stores_its_result_first(cluster, namespace, way):
    [old], slow = cluster.node.ready(), role(way)
    with cluster.postgres.holding_role(way) as until_it_hangs:
        cluster.plane.apply(namespace, slow)
        until_it_hangs()
        if way == "rolling-update":
            cluster.install(podAnnotations={"example.com/round": "2"})
        else:
            cluster.plane.kubectl("delete", "pod", old.name, "-n", "tfbridge", "--wait=false")
        wait("the old pod to be told to stop", lambda: old.deadline)
        # The new pod does all other work in the meantime.
        cluster.settle(cluster.plane.namespace(), manifest("random", "Password", "other", {"length": 8}))
        assert cluster.leader() is not old
        cluster.plane.settled(namespace, slow, "Applying")
        assert old.events == STARTED
    wait("the old pod to go", lambda: old.is_gone)
    assert old.events == STARTED + STOPPED
    has_one_create(cluster, namespace, slow)


def test_a_killed_controller_gets_the_result_from_its_sidecar(cluster, namespace):
    [pod], slow = cluster.node.ready(), role("killed-controller")
    with cluster.postgres.holding_role("killed-controller") as until_it_hangs:
        cluster.plane.apply(namespace, slow)
        until_it_hangs()
        pod.containers["controller"].signal("KILL")
        wait("a restart", lambda: pod.events[-2:] == ["controller exited 137", "controller started"])
    has_one_create(cluster, namespace, slow)


def test_a_killed_sidecar_comes_back_and_its_lost_create_is_not_made_twice(cluster, namespace):
    [pod], slow = cluster.node.ready(), role("killed-sidecar")
    cluster.settle(namespace, role("bystander"))
    with cluster.postgres.holding_role("killed-sidecar") as until_it_hangs:
        cluster.plane.apply(namespace, slow)
        until_it_hangs()
        pod.containers["sidecar"].signal("KILL")
        cluster.plane.settled(namespace, slow, "CreateOutcomeUnknown")
    assert pod.events[-2:] == ["sidecar exited 137", "sidecar started"]
    cluster.settle(namespace, role("bystander", connectionLimit=3))
    assert cluster.postgres.sql("select rolconnlimit from pg_roles where rolname = 'bystander'") == "3"
    # The provider's transaction died with it.
    assert not cluster.role_id("killed-sidecar")
    cluster.plane.approve(namespace, slow, "CreateOutcomeUnknown")
    cluster.plane.settled(namespace, slow)
    assert cluster.role_id("killed-sidecar")


def test_a_standby_takes_over_from_a_dead_leader_and_a_drain_takes_one_pod(cluster, namespace):
    pods = cluster.install(replicas=2, podAnnotations={"example.com/round": "2"})
    cluster.settle(namespace, role("failover"))
    made, dead = cluster.role_id("failover"), cluster.leader()
    [standby] = [pod for pod in pods if pod is not dead]
    # As when its node is lost: it is killed at once, and the Lease is not given up.
    dead.stop_within(0)
    wait("the leader to go", lambda: dead.is_gone)
    assert dead.events[-2:] == ["controller exited 137", "sidecar exited 137"]
    cluster.settle(namespace, role("failover", connectionLimit=5))
    assert cluster.leader() in cluster.node.ready(2) and standby.deadline is None
    assert cluster.role_id("failover") == made

    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
        cluster.plane.request("POST", f"{pod.path}/eviction", eviction)

    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "tfbridge"}}
    cluster.plane.until("tfbridge", budget, "allow one", lambda found: found["status"]["disruptionsAllowed"] == 1)
    first, second = cluster.node.ready(2)
    evict(first)
    with pytest.raises(ApiError, match="429"):
        evict(second)


def test_the_example_pod_serves_its_own_controller_until_that_has_stopped(cluster):
    text, images = (ROOT / "examples/sidecar-client/pod.yaml").read_text(), cluster.images
    example = yaml.safe_load(
        text.replace("localhost/tfbridge", images.repository)
        .replace("localhost/providers", images.providers)
        .replace("localhost/my-controller", images.client)
    )
    namespace = cluster.plane.namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"})
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
    cluster.plane.until(namespace, account, "be made", bool)
    cluster.plane.apply(namespace, example)
    [pod] = wait("the pod", lambda: [it for it in list(cluster.node.pods.values()) if it.name == "my-controller"])
    wait("the pet", lambda: pod.is_ready and "waiting" in pod.containers["controller"].output())
    cluster.plane.delete(namespace, example)
    output = pod.containers["controller"].output()
    assert output.index('"UpToDate"') < output.index('"Deleted"')
    assert pod.events == ["providers started", "providers exited 0", *STARTED[2:], *STOPPED]
