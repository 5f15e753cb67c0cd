"""What a client is told of the server and its tools. The bridge imports this, so it stays light."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from aggregator.errors import UsageError
from aggregator.util.locations import Locations

MANIFEST = Path(__file__).with_name("manifest.json")
HANDSHAKE = MANIFEST.with_name("handshake.json")


@cache
def handshake() -> dict[str, Any]:
    return dict(json.loads(HANDSHAKE.read_bytes()))


@cache
def entries() -> dict[str, dict[str, Any]]:
    return {entry["tool"]["name"]: entry for entry in json.loads(MANIFEST.read_bytes())}


def chosen_tools(choice: str = "default") -> list[str]:
    """The tools that `--tools` asks for, by their own names or their toolsets'."""
    groups = {"all": list(entries()), "default": [n for n, e in entries().items() if e["default"]]}
    for name, entry in entries().items():
        groups.setdefault(entry["toolset"], []).append(name)
    known = groups | {name: [name] for name in entries()}
    names = choice.lower().replace(",", " ").split() or [""]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(
            f"No toolset or tool is named '{unknown[0][:60]}'.",
            f"The toolsets are {', '.join(groups)}. The tools are {', '.join(entries())}.",
        )
    return [tool for tool in entries() if any(tool in known[name] for name in names)]


def describe(names: Iterable[str], locations: Locations) -> list[dict[str, Any]]:
    return with_sources(names, _sources(locations))


def with_sources(names: Iterable[str], sources: str) -> list[dict[str, Any]]:
    tools = [entries()[name]["tool"] for name in names]
    return [{**t, "description": t["description"].replace("{sources}", sources)} for t in tools]


def _sources(locations: Locations) -> str:
    try:
        if saved := locations.source_list.read_text(encoding="utf-8"):
            return saved
    except (OSError, ValueError):
        pass
    # Nothing is indexed yet, so the best that can be said is what will be looked for.
    import tomllib
    from importlib.metadata import entry_points

    names = entry_points(group="aggregator.sources").names - {"folders"}
    try:
        folders = tomllib.loads(locations.config.read_text(encoding="utf-8-sig"))["folders"]
        names |= {name.lower() for name in folders}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return ", ".join(sorted(names))
