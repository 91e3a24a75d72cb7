"""Real providers in the image, on moto and PostgreSQL: the docs' installation, resources, and a module's instance."""

import pytest

from harness import VERSIONS, manifest, provider_config, reads, secret, secret_values, wait
from harness.chart import documented_values
from harness.modules import instance, module

SHOP = module(
    "shop",
    """
    terraform {
      required_providers {
        postgresql = { source = "cyrilgdn/postgresql" }
      }
    }
    variable "name" { type = string }
    resource "aws_ssm_parameter" "user" {
      name  = "/${var.name}/user"
      type  = "String"
      value = postgresql_role.it.name
    }
    resource "random_password" "it" {
      length  = 20
      special = false
    }
    resource "postgresql_role" "it" {
      name     = var.name
      login    = true
      password = random_password.it.result
    }
    output "password" {
      value     = random_password.it.result
      sensitive = true
    }
    """,
)


@pytest.fixture(scope="module")
def aws(moto):
    """The mock's settings, with no file for the pod to lack."""
    settings = moto.provider_config()["spec"]["forProvider"]
    del settings["sharedConfigFiles"]
    return provider_config(
        "aws", settings | {"endpoints": [dict.fromkeys(["s3", "s3control", "ssm", "iam"], moto.url)]}
    )


def test_the_first_values_of_the_docs_fetch_a_provider_and_manage_a_bucket(cluster, moto, aws):
    """A mirror folder stands in for the registry. The pod's level of security allows no hostPath, so it is an image."""
    plane, values = cluster.plane, documented_values()[0]
    mirror = {"name": "mirror", "image": {"reference": cluster.images.all_providers}}
    sidecar = {
        "env": [{"name": "TFBRIDGE_MIRROR", "value": "/mirror"}],
        "volumeMounts": [{"name": "mirror", "mountPath": "/mirror"}],
    }
    [pod] = cluster.install("--wait", **values, sidecar=sidecar, volumes=[mirror])
    assert f"Installed registry.opentofu.org/hashicorp/aws {VERSIONS['aws']}" in pod.containers["sidecar"].output()

    namespace, s3 = plane.namespace(), moto.client("s3")
    bucket = manifest("aws", "S3Bucket", "logs", {"bucket": "e2e-logs", "tags": {"team": "shop"}})
    settings = {"versioningConfiguration": {"status": "Enabled"}}
    versioning = manifest("aws", "S3BucketVersioning", "logs", settings, **reads(bucket, bucket="it.id"))
    plane.apply(namespace, aws)
    cluster.settle(namespace, versioning, bucket)
    assert s3.get_bucket_versioning(Bucket="e2e-logs")["Status"] == "Enabled"
    s3.put_bucket_versioning(Bucket="e2e-logs", VersioningConfiguration={"Status": "Suspended"})
    plane.annotate(namespace, versioning, "tfbridge.dev/reconcile-at", "now")
    wait("the drift to be repaired", lambda: s3.get_bucket_versioning(Bucket="e2e-logs")["Status"] == "Enabled")
    plane.delete(namespace, bucket, wait=False)
    plane.delete(namespace, versioning)
    plane.gone(namespace, bucket)
    assert s3.list_buckets()["Buckets"] == []


def test_an_instance_with_providers_from_an_image_volume(cluster, moto, postgres, aws):
    plane, sources = cluster.plane, {"aws": "hashicorp", "random": "hashicorp", "postgresql": "cyrilgdn"}
    providers = {name: {"spec": {"source": f"{by}/{name}", "version": VERSIONS[name]}} for name, by in sources.items()}
    cluster.install(providers=providers, plugins={"volume": {"image": {"reference": cluster.images.all_providers}}})
    plane.apply(None, SHOP)
    plane.settled(None, SHOP)
    namespace = cluster.namespace()
    plane.apply(namespace, aws)
    cluster.settle(namespace, main := instance(SHOP, {"name": "e2e-shop"}, "main", writeSecret={"name": "login"}))
    password = secret_values(plane.get(namespace, secret("login")))["password"]
    user = moto.client("ssm").get_parameter(Name="/e2e-shop/user")["Parameter"]["Value"]
    assert postgres.sql("select current_user", user=user, password=password) == "e2e-shop"
    assert not any(password in one.output() for pod in cluster.node.pods.values() for one in pod.containers.values())
    plane.delete(namespace, main)
    assert not cluster.role_id("e2e-shop") and not plane.records(namespace)
