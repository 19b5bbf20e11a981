"""Relay the tools of a running service to a host that speaks MCP over standard input and output."""

from collections.abc import Mapping
from typing import Any

import httpx2
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from memory_project.mcp import INSTRUCTIONS

REPLY_SECONDS = 60


class _NoAnswer(MCPError):
    """The service is down, or something else is at its address."""


async def serve(*, url: str, key: str, address: Mapping[str, str]) -> None:
    """Serve until the input ends. The service may be down at first: each request reaches it anew."""
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
    async with httpx2.AsyncClient(headers=headers, params=dict(address), timeout=REPLY_SECONDS) as http:

        async def list_tools(context: object, params: object) -> types.ListToolsResult:
            return types.ListToolsResult.model_validate(await _ask(http, url, "tools/list", {}))

        async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
            call = {"name": params.name, "arguments": params.arguments or {}}
            try:
                return types.CallToolResult.model_validate(await _ask(http, url, "tools/call", call))
            except _NoAnswer as error:
                # A host shows a tool's error to the model, which can then tell the user.
                return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)

        server: Server[Any] = Server(
            "recalld",
            version="1",
            instructions=INSTRUCTIONS,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _ask(http: httpx2.AsyncClient, url: str, method: str, params: Mapping[str, Any]) -> Any:
    """Return the service's result, or raise an error that says why there is none."""
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    try:
        response = await http.post(f"{url.rstrip('/')}/mcp", json=message)
        answer = response.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        cause = f"recalld did not answer at {url} ({type(error).__name__}). Is it running there?"
        raise _NoAnswer(types.INTERNAL_ERROR, cause) from None
    match answer:
        case {"result": result}:
            return result
        case {"error": {"code": int(code), "message": str(cause)}}:
            raise MCPError(code, cause)
        case {"detail": str(cause)}:
            raise MCPError(types.INVALID_REQUEST, f"recalld refused the request: {cause}")
    raise MCPError(types.INTERNAL_ERROR, f"The program at {url} does not answer as recalld does.")
