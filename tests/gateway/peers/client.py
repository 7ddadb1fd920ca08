"""Lists the tools and makes some calls with the official Python client, of either major version. Prints JSON."""

import asyncio
import contextlib
import json
import sys

import mcp


@contextlib.asynccontextmanager
async def connect(target):
    server = target.get("url") or mcp.StdioServerParameters(**target)
    if hasattr(mcp, "Client"):
        async with mcp.Client(server) as client:
            yield client
        return
    from mcp.client.streamable_http import streamable_http_client

    transport = streamable_http_client(server) if "url" in target else mcp.stdio_client(server)
    async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
        await session.initialize()
        yield session


async def visit(target, calls):
    async with connect(target) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(name, arguments) for name, arguments in calls]
        return {"tools": tools, "results": [result.model_dump(by_alias=True, mode="json") for result in results]}


print(json.dumps([asyncio.run(visit(**plan)) for plan in json.load(sys.stdin)]))
