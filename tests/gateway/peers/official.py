"""A server made with the official Python package, on streamable HTTP at the port given."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("official")


@server.tool()
def get_order(id: str) -> dict[str, str]:
    return {"status": id}


@server.tool()
def echo(id: str) -> str:
    return id


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
