"""The next push for a share: the difference between this machine's change log and the server."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from aggregator.search.outline import Outline
from aggregator.store.local.selects import LocalTables
from aggregator.store.remote.pushing import MAX_ROWS, Holdings, Placed, Push
from aggregator.store.rows import ObservationRow, RecordRow, Row, UsageRow
from aggregator.store.tables import Between, Where
from aggregator.team.screening import Screen
from aggregator.team.selection import Selection

ROWS_IN_A_PUSH = 1_000
_READ_CHARACTERS = 4_000_000
_BYTES = 2_000_000
"""A push ends with the row that takes it past this."""


class Marks(NamedTuple):
    """This machine's side of `Progress.policy` and `Progress.removals`."""

    policy: str
    removals: str


class _Change(NamedTuple):
    seq: int
    id: int
    length: int = 0


def next_push(selection: Selection, held: Holdings, marks: Marks) -> Push | None:
    """None if the server is up to date."""
    progress, last = held.progress, selection.shareable.seq
    after = progress.cursor if progress.policy == marks.policy else 0
    # A session may join a project long after it began: by a rule, or by what its commands show.
    after = min([after, *(one - 1 for one in selection.sessions if one not in held.ids)])
    erase = sorted(held.ids.keys() - selection.sessions.keys() - selection.records)
    push = Push(progress.version + 1, after, last, marks.policy, marks.removals, erase[:MAX_ROWS])
    _Filling(selection, held, push).fill()
    if push.until < last and progress.removals:  # a removal may be among the changes to come
        push.removals = progress.removals
    has_rows = push.erase or push.sessions or push.records or push.usage
    is_same = (push.removals, push.policy) == (progress.removals, progress.policy)
    return push if has_rows or push.until < last or not is_same else None


class _Filling:
    """Puts changes into a push in their order, and ends it early where it would grow too large."""

    def __init__(self, selection: Selection, held: Holdings, push: Push) -> None:
        self._selection, self._held, self._push = selection, held, push
        self._tables = LocalTables(selection.shareable.store.archive)
        self._screen = Screen(selection)
        self._span = Between(push.after + 1, push.until + 1)

    def fill(self) -> None:
        push, sessions = self._push, self._selection.sessions
        of_sessions: Where = {"session": sessions.keys(), "seq": self._span}
        headed = self._changed_sessions()
        push.usage = self._usage(of_sessions)
        records = self._changes(RecordRow, {"id": self._selection.records, "seq": self._span})
        observations = self._changes(ObservationRow, of_sessions)
        self._end_at(headed[ROWS_IN_A_PUSH:])
        self._add_rows(sorted(observations + records), self._missing_records())
        push.usage = [row for row in push.usage if row.seq <= push.until]
        ids = {one.id for one in headed if one.seq <= push.until}
        ids.update(one.row.session for one in push.observations)
        ids.update(row.session for row in push.usage)
        push.sessions = [self._screen.session(sessions[one]) for one in sorted(ids)]

    def _end_at(self, left_out: list[_Change]) -> None:
        if left_out:
            self._push.until = min(self._push.until, left_out[0].seq - 1)

    def _changed_sessions(self) -> list[_Change]:
        """One that the server lacks is due as soon as the log reaches its start."""
        due = (
            _Change(row.seq if row.id in self._held.ids else row.id, row.id)
            for row in self._selection.sessions.values()
        )
        return sorted(one for one in due if self._push.after < one.seq <= self._push.until)

    def _usage(self, where: Where) -> list[UsageRow]:
        seqs = self._tables.values(UsageRow, where, ["seq"], ["seq"], ROWS_IN_A_PUSH + 1)
        self._end_at([_Change(seq, 0) for (seq,) in seqs[ROWS_IN_A_PUSH:]])
        span = Between(self._span.start, self._push.until + 1)
        return self._tables.rows(UsageRow, {**where, "seq": span}) if seqs else []

    def _changes(self, table: type[Row], where: Where) -> list[_Change]:
        found = self._tables.values(
            table, where, ["seq", "id", "length"], ["seq"], ROWS_IN_A_PUSH + 1
        )
        changes = [_Change(*one) for one in found]
        self._end_at(changes[ROWS_IN_A_PUSH:])
        return changes

    def _missing_records(self) -> list[_Change]:
        """Those that joined the share after the log had passed them."""
        ids = self._selection.records - self._held.ids.keys()
        where: Where = {"id": ids, "seq": Between(None, self._span.start)}
        found = self._tables.values(
            RecordRow, where, ["seq", "id", "length"], ["seq"], ROWS_IN_A_PUSH
        )
        return [_Change(*one) for one in found]

    def _add_rows(self, changes: list[_Change], missing: list[_Change]) -> None:
        push, size = self._push, 0
        due = [*missing, *(one for one in changes if one.seq <= push.until)]
        taken = list(_within(due, _READ_CHARACTERS))
        rows = self._rows([one.id for one in taken])
        for at, change in enumerate(due):
            if at == len(taken) or size > _BYTES:
                push.until = max(push.after, min(push.until, change.seq - 1))
                return
            if (row := rows.get(change.id)) is None:  # it has gone since
                continue
            size += len(msgspec.json.encode(row))
            if isinstance(row, Placed):
                push.observations.append(row)
            else:
                push.records.append(row)

    def _rows(self, ids: list[int]) -> dict[int, Placed | RecordRow]:
        records = self._tables.rows(RecordRow, {"id": self._selection.records.intersection(ids)})
        rows: dict[int, Placed | RecordRow] = {row.id: self._screen.record(row) for row in records}
        observations = self._tables.rows(ObservationRow, {"id": set(ids) - rows.keys()}, ["id"])
        outline = Outline(self._selection.snapshot)
        outline.load(row.session for row in observations)
        for row in self._screen.observations(observations):
            place = row.session, row.id
            rows[row.id] = Placed(row, outline.start(*place), outline.message_before(*place))
        return rows


def _within(changes: list[_Change], characters: int) -> Iterator[_Change]:
    """The first ones, up to the one that takes them past this."""
    for change in changes:
        yield change
        if (characters := characters - change.length) < 0:
            return
