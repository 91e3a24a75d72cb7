"""A way to the API server that lets a test act between a client's read and its write."""

import json
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.kube import ControlPlane


@dataclass
class Call:
    method: str
    path: str
    body: bytes
    status: int | None = None
    """The API server's answer, once it has come."""


class Gateway(ThreadingHTTPServer):
    """Forwards every request of a client that uses `kubeconfig`, and notes its `writes`."""

    request_queue_size = 128

    def __init__(self, plane: ControlPlane) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.plane = plane
        self.writes: list[Call] = []
        self._rivals: dict[str, Callable[[Call], object]] = {}
        config = json.loads(plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig = plane.write(f"gateway-{self.server_port}", json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def before(self, request: str, rival: Callable[[Call], object]) -> None:
        """Runs `rival` just before the next call whose "METHOD PATH" starts with `request` is forwarded."""
        self._rivals[request] = rival

    def note(self, call: Call) -> None:
        if call.method != "GET":
            self.writes.append(call)
        for request in list(self._rivals):
            if f"{call.method} {call.path}".startswith(request):
                self._rivals.pop(request)(call)


class _Handler(BaseHTTPRequestHandler):
    """A reply ends with its connection, so a watch passes through like any other."""

    server: Gateway

    def forward(self) -> None:
        call = Call(self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.note(call)
        plane = self.server.plane
        headers = plane.headers() | {
            name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers
        }
        with closing(plane.connect()) as connection, suppress(OSError, HTTPException):
            connection.request(call.method, call.path, call.body, headers)
            reply = connection.getresponse()
            call.status = reply.status
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.getheader("Content-Type", ""))
            self.end_headers()
            while data := reply.read1():
                self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, format: str, *args: object) -> None:
        pass
