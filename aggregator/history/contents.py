"""What there is to search: the sources with their counts, the filter keys, tags and projects."""

from collections import Counter
from datetime import tzinfo

from aggregator.history.context import RequestContext
from aggregator.query.keys import KEYS
from aggregator.replies import Capabilities, IndexState, KeyHelp, SourceSummary
from aggregator.replies.embedding import EmbeddingState
from aggregator.store.protocol import Count, Search, Snapshot, TermLookup
from aggregator.store.query import RECORDS, labelled
from aggregator.store.rows import SessionRow
from aggregator.store.tables import Tables
from aggregator.util.clock import iso

SessionGroups = list[tuple[str, bool, int, int | None]]
"""A source, whether these are its top-level sessions, their number, and their last time."""

_FREQUENT = 15


def capabilities(
    context: RequestContext,
    summaries: list[SourceSummary],
    index: IndexState,
    embedding: EmbeddingState,
) -> Capabilities:
    tables, snapshot = context.tables, context.snapshot
    [(_, *ends)] = tables.groups(SessionRow, {}, [], (), ["first_ts"], ["last_ts"])
    records = snapshot.search([Search(RECORDS, 1, "ts", last) for last in (False, True)])
    times = [*filter(None, ends), *(hit.ts for hits in records for hit in hits)]
    projects = Counter(tables.counts(SessionRow, {"parent_id": None}, "project"))
    tags = Counter(tables.counts(SessionRow, {}, "tag"))
    tags.update(snapshot.labels("tag", RECORDS, _FREQUENT))
    found = Capabilities(
        ok=True,
        sources=summaries,
        keys=_keys(snapshot),
        date_range={
            "oldest": iso(min(times, default=None), context.zone),
            "newest": iso(max(times, default=None), context.zone),
        },
        tags=[tag for tag, _ in tags.most_common(_FREQUENT)],
        projects=[project for project, _ in projects.most_common(_FREQUENT)],
        index=index,
        embedding=embedding,
    )
    if snapshot.member:
        found["owners"] = list(
            dict.fromkeys([snapshot.member, *sorted(snapshot.owners().values())])
        )
    return found


def session_groups(tables: Tables) -> SessionGroups:
    return tables.groups(SessionRow, {}, ["source", "is_top"], maxima=["last_ts"])


def sources(context: RequestContext) -> list[SourceSummary]:
    snapshot, groups = context.snapshot, session_groups(context.tables)
    names = sorted(snapshot.sources.keys() - snapshot.unseen.sources)
    rows = [labelled("source", name) for name in names if snapshot.sources[name].shape == "records"]
    snapshot.expect(ask for one in rows for ask in (Count(one), Search(one, 1, "ts", True)))
    return [source(name, snapshot, groups, context.zone) for name in names]


def source(name: str, snapshot: Snapshot, groups: SessionGroups, zone: tzinfo) -> SourceSummary:
    row = snapshot.sources.get(name)
    if row and row.shape == "records":
        rows = labelled("source", name)
        count = snapshot.count(rows)
        times = [hit.ts for hit in snapshot.first(rows, 1, "ts", descending=True)]
    else:
        count = sum(count for own, is_top, count, _ in groups if own == name and is_top)
        times = [last or 0 for own, _, _, last in groups if own == name]
    built_in = [key.name for key in KEYS if row and key.applies_to == row.shape]
    return SourceSummary(
        name=name,
        shape=row.shape if row else None,
        count=count,
        newest=iso(max(times, default=None), zone),
        last_synced=iso(row.last_synced if row else None, zone),
        filter_keys=built_in + [key.name for key in (row.filter_keys if row else ())],
    )


def _keys(snapshot: Snapshot) -> list[KeyHelp]:
    keys = []
    for key in KEYS:
        keys.append(
            KeyHelp(
                key=key.name, applies_to=key.applies_to, meaning=key.meaning, example=key.example
            )
        )
        if key.values:
            keys[-1]["values"] = list(key.values)
    declared = {key: None for one in snapshot.sources.values() for key in one.filter_keys}
    snapshot.expect(TermLookup("facets", f"{key.name}=", True, RECORDS) for key in declared)
    for own in declared:
        values = own.values or tuple(snapshot.labels(own.name, RECORDS, 1)) or ("VALUE",)
        example = f'{own.name}:"{values[0]}"' if " " in values[0] else f"{own.name}:{values[0]}"
        keys.append(
            KeyHelp(key=own.name, applies_to="records", meaning=own.description, example=example)
        )
    return keys
