"""Loopback ports, and an environment that keeps programs on them."""

import os
import socket
from functools import cache

NO_PROXY = "127.0.0.1,localhost"
_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that the kernel gives to nobody else while this process lives.

    A socket that is bound and never listens holds it. A server with SO_REUSEADDR can still bind it, also after a restart.
    """
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    _reservations.append(held)
    return int(held.getsockname()[1])


def listening(address: int | os.PathLike[str]) -> bool:
    """Whether a loopback port or a unix socket accepts connections."""
    with socket.socket(socket.AF_INET if isinstance(address, int) else socket.AF_UNIX) as probe:
        return probe.connect_ex(("127.0.0.1", address) if isinstance(address, int) else os.fspath(address)) == 0


@cache
def _closed_socket() -> socket.socket:
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


def dead_address() -> str:
    """HOST:PORT that refuses every connection, because this process holds it and never listens."""
    return f"127.0.0.1:{_closed_socket().getsockname()[1]}"


def isolate() -> None:
    """Drops the user's cloud settings from the environment, fetches no provider, and sends all but loopback to a dead proxy."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "KUBE", "HELM_", "PG", "TF_", "TFBRIDGE_")):
            del os.environ[name]
    proxy = f"http://{dead_address()}"
    proxies = {"http_proxy": proxy, "https_proxy": proxy, "all_proxy": proxy, "no_proxy": NO_PROXY}
    os.environ.update(proxies | {name.upper(): value for name, value in proxies.items()})
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        GCE_METADATA_HOST=dead_address(),
        GOOGLE_APPLICATION_CREDENTIALS=os.devnull,
        KUBECONFIG=os.devnull,
        CHECKPOINT_DISABLE="1",
        TFBRIDGE_OFFLINE="1",
    )
