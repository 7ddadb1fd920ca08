import hashlib
import io
import os
import signal
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path

import httpx
import pytest
from harness import ASSENT, Web, body, eventually, ok, run
from harness.postgres import binaries
from harness.process import environment


class Dev:
    def __init__(self, folder, *args, binary=ASSENT, **env):
        self.folder, self.log = folder, folder.with_name("dev.log")
        (folder / "env").unlink(missing_ok=True)
        with self.log.open("w") as log:
            command = [binary, "dev", "--dir", folder, "--listen", "127.0.0.1:0", *args]
            self.process = subprocess.Popen(command, env=environment(**env), stdout=log, stderr=log)

    def __enter__(self):
        eventually(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log.read_text()
        self.env = dict(line.split("=", 1) for line in (self.folder / "env").read_text().splitlines())
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    def resolve(self, action):
        headers = {"X-API-Key": self.env["ASSENT_AGENT_KEY"]}
        return httpx.post(f"{self.env['ASSENT_URL']}/resolve", json=body(action), headers=headers, timeout=30)

    def postgres_pid(self):
        return int((self.folder / "postgres/postmaster.pid").read_text().split()[0])


@pytest.fixture
def folder(tmp_path):
    """With a space and a quote, too long for a socket, and where the user that root runs Postgres as cannot go."""
    return tmp_path / ("it's a " + "long " * 20 + "name")


def test_dev_keeps_its_data_and_its_postgres_never_outlives_it(folder):
    with Dev(folder, PGOPTIONS="--search_path=shop", PGHOSTADDR="127.0.0.1", PGDATABASE="shop") as dev:
        assert stat.S_IMODE((folder / "env").stat().st_mode) == 0o600
        assert [*dev.env] == ["ASSENT_URL", "ASSENT_TENANT", "ASSENT_ADMIN_KEY", "ASSENT_AGENT_KEY"]
        load = next(line for line in dev.log.read_text().splitlines() if line.startswith("set -a"))
        assert subprocess.check_output(f"{load}; printenv ASSENT_TENANT", shell=True, text=True) == "demo\n"
        assert "another `assent dev`" in run("dev", "--dir", folder, "--listen", "127.0.0.1:0", status=1).stderr
        with httpx.Client(follow_redirects=True) as browser:
            link = next(line for line in dev.log.read_text().splitlines() if "/console/" in line)
            assert browser.get(link).url.path == "/console/demo/overview"
        first, key = ok(dev.resolve("first")), dev.env["ASSENT_AGENT_KEY"]

        os.kill(dev.postgres_pid(), signal.SIGKILL)
        eventually(lambda: dev.resolve("second").is_success)
        dev.process.kill()
        eventually(lambda: not (folder / "postgres/postmaster.pid").exists())

    with Dev(folder) as dev:
        os.kill(dev.postgres_pid(), signal.SIGKILL)
        dev.process.kill()
    with Dev(folder) as dev:
        assert dev.env["ASSENT_AGENT_KEY"] == key
        assert first["decision_id"] in run("decisions", "list").stdout
        assert "demo" in run("tenants", "list").stdout
        assert (
            "ASSENT_URL is not set" in run("status", env={"ASSENT_ADMIN_KEY": "for-another-service"}, status=2).stderr
        )
    assert (dev.process.returncode, (folder / "postgres/postmaster.pid").exists()) == (0, False)


def test_a_saved_policy_is_loaded_and_a_broken_one_is_not(folder, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("rules: [{id: a, action: a, effect: allow}]")
    with Dev(folder, "--policy", policy) as dev:
        assert ok(dev.resolve("a"))["verdict"] == "allow"
        policy.write_text("rules: [{id: a, action: a, effect: dney}]")
        eventually(lambda: "did you mean `deny`" in dev.log.read_text())
        assert ok(dev.resolve("a"))["verdict"] == "allow"
        policy.write_text("rules: [{id: a, action: a, effect: deny}]")
        eventually(lambda: ok(dev.resolve("a"))["verdict"] == "deny")


def release(name):
    """An archive laid out like the published ones, whose programs are the installed ones."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for program in "initdb", "postgres":
            script = f'#!/bin/sh\nexec {binaries() / program} "$@"\n'.encode()
            entry = tarfile.TarInfo(f"{name}/bin/{program}")
            entry.size, entry.mode, entry.mtime = len(script), 0o755, 1
            tar.addfile(entry, io.BytesIO(script))
    return archive.getvalue()


@pytest.mark.parametrize("mirror", ["good", "tampered", "missing"])
def test_postgres_is_downloaded_and_checked_when_none_is_installed(folder, stack, mirror):
    cache, archives = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
    cache.chmod(0o755)

    def answer(request):
        name = request.path.rpartition("/")[2].partition(".tar.gz")[0]
        archive = archives.setdefault(name, release(name))
        if request.path.endswith(".sha256"):
            return 404 if mirror == "missing" else 200, hashlib.sha256(archive).hexdigest().encode()
        return 200, archive + (b"x" if mirror == "tampered" else b"")

    web = stack.enter_context(Web(answer))
    env = {"ASSENT_POSTGRES": "download", "ASSENT_POSTGRES_MIRROR": web.url, "XDG_CACHE_HOME": str(cache)}
    if mirror == "good":
        for name in "one", "two":
            with Dev(folder.with_name(name), **env) as dev:
                ok(dev.resolve("a"))
        assert len(web.received) == 2, "it is downloaded once"
    else:
        said = run("dev", "--dir", folder, "--listen", "127.0.0.1:0", env=env, status=1).stderr
        assert {"tampered": "checksum", "missing": "404"}[mirror] in said
        assert "apt-get install postgresql" in said
        assert list(cache.iterdir()) == []


def test_a_policy_that_is_saved_while_postgres_stalls_is_loaded_afterwards(folder, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("rules: [{id: a, action: a, effect: allow}]")
    with Dev(folder, "--policy", policy, ASSENT_DATABASE_TIMEOUT="1s") as dev:
        os.kill(dev.postgres_pid(), signal.SIGSTOP)
        stalled = [
            dev.postgres_pid(),
            *map(int, subprocess.check_output(["pgrep", "-P", str(dev.postgres_pid())]).split()),
        ]
        try:
            for pid in stalled:
                os.kill(pid, signal.SIGSTOP)
            policy.write_text("rules: [{id: a, action: a, effect: deny}]")
            eventually(lambda: "Trying again" in dev.log.read_text())
        finally:
            for pid in stalled:
                os.kill(pid, signal.SIGCONT)
        eventually(lambda: dev.resolve("a").json().get("verdict") == "deny")


def test_a_save_says_which_version_of_someone_else_it_replaces(folder, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("rules: [{id: a, action: a, effect: allow}]")
    with Dev(folder, "--policy", policy) as dev:
        run("rules", "add", "{id: b, action: b, effect: deny}", env=dev.env)
        policy.write_text("rules: [{id: a, action: a, effect: deny}]")
        eventually(lambda: "which was not made from it" in dev.log.read_text())
