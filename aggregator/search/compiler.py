"""The compiler: from a plan to the store's query tree, with ids and words looked up."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from itertools import filterfalse
from typing import cast

from aggregator.query.plan import (
    AllOf,
    AnyOf,
    Condition,
    During,
    Has,
    Leaf,
    Not,
    Plan,
    Text,
    leaves,
    wanted,
)
from aggregator.search.ids import SESSION_KEYS, Identities, calling_sessions
from aggregator.search.more_like_this import MoreLikeThis
from aggregator.search.owners import owned_by
from aggregator.search.projects import ProjectFilter
from aggregator.search.spelling import Speller, checked_words
from aggregator.search.terms import TermExpansion, Word
from aggregator.store.protocol import SessionCount, Snapshot
from aggregator.store.query import (
    EVERYTHING,
    HIDDEN,
    NOTHING,
    RECORDS,
    SPOKEN,
    SUBAGENTS,
    TITLES,
    Comparison,
    Filter,
    Match,
    Query,
    Range,
    Term,
    all_of,
    any_of,
    any_term,
    between,
    in_sessions,
)
from aggregator.text.folding import name_test
from aggregator.util.caller import Caller
from aggregator.util.clock import to_micros

_ID_KEYS = ("session", "top", "id")

Turn = tuple[int, int]
"""A session, and the `idx` from which it is left out."""


class CompiledQuery:
    """A plan as queries on one snapshot: its exact rows, its near rows, and their cards."""

    def __init__(
        self, plan: Plan, snapshot: Snapshot, caller: Caller, left_out: list[Turn] | None = None
    ) -> None:
        self.plan = plan
        self.snapshot = snapshot
        self.terms = TermExpansion(snapshot)
        self.identities = Identities(snapshot, caller)
        self._caller = caller
        self._leaves: dict[Leaf, Query] = {}
        self.terms.expect(checked_words(plan.words))
        self.terms.expand(leaf for leaf in leaves(plan.exact) if isinstance(leaf, Text))
        self._catalog = snapshot.catalog
        self._wanted_filters = [leaf for leaf in wanted(plan.strict) if isinstance(leaf, Has)]
        filters = [leaf for leaf in leaves(plan.strict) if isinstance(leaf, Has)]
        self.identities.fetch(has.value for has in filters if has.key in _ID_KEYS)
        self.left_out = self._calling_turns() if left_out is None else left_out

    @cached_property
    def exact(self) -> Query:
        return NOTHING if self.like else self.rows(self.plan.exact)

    @cached_property
    def allowed(self) -> Query:
        """The rows that could be near: all that is strict holds for them."""
        itself = [self.like.itself] if self.like else []
        return all_of([self.rows(self.plan.strict, as_evidence=False)], but_not=itself)

    @cached_property
    def near(self) -> Query:
        """Rows with any of the plain words, the exact ones among them."""
        self.terms.expand(self.words)
        some = [part for text in self.words for part in self.terms.partial_matches(text)]
        if (hint := self.plan.period_hint) and self.plan.asks_only_when:
            some.append(all_of([SPOKEN, _during(During("at", hint.start, hint.end))]))
        return all_of([self.allowed, any_of(some)])

    @cached_property
    def like(self) -> MoreLikeThis | None:
        return (
            MoreLikeThis(self.plan.like, self.snapshot, self.identities) if self.plan.like else None
        )

    @cached_property
    def corrections(self) -> dict[Text, Text]:
        """For each plain word that is nowhere and looks mistyped, the one that was meant."""
        return Speller(self.snapshot, self.terms, self.history).corrections(self.plan.words)

    @cached_property
    def words(self) -> list[Text]:
        """The words of which a near row has some."""
        if self.like:
            return list(self.like.words)
        return [self.corrections.get(text, text) for text in self.plan.words]

    @cached_property
    def texts(self) -> list[Text]:
        """The text that a row is ranked by and that its snippet marks."""
        strict = [text for text in self.plan.wanted_text if text not in self.plan.words]
        return list(dict.fromkeys([*self.words, *strict]))

    @cached_property
    def scored_words(self) -> list[Word]:
        """The words that rank, the rarest first."""
        return self.terms.scored_words(self.texts)

    @cached_property
    def history(self) -> Query:
        """Every row that a search could find."""
        return all_of([EVERYTHING], but_not=self._never_hits)

    def rows(self, condition: AllOf, as_evidence: bool = True) -> Query:
        if not self.plan.paths:
            return NOTHING
        is_wide = self.plan.scope == "session"
        query = self.anywhere(condition, as_evidence) if is_wide else self._compile(condition)
        never = self._never_hits
        if any(isinstance(one, Text) for one in condition.operands):  # a hidden row has no text
            never = [rows for rows in never if rows is not HIDDEN]
        return Filter(all_of([query], but_not=never))

    @cached_property
    def cards(self) -> dict[int, int]:
        """For each subagent, the session on whose card its hits are counted."""
        own = {session for has in self._wanted_filters for session in self._own_cards(has)}
        if not own:
            return self._catalog.tops
        return {
            child: next((one for one in self._catalog.lineage(child) if one in own), top)
            for child, top in self._catalog.tops.items()
        }

    def members(self, card: int) -> list[int]:
        """The sessions whose hits count on a card."""
        return [one for one in self._catalog.family(card) if self.cards.get(one, one) == card]

    @property
    def is_one_session(self) -> bool:
        return any(
            isinstance(has, Has) and has.key in _ID_KEYS and len(self.identities.sessions(has)) == 1
            for has in self.plan.strict.operands
        )

    @property
    def names_observations(self) -> bool:
        """Whether every row asked for is an observation, named by its id."""

        def names_one(one: Condition) -> bool:
            is_id = isinstance(one, Has) and one.key == "id"
            return is_id and bool(self.identities.observation(cast(Has, one).value))

        return any(
            all(map(names_one, c.operands)) if isinstance(c, AnyOf) else names_one(c)
            for c in self.plan.strict.operands
        )

    @property
    def follows_sessions(self) -> bool:
        """Whether a session's old rows may start or stop matching as it grows."""
        return self.plan.scope == "session" or any(
            isinstance(leaf, During) and leaf.what == "active" for leaf in leaves(self.plan.strict)
        )

    @property
    def tells_rows_apart(self) -> bool:
        """Whether some of a session's observations may match and others not."""
        return not all(map(_is_session_wide, wanted(self.plan.exact)))

    @cached_property
    def _never_hits(self) -> list[Query]:
        never = [HIDDEN] if self.plan.wanted_text else [HIDDEN, TITLES]
        for session, idx in self.left_out:
            never.append(all_of([Term("session", session), between("idx", idx, None)]))
            row = self._catalog.sessions.get(session)
            if row and row.prompts <= 1:  # the title only repeats that turn
                never.append(Term("id", session))
        return never

    def _calling_turns(self) -> list[Turn]:
        named = {
            session
            for has in self._wanted_filters
            if has.key in _ID_KEYS
            for session in self.identities.sessions(has)
        }
        calling = calling_sessions(self.snapshot, self._caller)
        return [(row.id, row.turn_start) for row in calling if row.id not in named]

    def _compile(self, condition: Condition) -> Query:
        match condition:
            case AllOf(operands):
                return all_of(
                    [self._compile(c) for c in operands if not isinstance(c, Not)],
                    but_not=[self._compile(c.operand) for c in operands if isinstance(c, Not)],
                )
            case AnyOf(operands):
                return any_of([self._compile(operand) for operand in operands])
            case Not(operand):
                return all_of([EVERYTHING], but_not=[self._compile(operand)])
        if condition not in self._leaves:
            self._leaves[condition] = self._leaf(condition)
        return self._leaves[condition]

    def _leaf(self, leaf: Leaf) -> Query:
        if isinstance(leaf, Text):
            return self.terms.match(leaf)
        if isinstance(leaf, During):
            return _during(leaf)
        match leaf:
            case Has("source", "records"):
                return RECORDS
            case Has("source", "sessions"):
                return all_of([EVERYTHING], but_not=[RECORDS])
            case Has("source", "subagents"):
                return SUBAGENTS
            case Has("id"):
                return self._id(leaf)
            case Has("session" | "top" | "agent", fields=()):
                return in_sessions(self.identities.sessions(leaf))
            case Has("owner", given, fields=()):
                return owned_by(given, self.snapshot)
            case Has("project", given):
                return ProjectFilter(given, self.snapshot, self._caller).rows
            case Has("conversation_type", given):
                return any_of([self._conversations(given), _comparison(leaf)])
        return _comparison(leaf)

    def _conversations(self, kind: str) -> Query:
        """The sessions that are `chat` or `code`, which is their source's to say."""
        chats = {name for name, source in self.snapshot.sources.items() if source.is_chat}
        sources = {"chat": chats, "code": self._catalog.sources - chats}
        named = [name for one in filter(name_test(kind), sources) for name in sources[one]]
        return any_term("session.source", named)

    def _id(self, has: Has) -> Query:
        if record := self.identities.record(has.value):
            return Term("id", record.id)
        if observation := self.identities.observation(has.value):
            session, idx = observation
            return all_of([Term("session", session.id), between("idx", idx, idx + 1)])
        return in_sessions(self.identities.sessions(has))

    def _own_cards(self, has: Has) -> Collection[int]:
        if has.key == "session":
            return self.identities.sessions(has)[:1]
        if has.key in ("top", "id", "agent") or (has.key, has.value) == ("source", "subagents"):
            return self.identities.sessions(has)
        return ()

    def anywhere(self, condition: AllOf, as_evidence: bool = True) -> Query:
        """For `scope:session`: the rows of those sessions in which each term holds somewhere."""
        base, cards = self._picked(condition), self._card_finder(condition)

        def rows_of(chosen: set[int]) -> Query:
            return all_of([base, in_sessions([m for card in chosen for m in self.members(card)])])

        chosen = _meeting(_terms_of(condition), cards)
        shown = [leaf for leaf in wanted(condition) if as_evidence and not _is_session_wide(leaf)]
        evidence = AnyOf(tuple([leaf for leaf in shown if not isinstance(leaf, During)] or shown))
        with_evidence = all_of([rows_of(chosen), self._compile(evidence)])
        return any_of([with_evidence, rows_of(chosen - _meeting(evidence, cards))])

    def cards_anywhere(self, condition: AllOf) -> set[int]:
        """The cards of those rows."""
        return _meeting(_terms_of(condition), self._card_finder(condition))

    def counts_for_anywhere(self, condition: AllOf) -> Iterator[SessionCount]:
        """What those two will ask."""
        base, terms = self._picked(condition), _terms_of(condition)
        is_negated = any(wanted(terms, negated=True))
        for one in (*leaves(terms), *([AllOf(())] if is_negated else [])):
            yield SessionCount(all_of([base, self._compile(one)]))

    def _card_finder(self, whole: AllOf) -> Callable[[Condition], set[int]]:
        """It gives the cards with a row that meets one part of a condition."""
        base = self._picked(whole)
        self.snapshot.expect(self.counts_for_anywhere(whole))

        @cache
        def cards(condition: Condition) -> set[int]:
            groups = self.snapshot.groups(all_of([base, self._compile(condition)]))
            return {self.cards.get(session, session) for session in groups if session}

        return cards

    def _picked(self, condition: AllOf) -> Query:
        picks = AllOf(tuple(filter(_picks_sessions, condition.operands)))
        return all_of([self._compile(picks)], but_not=self._never_hits)


def _comparison(has: Has) -> Query:
    """The rows with a filter's value in one of its key's fields."""
    value = has.value.removesuffix("*")
    if has.is_fragment:
        return any_of([Match(field, "contains", (value,)) for field in has.fields])
    how: Comparison = "equals" if value == has.value else "prefix"
    return any_of([Match(field, how, (value,)) for field in has.fields])


def _during(window: During) -> Query:
    start, end = (to_micros(time) if time else None for time in (window.start, window.end))
    if window.what == "at":
        return any_of([between(field, start, end) for field in ("ts", "created")])
    latest = "session.last_ts" if window.what == "active" else "session.first_ts"
    return all_of([Range(latest, start, None), Range("session.first_ts", None, end)])


def _meeting(condition: Condition, cards: Callable[[Condition], set[int]]) -> set[int]:
    """The cards that meet a condition, given the cards that have a row for each of its terms."""
    match condition:
        case AllOf(operands) if operands:
            return set.intersection(*(_meeting(one, cards) for one in operands))
        case AnyOf(operands):
            return set().union(*(_meeting(one, cards) for one in operands))
        case Not(operand):
            return cards(AllOf(())) - _meeting(operand, cards)
    return cards(condition)


def _is_session_wide(leaf: Leaf) -> bool:
    if isinstance(leaf, During):
        return leaf.what != "at"
    if isinstance(leaf, Text) or (leaf.shapes == ("records",) and leaf.key != "source"):
        return False
    return not any(field.startswith("observation.") for field in leaf.fields)


def _terms_of(condition: AllOf) -> AllOf:
    return AllOf(tuple(filterfalse(_picks_sessions, condition.operands)))


def _picks_sessions(condition: Condition) -> bool:
    return all(isinstance(leaf, Has) and leaf.key in SESSION_KEYS for leaf in leaves(condition))
