"""The provider terraform.io/builtin/terraform."""

import json

from harness import errors, manifest, reason
from harness.objects import all_are


def data(fields, **spec):
    return manifest("terraform", "Data", "a", fields, **spec)


def test_terraform_data_plans_and_applies_as_in_opentofu(local, tofu):
    steps = [{}, {"input": "x"}, {"input": {"a": [1, True]}}, {"input": {"a": [1, True]}}]
    steps += [{"input": 1, "triggers_replace": ["t"]}, {"triggers_replace": ["t"]}, {}]
    actions = {"create": "Create", "update": "Update", "no-op": "None", "delete": "Replace"}
    ids = []
    for step in steps:
        tofu.configure({"resource": {"terraform_data": {"a": step}}})
        expected = tofu.plan()["terraform_data.a"]
        fields = {key.replace("_r", "R"): value for key, value in step.items()}
        stack = [data(fields, lifecycle={"replace": "Auto"})]
        plan = local.run("plan", stack)["a"].get("plan", {})
        assert plan.get("action", "None") == actions[expected["actions"][0]], step
        unknown = {change["field"].split(".")[2] for change in plan.get("changes", []) if change.get("unknown")}
        assert unknown == {key for key, is_unknown in expected["after_unknown"].items() if is_unknown is True}, step

        theirs, ours = tofu.apply()["resources"][0]["instances"][0]["attributes"], local.run("apply", stack)["a"]
        assert (reason(ours), ours["atProvider"].get("output")) == ("UpToDate", (theirs["output"] or {}).get("value"))
        ids.append((ours["id"], theirs["id"]))
    assert [len(set(side)) for side in zip(*ids, strict=True)] == [3, 3]
    local.run("destroy", stack)
    assert json.loads(local.call("state", "list", "-o", "json").stdout)["items"] == []


def test_terraform_data_is_imported_under_any_id(local):
    statuses = local.run("apply", [data({"input": "x"}, import_={"id": "kept"})])
    assert all_are(statuses, "UpToDate")
    assert statuses["a"]["atProvider"] == {"id": "kept", "input": "x", "output": "x"}


def test_remote_state_is_validated_and_not_read(local):
    def reader(backend):
        return [data({}, inputs={"s": {"data": {"type": "terraform_remote_state", "arguments": {"backend": backend}}}})]

    assert [it["field"] for it in errors(local.run("validate", reader("s4"))["a"])] == [
        "spec.inputs.s.data.arguments.backend"
    ]
    assert not errors(local.run("validate", reader("s3"))["a"])
    assert "only in a local run of .tf files" in errors(local.run("plan", reader("s3"))["a"])[0]["message"]


def test_it_needs_no_binary_in_a_cluster(plane, namespace, bridge):
    spec = {"resources": ["terraform_data"]}
    listing = {"apiVersion": "tfbridge.dev/v1alpha1", "kind": "Provider", "metadata": {"name": "terraform"}}
    plane.install(listing | {"spec": spec}, "Data")
    item = data({"input": {"a": [1]}})
    plane.apply(namespace, item)
    plane.settled(namespace, item)
    assert plane.get(namespace, item)["status"]["atProvider"]["output"] == {"a": [1]}
