"""A support desk's server, with tools that misbehave on request. It writes down all that it receives."""

import json
import os
import sys
import time
from pathlib import Path

from .serving import Server, text

BIG = 9007199254740995
NAMES = "get_customer get_refund refund_customer send_email delete_contacts sync_contacts echo sleep fail ask".split()  # noqa: SIM905
REGION = {"region": {"type": "string", "x-mcp-header": "Region"}}


class Mock(Server):
    """A `tools.json` in its folder, with a list of pages, replaces its catalogue."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.headers = Path(folder), []
        (self.folder / "received").touch()

    def record(self, raw, headers=None):
        self.headers.append(headers)
        with open(self.folder / "received", "a") as received:
            received.write(json.dumps(raw) + "\n")

    def raw(self):
        return [json.loads(line) for line in (self.folder / "received").read_text().splitlines()]

    def received(self, method="tools/call"):
        return [message for message in map(json.loads, self.raw()) if message.get("method") == method]

    def calls(self):
        return [(call["params"]["name"], call["params"].get("arguments")) for call in self.received()]

    def offer(self, *pages):
        (self.folder / "tools.json").write_text(json.dumps(pages))

    def tools_list(self, exchange):
        usual = [[{"name": name, "inputSchema": {"type": "object", "properties": REGION}} for name in NAMES]]
        pages = json.loads(path.read_text()) if (path := self.folder / "tools.json").exists() else usual
        # The second page's cursor is the empty string.
        page = len(exchange.params["cursor"]) + 1 if "cursor" in exchange.params else 0
        return {"tools": pages[page]} | ({"nextCursor": "x" * page} if page + 1 < len(pages) else {})

    def tools_call(self, exchange):
        arguments = exchange.arguments
        match exchange.params["name"]:
            case "sleep":
                exchange.notify("notifications/tools/list_changed")
                time.sleep(arguments["seconds"])
            case "fail":
                return text("It broke.", isError=True)
            case "get_order" if arguments["id"] == "missing":
                return text("No such order.", isError=True)
            case "get_order":
                return text({"status": arguments["id"], "lines": [{"price": 1.1}]})
            case "flood":
                sys.stderr.write("x" * (1 << 20))
                print("a stray line", flush=True)
            case "crash":
                os._exit(1)
            case "large":
                return text("x" * arguments["bytes"])
            case "environment":
                return text(dict(os.environ))
            case "progress":
                exchange.notify("notifications/progress", progressToken=exchange.meta["progressToken"], progress=1)
            case "echo" if "task" in exchange.params:
                return {"task": {"taskId": "t1", "status": "working"}}
            case "ask" if "inputResponses" not in exchange.params:
                return {"resultType": "input_required", "requestState": "asked"}
        return text(arguments, _meta={"acme/n": BIG}, unknown=BIG)

    def resources_read(self, exchange):
        return {"contents": [{"uri": exchange.params["uri"], "text": "secret"}]}

    def prompts_get(self, _):
        return {"messages": []}

    def acme_run(self, _):
        return {}


if __name__ == "__main__":
    Mock(sys.argv[1]).serve_stdio()
