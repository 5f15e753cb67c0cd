"""Where the stdio bridges send their tool calls. The MCP SDK checks each call and its result."""

from typing import Any

from mcp.types import CallToolRequestParams, CallToolResult

from aggregator.engine import Engine
from aggregator.service.answers import answer_tool


def call_tool(engine: Engine, message: dict[str, Any]) -> dict[str, Any]:
    call = CallToolRequestParams.model_validate(message["call"])
    result = answer_tool(engine, call.name, call.arguments or {}, message["caller"])
    return CallToolResult.model_validate(result).model_dump(
        by_alias=True, include={"content", "is_error"}, exclude_none=True
    )
