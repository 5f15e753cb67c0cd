"""Sessions in a line each: the ask, the outcome, and what was left open.

Many sessions are summed up at once, so only the few rows that matter are read.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

from aggregator.history.asks import is_go_ahead
from aggregator.history.context import RequestContext
from aggregator.history.failing import still_failing
from aggregator.history.todos import CLOSED, TodoList
from aggregator.history.turns import final_reply
from aggregator.replies.reading import Gist, Quote
from aggregator.store.prose import TODO_TOOLS
from aggregator.store.query import (
    Query,
    Term,
    all_of,
    any_of,
    any_term,
    between,
    in_sessions,
    labelled,
)
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.store.tables import of_sessions
from aggregator.text.prompts import slash_command
from aggregator.text.prose import truncate

_CHARACTERS = 4_000
_ASKS_READ = 8
_TODO_CALLS = any_of([labelled("tool", name) for name in sorted(TODO_TOOLS)])


def gists(
    context: RequestContext,
    sessions: Sequence[SessionRow],
    start: int | None = None,
    end: int | None = None,
) -> list[Gist]:
    """Each session as it stood at `end`. Its ask is its subject, unless it began before `start`."""
    if not sessions:
        return []
    ids = [row.id for row in sessions]
    where = {**of_sessions(ids), "abandoned": True}
    rewound = any_term(
        "id", [one for (one,) in context.tables.values(ObservationRow, where, ["id"])]
    )
    live = all_of([between("ts", None, end)], but_not=[rewound])
    todos = dict(_open_todos(context, all_of([in_sessions(ids), live])))
    failing = still_failing(context, sessions, end)
    found = []
    for session in sessions:
        then = all_of([Term("session", session.id), live, between("ts", start, None)])
        reply, unanswered, is_final = _ending(context, then)
        went_on = start is not None and (session.first_ts or 0) < start
        ask = went_on and _first_ask(context, then)
        found.append(
            Gist(
                session=context.header(session),
                ask=truncate(ask or session.subject, _CHARACTERS),
                last_reply=quote(reply, _in_words(reply.text)) if reply else None,
                is_final=is_final,
                unanswered=quote(unanswered) if unanswered else None,
                todos=todos.get(session.id),
                failing=failing.get(session.id),
            )
        )
    return found


def quote(row: ObservationRow, text: str | None = None) -> Quote:
    return Quote(idx=row.idx, text=truncate(text or row.text, _CHARACTERS))


def _in_words(reply: str) -> str:
    """A reply in JSON, as a review's verdict is, by its longest field of text."""
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(reply), dict):
            return max((one for one in fields.values() if isinstance(one, str)), key=len)
    return reply


def _read(
    context: RequestContext, rows: Query, limit: int | None = None, last_first: bool = False
) -> list[ObservationRow]:
    found = context.snapshot.first_rows(rows, limit, "id", last_first)
    return [row for row in found if isinstance(row, ObservationRow)]


def _ending(
    context: RequestContext, rows: Query
) -> tuple[ObservationRow | None, ObservationRow | None, bool]:
    """The agent's last words, an ask that came after them, and whether they ended their turn."""
    replies = _read(context, all_of([rows, labelled("type", "assistant")]), 1, last_first=True)
    after = all_of([rows, between("id", replies[0].id + 1, None)]) if replies else rows
    asks = _read(context, all_of([after, labelled("type", "user")]), _ASKS_READ, last_first=True)
    unanswered = next((row for row in asks if _names_work(row)), None)
    if not replies:
        return None, unanswered, False
    later = any_of([labelled("type", "user"), labelled("type", "tool_use")])
    tail = _read(context, all_of([after, later]), _ASKS_READ)
    return replies[0], unanswered, final_reply([replies[0], replies[0], *tail]) is not None


def _first_ask(context: RequestContext, rows: Query) -> str | None:
    asks = _read(context, all_of([rows, labelled("type", "user")]), _ASKS_READ)
    return next((row.text for row in asks if _names_work(row)), None)


def _names_work(row: ObservationRow) -> bool:
    return row.text.strip() not in ("exit", "quit") and not (
        is_go_ahead(row.text) or slash_command(row.text)
    )


def _open_todos(context: RequestContext, rows: Query) -> Iterator[tuple[int, Quote]]:
    """For each session that left any, a line for each, at the call that last changed the list."""
    read = _read(context, all_of([rows, _TODO_CALLS]))
    results = defaultdict(str, {row.call: row.text for row in read if row.call})
    calls = [row for row in read if row.type == "tool_use" and not row.is_error]
    for session, its in groupby(sorted(calls, key=attrgetter("session")), attrgetter("session")):
        todos = TodoList()
        for call in its:
            items = todos.update((call.tool or "").lower(), call.text, results[call.id])
        if left := [item["text"] for item in items if item["status"] not in CLOSED]:
            yield session, quote(call, "\n".join(left))
