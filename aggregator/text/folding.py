"""The one definition of a word, shared by the index, the query and the snippet.

Folding removes accents and compatibility forms. Scripts that are written without spaces get a
space around each character, so that any part of a sentence is a phrase of one-character words.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

MAX_WORD_BYTES = 200
"""A longer run of letters and digits is encoded data, and is not indexed."""

WORD = re.compile(r"[^\W_]+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")  # `re` scans for this faster than for +
# One character, with the marks or the Korean letters that compose with it.
_CLUSTER = re.compile(r"[^\x00-\x7f][\u1160-\u11ff\u3099\u309a\uff9e\uff9f]*")
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3130-\u318f"
    "\u31f0-\u31ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uffdc\U00020000-\U000323af]+"
)
# Letters whose accent is part of their shape, which Unicode therefore does not decompose.
_PLAIN_LETTERS = str.maketrans(
    dict(zip("øłđðħıŧ", "olddhit", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_FIRST_EMOJI = "\u2600"
# The tokenizer keeps only letters and digits, so an emoji is spelled out: with a first letter so
# rare that no prefix search meets it.
_EMOJI_LETTER = "\u01c2"
_START = itemgetter(0)
_RADICALS = "\u2f00", "\u2fd5"  # text from PDF files has these for the ideographs they look like


class _Folds(dict[int, str]):
    """A table for `str.translate` that works out each character when it is first met."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold_character(chr(code))
        return folded


def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "M" or character in "\u00ad\u200c\u200d":
        return ""
    if _RADICALS[0] <= character <= _RADICALS[1]:
        return f" {unicodedata.normalize('NFKC', character)} "
    if category == "So" and character >= _FIRST_EMOJI and character != "\ufffd":
        return f" {_EMOJI_LETTER}{ord(character):x} "
    if category[0] not in "LN":
        return " "
    if _UNSPACED.match(character):
        return f" {character} "
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    plain = "".join(c for c in plain.translate(_PLAIN_LETTERS) if c.isalnum())
    # A Latin capital stays one, because identifiers are split at their capitals.
    return plain.upper() if character.isupper() and plain.isascii() else plain


_FOLDS = _Folds()


def _fold_run(run: str) -> str:
    text = _UNSPACED.sub(lambda found: unicodedata.normalize("NFKC", found[0]), run)
    return text.translate(_FOLDS)


_fold_cluster = lru_cache(maxsize=4_096)(_fold_run)


def fold(text: str) -> str:
    """The text as it is indexed. Only ASCII letters keep their case."""
    return text if text.isascii() else _NOT_ASCII.sub(lambda run: _fold_run(run[0]), text)


def words(text: str) -> list[str]:
    return WORD.findall(fold(text).lower())


def fold_label(label: str) -> str:
    """A tag, path or name as filters compare it: without case or accents, punctuation kept."""
    if label.isascii():
        return label.lower()
    decomposed = unicodedata.normalize("NFKD", label.casefold())
    plain = re.sub("[\u0300-\u036f]", "", decomposed).translate(_PLAIN_LETTERS)
    return unicodedata.normalize("NFC", plain)


def id_starts_with(whole: str, start: str) -> bool:
    """Letter for letter: `cafe` does not start `café`, even if the accent is a character apart."""
    following = whole[len(start) : len(start) + 1]
    return whole.startswith(start) and not (following and unicodedata.combining(following))


def name_test(given: str) -> Callable[[str], bool]:
    """Whether a folded label is the one given, or starts so if that ends in `*`."""
    return (lambda name: name.startswith(given[:-1])) if given.endswith("*") else given.__eq__


def is_unspaced(word: str) -> bool:
    return _UNSPACED.match(word) is not None


class Folded:
    """A folded text that knows where each of its characters came from."""

    def __init__(self, original: str) -> None:
        self._changes: list[tuple[int, int, int, int]] = []  # folded span, then original span
        self._shift = 0
        self.text = original if original.isascii() else _CLUSTER.sub(self._fold, original)

    def _fold(self, cluster: re.Match[str]) -> str:
        folded = _fold_cluster(cluster[0])
        start = cluster.start() + self._shift
        if (len(folded), len(cluster[0])) != (1, 1):
            self._changes.append((start, start + len(folded), *cluster.span()))
            self._shift += len(folded) - len(cluster[0])
        return folded

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        if not self._changes:
            return start, end
        return self._original(start)[0], self._original(end - 1)[1]

    def _original(self, offset: int) -> tuple[int, int]:
        at = bisect_right(self._changes, offset, key=_START)
        if not at:
            return offset, offset + 1
        _, folded_end, start, end = self._changes[at - 1]
        if offset < folded_end:
            return start, end
        return end + offset - folded_end, end + offset - folded_end + 1
