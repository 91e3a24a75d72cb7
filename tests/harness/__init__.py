"""What the black-box tests share. Every server is the real program, from the lab; only clouds are mocked.

    make test PYTEST_ARGS=tests/test_parity.py
    $(scripts/lab.py path)/venv/bin/pytest tests/test_parity.py      # with no build; $TFBRIDGE names the binary

Fixtures, from conftest.py. Those of a session are shared by the tests of one worker, so choose names
that no other test uses. The tests of one file run in order on one worker.

    binary      session  the path of tfbridge
    local       test     Local: the local runner in a scratch folder
    registry    test     Registry: providers and modules over HTTPS
    user        test     Local: with no plugins and an empty cache, trusting `registry`
    fake        test     FakeProvider: installed in its own `plugins` folder
    site        test     Site: a local runner on a FakeProvider of its own
    tofu        test     Tofu: OpenTofu in a scratch folder, with the lab's providers
    moto        session  Moto: the AWS mock, with boto3 clients and a ProviderConfig
    gcp         test     FakeGcp: disks and GKE clusters, with a ProviderConfig
    postgres    session  Postgres: a server, with a ProviderConfig
    plane       file     ControlPlane: etcd, the API server with RBAC, namespace and garbage collection
    namespace   test     the name of a new namespace in `plane`
    tenant      test     Tenant: a new namespace with a config for `fake`
    laptop      test     Local: with a kubeconfig for `plane`, and no flags
    bridge      file     Bridge: a running sidecar and controller on `plane`

`fake_provider.fixtures` makes a `fake` that lasts for a file, and a `bridge` that runs it.
Each class is also a context manager, for a test that needs its own. Servers take free ports on loopback
and die with the test process. A failed test prints what the running processes logged while it ran.
`harness.stubs.load` compiles gRPC stubs from proto/, and `harness.caller` drives a sidecar without a cluster.
`HeldCreate` is a create that lasts until the test lets it go, for whatever must happen during a change.
`harness.gateway` stands before the API server, for whatever must happen just before a write.

The proxy variables of the test process name a closed loopback port. A sidecar does not hand its
environment to providers, so use the ProviderConfigs of the mocks, which name their own endpoints.
The google provider also calls openidconnect.googleapis.com when it is configured, and only the proxy stops
it: behind a sidecar, give it a ClusterProviderConfig and a Provider with passEnv: [HTTPS_PROXY].
"""

from harness.aws import Moto
from harness.bridge import Bridge
from harness.gcp import FakeGcp
from harness.held import HeldCreate
from harness.kube import ControlPlane
from harness.kube_api import ApiError
from harness.lab import BIN, BINARY, CACHE, LAB, OLD_PLUGINS, PLUGINS, ROOT, VERSIONS, plugin_flags, provider_binary
from harness.local import Local
from harness.network import free_port, listening
from harness.objects import (
    all_are,
    annotated,
    camel,
    condition,
    config_map,
    errors,
    manifest,
    message,
    provider,
    provider_config,
    reads,
    reason,
    reasons,
    secret,
    secret_values,
)
from harness.postgres import Postgres
from harness.process import Process, Scratch, wait
from harness.tofu import Tofu

__all__ = [
    "BIN", "BINARY", "CACHE", "LAB", "OLD_PLUGINS", "PLUGINS", "ROOT", "VERSIONS",
    "ApiError", "Bridge", "ControlPlane", "FakeGcp", "HeldCreate", "Local", "Moto", "Postgres", "Process", "Scratch",
    "Tofu",
    "all_are", "annotated", "camel", "condition", "config_map", "errors", "free_port", "listening", "manifest",
    "message", "plugin_flags", "provider", "provider_binary", "provider_config", "reads", "reason", "reasons", "secret",
    "secret_values", "wait",
]  # fmt: skip
