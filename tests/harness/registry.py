"""A provider registry on loopback, over HTTPS with a certificate of its own."""

import hashlib
import io
import ipaddress
import json
import platform
import socket
import ssl
import struct
import threading
import zipfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.objects import Json
from harness.openpgp import Key
from harness.process import Scratch

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PLATFORM = f"linux_{ARCH}"
DEFAULT_HOST = "registry.opentofu.org"
OTHER_SUM = "ab" * 32
RESET = 0
"""In place of a status: the connection is reset."""


def archive(files: dict[str | zipfile.ZipInfo, bytes], compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        for name, content in files.items():
            packed.writestr(zipfile.ZipInfo(name) if isinstance(name, str) else name, content, compression)
    return buffer.getvalue()


def _certificate() -> tuple[str, str]:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test registry")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName(DEFAULT_HOST)])
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), private.decode()


class Registry(Scratch):
    """Serves `pages` by path: bytes, a JSON object, or a string to redirect to. `env` lets a client trust it."""

    def open(self) -> None:
        self.key = Key()
        self.pages: dict[str, bytes | Json | str] = {"/.well-known/terraform.json": {"providers.v1": "/v1/providers/"}}
        self.requests: list[tuple[str, str | None]] = []
        """The path and the Authorization header of each."""
        self.breaks: dict[str, int] = {}
        """How many more times the body of a path breaks off halfway."""
        self.faults: dict[str, list[int]] = {}
        """The statuses that a path answers with before it works."""
        self.retry_after: str | None = None
        self._versions: dict[str, list[Json]] = {}
        certificate, key = map(self.write, ("certificate.pem", "key.pem"), _certificate())
        self.env = {"SSL_CERT_FILE": str(certificate), "TFBRIDGE_OFFLINE": "0"}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with suppress(OSError):
                    registry._answer(self)

            def log_message(self, *_: object) -> None:
                pass

        class Proxy(BaseHTTPRequestHandler):
            def do_CONNECT(self) -> None:
                self.send_response(200)
                self.end_headers()
                with suppress(OSError), context.wrap_socket(self.connection.dup(), server_side=True) as tunnel:
                    Handler(tunnel, self.client_address, self.server)

        server, proxy = (ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in (Handler, Proxy))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        self.host = f"127.0.0.1:{server.server_port}"
        self.as_default = dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://127.0.0.1:{proxy.server_port}")
        """With these variables too, it stands in for OpenTofu's registry. The proxy forwards nothing."""
        self._serve(server)
        self._serve(proxy)

    def _serve(self, server: ThreadingHTTPServer) -> None:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.cleanup.callback(server.server_close)
        self.cleanup.callback(server.shutdown)

    def _answer(self, request: BaseHTTPRequestHandler) -> None:
        path = request.path.partition("?")[0]
        self.requests.append((path, request.headers["Authorization"]))
        if self.faults.get(path):
            return self._fail(request, self.faults[path].pop(0))
        page = self.pages.get(path)
        body = page if isinstance(page, bytes) else json.dumps(page).encode()
        request.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
        if isinstance(page, str):
            request.send_header("Location", page)
        request.send_header("Content-Type", "application/json")
        request.send_header("Content-Length", str(len(body)))
        request.end_headers()
        if self.breaks.get(path):
            self.breaks[path] -= 1
            body = body[: len(body) // 2]
        request.wfile.write(body)

    def _fail(self, request: BaseHTTPRequestHandler, status: int) -> None:
        if status == RESET:
            request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            request.connection.close()
            return
        request.send_response(status)
        if self.retry_after:
            request.send_header("Retry-After", self.retry_after)
        request.send_header("Content-Length", "0")
        request.end_headers()

    def hits(self, part: str) -> int:
        return sum(part in path for path, _ in self.requests)

    def publish(self, source: str, version: str, content: bytes, signer: Key | None = None, spelled: str = "") -> Json:
        """Adds a release of NAMESPACE/NAME, and returns the document about its package, which may be changed.

        `spelled` is the version as the names of the files have it.
        """
        stem = f"terraform-provider-{source.split('/')[1]}_{spelled or version}"
        file, digest, folder = f"{stem}_{PLATFORM}.zip", hashlib.sha256(content).hexdigest(), f"/{source}/{version}"
        sums = f"{OTHER_SUM}  {stem}_darwin_arm64.zip\n{digest}  {file}\n".encode()
        package = {
            "protocols": ["5.0"],
            "os": "linux",
            "arch": ARCH,
            "filename": file,
            "download_url": f"{folder}/latest?grant=hunter2",
            "shasums_url": f"https://{self.host}{folder}/sums",
            "shasums_signature_url": f"{folder}/sums.sig",
            "shasum": digest,
            "signing_keys": {
                "gpg_public_keys": [{"key_id": self.key.fingerprint[-16:], "ascii_armor": self.key.armored()}]
            },
        }
        versions = self._versions.setdefault(source, [])
        versions.append({"version": version, "protocols": ["5.0"], "platforms": [{"os": "linux", "arch": ARCH}]})
        self.pages |= {
            f"/v1/providers/{source}/versions": {"versions": versions},
            f"/v1/providers/{source}/{version}/download/linux/{ARCH}": package,
            f"{folder}/latest": f"{folder}/package.zip",
            f"{folder}/package.zip": content,
            f"{folder}/sums": sums,
            f"{folder}/sums.sig": (signer or self.key).sign(sums),
        }
        return package
