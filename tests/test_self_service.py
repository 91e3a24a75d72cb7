"""The files of examples/self-service, under the chart, on moto and PostgreSQL.

Only the provider configs differ from the files: they get the mock's endpoints, and no TLS for the database.
The tests are steps of one story, and run in order.
"""

import json
from urllib.parse import urlsplit

import pytest
import yaml

from harness import BINARY, CACHE, PLUGINS, ROOT, ControlPlane, Scratch, errors, reason, secret, secret_values, wait
from harness.chart import install_chart, pod
from harness.process import run

EXAMPLE = ROOT / "examples/self-service"
TEAMS = ["shop", "billing", "search"]


def read(name):
    return list(yaml.safe_load_all((EXAMPLE / name).read_text(encoding="utf-8")))


[MODULE] = read("platform/application.yaml")
APPLICATION = {"apiVersion": "modules.tfbridge.dev/v1alpha1", "kind": "Application", "metadata": {"name": "main"}}


@pytest.fixture(scope="module")
def plugins():
    """The lab's providers, under their publishers' names."""
    with Scratch() as scratch:
        for publisher in ["hashicorp", "cyrilgdn"]:
            link = scratch.folder / "registry.terraform.io" / publisher
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(PLUGINS[0] / "registry.terraform.io/hashicorp")
        yield scratch.folder


@pytest.fixture(scope="module")
def plane(binary, plugins, moto, postgres):
    """Its own, with the platform's files applied, and then those of the teams."""
    with ControlPlane() as plane:
        plane.namespace("tfbridge")
        install_chart(plane, read("values.yaml")[0] | {"image": {"repository": "localhost/tfbridge"}})
        bridge = pod(plane)
        bridge.volumes["plugins"] = plugins
        with bridge:
            admin = {"host": "127.0.0.1", "port": str(postgres.port), "username": postgres.user}
            plane.apply("tfbridge", secret("postgres-admin", password=postgres.password, **admin))
            plane.apply("tfbridge", secret("aws-keys", id="testing", secret="testing"))
            aws, database = read("platform/configs.yaml")
            mock = moto.provider_config()["spec"]["forProvider"]
            aws["spec"]["forProvider"] |= {key: mock[key] for key in mock.keys() - aws["spec"]["expressions"].keys()}
            database["spec"]["forProvider"]["sslmode"] = "disable"
            plane.kubectl("wait", "providers.tfbridge.dev", "--all", "--for=condition=Ready", "--timeout=5m")
            plane.apply(None, aws, database)
            for file in sorted((EXAMPLE / "platform").iterdir()):
                if file.name != "configs.yaml":
                    plane.kubectl("apply", "--filename", file)
            plane.settled(None, MODULE)
            plane.get("shop", APPLICATION)
            for team in TEAMS:
                as_team(plane, team, "apply", "--filename", EXAMPLE / f"teams/{team}.yaml")

            def is_synced(team):
                return reason(plane.get(team, APPLICATION).get("status", {})) == "UpToDate"

            # The provider takes half a minute over a new queue, even on an idle machine.
            wait("the instances to be in sync", lambda: all(map(is_synced, TEAMS)), seconds=240)
            yield plane


def as_team(plane, team, *words):
    return plane.kubectl("--as=someone", f"--as-group={team}", f"--namespace={team}", *words)


def set_variables(plane, team, **variables):
    as_team(
        plane, team, "patch", "application/main", "--type=merge", "-p", json.dumps({"spec": {"variables": variables}})
    )


def approve(plane, team):
    """Returns the action for each address of the plan."""
    plan = plane.settled(team, APPLICATION, "ApprovalRequired")["status"]["plan"]
    as_team(plane, team, "annotate", "--overwrite", "application/main", f"tfbridge.dev/approve={plan['id']}")
    return {entry["address"]: entry["action"] for entry in plan["resources"]}


def connection(plane, team):
    return secret_values(plane.get(team, secret("connection")))


def queues(moto, team):
    return set(moto.client("sqs").list_queues(QueueNamePrefix=f"acme-{team}-").get("QueueUrls", []))


def test_each_team_gets_one_secret_that_works(plane, moto, postgres):
    assert sorted(path.stem for path in (EXAMPLE / "teams").iterdir()) == sorted(TEAMS)
    for team in TEAMS:
        found = connection(plane, team)
        urls = {found["QUEUE_URL"]} if "QUEUE_URL" in found else set(json.loads(found["QUEUE_URLS"]).values())
        assert urls == queues(moto, team)
        versioning = moto.client("s3").get_bucket_versioning(Bucket=found["BUCKET"])["Status"]
        assert versioning == ("Enabled" if team == "billing" else "Suspended")
        policy = moto.client("iam").get_role_policy(RoleName=found["AWS_ROLE_ARN"].split("/")[1], PolicyName="access")
        assert len(policy["PolicyDocument"]["Statement"][0]["Resource"]) == 2 + len(urls)
        url = urlsplit(found["DATABASE_URL"])
        query = "create table mine (n int); select current_user"
        assert postgres.sql(query, url.path[1:], url.username, url.password) == f"app_{team}"
        assert url.password not in plane.kubectl("get", "tfbridge-all,events", "-n", team, "-o", "json")


def test_a_team_gets_only_what_the_module_offers(plane):
    for variable, value in [("company", "other"), ("connection_limit", 1000)]:
        set_variables(plane, "shop", **{variable: value})
        [problem] = errors(plane.settled("shop", APPLICATION, "InvalidSpec")["status"])
        assert problem["field"] == f"spec.variables.{variable}"
        set_variables(plane, "shop", **{variable: None})
    plane.settled("shop", APPLICATION)
    with pytest.raises(AssertionError, match="Forbidden"):
        as_team(plane, "shop", "get", "s3buckets")
    assert as_team(plane, "shop", "get", "tfbridge", "-o", "name").split() == ["application.modules.tfbridge.dev/main"]
    assert "s3bucket.aws" in plane.kubectl("get", "tfbridge-all", "-n", "shop", "-o", "name")


def test_a_revision_is_previewed_and_waits_for_each_team(plane, plugins, moto):
    text = (EXAMPLE / "platform/application.yaml").read_text(encoding="utf-8")
    file = plane.write(
        "revised.yaml", text.replace("bucket = local.name", "bucket = local.name\n        tags = { App = var.name }")
    )
    flags = "--kubeconfig", plane.kubeconfig, "--plugin-dir", plugins, "--cache-dir", CACHE
    preview = run(BINARY, "plan", "--cluster", file, *flags, "-o", "json", cwd=plane.folder)
    buckets = [item for item in json.loads(preview.stdout)["items"] if item["kind"] == "S3Bucket"]
    actions = {item["metadata"]["namespace"]: item["status"]["plan"]["action"] for item in buckets}
    assert actions == dict.fromkeys(TEAMS, "Update")

    plane.kubectl("apply", "--filename", file)
    for team in TEAMS:
        plane.settled(team, APPLICATION, "ApprovalRequired")
    assert approve(plane, "shop")["aws_s3_bucket.files"] == "Update"
    plane.settled("shop", APPLICATION)
    assert moto.client("s3").get_bucket_tagging(Bucket="acme-shop")["TagSet"] == [{"Key": "App", "Value": "shop"}]
    plane.until(
        None, MODULE, "count by revision", lambda it: [r["instances"] for r in it["status"]["revisions"]] == [1, 2]
    )


def test_the_module_counts_each_instance_once(plane):
    status = plane.get(None, MODULE)["status"]
    assert (status["instances"], status["waiting"]) == (3, 2)


def test_a_queue_goes_after_an_approval(plane, moto):
    assert approve(plane, "search")["aws_s3_bucket.files"] == "Update"
    plane.settled("search", APPLICATION)
    set_variables(plane, "search", queues=["index"])
    plane.settled("search", APPLICATION, "ApprovalRequired")
    assert len(queues(moto, "search")) == 2
    assert approve(plane, "search") == {'aws_sqs_queue.queue["reindex"]': "Delete"}
    wait("the queue to go", lambda: len(queues(moto, "search")) == 1)
    assert {json.loads(connection(plane, "search")["QUEUE_URLS"])["index"]} == queues(moto, "search")


def test_deletion_spares_only_what_is_abandoned(plane, moto, postgres):
    for team in TEAMS:
        as_team(plane, team, "delete", "application/main", "--wait=false")
    buckets = moto.client("s3").list_buckets
    # The provider goes on looking for a deleted queue for over two minutes.
    wait("the instances to go", lambda: not any(plane.get(team, APPLICATION) for team in TEAMS), seconds=400)
    for team in TEAMS:
        assert plane.records(team) == []
        left = [
            f"acme-{team}" in [bucket["Name"] for bucket in buckets()["Buckets"]],
            bool(queues(moto, team)),
            f"app_{team}" in postgres.databases(),
        ]
        assert left == [team == "billing"] * 3
    plane.delete(None, MODULE)
