"""A real PostgreSQL server."""

import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.lab import LAB
from harness.network import free_port
from harness.objects import Json, provider_config
from harness.process import Scratch, run, wait

HOME = LAB / "postgres"


class Postgres(Scratch):
    """Listens on loopback only, and asks for passwords."""

    user = "postgres"
    password = "lab-superuser-password"

    def open(self) -> None:
        self.port = free_port()
        home, account = self._unprivileged() if os.geteuid() == 0 else (HOME, {})
        password = self.write("password", self.password)
        password.chmod(0o644)
        flags = "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync", f"--pwfile={password}"
        run(home / "bin/initdb", "-D", "data", "-U", self.user, *flags, cwd=self.folder, **account)
        listen = "-h", "127.0.0.1", "-p", self.port, "--unix_socket_directories="
        server = self.spawn("postgres", home / "bin/postgres", "-D", "data", "-F", *listen, **account)
        # Unlike a kill, this lets the server end its sessions and free its shared memory.
        self.cleanup.callback(server.stop, signal.SIGQUIT)
        ready = HOME / "bin/pg_isready", "-h", "127.0.0.1", "-p", self.port
        server.until("PostgreSQL to be ready", lambda: run(*ready, check=False).returncode == 0)

    def _unprivileged(self) -> tuple[Path, dict[str, Any]]:
        """PostgreSQL does not run as root, and `nobody` cannot read root's lab, so it gets a copy of the programs."""
        nobody = pwd.getpwnam("nobody")
        home = self.folder
        for part in ("bin", "lib", "share"):
            unused = shutil.ignore_patterns("*.a", "doc", "man", "terminfo")
            shutil.copytree(HOME / part, home / part, symlinks=True, ignore=unused)
        # conda wrote the install path into the programs. Slashes pad the new one to the same length.
        old, new = os.fsencode(HOME), os.fsencode(home)
        assert len(new) <= len(old), f"as root, the path {HOME} must be at least as long as {home}"
        for program in (home / "bin/initdb", home / "bin/postgres"):
            program.write_bytes(program.read_bytes().replace(old, new.rjust(len(old), b"/")))
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        return home, {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def sql(self, query: str, database: str = "postgres", user: str = user, password: str = password) -> str:
        """Returns the rows, one a line, with `|` between columns."""
        env = os.environ | {"PGPASSWORD": password}
        return run(*self._psql(database, user), "-c", query, env=env).stdout.strip()

    def _psql(self, database: str, user: str) -> list[object]:
        return [HOME / "bin/psql", "-XAtq", "-h", "127.0.0.1", "-p", self.port, "-U", user, "-d", database]

    @contextmanager
    def holding_role(self, name: str) -> Iterator[Callable[[], object]]:
        """Whoever creates that role hangs until the block ends, behind a transaction that is then rolled back.

        Yields a function that waits until somebody does.
        """
        env = os.environ | {"PGPASSWORD": self.password}
        session = self.spawn(f"hold-{name}", *self._psql("postgres", self.user), env=env, stdin=subprocess.PIPE)
        assert session.stdin
        with session.stdin as commands:
            commands.write(f"begin; create role \"{name}\"; select 'held';\n".encode())
            commands.flush()
            session.until("the role to be held", session.output)
            blocked = "select 1 from pg_stat_activity where wait_event = 'transactionid'"
            yield lambda: wait("a create to hang", lambda: self.sql(blocked))

    def databases(self) -> set[str]:
        return set(self.sql("select datname from pg_database").splitlines())

    def provider_config(self, name: str = "default", **overrides: Any) -> Json:
        """A ProviderConfig for this server. Keywords replace fields of its forProvider."""
        login = {"host": "127.0.0.1", "port": self.port, "username": self.user, "password": self.password}
        return provider_config("postgresql", login | {"sslmode": "disable"} | overrides, name)
