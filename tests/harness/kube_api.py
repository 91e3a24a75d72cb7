"""A small client of the Kubernetes API. Starting kubectl for every look would be most of a test's time."""

import http.client
import json
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from harness import kstatus
from harness.objects import Json, condition
from harness.process import wait

JSON = "application/json"
MERGE = "application/merge-patch+json"


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class KubeApi:
    """Methods take a namespace, which cluster-scoped kinds ignore, and an object.

    Only apiVersion, kind and name are needed to find an object, so the manifest that made it will do.
    """

    def __init__(self, port: int, authority: Path, token: str) -> None:
        self.port, self.authority, self.token = port, authority, token
        self._resources: dict[tuple[str, str], Json] = {}

    def connect(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.authority)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The API server's own certificates have no key identifiers.
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=90)

    def headers(self, content_type: str = JSON) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}

    def request(self, method: str, path: str, body: object = None, content_type: str = JSON) -> Any:
        """Returns the reply, decoded if it is JSON, or raises ApiError."""
        with closing(self.connect()) as connection:
            return self.send(connection, method, path, body, content_type)

    def send(self, over: http.client.HTTPConnection, method: str, path: str, body: object, content_type: str) -> Any:
        """Like `request`, over a connection that stays open."""
        encoded = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        over.request(method, path, encoded, self.headers(content_type))
        reply = over.getresponse()
        text = reply.read().decode()
        if reply.status >= 400:
            raise ApiError(reply.status, text)
        return json.loads(text) if "json" in reply.getheader("Content-Type", "") else text

    def _find(self, path: str) -> Any:
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def _collection(self, namespace: str | None, api_version: str, kind: str) -> str:
        """The path of a kind's objects. Waits for the kind to be served, as CRDs appear while tests run."""
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"

        def discover() -> Json | None:
            served = (self._find(root) or {}).get("resources", [])
            return next((r for r in served if r["kind"] == kind and "/" not in r["name"]), None)

        if (api_version, kind) not in self._resources:
            self._resources[api_version, kind] = wait(f"{api_version} {kind} to be served", discover)
        resource = self._resources[api_version, kind]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}"

    def path(self, namespace: str | None, item: Json) -> str:
        return f"{self._collection(namespace, item['apiVersion'], item['kind'])}/{item['metadata']['name']}"

    def get(self, namespace: str | None, item: Json) -> Json:
        """The stored object, or {} if there is none."""
        return self._find(self.path(namespace, item)) or {}

    def items(self, namespace: str | None, api_version: str, kind: str) -> list[Json]:
        """The objects of a kind; with no namespace, those of all."""
        found = self.request("GET", self._collection(namespace, api_version, kind))["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in found]

    def apply(self, namespace: str | None, *items: Json) -> None:
        """Server-side apply."""
        for item in items:
            path = f"{self.path(namespace, item)}?fieldManager=tests&force=true"
            self.request("PATCH", path, item, "application/apply-patch+yaml")

    def create_all(self, namespace: str | None, items: list[Json]) -> None:
        with closing(self.connect()) as connection:
            for item in items:
                self.send(connection, "POST", self._collection(namespace, item["apiVersion"], item["kind"]), item, JSON)

    def patch(self, namespace: str | None, item: Json, changes: Json) -> None:
        """A JSON merge patch."""
        self.request("PATCH", self.path(namespace, item), changes, MERGE)

    def annotate(self, namespace: str | None, item: Json, key: str, value: str | None) -> None:
        self.patch(namespace, item, {"metadata": {"annotations": {key: value}}})

    def delete(self, namespace: str | None, item: Json, *, wait: bool = True) -> None:
        self.request("DELETE", self.path(namespace, item))
        if wait:
            self.gone(namespace, item)

    def gone(self, namespace: str | None, item: Json) -> None:
        self.until(namespace, item, "be gone", lambda found: not found)

    def until(self, namespace: str | None, item: Json, what: str, test: Callable[[Json], object]) -> Json:
        """Waits until the stored object passes the test, and returns it. A missing key counts as not yet."""
        found: Json = {}

        def passes() -> bool:
            nonlocal found
            found = self.get(namespace, item)
            with suppress(KeyError):
                return bool(test(found))
            return False

        try:
            wait(f"{item['kind']}/{item['metadata']['name']} to {what}", passes)
        except AssertionError as error:
            raise AssertionError(f"{error}: {json.dumps(found.get('status', found), indent=1)}") from None
        return found

    def settled(self, namespace: str | None, item: Json, reason: str = "UpToDate") -> Json:
        """Waits until the current generation has this Synced reason, and returns the object. kstatus must agree."""

        def test(found: Json) -> bool:
            current = found["status"]["observedGeneration"] == found["metadata"]["generation"]
            return bool(current and condition(found["status"], "Synced")[1] == reason)

        found = self.until(namespace, item, f"be {reason}", test)
        kstatus.check(found)
        return found

    def install(self, provider: Json, *kinds: str) -> None:
        """Applies a Provider, and waits until these kinds of it are served."""
        self.apply(None, provider)
        for kind in kinds:
            self._collection(None, f"{provider['metadata']['name']}.tfbridge.dev/v1alpha1", kind)
