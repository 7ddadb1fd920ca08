"""The commands of the HTTP gateway's page, run as a reader would run them."""

import json
import os
import re
import subprocess
from pathlib import Path

import httpx
from harness import ASSENT, ROOT, Web, eventually
from harness.process import environment

DOCUMENT = {"openapi": "3.1.0", "paths": {"/orders/{id}": {"get": {"operationId": "getOrder"}}}}


def test_the_http_gateways_commands_work_as_they_are_written(tmp_path, stack):
    (script,) = re.findall("```sh\n(.*?)```", (ROOT / "docs/http-gateway.md").read_text(), re.S)
    (tmp_path / "shop.json").write_text(json.dumps(DOCUMENT))
    web = stack.enter_context(Web())
    # Only the addresses differ.
    script = re.sub(r"https://\w+\.example\.com", web.url, re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:0", script))
    script = script.replace("assent dev ", "assent dev --listen 127.0.0.1:0 ")
    shell = {"shell": True, "cwd": tmp_path, "env": environment(PATH=f"{Path(ASSENT).parent}:{os.environ['PATH']}")}

    def start(line, ready):
        with (log := tmp_path / "log").open("w") as out:
            process = subprocess.Popen(f"exec {line}", stdout=out, stderr=out, **shell)
        stack.callback(process.wait, 60), stack.callback(process.terminate)
        eventually(lambda: re.search(ready, log.read_text()) or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text()
        said = re.search(ready, log.read_text())
        log.unlink()
        return said[1]

    gateways = []
    for line in script.splitlines():
        if line.startswith("assent dev"):
            start(line, "(Ctrl-C)")
        elif line.startswith("assent proxy"):
            gateways.append(start(line, r"The gateway is at (\S+)\n"))
        else:
            subprocess.run(line, check=True, **shell)
    shop, ehr = gateways
    assert httpx.get(f"{shop}orders/7", trust_env=False).status_code == 200
    refused = httpx.get(f"{ehr}Patient/7", trust_env=False).json()
    assert refused["issue"][0]["details"]["coding"][0]["code"] == "unknown_action"
    assert [one.path for one in web.received] == ["/v1/orders/7"]
