"""What checking an adapter found, and how it reads."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from aggregator.text.prose import counted

Check = Literal[
    "runs",
    "declarations",
    "shape",
    "field-types",
    "zoned-times",
    "stable-ids",
    "unique-keys",
    "order",
    "calls",
    "filter-keys",
    "repeatable",
    "cursors",
    "resuming",
    "growing",
]


class Fault(Struct):
    """One thing to fix, with the first place where it showed."""

    check: Check
    problem: str
    remedy: str
    where: str | None = None
    count: int = 1


class Gap(Struct):
    """Something that an adapter does not give, and what will not work without it."""

    tools: tuple[str, ...]
    cause: str
    remedy: str


class Report(Struct):
    """The result of checking an adapter: what was read, and its faults."""

    adapter: str
    faults: list[Fault] = []
    gaps: list[Gap] = []
    """These are no faults: the agent may not record such a thing."""
    notes: list[str] = []
    """What is worth knowing and is not the adapter's fault, such as a broken line in its input."""
    looked_in: list[str] = []
    units: int = 0
    items: int = 0
    cursors: int = 0
    """How many it was resumed from."""
    grown: int = 0
    """How many files were read in parts, as if still being written."""

    def add(self, fault: Fault) -> None:
        """Faults with one remedy are told once."""
        for known in self.faults:
            if (known.check, known.remedy) == (fault.check, fault.remedy):
                known.count += 1
                return
        self.faults.append(fault)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for fault in self.faults:
            yield f"{fault.check}: {fault.problem}"
            if fault.where:
                more = f" (and {fault.count - 1:,} more)" if fault.count > 1 else ""
                yield f"  In {fault.where}{more}"
            yield f"  Fix: {fault.remedy}"
        for gap in self.gaps:
            yield f"will not work: {', '.join(gap.tools)}"
            yield f"  {gap.cause}"
            yield f"  Fix: {gap.remedy}"
        yield from (f"note: {note}" for note in self.notes)
        verdict = counted(len(self.faults), "fault") if self.faults else "no faults"
        if self.units:
            yield (
                f"{self.adapter}: {verdict} in {counted(self.units, 'unit')} and"
                f" {counted(self.items, 'item')}; resumed from {counted(self.cursors, 'cursor')}"
                f" and on {counted(self.grown, 'growing file')}."
            )
        elif self.faults:
            yield f"{self.adapter}: {verdict}."
        else:
            yield f"{self.adapter}: there is nothing to read, so only its declarations are checked."
            yield from (f"  It looked in {place}" for place in self.looked_in)
            yield "  Give it a file where it looks, or name one to import."
