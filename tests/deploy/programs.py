"""Other people's programs: validators, and servers that stand around a deployment."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from harness import ASSENT, ROOT, eventually
from harness.postgres import binaries
from harness.process import environment

DEPLOY = ROOT / "deploy"


def search_path():
    return os.pathsep.join(map(str, [Path(ASSENT).parent, ROOT / "target/tools/bin", os.environ["PATH"], binaries()]))


def need(program):
    if not shutil.which(program, path=search_path()) and not os.environ.get("CI"):
        pytest.skip(f"needs {program}")


def call(*command, env=None, stderr=subprocess.PIPE, **options):
    """The output of a command that has to succeed."""
    need(command[0])
    env = environment(PATH=search_path(), **(env or {}))
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True, **options)
    assert done.returncode == 0, f"{done.stdout}{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def background(*command, folder):
    """A server whose files all stay in `folder`."""
    need(command[0])
    process = subprocess.Popen(command, cwd=folder, env={"PATH": search_path(), "HOME": str(folder)})
    try:
        yield
    finally:
        process.kill()
        process.wait()


def wait_for(url, **options):
    def answers():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(url, verify=False, **options).is_success

    eventually(answers, 120)
