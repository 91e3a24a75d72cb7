"""Builders of Modules and their instances."""

from typing import Any

from harness.objects import Json

API_VERSION = "modules.tfbridge.dev/v1alpha1"


def module(name: str, text: str | None = None, **spec: Any) -> Json:
    """With `text` as its main.tf."""
    files = {} if text is None else {"files": {"main.tf": text} | spec.pop("files", {})}
    return {"apiVersion": "tfbridge.dev/v1alpha1", "kind": "Module", "metadata": {"name": name}, "spec": files | spec}


def instance(of: Json, variables: Json | None = None, name: str = "main", **spec: Any) -> Json:
    kind = of["spec"].get("kind") or "".join(word.capitalize() for word in of["metadata"]["name"].split("-"))
    spec = {"variables": variables or {}, **spec}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def listed(status: Json) -> dict[str, str]:
    """The action for each address of an instance's plan."""
    return {entry["address"]: entry["action"] for entry in status["plan"]["resources"]}
