"""What is recalled for each event. It comes only from the person's own sessions in that project."""

import json
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from aggregator.hooks.events import AGENTS, Event, Kind, read_event, reply
from aggregator.replies.briefs import Briefs
from aggregator.service.client import Client
from aggregator.text.recalled import ANNOUNCEMENT, MARKING_BYTES, recalled
from aggregator.util.caller import Caller
from aggregator.util.locations import Locations

if TYPE_CHECKING:
    from aggregator.memory import Memory

_BRIEFING_BYTES, _HINT_BYTES = 2_000 - MARKING_BYTES, 1_000 - MARKING_BYTES
_ERROR_CHARACTERS, _PROMPT_CHARACTERS = 10_000, 2_000
_DOUBLE_SECONDS, _SESSION_SECONDS = 10, 30 * 86_400


class _Recall(NamedTuple):
    text: str
    about: str
    """For the person. It holds no stored text."""
    key: str
    seconds: int = _SESSION_SECONDS
    """For so long, nothing with the same key is said again in the session."""


def respond(agent: str, message: bytes) -> bytes:
    given = json.loads(message)
    if agent not in AGENTS or not (event := read_event(agent, given)):
        return b""
    locations = Locations()
    caller = Caller(folder=event.folder, session=event.session, is_agent=True)
    with closing(Client(locations, caller=caller)) as client:
        found = _RECALLS[event.kind](client.memory, event)
        # A configuration that cannot be read may have been meant to exclude this very project.
        if found and client.memory.progress()["state"] == "failing":
            return b""
    # A subagent has its parent's session, and a context of its own.
    if not (found and _is_new(locations, f"{event.session} {given.get('agent_id')}", found)):
        return b""
    return reply(agent, given, recalled(found.text), f"{ANNOUNCEMENT}{found.about}.")


def _project_briefing(memory: "Memory", _: Event) -> _Recall | None:
    found = memory.project_briefing()
    if not found["sessions"]:
        return None
    about = "this project's latest sessions" + " and usual commands" * bool(found["commands"])
    return _Recall(Briefs(_BRIEFING_BYTES).project(found), about, "start")


def _session_briefing(memory: "Memory", event: Event) -> _Recall | None:
    if event.session not in memory.headers([event.session]):
        memory.ingest()
    found = memory.briefing(".")
    if found["session"]["third_party"]:
        return None
    text = Briefs(_BRIEFING_BYTES).session(found)
    return _Recall(
        text, "where this session stood before the compaction", "compaction", _DOUBLE_SECONDS
    )


def _known_fix(memory: "Memory", event: Event) -> _Recall | None:
    from aggregator.text.invocations import Command
    from aggregator.text.outcomes import outcome_of, was_not_run

    command = Command.of(event.command)
    has_failed = outcome_of(command, event.text, event.is_error) == "failed"
    if command.only_looks or was_not_run(event.text) or not (has_failed and event.text.strip()):
        return None
    for fix in memory.fixes(event.text[-_ERROR_CHARACTERS:], ".", owner="me"):
        session = fix["session"]
        if fix["confident"] and not session["third_party"] and session["id"] != event.session:
            about = f"how this error was fixed on {fix['ts'][:10]}"
            return _Recall(Briefs(_HINT_BYTES).fix(fix), about, f"fix {session['id']} {fix['idx']}")
    return None


def _pointer(memory: "Memory", event: Event) -> _Recall | None:
    is_typed = not event.text.lstrip().startswith(("<", "/"))
    if not (is_typed and (found := memory.pointer(event.text[:_PROMPT_CHARACTERS]))):
        return None
    about = f"a session of {found['ts'][:10]} on this subject"
    return _Recall(Briefs(_HINT_BYTES).pointer(found), about, f"pointer {found['session']['id']}")


_RECALLS: dict[Kind, Callable[["Memory", Event], _Recall | None]] = {
    "start": _project_briefing,
    "compaction": _session_briefing,
    "command": _known_fix,
    "prompt": _pointer,
}


def _is_new(locations: Locations, listener: str, recall: _Recall) -> bool:
    """Whether this process is the first to say it. Some editors fire each hook twice at once."""
    locations.recalled.mkdir(mode=0o700, exist_ok=True)
    for old in os.scandir(locations.recalled):
        with suppress(OSError):  # the other of two may have removed it
            if time.time() - old.stat().st_mtime > int(old.name.partition("-")[0]):
                os.remove(old)
    digest = sha256(f"{listener} {recall.key}".encode(errors="replace")).hexdigest()[:32]
    try:
        (locations.recalled / f"{recall.seconds}-{digest}").touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True
