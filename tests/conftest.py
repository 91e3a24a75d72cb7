"""The fixtures that harness/__init__.py lists."""

import os

import pytest

from fake_provider import FakeProvider
from fake_provider.site import Site
from fake_provider.tenant import Tenant
from harness import BIN, BINARY, Bridge, ControlPlane, FakeGcp, Local, Moto, Postgres, Scratch, Tofu
from harness.network import isolate
from harness.registry import Registry

LOG_SIZES = pytest.StashKey[dict]()
LOG_TAIL_BYTES = 8000


def pytest_configure():
    if not BIN.is_dir():
        raise pytest.UsageError("run the lab's own pytest, as `make test` does")
    isolate()
    # gRPC's fork handlers abort a child that is about to exec. This is read when grpc is imported.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    # The Go programs trade memory for time, and no test cuts etcd's power. The benchmarks keep the defaults.
    os.environ.update(GOGC="300", ETCD_UNSAFE_NO_FSYNC="true")


def pytest_runtest_setup(item):
    item.stash[LOG_SIZES] = {log: log.stat().st_size for log in Scratch.logs}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for log in sorted(Scratch.logs):
            if fresh := log.read_bytes()[item.stash.get(LOG_SIZES, {}).get(log, 0) :]:
                report.sections.append((str(log), fresh[-LOG_TAIL_BYTES:].decode(errors="replace")))
    return report


@pytest.fixture(scope="session")
def binary():
    assert BINARY.is_file(), f"no binary at {BINARY}: run cargo build, or set TFBRIDGE"
    return BINARY


@pytest.fixture
def local(binary):
    with Local() as runner:
        yield runner


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def user(binary, registry):
    with Local() as local:
        local.flags = ["--cache-dir", "cache", "--state", str(local.state)]
        local.env = registry.env | {"HOME": str(local.folder), "XDG_CONFIG_HOME": ""}
        local.cache, local.lock = local.folder / "cache", local.folder / "tfbridge.lock"
        local.plugins = local.cache / "plugins"
        yield local


@pytest.fixture
def fake():
    with FakeProvider() as installed:
        yield installed


@pytest.fixture
def site(binary):
    with FakeProvider() as fake, Local([fake.plugins], fake.folder / "cache") as local:
        yield Site(fake, local)


@pytest.fixture
def tofu():
    with Tofu() as runner:
        yield runner


@pytest.fixture(scope="session")
def moto():
    with Moto() as server:
        yield server


@pytest.fixture
def gcp():
    with FakeGcp() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def shared_plane():
    with ControlPlane() as running:
        yield running


@pytest.fixture(scope="module")
def plane(shared_plane):
    """The next file's controller must not find this one's objects."""
    yield shared_plane
    shared_plane.clear()


@pytest.fixture
def namespace(plane):
    return plane.namespace()


@pytest.fixture(scope="module")
def bridge(binary, plane):
    with Bridge(plane) as running:
        running.start()
        yield running


@pytest.fixture
def tenant(plane, fake, bridge):
    """For a file whose own `bridge` runs its own `fake`."""
    return Tenant(plane, fake)


@pytest.fixture
def laptop(plane):
    """With no --state, as for somebody who has only a cluster."""
    with Local() as local:
        local.flags, local.env = [], {"KUBECONFIG": str(plane.kubeconfig)}
        yield local
