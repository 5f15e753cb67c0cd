"""Putting an adapter through what ingest will ask of it. It only ever reads the input."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from aggregator.adapter import (
    Adapter,
    AggregatorError,
    Cursor,
    Item,
    Machine,
    Observation,
    Problem,
    Record,
    Unit,
    database_unit,
    file_unit,
)
from aggregator.admin.adapters import items, reads
from aggregator.admin.adapters.declarations import declaration_faults, filter_key_faults
from aggregator.admin.adapters.failures import failure
from aggregator.admin.adapters.reads import Read, Stored, difference, stored
from aggregator.admin.adapters.report import Fault, Report
from aggregator.admin.adapters.support import Support

MAX_CURSORS = 100
"""Of one unit. Each costs a read of the rest, so of more, this many are chosen evenly."""
_MAX_NETWORK_CURSORS = 3
MAX_GROWING_BYTES = 16 * 1024 * 1024
_MAX_NOTES = 10
_SALTS = count()


@dataclass(frozen=True)
class Subject:
    """An adapter, and what it is to be checked on."""

    adapter_type: type[Adapter[Any]]
    name: str
    machine: Machine
    config: Mapping[str, Any]
    paths: Sequence[Path] = ()
    """Files to import, which are checked in place of what `units()` lists."""

    def sources(self, home: Path | None = None) -> dict[str, Adapter[Any]]:
        machine = replace(self.machine, homes=(home,)) if home else self.machine
        return {
            one.name: one for one in self.adapter_type.configure(self.name, self.config, machine)
        }


class Checker:
    """Runs every check on one adapter, and gathers the faults in a `Report`."""

    def __init__(
        self,
        subject: Subject,
        limit: int | None = None,
        on_step: Callable[[str], None] = lambda step: None,
        on_items: Callable[[list[Item]], None] = lambda items: None,
    ) -> None:
        self._subject = subject
        self._limit = limit
        self._on_step = on_step
        self._on_items = on_items
        self._doing = ""
        self._records: dict[str, Record] = {}
        self._support = Support()
        self.report = Report(subject.name)

    def run(self) -> Report:
        with self._guard():
            self._step("configure()")
            sources, twins = self._subject.sources(), self._subject.sources()
            if not sources:
                self._note("It provides no source under this configuration.")
            for name, adapter in sources.items():
                with self._guard():
                    self._check_source(adapter, twins[name])
        return self.report

    def _check_source(self, adapter: Adapter[Any], twin: Adapter[Any]) -> None:
        """`twin` is the same source in another object, as a second worker would have it."""
        if self._add(declaration_faults(adapter)):
            return
        self._add(filter_key_faults(adapter))
        self._step("roots()")
        self.report.looked_in += map(str, self._subject.paths or adapter.roots())
        units = sorted(self._units(adapter, twin), key=lambda unit: -unit.modified.timestamp())
        if self._limit is not None and len(units) > self._limit:
            self._note(f"Of {len(units):,} units, the newest {self._limit:,} are checked.")
        self._records, self._support = {}, Support()
        for unit in units[: self._limit]:
            with self._guard(unit.id):
                self._check_unit(adapter, twin, unit)
        self.report.gaps += self._support.gaps(adapter)

    def _units(self, adapter: Adapter[Any], twin: Adapter[Any]) -> list[Unit]:
        method = "recognise()" if self._subject.paths else "units()"
        self._step(method)
        # A live history may change between two listings, but hardly between each pair of three.
        listings = [self._list(adapter), self._list(twin), self._list(adapter)]
        units: dict[str, Unit] = {}
        for found in listings[0]:
            faults = list(items.form_faults(found, (Unit, Problem), method))
            if self._add(faults) and any(fault.check != "zoned-times" for fault in faults):
                continue
            if isinstance(found, Problem):
                self._note(f"It skips a place: {found.message}")
            elif units.setdefault(found.id, found).fingerprint != found.fingerprint:
                problem = f"Two units have the id {found.id!r}, so only one is read."
                self._add([Fault("unique-keys", problem, "Name a part of a file PATH::PART.")])
        marks = [{u.id: u.fingerprint for u in one if isinstance(u, Unit)} for one in listings]
        if all(first.keys() - second.keys() for first, second in pairwise(marks)):
            remedy = "Make a unit's id from its path or address alone, as file_unit() does."
            self._add([Fault("stable-ids", "Units have other ids at each listing.", remedy)])
        for name in units:
            if len({one.get(name) for one in marks}) == len(marks):
                problem = "A fingerprint differs at each listing, so the unit is read forever."
                remedy = "Make it from the contents' size and time of change, as file_unit() does."
                self._add([Fault("stable-ids", problem, remedy)], name)
        return list(units.values())

    def _list(self, adapter: Adapter[Any]) -> list[Unit | Problem]:
        with _other_hashes(adapter):
            if not self._subject.paths:
                return list(islice(adapter.units(), reads.MAX_ITEMS))
            units: list[Unit | Problem] = []
            for path in self._subject.paths:
                found = list(islice(adapter.recognise(path), reads.MAX_ITEMS))
                if not found:
                    remedy = "Leave it out: this adapter imports nothing."
                    if adapter.imports:
                        remedy = f"Name {adapter.imports}, or fix recognise()."
                    raise AggregatorError(f"It does not recognise {path}.", remedy)
                units += found
            return units

    def _check_unit(self, adapter: Adapter[Any], twin: Adapter[Any], unit: Unit) -> None:
        before = database_unit(unit.path)  # which does for any file, and sees a log too
        whole = self._read(adapter, unit)
        self._on_items(whole.items)
        self.report.units += 1
        self.report.items += len(whole.items)
        if isinstance(whole.error, AggregatorError | PermissionError):
            self._note(f"It skips {unit.id}: {whole.error}")
        elif whole.error:
            self._add([failure(whole.error, "read()")], unit.id)
        elif not whole.is_whole:
            self._note(f"Only the first {reads.MAX_ITEMS:,} items of {unit.id} are checked.")
        if not (self._check_items(adapter, unit, whole) and whole.is_whole):
            return
        expected = stored(whole.items)
        faults = list(self._repeat(twin, unit, expected))
        if not faults and not adapter.mirrors:  # a mirror is always read whole
            faults = list(self._resume(twin, unit, whole, expected))
            if not faults and whole.last_cursor is not None:
                faults = list(self._grow(adapter, unit))
        if faults and database_unit(unit.path) != before:
            self._note(f"{unit.id} changed meanwhile, so its reads cannot be compared.")
        else:
            self._add(faults, unit.id)

    def _check_items(self, adapter: Adapter[Any], unit: Unit, whole: Read) -> bool:
        """False if the items are too malformed to check any further."""
        faults = [fault for item in whole.items for fault in items.item_faults(item, adapter)]
        if self._add(faults, unit.id) and any(fault.check != "zoned-times" for fault in faults):
            return False
        self._add(items.session_faults(whole.items), unit.id)
        self._support.add(unit, whole.items)
        saved = msgspec.json.encode(whole.last_cursor)
        for item in whole.items:
            if isinstance(item, Problem):
                line = f", line {item.line}" if item.line else ""
                self._note(f"It skips something in {unit.id}{line}: {item.message}")
            elif isinstance(item, Record):
                self._add(items.record_faults(item, adapter, self._records.get(item.id)), unit.id)
                self._records[item.id] = item
            elif isinstance(item, Observation) and _is_quoted(item, saved):
                problem = f"A cursor holds the text of {item.key!r}, and cursors are not masked."
                remedy = "Keep only ids, paths and counters in a cursor."
                self._add([Fault("cursors", problem, remedy)], unit.id)
        return True

    def _repeat(self, twin: Adapter[Any], unit: Unit, expected: Stored) -> Iterator[Fault]:
        again = self._read(twin, unit)
        found = stored(again.items)
        if again.error:
            yield failure(again.error, "A second read()")
        elif len(found) == len(expected) and found.keys() != expected.keys():
            yield Fault(
                "stable-ids",
                f"In a second read, {difference(expected, found)}: it has another id or key.",
                "Take ids and keys from the data, never from a clock, uuid4(), hash() or a counter"
                " that outlives the read.",
            )
        elif differs := difference(expected, found):
            yield Fault(
                "repeatable",
                f"In a second read, {differs}.",
                "Let read() depend only on its unit and cursor. Leave an unknown time None.",
            )

    def _resume(
        self, twin: Adapter[Any], unit: Unit, whole: Read, expected: Stored
    ) -> Iterator[Fault]:
        stops = [
            (index, item.state)
            for index, item in enumerate(whole.items)
            if isinstance(item, Cursor) and item.state is not None
        ]
        most = _MAX_NETWORK_CURSORS if twin.interval else MAX_CURSORS
        for index, state in stops[:: -max(1, math.ceil(len(stops) / most))]:
            rest = self._read(twin, unit, state)
            self.report.cursors += 1
            if rest.error:
                yield replace(failure(rest.error, "Resuming read()"), check="resuming")
            elif differs := difference(expected, stored(whole.items[:index] + rest.items)):
                yield Fault(
                    "resuming",
                    f"After resuming from a cursor, {differs}.",
                    "Keep in the cursor all that the rest of the read depends on, and yield it"
                    " after the items that it covers.",
                )

    def _grow(self, adapter: Adapter[Any], unit: Unit) -> Iterator[Fault]:
        """Write a copy of a text file in two parts, and read after each."""
        found = None if unit.part else file_unit(unit.path)
        if not found or found.size > MAX_GROWING_BYTES or b"\0" in (data := unit.path.read_bytes()):
            return
        homes = [home for home in self._subject.machine.homes if unit.path.is_relative_to(home)]
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder).resolve()
            copy = home / (unit.path.relative_to(homes[0]) if homes else unit.path.name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            moved = self._subject.sources(home).get(adapter.name, adapter)

            def holding(part: bytes) -> Unit:
                copy.write_bytes(part)
                listed = [u for u in moved.units() if isinstance(u, Unit) and u.id == str(copy)]
                return listed[0] if listed else file_unit(copy) or unit

            whole = self._read(moved, holding(data))
            if not (whole.is_whole and (expected := stored(whole.items))):
                return  # it cannot be read away from its place
            self.report.grown += 1
            for cut in _cuts(data):
                start = self._read(moved, short := holding(data[:cut]))
                rest = self._read(moved, long := holding(data), start.last_cursor)
                if short.fingerprint == long.fingerprint:
                    problem = "A file grew and its fingerprint stayed, so it is not read again."
                    yield Fault("growing", problem, "Make the unit with file_unit().")
                elif rest.error:
                    yield replace(failure(rest.error, "Resuming read()"), check="growing")
                elif differs := difference(expected, stored(start.items + rest.items)):
                    yield Fault(
                        "growing",
                        f"Read at {cut:,} bytes and again when whole, {differs}.",
                        "Leave a half-written line for the next read, as JsonLines does, and keep"
                        " in the cursor what later lines depend on.",
                    )

    def _read(self, adapter: Adapter[Any], unit: Unit, cursor: Any = None) -> Read:
        self._step("read()", unit.id)
        with _other_hashes(adapter):
            return reads.read(adapter, unit, cursor)

    def _step(self, doing: str, unit: str | None = None) -> None:
        self._doing = doing
        self._on_step(f"{doing} on {unit}" if unit else doing)

    @contextmanager
    def _guard(self, where: str | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report.add(failure(error, self._doing, where))

    def _add(self, faults: Iterable[Fault], where: str | None = None) -> bool:
        found = [replace(fault, where=where) for fault in faults]
        for fault in found:
            self.report.add(fault)
        return bool(found)

    def _note(self, text: str) -> None:
        if len(self.report.notes) <= _MAX_NOTES:
            is_last = len(self.report.notes) == _MAX_NOTES
            self.report.notes.append("More notes are left out." if is_last else text)


def _is_quoted(item: Observation, cursor: bytes) -> bool:
    is_prose = item.type in ("user", "assistant") and item.text.count(" ", 0, 200) >= 3
    return is_prose and msgspec.json.encode(item.text[:200])[1:-1] in cursor


def _cuts(data: bytes) -> list[int]:
    """The ends of some lines, and the middle of the last."""
    ends = [data.find(b"\n", len(data) * sixth // 6) + 1 for sixth in range(6)]
    inside = (data.rstrip().rfind(b"\n") + len(data)) // 2
    return sorted({*ends, inside} - {0, len(data)})


@contextmanager
def _other_hashes(adapter: Adapter[Any]) -> Iterator[None]:
    """In the adapter's own module, let `hash()` of a text vary as it does between processes."""
    module = vars(sys.modules[type(adapter).__module__])
    salt = next(_SALTS)

    def salted(value: object) -> int:
        return hash((salt, value)) if isinstance(value, str | bytes) else hash(value)

    had_own = "hash" in module
    module.setdefault("hash", salted)
    try:
        yield
    finally:
        if not had_own:
            del module["hash"]
