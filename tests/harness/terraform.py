"""The local runner on the Terraform files in its folder, beside OpenTofu."""

import json
from typing import Any

from harness.local import Local
from harness.objects import Json
from harness.process import Scratch
from harness.tofu import Tofu


def write(files: dict[str, str], *runners: Scratch) -> None:
    for name, text in files.items():
        for runner in runners:
            path = runner.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())


def succeed(local: Local, verb: str, *flags: str) -> Json:
    consent = ["--yes"] if verb in ("apply", "destroy") else []
    result = local.call(verb, ".", "-o", "json", *consent, *flags)
    if result.returncode:
        raise AssertionError(f"{verb} exited {result.returncode}:\n{result.stderr}{result.stdout}")
    listing: Json = json.loads(result.stdout)
    return listing


def outputs(local: Local, *flags: str) -> dict[str, Any]:
    return {name: entry.get("value") for name, entry in succeed(local, "apply", *flags)["outputs"].items()}


def judged(tofu: Tofu, *flags: str) -> dict[str, Any]:
    """The outputs of OpenTofu's apply."""
    tofu.call("get")
    tofu.call("apply", "-auto-approve", *flags)
    return {name: entry["value"] for name, entry in json.loads(tofu.call("output", "-json").stdout).items()}


def planned(listing: Json) -> dict[str, str]:
    """The action for each address."""
    return {item["address"]: item["status"]["plan"]["action"] for item in listing["items"]}


def ids(state: Json) -> dict[str, str]:
    """Those of the objects in a state file, by address."""

    def address(resource: Json, instance: Json) -> str:
        key = json.dumps([instance["index_key"]]) if "index_key" in instance else ""
        return ".".join(filter(None, [resource.get("module"), resource["type"], resource["name"]])) + key

    managed = [resource for resource in state["resources"] if resource["mode"] == "managed"]
    return {address(it, instance): instance["attributes"]["id"] for it in managed for instance in it["instances"]}


def exported(local: Local, *flags: str) -> Json:
    state: Json = json.loads(local.call("state", "export", *flags).stdout)
    return state
