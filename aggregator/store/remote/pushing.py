"""What a member's machine sends to keep a share up to date. Its ids are that machine's own."""

from typing import Annotated

from msgspec import Meta, Struct

from aggregator.errors import AggregatorError
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, UsageRow

MAX_ROWS = 5_000
"""Of each kind, in one push."""
MAX_CHARACTERS = 2_000_000
"""In one row's text."""

LocalId = Annotated[int, Meta(ge=0, lt=LOCAL_IDS)]
_FEW = Meta(max_length=MAX_ROWS)


class Outdated(AggregatorError):
    """A push does not follow the last one that the server has, so the two must compare notes."""


class Busy(AggregatorError):
    """Too much is being asked. It may be asked again after `seconds`."""

    def __init__(self, reason: str, remediation: str, seconds: float = 1) -> None:
        super().__init__(reason, remediation)
        self.seconds = seconds


class Progress(Struct):
    """How far a share has been pushed."""

    version: int = 0
    """Rises with every push that is tried. Each row is stored under its push's."""
    cursor: int = 0
    """The server has all changes up to this one."""
    highest: int = 0
    """The highest that the cursor has been."""
    policy: str = ""
    """A checksum of the rules by which the rows were screened."""
    removals: str = ""
    """Changes when text is forgotten or hidden. The cluster's files are then cleaned."""


class Holdings(Struct):
    """What the server has of a share."""

    progress: Progress
    ids: dict[int, str]
    """Its sessions and records. A session whose originals are there has their `mark`."""


class Placed(Struct, array_like=True):
    """An observation, with the ask that began its turn and the message before it."""

    row: ObservationRow
    turn: LocalId
    before: LocalId


class Part(Struct):
    """A piece of one session's original files, packed together."""

    session: LocalId
    mark: str
    """The same for all the parts of one packing."""
    number: int
    count: int
    data: bytes


class Push(Struct, omit_defaults=True):
    """The changes in a span of a machine's change log."""

    version: int
    """One more than the server's."""
    after: LocalId
    until: LocalId
    policy: str
    removals: str
    erase: Annotated[list[LocalId], _FEW] = []
    """Sessions and records."""
    sessions: Annotated[list[SessionRow], _FEW] = []
    observations: Annotated[list[Placed], _FEW] = []
    records: Annotated[list[RecordRow], _FEW] = []
    usage: Annotated[list[UsageRow], _FEW] = []
    part: Part | None = None
