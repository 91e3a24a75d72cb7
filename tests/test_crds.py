"""`tfbridge crds`, judged by the real API server."""

import json
import subprocess

import pytest
import yaml

from harness import VERSIONS, ApiError, Local, manifest

# Huge schemas, and a kind too long to have List appended.
AWS_SAMPLE = [
    "aws_wafv2_web_acl",
    "aws_quicksight_dashboard",
    "aws_notifications_managed_notification_additional_channel_association",
    "aws_security_group",
]
KUBERNETES_SAMPLE = ["kubernetes_manifest", "kubernetes_cron_job_v1"]


def crds(local, provider, *globs):
    result = local.call("crds", provider, *(f"--resources={glob}" for glob in globs), "-o", "json")
    assert result.returncode == 0, result.stderr
    printed = json.loads(result.stdout)
    assert (printed["apiVersion"], printed["kind"]) == ("v1", "List")
    return {crd["spec"]["names"]["kind"]: crd for crd in printed["items"]}


@pytest.fixture(scope="module")
def group(binary, plane):
    """An API group of its own that serves Deployments of the kubernetes provider, with no controller behind it."""
    with Local() as local:
        words = "crds", "crd-test", "--source", "hashicorp/kubernetes", "--resources", "kubernetes_deployment_v1"
        printed = local.call(*words).stdout
    plane.kubectl("apply", "-f", "-", input=printed)
    yield "crd-test"
    plane.kubectl("delete", "--wait=false", "-f", "-", input=printed)


def test_without_resources_every_type_is_printed_with_the_config_kinds(local):
    found = crds(local, "random")
    assert list(found)[:2] == ["ProviderConfig", "ClusterProviderConfig"]
    assert {"Pet", "Password", "Uuid"} < set(found)
    assert [found[kind]["spec"]["scope"] for kind in ("Pet", "ClusterProviderConfig")] == ["Namespaced", "Cluster"]
    metadata = found["Pet"]["metadata"]
    assert (metadata["name"], metadata["labels"]["tfbridge.dev/provider"]) == ("pets.random.tfbridge.dev", "random")
    assert metadata["annotations"] == {
        "tfbridge.dev/type": "random_pet",
        "tfbridge.dev/provider-version": VERSIONS["random"],
    }


def test_yaml_and_json_say_the_same(local):
    printed = local.call("crds", "tls").stdout
    assert list(yaml.safe_load_all(printed)) == list(crds(local, "tls").values())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["random", "--resources", "random_p*", "--resources", "random_pat"], "did you mean random_pet?"),
        (["random", "--version", "0.0.1"], "0.0.1"),
        (["nonesuch"], "nonesuch"),
        (["Random"], "lower-case"),
    ],
)
def test_a_mistake_prints_an_error_and_no_crd(local, words, complaint):
    result = local.call("crds", *words)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_a_closed_pipe_is_no_error(local):
    process = local.start("crds", "kubernetes", stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"---\n"
    process.stdout.close()
    assert (process.wait(), process.output()) == (0, "")


@pytest.mark.parametrize(("provider", "types"), [("aws", AWS_SAMPLE), ("kubernetes", KUBERNETES_SAMPLE)])
def test_plain_kubectl_apply_takes_even_huge_schemas(local, plane, provider, types):
    # A group of its own, so that these are created and not patched.
    printed = local.call("crds", f"dry-{provider}", "--source", provider, "--resources", ",".join(types)).stdout
    assert plane.kubectl("apply", "--dry-run=server", "-f", "-", input=printed).count("created") == len(types) + 2


def test_a_type_and_its_plural_are_both_served(local, plane):
    types = "aws_lakeformation_resource_lf_tag,aws_lakeformation_resource_lf_tags"
    printed = local.call("crds", "clash", "--source", "aws", "--resources", types).stdout
    plane.kubectl("apply", "-f", "-", input=printed)
    plane.kubectl("wait", "--for=condition=Established", "-f", "-", input=printed)
    for kind in "LakeformationResourceLfTag", "LakeformationResourceLfTags":
        created = plane.kubectl(
            "create", "--dry-run=server", "-ojson", "-f-", input=json.dumps(manifest("clash", kind, "a"))
        )
        assert json.loads(created)["kind"] == kind
    plane.kubectl("delete", "--wait=false", "-f", "-", input=printed)


@pytest.mark.parametrize("server_side", [False, True])
def test_a_spec_is_stored_as_written(plane, namespace, group, server_side):
    containers = [{"name": "a", "imaeg": "x", "port": [{"containerPort": 80, "typo": [{"deep": 1}]}]}]
    for_provider = {
        "metadata": {"labels": {"app.kubernetes.io/name": "shop"}, "name": None},
        "spec": {"template": {"spec": {"container": containers}}, "minReadySeconds": 2**53 + 1},
        "timeouts": None,
        "unknownList": [{"a": 1}, {"a": 1}],
    }
    item = manifest(
        group,
        "DeploymentV1",
        "typos",
        for_provider,
        lifecycle={"deleteion": "Abandon", "interval": None},
        inputs={"db": {"secret": {"nmae": "x"}, "secert": {}}},
        import_={},
        writeSecrets={"name": "x"},
    )
    plane.path(namespace, item)
    flags = "-n", namespace, f"--server-side={str(server_side).lower()}", "--validate=strict"

    def stored_after_apply():
        plane.kubectl("apply", *flags, "-f", "-", input=json.dumps(item))
        return without_nulls(plane.get(namespace, item)["spec"])

    assert stored_after_apply() == without_nulls(item["spec"])
    containers[0].pop("imaeg")
    for_provider["unknownList"].pop()
    item["spec"]["lifecycle"] = {"deletion": "Abandon", "mode": None}
    assert stored_after_apply() == without_nulls(item["spec"])


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return value


@pytest.mark.parametrize("spec", [{"forProvider": {"waitForRollout": "maybe"}}, {"lifecycle": {"deletion": "Keep"}}])
def test_a_wrong_type_or_word_is_refused(plane, namespace, group, spec):
    with pytest.raises(ApiError, match=r"expected boolean|must be of type boolean|Unsupported value"):
        plane.apply(namespace, manifest(group, "DeploymentV1", "wrong") | {"spec": spec})


def test_any_observed_state_can_be_written_and_the_columns_show_it(plane, namespace, group):
    item = manifest(group, "DeploymentV1", "odd")
    plane.apply(namespace, item)
    assert plane.get(namespace, item)["status"] == {"observedGeneration": -1}
    status = {
        "observedGeneration": 1,
        "id": "shop/odd",
        "atProvider": {"metadata": [{"name": "a"}, {"name": "b"}], "waitForRollout": "1e400", "added": [None, {}]},
        "conditions": [
            {"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": ""},
            {"type": "Synced", "status": "False", "reason": "ReplacementRequired"},
        ],
        "plan": {"action": "Replace", "changes": [{"field": "x", "before": [None, {"a": 1}], "after": 1.5}]},
    }
    path = f"{plane.path(namespace, item)}/status?fieldManager=tests"
    for content_type in "application/apply-patch+yaml", "application/merge-patch+json":
        assert plane.request("PATCH", path, item | {"status": status}, content_type)["status"] == status
    table = [line.split() for line in plane.kubectl("get", group, "-n", namespace).splitlines()]
    assert table[0] == ["NAME", "READY", "SYNCED", "REASON", "ID", "AGE"]
    assert table[1][1:5] == ["True", "False", "ReplacementRequired", "shop/odd"]
    explained = plane.kubectl(
        "explain", "deploymentv1.spec.forProvider.spec.replicas", f"--api-version={item['apiVersion']}"
    )
    assert "number of desired pods" in " ".join(explained.lower().split())
