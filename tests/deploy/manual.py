"""The commands of the pages on deploying and operating, taken from the pages."""

import re

from harness import ROOT

from .programs import call, need

TEXT = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("deploying", "operating"))


def blocks(heading, language="sh"):
    section = re.split(r"^#+ ", re.split(rf"^#+ {heading}\n", TEXT, flags=re.M)[1], flags=re.M)[0]
    return re.findall(rf"^```{language}\n(.*?)^```$", section, re.M | re.S)


def follow(script, folder, env=None):
    if "jq " in script:
        need("jq")
    return call("bash", "-euo", "pipefail", "-c", script, cwd=folder, env=env)


def create_database(postgres):
    """Returns its address, as the role that the page makes."""
    (script,) = blocks("The database", "sql")
    for statement in (
        "DROP DATABASE IF EXISTS assent (FORCE)",
        "DROP ROLE IF EXISTS assent_service",
        *script.splitlines(),
    ):
        postgres.sql("postgres", statement)
    return f"postgres://assent_service:PASSWORD@127.0.0.1:{postgres.port}/assent"
