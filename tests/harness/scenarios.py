"""Runs the scenarios of providers/scenarios/, each provider against the server that suits it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from harness.lab import OLD_PLUGINS, PLUGINS, ROOT
from harness.local import Local
from harness.objects import Json


class Backend(NamedTuple):
    description: str
    server: str | None = None
    """The fixture whose `provider_config()` points the provider at it."""


NO_SERVICE = Backend("Needs no service")
BACKENDS = {
    "aws": Backend("**A mock**, moto", "moto"),
    "google": Backend("**A mock**, our own", "gcp"),
    "kubernetes": Backend("A real API server", "plane"),
    "local": Backend("Real files"),
    "postgresql": Backend("A real server", "postgres"),
    "random": NO_SERVICE,
    "time": NO_SERVICE,
    "tls": NO_SERVICE,
}


def run_scenarios(provider: str, find_server: Callable[[str], Any], *flags: object) -> Json:
    """Returns the JSON report."""
    server = BACKENDS[provider].server
    with Local([*PLUGINS, *OLD_PLUGINS]) as local:
        config = ["--config", local.stack([find_server(server).provider_config()])] if server else []
        scenarios = ROOT / f"providers/scenarios/{provider}.yaml"
        result = local.call("compat", "run", scenarios, *config, "-o", "json", *flags, timeout=3000)
    if not result.stdout:
        raise AssertionError(f"compat run exited {result.returncode}:\n{result.stderr}")
    report: Json = json.loads(result.stdout)
    return report
