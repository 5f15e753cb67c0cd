"""Term expansion: the forms of a query's words that the index holds, and the weight of each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from aggregator.query.plan import Text
from aggregator.search.forms import add_other_languages, form_lookups, forms_among, language_lookups
from aggregator.store.analysis import idf
from aggregator.store.protocol import Snapshot, TermLookup
from aggregator.store.query import (
    PROSE,
    PROSE_FACET,
    Boost,
    Constant,
    DisMax,
    Phrase,
    Query,
    Term,
    all_of,
    any_of,
    any_term,
)
from aggregator.text.english import STOP_WORDS, stems
from aggregator.text.folding import is_unspaced
from aggregator.text.identifiers import is_symbol_name

_TEXT_SHARE = 0.3
_PROSE_FLOOR = 0.7
"""The least that prose scores for a word, so that a long text is read for its best passage."""
_OTHER_FORM_SHARE = 0.8
_SCORED_FORMS = 12
_SCORED_WORDS = 64
_ALL_PROSE = TermLookup("facets", PROSE_FACET)
_VERSION = re.compile(r"[0-9]+(?:\.[0-9]+)+")
_COMPOUND = re.compile(r"[A-Za-z]+(?:[-_][A-Za-z]+)+")


def phrase(words: tuple[str, ...]) -> Query:
    if len(words) == 1:
        return Term("text", words[0])
    return Phrase(words)


@dataclass
class Word:
    """One word of a query, with its forms in the index and the number of rows that hold each."""

    written: str
    forms: dict[str, int]
    subword_forms: dict[str, int]
    stems: list[str]
    rows: int
    """At least about this many hold it."""
    weight: float
    """Its IDF in prose, where logs cannot make it common; or else in all rows."""
    stem_rows: dict[str, int]
    """The number of rows of prose with each stem."""

    @cached_property
    def match(self) -> Query:
        parts = [any_term("subwords", self.subword_forms)] if self.subword_forms else []
        return any_of([any_term("text", self.forms), *parts])

    @cached_property
    def in_prose(self) -> Query:
        if self.written in STOP_WORDS:  # that field leaves these out
            return all_of([self.match, PROSE])
        return any_term("prose", self.stems)


class TermExpansion:
    """Turns a plan's texts into queries that match them and queries that score them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._words: dict[tuple[str, str], Word] = {}

    def expand(self, texts: Iterable[Text]) -> None:
        """Look up all the words of these texts at once, so that none needs a call of its own."""
        new = [key for text in texts for key in _keys(text) if key not in self._words]
        if not new:
            return
        self._snapshot.expect(self._lookups(new))
        lookups = {
            (*key, field): form_lookups(*key, field)
            for key in new
            for field in ("text", "subwords")
        }
        answers = iter(
            self._snapshot.term_counts([one for each in lookups.values() for one in each])
        )
        forms = {
            (written, match, field): forms_among(written, match, list(islice(answers, len(each))))
            for (written, match, field), each in lookups.items()
        }
        add_other_languages(self._snapshot, forms)
        words = {
            key: self._word(key[0], forms[*key, "text"], forms[*key, "subwords"]) for key in new
        }
        self._weigh_in_prose(list(words.values()))
        self._words |= words

    def expect(self, texts: Iterable[Text]) -> None:
        """Their words may be expanded later."""
        self._snapshot.expect(self._lookups(key for text in texts for key in _keys(text)))

    def _lookups(self, keys: Iterable[tuple[str, str]]) -> Iterator[TermLookup]:
        """What `expand` will come to ask, as far as that is known beforehand."""
        yield _ALL_PROSE
        for written, match in keys:
            yield from form_lookups(written, match, "text")
            yield TermLookup("prose", stems([written])[0])
            if match == "forms":
                yield from language_lookups(written, self._snapshot)

    def _weigh_in_prose(self, words: list[Word]) -> None:
        lookups = [TermLookup("prose", stem) for word in words for stem in word.stems]
        prose, *found = self._snapshot.term_counts([_ALL_PROSE, *lookups])
        rows = {stem: count for counts in found for stem, count in counts.items()}
        among = sum(prose.values())
        for word in words:
            word.stem_rows = {stem: rows[stem] for stem in word.stems if stem in rows}
            if word.stem_rows:
                word.weight = idf(min(sum(word.stem_rows.values()), among), among)
            else:
                word.weight = min(word.weight, idf(0, among))

    def words(self, text: Text) -> list[Word]:
        self.expand([text])
        return [self._words[key] for key in _keys(text)]

    def match(self, text: Text) -> Query:
        if text.match == "exact" and is_symbol_name(text.written):
            return Term("subwords", text.written.lower())
        if len(text.words) == 1:
            return self.words(text)[0].match
        *start, _ = text.words
        endings = [phrase((*start, form)) for form in self._last_words(text)]
        if text.match == "forms" and _COMPOUND.fullmatch(text.written):  # also as camelCase has it
            return any_of([*endings, *(Term(f, "".join(text.words)) for f in ("text", "subwords"))])
        if text.match == "forms" and _VERSION.fullmatch(text.written):
            endings.append(phrase((f"v{text.words[0]}", *text.words[1:])))
        return any_of(endings)

    def _last_words(self, text: Text) -> list[str]:
        """How joined words may end. Of a prefix's many forms, most never meet the other words."""
        if text.match != "prefix":
            return list(self.words(text)[-1].forms)
        *start, last = text.words
        others = all_of([Term("text", word) for word in start if word])
        return [form for form, _ in self._snapshot.terms_with_prefix("text", last, others)]

    def partial_matches(self, text: Text) -> list[Query]:
        """Any of these makes a row near. In a sentence without spaces, any two characters do."""
        if len(text.words) > 2 and any(map(is_unspaced, text.words)):
            return [
                phrase(pair) for pair in list(pairwise(text.words))[:_SCORED_WORDS] if all(pair)
            ]
        return [self.match(text)]

    def scored_words(self, texts: list[Text]) -> list[Word]:
        self.expand(texts)
        words = {id(word): word for text in texts for word in self.words(text)}
        distinctive = [word for word in words.values() if word.written not in STOP_WORDS]
        return sorted(distinctive or words.values(), key=lambda word: -word.weight)[:_SCORED_WORDS]

    def scorers(self, word: Word) -> list[Query]:
        """BM25 with one weight for all forms, so that a rare form is not worth more."""
        in_text = [
            Boost(Term(field, form, scored=True), word.weight * self._share(field, form, word))
            for field, forms in (("text", word.forms), ("subwords", word.subword_forms))
            for form in list(forms)[:_SCORED_FORMS]
        ]
        in_prose = [Boost(Term("prose", stem, scored=True), word.weight) for stem in word.stem_rows]
        scorers = [_best_of(queries) for queries in (in_text, in_prose) if queries]
        return [*scorers, Constant(word.in_prose, _PROSE_FLOOR * word.weight)]

    def _share(self, field: str, form: str, word: Word) -> float:
        return _TEXT_SHARE * (1 if (field, form) == ("text", word.written) else _OTHER_FORM_SHARE)

    def _word(self, written: str, forms: dict[str, int], subword_forms: dict[str, int]) -> Word:
        rows = max(sum(forms.values()), sum(subword_forms.values()))
        commonest = [*list(forms)[:_SCORED_FORMS], *list(subword_forms)[:_SCORED_FORMS]]
        its_stems = list(dict.fromkeys(stems([written, *commonest])))
        weight = idf(rows, self._snapshot.num_docs)
        return Word(written, forms, subword_forms, its_stems, rows, weight, stem_rows={})


def _keys(text: Text) -> list[tuple[str, str]]:
    """Each word of a text, with how it matches. Of joined words only the last has other forms."""
    *start, last = text.words
    has_forms = not start or text.match == "prefix" or _COMPOUND.fullmatch(text.written)
    return [
        *((word, "exact") for word in start if word),
        (last, text.match if has_forms else "exact"),
    ]


def _best_of(queries: Sequence[Query]) -> Query:
    return DisMax(tuple(queries)) if len(queries) > 1 else queries[0]
