"""Answer one JSON-RPC message with the official SDK. No state is kept, so any web process can answer."""

import json
from collections.abc import Mapping
from typing import Any

import httpx2
import mcp_types as types
from asgiref.sync import async_to_sync, sync_to_async
from django.http import HttpResponse
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from rest_framework import serializers

from memory_project.mcp import INSTRUCTIONS
from memory_project.mcp.connection import Connection, Tool
from memory_project.mcp.tools import TOOLS
from recalld_core.api.problems import handle_exception


@async_to_sync
async def answer(connection: Connection, *, headers: Mapping[str, str], body: bytes) -> HttpResponse:
    manager = StreamableHTTPSessionManager(
        _server(connection), stateless=True, json_response=True, max_request_body_size=len(body) + 1
    )
    passed_on = [(name, value.encode("latin-1", "replace")) for name, value in headers.items()]
    request = httpx2.Request("POST", "http://in-process/mcp", headers=passed_on, content=body)  # type: ignore[arg-type]
    async with manager.run():
        response = await httpx2.ASGITransport(manager.handle_request).handle_async_request(request)
        content = await response.aread()
    return HttpResponse(content, status=response.status_code, content_type="application/json")


def _server(connection: Connection) -> Server[Any]:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        allowed = [tool for tool in TOOLS.values() if connection.actor.may(tool.needs)]
        return types.ListToolsResult(tools=list(map(_described, allowed)))

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. There are: {', '.join(TOOLS)}.")
        # This goes back to the request's own thread, and so to its database connection.
        return await sync_to_async(_call)(TOOLS[params.name], connection, params.arguments or {})

    return Server(
        "recalld", version="1", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _call(tool: Tool, connection: Connection, arguments: Mapping[str, Any]) -> types.CallToolResult:
    """Run a tool.

    A refusal is returned as a result with the API's message, so that the model can read it and retry.
    """
    try:
        outcome = tool.call(connection, arguments)
    except Exception as error:
        if (problem := handle_exception(error, {})) is None:
            raise
        detail = json.loads(problem.content)["detail"]
        return types.CallToolResult(content=[types.TextContent(text=detail)], is_error=True)
    return types.CallToolResult(
        content=[types.TextContent(text=outcome.text)], structured_content=outcome.data
    )


def _described(tool: Tool) -> types.Tool:
    fields = tool.arguments().fields
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema={
            "type": "object",
            "properties": {name: _property(field) for name, field in fields.items()},
            "required": [name for name, field in fields.items() if field.required],
            "additionalProperties": False,
        },
        annotations=types.ToolAnnotations(
            read_only_hint=tool.only_reads,
            destructive_hint=tool.removes,
            idempotent_hint=True,
            open_world_hint=False,
        ),
    )


def _property(field: serializers.Field[Any, Any, Any, Any]) -> dict[str, Any]:
    choices = {"enum": list(field.choices)} if isinstance(field, serializers.ChoiceField) else {}
    kind = "boolean" if isinstance(field, serializers.BooleanField) else "string"
    return {"type": kind, "description": field.help_text, **choices}
