"""What every command adds when there is no history to answer from."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from aggregator.cli.terminal import warn
from aggregator.errors import AggregatorError
from aggregator.replies import SourceStatus

if TYPE_CHECKING:
    from aggregator.memory import Memory

READERS = frozenset(
    """show file why fix summary tag forget share resume export sql embed backup list brief how
    instructions usage handoff""".split()
)
"""The commands that are followed by this. `search`, `ingest` and `status` ask for it themselves."""
_PATHS_SHOWN = 2


def explain_if_empty(memory: "Memory", with_paths: bool = True) -> None:
    """Say why nothing is indexed, if nothing is. `with_paths` adds where it was looked for."""
    with suppress(AggregatorError):  # the command's own answer stands
        index = memory.progress()
        has_any = index["sessions"] or index["subagents"] or index["records"] or "team" in index
        if index["state"] != "ready" or has_any:
            return
        status = memory.status()
        sys.stdout.flush()
        if failing := [source["name"] for source in status["sources"] if "problem" in source]:
            why = " `aggregator status` says why, and where else it looked." if with_paths else ""
            warn(f"\nNothing is indexed, and {', '.join(failing)} could not be read.{why}")
            return
        if with_paths:
            warn("\nNo history was found. It was looked for in:")
            for source in status["sources"]:
                if source["looked_in"] and source["shape"] == "sessions":
                    warn(f"  {source['name']:15} {_first_paths(source)}")
        else:
            warn("\nNo history was found.")
        warn(
            "To get some:\n"
            "  - talk to one of these agents; its sessions are picked up as they are written\n"
            "  - run `aggregator import FILE` on a ChatGPT or claude.ai export\n"
            f"  - name another home folder under [homes] in {status['config_file']}"
        )


def _first_paths(source: SourceStatus) -> str:
    paths = [root["path"] for root in sorted(source["looked_in"], key=lambda r: not r["exists"])]
    if len(paths) > _PATHS_SHOWN:
        paths[_PATHS_SHOWN:] = ["…"]
    return ", ".join(paths)
