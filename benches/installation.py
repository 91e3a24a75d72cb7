"""A controller and its sidecar on a real API server, with what the scale run measures of them."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from usage import Split, children, children_cpu_seconds, command_line, cpu_seconds, megabytes
from work import STRING

from harness import Bridge, ControlPlane, Scratch, condition, free_port, provider
from harness.metrics import scrape
from harness.objects import Json

NAMESPACE = "default"
WRITE = re.compile(r'apiserver_request_total\{.*,resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)')
# Scraping costs the controller CPU, which counts against it.
POLL_SECONDS = 0.5
PROBE = STRING.manifest("probe", lifecycle={"replace": "Auto"})


class Reading(NamedTuple):
    time: float
    checks: float
    cpu: Split
    writes: Counter[str]


class Installation(Scratch):
    """The flags are the defaults, but for the rate: a sweep is to go as fast as the machine can."""

    def open(self) -> None:
        self.plane = self.cleanup.enter_context(ControlPlane())
        self.bridge = self.cleanup.enter_context(Bridge(self.plane))
        self.port = free_port()
        self.flags = "--http-listen", f"127.0.0.1:{self.port}"
        self.bridge.start_sidecar("--provider-rate", 0)
        self.bridge.start_controller(*self.flags)
        self.plane.install(provider("random", resources=[STRING.type_name]), STRING.kind)
        self.plane.apply(NAMESPACE, PROBE)
        self.plane.settled(NAMESPACE, PROBE)

    def restart(self) -> None:
        """Kills both."""
        self.bridge.controller.stop()
        self.bridge.restart_sidecar("--provider-rate", 0)
        self.bridge.start_controller(*self.flags)

    def metric(self, name: str, label: str = "") -> float:
        return sum(value for series, value in scrape(self.port).items() if series.startswith(name) and label in series)

    def checks(self) -> float:
        return self.metric("tfbridge_reconciles_total", '"done"')

    def until(self, what: str, holds: Callable[[], bool], seconds: float = 3600) -> None:
        deadline = time.monotonic() + seconds
        while not holds():
            if time.monotonic() > deadline or self.bridge.controller.poll() is not None:
                raise RuntimeError(f"gave up waiting for {what}:\n{self.bridge.output()[-4000:]}")
            time.sleep(POLL_SECONDS)

    def writes(self) -> Counter[str]:
        """By resource. Leases are left out: they are renewed whatever the controller does, and the API server has its own."""
        counts: Counter[str] = Counter()
        for resource, count in WRITE.findall(self.plane.request("GET", "/metrics")):
            counts[resource] += int(float(count))
        del counts["leases"]
        return counts

    def read(self) -> Reading:
        writes, checks, sidecar = self.writes(), self.checks(), self.bridge.sidecar.pid
        own = cpu_seconds(sidecar) + cpu_seconds(self.bridge.controller.pid)
        return Reading(time.monotonic(), checks, Split(own, children_cpu_seconds(sidecar)), writes)

    def peak_megabytes(self) -> tuple[float, float]:
        """Of the controller and of the sidecar."""
        return megabytes(self.bridge.controller.pid), megabytes(self.bridge.sidecar.pid)

    def provider_megabytes(self, name: str) -> float:
        """Of all its processes: one that is being replaced overlaps with its successor."""
        pids = [pid for pid in children(self.bridge.sidecar.pid) if f"terraform-provider-{name}" in command_line(pid)]
        return sum(megabytes(pid, "VmRSS") for pid in pids)

    def edit(self) -> float:
        """Has the probe replaced, and returns the seconds from the edit until a watch shows it up to date."""
        collection = self.plane.path(NAMESPACE, PROBE).rpartition("/")[0]
        with closing(self.plane.connect()) as watcher, closing(self.plane.connect()) as editor:
            selector = "watch=1&resourceVersion=0&fieldSelector=metadata.name%3Dprobe"
            watcher.request("GET", f"{collection}?{selector}", headers=self.plane.headers())
            events = map(json.loads, watcher.getresponse())
            next(events)
            editor.connect()
            started = time.perf_counter()
            change = {"spec": {"forProvider": {"keepers": {"at": str(started)}}}}
            edited = self.plane.send(editor, "PATCH", f"{collection}/probe", change, "application/merge-patch+json")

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
