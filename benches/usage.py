"""The CPU time and memory of a host process and of the providers that it starts. Linux only."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from harness.process import children

MB = 1e6


class Split(NamedTuple):
    host: float
    providers: float


def cpu_seconds(pid: int) -> float:
    """Of all its threads and none of its children. /proc has only hundredths, so this asks the process's own clock."""
    return time.clock_gettime(~pid << 3 | 2)


def children_cpu_seconds(pid: int) -> float:
    """Of the running children and of those that have ended."""
    while True:
        before = children(pid)
        fields = Path(f"/proc/{pid}/stat").read_text(encoding="ascii").rpartition(") ")[2].split()
        ended = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        with suppress(OSError):
            running = sum(map(cpu_seconds, before))
            if children(pid) == before:
                return ended + running


def megabytes(pid: int, field: str = "VmHWM") -> float:
    """The peak of its resident memory, or with VmRSS the present. Zero once it has ended."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / MB
    return 0


def _start(command: Sequence[object], **options: Any) -> subprocess.Popen[bytes]:
    return subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, **options)


def timed(command: Sequence[object], **options: Any) -> tuple[float, Split]:
    """Runs a command that must succeed, and returns its wall time and its CPU time."""
    started = time.perf_counter()
    with TemporaryFile("w+", encoding="utf-8") as said, _start(command, stderr=said, **options) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall, own = time.perf_counter() - started, cpu_seconds(process.pid)
        _, status, with_children = os.wait4(process.pid, 0)
        if status != 0:
            said.seek(0)
            raise RuntimeError(f"{command} exited {os.waitstatus_to_exitcode(status)}:\n{said.read()}")
    return wall, Split(own, max(0, with_children.ru_utime + with_children.ru_stime - own))


def peak_memory(command: Sequence[object], **options: Any) -> Split:
    """Runs a command and samples it, which takes CPU: so not in a timed run. Of the providers it gives the largest."""
    peak = Split(0, 0)
    with _start(command, **options) as process:
        while process.poll() is None:
            providers = max(map(megabytes, children(process.pid)), default=0)
            peak = Split(max(peak.host, megabytes(process.pid)), max(peak.providers, providers))
            time.sleep(0.0005)
    return peak
