"""Excerpts: the text that a summary shows of a result, with its turn's final reply."""

from collections.abc import Iterable, Sequence
from functools import cache

from aggregator.search.passages import Passages
from aggregator.search.results import Excerpt
from aggregator.store.protocol import LastReply, Read, Snapshot
from aggregator.store.rows import ObservationRow, RecordRow

_LINE_CHARACTERS = 160
_REPLY_LINE_CHARACTERS = 120
_HIT_CHARACTERS = 400
_WHOLE_CHARACTERS = 1_300
_SURELY_FINAL = 300
"""A last message that is shorter, and that a tool call follows, is narration cut off."""


class Excerpts:
    """Writes out excerpts with their matches marked: as one line, or as whole passages."""

    def __init__(self, passages: Passages, snapshot: Snapshot) -> None:
        self._passages = passages
        self._snapshot = snapshot
        self._mark = cache(passages.highlighter.snippet)
        self._finals: dict[int, int] = {}  # by a row's id, its turn's final reply's, or 0

    def prepare(self, ids: Iterable[int]) -> None:
        """Find and read the final replies of all these rows' turns at once."""
        passages, new = self._passages, [one for one in ids if one not in self._finals]
        rows = [row for row in passages.read(new) if isinstance(row, ObservationRow)]
        self._snapshot.expect([Read(new, with_turns=True)])
        passages.outline.load(row.session for row in rows)
        turns = {row.id: passages.outline.turn(row.session, row.id) for row in rows}
        ends = {turn.last_reply: turn.end for turn in turns.values()}
        short = [
            LastReply(row.session, row.id, ends[row.id])
            for row in passages.read(list(ends))
            if isinstance(row, ObservationRow) and row.length < _SURELY_FINAL
        ]
        cut_off = self._snapshot.cut_off(short)
        for row_id, turn in turns.items():
            self._finals[row_id] = 0 if turn.last_reply in cut_off else turn.last_reply

    def brief(self, excerpt: Excerpt, size: int) -> str:
        """The best words of it, on one line."""
        if not (row := self._passages.row(excerpt.row)):
            return ""
        line = self._mark(row.text[excerpt.start : excerpt.end], size)
        return self._with_subject(row, line, size) if isinstance(row, RecordRow) else line

    def line(self, excerpt: Excerpt, size: int = _LINE_CHARACTERS) -> str:
        """The best words of it, and then those of the final reply."""
        line, row = self.brief(excerpt, size), self._passages.row(excerpt.row)
        if isinstance(row, ObservationRow) and (final := self._final(row)):
            return (
                f"{line}\n→ {_branch(final, row)}{self._mark(final.text, _REPLY_LINE_CHARACTERS)}"
            )
        return line

    def whole(self, excerpts: Sequence[Excerpt]) -> str:
        """Turn by turn. Each row but the best one is labelled with its `idx`."""
        rows = {row.id: row for row in self._passages.read([one.row for one in excerpts])}
        excerpts = [one for one in excerpts if one.row in rows]
        if not excerpts:
            return ""
        best = rows[excerpts[0].row]
        if isinstance(best, RecordRow):
            return self._with_subject(best, self._joined(best, excerpts), _WHOLE_CHARACTERS)
        turns: dict[int, dict[int, list[Excerpt]]] = {}
        for one in excerpts:
            row = rows[one.row]
            assert isinstance(row, ObservationRow)
            turn = turns.setdefault(self._passages.outline.start(row.session, row.id), {})
            turn.setdefault(row.id, []).append(one)
        return "\n\n".join(self._turn(shown, best) for shown in turns.values())

    def _turn(self, shown: dict[int, list[Excerpt]], best: ObservationRow) -> str:
        rows = [
            row for row in self._passages.read(sorted(shown)) if isinstance(row, ObservationRow)
        ]
        final = self._final(rows[0])
        if final and final.id not in shown:
            rows.append(final)
            shown[final.id] = [Excerpt(final.id, *self._passages.best_span(final.text))]
        lines = []
        for row in rows:
            if row is final:
                label = f"→ {_branch(row, rows[0])}"
            else:
                label = "" if row is best else f"[{_name(row, best)}] {_branch(row, best)}"
            lines.append(label + self._joined(row, shown[row.id]))
        return "\n".join(lines)

    def _joined(self, row: ObservationRow | RecordRow, excerpts: Sequence[Excerpt]) -> str:
        """A reply's or a record's passages are whole, and any other's best part is shown."""
        is_whole = isinstance(row, RecordRow) or row.type == "assistant"
        size = _WHOLE_CHARACTERS if is_whole else _HIT_CHARACTERS
        text, shown_to = "", None
        for one in sorted(excerpts, key=lambda one: one.start):
            gap = "…" if one.start and one.start != shown_to else ""
            text += f"\n{gap}{self._mark(row.text[one.start : one.end], size, keeps_lines=True)}"
            shown_to = one.end
        is_cut = shown_to is not None and shown_to < len(row.text)
        return (text + ("…" if is_cut else "")).lstrip("\n").replace("……", "…")

    def _final(self, row: ObservationRow) -> ObservationRow | None:
        """Its turn's, unless it is that."""
        if row.id not in self._finals:
            self.prepare([row.id])
        final = self._passages.row(self._finals[row.id])
        return final if isinstance(final, ObservationRow) and final.id != row.id else None

    def _with_subject(self, row: RecordRow, shown: str, size: int) -> str:
        """If nothing is marked in a record's text, it was found by its subject or tags."""
        if "«" in shown or "«" not in (
            head := self._mark(" ".join([row.subject, *row.tags]), size)
        ):
            return shown
        return f"{head} — {shown}"


def _name(row: ObservationRow, best: ObservationRow) -> str:
    return str(row.idx) if row.session == best.session else f"{row.session_id}:{row.idx}"


def _branch(row: ObservationRow, other: ObservationRow) -> str:
    return "(abandoned) " if row.abandoned and not other.abandoned else ""
