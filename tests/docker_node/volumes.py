"""The contents and the modes that a kubelet gives a pod's volumes."""

import base64
from pathlib import Path

from harness.kube import ControlPlane
from harness.objects import Json

TOKEN_MODE = 0o600
FILE_MODE = 0o644


def field(pod: Json, reference: Json) -> str:
    section, name = reference["fieldRef"]["fieldPath"].split(".")
    return str(pod[section][name])


def _files(plane: ControlPlane, pod: Json, source: Json) -> dict[str, bytes]:
    [(kind, spec)] = source.items()
    metadata = pod["metadata"]
    namespace = f"/api/v1/namespaces/{metadata['namespace']}"
    match kind:
        case "serviceAccountToken":
            bound = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
            request = {"spec": {"expirationSeconds": spec["expirationSeconds"], "boundObjectRef": bound}}
            path = f"{namespace}/serviceaccounts/{pod['spec']['serviceAccountName']}/token"
            return {spec["path"]: plane.request("POST", path, request)["status"]["token"].encode()}
        case "downwardAPI":
            return {item["path"]: field(pod, item).encode() for item in spec["items"]}
        case "configMap":
            data = plane.request("GET", f"{namespace}/configmaps/{spec['name']}")["data"]
            return {item["path"]: data[item["key"]].encode() for item in spec["items"]}
        case "secret":
            data = plane.request("GET", f"{namespace}/secrets/{spec['secretName']}")["data"]
            return {item["path"]: base64.b64decode(data[item["key"]]) for item in spec["items"]}
    raise NotImplementedError(f"a volume of the kind {kind}")


def fill(plane: ControlPlane, pod: Json, source: Json, folder: Path) -> None:
    """Makes the folder of an emptyDir, a Secret, a ConfigMap or a projection. Its owners are yet to be set."""
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    if source == {"emptyDir": {}}:
        return
    for part in source["projected"]["sources"] if "projected" in source else [source]:
        for name, content in _files(plane, pod, part).items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(TOKEN_MODE if "serviceAccountToken" in part else FILE_MODE)


def ownership(pod: Json, folder: str) -> str:
    """The shell command that hands the volumes in a folder to root, and shares them with the pod's fsGroup."""
    group = pod["spec"]["securityContext"].get("fsGroup")
    if group is None:
        return f"chown -R 0:0 {folder}"
    return f"chown -R 0:{group} {folder} && chmod -R g+r {folder} && chmod g+s {folder}/*"
