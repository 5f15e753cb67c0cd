"""Notices: sentences that say why a result is not what was hoped for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from aggregator.query.plan import AllOf, Condition, Plan, Text, leaves
from aggregator.query.words import is_prose, is_question
from aggregator.search.compiler import CompiledQuery
from aggregator.search.more_like_this import MoreLikeThis
from aggregator.search.paging import ResultSet
from aggregator.store.protocol import Count, Request, SessionCount
from aggregator.store.query import PROSE, RECORDS, TITLES, Query, all_of
from aggregator.text.external import label
from aggregator.text.prose import counted, truncate

if TYPE_CHECKING:
    from aggregator.search.ranking import Ranking

_MAX_ABSENT = 5
_MAX_WIDENED = 6  # terms; each costs a pass over the index


def about(
    query: CompiledQuery, ranking: "Ranking", order: ResultSet, lists_observations: bool
) -> list[str]:
    plan = query.plan
    if query.like:
        return _about_likes(query, query.like, ranking, order)
    said = []
    if lists_observations and "records" in plan.paths:
        records = query.snapshot.count(all_of([query.exact, RECORDS]))
        if records:
            said.append(
                f"Drilldown leaves out {counted(records, 'matching record')};"
                " add source:records to see them."
            )
    if (
        lists_observations
        and not order.exact
        and query.snapshot.count(all_of([query.exact, TITLES]))
    ):
        said.append("A session's title matches; search without drilldown to see it.")
    is_loose = plan.near == "always" or (len(plan.words) > 1 and not order.exact)
    if is_loose and (absent := _absent_words(query)):
        said.append(f"No conversation holds {absent}: it may never have come up.")
    elif ranking.later and (later := query.snapshot.catalog.sessions.get(ranking.later)):
        said.append(f"A later session, {label(later.session_id)}, also covers this.")
    if order.exact or not plan.paths:
        return said
    for typed, meant in query.corrections.items():
        used = (
            f", so near rows use '{meant.written}'." if order.total else f". Try '{meant.written}'."
        )
        said.append(f"'{typed.written}' is nowhere{used}")
    if order.total:
        said.append(f"Nothing is an exact match{_why_near(query, ranking)}.")
    elif plan.filters:
        said.append(f"Nothing matches with {' '.join(plan.filters)[:300]}.")
    else:
        said.append("Nothing matches exactly." if plan.words else "Nothing matches.")

    has_quotes = any(text.match == "exact" for text in plan.wanted_text)
    if has_quotes and plan.near == "always" and not order.total:
        said.append("Quoted text is strict; to search a paste as it is, start it on a second line.")

    if plan.filters and ((matches := _count(query, _unfiltered(query))) or not order.total):
        those = f"Without {' '.join(plan.filters)[:300]}" if order.total else "Without filters"
        said.append(f"{those}, {matches or 'nothing'} would match{'' if matches else ' either'}.")
    if _could_widen(plan) and (cards := query.cards_anywhere(plan.exact)):
        matches = counted(len(cards), "session")
        said.append(f"With scope:session, where terms may lie apart, {matches} would match.")
    return said


def requests(query: CompiledQuery, lists_observations: bool) -> Iterator[Request]:
    """What `about` may ask, as far as that is cheap or likely."""
    plan = query.plan
    if lists_observations:
        yield from (Count(all_of([query.exact, kind])) for kind in (RECORDS, TITLES))
    if _is_in_words(plan) and len(plan.words) > 1:
        yield from (Count(_in_prose(query, text)) for text in plan.words)


def requests_if_nothing_is_exact(query: CompiledQuery) -> Iterator[Request]:
    if query.plan.filters:
        yield SessionCount(_unfiltered(query))
    if _could_widen(query.plan):
        yield from query.counts_for_anywhere(query.plan.exact)


def _unfiltered(query: CompiledQuery) -> Query:
    return query.rows(AllOf(tuple(filter(_is_only_text, query.plan.exact.operands))))


def _could_widen(plan: Plan) -> bool:
    return plan.scope == "observation" and 1 < len(plan.exact.operands) <= _MAX_WIDENED


def _is_in_words(plan: Plan) -> bool:
    return is_question(plan.literal) or is_prose(plan.literal)


def _in_prose(query: CompiledQuery, text: Text) -> Query:
    return all_of([query.terms.match(text), PROSE, query.history])


def _absent_words(query: CompiledQuery) -> str:
    """Those of a question that no prose holds. Of a paste, most words are only in logs."""
    if not _is_in_words(query.plan):
        return ""
    texts = [text for text in query.plan.words if text not in query.corrections]
    counts = query.snapshot.counts([_in_prose(query, text) for text in texts])
    absent = [text.written for text, count in zip(texts, counts, strict=True) if not count]
    return " or ".join(f"'{truncate(one, 40)}'" for one in absent[:_MAX_ABSENT])


def _why_near(query: CompiledQuery, ranking: "Ranking") -> str:
    if ranking.used_meaning:
        return ": these near rows hold some of the words, or are close in meaning"
    if len(query.corrections) == len(query.words):
        return ""
    return ": these near rows hold only some of the words"


def _about_likes(
    query: CompiledQuery, like: MoreLikeThis, ranking: "Ranking", order: ResultSet
) -> list[str]:
    plan = query.plan
    given = (plan.like or "")[:60]
    if not like.rows:
        return [f"Nothing has an id that starts with '{given}'."]
    said = []
    if like.words and not ranking.used_meaning:
        words = ", ".join(text.written for text in like.words)
        said.append(f"Likeness to {given} is judged by its rarest words: {words[:300]}.")
    if not order.total:
        filters = f" with {' '.join(plan.filters)[:300]}" if plan.filters else ""
        said.append(f"Nothing is like {given}{filters}.")
    return said


def _count(query: CompiledQuery, rows: Query) -> str:
    groups = query.snapshot.groups(rows)
    found = {
        "session": len({query.cards.get(session, session) for session in groups if session}),
        "record": groups.get(0, 0),
    }
    return " and ".join(counted(count, noun) for noun, count in found.items() if count)


def _is_only_text(condition: Condition) -> bool:
    return all(isinstance(leaf, Text) for leaf in leaves(condition))
