"""Runs sections and puts them on the page. Each yields rows of what was measured, its figure and its target."""

import argparse
import os
import re
import subprocess
from pathlib import Path

import capacity
import compare
import interfaces
import records
from harness import ROOT
from harness.postgres import binaries

PAGE = ROOT / "docs/speed.md"


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    postgres, opa = (
        re.search(r"\d+\.[\d.]+", subprocess.check_output(command, text=True))[0]
        for command in ([binaries() / "postgres", "--version"], ["opa", "version"])
    )
    return f"The figures are from {os.cpu_count()} cores of an {model}, with Postgres {postgres} and OPA {opa}."


def table(rows):
    lines = ["| what | measured | target |", "|---|---|---|"]
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    has_targets = not all(line.endswith("|  |") for line in lines[2:])
    return "\n".join(line if has_targets else line[: line.rindex("|", 0, -1) + 1] for line in lines)


def put(name, text):
    before, mark, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    assert mark, f"the page has no place for {name}"
    PAGE.write_text(f"{before}{mark}{text}\n{rest[rest.index('<!-- end -->') :]}")


if __name__ == "__main__":
    sections = {one.__name__: one for module in (compare, capacity, records, interfaces) for one in module.SECTIONS}
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, default=5, help="of each of the three rounds")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    arguments = parser.parse_args()
    put("machine", machine())
    for name in arguments.sections or sections:
        put(name, table(sections[name](arguments.seconds)))
