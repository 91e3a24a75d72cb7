"""Takes every pod of a control plane, and runs each in a thread."""

import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from docker_node.docker import docker
from docker_node.pod import RELAY, TICK, Host, Pod
from harness.kube import ControlPlane
from harness.kube_api import ApiError
from harness.process import Scratch, wait

MAX_PODS = 16


class Node(Scratch):
    """`ports` are those of this machine's loopback that pods can reach, besides the API server's."""

    def __init__(self, plane: ControlPlane, sandbox_image: str, ports: list[int]) -> None:
        super().__init__()
        self.host = Host(plane, self.folder, sandbox_image, [plane.port, *ports], self._unpack)
        self.pods: dict[str, Pod] = {}
        """By uid, with those that are gone."""
        self._lives: list[Future[None]] = []
        self._threads = ThreadPoolExecutor(MAX_PODS)
        self._is_closing = False
        self._unpacked: dict[str, Path] = {}
        self._unpacking = threading.Lock()

    def open(self) -> None:
        routes = [f"{self.folder}/{port}={port}" for port in self.host.ports]
        relay = self.spawn("relay", sys.executable, RELAY, *routes)
        relay.until("the relay to listen", relay.output)
        self._watch = self._threads.submit(self._follow)
        self.cleanup.callback(self._remove_all)

    def _follow(self) -> None:
        plane = self.host.plane
        while not self._is_closing:
            listed = {item["metadata"]["uid"]: item for item in plane.items(None, "v1", "Pod")}
            for uid in listed.keys() - self.pods.keys():
                pod = self.pods[uid] = Pod(self.host, listed[uid])
                # The API server gives a grace period only to a pod that has a node.
                with suppress(ApiError):
                    binding = {"metadata": {"name": pod.name}, "target": {"name": "docker"}}
                    plane.request("POST", f"{pod.path}/binding", binding)
                self._lives.append(self._threads.submit(pod.live))
            for uid, pod in self.pods.items():
                grace = listed[uid]["metadata"].get("deletionGracePeriodSeconds") if uid in listed else 0
                if grace is not None:
                    pod.stop_within(grace)
            time.sleep(TICK)

    def _unpack(self, image: str) -> Path:
        with self._unpacking:
            if image not in self._unpacked:
                folder, name = self.folder / f"image-{len(self._unpacked)}", docker("create", image)
                docker("cp", f"{name}:/", folder)
                docker("rm", name)
                self._unpacked[image] = folder
            return self._unpacked[image]

    def _remove_all(self) -> None:
        self._is_closing = True
        self._watch.exception()
        for pod in self.pods.values():
            pod.stop_within(0)
        self._threads.shutdown()
        Scratch.logs -= {log for log in Scratch.logs if log.is_relative_to(self.folder)}
        if left := docker("ps", "--all", "--quiet", f"--filter=label=dev.tfbridge.node={self.folder.name}"):
            docker("rm", "--force", *left.split())
        self._raise_failures()

    def _raise_failures(self) -> None:
        for life in [self._watch, *self._lives]:
            if life.done():
                life.result()

    def ready(self, count: int = 1) -> list[Pod]:
        """Waits until so many pods are ready, and no other is starting. Some may still be stopping."""

        def found() -> list[Pod] | None:
            self._raise_failures()
            wanted = [pod for pod in list(self.pods.values()) if pod.deadline is None]
            return wanted if len(wanted) == count and all(pod.is_ready for pod in wanted) else None

        return wait(f"{count} pods to be ready", found, seconds=180)
