import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ASSENT = os.environ.get("ASSENT_BINARY", str(ROOT / "target/release/assent"))


def environment(**extra):
    """Ours, without whatever would point a command at a developer's own service."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ASSENT_")} | extra


def run(*args, env=None, status=0, **options):
    """Run `assent`, and check its exit status."""
    done = subprocess.run(
        [ASSENT, *map(str, args)],
        env=environment(**(env or {})),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return result


def shifted_clock(offset):
    """What to add to a process's environment to shift its time, as in "+4h"."""
    if not offset:
        return {}
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None and not os.environ.get("CI"):
        pytest.skip("needs libfaketime")
    return {"LD_PRELOAD": str(library), "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


def peak_memory(pid):
    """In MiB. A process that has just ended has none."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0
