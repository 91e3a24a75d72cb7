"""The engine's command line."""

from typing import Any

from harness.process import run


def docker(*words: object, **options: Any) -> str:
    # A hook between fork and exec is not safe among threads.
    return run("docker", *words, preexec_fn=None, **options).stdout.strip()
