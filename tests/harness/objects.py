"""Builders of manifests and readers of statuses."""

import base64
from typing import Any

from harness.lab import VERSIONS

Json = dict[str, Any]


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _object(api_version: str, kind: str, name: str, **body: Any) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def manifest(group: str, kind: str, name: str, for_provider: Json | None = None, **spec: Any) -> Json:
    """A resource of the provider `group`. Keywords go into the spec; `import_` stands for `import`."""
    spec = {"forProvider": for_provider or {}} | {key.removesuffix("_"): value for key, value in spec.items()}
    return _object(f"{group}.tfbridge.dev/v1alpha1", kind, name, spec=spec)


def provider(name: str, version: str | None = None, **spec: Any) -> Json:
    """A Provider, by default at the pinned version."""
    spec = {"source": f"hashicorp/{name}", "version": version or VERSIONS[name], **spec}
    return _object("tfbridge.dev/v1alpha1", "Provider", name, spec=spec)


def provider_config(group: str, settings: Json | None = None, name: str = "default", **spec: Any) -> Json:
    return manifest(group, "ProviderConfig", name, settings, **spec)


def secret(name: str, /, **values: str) -> Json:
    return _object("v1", "Secret", name, data={k: base64.b64encode(v.encode()).decode() for k, v in values.items()})


def secret_values(found: Json) -> dict[str, str]:
    return {key: base64.b64decode(value).decode() for key, value in found.get("data", {}).items()}


def config_map(name: str, /, **values: str) -> Json:
    return _object("v1", "ConfigMap", name, data=values)


def annotated(item: Json, key: str, value: str = "true") -> Json:
    """The object with one annotation of tfbridge's."""
    return item | {"metadata": item["metadata"] | {"annotations": {f"tfbridge.dev/{key}": value}}}


def reads(source: Json, **expressions: str) -> Json:
    """The part of a spec that reads the resource as `it`."""
    target = {"apiVersion": source["apiVersion"], "kind": source["kind"], "name": source["metadata"]["name"]}
    return {"inputs": {"it": {"resource": target}}, "expressions": expressions}


def condition(status: Json, kind: str) -> tuple[str | None, str | None]:
    """The status and reason of a condition, such as ("True", "UpToDate")."""
    for entry in status.get("conditions", []):
        if entry["type"] == kind:
            return entry["status"], entry.get("reason")
    return None, None


def errors(status: Json) -> list[Json]:
    return [problem for problem in status.get("problems", []) if problem["severity"] == "Error"]


def reason(status: Json) -> str | None:
    return condition(status, "Synced")[1]


def reasons(statuses: dict[str, Json]) -> dict[str, str | None]:
    return {name: reason(status) for name, status in statuses.items()}


def all_are(statuses: dict[str, Json], expected: str) -> bool:
    """Prints the others, which a failed test then shows."""
    for name, status in statuses.items():
        if reason(status) != expected:
            print(name, status.get("conditions"))
    return set(reasons(statuses).values()) == {expected}


def message(status: Json) -> str:
    """That of Synced."""
    return str(next(entry["message"] for entry in status["conditions"] if entry["type"] == "Synced"))
