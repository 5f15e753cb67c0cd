"""A tool is a function of a `Memory`: its signature is the schema, its docstring the help."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from pydantic import BaseModel, ConfigDict, create_model

from aggregator.reader import Reader
from aggregator.tools.arguments import renamed


@dataclass
class Tool:
    """An MCP tool, with its toolset and its hints for clients."""

    function: Callable[..., str | Mapping[str, Any]]
    toolset: str
    is_default: bool = False
    read_only: bool = True
    idempotent: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            one.name: (one.annotation, ... if one.default is one.empty else one.default)
            for one in parameters
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    def run(self, memory: Reader, arguments: Mapping[str, Any]) -> str:
        # Models send null for a parameter that they mean to leave out.
        given = {name: value for name, value in arguments.items() if value is not None}
        # A tool that writes must not guess: a note's id is not the session it is filed under.
        given = renamed(given, self.arguments.model_fields, use_synonyms=self.read_only)
        checked = dict(self.arguments.model_validate(given))
        reply = memory.access.retrying(lambda: self.function(memory, **checked))
        return reply if isinstance(reply, str) else msgspec.json.encode(reply).decode()

    def definition(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema()
        schema["properties"] = {name: _plain(one) for name, one in schema["properties"].items()}
        del schema["title"], schema["additionalProperties"]
        hints = {"readOnlyHint": self.read_only, "idempotentHint": self.idempotent}
        paragraphs = (inspect.getdoc(self.function) or "").split("\n\n")
        return {
            "name": self.name,
            "description": "\n\n".join(
                text if "  " in text else text.replace("\n", " ") for text in paragraphs
            ),
            "inputSchema": schema,
            "annotations": {**hints, "destructiveHint": False, "openWorldHint": False},
        }


def _plain(parameter: dict[str, Any]) -> dict[str, Any]:
    """Without what a model would read on every turn for nothing: titles and "or null"."""
    options = [one for one in parameter.get("anyOf", ()) if one != {"type": "null"}]
    merged = parameter | (options[0] if len(options) == 1 else {})
    dropped = ("title", "anyOf") if len(options) == 1 else ("title",)
    return {
        name: value for name, value in merged.items() if name not in dropped and value is not None
    }
