"""The scenarios of providers/scenarios/."""

import json

import pytest

from harness import ROOT
from harness.scenarios import BACKENDS, run_scenarios


def test_every_file_of_scenarios_is_run():
    assert {path.stem for path in (ROOT / "providers/scenarios").iterdir()} == set(BACKENDS)


@pytest.mark.parametrize("provider", BACKENDS)
def test_the_scenarios_pass(binary, request, provider):
    report = run_scenarios(provider, request.getfixturevalue)
    failed = [scenario for scenario in report["scenarios"] if not scenario["passed"]]
    assert not failed, json.dumps(failed, indent=1)
    assert report["summary"]["passed"] >= 2
