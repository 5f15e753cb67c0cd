"""Lists of sessions, with their tokens, cost and changed files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from aggregator.history.context import RequestContext, answers_in
from aggregator.history.costs import Spending, spending
from aggregator.replies.reading import Coverage, SessionInfo, SessionList
from aggregator.store.protocol import Count
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.store.tables import Between, Where, of_sessions

SUCCESSFUL_CALLS: Where = {"type": "tool_use", "is_error": False}


def recent_sessions(
    context: RequestContext,
    project: str | None,
    by: Literal["activity", "start"],
    limit: int,
    offset: int,
) -> SessionList:
    where = {"is_top": True, "messages": Between(1, None), **context.in_project(project, "id")}
    order = ["is_automated", "-last_ts" if by == "activity" else "-first_ts", "-id"]
    ids = context.tables.values(SessionRow, where, ["id"], order, offset + limit)[offset:]
    rows = [row for (one,) in ids if (row := context.catalog.sessions.get(one))]
    return SessionList(total=context.tables.count(SessionRow, where), sessions=infos(context, rows))


def coverage(context: RequestContext, files: Mapping[str, int]) -> list[Coverage]:
    """`files` has the number on disk for each source."""
    found = {
        name: Coverage(source=name, files=count, sessions=0, exchanges=0)
        for name, source in context.snapshot.sources.items()
        if source.shape == "sessions" and (count := files.get(name, 0))
    }
    for name, count, prompts in context.tables.groups(SessionRow, {}, ["source"], sums=["prompts"]):
        on_disk = files.get(name, 0)
        found[name] = Coverage(source=name, files=on_disk, sessions=count, exchanges=prompts)
    return [found[name] for name in sorted(found)]


def infos(context: RequestContext, rows: Sequence[SessionRow]) -> list[SessionInfo]:
    if not rows:
        return []
    ids = [row.id for row in rows]
    spent = spending(context, ids)
    context.snapshot.expect(Count(answers_in(row)) for row in rows if row.id not in spent)
    unanswered = (row for row in rows if row.id not in spent and context.is_unanswered(row))
    spent |= {row.id: Spending() for row in unanswered}
    changed = defaultdict(list)
    where = {**of_sessions(ids), **SUCCESSFUL_CALLS}
    groups = context.tables.groups(
        ObservationRow, where, ["session", "changed_path"], minima=["idx"]
    )
    for session, path, *_ in sorted(groups, key=lambda group: group[-1]):
        changed[session].append(path)
    return [
        SessionInfo(
            **context.header(row),
            tokens=one.by_kind() if (one := spent.get(row.id)) else None,
            cost_usd=round(one.cost_usd, 6) if one and one.cost_usd is not None else None,
            files_changed=changed[row.id],
        )
        for row in rows
    ]
