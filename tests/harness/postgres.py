import contextlib
import functools
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .process import ASSENT, environment, eventually, free_port, shifted_clock

PLACES = ["/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql@*", "/var/cache/assent/*"]


@functools.cache
def binaries():
    """The folder of an installed Postgres, or of the one that `assent dev` downloads."""

    def found():
        places = [*PLACES, f"{Path.home()}/.local/share/assent/postgres/*"]
        packaged = (
            path for place in places for path in sorted(Path("/").glob(f"{place[1:]}/bin/initdb"), reverse=True)
        )
        return shutil.which("initdb") or next(packaged, None)

    if not found():
        with tempfile.TemporaryDirectory() as folder:
            dev = subprocess.Popen([ASSENT, "dev", "--dir", folder, "--listen", "127.0.0.1:0"], env=environment())
            eventually(lambda: Path(folder, "env").exists() or dev.poll() is not None, 600)
            dev.terminate()
            assert dev.wait() == 0, "the tests need Postgres"
    return Path(found()).resolve().parent


def unprivileged():
    """Options that start a process as a user that Postgres agrees to run as."""
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "cwd": "/"} if os.geteuid() == 0 else {}


def hand_over(path):
    if options := unprivileged():
        os.chown(path, options["user"], options["group"])


class Postgres:
    """A server of our own on loopback, with `fsync` on. It is the standby of `primary`, if that port is given."""

    def __init__(self, primary=None, **settings):
        self.folder, self.port, self.settings = Path(tempfile.mkdtemp(prefix="assent-test-")), free_port(), settings
        self.data, self.process, self._names = self.folder / "data", None, itertools.count()
        hand_over(self.folder)
        initdb = ["initdb", "-A", "trust", "-E", "UTF8", "--locale=C"]
        program, *options = ["pg_basebackup", "-R", "-cfast", "-h127.0.0.1", f"-p{primary}"] if primary else initdb
        command = [binaries() / program, *options, "-U", "assent", "-N", "-D", self.data]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **unprivileged())

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def start(self, clock=None):
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", **self.settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        env = os.environ | shifted_clock(clock)

        def answers():
            # Right after a kill, the old server's memory may still be in use.
            if self.process is None or self.process.poll() is not None:
                with open(self.folder / "log", "a") as log:
                    command = [binaries() / "postgres", "-D", self.data, *options]
                    self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env, **unprivileged())
            try:
                return self.sql("postgres", "SELECT 1")
            except psycopg.OperationalError:
                return False

        eventually(answers, 60)
        return self

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        self.process.wait()

    def pids(self):
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True).stdout
        return [self.process.pid, *map(int, children.split())]

    def kill(self):
        """Every process of it, with no chance to write anything."""
        self.process.send_signal(signal.SIGSTOP)
        for pid in reversed(self.pids()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def set(self, name, value):
        """For every connection, old and new."""
        self.sql("postgres", f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("postgres", "SELECT pg_reload_conf()")
        eventually(lambda: self.sql("postgres", f"SHOW {name}") == [(value,)])

    def create_database(self):
        name = f"assent_{next(self._names)}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name

    def url(self, database, port=None):
        return f"postgres://assent@127.0.0.1:{port or self.port}/{database}"

    def sql(self, database, statement, *values):
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def dump(self, database):
        """Every stored value, with binary ones as they are."""
        tables = self.sql(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = (row for (table,) in tables for row in self.sql(database, f"SELECT * FROM {table}"))
        return b"\n".join(value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row)
