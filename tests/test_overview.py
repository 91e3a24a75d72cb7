"""Seeing and steering many objects: status, tree, approve by selector, reconcile, the dashboard and the alerts."""

import json
import os
import pty
import re

import pytest
import yaml

from fake_provider.fixtures import shared_fake
from fake_provider.site import Site, thing
from fake_provider.tenant import TREE
from harness import ROOT, Bridge, annotated, free_port, provider, reads, reason, secret, wait
from harness.local import succeeds
from harness.metrics import scrape
from harness.modules import instance, module

CANARY = "cnry-overview"
PORT = free_port()
ROOT_CHILD, LEAF = "fake_thing.root", 'fake_thing.leaf["a"]'

fake = shared_fake()


@pytest.fixture(scope="module")
def bridge(binary, plane, fake):
    with Bridge(plane, [fake.plugins]) as running:
        running.start_controller(f"--http-listen=127.0.0.1:{PORT}", embedded=True)
        plane.install(provider("fake", "1.0.0", resources=["fake_thing"]), "Thing")
        yield running


def log_in(laptop, tenant, resource):
    """As one who may read this resource in the tenant's namespace, and nothing else."""
    plane, where = tenant.plane, f"--namespace={tenant.namespace}"
    plane.kubectl("create", "serviceaccount", "viewer", where)
    plane.kubectl("create", "role", "viewer", "--verb=get,list", f"--resource={resource}", where)
    plane.kubectl(
        "create", "rolebinding", "viewer", "--role=viewer", f"--serviceaccount={tenant.namespace}:viewer", where
    )
    laptop.env["KUBECONFIG"] = str(plane.account_kubeconfig(tenant.namespace, "viewer"))
    wait("the role", lambda: laptop.call("status", where).stdout)


def own(tenant, label, lifecycle=None, spec=None, /, **fields):
    return thing(label, lifecycle, spec, **fields | {"name": tenant.named(fields.get("name", label))})


def findings(laptop, *flags):
    """The exit status, and the items by name."""
    result = laptop.call("status", *flags, "-o", "json")
    return result.returncode, {it["metadata"]["name"]: it for it in json.loads(result.stdout)["items"]}


def edges(tree):
    names = [it["address"] or it["name"] for it in tree["nodes"]]
    return {(names[it["from"]], it["type"], names[it["to"]]) for it in tree["edges"]}


def test_status_tells_a_tenant_what_is_wrong_for_whom_it_waits_and_what_to_do(plane, tenant, laptop):
    where = "-n", tenant.namespace
    broken = own(tenant, "broken", secret=CANARY, faults={"plan": "quote"})
    near = own(tenant, "near", {}, reads(broken, value="it.id"))
    tenant.settle(own(tenant, "fine", secret=CANARY))
    tenant.settle(own(tenant, "grown", secret=CANARY))
    tenant.settle(annotated(own(tenant, "paused"), "paused"), "Paused")
    log_in(laptop, tenant, "things.fake.tfbridge.dev")
    assert succeeds(laptop, "status", *where).endswith("1 paused, 2 healthy. Nothing needs a person.\n")

    plan = tenant.settle(own(tenant, "grown", name="larger"), "ReplacementRequired")["plan"]["id"]
    tenant.settle(broken, "PlanFailed")
    keyless = own(tenant, "keyless", {}, {"inputs": {"s": {"secret": {"name": "absent"}}}})
    for item in (near, own(tenant, "far", {}, reads(near, value="it.id")), keyless):
        tenant.settle(item, "WaitingForDependency")
    tenant.settle(own(tenant, "read"))
    tenant.settle(own(tenant, "reader", {}, reads(thing("read"), value="it.id")))
    plane.delete(tenant.namespace, thing("read"), wait=False)
    tenant.status(thing("read"), "WaitingForReaders")

    code, found = findings(laptop, *where)
    waiting = dict.fromkeys(["near", "far", "keyless", "read"], "Waiting")
    healths = waiting | {"broken": "Failing", "grown": "AwaitingApproval", "paused": "Paused"}
    assert (code, {name: it["health"] for name, it in found.items()}) == (1, healths)
    assert [name for name, it in found.items() if not it["needsPerson"]] == ["paused"]
    awaited = {name: [(it["name"], it["health"]) for it in found[name]["waitingFor"]] for name in waiting}
    assert awaited == {
        "near": [("broken", "Failing")],
        "far": [("near", "Waiting")],
        "keyless": [("absent", "Missing")],
        "read": [("reader", "Healthy")],
    }
    for name, step in {
        "far": "See to Thing/broken",
        "keyless": "Create Secret/absent",
        "read": "Delete Thing/reader",
    }.items():
        assert found[name]["nextStep"].startswith(step)
    text = laptop.call("status", *where)
    assert f"! Thing/grown (namespace {tenant.namespace}): awaiting approval, ReplacementRequired" in text.stdout
    assert text.returncode == 1 and CANARY not in text.stdout + text.stderr + json.dumps(found)
    assert "name one with --namespace" in laptop.call("status", "-A").stderr
    assert "may list no resource" in laptop.call("status", "-n", "default").stderr
    assert "which you may not read" in laptop.call("history", "Thing/fine", *where).stderr

    laptop.env["KUBECONFIG"] = str(plane.kubeconfig)
    assert findings(laptop, "-A")[1].keys() >= healths.keys()
    command, *words = found["grown"]["nextStep"].split()
    assert (command, words[-1]) == ("tfbridge", plan)
    succeeds(laptop, *words, "--yes")
    assert tenant.status(thing("grown"))["id"] == tenant.named("larger")


def test_reconcile_finds_drift_at_once_and_status_and_the_metric_show_it(plane, fake, tenant, laptop):
    where, site = ("-n", tenant.namespace), Site(fake, laptop)

    def drifted():
        series = 'tfbridge_drifted_objects{{group="fake.tfbridge.dev",kind="Thing",state="{}"}}'.format
        return [scrape(PORT)[series(state)] for state in ("unmanaged", "unrepaired")]

    tenant.settle(own(tenant, "loose"))
    site.put(tenant.named("loose"), value="by hand", secret=CANARY)
    assert "drifted, UpToDate" in succeeds(laptop, "reconcile", "thing/loose", *where)
    text = succeeds(laptop, "status", *where)
    assert '= value: "by hand"' in text and CANARY not in text
    wait("the metric", lambda: drifted() == [1, 0])

    held = own(tenant, "held", {"mode": "Approve"}, value="mine")
    plane.apply(tenant.namespace, held)
    plane.approve(tenant.namespace, held, "ApprovalRequired")
    tenant.status(held)
    site.put(tenant.named("held"), value="theirs")
    checked = json.loads(succeeds(laptop, "reconcile", "Thing/held", *where, "-o", "json"))["status"]
    asked = plane.get(tenant.namespace, held)["metadata"]["annotations"]["tfbridge.dev/reconcile-at"]
    assert (reason(checked), checked["lastHandledReconcileAt"], "problems" in checked) == (
        "ApprovalRequired",
        asked,
        False,
    )
    wait("the metric", lambda: drifted() == [1, 1])
    plane.approve(tenant.namespace, held, "ApprovalRequired")
    wait("the repair", lambda: scrape(PORT)['tfbridge_changes_total{result="Updated",cause="Remote"}'] == 1)
    wait("the metric", lambda: drifted() == [1, 0])
    assert "there is no Thing/none" in laptop.call("reconcile", "Thing/none", *where).stderr
    assert "only a resource" in laptop.call("reconcile", "ProviderConfig.fake/default", *where).stderr


def test_an_instance_is_checked_and_drawn_with_its_children(plane, fake, tenant, laptop):
    where, offered = ("-n", tenant.namespace), tenant.offer()
    main = instance(offered, {"name": tenant.named("r"), "leaves": ["a"]})
    name = f"{main['kind']}/main"
    tenant.settle(main)
    tenant.settle(own(tenant, "user", {}, reads(main, value="it.root")))
    Site(fake, laptop).put(tenant.named("r"), value="by hand")
    assert "healthy, UpToDate" in succeeds(laptop, "reconcile", name, *where)
    assert Site(fake, laptop).read(tenant.named("r"))["value"] == "v"

    assert edges(json.loads(succeeds(laptop, "tree", name, *where, "-o", "json"))) == {
        ("main", "Child", ROOT_CHILD),
        ("main", "Child", LEAF),
        (ROOT_CHILD, "Reader", LEAF),
        ("main", "Reader", "user"),
    }
    assert r"fake_thing.leaf[\"a\"]\nhealthy, UpToDate" in succeeds(laptop, "tree", name, *where, "-o", "dot")
    assert "fake_thing.leaf[#34;a#34;]<br>healthy" in succeeds(laptop, "tree", name, *where, "-o", "mermaid")

    tenant.settle(instance(offered, {"name": tenant.named("s"), "leaves": ["a"]}), "ApprovalRequired")
    steps = [it["nextStep"] for it in findings(laptop, *where)[1].values() if it["health"] == "AwaitingApproval"]
    assert len(steps) > 1 and all(step.startswith(f"tfbridge approve {main['kind']}.modules/main") for step in steps)
    by_label = laptop.call("approve", "-l", "tfbridge.dev/instance=main", *where, "--yes")
    assert f"is a child: approve {name}" in by_label.stderr and "No plan waits" in by_label.stdout

    log_in(laptop, tenant, f"{main['kind']}.modules.tfbridge.dev")
    seen = laptop.call("tree", name, *where)
    assert "children: 2 of 2 ready" in seen.stdout and "which you may not list" in seen.stderr
    assert list(findings(laptop, *where)[1]) == ["main"]


def test_a_tree_follows_secrets_and_ends_at_a_cycle(plane, tenant, laptop):
    where = "-n", tenant.namespace
    plane.apply(tenant.namespace, secret("login", password=CANARY))
    login = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"secret": "s.password"}}
    tenant.settle(own(tenant, "db", {}, login | {"writeSecret": {"name": "url"}}))
    tenant.settle(own(tenant, "app", {}, {"inputs": {"s": {"secret": {"name": "url"}}}}))
    tenant.settle(own(tenant, "late", {}, reads(thing("absent"))), "WaitingForDependency")
    plane.apply(tenant.namespace, own(tenant, "ping", {}, reads(thing("pong"))))
    tenant.settle(own(tenant, "pong", {}, reads(thing("ping"))), "DependencyCycle")
    assert succeeds(laptop, "tree", "Thing/db", *where).splitlines() == [
        "Thing/db: healthy, UpToDate",
        "├─ inputs",
        "│  ├─ Secret/login: not checked",
        "│  └─ ProviderConfig.fake/default: healthy, Valid",
        "└─ readers",
        "   └─ Secret/url: not checked",
        "      └─ Thing/app: healthy, UpToDate",
    ]
    log_in(laptop, tenant, "things.fake.tfbridge.dev")
    assert "Thing/absent: missing" in succeeds(laptop, "tree", "Thing/late", *where)
    assert succeeds(laptop, "tree", "Thing/pong", *where).count("(see above)") == 2
    for form in ("text", "json", "dot", "mermaid"):
        drawn = succeeds(laptop, "tree", "Thing/app", *where, "-o", form)
        assert "login" in drawn and CANARY not in drawn
    assert "only tree takes" in laptop.call("status", "-o", "dot").stderr


def test_a_local_tree_comes_from_the_records(site):
    tree = module("tree", TREE)
    source = thing("source")
    main = instance(tree, {"leaves": ["a"]}, **reads(source, name='"${it.id}-r"'))
    site.run("apply", [tree, source, main, thing("user", {}, reads(main, value="it.root"))])
    found = edges(json.loads(succeeds(site.local, "tree", "Tree/main", "-o", "json")))
    assert found >= {("source", "Reader", "main"), ("main", "Child", LEAF), ("main", "Reader", "user")}
    assert "   │  └─ Thing/user: healthy, Available" in succeeds(site.local, "tree", "Thing/source")


def test_approve_shows_every_selected_plan_and_asks_about_each(plane, tenant, laptop):
    def item(name, team, remote):
        made = own(tenant, name, name=remote)
        return made | {"metadata": {"name": name, "labels": {"team": team}}}

    def approved():
        things = plane.items(tenant.namespace, "fake.tfbridge.dev/v1alpha1", "Thing")
        return [it["metadata"]["name"] for it in things if "annotations" in it["metadata"]]

    teams, plans = {"a": "shop", "b": "shop", "c": "shop", "d": "other"}, {}
    for name, team in teams.items():
        tenant.settle(item(name, team, name))
        plans[name] = tenant.settle(item(name, team, f"{name}2"), "ReplacementRequired")["plan"]["id"]
    command = "approve", "-n", tenant.namespace, "-l"
    for selector, why in [
        ("team=shop", "no terminal"),
        ("", "is empty"),
        ("team=none", "has the labels"),
        ("a b", "refused"),
    ]:
        result = laptop.call(*command, selector)
        assert (result.returncode, why in result.stderr, approved()) == (1, True, []), result.stderr

    typed, terminal = pty.openpty()
    asking = laptop.start(*command, "team=shop", stdin=terminal)
    asking.until("the question", lambda: f"Approve plan {plans['a']}" in asking.output())
    assert asking.output().count("# forces replacement") == 3
    tenant.settle(item("c", "shop", "c3"), "ReplacementRequired")
    os.write(typed, b"yes\nno\nyes\n")
    assert asking.wait(timeout=60) == 1 and "the plan changed after it was shown" in asking.output()
    os.close(typed)
    os.close(terminal)
    assert approved() == ["a"]

    tenant.status(thing("a"))
    released = json.loads(succeeds(laptop, "approve", "-A", "-l", "team=shop", "--yes", "-o", "json"))["items"]
    assert [it["metadata"]["name"] for it in released] == ["b", "c"]
    assert [tenant.status(thing(name))["id"] for name in "bc"] == [tenant.named("b2"), tenant.named("c3")]
    assert approved() == ["a", "b", "c"]


def test_the_dashboard_and_the_alerts_name_only_metrics_labels_and_values_that_exist(tenant):
    tenant.settle(own(tenant, "a"))
    served = {}
    for series in scrape(PORT):
        name, _, labels = series.partition("{")
        for label, value in [("job", ""), *re.findall(r'(\w+)="([^"]*)"', labels)]:
            served.setdefault(name, {}).setdefault(label, set()).add(value)
    # A scrape has only the values that have come up.
    source = (ROOT / "src/status/conditions.rs").read_text(encoding="utf-8")
    served["tfbridge_objects"]["reason"] |= set(
        re.findall(r"^    (\w+),$", source.split("enum Reason")[1].split("}")[0], re.M)
    )
    [row] = re.findall(r"`tfbridge_provider_starts_total`.*", (ROOT / "docs/guides/monitoring.md").read_text())
    served["tfbridge_provider_starts_total"]["cause"] |= set(re.findall(r"`(\w+)`", row))

    [group] = yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"]
    dashboard = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
    queries = [(it["expr"], it["annotations"]["summary"]) for it in group["rules"]]
    queries += [(it["expr"], it.get("legendFormat", "")) for panel in dashboard["panels"] for it in panel["targets"]]
    queries += [(it["query"], "") for it in dashboard["templating"]["list"] if it["type"] == "query"]
    assert len(queries) > 20
    for query, caption in queries:
        [(name, matchers)] = re.findall(r"(tfbridge_\w+)(\{.*?\})?", query)
        assert name in served, query
        grouped = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
        assert set(re.findall(r"\{\{(?: \$labels\.)?(\w+)", caption)) <= grouped <= served[name].keys(), query
        for label, values in re.findall(r'(\w+)[=!~]+"([^"]*)"', matchers):
            assert label == "job" or set(values.split("|")) <= served[name][label], query
