"""Adopting existing objects: by ID, by fields, and from the spec alone."""

import json

from harness import Local
from harness.lab import OLD_PLUGINS, PLUGINS
from harness.objects import condition, errors, manifest, provider, secret

SYNCED = ("True", "UpToDate")
OBSERVE = {"mode": "Observe"}
POOL = {"name": "workers", "location": "europe-west1", "cluster": "main"}
POOL_FORMAT = "{project}/{location}/{cluster}/{name}"
TRUST = json.dumps({"Version": "2012-10-17", "Statement": []})
ALLOW = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]})


def observed(group, kind, name, for_provider=None, **import_):
    return manifest(group, kind, name, for_provider, import_=import_, lifecycle=OBSERVE)


def ids(statuses):
    return {name: status.get("id") or errors(status) for name, status in statuses.items()}


def refusals(statuses):
    return {name: [(it["reason"], it["field"]) for it in errors(status)] for name, status in statuses.items()}


def add_pool(gcp, project="demo"):
    cluster = f"projects/{project}/locations/europe-west1/clusters/main"
    gcp.objects[cluster] = {"name": "main", "status": "RUNNING"}
    pool = {"name": "workers", "status": "RUNNING", "config": {}, "management": {}}
    pool["selfLink"] = f"https://container.googleapis.com/v1/{cluster}/nodePools/workers"
    gcp.objects[f"{cluster}/nodePools/workers"] = pool
    gcp.objects[f"{cluster}/nodePools"] = {"nodePools": [pool]}
    return cluster


def test_google_objects_are_found_by_identity_and_by_stated_formats(local, gcp):
    near, far, given = add_pool(gcp), add_pool(gcp, "far"), add_pool(gcp, "given")
    disk = "projects/demo/zones/europe-west1-b/disks/data"
    gcp.objects[disk] = {"name": "data", "zone": "europe-west1-b", "selfLink": f"https://compute.example/v1/{disk}"}
    statuses = local.run(
        "apply",
        [
            gcp.provider_config(zone="europe-west1-b"),
            manifest("google", "ContainerNodePool", "spec", POOL, import_={}),
            observed("google", "ContainerNodePool", "link", {"name": "workers", "cluster": far}),
            observed("google", "ContainerNodePool", "fields", fields=POOL | {"project": "given"}),
            observed("google", "ComputeDisk", "identity", {"name": "data"}),
        ],
    )
    pools = {"spec": near, "link": far, "fields": given}
    assert ids(statuses) == {name: f"{path}/nodePools/workers" for name, path in pools.items()} | {"identity": disk}
    assert condition(statuses["spec"], "Synced") == SYNCED
    assert gcp.writes == []
    assert not [path for path in gcp.reads if "probe" in path]


def test_an_old_provider_without_identities_states_its_formats(binary, gcp):
    disk = "projects/demo/zones/europe-west1-b/disks/data"
    gcp.objects[disk] = {"name": "data", "zone": "europe-west1-b", "selfLink": f"https://compute.example/v1/{disk}"}
    stack = [
        provider("google", "3.90.0"),
        gcp.provider_config("3.90.0"),
        observed("google", "ComputeDisk", "disk", {"name": "data", "zone": "europe-west1-b"}),
    ]
    with Local(plugins=OLD_PLUGINS) as local:
        assert ids(local.run("apply", stack)) == {"disk": disk}


def test_what_cannot_be_imported_is_explained_and_nothing_is_created(local, gcp):
    add_pool(gcp)

    def pool(name, for_provider=POOL, **import_):
        return manifest("google", "ContainerNodePool", name, for_provider, import_={"ifMissing": "Create"} | import_)

    statuses = local.run(
        "apply",
        [
            gcp.provider_config(),
            pool("short", id="workers"),
            pool("hole", id="demo/europe-west1//workers"),
            # The provider's own patterns are not anchored, and would take this for the real pool.
            pool("loose", id="other//europe-west1/main/workers"),
            pool("nameless", {"cluster": "main", "location": "europe-west1", "namePrefix": "w"}),
            pool("typo", fields={"projet": "demo"}),
            pool("empty", fields={"cluster": ""}),
            pool("list", fields={"cluster": ["main"]}),
            pool("slash", fields={"cluster": "a/b"}),
            pool("two", POOL | {"project": "demo", "cluster": "projects/far/locations/europe-west1/clusters/main"}),
            pool("absent", POOL | {"name": "gone"}, ifMissing="Fail"),
        ],
    )
    bad_id = [("InvalidImportId", "spec.import.id")]
    assert refusals(statuses) == {
        "short": bad_id,
        "hole": bad_id,
        "loose": bad_id,
        "nameless": [("MissingField", "spec.forProvider.name")],
        "typo": [("UnknownField", "spec.import.fields.projet")],
        "empty": [("InvalidValue", "spec.import.fields.cluster")],
        "list": [("InvalidValue", "spec.import.fields.cluster")],
        "slash": [("InvalidValue", "spec.import.fields.cluster")],
        "two": [("Conflict", "spec.import")],
        "absent": [("NotFound", "spec.import")],
    }
    for name, status in statuses.items():
        assert condition(status, "Synced") == ("False", "ImportFailed"), name
        assert POOL_FORMAT in status["import"]["formats"], name
    assert errors(statuses["typo"])[0]["hint"] == "Did you mean project?"
    assert "(?P<" not in local.last.stdout
    assert gcp.writes == []


def test_parts_of_a_secret_link_stay_out_of_messages(local, gcp):
    pool = observed("google", "ContainerNodePool", "pool", {"name": "workers"})
    pool["spec"] |= {"inputs": {"gke": {"secret": {"name": "gke"}}}, "expressions": {"cluster": "gke.link"}}
    link = secret("gke", link="projects/hidden-project/locations/europe-west1/clusters/hidden-cluster")
    assert refusals(local.run("plan", [gcp.provider_config(), link, pool])) == {"pool": [("NotFound", "spec.import")]}
    assert any("hidden-cluster" in path for path in gcp.reads)
    assert "hidden-" not in local.last.stdout + local.last.stderr


def test_a_name_known_only_after_apply_is_looked_up_then(local, gcp):
    disk = manifest(
        "google",
        "ComputeDisk",
        "disk",
        {"zone": "europe-west1-b", "size": 10},
        import_={"ifMissing": "Create"},
        inputs={"pet": {"resource": {"apiVersion": "random.tfbridge.dev/v1alpha1", "kind": "Pet", "name": "pet"}}},
        expressions={"name": "pet.id"},
    )
    stack = [gcp.provider_config(), manifest("random", "Pet", "pet"), disk]
    planned = local.run("plan", stack)["disk"]
    assert planned["plan"]["action"] == "Create"
    assert [(it["severity"], it["field"]) for it in planned["problems"]] == [("Warning", "spec.import")]
    assert gcp.reads == []
    statuses = local.run("apply", stack)
    assert condition(statuses["disk"], "Synced") == SYNCED
    assert gcp.reads[0].endswith(f"/disks/{statuses['pet']['id']}")


def test_a_failed_login_never_counts_as_a_missing_object(local, postgres):
    role = manifest("postgresql", "Role", "role", {"name": "app"}, import_={"ifMissing": "Create"})
    # The server's refusal names the same role.
    status = local.run("plan", [postgres.provider_config(username="app"), role])["role"]
    assert condition(status, "Synced") == ("False", "ImportFailed")
    assert [problem["reason"] for problem in errors(status)] == ["ProviderError"]


def test_aws_objects_are_found_from_the_spec(local, moto):
    iam, rds, ec2 = moto.client("iam"), moto.client("rds"), moto.client("ec2")
    iam.create_role(RoleName="adopted", AssumeRolePolicyDocument=TRUST)
    iam.create_user(UserName="adopted")
    iam.create_group(GroupName="adopted")
    iam.put_user_policy(UserName="adopted", PolicyName="inline", PolicyDocument=ALLOW)
    moto.client("s3").create_bucket(Bucket="adopted")
    moto.client("ecs").create_cluster(clusterName="adopted")
    database = rds.create_db_instance(DBInstanceIdentifier="adopted", DBInstanceClass="db.t3.micro", Engine="postgres")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    for region in ("us-east-1", "eu-west-1"):
        moto.client("ec2", region).create_key_pair(KeyName="adopted")
    statuses = local.run(
        "apply",
        [
            moto.provider_config(),
            observed("aws", "IamRole", "identity", {"name": "adopted"}),
            observed("aws", "S3Bucket", "bucket", {"bucket": "adopted"}),
            observed("aws", "Vpc", "by-id", fields={"id": vpc}),
            observed("aws", "IamUserPolicy", "stated-in-read", {"user": "adopted", "name": "inline"}),
            observed("aws", "IamGroup", "table", {"name": "adopted"}),
            observed("aws", "DbInstance", "database", {"identifier": "adopted"}),
            observed("aws", "KeyPair", "elsewhere", {"keyName": "adopted", "region": "eu-west-1"}),
            manifest("aws", "IamGroup", "created", {"name": "made-if-missing"}, import_={"ifMissing": "Create"}),
            manifest("aws", "IamUser", "created-too", {"name": "made-if-missing"}, import_={"ifMissing": "Create"}),
        ],
    )
    assert ids(statuses) == {
        "identity": "adopted",
        "bucket": "adopted",
        "by-id": vpc,
        "stated-in-read": "adopted:inline",
        "table": "adopted",
        "database": database["DBInstance"]["DbiResourceId"],
        "elsewhere": "adopted",
        "created": "made-if-missing",
        "created-too": "made-if-missing",
    }
    assert ":eu-west-1:" in statuses["elsewhere"]["atProvider"]["arn"]
    assert iam.get_group(GroupName="made-if-missing")


def test_aws_refusals_show_formats_from_every_source(local, moto):
    statuses = local.run(
        "plan",
        [
            moto.provider_config(),
            observed("aws", "IamUserPolicy", "in-read", id="inline"),
            observed("aws", "Vpc", "needs-id", {"cidrBlock": "10.9.0.0/16"}),
            observed("aws", "IamGroup", "absent", id="nobody"),
            observed("aws", "CloudwatchLogResourcePolicy", "no-format"),
        ],
    )
    assert refusals(statuses) == {
        "in-read": [("InvalidImportId", "spec.import.id")],
        "needs-id": [("MissingField", "spec.import.fields.id")],
        "absent": [("NotFound", "spec.import.id")],
        "no-format": [("MissingField", "spec.import.id")],
    }
    assert {name: status.get("import", {}).get("formats") for name, status in statuses.items()} == {
        "in-read": ["{user_name}:{policy_name}"],
        "needs-id": ["{id}"],
        "absent": ["{name}"],
        "no-format": None,
    }


def test_the_table_serves_kubernetes_postgresql_random_and_time(local, plane, namespace, postgres):
    plane.kubectl("create", "configmap", "site", "-n", namespace)
    postgres.sql("create role adopted; create schema adopted")
    site = {"metadata": {"name": "site", "namespace": namespace}}
    uuid = "aabbccdd-eeff-0011-2233-445566778899"
    statuses = local.run(
        "apply",
        [
            plane.provider_config(),
            postgres.provider_config(),
            observed("kubernetes", "ConfigMapV1", "map", site),
            observed("kubernetes", "NamespaceV1", "namespace", fields={"name": namespace}),
            manifest("kubernetes", "SecretV1", "created", site, import_={"ifMissing": "Create"}),
            observed("postgresql", "Role", "role", {"name": "adopted"}),
            observed("postgresql", "Schema", "schema", {"name": "adopted", "database": "postgres"}),
            observed("random", "Uuid", "uuid", fields={"result": uuid}),
            observed("random", "Integer", "integer", {"min": 1, "max": 9}, fields={"result": 4}),
            observed("time", "Static", "time", {"rfc3339": "2020-02-12T06:36:13Z"}),
        ],
    )
    assert ids(statuses) == {
        "map": f"{namespace}/site",
        "namespace": namespace,
        "created": f"{namespace}/site",
        "role": "adopted",
        "schema": "postgres.adopted",
        "uuid": uuid,
        "integer": "4",
        "time": "2020-02-12T06:36:13Z",
    }


def test_users_extend_the_table_and_a_broken_file_is_named(binary, tmp_path):
    table = tmp_path / "import-formats" / "ours.yaml"
    table.parent.mkdir()
    stack = [observed("random", "Bytes", "bytes", fields={"base64": "AAEC"})]
    with Local(plugins=[*PLUGINS, tmp_path]) as local:
        assert refusals(local.run("plan", stack)) == {"bytes": [("MissingField", "spec.import.id")]}
        table.write_text('version: 1\nformats:\n  random_bytes: ["{base64"]\n')
        [problem] = errors(local.run("plan", stack)["bytes"])
        assert str(table) in problem["message"]
        assert "never closed" in problem["message"]
        table.write_text('version: 1\nformats:\n  random_bytes: ["{base64}"]\n')
        assert local.run("apply", stack)["bytes"]["atProvider"]["length"] == 3


def written(local, config, kind, id_):
    """The manifest that `tfbridge import` prints."""
    result = local.call("import", kind, local.stack([config], "config.yaml"), "--id", id_, "--name", "it", "-o", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_written_manifest_brings_a_lost_object_back_under_its_name(local, moto):
    iam, config = moto.client("iam"), moto.provider_config()
    iam.create_role(RoleName="comes-back", AssumeRolePolicyDocument=TRUST)
    stack = [config, written(local, config, "aws.IamRole", "comes-back")]
    assert condition(local.run("apply", stack)["it"], "Synced") == SYNCED
    iam.delete_role(RoleName="comes-back")
    assert ids(local.run("apply", stack)) == {"it": "comes-back"}


def test_a_written_manifest_keeps_aws_names_and_not_the_configs_region(local, moto):
    moto.client("s3").create_bucket(Bucket="kept-name")
    group = moto.client("ec2").create_security_group(GroupName="kept-name", Description="Managed by Terraform")
    moto.client("logs", "eu-west-1").create_log_group(logGroupName="/kept/name")
    for kind, id_, fields in [
        ("aws.S3Bucket", "kept-name", {"bucket": "kept-name"}),
        ("aws.SecurityGroup", group["GroupId"], {"name": "kept-name"}),
        ("aws.CloudwatchLogGroup", "/kept/name@eu-west-1", {"name": "/kept/name", "region": "eu-west-1"}),
    ]:
        assert written(local, moto.provider_config(), kind, id_)["spec"]["forProvider"] == fields


def test_a_written_manifest_keeps_the_parts_of_a_google_id(local, gcp):
    add_pool(gcp)
    found = written(local, gcp.provider_config(), "google.ContainerNodePool", "demo/europe-west1/main/workers")
    assert found["spec"]["forProvider"] == POOL


def test_a_written_manifest_keeps_kubernetes_and_postgresql_names(local, plane, namespace, postgres):
    postgres.sql("create schema kept")
    found = written(local, postgres.provider_config(), "postgresql.Schema", "postgres.kept")
    assert found["spec"]["forProvider"] == {"name": "kept", "database": "postgres"}
    for name, metadata in (("plain", {}), ("made-x1", {"generateName": "made-"})):
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name} | metadata}
        plane.kubectl("create", "-n", namespace, "-f", local.write("map.json", json.dumps(body)))
        found = written(local, plane.provider_config(), "kubernetes.ConfigMapV1", f"{namespace}/{name}")
        assert found["spec"]["forProvider"] == {"metadata": {"name": name, "namespace": namespace} | metadata}
