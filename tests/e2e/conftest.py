"""Images and a cluster for `make e2e`. All that they put into the engine is removed at the end."""

import json
import os
import secrets
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from docker_node import Node, docker
from e2e.cluster import Cluster, Images
from harness import BINARY, PLUGINS, ROOT, VERSIONS, ControlPlane, Scratch
from harness.lab import PINS
from harness.process import run

# The tests' own environment sends all but loopback to a dead proxy, and packages come from elsewhere.
OUTSIDE = pytest.StashKey[dict]()
CLIENT = """
FROM {base}
COPY . /app
ENV PYTHONPATH=/app/packages:/app/proto
WORKDIR /app
CMD ["sh", "-c", "python3 client.py apply pet.json provider.json --record /records/pet && \
  trap 'python3 client.py delete pet.json provider.json --record /records/pet; exit $?' TERM && \
  echo waiting && while :; do sleep 1; done"]
"""


def pytest_addoption(parser):
    parser.addoption("--static", type=Path, help="the binary for the image")
    parser.addoption("--released", type=Path, help="the source of the last release, with its binary")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.stash[OUTSIDE] = dict(os.environ)


def script(name, *words, env):
    run(ROOT / "scripts" / name, *words, env=env, timeout=600)


@pytest.fixture(scope="session")
def mirror():
    """The lab's providers, under the addresses that they have in OpenTofu's registry."""
    with Scratch() as scratch:
        for source in ["hashicorp/aws", "hashicorp/random", "cyrilgdn/postgresql"]:
            link = scratch.folder / "registry.opentofu.org" / source
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(PLUGINS[0] / "registry.terraform.io/hashicorp" / link.name)
        yield scratch.folder


def build_client(tag, base, folder, env):
    """A controller of our own for examples/sidecar-client. It creates the pet, and deletes it when it is told to stop."""
    shutil.copytree(ROOT / "examples/sidecar-client", folder)
    shutil.copytree(ROOT / "proto", folder / "proto")
    pins = [f"{name}=={PINS['pypi']['venv'][name]}" for name in ("grpcio", "grpcio-tools", "protobuf")]
    flags = "--quiet", "--python-version=3.11", "--only-binary=:all:", f"--target={folder}/packages"
    run(sys.executable, "-m", "pip", "install", *flags, *pins, env=env)
    (folder / "Dockerfile").write_text(CLIENT.format(base=base))
    docker("build", "--network=none", f"--tag={tag}", folder)


@pytest.fixture(scope="session")
def images(pytestconfig, binary, mirror):
    outside, prefix = pytestconfig.stash[OUTSIDE], f"localhost/e2e-{secrets.token_hex(3)}"
    made = Images(prefix, pytestconfig.getoption("released"))
    with Scratch() as scratch:
        scratch.cleanup.callback(made.remove)
        script("base-image.sh", made.tools, "coreutils", "libstdc++6", "python3", env=outside)
        build_client(made.client, made.tools, scratch.folder / "client", outside)
        script("image.sh", made.bridge, pytestconfig.getoption("static"), env=outside)
        script("image.sh", made.released, made.released_source / "tfbridge", env=outside | {"BASE": made.tools})
        for tag, sources in [(made.providers, ["random", "cyrilgdn/postgresql"]), (made.all_providers, ["aws"])]:
            flags = "--mirror", mirror, "--cache-dir", "cache"
            pinned = [f"{source}@{VERSIONS[source.split('/')[-1]]}" for source in sources]
            run(BINARY, "provider", "install", *pinned, *flags, cwd=scratch.folder)
            written = run(BINARY, "provider", "image", "--tag", tag, "-o", "json", *flags, cwd=scratch.folder)
            docker("load", "--input", scratch.folder / json.loads(written.stdout)["file"])
        shutil.rmtree(scratch.folder / "cache")
        yield made


@pytest.fixture(scope="session")
def new_cluster(images, moto, postgres):
    @contextmanager
    def start():
        with (
            ControlPlane("--feature-gates=ImageVolume=true", workloads=True) as plane,
            Node(plane, images.tools, [moto.port, postgres.port]) as node,
        ):
            plane.namespace("tfbridge", {"pod-security.kubernetes.io/enforce": "restricted"})
            yield Cluster(plane, node, images, postgres)

    return start


@pytest.fixture(scope="module")
def cluster(new_cluster):
    with new_cluster() as running:
        yield running
