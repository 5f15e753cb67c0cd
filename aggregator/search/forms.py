"""Word forms: which terms of the index are forms of a query's word."""

from collections.abc import Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from aggregator.store.catalog import Catalog
from aggregator.store.protocol import Snapshot, TermLookup
from aggregator.store.query import (
    EVERYTHING,
    RECORDS,
    SPOKEN,
    Query,
    Term,
    all_of,
    any_of,
    any_term,
)
from aggregator.text.english import shared_start, stems, stems_of
from aggregator.text.languages import Language, languages, script_of

_LONGEST_ENDING = 10
# A language is in use from this share of the rows, or this many. Each one costs every search time.
_SHARE_IN_USE = 0.002
_ROWS_IN_USE = 20
_ENGLISH = any_term("text", "the and with that this from not if it you should".split())

_in_use: WeakKeyDictionary[Catalog, tuple[int, list[Language]]] = WeakKeyDictionary()


def _inflected_stems(written: str, match: str) -> list[str]:
    if match != "forms" or not (written.isascii() and written.isalpha()):
        return []
    return [stem for stem in stems_of(written) if len(shared_start(stem)) > 1]


def form_lookups(written: str, match: str, field: str) -> list[TermLookup]:
    """The word itself, and then the terms that may have each of its stems."""
    if match == "exact" and field == "subwords":
        return []
    starts = map(shared_start, _inflected_stems(written, match))
    itself = TermLookup(field, written, is_prefix=match == "prefix")
    return [itself, *(TermLookup(field, start, is_prefix=True) for start in starts)]


def forms_among(written: str, match: str, answers: list[dict[str, int]]) -> dict[str, int]:
    """The forms of a word, among the answers to its `form_lookups`."""
    forms, *others = answers or [{}]
    for stem, terms in zip(_inflected_stems(written, match), others, strict=False):
        short = [term for term in terms if len(term) <= len(stem) + _LONGEST_ENDING]
        own = [term for term, its in zip(short, stems(short), strict=True) if its == stem]
        forms |= {term: terms[term] for term in sorted(own, key=lambda t: (-terms[t], t))}
    return forms


def language_lookups(written: str, snapshot: Snapshot) -> Iterator[TermLookup]:
    """The terms that may be its forms in other languages."""
    if written.isalpha():
        for language in _languages_of(written, snapshot):
            yield from (TermLookup("text", start, True) for start in language.starts(written))


def add_other_languages(
    snapshot: Snapshot, forms: dict[tuple[str, str, str], dict[str, int]]
) -> None:
    """Add the forms that other languages' stemmers give, to each word, match and field's."""
    wanted = [
        (written, language)
        for written, match, field in forms
        if (match, field) == ("forms", "text") and written.isalpha()
        for language in _languages_of(written, snapshot)
    ]
    if not wanted:
        return
    lookups = [
        [TermLookup("text", start, is_prefix=True) for start in language.starts(written)]
        for written, language in wanted
    ]
    answers = iter(snapshot.term_counts([one for each in lookups for one in each]))
    for (written, language), each in zip(wanted, lookups, strict=True):
        known, own = forms[written, "forms", "text"], language.stems(written)
        terms = {term: rows for found in islice(answers, len(each)) for term, rows in found.items()}
        new = [
            term
            for term in terms.keys() - known.keys()
            if len(term) <= len(written) + _LONGEST_ENDING and own & language.stems(term)
        ]
        if new and language.markers:
            new = _used_in(language, written, new, snapshot)
        known |= {term: terms[term] for term in sorted(new, key=lambda t: (-terms[t], t))}


def _languages_of(word: str, snapshot: Snapshot) -> list[Language]:
    script = script_of(word)
    if script != "LATIN":
        return [language for language in languages() if language.script == script]
    found = _local_languages(snapshot.local) if snapshot.local else []
    if shared := snapshot.shared_languages():
        return [one for one in languages() if one in found or one.name in shared]
    return found


def _local_languages(snapshot: Snapshot) -> list[Language]:
    rows, found = _in_use.get(snapshot.catalog, (None, []))
    if rows != snapshot.num_docs:
        found = latin_languages_in(snapshot)
        _in_use[snapshot.catalog] = snapshot.num_docs, found
    return found


def latin_languages_in(snapshot: Snapshot, among: Query = EVERYTHING) -> list[Language]:
    """Those that the history's conversations and records are written in, by their stop words."""
    markers = {marker for language in languages() for marker in language.markers}
    seen = snapshot.doc_freqs("text", sorted(markers))
    possible = [language for language in languages() if not language.markers.isdisjoint(seen)]
    if not possible:
        return []
    prose = all_of([any_of([SPOKEN, RECORDS]), among])
    queries = [all_of([prose, _marked(language)], but_not=[_ENGLISH]) for language in possible]
    total, *counts = snapshot.counts([prose, *queries])
    enough = max(1, min(total * _SHARE_IN_USE, _ROWS_IN_USE))
    return [language for language, rows in zip(possible, counts, strict=True) if rows >= enough]


def _used_in(language: Language, written: str, forms: list[str], snapshot: Snapshot) -> list[str]:
    """The forms that the history has in this language, if the word is not English there.

    German takes `router` and `route` for one word, which an English search must not.
    """
    own, english = _marked(language), _ENGLISH
    queries = [
        all_of([Term("text", term), these], but_not=[those])
        for term in (written, *forms)
        for these, those in ((own, english), (english, own))
    ]
    counts = snapshot.counts(queries)
    if counts[1] > counts[0]:
        return []
    tallies = zip(forms, counts[2::2], counts[3::2], strict=True)
    return [form for form, in_own, in_english in tallies if in_own >= max(1, in_english)]


def _marked(language: Language) -> Query:
    return any_term("text", sorted(language.markers))
