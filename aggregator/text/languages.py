"""The languages other than English that have a Snowball stemmer: their stems and stop words."""

import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from aggregator.text.folding import fold, fold_label
from aggregator.text.stemming import StemWords, stemmer

_SHORTEST_STEM = 3
_WHOLE_STEM = 4


class Language:
    """One entry of `languages.toml`, which explains the arguments."""

    def __init__(
        self,
        name: str,
        script: str = "LATIN",
        markers: str = "",
        stop_words: str = "",
        accented_endings: str = "",
        prefixes: str = "",
    ) -> None:
        self.name = name
        self.script = script
        self.markers = frozenset(fold_label(markers).split())
        self.stop_words = self.markers.union(fold_label(stop_words).split())
        self._endings = [(fold(ending), ending) for ending in accented_endings.split()]
        self._prefixes = ["", *prefixes.split()]
        # Folding drops these scripts' vowel signs, which leaves their words shorter.
        self._shortest = 2 if script in ("DEVANAGARI", "TAMIL") else _SHORTEST_STEM

    @cached_property
    def _stem_words(self) -> StemWords:
        return stemmer(self.name)

    def stems(self, word: str) -> set[str]:
        """What a folded word may stem to. It may have lost an accent, or have no ending at all."""
        spellings = [word]
        for plain, accented in self._endings:
            if word.endswith(plain):
                spellings.append(word.removesuffix(plain) + accented)
        stems = {word, *map(fold, self._stem_words(spellings))}
        return {stem for stem in stems if len(stem) >= self._shortest}

    def starts(self, word: str) -> list[str]:
        """Every other form of a folded word starts with one of these."""
        # A stemmer may rewrite the end of what it keeps: `journaux` stems to `journal`.
        roots = {stem[:-1] if len(stem) > _WHOLE_STEM else stem for stem in self.stems(word)}
        starts = {prefix + root for prefix in self._prefixes for root in roots}
        return sorted(s for s in starts if not s.startswith(tuple(starts - {s})))


@cache
def languages() -> list[Language]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [Language(name, **entry) for name, entry in table.items()]


def script_of(word: str) -> str:
    """As Unicode names it in the word's last letter: `LATIN`, `CYRILLIC`."""
    return unicodedata.name(word[-1], "").partition(" ")[0]


def stop_words_among(written: Iterable[str]) -> set[str]:
    """Those of a text's words that are stop words of another language which it is written in.

    `die` and `war` are English too, so in Latin script it takes two, and one must be a marker.
    """
    plain = {word: fold_label(word) for word in written}
    distinct = set(plain.values())
    found: set[str] = set()
    for language in languages():
        own = distinct & language.stop_words
        if language.script != "LATIN" or (len(own) > 1 and own & language.markers):
            found |= own
    return {word for word in plain if plain[word] in found}
