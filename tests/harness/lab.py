"""Where the binary under test and the pinned programs are."""

import os
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TFBRIDGE") or ROOT / "target/debug/tfbridge").resolve()
# The tests run in the lab's own Python environment.
LAB = Path(sys.prefix).parent
BIN = LAB / "env/bin"
PLUGINS = (LAB / "env/plugins",)
OLD_PLUGINS = (LAB / "old/plugins", LAB / "old/bin")
# Provider schemas, shared by the tests of one checkout.
CACHE = ROOT / ".lab/cache"

PINS = tomllib.loads((ROOT / "providers/pins.toml").read_text(encoding="utf-8"))
VERSIONS: dict[str, str] = {
    name.removeprefix("terraform-provider-"): version for name, version in PINS["conda"]["env"].items()
}


def plugin_flags(folders: Iterable[Path] = PLUGINS) -> list[str]:
    return [word for folder in folders for word in ("--plugin-dir", str(folder))]


def provider_binary(name: str, version: str | None = None) -> Path:
    pattern = f"terraform-provider-{name}_v{version or VERSIONS[name]}*"
    [found] = [path for folder in (*PLUGINS, *OLD_PLUGINS) for path in folder.rglob(pattern)]
    return found
