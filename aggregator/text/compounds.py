"""Finding the words that may be identifiers, in many texts at once.

A regular expression would stop at every word, which takes a tenth of a first ingest.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

_PIECE = 1_000_000  # a pass takes about ten bytes for each character
_GAP = re.compile("[^A-Za-z0-9]")
_SPACE = np.uint8(ord(" "))
_Flags = NDArray[np.bool_]


def possible_compounds(texts: Sequence[str]) -> list[set[bytes]]:
    """For each text, its words with a capital inside, or with a digit after three characters."""
    if sum(map(len, texts)) <= _PIECE:
        return _in_one_pass(texts)
    return [{word for one in _pieces(text) for word in _in_one_pass([one])[0]} for text in texts]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while gap := _GAP.search(text, start + _PIECE):
        yield text[start : gap.start()]
        start = gap.start()
    yield text[start:]


def _in_one_pass(texts: Sequence[str]) -> list[set[bytes]]:
    codes = np.frombuffer(" ".join([*texts, ""]).encode("ascii", "replace"), np.uint8)
    capital, small, digit = ((codes >= low) & (codes <= top) for low, top in (b"AZ", b"az", b"09"))
    in_word = capital | small | digit
    marked = np.zeros_like(in_word)
    marked[1:] = in_word[:-1] & capital[1:]
    marked[3:] |= in_word[:-3] & small[1:-2] & small[2:-1] & digit[3:]
    wanted = _spread(marked, in_word, "big") | _spread(marked, in_word, "little")
    blanked = ((codes - _SPACE) * wanted + _SPACE).tobytes()
    starts = accumulate((len(text) + 1 for text in texts), initial=0)
    return [set(blanked[start:end].split()) for start, end in pairwise(starts)]


def _spread(marked: _Flags, in_word: _Flags, order: Literal["big", "little"]) -> _Flags:
    """Each mark, drawn out to one end of its word.

    Read as a binary number, a word is a run of ones. Adding a mark carries through the rest of it.
    """
    marks, words = (
        int.from_bytes(np.packbits(flags, bitorder=order).tobytes(), order)
        for flags in (marked, in_word)
    )
    reached = (((words + marks) ^ words) | marks) & words
    packed = np.frombuffer(reached.to_bytes((len(marked) + 7) // 8, order), np.uint8)
    return np.unpackbits(packed, count=len(marked), bitorder=order).view(np.bool_)
