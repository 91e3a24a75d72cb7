"""Child processes and scratch folders that never outlive the tests."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def wait(what: str, probe: Callable[[], T | None], seconds: float = 90) -> T:
    """Polls until the probe returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.1)
    return value


def children(pid: int, named: str = "") -> list[int]:
    """Its child processes that have `named` in their command line."""
    found: list[int] = []
    # The process, or any of its threads, may end meanwhile.
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (thread / "children").read_text(encoding="ascii").split())
    return [child for child in found if not named or named in _command_line(child)]


def _command_line(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(encoding="utf-8")
    return ""


def _die_with_parent() -> None:
    _prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def run(*command: object, check: bool = True, input: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. With `check`, a failure raises and shows the output."""
    words = [str(word) for word in command]
    options = {"timeout": 300, "preexec_fn": _die_with_parent, **options}
    result = subprocess.run(words, input=input, capture_output=True, encoding="utf-8", **options)
    if check and result.returncode != 0:
        raise AssertionError(f"{' '.join(words)} exited {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


class Process(subprocess.Popen[bytes]):
    """A background process that appends its output to `log`. Start it from the main thread: it dies with its thread."""

    def __init__(self, *command: object, log: Path, **options: Any) -> None:
        self.log = log
        with log.open("ab") as out:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out, **options}
            words = [str(word) for word in command]
            super().__init__(words, start_new_session=True, preexec_fn=_die_with_parent, **options)

    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def until(self, what: str, probe: Callable[[], T | None], seconds: float = 90) -> T:
        """Like `wait`, but gives up as soon as this process exits."""

        def while_running() -> T | None:
            value = probe()
            if not value and self.poll() is not None:
                raise AssertionError(f"exited {self.returncode}")
            return value

        try:
            return wait(what, while_running, seconds)
        except AssertionError as error:
            raise AssertionError(f"{self.log.stem}: {error}\n{self.output()[-4000:]}") from None

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        """Signals this process alone, and returns its exit status."""
        self.send_signal(how)
        return self.wait(timeout=90)

    def close(self) -> None:
        """Kills the process with its group."""
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Scratch:
    """A folder whose path is short enough for unix sockets, and the processes started in it. `close` removes both."""

    logs: ClassVar[set[Path]] = set()
    """The logs of every open Scratch, for failure reports."""

    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tfb-", dir="/tmp")))

    def spawn(self, name: str, *command: object, **options: Any) -> Process:
        """Starts a process that logs to NAME.log in the folder."""
        process = Process(*command, log=self.folder / f"{name}.log", **{"cwd": self.folder, **options})
        self.cleanup.callback(process.close)
        self.cleanup.callback(Scratch.logs.discard, process.log)
        Scratch.logs.add(process.log)
        return process

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def open(self) -> None:
        """Starts what entering the context should start."""

    def close(self) -> None:
        self.cleanup.close()

    def __enter__(self) -> Self:
        try:
            self.open()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
