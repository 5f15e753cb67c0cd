"""What a snapshot asks of a store on a network, and what it is answered. All of it is plain data.

The queries here name no `session.` field: a snapshot has the sessions, and gives their ids.
"""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from aggregator.errors import AggregatorError
from aggregator.store.protocol import SortField
from aggregator.store.query import Query
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, SourceRow, UsageRow
from aggregator.store.tables import Histogram, Ranges

MAX_HITS = 5_000
MAX_ASKS = 500
"""In one batch."""

TableName = Literal["observations", "records", "usage"]
ShareKind = Literal["project", "source", "note"]
Value = int | str | bool | None
_Name = Annotated[str, Meta(min_length=1, max_length=1_000)]


class Degraded(AggregatorError):
    """Shared rows cannot all be had just now. A question may be asked again without them."""


class Unreachable(Degraded):
    """None can."""


class Incomplete(Degraded):
    """Some can."""


class Sharing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a member says of one project, source or note that a machine of theirs shares."""

    kind: ShareKind
    name: _Name
    """A project's remote, or else its path; a source's name; a note's id."""
    machine: _Name
    """A random id."""
    host: _Name
    """That machine's name."""
    readers: tuple[_Name, ...] | None = None
    """Besides its owner. None for every member."""
    extras: tuple[_Name, ...] = ()
    is_private: bool = False
    sources: tuple[SourceRow, ...] = ()
    languages: tuple[_Name, ...] = ()


class Share(Struct, frozen=True):
    """A sharing as the server has it. Its number is in the id of each of its rows."""

    number: int
    owner: str
    sharing: Sharing


class Scope(Struct, frozen=True, omit_defaults=True):
    """Which of the shares that a member may read are wanted."""

    owner: str | None = None
    not_machine: str | None = None
    inside: tuple[str, ...] | None = None
    """For an agent, the names of the project that it is in. It sees no other private share."""

    def has(self, share: Share) -> bool:
        sharing = share.sharing
        is_closed = (
            sharing.is_private and self.inside is not None and sharing.name not in self.inside
        )
        is_wanted = self.owner in (None, share.owner) and sharing.machine != self.not_machine
        return is_wanted and not is_closed


class _Ask(Struct, frozen=True, tag=str.lower, tag_field="ask", omit_defaults=True):
    pass


class Find(_Ask, frozen=True):
    """A query's first rows, as `hits`: by a field and then by id, or else the best."""

    query: Query
    limit: Annotated[int, Meta(ge=1, le=MAX_HITS)]
    by: SortField | None = None
    descending: bool = False
    first_of_each: Literal["session", "turn"] | None = None
    verbatim: tuple[str, ...] = ()
    with_rows: bool = False


class Columns(_Ask, frozen=True):
    """Some fields of all the rows that match, as `values`, in no order."""

    table: TableName | None
    """None for all that a search can find."""
    query: Query
    fields: tuple[str, ...]


class Groups(_Ask, frozen=True):
    """Each group's keys, number of rows, sums, minima and maxima, as `values`."""

    table: TableName | None
    query: Query
    by: tuple[str | Histogram | Ranges, ...] = ()
    sums: tuple[str, ...] = ()
    minima: tuple[str, ...] = ()
    maxima: tuple[str, ...] = ()


class Times(_Ask, frozen=True):
    """How many rows match between each of these times and the next, as one of `values`."""

    query: Query
    edges: tuple[int, ...]


class Words(_Ask, frozen=True):
    """The terms that are these words or start so, as `values`: the field, the term, its rows."""

    query: Query
    words: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()


class Facets(_Ask, frozen=True):
    """The facets that start so, as `values`, each with its number of rows."""

    query: Query
    start: str
    containing: str = ""


class Rows(_Ask, frozen=True):
    """All the rows that match. Unless they are `whole`, a long text comes empty."""

    table: TableName | None
    query: Query
    whole: bool = True


class Sessions(_Ask, frozen=True):
    """A checksum of each share's sessions, and those stored since a time or in some shares."""

    since: int | None = None
    of_shares: tuple[int, ...] = ()
    known_shares: int | None = None
    """The `stamp` of an earlier answer, whose `shares` need not be sent again."""


Ask = Find | Columns | Groups | Times | Words | Facets | Rows | Sessions


class Found(Struct, array_like=True):
    """A hit, with the rows that are likely to be read with it."""

    score: float
    id: int
    session: int
    ts: int
    turn: int = 0
    """The id of its turn's ask, or else of its session."""
    before: int = 0
    """The id of the message before it."""
    twin: str = ""
    """What a record has in common with its copies in other shares."""


class Answer(Struct, omit_defaults=True):
    """The answer to any ask. One with rows has a hit for each."""

    hits: list[Found] = []
    values: list[list[Value]] = []
    observations: list[ObservationRow] = []
    records: list[RecordRow] = []
    usage: list[UsageRow] = []
    sessions: list[SessionRow] = []
    shares: list[Share] | None = None
    stamp: int = 0


class Batch(Struct):
    """What goes in one round trip."""

    scope: Scope
    time: int | None
    """That of the first reply. Rows that have come since are left out."""
    asks: Annotated[list[Ask], Meta(max_length=MAX_ASKS)]


class Reply(Struct):
    time: int
    answers: list[Answer]
    is_incomplete: bool = False
    """A shard failed."""


class Reader(Protocol):
    """One member's way to the shared rows. It gives none that the member may not read."""

    def read(self, batch: Batch) -> Reply: ...
