"""The planner: from a syntax tree to a plan. It reads values, sorts out words, and routes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from msgspec.structs import replace

from aggregator.errors import UsageError
from aggregator.model import Shape
from aggregator.query.keys import KeyTable, Vocabulary
from aggregator.query.parser import parse, plain_words
from aggregator.query.periods import period_mentioned, period_words, without_period
from aggregator.query.plan import (
    AllOf,
    AnyOf,
    Condition,
    During,
    Has,
    Near,
    Not,
    Plan,
    Scope,
    SearchMode,
    Sort,
    Text,
    could_be,
    wanted,
)
from aggregator.query.syntax import Either, Filter, Group, Negation, Node, Phrase, Query, Word
from aggregator.query.words import (
    is_prefix,
    is_question,
    meaningful,
    names_no_subject,
    quoted,
    subject_of,
    unquoted,
)
from aggregator.text.folding import MAX_WORD_BYTES, is_unspaced, words

_SHAPES: tuple[Shape, ...] = ("sessions", "records")
_NOT_INDEXED = f"punctuation is not indexed, nor is a run of {MAX_WORD_BYTES} letters or more"
_SHORTEST_SENTENCE = 6  # characters of Chinese, Japanese or Korean that count as several words


def plan_query(dsl: str, vocabulary: Vocabulary, drilldown: bool = False) -> Plan:
    planner = _Planner(vocabulary)
    query = parse(dsl, planner.keys.by_name)
    return planner.plan(query, drilldown, is_paste=bool(query.paste))


def plan_text(text: str, filters: Mapping[str, Sequence[str]], vocabulary: Vocabulary) -> Plan:
    """For text that is never syntax, under filters that each allow any of their values."""
    planner = _Planner(vocabulary)
    if unknown := sorted(filters.keys() - planner.keys.by_name.keys()):
        raise UsageError(f"{unknown[0]} is not a filter key.", "The capabilities list them.")
    terms = [Filter(key, tuple(each), f"{key}:{','.join(each)}") for key, each in filters.items()]
    query = Query(Group(tuple(term for term in terms if term.values)), plain_words(text))
    plan = planner.plan(query, drilldown=False, is_paste="\n" in text.strip())
    # It says what kind of thing is asked for, and is no filter that an empty result could blame.
    return replace(plan, filters=tuple(one for one in plan.filters if one != "source:sessions"))


class _Planner:
    """The state of planning one query: the settings, filters and notices met so far."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.keys = KeyTable(vocabulary)
        self._settings: dict[str, str] = {}
        self._filters: list[str] = []
        self._notices: list[str] = []
        self._asks_for_text = False

    def plan(self, query: Query, drilldown: bool, is_paste: bool) -> Plan:
        for unknown in query.unknown_keys[:5]:
            if key := self.keys.near_miss(unknown):
                self._notices.append(
                    f"{unknown}: is not a filter, so it was searched as text. Did you mean {key}:?"
                )

        plain, others = _split(query.first_line)
        plain += [word.text for word in query.paste]
        strict = self._all(others)
        if self._settings.get("scope") == "session":  # a key of sessions, so it routes to them
            strict = AllOf((*strict.operands, Has("source", "sessions", ("sessions",))))
            self._filters.append("scope:session")
        texts = meaningful(plain, alone=not _has_text(strict))
        has_text = bool(texts) or _has_text(strict)
        self._asks_for_text |= any(word.strip("*") for word in plain)  # a lone * is everything
        if self._asks_for_text and not has_text:
            paths: tuple[Shape, ...] = ()
            self._notices.append(f"The text holds no word to search for: {_NOT_INDEXED}.")
        else:
            paths = self._route(strict)
            if any(len(word.encode()) >= MAX_WORD_BYTES for word in words(" ".join(plain))):
                self._notices.append(f"A word was passed over: {_NOT_INDEXED}.")
        like = self._settings.get("like")
        sort = self._sort(has_text or bool(like), drilldown and "sessions" in paths)
        near = self._near(plain, texts, sort)
        literal = " ".join(plain)
        hint = None if is_paste else period_mentioned(literal, self._vocabulary.now)
        asks_only_when = False
        if like:
            texts, strict, near = (), AllOf(texts + strict.operands), "always"
        elif hint and (near == "always" or (sort == "relevance" and len(plain) > 2)):
            undated = meaningful(without_period(literal, self._vocabulary.now).split(), alone=False)
            asks_only_when = all(map(names_no_subject, undated))
            if asks_only_when or near == "always":
                if undated and undated != texts and not asks_only_when:
                    self._notices.append(
                        f"'{period_words(literal, self._vocabulary.now)}' was taken for a period,"
                        " which ranks rows and need not match. Quote it to require the words."
                    )
                texts, near = undated or texts, "always"
        elif near == "always" and is_question(literal):
            texts = meaningful(subject_of(literal).split(), alone=False) or texts
        return Plan(
            paths=paths,
            words=texts,
            strict=strict,
            sort=sort,
            scope=cast(Scope, self._settings.get("scope", "observation")),
            mode=cast(SearchMode, self._settings.get("mode", "both")),
            near=near,
            like=like,
            literal=literal,
            period_hint=hint,
            asks_only_when=asks_only_when,
            filters=tuple(self._filters),
            notices=tuple(dict.fromkeys(self._notices)),
        )

    def _sort(self, has_text: bool, lists_observations: bool) -> Sort:
        asked = self._settings.get("sort", "relevance")
        if asked != "relevance" or has_text:
            return cast(Sort, asked)
        return "oldest" if lists_observations else "newest"

    def _near(self, plain: list[str], texts: tuple[Text, ...], sort: Sort) -> Near:
        is_semantic = self._settings.get("mode") == "semantic"
        if sort != "relevance":
            if is_semantic and texts and "like" not in self._settings:
                self._notices.append(f"With sort:{sort}, only exact matches are listed.")
            return "never"
        if is_semantic:
            return "always"
        if self._settings.get("mode") == "exact":
            return "never"
        count = sum(bool(words(word)) for word in plain)
        is_sentence = any(sum(map(is_unspaced, text.words)) >= _SHORTEST_SENTENCE for text in texts)
        if len(texts) > 1 and count > 2:
            return "always"
        return "if nothing is exact" if len(texts) > 1 or is_sentence else "never"

    def _route(self, strict: AllOf) -> tuple[Shape, ...]:
        paths = tuple(shape for shape in _SHAPES if could_be(True, strict, shape))
        if not paths:
            self._notices.append(
                f"No row can match {' '.join(self._filters)}: a row is of a session or is a"
                " record, and these rule out both. Drop one, or join them with OR."
            )
        return paths

    def _all(self, nodes: Iterable[Node], negated: bool = False) -> AllOf:
        conditions = [self._condition(node, negated) for node in nodes]
        return AllOf(_one_window([c for c in conditions if c is not None]))

    def _condition(self, node: Node, negated: bool) -> Condition | None:
        """None for a term that selects nothing in or out: a setting, or bare punctuation."""
        match node:
            case Word(text):
                self._asks_for_text |= not negated
                return unquoted(text, "prefix" if is_prefix(text) else "forms")
            case Phrase(text) if text.strip():
                self._asks_for_text |= not negated
                if not (phrase := quoted(text)):
                    self._notices.append(f"A quoted text was passed over: {_NOT_INDEXED}.")
                return phrase
            case Filter():
                return self._filter(node, negated)
            case Negation(operand):
                inner = self._condition(operand, not negated)
                return Not(inner) if inner is not None else None
            case Either(options):
                either = [self._condition(option, negated) for option in options]
                kept = tuple(option for option in either if option is not None)
                return AnyOf(kept) if kept else None
            case Group():
                plain, others = _split(node)
                self._asks_for_text |= bool(plain) and not negated
                strict = self._all(others, negated)
                operands = meaningful(plain, alone=not _has_text(strict)) + strict.operands
                return AllOf(operands) if operands else None
        return None

    def _filter(self, node: Filter, negated: bool) -> Condition | None:
        options = tuple(self.keys.read(node.key, value) for value in node.values)
        if self.keys.by_name[node.key][0].is_setting:
            if negated or len(options) > 1:
                raise UsageError(
                    f"{node.key}: takes one value, and cannot be negated.",
                    f"Write {node.key}:{node.values[0]}, or quote it to search for it as text.",
                )
            value = cast(Has, options[0]).value
            if (earlier := self._settings.get(node.key, value)) != value:
                self._notices.append(
                    f"{node.key}: takes one value, so {node.key}:{earlier[:60]} was passed over."
                )
            self._settings[node.key] = value
            return None
        self._filters.append(f"-{node.written}" if negated else node.written)
        for leaf in wanted(AnyOf(options), negated):
            match leaf:
                case Has("source", name) if not self._vocabulary.shape_of(name):
                    self._notices.append(f"No source named {name} is set up here.")
        return options[0] if len(options) == 1 else AnyOf(options)


def _split(group: Group) -> tuple[list[str], list[Node]]:
    """A group's plain words and its other terms, with those of the groups inside it."""
    plain: list[str] = []
    others: list[Node] = []
    for term in group.terms:
        if isinstance(term, Group):
            inner_plain, inner_others = _split(term)
            plain += inner_plain
            others += inner_others
        elif isinstance(term, Word) and not is_prefix(term.text):
            plain.append(term.text)
        else:
            others.append(term)
    return plain, others


def _has_text(condition: Condition) -> bool:
    return any(isinstance(leaf, Text) for leaf in wanted(condition))


def _one_window(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Join `from:` and `to:`, so that one and the same time of a row must satisfy both."""
    windows = {c for c in conditions if isinstance(c, During) and c.what == "at"}
    if len(windows) < 2:
        return tuple(conditions)
    start = max((w.start for w in windows if w.start), default=None)
    end = min((w.end for w in windows if w.end), default=None)
    return (*(c for c in conditions if c not in windows), During("at", start, end))
