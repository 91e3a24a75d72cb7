"""What an object takes from its provider config is the user's, and what was added outside is still the cloud's."""

import pytest

from harness import Local, Moto, condition, manifest

SYNCED = ("True", "UpToDate")
DEFAULTS = {
    "none": {},
    "added": {"Stage": "test", "Team": "core"},
    "changed": {"Stage": "live", "Team": "core"},
    "edited-outside": {"Stage": "live", "Team": "core"},
    "one-removed": {"Stage": "live"},
    "all-removed": {},
}
OUTSIDE = {"Owner": "by hand"}
RULE = {"ipProtocol": "tcp", "fromPort": 80, "toPort": 80, "cidrIpv4": "10.0.0.0/8"}


def tag_list(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def drift(status):
    return {entry["field"].removeprefix("spec.forProvider."): entry.get("value") for entry in status.get("drift", [])}


@pytest.fixture(scope="module")
def steps(binary):
    """For each step the plans, the statuses after the apply, and the tags in the cloud."""
    found = {}
    with Moto() as moto, Local() as local:
        iam, ec2 = moto.client("iam"), moto.client("ec2")
        group = ec2.create_security_group(GroupName="g", Description="g")["GroupId"]
        # A user is a type of the plugin SDK, and a rule one of the framework.
        objects = [
            manifest("aws", "IamUser", "user", {"name": "user"}),
            manifest("aws", "IamUser", "shared-user", {"name": "shared-user"}),
            manifest("aws", "VpcSecurityGroupIngressRule", "rule", RULE | {"securityGroupId": group}),
        ]

        def tags(name, status):
            if name == "rule":
                listed = ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": [status["id"]]}])
            else:
                listed = iam.list_user_tags(UserName=name)
            return {tag["Key"]: tag["Value"] for tag in listed["Tags"]}

        for step, defaults in DEFAULTS.items():
            if step == "added":
                iam.tag_user(UserName="shared-user", Tags=tag_list(OUTSIDE))
            if step == "edited-outside":
                for name in ("user", "shared-user"):
                    iam.tag_user(UserName=name, Tags=tag_list({"Stage": "by hand"}))
            stack = [moto.provider_config(defaultTags=[{"tags": defaults}] if defaults else None), *objects]
            plans = local.run("plan", stack) if step in ("changed", "edited-outside") else None
            applied = local.run("apply", stack)
            found[step] = plans, applied, {name: tags(name, status) for name, status in applied.items()}
    return found


@pytest.mark.parametrize("step", list(DEFAULTS)[1:])
def test_default_tags_reach_objects_that_set_no_tags(steps, step):
    _, applied, tags = steps[step]
    assert tags == {"user": DEFAULTS[step], "rule": DEFAULTS[step], "shared-user": DEFAULTS[step] | OUTSIDE}
    assert {name: condition(status, "Synced") for name, status in applied.items()} == dict.fromkeys(tags, SYNCED)
    drifts = {name: drift(status) for name, status in applied.items()}
    assert drifts == {"user": {}, "rule": {}, "shared-user": {"tags": OUTSIDE}}


@pytest.mark.parametrize(("step", "cause"), [("changed", "Provider"), ("edited-outside", "Remote")])
def test_the_plan_says_who_changed_a_default_tag(steps, step, cause):
    status = steps[step][0]["shared-user"]
    assert {change["cause"] for change in status["plan"]["changes"]} == {cause}
    assert drift(status) == {"tags": OUTSIDE}


def test_a_removed_default_tag_is_remembered_while_its_removal_waits(local, moto):
    def stack(defaults, mode="Manage"):
        user = manifest("aws", "IamUser", "u", {"name": "waiting-tags"}, lifecycle={"mode": mode})
        return [moto.provider_config(defaultTags=[{"tags": defaults}]), user]

    iam = moto.client("iam")
    local.run("apply", stack({"Stage": "test"}))
    assert condition(local.run("apply", stack({}, "Approve"))["u"], "Synced") == ("False", "ApprovalRequired")
    assert condition(local.run("apply", stack({}))["u"], "Synced") == SYNCED
    assert iam.list_user_tags(UserName="waiting-tags")["Tags"] == []
    iam.tag_user(UserName="waiting-tags", Tags=tag_list({"Stage": "by hand"}))
    assert drift(local.run("plan", stack({}))["u"]) == {"tags": {"Stage": "by hand"}}


def test_default_labels_reach_a_disk_that_sets_no_labels(local, gcp):
    disk = manifest("google", "ComputeDisk", "d", {"name": "d", "zone": "europe-west1-b", "size": 10})
    local.run("apply", [gcp.provider_config(addTerraformAttributionLabel=False), disk])
    gcp.find("disks/d")["labels"] = {"owner": "by-hand"}
    for labels in ({"stage": "test", "team": "core"}, {"stage": "live"}, {}):
        config = gcp.provider_config(addTerraformAttributionLabel=False, defaultLabels=labels)
        assert condition(local.run("apply", [config, disk])["d"], "Synced") == SYNCED
        assert gcp.find("disks/d")["labels"] == labels | {"owner": "by-hand"}


def test_another_region_project_or_zone_has_opentofus_verdict(local, tofu, moto, gcp):
    def stack(region, **place):
        providers = {"aws": moto.terraform_settings() | {"region": region}, "google": gcp.terraform_settings() | place}
        resources = {
            "aws_cloudwatch_log_group": {"group": {"name": "region-judged"}},
            "google_compute_disk": {"disk": {"name": "judged", "size": 10}},
        }
        tofu.configure({"provider": providers, "resource": resources})
        group = manifest("aws", "CloudwatchLogGroup", "group", {"name": "region-made"})
        disk = manifest("google", "ComputeDisk", "disk", {"name": "made", "size": 10})
        return [moto.provider_config(region=region), gcp.provider_config(**place), group, disk]

    local.run("apply", stack("us-east-1", zone="europe-west1-b"))
    tofu.apply()
    plans = local.run("plan", stack("us-west-2", zone="europe-west1-c", project="other"))
    actions = {"None": ["no-op"], "Update": ["update"], "Replace": ["delete", "create"]}
    judged = {address.partition(".")[2]: (change["actions"], {}) for address, change in tofu.plan().items()}
    assert {name: (actions[it["plan"]["action"]], drift(it)) for name, it in plans.items()} == judged
