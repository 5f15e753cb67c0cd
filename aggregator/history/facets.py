"""Facet counts for a search, by source, project and date, and the values of filter keys."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

from dateutil.relativedelta import relativedelta

from aggregator.history.context import RequestContext
from aggregator.query.plan import Plan
from aggregator.replies.browsing import Bucket, Facet, Facets
from aggregator.search.aggregations import exact_cards
from aggregator.search.compiler import CompiledQuery
from aggregator.store.query import OBSERVATIONS, RECORDS, TITLES, Query, all_of
from aggregator.store.rows import SessionRow
from aggregator.text.folding import fold_label
from aggregator.util.clock import from_micros, to_micros
from aggregator.util.paths import last_name
from aggregator.util.projects import short_names

_VALUES = 200
_MAX_BUCKETS = 100
_MIN_BUCKETS = 16
_MIDNIGHT = {"hour": 0, "minute": 0}
# For each stride: how long it is, and the fields that are reset where one begins.
_STRIDES: list[tuple[relativedelta, dict[str, int]]] = [
    (relativedelta(minutes=1), {}),
    (relativedelta(hours=1), {"minute": 0}),
    (relativedelta(days=1), _MIDNIGHT),
    (relativedelta(weeks=1), _MIDNIGHT),
    (relativedelta(months=1), {"day": 1, **_MIDNIGHT}),
    (relativedelta(years=1), {"month": 1, "day": 1, **_MIDNIGHT}),
]


def facets(context: RequestContext, plan: Plan, drilldown: bool) -> Facets:
    compiled = CompiledQuery(plan, context.snapshot, context.caller)
    lists_observations = drilldown and "sessions" in plan.paths
    sources, projects = Counter[str](), Counter[str]()
    groups = context.catalog.checkouts.groups
    owners = {fold_label(top): fold_label(tops[0]) for tops in groups for top in tops}
    if not lists_observations:
        records = all_of([compiled.exact, RECORDS])
        sources.update(context.snapshot.labels("source", records))
        for folder, count in context.snapshot.labels("project", records).items():
            projects[owners.get(folder, folder)] += count
    paths = _project_paths(context)
    for card, entry in exact_cards(compiled)[0].items():
        if row := context.catalog.sessions.get(card):
            count = entry.count if lists_observations else 1
            sources[row.source] += count
            projects[fold_label(row.project or "")] += count
    del projects[""]
    rows = [compiled.exact, OBSERVATIONS] if lists_observations else [compiled.exact]
    return Facets(
        sources=[Facet(name=name, value=name, count=n) for name, n in (+sources).most_common()],
        projects=[
            Facet(
                name=paths.get(one, one),
                value=f"={paths.get(one, one)}",
                count=n,
            )
            for one, n in (+projects).most_common()
        ],
        timeline=_timeline(context, all_of(rows, but_not=[TITLES])),
    )


def filter_values(context: RequestContext) -> dict[str, list[str]]:
    """For the keys whose values come from the history, the commonest."""
    snapshot, paths = context.snapshot, _project_paths(context)
    fields = {key: key for key in ("source", "project", "branch", "host", "tag", "topic")}
    found = {
        key: Counter(context.tables.counts(SessionRow, {}, field))
        for key, field in (fields | {"agent": "agent_type"}).items()
    }
    for key in ("source", "tag", "topic", "author", "repo"):
        found.setdefault(key, Counter()).update(snapshot.labels(key, RECORDS, _VALUES))
    for key in ("tool", "server", "model"):
        found[key] = Counter(snapshot.labels(key, OBSERVATIONS, _VALUES))
    if snapshot.member:
        found["owner"] = Counter([snapshot.member, *snapshot.owners().values()])
    values = {key: [one for one, _ in each.most_common(_VALUES)] for key, each in found.items()}
    return values | {"project": [_naming(path, paths, context) for path in values["project"]]}


def _project_paths(context: RequestContext) -> dict[str, str]:
    """The index has each path folded, and only a session knows how it was written."""
    return {fold_label(path): path for _, path, _ in context.catalog.places if path}


def _naming(project: str, paths: dict[str, str], context: RequestContext) -> str:
    """The folder's name, or its exact short name if that is a fragment of another project's too."""
    name = last_name(project).casefold()
    fragment = fold_label(name)
    others = (place[:2] for place in context.catalog.places if place[1] != project)
    if name and not any(fragment in fold_label(f"{cwd}\n{path}") for cwd, path in others):
        return name
    namesakes = [path for folded, path in paths.items() if fragment in folded]
    return f"={short_names({project, *namesakes})[project] if project in namesakes else project}"


def _timeline(context: RequestContext, rows: Query) -> list[Bucket]:
    ends = [hit.ts for last in (False, True) for hit in context.snapshot.first(rows, 1, "ts", last)]
    if not ends:
        return []
    edges = _edges(*(from_micros(ts, context.zone) for ts in ends))
    # An hour that the clocks skip has no length, and the index refuses an empty range.
    starts = {to_micros(edge): edge for edge in edges}
    times = sorted(starts)
    written = "%Y-%m-%d" if edges[1] - edges[0] >= timedelta(days=1) else "%Y-%m-%dT%H:%M"
    return [
        Bucket(
            first=starts[start].strftime(written),
            last=from_micros(end - 1, context.zone).strftime(written),
            count=count,
        )
        for (start, end), count in zip(
            pairwise(times), context.snapshot.histogram(rows, times), strict=True
        )
    ]


def _edges(first: datetime, last: datetime) -> list[datetime]:
    """By the finest stride that needs no more than `_MAX_BUCKETS`."""
    for stride, reset in _STRIDES:
        edges = [first.replace(second=0, microsecond=0, **reset)]  # type: ignore[arg-type]
        while edges[-1] <= last and (len(edges) <= _MAX_BUCKETS or stride.years):
            edges.append(edges[-1] + stride)
        if edges[-1] > last:
            break
    while len(edges) <= _MIN_BUCKETS and not stride.years:  # so that bars are of a like width
        edges.insert(0, edges[0] - stride)
    return edges
