"""How kstatus, which Flux, kpt and Helm wait with, reads an object of a kind that it has no rule for.

The order is that of `Compute` in kubernetes-sigs/cli-utils, pkg/kstatus/status, at commit 5895ad6.
"""

import re

from harness.lab import ROOT
from harness.objects import Json, condition

_PAGE = (ROOT / "docs/reference/status.md").read_text(encoding="utf-8")
_TABLE = _PAGE.partition("\n### Synced\n")[2].partition("\n#")[0]
DOCUMENTED: dict[str, str] = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", _TABLE, re.M))
"""What the docs say that kstatus makes of each Synced reason."""


def verdict(item: Json) -> str:
    metadata, status = item["metadata"], item.get("status", {})
    if metadata.get("deletionTimestamp"):
        return "Terminating"
    if status.get("observedGeneration", metadata["generation"]) != metadata["generation"]:
        return "InProgress"
    for entry in status.get("conditions", []):
        if entry["status"] == "True" and entry["type"] in ("Reconciling", "Stalled"):
            return "InProgress" if entry["type"] == "Reconciling" else "Failed"
    return "InProgress" if condition(status, "Ready")[0] in ("False", "Unknown") else "Current"


def check(item: Json) -> None:
    """Holds an object whose generation is observed to the docs."""
    (is_ready, readiness), (_, reason) = condition(item["status"], "Ready"), condition(item["status"], "Synced")
    if reason == "Paused" or readiness == "Failing":
        expected = "Current" if is_ready == "True" else "InProgress"
    else:
        expected = DOCUMENTED[str(reason)]
    assert verdict(item) in (expected, "Terminating"), f"kstatus says {verdict(item)} of {item['status']}"
