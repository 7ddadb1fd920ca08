"""Installs the last commit in each way that the docs offer, outside the checkout. `tests/run installing` runs it."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from harness import ROOT, ok
from harness.process import environment
from test_dev import Dev

pytestmark = pytest.mark.timeout(3600)

BUILD = {
    "CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR", str(ROOT / "target/installing")),
    # A packaged crate has no profiles of the workspace's. With this, all builds share their dependencies.
    "CARGO_PROFILE_DEV_DEBUG": "false",
    "MATURIN_PEP517_ARGS": "--profile dev",
}

VERIFY = """
import os
from assent import Client, VerdictVerificationError, verify_verdict

token = Client().resolve("refund.execute", parameters={"amount": 40}, resource="TX-1").signed_verdict
for amount in 41, 40, 40:
    call = {"action": "refund.execute", "resource": "TX-1", "parameters.amount": amount}
    try:
        print(verify_verdict(token, os.environ["ASSENT_URL"] + "/tenants/demo/jwks", call)["sub"])
    except VerdictVerificationError as error:
        print(error.code)
"""


def sh(*command, cwd):
    return subprocess.run(command, cwd=cwd, env=environment(**BUILD), check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def commit():
    return sh("git", "rev-parse", "HEAD", cwd=ROOT).decode().strip()


@pytest.fixture
def clone(tmp_path):
    sh("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
    return tmp_path / "clone"


def cargo_install(folder, *source):
    sh("cargo", "install", "--locked", "--debug", "--root", folder, *source, cwd=folder)
    return folder / "bin/assent"


@pytest.fixture(scope="module")
def from_git(commit, tmp_path_factory):
    return cargo_install(tmp_path_factory.mktemp("git"), "--git", ROOT.as_uri(), "--rev", commit, "assent")


def assert_dev_works(binary, folder):
    with Dev(folder / "dev", binary=binary) as dev:
        assert ok(dev.resolve("anything"))["signed_verdict"]
        curl = next(line for line in dev.log.read_text().splitlines() if line.startswith("curl"))
        assert json.loads(subprocess.check_output(curl, shell=True))["verdict"] == "allow"


def assert_pip_gives_a_verifier(source, binary, folder):
    sh(sys.executable, "-m", "venv", "venv", cwd=folder)
    sh(folder / "venv/bin/pip", "install", "--quiet", "--no-cache-dir", source, cwd=folder)
    with Dev(folder / "dev", binary=binary) as dev:
        said = subprocess.check_output([folder / "venv/bin/python", "-I", "-c", VERIFY], env=dev.env, text=True)
    assert said.split() == ["binding_mismatch", "desk", "replayed"]


def test_cargo_installs_from_a_git_url(from_git, tmp_path):
    assert_dev_works(from_git, tmp_path)


def test_cargo_installs_from_the_packaged_crates(clone, tmp_path):
    packages = tmp_path / "target"
    crates = ["--workspace", "--exclude", "assent-python", "--exclude", "assent-fuzz"]
    sh("cargo", "package", "--locked", "--no-verify", *crates, "--target-dir", packages, cwd=clone)
    for package in packages.glob("package/*.crate"):
        with tarfile.open(package) as archive:
            archive.extractall(tmp_path / "crates", filter="data")
    folders = {folder.name.rpartition("-")[0]: folder for folder in (tmp_path / "crates").iterdir()}
    assert {(folder / "LICENSE").read_text() for folder in folders.values()} == {(ROOT / "LICENSE").read_text()}

    # The unpacked libraries stand in for their releases. Nothing else in the packaged lock file changes.
    command = folders.pop("assent")
    patches = [f'--config=patch.crates-io.{name}.path="{folder}"' for name, folder in folders.items()]
    sh("cargo", "fetch", *patches, cwd=command)
    assert_dev_works(cargo_install(tmp_path, "--path", command, *patches), tmp_path)


def test_pip_installs_the_wheel(clone, from_git, tmp_path):
    sh("maturin", "build", "--locked", "--out", tmp_path / "wheels", cwd=clone / "crates/python")
    (wheel,) = (tmp_path / "wheels").glob("assent-*-cp310-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"LICENSE", "py.typed", "_native.pyi"} <= {name.rpartition("/")[2] for name in archive.namelist()}
    assert_pip_gives_a_verifier(wheel, from_git, tmp_path)


def test_pip_installs_from_a_git_url(commit, from_git, tmp_path):
    assert_pip_gives_a_verifier(f"git+{ROOT.as_uri()}@{commit}#subdirectory=crates/python", from_git, tmp_path)
