"""The chart on a real API server, the procedures of docs/guides/operations.md, and the sidecar's example client."""

import base64
import json
import os
import re
import signal
import sys

import pytest
import yaml

from harness import (
    BIN,
    BINARY,
    CACHE,
    ROOT,
    ApiError,
    Bridge,
    ControlPlane,
    condition,
    manifest,
    message,
    plugin_flags,
    provider,
    provider_config,
    secret,
    secret_values,
    wait,
)
from harness.chart import (
    ACCOUNT,
    CHART,
    CRDS,
    MANIFESTS,
    TOKEN_FOLDER,
    can,
    documented_values,
    helm,
    install_chart,
    own_crd,
    plain_manifests,
    pod,
)
from harness.network import dead_address
from harness.process import run

EXAMPLE = ROOT / "examples/sidecar-client"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
IMAGE = {"image": {"repository": "localhost/tfbridge"}}
TLS = provider("tls", resources=["tls_private_key"])
VALUES = IMAGE | {"providers": {"tls": {"spec": TLS["spec"], "userResources": ["privatekeys"]}}}
EVERY_OPTION = VALUES | {
    "image": {"repository": "localhost/tfbridge", "digest": "sha256:" + "0" * 64, "pullSecrets": [{"name": "pull"}]},
    "plugins": {
        "images": ["localhost/providers:1"],
        "volume": {"persistentVolumeClaim": {"claimName": "providers"}},
        "initContainers": [{"name": "fill", "image": "localhost/providers", "command": ["cp", "-R", "/p/.", "/plugins"]}],
    },
    "modules": {"allowSources": ["acme/*", "https://example.com/*"], "userResources": ["networks"]},
    "stateNamespace": "default",
    "encryption": {"secretName": "state-keys", "keys": ["new", "old"], "writePlain": True},
    "replicas": 2,
    "watchNamespaces": ["default"],
    "shards": [{"name": "a", "watchLabel": "tier in (a, b)"}, {"name": "b", "watchNamespaces": ["tfbridge"], "replicas": 0}],
    "controller": {"env": [{"name": "A", "value": "1"}], "volumeMounts": [{"name": "keys", "mountPath": "/keys"}]},
    "sidecar": {
        "extraArgs": ["--max-providers=4"],
        "env": [{"name": "A", "value": "1"}],
        "envFrom": [{"secretRef": {"name": "cloud"}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
    },
    "volumes": [{"name": "keys", "secret": {"secretName": "cloud"}}],
    "serviceAccount": {"annotations": {"example.com/role": "yes"}},
    "networkPolicy": {"enabled": True, "metricsFrom": [{"namespaceSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
    "podAnnotations": {"example.com/note": "a: b"},
    "podLabels": {"team": "1"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"operator": "Exists"}],
}  # fmt: skip

LOGIN = secret("proxy", password="hunter2-for-the-proxy")
CONFIG = provider_config(
    "tls",
    {"proxy": [{"url": f"http://{dead_address()}", "username": "me"}]},
    inputs={"login": {"secret": {"name": "proxy"}}},
    expressions={"proxy[0].password": "login.password"},
)
KEY = manifest("tls", "PrivateKey", "key", {"algorithm": "ED25519"}, writeSecret={"name": "key"})


@pytest.fixture(scope="module")
def plane():
    """Its own, because these tests delete the state namespace."""
    with ControlPlane() as running:
        running.namespace("tfbridge", RESTRICTED)
        yield running


def install(plane, **values):
    install_chart(plane, VALUES | values)


def dry_run(plane, body):
    plane.request("POST", "/api/v1/namespaces/tfbridge/pods?dryRun=All&fieldValidation=Strict", body)


def follow_docs(plane, heading, guide="operations", **variables):
    """Runs the first shell block under a heading of a guide."""
    page = (ROOT / f"docs/guides/{guide}.md").read_text(encoding="utf-8")
    script = re.search(rf"^#+ {heading}\n.*?```sh\n(.*?)```", page, re.S | re.M)[1]
    path = f"{BINARY.parent}:{BIN}:{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(plane.folder), "KUBECONFIG": str(plane.kubeconfig)}
    run("bash", "-euc", script, env=env | variables, cwd=plane.folder)


def written_key(plane, namespace):
    return secret_values(plane.until(namespace, secret("key"), "be written", bool))["privateKeyPem"]


def namespace_object(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def test_the_chart_lints_and_names_mistakes_in_values():
    helm("lint", "--strict", CHART, values=EVERY_OPTION)
    for values, complaint in [
        ({"image": {}}, "set image.repository"),
        ({"watchNamespace": ["a"]}, "watchNamespace"),
        ({"providers": {"*": {}}}, "'*'"),
        ({"providers": {"aws": {"userResources": ["*"]}}}, "userResources"),
        ({"providers": {"aws": {"userResources": ["providerconfigs"]}}}, "cannot hold provider configs"),
        ({"providers": {"aws": {"spec": {"version": 1.1}}}}, "version"),
        ({"rbac": {"tenantCategory": True}}, "needs userResources"),
        ({"plugins": {"images": ["a"], "volume": {"image": {"reference": "b"}}}}, "into an image volume"),
        ({"providers": {"modules": {}}}, "cannot be named modules"),
        ({"modules": {"userResources": ["*"]}}, "userResources"),
        ({"modules": {"allowSources": ["a/*,b/*"]}}, "allowSources"),
        ({"shards": [{"name": "a"}, {"name": "a"}]}, "two shards are named a"),
    ]:
        result = helm("template", CHART, values=IMAGE | values, check=False)
        assert result.returncode != 0 and complaint in result.stderr, values


def test_the_image_build_gets_every_file_that_is_compiled_in():
    lines = (ROOT / "deploy/Containerfile.dockerignore").read_text().splitlines()
    sent = {line[1:] for line in lines if line.startswith("!")}
    included = {
        (source.parent / path).resolve().relative_to(ROOT).parts[0]
        for source in (ROOT / "src").rglob("*.rs")
        if source.name != "tests.rs"
        for path in re.findall(
            r'include_(?:str|bytes)!\("(.*?)"\)', source.read_text(encoding="utf-8").split("mod tests {")[0]
        )
    }
    assert "providers" in included and included <= sent


def test_the_plain_manifests_are_fresh_and_apply(plane):
    assert MANIFESTS.read_text(encoding="utf-8") == plain_manifests(), "run `make manifests`"
    plane.kubectl("apply", "--dry-run=server", "--filename", MANIFESTS)


def test_pods_are_restricted_and_only_the_controller_has_the_token(plane):
    install(plane)
    text = helm("template", "tfbridge", CHART, "--namespace=tfbridge", values=EVERY_OPTION).stdout
    plane.kubectl("apply", "--dry-run=server", "--filename=-", input=text)
    objects = list(yaml.safe_load_all(text))
    shards = [item["spec"] for item in objects if item["kind"] == "Deployment"]
    assert [shard["replicas"] for shard in shards] == [2, 0]
    assert {item["metadata"]["namespace"] for item in objects if item["kind"] == "RoleBinding"} == {
        "default",
        "tfbridge",
    }
    assert not any("*" in group for item in objects for rule in item.get("rules", []) for group in rule["apiGroups"])

    for template in [shard["template"] for shard in shards]:
        spec = template["spec"]
        dry_run(plane, {"metadata": template["metadata"] | {"name": "probe"}, "spec": spec})
        containers = spec["initContainers"] + spec["containers"]
        mounts = {one["name"]: [mount["mountPath"] for mount in one["volumeMounts"]] for one in containers}
        assert [name for name, paths in mounts.items() if TOKEN_FOLDER in paths] == ["controller"]
        assert spec["automountServiceAccountToken"] is False
        assert "--allow-module=acme/*" in spec["initContainers"][-1]["args"]
        assert all(one["securityContext"]["readOnlyRootFilesystem"] for one in containers)
    with pytest.raises(ApiError, match="violates PodSecurity"):
        dry_run(plane, {"metadata": {"name": "probe"}, "spec": spec | {"securityContext": {}}})

    example = yaml.safe_load((EXAMPLE / "pod.yaml").read_text())
    example["spec"]["serviceAccountName"] = "tfbridge"
    dry_run(plane, example)
    for command in [one["args"] for one in containers + example["spec"]["initContainers"] if "args" in one]:
        run(BINARY, *command, "--help")


def rendered(values, kind):
    text = helm("template", "tfbridge", CHART, values=values).stdout
    return [item for item in yaml.safe_load_all(text) if item["kind"] == kind]


def test_the_budgets_the_policy_and_the_monitor_select_the_pods():
    values = EVERY_OPTION | {"podMonitor": {"enabled": True, "labels": {"release": "1"}, "interval": "1m"}}
    shards = [item["spec"] for item in rendered(values, "Deployment")]
    budgets = [item["spec"] for item in rendered(values, "PodDisruptionBudget")]
    assert [it["selector"] for it in budgets] == [it["selector"] for it in shards]
    [policy], [monitor] = rendered(values, "NetworkPolicy"), rendered(values, "PodMonitor")
    assert (policy["spec"]["policyTypes"], monitor["metadata"]["labels"]["release"]) == (["Ingress", "Egress"], "1")
    for template in [shard["template"] for shard in shards]:
        for selector in (policy["spec"]["podSelector"], monitor["spec"]["selector"]):
            assert selector["matchLabels"].items() <= template["metadata"]["labels"].items()
        own = [template["spec"]["containers"][0], template["spec"]["initContainers"][-1]]
        ports = [one["ports"][0] for one in own]
        assert [it["port"] for it in policy["spec"]["ingress"][0]["ports"]] == [it["containerPort"] for it in ports]
        assert [it["port"] for it in monitor["spec"]["podMetricsEndpoints"]] == [it["name"] for it in ports]
        assert all("ephemeral-storage" in one["resources"]["requests"] for one in own)
    assert rendered(IMAGE, "NetworkPolicy") == rendered(IMAGE, "PodMonitor") == []
    [closed] = rendered(IMAGE | {"networkPolicy": {"enabled": True}}, "NetworkPolicy")
    assert closed["spec"]["policyTypes"] == ["Ingress"] and "ingress" not in closed["spec"]


@pytest.mark.parametrize(
    ("values", "listed"),
    [
        ({}, []),
        ({"rbac": {"tenantCategory": True}}, ["privatekeys.tls"]),
        ({"modules": {"userResources": ["apps"]}}, ["apps.modules", "privatekeys.tls"]),
        ({"modules": {"userResources": ["apps"]}, "rbac": {"tenantCategory": False}}, []),
    ],
)
def test_the_category_is_narrowed_only_where_that_is_asked_for(values, listed):
    [deployment] = rendered(VALUES | values, "Deployment")
    words = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [it for it in words if "listed" in it] == [f"--listed-kind={kind}.tfbridge.dev" for kind in listed]


def test_each_snippet_of_the_guide_installs_and_says_where_binaries_come_from():
    """`make e2e` runs the first in a pod."""
    with ControlPlane() as plane:
        plane.namespace("tfbridge", RESTRICTED)
        for values in documented_values():
            install_chart(plane, IMAGE | values)
            assert values["plugins"] and plane.items(None, "tfbridge.dev/v1alpha1", "Provider")


def test_users_get_resources_but_no_provider_configs_or_records(plane, namespace):
    install(plane)
    for role in ["view", "edit", "admin", "tfbridge:tfbridge:configure"]:
        plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}", "-n", namespace)
    keys, configs = "privatekeys.tls.tfbridge.dev", "providerconfigs.tls.tfbridge.dev"
    wait("the roles to be aggregated", lambda: can(plane, "admin", "list", keys, namespace))
    wait("the roles to be aggregated", lambda: can(plane, "admin", "create", keys, namespace))
    for user, verb, resource, allowed in [
        ("view", "list", keys, True),
        ("view", "patch", keys, False),
        ("edit", "delete", keys, True),
        ("admin", "update", f"{keys}/status", False),
        ("admin", "get", configs, False),
        ("admin", "create", configs, False),
        ("admin", "patch", "providers.tfbridge.dev", False),
        ("tfbridge:tfbridge:configure", "create", configs, True),
        ("tfbridge:tfbridge:configure", "create", f"cluster{configs}", False),
    ]:
        assert can(plane, user, verb, resource, namespace) == allowed, (user, verb, resource)
    assert not can(plane, "admin", "get", "secrets", "tfbridge")


def test_a_namespaced_installation_works_with_its_own_rights_and_has_no_more(binary, plane, namespace):
    providers = {"tls": VALUES["providers"]["tls"] | {"children": False}}
    install(plane, providers=providers, shards=[{"name": "one", "watchNamespaces": [namespace]}])
    shared = manifest("tls", "ClusterProviderConfig", "shared", namespaceSelector={})
    other = manifest("tls", "PrivateKey", "other", {"algorithm": "ED25519"})
    other["spec"]["providerConfigRef"] = {"kind": "ClusterProviderConfig", "name": "shared"}
    with pod(plane) as running:
        plane.settled(None, TLS)
        for plural, file in CRDS.items():
            assert file.read_text(encoding="utf-8") == own_crd(plane, plural), "run `make manifests`"
        plane.apply(namespace, LOGIN, CONFIG, KEY, shared, other)
        for item, reason in [(KEY, "UpToDate"), (other, "UpToDate"), (CONFIG, "Valid"), (shared, "Valid")]:
            plane.settled(namespace, item, reason)
        assert "PRIVATE KEY" in written_key(plane, namespace)
        assert plane.get(namespace, LOGIN)["metadata"]["finalizers"] == ["one.in-use.tfbridge.dev/tfbridge"]
        assert "Created" in [event["reason"] for event in plane.items(namespace, "v1", "Event")]

        plane.patch(namespace, KEY, {"spec": {"writeSecret": {"keys": {"public": "self.publicKeyPem"}}}})
        plane.until(namespace, secret("key"), "be updated", lambda found: found["data"]["public"])
        plane.patch(namespace, KEY, {"spec": {"writeSecret": {"name": "renamed"}}})
        plane.gone(namespace, secret("key"))
        for item in [KEY, CONFIG, LOGIN]:
            plane.delete(namespace, item)
        assert len(plane.records(namespace)) == 1
        assert "forbidden" not in running.output().lower()

        # Only a change that is called off patches its record.
        assert can(plane, ACCOUNT, "patch", "secrets", "tfbridge")
        assert not can(plane, ACCOUNT, "get", "secrets", "default")
        assert not can(plane, ACCOUNT, "delete", "privatekeys.tls.tfbridge.dev", namespace)
        assert not can(plane, ACCOUNT, "delete", "customresourcedefinitions.apiextensions.k8s.io")
        foreign = CRDS["providers"].read_text(encoding="utf-8").replace("tfbridge.dev", "example.com")
        with pytest.raises(AssertionError, match="may write CRDs only for the providers"):
            plane.kubectl("create", "--dry-run=server", f"--as={ACCOUNT}", "--filename=-", input=foreign)

        plane.delete(None, namespace_object(namespace), wait=False)
        wait("the RoleBinding to go", lambda: not can(plane, ACCOUNT, "get", "secrets", namespace))
        follow_docs(plane, "Lend the role")
        plane.gone(namespace, other)
        assert plane.records(namespace) == []
        assert running.terminate() == [0, 0]
    plane.kubectl("delete", "clusterrolebinding", "tfbridge-rescue")


def test_a_deletion_says_which_kind_the_controller_may_not_list(binary, plane, namespace):
    install(plane)
    plane.kubectl("apply", "-f", "-", input=run(BINARY, "crds", "random", *plugin_flags(), "--cache-dir", CACHE).stdout)
    with pod(plane):
        plane.apply(namespace, LOGIN, CONFIG, KEY)
        plane.settled(namespace, KEY)
        plane.delete(namespace, KEY, wait=False)
        assert "cannot list" in message(plane.settled(namespace, KEY, "WaitingForReaders")["status"])
        plane.kubectl("delete", "crds", "-l", "tfbridge.dev/provider=random")
        plane.gone(namespace, KEY)


def test_the_controller_alone_gets_the_keys_and_writes_with_the_first(binary, plane, namespace):
    install(plane, encryption={"secretName": "state-keys", "keys": ["new", "old"]})
    running = pod(plane)
    for name in ("new", "old"):
        (running.volumes["state-keys"] / name).write_bytes(base64.b64encode(os.urandom(32)))
    containers = running.spec["initContainers"] + running.spec["containers"]
    assert [it["name"] for it in containers if "state-keys" in json.dumps(it)] == ["controller"]
    with running:
        plane.apply(namespace, LOGIN, CONFIG, KEY)
        plane.settled(namespace, KEY)
        words = "state", "rekey", "--cluster", "--kubeconfig", plane.kubeconfig, "-o", "json"
        report = json.loads(run(BINARY, *words, "--state-key-file", running.volumes["state-keys"] / "new").stdout)
        assert [it["metadata"]["labels"]["tfbridge.dev/key"] for it in plane.records(namespace)] == [report["key"]]
        assert report["unchanged"] == 1
        for item in (KEY, CONFIG):
            plane.delete(namespace, item)


def test_records_outlast_an_uninstall_and_come_back_from_a_backup(binary, plane, namespace):
    install(plane)
    with pod(plane) as running:
        plane.apply(namespace, LOGIN, CONFIG, KEY)
        plane.settled(namespace, KEY)
        key = written_key(plane, namespace)
        follow_docs(plane, "Back up", "backups")
        assert running.terminate() == [0, 0]
        assert "forbidden" not in running.output().lower()
    follow_docs(plane, "Uninstall")
    assert len(plane.records(namespace)) == 1
    assert "deletionTimestamp" not in plane.get(None, TLS)["metadata"]

    plane.delete(None, namespace_object("tfbridge"), wait=False)
    plane.delete(namespace, KEY, wait=False)
    follow_docs(plane, "Remove a finalizer", NAMESPACE=namespace, OBJECT="privatekey/key")
    plane.gone(namespace, KEY)
    plane.kubectl("delete", "secret", "key", "--ignore-not-found", "-n", namespace)
    plane.gone(None, namespace_object("tfbridge"))

    follow_docs(plane, "Restore", "backups")
    install(plane)
    with pod(plane) as running:
        plane.apply(namespace, KEY)
        plane.settled(namespace, KEY)
        assert written_key(plane, namespace) == key
        plane.delete(namespace, KEY)
        assert plane.records(namespace) == []
        assert "forbidden" not in running.output().lower()


def test_the_example_client_drives_an_object(binary):
    with Bridge() as bridge:
        bridge.start_sidecar()
        record = bridge.folder / "pet.record"

        def client(verb, pet=EXAMPLE / "pet.json"):
            words = verb, pet, EXAMPLE / "provider.json", "--record", record, "--bridge", bridge.address
            env = os.environ | {"PYTHONPATH": str(ROOT / "proto")}
            result = run(sys.executable, EXAMPLE / "client.py", *words, env=env, check=False)
            assert result.stdout, result.stderr
            return result.returncode, json.loads(result.stdout)

        code, created = client("apply")
        assert (code, created["id"].count("-"), record.stat().st_mode & 0o777) == (0, 2, 0o600)
        longer = bridge.write("longer.json", (EXAMPLE / "pet.json").read_text().replace("3", "4"))
        code, waiting = client("apply", longer)
        assert (code, waiting["id"], condition(waiting, "Synced")[1]) == (1, created["id"], "ReplacementRequired")
        assert client("delete")[0] == 0 and not record.exists()
        assert bridge.sidecar.stop(signal.SIGTERM) == 0, "a result was not acknowledged"
