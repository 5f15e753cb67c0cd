"""The Copilot extension's own log of a chat, which is all that a remote host may have."""

from collections.abc import Iterator
from pathlib import Path

from aggregator.adapter import Item, Observation, Session, replay_log

from .._shared.copilot_events import EventReader
from .._shared.turns import Turns


def read_event_log(path: Path, cwd: str | None) -> Iterator[Item]:
    """Its events under the keys that they have in the chat's own file, which may come later."""
    turns = Turns(Session(path.stem, cwd=cwd))
    calls: dict[str | None, str] = {}
    for item in replay_log(path, None, EventReader(turns.session)):
        if isinstance(item, Session) and not item.parent_id:
            turns.session = item
        if not isinstance(item, Observation) or item.session_id != turns.session.id:
            yield item
            continue
        turns.ts, turns.model = item.ts, item.model
        if item.type == "user" and not item.key.endswith(":answer"):
            turns.prompt(item.text)
        elif item.tool:
            calls[item.key] = turns.call(item.tool, item.text)
        elif item.type == "tool_result":
            turns.result(calls.get(item.call_key), item.text, item.is_error, item.subagent_id)
        else:
            turns.say(item.type, item.text)
    yield from turns.events
