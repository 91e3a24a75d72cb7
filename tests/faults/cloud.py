"""A loopback proxy in front of the AWS mock, which can hold, lose and refuse the calls about one object."""

import http.client
import re
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

# The name of a subject, in a role's name or a VPC's tag.
OWNER = re.compile(r"subject-\d+")
VPC_ID = re.compile(r"vpc-[0-9a-f]{8,}")
Reply = tuple[int, bytes]


class Answer(Enum):
    """What the caller gets. A refusal is its HTTP status with the error codes of EC2 and of IAM."""

    REAL = "real"
    NONE = "none"
    FAILED = 500, "InternalError", "ServiceFailure"
    BAD_GATEWAY = 502, "BadGateway", "BadGateway"
    GATEWAY_TIMEOUT = 504, "GatewayTimeout", "GatewayTimeout"
    THROTTLED = 400, "RequestLimitExceeded", "Throttling"
    EXPIRED = 400, "RequestExpired", "ExpiredToken"
    UNAUTHENTICATED = 401, "AuthFailure", "InvalidClientTokenId"
    DENIED = 403, "UnauthorizedOperation", "AccessDenied"

    def refusal(self, authorization: str) -> Reply | None:
        if isinstance(self.value, str):
            return None
        status, ec2, iam = self.value
        if "/ec2/" in authorization:
            return status, f"<Response><Errors><Error><Code>{ec2}</Code></Error></Errors></Response>".encode()
        return status, f"<ErrorResponse><Error><Code>{iam}</Code></Error></ErrorResponse>".encode()


@dataclass(frozen=True)
class Point:
    """The call `action`, or the `lag`th call about the same object after it."""

    action: str
    lag: int = 0
    forwarded: bool = True
    """Whether the cloud has carried the call out when it is held."""

    def __str__(self) -> str:
        return f"{'after' if self.forwarded else 'before'} {self.action}{f'+{self.lag}' if self.lag else ''}"


@dataclass
class Trap:
    """Holds one call until it is released."""

    point: Point
    sprung: threading.Event = field(default_factory=threading.Event)
    _released: threading.Event = field(default_factory=threading.Event)
    _answer: Answer = Answer.REAL
    _calls: int = 0

    def catches(self, action: str) -> bool:
        if self._calls or action == self.point.action:
            self._calls += 1
        return self._calls == self.point.lag + 1

    def hold(self) -> Answer:
        self.sprung.set()
        self._released.wait()
        return self._answer

    def release(self, answer: Answer = Answer.REAL) -> None:
        """With any answer but the real one, a call that was not yet forwarded never is."""
        self._answer = answer
        self._released.set()


class Cloud(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refused_keys: dict[str, Answer] = {}
        """Access keys whose every call is refused."""
        self.calls: list[tuple[str, str]] = []
        """The owner and action of each call received."""
        self.mock_lock = threading.Lock()
        """The mock cannot list objects while another thread changes them."""
        self._target_port = target_port
        self._traps: dict[str, Trap] = {}
        self._vpc_owners: dict[str, str] = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        for trap in self._traps.values():
            trap.release(Answer.NONE)
        self.shutdown()
        self.server_close()

    def trap(self, owner: str, point: Point) -> Trap:
        self._traps[owner] = Trap(point)
        return self._traps[owner]

    def answer(self, body: str, headers: dict[str, str]) -> Reply | None:
        owner, action = self._owner(body), parse_qs(body).get("Action", [""])[0]
        self.calls.append((owner, action))
        authorization = headers.get("Authorization", "")
        for key, answer in self.refused_keys.copy().items():
            if f"Credential={key}/" in authorization:
                return answer.refusal(authorization)
        trap = self._traps.get(owner)
        if not trap or not trap.catches(action):
            return self._forward(owner, body, headers)
        reply = self._forward(owner, body, headers) if trap.point.forwarded else None
        answer = trap.hold()
        if answer is Answer.REAL:
            return reply or self._forward(owner, body, headers)
        return answer.refusal(authorization)

    def _owner(self, body: str) -> str:
        if found := OWNER.search(body):
            return found[0]
        return self._vpc_owners.get(found[0], "") if (found := VPC_ID.search(body)) else ""

    def _forward(self, owner: str, body: str, headers: dict[str, str]) -> Reply:
        with self.mock_lock, closing(http.client.HTTPConnection("127.0.0.1", self._target_port)) as connection:
            connection.request("POST", "/", body, headers)
            response = connection.getresponse()
            content = response.read()
        if "Action=CreateVpc&" in body and (made := VPC_ID.search(content.decode())):
            self._vpc_owners[made[0]] = owner
        return response.status, content


class _Handler(BaseHTTPRequestHandler):
    """EC2 and IAM take every call as a form posted to the root."""

    server: Cloud
    # One piece for each reply, as with the mock itself.
    wbufsize = 1 << 16

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if reply := self.server.answer(body, dict(self.headers)):
            status, content = reply
            # The caller may have been killed meanwhile.
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "text/xml")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)
                self.wfile.flush()

    def log_message(self, format: str, *args: object) -> None:
        pass
