"""An MCP server whose refund tool runs only with a verified verdict. It needs `mcp`, `httpx` and `assent`."""

import os

import httpx
from assent import VerdictVerificationError, verify_verdict
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

URL, TENANT, KEY = os.environ["ASSENT_URL"], os.environ["ASSENT_TENANT"], os.environ["ASSENT_AGENT_KEY"]

server = MCPServer("payments")


@server.tool()
def refund_customer(tx: str, amount: float) -> str:
    """Refund a payment."""
    call = {"action_type": "refund.execute", "context": {"scope": {"tx": tx}, "metrics": {"amount": amount}}}
    decision = (
        httpx.post(f"{URL}/knowledge/v1/resolve", json=call, headers={"X-API-Key": KEY}).raise_for_status().json()
    )
    try:
        verify_verdict(
            token=decision["signed_verdict"],
            jwks_url=f"{URL}/tenants/{TENANT}/jwks",
            expected_bindings={"action": "refund.execute", "resource": tx, "parameters.amount": amount},
        )
    except VerdictVerificationError as error:
        raise ToolError(f"Refused ({error.code}). {decision['reason']}") from error
    return f"Refunded {amount:g} on {tx}."


if __name__ == "__main__":
    server.run()
