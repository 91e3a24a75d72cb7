"""The chart's admission policies for approvals and for prevent-destroy, with the controller on its own rights."""

import json

import pytest

from harness import BINARY, ControlPlane, annotated, manifest, provider, wait
from harness.chart import install_chart, pod
from harness.modules import instance, module
from harness.process import run

HERD = module(
    "herd",
    """
    variable "length" { default = 2 }
    resource "random_pet" "animal" { length = var.length }
    """,
)
RANDOM = provider("random", resources=["random_pet"])
VALUES = {
    "image": {"repository": "localhost/tfbridge"},
    "providers": {"random": {"spec": RANDOM["spec"], "userResources": ["pets"]}},
    "modules": {"userResources": ["herds"]},
    "watchNamespaces": ["farm"],
    "policies": {"approval": True, "preventDestroy": True},
}


def pet(name, length=2, **lifecycle):
    return manifest("random", "Pet", name, {"length": length}, lifecycle=lifecycle)


def kubectl(plane, user, *words, item=None, namespace="farm"):
    """Why it was refused, or nothing."""
    flags = [f"--as=system:serviceaccount:farm:{user}", f"--namespace={namespace}", *["--filename=-"] * bool(item)]
    try:
        plane.kubectl(*words, *flags, input=json.dumps(item))
    except AssertionError as error:
        return str(error)
    return ""


@pytest.fixture(scope="module")
def plane(binary):
    """Its own, since the policies would bind other tests."""
    with ControlPlane() as plane:
        plane.namespace("tfbridge")
        plane.namespace("farm")
        install_chart(plane, VALUES)
        for user, roles in {"tenant": ["edit"], "lead": ["edit", "approve"]}.items():
            plane.kubectl("create", "serviceaccount", user, "-n", "farm")
            for role in roles:
                binding = f"--clusterrole=tfbridge:tfbridge:{role}", f"--serviceaccount=farm:{user}"
                plane.kubectl("create", "clusterrolebinding", f"{user}-{role}", *binding)
        with pod(plane):
            plane.apply(None, HERD)
            plane.settled(None, HERD)
            plane.get("farm", pet("any"))
            plane.get("farm", instance(HERD))
            probe = annotated(pet("probe"), "approve", "x")
            wait("the policies", lambda: kubectl(plane, "tenant", "create", "--dry-run=server", item=probe))
            yield plane


def approve(plane, user, name):
    kubeconfig = plane.account_kubeconfig("farm", user)
    return run(BINARY, "approve", name, "--yes", "-n", "farm", "--kubeconfig", kubeconfig, check=False)


@pytest.mark.parametrize(
    ("made", "waits"),
    [
        (lambda length: pet("rex", length), "ReplacementRequired"),
        (lambda length: instance(HERD, {"length": length}), "ApprovalRequired"),
    ],
    ids=["resource", "instance"],
)
def test_only_an_approver_releases_a_tenants_replacement(plane, made, waits):
    name = f"{made(2)['kind']}/{made(2)['metadata']['name']}"
    assert not kubectl(plane, "tenant", "apply", item=made(2))
    plane.settled("farm", made(2))
    assert not kubectl(plane, "tenant", "apply", item=made(3))
    plan = plane.settled("farm", made(3), waits)["status"]["plan"]["id"]
    assert "needs the verb approve" in approve(plane, "tenant", name).stderr
    assert "needs the verb approve" in kubectl(plane, "tenant", "apply", item=annotated(made(3), "approve", plan))

    assert approve(plane, "lead", name).returncode == 0
    plane.settled("farm", made(3))
    told = run(BINARY, "history", name, "-n", "farm", "--kubeconfig", plane.kubeconfig).stdout
    assert "approved by tfbridge-approve:system:serviceaccount:farm:lead" in told
    # An approval that is spent is in nobody's way.
    assert not kubectl(plane, "tenant", "label", name, "team=a")
    assert not kubectl(plane, "tenant", "annotate", name, "tfbridge.dev/approve-")


def test_doing_away_with_approvals_needs_the_same_right(plane):
    def refusal(before, after):
        plane.apply("farm", annotated(pet("terms", **before), "paused"))
        patch = [{"op": "add", "path": "/spec/lifecycle", "value": after}]
        words = "patch", "pet/terms", "--type=json", "--dry-run=server", "--patch", json.dumps(patch)
        assert not kubectl(plane, "lead", *words)
        return kubectl(plane, "tenant", *words)

    auto = {"replace": "Auto"}
    for before, after in [
        ({}, auto),
        (auto, auto | {"replaceOn": ["Spec", "Input"]}),
        ({"mode": "Approve"}, {}),
        ({"recreate": "Approve"}, {"recreate": "Auto"}),
    ]:
        assert "needs the verb approve" in refusal(before, after), after
    for before, after in [(auto, auto | {"interval": "1h"}), (auto, {}), ({}, {"mode": "Approve"})]:
        assert not refusal(before, after), after
    create = "create", "--dry-run=server"
    assert "replace: Auto" in kubectl(plane, "tenant", *create, item=pet("new", **auto))
    assert not kubectl(plane, "tenant", *create, item=pet("new", **auto), namespace="default"), "it is not served"


def test_a_protected_object_cannot_be_deleted_until_its_remote_object_is_spared(plane):
    kept = annotated(pet("kept"), "prevent-destroy", "True")
    herd = annotated(instance(HERD, name="kept"), "prevent-destroy")
    plane.apply("farm", kept, herd)
    for item in (kept, herd):
        plane.settled("farm", item)
        assert "tfbridge.dev/prevent-destroy" in kubectl(plane, "lead", "delete", "--wait=false", item=item)
        assert "deletionTimestamp" not in plane.get("farm", item)["metadata"]
        plane.patch("farm", item, {"spec": {"lifecycle": {"deletion": "Abandon"}}})
        assert not kubectl(plane, "tenant", "delete", "--timeout=60s", item=item)
    assert not kubectl(plane, "tenant", "apply", item=pet("plain"))
    assert not kubectl(plane, "tenant", "delete", "--timeout=60s", item=pet("plain"))
