"""A create that lasts until the test lets it go, so that no test has to act before a sleep runs out."""

import os
import select
from pathlib import Path

from harness.objects import manifest
from harness.process import wait

MORE_THAN_A_PIPE_HOLDS = "x" * 100_000


class HeldCreate:
    """A `local_file` named "held" whose path is a pipe, so the provider blocks while it writes the content.

    Apply `item` in any way, call `wait_until_held`, do what must happen during the create, and call `finish`.
    The provider ignores a request to cancel it. To test cancelling, use a `time_sleep` that never ends.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.item = manifest("local", "File", "held", {"filename": str(path), "content": MORE_THAN_A_PIPE_HOLDS})
        os.mkfifo(path)
        self._pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def wait_until_held(self) -> None:
        """Returns once the provider is inside the create."""
        wait("the provider to write", lambda: select.select([self._pipe], [], [], 0)[0])
        # The provider keeps the pipe open. Later reads must find the file that it believes it wrote.
        self.path.unlink()
        self.path.write_text(MORE_THAN_A_PIPE_HOLDS, encoding="utf-8")

    def finish(self) -> None:
        """Lets the create succeed."""
        os.set_blocking(self._pipe, True)
        with os.fdopen(self._pipe, "rb") as pipe:
            pipe.read()
