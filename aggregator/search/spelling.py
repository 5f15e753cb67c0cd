"""Spelling correction: the word that was meant, for one that is nowhere in the history.

The history is the only dictionary, and lacks most real words. So a typo is believed only when it is
of a kind that seldom turns one word into another: `dokcer` is `docker`, but `flask` is not `flash`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from string import ascii_lowercase

from msgspec.structs import replace

from aggregator.query.plan import Text
from aggregator.search.terms import TermExpansion, Word
from aggregator.store.protocol import Snapshot, TermLookup
from aggregator.store.query import Query, all_of
from aggregator.text.english import STOP_WORDS

_SHORTEST = 5
_SHORTEST_FOR_NEAR_LETTER = 7
_SHORTEST_FOR_ANY_TYPO = 9
_LONGEST = 40
_MOST_UNKNOWN = 3  # more than these are not typos, but the words of something else
_ROWS_IN_A_TURN = 20
_VOWELS = "aeiouy"
_KEY_ROWS = "qwertyuiop asdfghjkl zxcvbnm"


class Speller:
    """Corrects a query's words against the words of the history."""

    def __init__(self, snapshot: Snapshot, terms: TermExpansion, history: Query) -> None:
        """`history` lacks the calling turn, where the typo may well have been typed."""
        self._snapshot = snapshot
        self._terms = terms
        self._history = history

    def corrections(self, texts: tuple[Text, ...]) -> dict[Text, Text]:
        self._terms.expand(checked := list(checked_words(texts)))
        words = [self._terms.words(one)[0] for one in checked]
        unknown = [word.written for word in words if not word.rows]
        if len(unknown) > _MOST_UNKNOWN:
            return {}
        self._snapshot.expect(lookup for word in unknown for lookup in self._candidates(word))
        rare = [word for word in words if 0 < _rows_of(word) <= _ROWS_IN_A_TURN]
        counts = self._snapshot.counts([all_of([word.match, self._history]) for word in rare])
        unknown += [word.written for word, count in zip(rare, counts, strict=True) if not count]
        if len(unknown) > _MOST_UNKNOWN:
            return {}
        meant = {word: known for word in unknown if (known := self._meant(word))}
        return {text: _respelt(text, meant) for text in texts if meant.keys() & text.words}

    def _meant(self, written: str) -> str | None:
        rows: Counter[str] = Counter()
        for found in self._snapshot.term_counts(self._candidates(written)):
            rows |= Counter(found)
        return max(sorted(rows), key=rows.__getitem__, default=None)

    def _candidates(self, written: str) -> list[TermLookup]:
        near = sorted(set(_one_typo_from(written)) - STOP_WORDS - {written})
        fields = "text", "subwords"
        return [TermLookup(field, word, among=self._history) for word in near for field in fields]


def checked_words(texts: Iterable[Text]) -> Iterator[Text]:
    """Each word of these that could be a typo, on its own."""
    for word in sorted({word for text in texts for word in text.words if _may_be_typo(word)}):
        yield Text((word,), word, "forms")


def _may_be_typo(written: str) -> bool:
    is_word = written.isascii() and written.isalpha() and written not in STOP_WORDS
    return is_word and _SHORTEST <= len(written) <= _LONGEST


def _rows_of(word: Word) -> int:
    return sum(word.forms.values()) + sum(word.subword_forms.values())


def _respelt(text: Text, meant: dict[str, str]) -> Text:
    written = text.written.lower()
    for word in meant.keys() & text.words:
        written = written.replace(word, meant[word])
    return replace(text, words=tuple(meant.get(w, w) for w in text.words), written=written)


def _one_typo_from(word: str) -> Iterator[str]:
    """The first letter is taken to be right: `sentry` is not `entry`."""
    is_long = len(word) >= _SHORTEST_FOR_ANY_TYPO
    for at in range(1, len(word)):
        start, letter, rest = word[:at], word[at], word[at + 1 :]
        yield start + rest[:1] + letter + rest[1:]
        omissible = ascii_lowercase if len(word) > _SHORTEST else _VOWELS + letter
        for left_out in omissible:
            yield start + left_out + letter + rest
        if is_long or letter == start[-1]:
            yield start + rest
        if len(word) >= _SHORTEST_FOR_NEAR_LETTER:
            for other in ascii_lowercase if is_long else _near_letters(letter):
                yield start + other + rest
            if rest and letter in _near_letters(start[-1]) + _near_letters(rest[0]):
                yield start + rest
    if len(word) >= _SHORTEST_FOR_NEAR_LETTER:
        yield from (word + left_out for left_out in ascii_lowercase)


def _near_letters(letter: str) -> str:
    """Those on the keys beside it, and for a vowel the other vowels."""
    at = _KEY_ROWS.index(letter)
    beside = _KEY_ROWS[max(0, at - 1) : at + 2].strip()
    return beside + _VOWELS if letter in _VOWELS else beside
