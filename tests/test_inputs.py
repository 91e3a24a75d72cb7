"""Inputs: values from anywhere into any field, the order that follows, and what stops a reader."""

import json

import pytest

from harness import PLUGINS, ROOT, Local, condition, config_map, errors, manifest, provider_config, secret

SYNCED = ("True", "UpToDate")
WAITING = ("False", "WaitingForDependency")


@pytest.fixture
def mixed(binary, fake):
    with Local([fake.plugins, *PLUGINS]) as runner:
        yield runner


def ref(kind, name, group=None):
    return {
        "resource": {"kind": kind, "name": name} | ({"apiVersion": f"{group}.tfbridge.dev/v1alpha1"} if group else {})
    }


def data(type_, arguments=None, **expressions):
    return {"data": {"type": type_, "arguments": arguments or {}, "expressions": expressions}}


def thing(name, inputs=None, value=None, **spec):
    expressions = {"value": value} if value else {}
    return manifest("fake", "Thing", name, {"name": name}, inputs=inputs or {}, expressions=expressions, **spec)


def change(status, field):
    return next(found for found in status["plan"]["changes"] if found["field"] == f"spec.forProvider.{field}")


def order(result, done):
    return [line.split(":")[0] for line in result.stderr.splitlines() if f": {done} (" in line]


def all_synced(statuses):
    assert {name: condition(status, "Synced") for name, status in statuses.items()} == dict.fromkeys(statuses, SYNCED)
    return {name: status["atProvider"] for name, status in statuses.items()}


def test_the_aws_stack_is_planned_applied_in_order_and_destroyed_in_reverse(local, moto):
    paths = [ROOT / "examples/aws-stack", local.stack([moto.provider_config()])]

    def run(*words):
        result = local.call(*words, *paths)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    run("validate")
    assert "known after apply" in run("plan").stdout
    applied = run("apply", "--yes", "-o", "json")
    made = all_synced(
        {f"{i['kind']}/{i['metadata']['name']}": i["status"] for i in json.loads(applied.stdout)["items"]}
    )
    ec2, in_vpc = moto.client("ec2"), [{"Name": "vpc-id", "Values": [made["Vpc/main"]["id"]]}]
    ranges = {"10.20.1.0/24", "10.20.2.0/24"}
    assert {subnet["CidrBlock"] for subnet in ec2.describe_subnets(Filters=in_vpc)["Subnets"]} == ranges
    [group] = ec2.describe_security_groups(GroupIds=[made["SecurityGroup/database"]["id"]])["SecurityGroups"]
    assert {entry["CidrIp"] for entry in group["IpPermissions"][0]["IpRanges"]} == ranges
    policy = moto.client("iam").get_policy_version(PolicyArn=made["IamPolicy/read-assets"]["arn"], VersionId="v1")
    assert made["S3Bucket/assets"]["arn"] + "/*" in policy["PolicyVersion"]["Document"]["Statement"][0]["Resource"]
    parameter = moto.client("ssm").get_parameter(Name="/shop/database/password", WithDecryption=True)["Parameter"]
    assert len(parameter["Value"]) == 32 and parameter["Value"] not in applied.stdout + applied.stderr
    created, deleted = order(applied, "created"), order(run("destroy", "--yes"), "deleted")
    for parent, reader in [
        ("Vpc/main", "Subnet/private-a"),
        ("Subnet/private-b", "SecurityGroup/database"),
        ("S3Bucket/assets", "IamPolicy/read-assets"),
        ("Password/database", "SsmParameter/database-password"),
    ]:
        assert created.index(parent) < created.index(reader) and deleted.index(reader) < deleted.index(parent)
    assert sorted(deleted) == sorted(made) and ec2.describe_vpcs(Filters=in_vpc)["Vpcs"] == []


def test_values_reach_any_depth_provider_configs_and_data_arguments(mixed, fake):
    site, pet = {"configMap": {"name": "site"}}, ref("Pet", "pet", "random")
    nested = {
        "singleBlock.text": "pet.id",
        "listBlock": '[for part in split(",", site.parts) : {text = part}]',
        "setBlock[0].text": "second.id",
        'mapAttribute["a.b"].text': "site.parts",
        "dynamicList[0].anything": "{length = pet.length}",
    }
    inputs = {
        "pet": pet,
        "site": site,
        "second": data("fake_echo", name='"${third.id}!"'),
        "third": data("fake_echo", name="pet.id"),
    }
    stack = [
        config_map("site", parts="x,y", length="3"),
        manifest("random", "Pet", "pet", inputs={"site": site}, expressions={"length": "site.length"}),
        provider_config("fake", inputs={"pet": pet}, expressions={"label": "upper(pet.id)"}),
        manifest("fake", "Nesting", "deep", {"name": "deep"}, inputs=inputs, expressions=nested),
        thing("last", {"deep": ref("Nesting", "deep")}, "deep.setBlock[0].text"),
    ]
    assert change(mixed.run("plan", stack)["deep"], "singleBlock.text")["unknown"]
    assert fake.calls("configure") == []
    made = all_synced(mixed.run("apply", stack))
    name, deep = made["pet"]["id"], made["deep"]
    assert (name.count("-"), deep["singleBlock"]["text"], made["last"]["value"]) == (2, name, f"{name}!")
    assert [item["text"] for item in deep["listBlock"]] == ["x", "y"]
    assert (deep["mapAttribute"]["a.b"]["text"], deep["dynamicList"]) == ("x,y", [{"anything": {"length": 3}}])
    assert {call["label"] for call in fake.calls("apply")} == {name.upper()}
    all_synced(mixed.run("plan", stack))
    mixed.run("destroy", stack)
    assert (mixed.last.returncode, list(fake.remote.iterdir())) == (0, [])


def test_a_change_reaches_every_reader_in_one_apply(mixed):
    def stack(text):
        path = str(mixed.folder / "note")
        file = ref("File", "file", "local")
        return [
            config_map("site", text=text),
            thing("a", {"site": {"configMap": {"name": "site"}}}, "site.text"),
            thing("b", {"a": ref("Thing", "a")}, "upper(a.value)"),
            manifest("local", "File", "file", {"filename": path, "content": text}, lifecycle={"replace": "Auto"}),
            thing("read", {"file": file, "found": data("local_file", filename="file.filename")}, "found.content"),
            thing("ordered", {"file": file, "found": data("local_file", {"filename": path})}, "found.filename"),
        ]

    assert all_synced(mixed.run("apply", stack("one")))["read"]["value"] == "one"
    planned = mixed.run("plan", stack("two"))
    assert [change(planned["b"], "value")[key] for key in ("before", "after", "cause")] == ["ONE", "TWO", "Input"]
    assert change(planned["read"], "value")["unknown"]
    made = all_synced(mixed.run("apply", stack("two")))
    assert (made["b"]["value"], made["read"]["value"]) == ("TWO", "two")


def test_a_missing_input_or_a_cycle_blocks_with_no_provider_call(mixed, fake):
    stack = [
        thing("resource", {"x": ref("Thing", "absent")}),
        thing("secret", {"x": {"secret": {"name": "login"}}, "d": data("fake_echo", {"name": "n"})}, 'try(x.a, "")'),
        thing("map", {"x": {"configMap": {"name": "site"}}}, "x.a"),
        thing("config", providerConfigRef={"name": "locked"}),
        provider_config("fake", name="locked", inputs={"x": {"secret": {"name": "key"}}}, expressions={"label": "x.a"}),
        thing("behind", {"x": ref("Thing", "hen")}),
        thing("hen", {"x": ref("Thing", "egg")}),
        thing("egg", {"x": ref("Thing", "hen")}),
    ]
    statuses = mixed.run("apply", stack)
    awaited = {
        "resource": "Thing/absent",
        "secret": "Secret/login",
        "map": "ConfigMap/site",
        "config": "Secret/key",
        "behind": "Thing/hen",
    }
    for name, missing in awaited.items():
        assert condition(statuses[name], "Synced") == WAITING and missing in json.dumps(statuses[name]), name
    assert condition(statuses["hen"], "Synced") == ("False", "DependencyCycle")
    assert "Thing/hen -> Thing/egg -> Thing/hen" in errors(statuses["hen"])[0]["message"]
    assert mixed.last.returncode == 1
    assert {call["call"] for call in fake.calls()} <= {"start", "schemas", "identity_schemas", "shutdown"}


@pytest.mark.parametrize("verb", ["validate", "apply"])
def test_mistakes_are_problems_of_their_own_object(mixed, fake, verb):
    value, parent = "spec.expressions", {"p": ref("Thing", "good")}
    loop = {"a": data("fake_echo", name="b.id"), "b": data("fake_echo", name="a.id")}
    cases = {
        "syntax": ({}, "1 +", value),
        "zero": ({}, "1 % 0", value),
        "deep": ({}, "(" * 5000 + "1" + ")" * 5000, value),
        "files": ({}, 'file("stack.yaml")', value),
        "unnamed": ({}, "nobody.id", value),
        "attribute": (parent, "p.valu", value),
        "result": ({"p": ref("Thing", "good"), "d": data("fake_echo", name="p.id")}, "d.nme", value),
        "type": ({}, "[1]", "spec.forProvider.value"),
        "source": ({"d": data("fake_eco")}, "d.id", "spec.inputs.d.data.type"),
        "argument": ({"d": data("fake_echo")}, "d.id", "spec.inputs.d.data.arguments.name"),
        "refused": (
            {"d": data("fake_echo", {"name": "n", "faults": {"validate_data": "error"}})},
            "1",
            "spec.inputs.d",
        ),
        "loop": (loop, "a.id", "spec.inputs.a"),
        "foreign": ({"s": {"secret": {"name": "s", "namespace": "other"}}}, "s.a", "spec.inputs.s"),
    }
    stack = [secret("s", a="b"), thing("good"), *(thing(name, *case[:2]) for name, case in cases.items())]
    statuses = mixed.run(verb, stack)
    for name, (*_, field) in cases.items():
        assert condition(statuses[name], "Synced") == ("False", "InvalidSpec"), name
        assert errors(statuses[name])[0]["field"].startswith(field), name
    assert (mixed.last.returncode, errors(statuses["good"])) == (1, [])
    assert [path.name for path in fake.remote.iterdir()] == (["good"] if verb == "apply" else [])
