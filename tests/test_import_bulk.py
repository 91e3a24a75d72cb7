"""Adopting many objects at once: `import --all` and `import --ids`."""

import json

import msgpack
import pytest
import yaml

from fake_provider.schema import COMMON, attribute
from fake_provider.site import thing
from harness import Bridge, ControlPlane, Moto, provider, provider_config, secret
from harness.modules import instance, module
from harness.objects import reason
from test_secrets import assert_hidden

TRUST = json.dumps({"Version": "2012-10-17", "Statement": []})
ALLOW = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]})
FROM_LOGIN = {"inputs": {"s": {"secret": {"name": "login"}}}, "expressions": {"label": "s.label"}}


@pytest.fixture(scope="module")
def cloud():
    """The shared mock has the objects of other tests."""
    with Moto() as server:
        yield server


def adopt(local, *words, code=0, **options):
    """The printed manifests by name. They are also appended to adopted.yaml, and `last` keeps the raw result."""
    local.last = local.call("import", *words, **options)
    assert local.last.returncode == code, local.last.stderr
    with (local.folder / "adopted.yaml").open("a", encoding="utf-8") as file:
        file.write(local.last.stdout)
    return {item["metadata"]["name"]: item for item in yaml.safe_load_all(local.last.stdout)}


def applied(local, *files):
    """Applies adopted.yaml, which must adopt and change nothing. Returns the IDs by name."""
    result = local.call("apply", "adopted.yaml", *files, "--yes", "-o", "json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert not [word for word in (": created", ": updated", ": deleted") if word in result.stderr]
    return {item["metadata"]["name"]: item["status"]["id"] for item in json.loads(result.stdout)["items"]}


def refusal(local, *words):
    result = local.call("import", *words)
    assert result.returncode == 1 and not result.stdout
    return result.stderr


def test_aws_objects_are_listed_filtered_and_linked_by_name(local, cloud):
    iam, config = cloud.client("iam"), local.stack([cloud.provider_config()], "config.yaml")
    for name, team in (("Build_1", "a"), ("build-1", "a"), ("Deploy", "a"), ("theirs", "b")):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=TRUST, Tags=[{"Key": "team", "Value": team}])
    iam.put_role_policy(RoleName="Deploy", PolicyName="Deploy", PolicyDocument=ALLOW)
    roles = adopt(local, "aws.IamRole", config, "--all", "--filter", "tags.team=a")
    assert sorted(it["spec"]["forProvider"]["name"] for it in roles.values()) == ["Build_1", "Deploy", "build-1"]
    assert roles["deploy"]["spec"]["import"] == {"fields": {"name": "Deploy"}}
    assert "3 manifests printed, 1 filtered out" in local.last.stderr

    assert "--filter roleName=VALUE" in refusal(local, "aws.IamRolePolicy", config, "--all")
    [policy] = adopt(local, "aws.IamRolePolicy", config, "adopted.yaml", "--all", "--filter=role_name=Deploy").values()
    assert policy["spec"]["inputs"] == {"iamRole": {"resource": {"kind": "IamRole", "name": "deploy"}}}
    assert (policy["spec"]["expressions"], policy["spec"]["forProvider"]["name"]) == ({"role": "iamRole.id"}, "Deploy")
    assert not local.state.exists()
    applied(local, config)
    assert list(adopt(local, "aws.IamRole", config, "--all")) == ["theirs"]
    assert "3 already managed" in local.last.stderr


def test_aws_ids_become_inputs_and_make_no_cycle(local, cloud):
    ec2, config = cloud.client("ec2"), local.stack([cloud.provider_config()], "config.yaml")
    tags = [{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": "Main"}]}]
    vpc = ec2.create_vpc(CidrBlock="10.1.0.0/16", TagSpecifications=tags)["Vpc"]["VpcId"]
    web, db = (ec2.create_security_group(GroupName=it, Description=it, VpcId=vpc)["GroupId"] for it in ("web", "db"))
    for group, peer in ((web, db), (db, web)):
        rule = {"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "UserIdGroupPairs": [{"GroupId": peer}]}
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])
    assert list(adopt(local, "aws.Vpc", config, "--ids", "-", input=vpc)) == ["main"]
    applied(local, config)
    # The VPC is now known from its record alone.
    groups = adopt(local, "aws.SecurityGroup", config, "--all", f"--filter=groupIds={web}", f"--filter=groupIds={db}")
    assert [it["spec"]["expressions"]["vpcId"] for it in groups.values()] == ["vpc.id", "vpc.id"]
    assert applied(local, config) == {"main": vpc, "web": web, "db": db}


def test_aws_buckets_are_listed_and_a_secret_value_is_not_printed(local, cloud):
    config = local.stack([cloud.provider_config()], "config.yaml")
    cloud.client("s3").create_bucket(Bucket="logs")
    assert adopt(local, "aws.S3Bucket", config, "--all")["logs"]["spec"]["forProvider"] == {"bucket": "logs"}
    ssm = cloud.client("ssm", "eu-west-1")
    ssm.put_parameter(Name="/prod/key", Value="cnry-parameter", Type="SecureString")
    ssm.put_parameter(Name="/prod/stage", Value="p", Type="SecureString")
    found = adopt(local, "aws.SsmParameter", config, "--all", "--filter", "region=eu-west-1")
    assert_hidden(local.last)
    assert found["prod-stage"]["spec"]["import"] == {"fields": {"name": "/prod/stage", "region": "eu-west-1"}}
    values = [secret("prod-key", value="cnry-parameter"), secret("prod-stage", value="p")]
    assert applied(local, config, local.stack(values))["prod-key"] == "/prod/key"


def test_what_is_managed_or_about_to_be_is_skipped_and_no_name_is_used_twice(site):
    for name in ("pending", "seen", "free", "taken"):
        site.put(name)
    site.run("apply", [thing("taken", name="made"), thing("watcher", {"mode": "Observe"}, name="seen")])
    files = site.local.stack([thing("mine", {}, {"import": {}}, name="pending"), thing("free", name="new")])
    found = adopt(site.local, "fake.Thing", files, "--all")
    names = {it["spec"]["forProvider"]["name"]: name for name, it in found.items()}
    assert names.keys() == {"seen", "free", "taken"} and not {"free", "taken"} & found.keys()
    assert "made: skipped, because Thing/taken manages it" in site.local.last.stderr
    assert "pending: skipped, because Thing/mine manages it" in site.local.last.stderr
    assert adopt(site.local, "fake.Thing", files, "adopted.yaml", "--all") == {}
    assert applied(site.local) == {name: remote for remote, name in names.items()}


def test_the_children_of_an_instance_are_skipped(site):
    things = module("things", 'resource "fake_thing" "it" {\n  name = "child"\n}\n')
    site.run("apply", [things, instance(things)])
    site.put("other")
    assert site.remote() == {"child", "other"}
    assert list(adopt(site.local, "fake.Thing", "stack.yaml", "--all")) == ["other"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_ids_is_read_as_it_is_saved_and_one_bad_id_stops_no_other(site, encoding):
    for name in ("a", "b", "c"):
        site.put(name, value=name)
    (site.local.folder / "ids.txt").write_text("b \r\n# ours\r\n\r\nabsent\r\na\tc\r\nb", encoding=encoding)
    result = site.local.call(
        "import", "fake.Thing", "--ids", "ids.txt", "--filter=value=a", "--filter=value=b", "-ojson"
    )
    assert [item["spec"]["import"]["id"] for item in json.loads(result.stdout)["items"]] == ["a", "b"]
    assert result.returncode == 1 and "ids.txt:4: spec.import.id: no remote object has" in result.stderr


def test_a_list_that_breaks_off_says_so_and_shows_no_secret(site):
    site.put("a", secret="cnry-remote")
    site.put("b")
    config = provider_config("fake", {})
    config["spec"] |= FROM_LOGIN
    files = site.local.stack([config, secret("login", label="cnry-login")])
    site.fake.fail(list="quote")
    assert list(adopt(site.local, "fake.Thing", files, "--all", "--filter=prefix=a", code=1)) == ["a"]
    assert "fake refusal" in site.local.last.stderr and "not complete" in site.local.last.stderr
    assert_hidden(site.local.last)
    site.fake.fail(list="panic")
    assert "crashed during the listing" in refusal(site.local, "fake.Thing", files, "--all")


def test_ids_that_are_secrets_are_not_printed(local):
    found = adopt(local, "random.Password", "--ids", "-", input="cnry-first\ncnry-second\n")
    assert [it["spec"]["import"]["id"] for it in found.values()] == ["REPLACE-WITH-THE-ID"] * 2
    assert_hidden(local.last)


def test_a_manifest_that_does_not_match_waits_for_an_approval(site):
    site.put("odd")
    site.fake.fail(plan="restless")
    assert adopt(site.local, "fake.Thing", "--all", code=1)["odd"]["spec"]["lifecycle"] == {"mode": "Approve"}
    assert reason(site.run("apply", yaml.safe_load_all(site.local.last.stdout))["odd"]) != "UpToDate"
    assert site.fake.calls("apply") == []


def test_mistakes_are_named_before_anything_is_read(site):
    local = site.local
    assert "give --ids FILE" in refusal(local, "fake.Nesting", "--all")
    assert "did you mean value?" in refusal(local, "fake.Thing", "--all", "--filter", "valu=x")
    assert "expected FIELD=VALUE" in refusal(local, "fake.Thing", "--all", "--filter", "value")
    assert "holds no IDs" in refusal(local, "fake.Thing", "--ids", local.write("empty.txt", "# none\n"))
    assert "cannot read" in refusal(local, "fake.Thing", "--ids", "absent.txt")
    assert "cannot be used with" in refusal(local, "fake.Thing", "--all", "--name", "x")
    assert not site.fake.calls("list") and not site.fake.calls("import")
    site.run("apply", [thing("broken")])
    next((local.state / "records").rglob("broken")).write_text("{")
    assert "cannot tell which object Thing/broken manages" in refusal(local, "fake.Thing", "--all")


def test_a_cluster_lends_its_config_and_its_resources_are_skipped_and_read(site):
    site.fake.add_types(fake_part={"attributes": [*COMMON, attribute("thing_name", required=True)]})
    config = provider_config("fake", {})
    config["spec"] |= FROM_LOGIN
    # The controller would make the objects of other tests in a shared cluster.
    with ControlPlane() as plane, Bridge(plane, [site.fake.plugins]) as bridge:
        bridge.start()
        plane.install(
            provider("fake", "1.0.0", resources=["fake_thing", "fake_part"]), "Thing", "Part", "ProviderConfig"
        )
        for name in ("here", "there"):
            plane.apply(plane.namespace(name), config, secret("login", label="cnry-login"), thing(name))
            plane.settled(name, thing(name))
        site.put("free")
        flags = "--cluster", "--kubeconfig", plane.kubeconfig, "-n", "here"
        assert list(adopt(site.local, "fake.Thing", "--all", *flags)) == ["free"]
        assert "here: skipped" in site.local.last.stderr and "there: skipped" in site.local.last.stderr
        assert site.fake.calls("import")[-1]["label"] == "cnry-login"
        assert_hidden(site.local.last)

        for name, of in (("near", "here"), ("far", "there")):
            part = {"id": name, "name": name, "faults": None, "thing_name": of}
            (site.fake.remote / name).write_bytes(msgpack.packb(part))
        parts = adopt(site.local, "fake.Part", "--ids", "-", *flags, input="near\nfar")
        assert parts["near"]["spec"]["expressions"] == {"thingName": "thing.id"}
        assert parts["far"]["spec"]["forProvider"]["thingName"] == "there"
        plane.kubectl("apply", "-f", site.local.folder / "adopted.yaml")
        assert [plane.settled("here", part)["status"]["id"] for part in parts.values()] == ["far", "near"]
        assert len(site.fake.calls("apply")) == 2
