"""Three-way ownership with real providers: what the spec sets is enforced, and the rest is left alone."""

import json

import pytest

from harness import Local, Moto, condition, errors, manifest

TRUST = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}
POLICY = json.dumps({"Version": "2012-10-17", "Statement": [TRUST]})
RULE = {"ipProtocol": "tcp", "fromPort": 80, "cidrIpv4": "10.0.0.0/8"}
IN_GROUP = {
    "inputs": {"group": {"resource": {"kind": "SecurityGroup", "name": "group"}}},
    "expressions": {"securityGroupId": "group.id"},
}
ALARM = {
    "alarmName": "conflict",
    "comparisonOperator": "GreaterThanThreshold",
    "evaluationPeriods": 1,
    "metricName": "Load",
    "namespace": "Shop",
    "period": 60,
    "threshold": 1,
}
ADOPT_ALARM = {"import": {"id": "conflict"}}


def aws(kind, name, fields, **spec):
    return manifest("aws", kind, name, fields, **spec)


def stack(step):
    """Step 0 creates. Then the cloud is edited, step 1 changes nothing in the spec, and step 2 edits it."""

    def at(*values):
        return values[min(step, len(values) - 1)]

    def role(name, spec=None, **fields):
        return aws("IamRole", name, {"name": name, "assumeRolePolicy": POLICY} | fields, **spec or {})

    edited = {"tags": {"step": at("0", "0", "2")}}
    check = {"path": at("/a", "/a", "/b")}
    return [
        role("unset", **edited),
        role("enforced", {"lifecycle": {"unsetFields": "Enforce"}}),
        role("owned", description="mine", tags={"a": "1"}),
        role("removed", description=at("mine", "mine", None), maxSessionDuration=at(7200, 7200, None)),
        role("claimed", description=at(None, "by hand", None)),
        role("emptied", tags=at(None, None, {})),
        role("renamed", path=at("/a/", "/a/", "/b/")),
        role("adopted", {"import": {"id": "adopted"}}, **edited),
        aws("LbTargetGroup", "block", {"name": "block", "targetType": "lambda", "healthCheck": check | {"timeout": 5}}),
        aws("VpcSecurityGroupIngressRule", "framework", RULE | {"toPort": at(80, 80, 81)}, **IN_GROUP),
        aws("SecurityGroup", "group", {"name": "group"}),
        aws("CloudwatchMetricAlarm", "conflict", ALARM | at({}, {}, {"extendedStatistic": "p99"}), **ADOPT_ALARM),
        role("refused", maxSessionDuration=1, namePrefix="p"),
    ]


def make_by_hand(moto):
    moto.client("iam").create_role(
        RoleName="adopted", AssumeRolePolicyDocument=POLICY, Description="by hand", Path="/x/"
    )
    alarm = {key[0].upper() + key[1:]: value for key, value in ALARM.items()}
    moto.client("cloudwatch").put_metric_alarm(**alarm, Statistic="Average", AlarmDescription="by hand")


def edit_by_hand(moto, created):
    iam = moto.client("iam")
    for name in ("unset", "enforced", "owned", "claimed", "renamed"):
        iam.update_role(RoleName=name, Description="by hand", MaxSessionDuration=7200)
    for name in ("owned", "emptied"):
        iam.tag_role(RoleName=name, Tags=[{"Key": "extra", "Value": "x"}])
    moto.client("elbv2").modify_target_group(TargetGroupArn=created["block"]["id"], HealthCheckIntervalSeconds=77)
    rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "CidrIpv4": "10.0.0.0/8", "Description": "by hand"}
    moto.client("ec2").modify_security_group_rules(
        GroupId=created["group"]["id"],
        SecurityGroupRules=[{"SecurityGroupRuleId": created["framework"]["id"], "SecurityGroupRule": rule}],
    )


@pytest.fixture(scope="module")
def runs(binary):
    """The statuses of each run, by resource name."""
    with Moto() as moto, Local() as local:

        def run(verb, step):
            return local.run(verb, [moto.provider_config(), *stack(step)])

        make_by_hand(moto)
        found = {"created": run("apply", 0)}
        edit_by_hand(moto, found["created"])
        found |= {"drifted": run("plan", 1), "repaired": run("apply", 1)}
        return found | {"edited": run("plan", 2), "final": run("apply", 2)}


def short(field):
    return field.removeprefix("spec.forProvider.")


def changes(status):
    """The known changes to fields that a spec can set, but for the provider's copy of the tags."""
    known = [c for c in status["plan"]["changes"] if c["field"].startswith("spec.") and not c.get("unknown")]
    return {short(c["field"]): (c.get("after"), c["cause"]) for c in known if "tagsAll" not in c["field"]}


def drift(status):
    return {short(entry["field"]): entry.get("value") for entry in status.get("drift", [])}


def final(runs, name):
    assert condition(runs["final"][name], "Synced") == ("True", "UpToDate"), runs["final"][name]
    return runs["final"][name]["atProvider"]


def test_unset_fields_and_inserted_defaults_survive_an_update(runs):
    by_hand = {"description": "by hand", "maxSessionDuration": 7200}
    assert (changes(runs["drifted"]["unset"]), drift(runs["drifted"]["unset"])) == ({}, by_hand)
    assert changes(runs["edited"]["unset"]) == {'tags["step"]': ("2", "Spec")}
    assert final(runs, "unset").items() >= (by_hand | {"tags": {"step": "2"}}).items()


def test_enforce_resets_them(runs):
    assert changes(runs["drifted"]["enforced"])["maxSessionDuration"] == (3600, "Remote")
    assert (final(runs, "enforced")["description"], drift(runs["final"]["enforced"])) == ("", {})


def test_a_set_field_is_enforced_and_a_map_is_owned_whole(runs):
    assert changes(runs["drifted"]["owned"]) == {"description": ("mine", "Remote"), 'tags["extra"]': (None, "Remote")}
    assert final(runs, "owned")["tags"] == {"a": "1"}
    assert drift(runs["repaired"]["emptied"]) == {"tags": {"extra": "x"}}
    assert not final(runs, "emptied").get("tags")


def test_a_removed_field_goes_back_even_if_only_a_no_op_had_applied_it(runs):
    assert changes(runs["edited"]["removed"])["maxSessionDuration"] == (3600, "Spec")
    assert runs["drifted"]["claimed"]["plan"]["action"] == "None"
    assert [final(runs, name)["description"] for name in ("removed", "claimed")] == ["", ""]
    assert final(runs, "claimed")["maxSessionDuration"] == 7200


def test_ownership_reaches_into_a_single_block(runs):
    assert drift(runs["drifted"]["block"]) == {"healthCheck.interval": 77}
    assert changes(runs["edited"]["block"]) == {"healthCheck.path": ("/b", "Spec")}
    assert final(runs, "block")["healthCheck"].items() >= {"interval": 77, "path": "/b"}.items()


def test_a_framework_resource_follows_the_same_rule(runs):
    assert drift(runs["drifted"]["framework"]) == {"description": "by hand"}
    assert changes(runs["edited"]["framework"]) == {"toPort": (81, "Spec")}
    assert final(runs, "framework").items() >= {"description": "by hand", "toPort": 81}.items()


def test_an_adopted_object_keeps_what_the_spec_leaves_out_immutable_or_not(runs):
    assert final(runs, "adopted").items() >= {"description": "by hand", "path": "/x/", "tags": {"step": "2"}}.items()
    assert drift(runs["final"]["adopted"]) == {"description": "by hand", "path": "/x/"}


def test_an_unset_field_that_the_provider_cannot_plan_without_is_kept(runs):
    assert condition(runs["drifted"]["conflict"], "Synced") == ("True", "UpToDate")
    assert drift(runs["drifted"]["conflict"]) == {"statistic": "Average", "alarmDescription": "by hand"}


def test_a_value_that_conflicts_with_a_new_field_is_dropped_and_shown(runs):
    assert set(changes(runs["edited"]["conflict"])) == {"statistic", "extendedStatistic"}
    kept = {"statistic": "", "extendedStatistic": "p99", "alarmDescription": "by hand"}
    assert final(runs, "conflict").items() >= kept.items()


def test_a_replacement_lists_the_unmanaged_values_that_it_loses(runs):
    status = runs["final"]["renamed"]
    assert condition(status, "Synced") == ("False", "ReplacementRequired")
    before = {short(change["field"]): change.get("before") for change in status["plan"]["changes"]}
    assert before.items() >= {"path": "/a/", "description": "by hand", "maxSessionDuration": 7200}.items()


def test_provider_errors_come_all_at_once_in_the_users_spelling(runs):
    problems = errors(runs["created"]["refused"])
    assert {(short(problem["field"]), problem["reason"]) for problem in problems} == {
        ("maxSessionDuration", "InvalidValue"),
        ("name", "Conflict"),
        ("namePrefix", "Conflict"),
    }
    assert not [problem for problem in problems if "_" in problem["message"]]


def test_ignoring_a_place_inside_a_set_gets_a_warning_and_stops_nothing(local, moto):
    rules = [{"protocol": "tcp", "fromPort": port, "toPort": port, "cidrBlocks": ["10.0.0.0/8"]} for port in (80, 443)]
    lifecycle = {"ignoreChanges": ["egress", "ingress[0].description"]}
    group = aws("SecurityGroup", "g", {"name": "ignored-in-set", "ingress": rules}, lifecycle=lifecycle)
    for verb, reason in (("validate", "Valid"), ("apply", "UpToDate")):
        status = local.run(verb, [moto.provider_config(), group])["g"]
        assert (local.last.returncode, condition(status, "Synced")[1]) == (0, reason)
        found = [(problem["severity"], problem["field"]) for problem in status["problems"]]
        assert found == [("Warning", "spec.lifecycle.ignoreChanges[1]")]


def test_a_held_value_that_the_provider_overrides_is_let_go(local, plane, namespace):
    def apply(**data):
        body = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "m", "namespace": namespace},
            "data": data,
        }
        fields = {"manifest": body, "fieldManager": {"forceConflicts": True}}
        status = local.run("apply", [plane.provider_config(), manifest("kubernetes", "Manifest", "m", fields)])["m"]
        assert (condition(status, "Synced"), drift(status)) == (("True", "UpToDate"), {}), status
        return status["atProvider"]["object"]

    def edit(**patch):
        plane.kubectl("patch", "-n", namespace, "configmap/m", "--type=merge", "-p", json.dumps(patch))

    apply(a="1", b="1")
    edit(data={"a": "by hand"})
    assert apply(a="1", b="1")["data"] == {"a": "1", "b": "1"}
    edit(data={"a": None}, metadata={"labels": {"by": "hand"}})
    mended = apply(a="1", b="2")
    assert (mended["data"], mended["metadata"]["labels"]) == ({"a": "1", "b": "2"}, {"by": "hand"})
