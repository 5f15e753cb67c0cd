"""Tokens and cost in a period, by project, model, source, day or owner."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from aggregator.history.context import RequestContext
from aggregator.history.costs import DAY, QUARTER_HOUR, PricedUsage, Spending, priced_usage
from aggregator.replies.recall import Spent, UsageGrouping, UsageReport
from aggregator.store.protocol import ME
from aggregator.store.tables import Between


def report(
    context: RequestContext, period: str | None, by: UsageGrouping, project: str | None
) -> UsageReport:
    is_bounded = (period or "").strip().lower() not in ("", "all", "all time")
    start, end = context.period(period or "") if is_bounded else (None, None)
    day_of = cache(lambda quarter: context.iso(quarter)[:10])
    me = context.snapshot.member or ME
    keys: dict[UsageGrouping, Callable[[PricedUsage], str | None]] = {
        "project": lambda usage: context.top_level(usage.session).project,
        "model": lambda usage: usage.model,
        "source": lambda usage: usage.session.source,
        "day": lambda usage: day_of(usage.start),
        "owner": lambda usage: context.snapshot.owner_of(usage.session.id) or me,
    }
    groups = defaultdict(list)
    where = {"ts": Between(start, end), **context.in_project(project)}
    for usage in priced_usage(context, where, QUARTER_HOUR if by == "day" else DAY):
        groups[keys[by](usage) or "unknown"].append(usage)
    sums = [_summed(context, key, groups[key]) for key in sorted(groups, reverse=by == "day")]
    if by != "day":
        sums.sort(key=lambda one: (-(one["cost_usd"] or 0), -one["total_tokens"]))
    return UsageReport(
        first_day=None if start is None else context.iso(start)[:10],
        last_day=None if end is None else context.iso(end - 1)[:10],
        by=by,
        total=_summed(context, "total", [usage for its in groups.values() for usage in its]),
        groups=sums,
    )


def _summed(context: RequestContext, key: str, usages: list[PricedUsage]) -> Spent:
    spent = Spending()
    for usage in usages:
        spent.add(usage)
    return Spent(
        key=key,
        sessions=len({context.top_level(usage.session).id for usage in usages}),
        tokens=spent.by_kind(),
        total_tokens=spent.tokens.total(),
        cost_usd=spent.known_cost_usd and round(spent.known_cost_usd, 6),
        unpriced_tokens=spent.unpriced_tokens,
    )
