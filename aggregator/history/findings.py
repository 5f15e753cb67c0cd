"""Search results with their sessions' tokens, cost and changed files."""

from aggregator.errors import UsageError
from aggregator.history.context import RequestContext
from aggregator.history.costs import spending
from aggregator.history.sessions import infos
from aggregator.notes.fields import clean_line
from aggregator.query.plan import Plan
from aggregator.replies.reading import Findings, Found, Hit, Hits
from aggregator.search import notices
from aggregator.search.compiler import CompiledQuery
from aggregator.search.ordering import Ordering
from aggregator.search.paging import PageCursor
from aggregator.search.presentation import Presenter
from aggregator.search.ranking import Ranking
from aggregator.search.results import Entry
from aggregator.store.query import OBSERVATIONS, RECORDS, all_of, any_of, labelled
from aggregator.store.rows import KeyValue, ObservationRow, RecordRow, SessionRow
from aggregator.text.prose import truncate

_PASSAGES = 2
_PASSAGE_CHARACTERS = 300
_SURE_PREFIX = 8  # a shorter label, such as "1", starts some session's id by chance


class _Results:
    """One stretch of a search's order."""

    def __init__(
        self, context: RequestContext, plan: Plan, of_observations: bool, limit: int, offset: int
    ) -> None:
        self.compiled = compiled = CompiledQuery(plan, context.snapshot, context.caller)
        ranking = Ranking(compiled, waits_for_embedding=not of_observations)
        ordering = Ordering(compiled, ranking, of_observations)
        self.order = ordering.fix()
        walked = ordering.entries(self.order, PageCursor(b"", 0, ""), offset + limit)
        self.entries: list[Entry] = [entry for entry, _ in walked][offset:]
        self.presenter = Presenter(compiled, ranking, "summary", context.zone)
        self.presenter.read_ahead(self.entries)
        self.warnings = ranking.warnings
        self.notices = [
            *plan.notices,
            *notices.about(compiled, ranking, self.order, of_observations),
            *compiled.identities.notices,
        ]


def findings(context: RequestContext, plan: Plan, limit: int, offset: int) -> Findings:
    results = _Results(context, plan, False, limit, offset)
    sessions = context.catalog.sessions
    rows = [sessions[entry.id] for entry in results.entries if entry.id in sessions]
    figures = dict(zip((row.id for row in rows), infos(context, rows), strict=True))
    found = []
    for entry in results.entries:
        record = None if entry.id in sessions else context.snapshot.row(entry.id)
        excerpts = results.presenter.lines(entry, _PASSAGES)
        found.append(
            Found(
                score=round(entry.score, 3) if plan.sort == "relevance" else None,
                is_near=entry.is_near,
                passages=[one.text for one in excerpts],
                abandoned_passages=[at for at, one in enumerate(excerpts) if one.abandoned],
                session=figures.get(entry.id),
                record=context.record_header(record) if isinstance(record, RecordRow) else None,
            )
        )
    # Plain text has no syntax in which to follow that advice.
    said = [one for one in results.notices if not one.startswith("With scope:session")]
    return Findings(total=results.order.total, found=found, notices=said, warnings=results.warnings)


def hits(context: RequestContext, plan: Plan, limit: int, offset: int) -> Hits:
    results = _Results(context, plan, True, limit, offset)
    snapshot, sessions = context.snapshot, context.catalog.sessions
    near = [snapshot.row(entry.id) for entry in results.order.head if entry.is_near]
    matched = set(snapshot.groups(all_of([results.compiled.exact, OBSERVATIONS])))
    matched |= {row.session for row in near if isinstance(row, ObservationRow)}
    spent = spending(context, matched & sessions.keys())
    costs = [one.known_cost_usd for one in spent.values() if one.known_cost_usd is not None]
    return Hits(
        total=results.order.total,
        sessions=len(matched),
        tokens=sum(one.tokens.total() for one in spent.values()),
        cost_usd=round(sum(costs), 6) if costs else None,
        unpriced_sessions=len(matched) - sum(one.cost_usd is not None for one in spent.values()),
        hits=[
            Hit(
                session=context.header(sessions[row.session]),
                idx=row.idx,
                type=row.type,
                tool=row.tool,
                ts=context.iso(row.ts),
                snippet=results.presenter.lines(entry, 1)[0].text,
                is_near=entry.is_near,
                abandoned=row.abandoned,
            )
            for entry in results.entries
            if isinstance(row := snapshot.row(entry.id), ObservationRow) and row.session in sessions
        ],
        notices=[*results.warnings, *results.notices],
    )


def filed_under(context: RequestContext, session_id: str, limit: int, offset: int) -> Findings:
    """The notes with this `session_id` and the session that has it, oldest first."""
    if not (given := clean_line(session_id)):
        raise UsageError("The session's id is empty.", "Give an id, or the start of one.")
    session = None
    has_notes = context.snapshot.count(all_of([RECORDS, labelled("session_id", given)]))
    if not has_notes:
        session = context.identities.session(given)
    elif len(named := context.identities.candidates(given)) == 1:
        is_meant = len(given) >= min(_SURE_PREFIX, len(named[0].session_id))
        session = named[0] if is_meant else None
    names = [given, *([session.session_id] if session else [])]
    notes = all_of([RECORDS, any_of([labelled("session_id", name) for name in names])])
    stored = context.snapshot.first_rows(notes, None, "id")
    rows = [row for row in stored if isinstance(row, RecordRow)]
    exact = {KeyValue("session_id", name) for name in names}
    rows = [row for row in rows if exact.intersection(row.keys + row.hidden_keys)] or rows
    dated: list[tuple[int, int, SessionRow | RecordRow]] = [
        (row.created_at, row.id, row) for row in rows
    ]
    dated += [(session.first_ts or 0, session.id, session)] if session else []
    found = [_found(context, row) for *_, row in sorted(dated)[offset : offset + limit]]
    return Findings(total=len(dated), found=found, notices=[], warnings=[])


def _found(context: RequestContext, row: SessionRow | RecordRow) -> Found:
    found = Found(
        score=None, is_near=False, passages=[], abandoned_passages=[], session=None, record=None
    )
    if isinstance(row, SessionRow):
        [found["session"]] = infos(context, [row])
    else:
        found["record"] = context.record_header(row)
        found["passages"] = [truncate(row.text, _PASSAGE_CHARACTERS)]
    return found
