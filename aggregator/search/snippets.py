"""Snippets: the best passage of a text, with its matches marked «so»."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from aggregator.query.plan import Text
from aggregator.search.terms import TermExpansion
from aggregator.text.english import shared_start
from aggregator.text.folding import WORD, Folded
from aggregator.text.identifiers import may_start_part, part_spans
from aggregator.text.passages import Span
from aggregator.util.memoize import memoized

SNIPPET_CHARACTERS = 260
_CHUNK = 200_000
_OVERLAP = 1_000
_MAX_MARKS = 200
_MAX_TEXTS = 64
_RULE = re.compile(r"(---|===|───)[-=─]+")
_SPACE = re.compile(r"\s+")
_WORD_END = re.compile(r"[^\W_]*")


class _Mark(Struct, gc=False):
    start: int
    end: int
    finder: int
    weight: float


class Finder:
    """Finds one term. It scans with `str.find`, since compiling a pattern costs more."""

    def __init__(self, text: Text, terms: TermExpansion) -> None:
        words = terms.words(text)
        self.weight = sum(word.weight for word in words)
        self._text = text
        self._endings = words[-1].forms
        self._forms = words[0].forms.keys() | words[0].subword_forms.keys()
        self._needles = {text.words[0]}
        if len(text.words) == 1 and text.match == "forms":
            starts = {shared_start(stem) for stem in words[0].stems}
            self._needles = {next((s for s in starts if f.startswith(s)), f) for f in self._forms}
        written = text.written.lower()
        self._before = written[: len(written) - len(written.lstrip("-$@#._/("))]
        self._after = written[len(written.rstrip("+#_/()")) :]

    def may_be_in(self, lower: str) -> bool:
        """A quick test, which most terms fail in most texts."""
        has = lower.__contains__
        return any(map(has, self._needles)) and all(map(has, self._text.words[1:-1]))

    def find(self, cased: str, lower: str) -> Iterator[tuple[int, int, bool]]:
        """Each occurrence, and whether it has the term's own punctuation around it."""
        for needle in self._needles:
            at = lower.find(needle)
            while at >= 0:
                if span := self._occurrence(cased, lower, at):
                    start, end = span
                    if lower.endswith(self._before, 0, start) and lower.startswith(
                        self._after, end
                    ):
                        yield start - len(self._before), end + len(self._after), True
                    else:
                        yield start, end, False
                at = lower.find(needle, at + 1)

    def _occurrence(self, cased: str, lower: str, at: int) -> tuple[int, int] | None:
        is_inside = at > 0 and lower[at - 1].isalnum()
        if len(self._text.words) > 1:
            return None if is_inside else self._phrase(lower, at)
        if is_inside and not may_start_part(cased, at):
            return None
        start = at
        while start and at - start < 100 and lower[start - 1].isalnum():
            start -= 1
        end = _WORD_END.match(lower, at, at + 300).end()  # type: ignore[union-attr]
        if start == at and lower[start:end] in self._forms:
            return start, end
        if self._text.match == "exact" or (
            cased[start:end].islower() and lower[start:end].isalpha()
        ):
            return None
        for part_start, part_end in part_spans(cased[start:end]):
            if start + part_start == at and lower[at : start + part_end] in self._forms:
                return at, start + part_end
        return None

    def _phrase(self, lower: str, start: int) -> tuple[int, int] | None:
        wanted = self._text.words
        for number, found in enumerate(islice(WORD.finditer(lower, start), len(wanted)), 1):
            word, is_last = wanted[number - 1], number == len(wanted)
            if word and found[0] not in (self._endings if is_last else (word,)):
                break
            if is_last:
                return start, found.end()
        return None


class Highlighter:
    """Finds a query's texts in a row's, and cuts out the window that has the most of them."""

    def __init__(self, texts: list[Text], terms: TermExpansion) -> None:
        terms.expand(texts := texts[:_MAX_TEXTS])
        self._finders = [Finder(text, terms) for text in texts]

    def terms_in(self, text: str, spans: list[Span]) -> list[list[Finder]]:
        """The terms in each of a text's consecutive spans, once for each occurrence."""
        terms: list[list[Finder]] = [[] for _ in spans]
        starts = [start for start, _ in spans]
        for mark in self._marks(text):
            terms[bisect_right(starts, mark.start) - 1].append(self._finders[mark.finder])
        return terms

    def snippet(self, text: str, size: int = SNIPPET_CHARACTERS, keeps_lines: bool = False) -> str:
        start, end, marks = self._best_window(text, size)
        pieces = ["…"] if text[:start][-200:].strip() else []
        for mark in marks:
            if mark.start >= start and mark.end <= end:
                pieces += [text[start : mark.start], "«", text[mark.start : mark.end], "»"]
                start = mark.end
        pieces += [text[start:end], "…" if text[end : end + 200].strip() else ""]
        marked = _RULE.sub(r"\1", "".join(pieces))
        lines = [" ".join(line.split()) for line in marked.splitlines()]
        return ("\n" if keeps_lines else " ").join(filter(None, lines))

    def passage(self, text: str, size: int) -> str:
        """The text as it is, or as much of it as fits around the best matches."""
        if len(text) <= size:
            return text
        start, end, _ = self._best_window(text, size)
        return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")

    def _best_window(self, text: str, size: int) -> tuple[int, int, list[_Mark]]:
        marks = self._marks(text)
        if not marks:
            return 0, size, marks
        best, first, last = 0.0, marks[0].start, marks[0].end
        for at, mark in enumerate(marks):
            weights: dict[int, float] = {}
            end, reach = mark.end, mark.start + size
            for other in marks[at : at + 40]:
                if other.end > reach and weights:
                    break
                if other.weight > weights.get(other.finder, -1):
                    weights[other.finder], end = other.weight, max(end, other.end)
            # Of windows with the same words, the one that has them closest together.
            spread = end - mark.start if len(weights) > 1 else 0
            worth = sum(weights.values()) - spread / 10_000
            if worth > best:
                best, first, last = worth, mark.start, end
        spare = max(0, size - (last - first))
        start = max(0, min(first - spare // 3, len(text) - size))
        end = max(last, start + size)
        if start and (space := _SPACE.search(text, start, min(first, start + 20))):
            start = space.end()
        if end < len(text):
            end = max(text.rfind(" ", max(last, end - 20), end), 0) or end
        return min(start, first), end, marks

    @memoized
    def _marks(self, text: str) -> list[_Mark]:
        marks: list[_Mark] = []
        for offset in range(0, len(text), _CHUNK):
            folded = Folded(text[offset : offset + _CHUNK + _OVERLAP])
            lower = folded.text.lower()
            for number, finder in enumerate(self._finders):
                if not finder.may_be_in(lower):
                    continue
                for start, end, is_literal in islice(finder.find(folded.text, lower), _MAX_MARKS):
                    start, end = folded.original_span(start, end)
                    weight = finder.weight * (1 if is_literal else 0.9)
                    marks.append(_Mark(offset + start, offset + end, number, weight))
            if len({mark.finder for mark in marks}) == len(self._finders):
                break
        return sorted(marks, key=lambda mark: (mark.start, -mark.end))
