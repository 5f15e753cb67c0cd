"""A page of a session's events, with each tool call beside its result."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, get_args

from aggregator.history.context import RequestContext
from aggregator.history.conversation import LENSES, message
from aggregator.history.diffs import edits_by_call
from aggregator.model import Edit
from aggregator.query.plan import Plan
from aggregator.replies.browsing import Event, Shown, Window
from aggregator.replies.reading import Lens
from aggregator.search.compiler import CompiledQuery
from aggregator.search.snippets import Highlighter
from aggregator.store.query import OBSERVATIONS, Term, all_of
from aggregator.store.rows import CONVERSATION, ObservationRow, SessionRow
from aggregator.text.prose import truncate

_SPOKEN_CHARACTERS = 20_000
_OTHER_CHARACTERS = 5_000
_MARKS = 50
_MARKED = re.compile(r"«([^\s«»][^«»]{0,200})»")


@dataclass(frozen=True)
class WindowRequest:
    """The events wanted: from `start`; else around the one at `at`, or the first that matches."""

    at: int | None
    start: int | None
    limit: int
    lens: Lens | None
    whole: bool


def window(
    context: RequestContext, session: SessionRow, plan: Plan | None, wanted: WindowRequest
) -> Window:
    def select(lens: Lens | None, *fields: str) -> list[tuple[Any, ...]]:
        return context.tables.values(
            ObservationRow, {"session": session.id, **LENSES[lens]}, fields
        )

    found = select(None, "id", "idx", "call")
    idx_of = {row_id: idx for row_id, idx, _ in found}
    event_of = {row_id: idx_of.get(call, idx) for row_id, idx, call in found}
    under = {
        lens: sorted({event_of[row_id] for (row_id,) in select(lens, "id") if row_id in event_of})
        for lens in get_args(Lens)
    }
    events = under[wanted.lens] if wanted.lens else sorted(set(event_of.values()))

    matching, highlighter = _matches(context, session, plan)
    hits = sorted({event_of.get(row_id, -1) for row_id in matching}.intersection(events))
    focus = next((event_of[row_id] for row_id, idx in idx_of.items() if idx == wanted.at), None)
    if wanted.at is None and wanted.start is None and hits:
        focus = hits[0]
    first = _first(events, focus, wanted)
    end = min(first + wanted.limit, len(events))

    chosen = set(events[first:end])
    ids = {row_id for row_id, event in event_of.items() if event in chosen}
    uncut = ids if wanted.whole else ids & matching
    rows = context.observations(session, id=uncut) + context.observations(
        session, "start", id=ids - uncut
    )
    rows.sort(key=lambda row: row.idx)
    edits = edits_by_call(context, rows)
    shown = {
        row.id: _shown(context, row, edits.get(row.id, []), highlighter, wanted.whole)
        for row in rows
    }
    heads = {row.idx: Event(message=shown[row.id], results=[]) for row in rows if row.idx in chosen}
    for row in rows:
        if row.idx not in chosen:
            heads[event_of[row.id]]["results"].append(shown[row.id])
    return Window(
        events=list(heads.values()),
        before=first,
        after=len(events) - end,
        earlier=events[max(0, first - wanted.limit)] if first else None,
        later=events[end] if end < len(events) else None,
        focus=focus,
        hits=hits,
        marks=_marks(highlighter, [one["text"] for one in shown.values()]) if highlighter else [],
        checkout=session.checkout or session.cwd,
        lenses={lens: len(each) for lens, each in under.items()},
    )


def _matches(
    context: RequestContext, session: SessionRow, plan: Plan | None
) -> tuple[set[int], Highlighter | None]:
    if not plan:
        return set(), None
    compiled = CompiledQuery(plan, context.snapshot, context.caller)
    highlighter = Highlighter(compiled.texts, compiled.terms) if compiled.texts else None
    own = all_of([compiled.exact, OBSERVATIONS, Term("session", session.id)])
    return context.snapshot.ids(own) if compiled.tells_rows_apart else set(), highlighter


def _first(events: list[int], focus: int | None, wanted: WindowRequest) -> int:
    if wanted.start is not None:
        return min(bisect_left(events, wanted.start), max(0, len(events) - 1))
    position = bisect_left(events, (wanted.at or 0) if focus is None else focus)
    if position < wanted.limit * 3 / 4:
        return 0
    return max(0, min(position - wanted.limit // 4, len(events) - wanted.limit))


def _shown(
    context: RequestContext,
    row: ObservationRow,
    edits: list[Edit],
    highlighter: Highlighter | None,
    whole: bool,
) -> Shown:
    size = _SPOKEN_CHARACTERS if row.type in CONVERSATION else _OTHER_CHARACTERS
    is_cut = not whole and row.length > size
    text = row.text
    if is_cut:
        text = highlighter.passage(text, size) if highlighter else truncate(text, size)
    shown = message(context, row, text, edits, None if whole else size * len(edits))
    is_cut |= not whole and any(len(edit.diff) > size for edit in edits)
    return Shown(**shown, is_cut=is_cut)


def _marks(highlighter: Highlighter, texts: list[str]) -> list[str]:
    plain = (text.replace("«", " ").replace("»", " ") for text in texts)
    marked = (_MARKED.findall(highlighter.snippet(text, len(text))) for text in plain)
    return list(dict.fromkeys(word for words in marked for word in words))[:_MARKS]
