import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from .postgres import unprivileged
from .process import eventually, free_port


@contextlib.contextmanager
def pooler(postgres, **settings):
    """PgBouncer in transaction mode, in front of `postgres`. Yields its port."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None and not os.environ.get("CI"):
        pytest.skip("needs PgBouncer")
    port, file = free_port(), postgres.folder / "pgbouncer.ini"
    own = {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=assent", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in (own | {"pool_mode": "transaction"} | settings).items()]
    file.write_text("\n".join(lines))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "--quiet", file], **unprivileged()) as process:
        try:
            eventually(listens)
            yield port
        finally:
            process.kill()
