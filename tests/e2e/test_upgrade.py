"""From the image and the chart of the last release to this one, back, and forth again. One story, in order."""

import pytest

from e2e.cluster import role
from harness import BINARY, manifest, message, reads, secret, secret_values, wait
from harness.chart import helm
from harness.process import run

PASSWORD = manifest("random", "Password", "login", {"length": 24, "special": False}, writeSecret={"name": "login"})
OWNER = manifest(
    "postgresql", "Role", "owner", {"name": "upgraded", "login": True}, **reads(PASSWORD, password="it.result")
)
DATABASE = manifest("postgresql", "Database", "orders", {"name": "upgraded"}, **reads(OWNER, owner="it.name"))
LIVE = [PASSWORD, OWNER, DATABASE]


@pytest.fixture(scope="module")
def namespace(cluster):
    images = cluster.images
    filler = {"name": "providers", "image": images.providers}
    cluster.install(chart=images.released_source / "deploy/chart", plugins={"initContainers": [filler]})
    name = cluster.namespace()
    cluster.settle(name, *LIVE)
    return name


def cloud(cluster, namespace):
    """A row's xmin changes with any write to it."""
    rows = (
        "select oid, xmin from pg_authid where rolname = 'upgraded' "
        "union all select oid, xmin from pg_database where datname = 'upgraded'"
    )
    password = secret_values(cluster.plane.get(namespace, secret("login")))["result"]
    assert cluster.postgres.sql("select current_user", "upgraded", "upgraded", password) == "upgraded"
    return password, cluster.postgres.sql(rows)


def only_pod(cluster):
    [pod] = cluster.rolled_out()
    wait("the old pod to go", lambda: all(it.is_gone or it is pod for it in list(cluster.node.pods.values())))
    return pod


def check_all(cluster, namespace, round):
    """Only this release answers the annotation."""
    for item in LIVE:
        cluster.plane.annotate(namespace, item, "tfbridge.dev/reconcile-at", round)
        cluster.plane.until(namespace, item, "be checked", lambda it: it["status"]["lastHandledReconcileAt"] == round)
        cluster.plane.settled(namespace, item)


def test_an_upgrade_changes_nothing_in_the_cloud_and_keeps_a_running_create(cluster, namespace):
    before, [old], slow = cloud(cluster, namespace), cluster.node.ready(), role("during-upgrade")
    assert old.containers["controller"].shell("tfbridge --version") == "tfbridge 0.1.0"
    flags = "--cluster", "--kubeconfig", cluster.plane.kubeconfig
    run(BINARY, "state", "backup", cluster.plane.folder / "before.backup", *flags)
    with cluster.postgres.holding_role("during-upgrade") as until_it_hangs:
        cluster.plane.apply(namespace, slow)
        until_it_hangs()
        cluster.install()
        check_all(cluster, namespace, "1")
    cluster.plane.settled(namespace, slow)
    pod = only_pod(cluster)
    assert old.events[-2:] == ["controller exited 0", "sidecar exited 0"]
    assert cloud(cluster, namespace) == before and cluster.role_id("during-upgrade")
    assert "forbidden" not in pod.containers["controller"].output().lower()


def test_a_rollback_stops_every_object_and_loses_none(cluster, namespace):
    before, records = cloud(cluster, namespace), [it["data"] for it in cluster.plane.records(namespace)]
    helm("rollback", "tfbridge", "--namespace=tfbridge", f"--kubeconfig={cluster.plane.kubeconfig}")
    only_pod(cluster)
    for item in LIVE:
        assert "newer tfbridge" in message(cluster.plane.settled(namespace, item, "InvalidRecord")["status"])
    assert [it["data"] for it in cluster.plane.records(namespace)] == records
    assert cloud(cluster, namespace) == before

    cluster.install()
    only_pod(cluster)
    check_all(cluster, namespace, "2")
    assert cloud(cluster, namespace) == before
