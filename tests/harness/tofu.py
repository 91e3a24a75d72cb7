"""OpenTofu, the judge of what a plan should be."""

import json
import os
from subprocess import CompletedProcess
from typing import Any

from harness.lab import BIN, provider_binary
from harness.objects import Json
from harness.process import Scratch, run

PROVIDERS = ("aws", "google", "kubernetes", "local", "null", "postgresql", "random", "time", "tls")


class Tofu(Scratch):
    """Runs tofu in a scratch folder. Keywords choose other provider versions, as in Tofu(google="3.90.0").

    Providers are development overrides: no `init` is needed, and nothing hashes or copies their binaries.
    """

    def __init__(self, **versions: str) -> None:
        super().__init__()
        overrides = ""
        for name in PROVIDERS:
            binary = provider_binary(name, versions.get(name))
            folder = self.folder / ".providers" / name
            folder.mkdir(parents=True)
            (folder / binary.name).symlink_to(binary)
            for host in ("registry.opentofu.org", "registry.terraform.io"):
                overrides += f'    "{host}/hashicorp/{name}" = "{folder}"\n'
        config = self.write(".tofurc", f"provider_installation {{\n  dev_overrides {{\n{overrides}  }}\n}}\n")
        self.env = {"TF_CLI_CONFIG_FILE": str(config), "TF_INPUT": "0", "TF_CLI_ARGS": "-no-color"}

    def call(self, *words: object, check: bool = True, **options: Any) -> CompletedProcess[str]:
        return run(BIN / "tofu", *words, check=check, cwd=self.folder, env=os.environ | self.env, **options)

    def configure(self, config: str | Json) -> None:
        """Writes main.tf from text, or main.tf.json from an object."""
        if isinstance(config, str):
            self.write("main.tf", config)
        else:
            self.write("main.tf.json", json.dumps(config))

    def plan(self) -> dict[str, Json]:
        """The `change` of each resource in the JSON plan, by address."""
        self.call("plan", "-out=plan.bin")
        plan = json.loads(self.call("show", "-json", "plan.bin").stdout)
        return {entry["address"]: entry["change"] for entry in plan.get("resource_changes", [])}

    def apply(self) -> Json:
        """Applies, and returns the state file."""
        self.call("apply", "-auto-approve")
        state: Json = json.loads((self.folder / "terraform.tfstate").read_text(encoding="utf-8"))
        return state
