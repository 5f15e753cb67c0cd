"""Where a session came from, and which of its lines were copied from there."""

import re
from datetime import datetime, timedelta

from msgspec import Struct

from aggregator.adapter import Session, parse_time
from aggregator.adapter.values import as_fields, as_text, dig

from .lines import Line, Payload, number

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-")
_PAUSE = timedelta(milliseconds=500)
_HOUSEKEEPERS = ("guardian", "memory_consolidation", "compact")
"""The subagents that Codex starts unasked. A guardian reviews a request for approval."""


def session_of(session_id: str, header: Payload) -> Session:
    git = as_fields(header.git)
    subagent = as_fields(header.source).get("subagent")
    spawn = as_fields(as_fields(subagent).get("thread_spawn"))
    parent_id = as_text(header.parent_thread_id or spawn.get("parent_thread_id")) or None
    role = as_text(header.agent_role or spawn.get("agent_role"))
    task = as_text(header.agent_path or spawn.get("agent_path")).rpartition("/")[2]
    built_in = as_text(as_fields(subagent).get("other") or subagent)
    origin = as_text(header.forked_from_id) or None
    branch = as_text(git.get("branch")) or None
    return Session(
        session_id,
        # Every review has the same task, so only its branch tells it apart.
        title=f"Review of {branch}" if built_in == "review" and branch else None,
        cwd=as_text(header.cwd) or None,
        branch=branch,
        repository=as_text(git.get("repository_url")) or None,
        parent_id=parent_id,
        agent_type=role or task or built_in or None,
        forked_from=origin if origin != parent_id else None,
        is_automated=built_in in _HOUSEKEEPERS or None,
    )


class Inheritance(Struct):
    """The history at the top of a subagent's file, or of an older version's fork.

    Only a newer subagent says where it ends. Otherwise it begins at the origin's header or at a
    turn whose id is older than the session's. It was written in one burst, and it ends at the
    first pause, or at the first younger turn. Or it keeps its times, which are then older than
    the session.
    """

    until_ordinal: int = 0
    burst: datetime | None = None
    """While the copy lasts, the time of its latest line."""
    may_begin: bool = False
    started: datetime | None = None

    @classmethod
    def of(cls, header: Payload) -> "Inheritance":
        if ordinal := number(header.subagent_history_start_ordinal):
            return cls(until_ordinal=ordinal)
        is_spawned = dig(header.source, "subagent", "thread_spawn")
        if header.history_base or not (header.forked_from_id or is_spawned):
            return cls()
        return cls(may_begin=True, started=parse_time(header.timestamp))

    def holds(self, session_id: str, line: Line, record: Payload, time: datetime | None) -> bool:
        if time and self.started and time < self.started - _PAUSE:
            return True
        if self.burst is None and not self.may_begin:
            return 0 < number(line.ordinal) < self.until_ordinal
        turn, session = (_TIME_ORDERED_ID.match(as_text(id)) for id in (record.turn_id, session_id))
        if self.burst is None:
            if not (turn and session and time):
                return False
            self.burst, self.may_begin = time, False
        time = time or self.burst
        if time - self.burst > _PAUSE or (turn and session and turn[0][:13] >= session[0][:13]):
            self.burst = None
            return False
        self.burst = max(time, self.burst)
        return True
