"""The README's commands and the pages' examples, run as a reader would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ASSENT, ROOT, run
from harness.process import environment
from test_dev import Dev

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The other pages' examples need peers, and are run by the tests of their features.
RUN_HERE = ["policy", "secrets", "risk", "meters", "approvals", "authoring", "api", "clients", "log", "identity"]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.M | re.S)


def test_a_newcomer_gets_a_verdict_and_guards_a_function(tmp_path, monkeypatch):
    (_, start), (_, set_up), (_, program), (_, policy) = blocks(ROOT / "README.md")[:4]
    install, load = set_up.splitlines()
    assert start == "cargo run --release -- dev\n", "Dev runs that command"
    assert install.endswith("pip install ./crates/python"), "tests/run does that"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME")
    (tmp_path / "program.py").write_text(program)
    (tmp_path / ".local/share/assent").mkdir(parents=True)

    with Dev(tmp_path / ".local/share/assent/dev") as dev:
        curl = next(line for line in dev.log.read_text().splitlines() if line.startswith("curl"))
        assert json.loads(subprocess.check_output(curl, shell=True))["verdict"] == "allow"
        script = f"{load}\n{sys.executable} program.py"
        said = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment(), text=True)
        assert said.startswith("refunded 40 on TX-456\napproval_required: Refunds above 100 need a person.")
    run("policy", "validate", "--strict", "-", input=policy)


@pytest.mark.parametrize("name", RUN_HERE)
def test_a_pages_examples_run(tenant, tmp_path, name):
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    tenant.cli("policy", "push", folder / "support-desk.yaml")
    for amount in 40, 150:
        tenant.resolve("refund.execute", {"amount": amount}, resource=f"TX-{amount}")
    path = os.pathsep.join([str(Path(ASSENT).parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

    for language, text in blocks(ROOT / f"docs/{name}.md"):
        if language in commands:
            subprocess.run(
                [*commands[language], text], cwd=folder, env=environment(**tenant.env, PATH=path), check=True
            )
        elif language == "json":
            json.loads(text)
        elif language == "yaml" and (named := re.match(r"# (\S+\.test\.yaml)", text)):
            (folder / named[1]).write_text(text)
            run("policy", "test", folder / named[1])
        elif language == "yaml":
            run("policy", "validate", "--strict", "-", input=text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)$", path.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
