"""A controller and its sidecar on a real API server, with what the scale run measures of them."""

import json
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from usage import Split, children_cpu_seconds, cpu_seconds, megabytes
from work import STRING

from harness import BINARY, Bridge, ControlPlane, Scratch, condition, free_port, provider
from harness.metrics import scrape
from harness.objects import Json
from harness.process import children

NAMESPACE = "default"
# Scraping costs the controller CPU, which counts against it.
POLL_SECONDS = 0.5
# Enough that the controller never waits for objects to arrive.
CLIENTS = 10
PROBE = STRING.manifest("probe", lifecycle={"replace": "Auto"})


class Reading(NamedTuple):
    time: float
    checks: float
    cpu: Split
    reads: int
    writes: Counter[str]


def by_resource(requests: Counter[tuple[str, str]], sort: str) -> Counter[str]:
    return Counter({resource: count for (of, resource), count in requests.items() if of == sort})


class Installation(Scratch):
    """The flags are the defaults, but for the rate: a sweep is to go as fast as the machine can."""

    def __init__(self, *sidecar_flags: object, binary: Path = BINARY, has_rate: bool = False) -> None:
        super().__init__()
        self.sidecar_flags, self.binary = (*(() if has_rate else ("--provider-rate", 0)), *sidecar_flags), binary

    def open(self) -> None:
        self.plane = self.cleanup.enter_context(ControlPlane())
        self.bridge = self.cleanup.enter_context(Bridge(self.plane))
        self.port = free_port()
        self.flags = "--http-listen", f"127.0.0.1:{self.port}"
        self.bridge.binary = self.binary
        self.bridge.start_sidecar(*self.sidecar_flags)
        self.bridge.start_controller(*self.flags)
        self.plane.install(provider("random", resources=[STRING.type_name]), STRING.kind)
        self.plane.apply(NAMESPACE, PROBE)
        self.plane.settled(NAMESPACE, PROBE)

    def restart(self) -> None:
        """Kills both."""
        self.bridge.controller.stop()
        self.bridge.restart_sidecar(*self.sidecar_flags)
        self.bridge.start_controller(*self.flags)

    def work_off(self, objects: list[Json], children: int = 0) -> float:
        """Creates them while no controller runs, and returns the seconds from its start until all are up to date."""
        expected = self.up_to_date() + len(objects) + children
        self.bridge.controller.stop()
        self.plane.create_all(NAMESPACE, objects)
        started = time.monotonic()
        self.bridge.start_controller(*self.flags)
        self.until("every object", lambda: self.up_to_date() >= expected, poll=0.1)
        return time.monotonic() - started

    def roll_out(self, objects: list[Json], children: int = 0) -> float:
        """The seconds from the first create until they are up to date."""
        expected, started = self.up_to_date() + len(objects) + children, time.monotonic()
        shares = [objects[len(objects) * at // CLIENTS : len(objects) * (at + 1) // CLIENTS] for at in range(CLIENTS)]
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(lambda share: self.plane.create_all(NAMESPACE, share), shares))
        self.until("every object", lambda: self.up_to_date() >= expected)
        return time.monotonic() - started

    def metric(self, name: str, label: str = "", port: int | None = None) -> float:
        found = scrape(port or self.port).items()
        return sum(value for series, value in found if series.startswith(name) and label in series)

    def up_to_date(self) -> float:
        return self.metric("tfbridge_objects", '"UpToDate"')

    def checks(self) -> float:
        return self.metric("tfbridge_reconciles_total", '"done"')

    def until(self, what: str, holds: Callable[[], bool], poll: float = POLL_SECONDS) -> None:
        deadline = time.monotonic() + 3600
        while not holds():
            if time.monotonic() > deadline or self.bridge.controller.poll() is not None:
                raise RuntimeError(f"gave up waiting for {what}:\n{self.bridge.output()[-4000:]}")
            time.sleep(poll)

    def writes(self) -> Counter[str]:
        return by_resource(self.plane.requests(), "writes")

    def read(self) -> Reading:
        requests, checks, sidecar = self.plane.requests(), self.checks(), self.bridge.sidecar.pid
        own = cpu_seconds(sidecar) + cpu_seconds(self.bridge.controller.pid)
        cpu = Split(own, children_cpu_seconds(sidecar))
        reads, writes = (by_resource(requests, sort) for sort in ("reads", "writes"))
        return Reading(time.monotonic(), checks, cpu, reads.total(), writes)

    def peak_megabytes(self) -> tuple[float, float]:
        """Of the controller and of the sidecar."""
        return megabytes(self.bridge.controller.pid), megabytes(self.bridge.sidecar.pid)

    def provider_megabytes(self, name: str) -> float:
        """Of all its processes: one that is being replaced overlaps with its successor."""
        pids = children(self.bridge.sidecar.pid, f"terraform-provider-{name}")
        return sum(megabytes(pid, "VmRSS") for pid in pids)

    def edit(self, item: Json = PROBE, field: str = "keepers") -> float:
        """Changes a map of the object, and returns the seconds until a watch shows it up to date. The probe is replaced."""
        collection, _, name = self.plane.path(NAMESPACE, item).rpartition("/")
        with closing(self.plane.connect()) as watcher, closing(self.plane.connect()) as editor:
            selector = f"watch=1&resourceVersion=0&fieldSelector=metadata.name%3D{name}"
            watcher.request("GET", f"{collection}?{selector}", headers=self.plane.headers())
            events = map(json.loads, watcher.getresponse())
            next(events)
            editor.connect()
            started = time.perf_counter()
            change = {"spec": {"forProvider": {field: {"at": str(started)}}}}
            edited = self.plane.send(editor, "PATCH", f"{collection}/{name}", change, "application/merge-patch+json")

            def is_applied(found: Json) -> bool:
                is_current = found["status"]["observedGeneration"] == edited["metadata"]["generation"]
                return bool(is_current and condition(found["status"], "Synced")[1] == "UpToDate")

            next(event for event in events if is_applied(event["object"]))
            return time.perf_counter() - started

    def edits_while(self, goes_on: Callable[[int], bool]) -> list[float]:
        """`goes_on` is told how many edits were made so far."""
        seconds: list[float] = []
        while goes_on(len(seconds)):
            seconds.append(self.edit())
            time.sleep(0.05)
        return seconds
