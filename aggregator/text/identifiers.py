"""Subwords, which the tokenizer alone would miss: parts of identifiers, and names like `C++`."""

import re
from collections.abc import Sequence

_MAX_IDENTIFIER = 80
_MAX_JOINED_PARTS = 4
_REMEMBERED_NAMES = 100_000

_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z]+[0-9]*|[0-9]+")
_LETTERS = re.compile(r"[A-Z]?[a-z]{2,}(?=[0-9])|[A-Z]{3,}(?=[0-9])")
# A word with a capital after its first letter, or a numbered one such as sha256sum but no hash.
_COMPOUND = re.compile(r".(?:[a-z]{2,}[0-9]{1,4}(?:[a-z]{3,})?|[a-z0-9]*[A-Z].*)")
_SYMBOL_NAME = re.compile(r"[A-Za-z]{1,12}(?:\+\+|#)")
# Scanning for the symbol first is many times faster than trying _SYMBOL_NAME at every word.
_SYMBOL_ENDINGS = {
    "+": re.compile(r"\+(?<=[A-Za-z].)\+"),
    "#": re.compile(r"#(?<=[A-Za-z].)(?!\w)"),
}
_LAST_WORD = re.compile(r"(?<![^\W_])[A-Za-z]+\Z")


def part_spans(identifier: str) -> list[tuple[int, int]]:
    """Where each part, and each short run of parts, lies in a camelCase identifier."""
    if len(identifier) > _MAX_IDENTIFIER:
        return []
    parts = [part.span() for part in _PART.finditer(identifier)]
    return [letters.span() for letters in _LETTERS.finditer(identifier)] + [
        (start, end)
        for first, (start, _) in enumerate(parts)
        for _, end in parts[first : first + _MAX_JOINED_PARTS]
        if 1 < end - start < len(identifier)
    ]


def may_start_part(identifier: str, at: int) -> bool:
    """Past the first, a part starts only at a capital, or at a letter after a digit."""
    return identifier[at].isupper() or (identifier[at].isalpha() and identifier[at - 1].isdigit())


class _Parts(dict[bytes, str]):
    """Works out each name's parts when it is first met. Unlike `lru_cache`, it keeps no order."""

    def __missing__(self, word: bytes) -> str:
        if len(word) > _MAX_IDENTIFIER:
            return ""
        if len(self) >= _REMEMBERED_NAMES:
            self.clear()
        name = word.decode()
        lower = name.lower()
        spans = part_spans(name) if _COMPOUND.fullmatch(name) else ()
        self[word] = parts = " ".join([lower[start:end] for start, end in spans])
        return parts


_PARTS = _Parts()


def subwords(folded: Sequence[str]) -> list[str]:
    """Each text's extra words, joined by spaces: `open web websocket …` for `openWebSocketPool`."""
    from aggregator.text.compounds import possible_compounds  # a search need not wait for numpy

    return list(map(_subwords, folded, possible_compounds(folded)))


def _subwords(folded: str, names: set[bytes]) -> str:
    found = list(filter(None, map(_PARTS.__getitem__, names)))
    for symbol, pattern in _SYMBOL_ENDINGS.items():
        if symbol not in folded:
            continue
        for ending in pattern.finditer(folded):
            if name := _LAST_WORD.search(folded, max(0, ending.start() - 12), ending.start()):
                found.append(name[0].lower() + ending[0])
    return " ".join(found)


def is_symbol_name(text: str) -> bool:
    return _SYMBOL_NAME.fullmatch(text) is not None
