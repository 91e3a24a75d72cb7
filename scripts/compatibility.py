"""Checks the pinned providers, runs their scenarios beside OpenTofu, and writes the compatibility page's table."""

import json
import re
import sys

from harness import BIN, ROOT, ControlPlane, FakeGcp, Local, Moto, Postgres
from harness.network import isolate
from harness.objects import Json
from harness.scenarios import BACKENDS, run_scenarios

PAGE = ROOT / "docs/reference/compatibility.md"
HEADINGS = (
    "Provider", "Protocol", "Types that pass", "Importable", "Import format known",
    "Scenarios that pass", "Verdicts as OpenTofu's", "Types in scenarios", "Scenarios ran against",
)  # fmt: skip


def check(provider: str, plane: ControlPlane) -> Json:
    with Local() as local:
        cluster = "--cluster", "--kubeconfig", plane.kubeconfig
        result = local.call("compat", "check", provider, *cluster, "-o", "json", timeout=3000)
    if not result.stdout:
        sys.exit(result.stderr)
    report: Json = json.loads(result.stdout)
    return report


def cells(provider: str, checked: Json, ran: Json) -> list[str]:
    types, scenarios = checked["summary"], ran["summary"]
    judged = [step["tofu"]["agrees"] for it in ran["scenarios"] for step in it["steps"] if "tofu" in step]
    exercised = {name for scenario in ran["scenarios"] for name in scenario["types"]}
    return [
        f"{provider} {checked['provider']['version']}",
        str(checked["provider"]["protocol"]),
        f"{types['passed']:,} of {types['types']:,}",
        f"{types['importable']:,}",
        f"{types['importFormatKnown']:,}",
        f"{scenarios['passed']} of {scenarios['scenarios']}",
        f"{sum(judged)} of {scenarios['steps']}",
        ", ".join(f"`{name.removeprefix(f'{provider}_')}`" for name in sorted(exercised)),
        BACKENDS[provider].description,
    ]


def main() -> int:
    isolate()
    rows, failures = [list(HEADINGS), ["---"] * len(HEADINGS)], []
    with ControlPlane() as plane, Moto() as moto, FakeGcp() as gcp, Postgres() as postgres:
        servers = {"plane": plane, "moto": moto, "gcp": gcp, "postgres": postgres}
        for provider in BACKENDS:
            checked = check(provider, plane)
            ran = run_scenarios(provider, servers.__getitem__, "--against", "tofu", "--tofu", BIN / "tofu")
            rows.append(cells(provider, checked, ran))
            print(" | ".join(rows[-1]), flush=True)
            failures += [it for it in (*checked["configs"], *checked["items"], *ran["scenarios"]) if not it["passed"]]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    page = re.sub(r"(?m)(^\|.*\n)+", lambda _: table, PAGE.read_text(encoding="utf-8"), count=1)
    PAGE.write_text(page, encoding="utf-8")
    for failure in failures:
        print(json.dumps(failure, indent=1), file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
