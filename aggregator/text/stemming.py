"""Snowball's stemmers: in C, or in Python for a version that PyStemmer has no wheels for."""

import sys
import threading
from collections.abc import Callable

StemWords = Callable[[list[str]], list[str]]

if sys.version_info < (3, 15):
    import Stemmer

    VERSION: str = Stemmer.version()

    def stemmer(language: str) -> StemWords:
        stem: StemWords = Stemmer.Stemmer(language, 0).stemWords  # its cache is slower than none
        return stem

else:
    from importlib.metadata import version

    import snowballstemmer

    VERSION = version("snowballstemmer")

    def stemmer(language: str) -> StemWords:
        stem, lock = snowballstemmer.stemmer(language).stemWords, threading.Lock()

        def stem_in_turn(words: list[str]) -> list[str]:
            with lock:  # it keeps the word that it is working on
                return stem(words)

        return stem_in_turn
