"""The store protocol: what search and history may ask of any store.

Queries are plain data (`store.query`). A method takes a list of requests and answers each in turn,
so that a store on a network needs one round trip for them all. With `expect`, a caller says what it
will ask next, and that goes along.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from msgspec import Struct

from aggregator.store.catalog import Catalog
from aggregator.store.query import ASKS, Query, Term, all_of, between, in_sessions, labelled
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, SourceRow

if TYPE_CHECKING:
    from aggregator.embeddings import Embeddings, RerankerOnly

SortField = Literal["id", "idx", "ts"]

LOCAL_IDS = 1 << 36
"""A row of this machine has a lower id. A shared one has its share's number times this added."""
ME, EVERYONE = "me", "all"
"""The names for owners that no member can have."""
REPLIES = labelled("type", "assistant")
CALLS = labelled("type", "tool_use")


def is_shared(row_id: int) -> bool:
    """Whether the row is on a team's server, and not on this machine."""
    return row_id >= LOCAL_IDS


class Search(NamedTuple):
    """A request for a query's first rows: by a field, or else the best by score."""

    query: Query
    limit: int | None = None
    by: SortField | None = None
    descending: bool = False
    per_session: bool = False
    """The limit holds for each session on its own."""
    beyond: frozenset[int] | None = None
    """The sessions to pass over, since earlier requests for this query gave enough of them.

    Give it, empty, with the first too. After that a store may give only each session's best row.
    """
    verbatim: tuple[str, ...] = ()
    """Folded texts that a row must hold, punctuation and all. Only leading rows are tried."""
    with_rows: bool = False
    """The rows will be read next."""


class TermLookup(NamedTuple):
    """A request for one term of the index, or for all that start so."""

    field: str
    value: str
    is_prefix: bool = False
    among: Query | None = None
    """The rows to count. Without it, deleted rows may count."""
    limit: int | None = None
    containing: str = ""
    """A store may leave out the terms that lack this."""


class Count(NamedTuple):
    """What `counts` is asked, as a request to expect."""

    query: Query


class SessionCount(NamedTuple):
    """What `session_counts` is asked, as a request to expect."""

    query: Query


class Read(NamedTuple):
    """What `rows` is asked, as a request to expect."""

    ids: Sequence[int]
    with_turns: bool = False
    """With each row's outline, the message before it, and its turn's ask and last reply."""


Request = Search | TermLookup | Count | SessionCount | Read


class Messages(NamedTuple):
    """The ids of one session's asks and of its replies, rising."""

    asks: list[int]
    replies: list[int]


class LastReply(NamedTuple):
    """The last reply of a turn, with the ask that ends that turn."""

    session: int
    id: int
    end: int | None


class Moment(NamedTuple):
    """How far the stores had come when a snapshot was taken."""

    seq: int = 0
    """The last change on this machine."""
    time: int = 0
    """On a team's server, by its clock."""


class Hit(Struct, frozen=True, gc=False):
    """A row that a query has matched."""

    score: float
    id: int
    session: int
    """0 for a record."""
    ts: int
    boosts: int = 0
    """How many exact-match boosts the ranking has given it. They count before any score."""

    @property
    def is_title(self) -> bool:
        return self.id == self.session


class Unseen(NamedTuple):
    """The rows that a snapshot leaves out."""

    sessions: frozenset[int] = frozenset()
    records: frozenset[int] = frozenset()
    sources: frozenset[str] = frozenset()


class Origin(NamedTuple):
    """Where some sessions or records come from, which decides who may see them."""

    source: str
    is_third_party: bool
    project: str | None
    remote: str | None
    """A session's repository, or the start of a record's URL."""
    paths: list[str | None]
    ids: list[int]


@dataclass(eq=False)
class Origins:
    """A list of origins. A store gives the same object for as long as it is up to date."""

    all: list[Origin]


class Step(TypedDict):
    """One piece of work that a store has done, as `--explain` shows it."""

    on: str
    """The tables that it read, or `index`."""
    action: str
    sql: str | None
    rows: int
    ms: float


class Snapshot(ABC):
    """A store at one moment. A store implements the abstract methods; the rest are shorthands."""

    moment: Moment
    num_docs: int
    catalog: Catalog
    sources: Mapping[str, SourceRow]
    aliases: Mapping[str, Sequence[str]]
    """The `[projects]` table."""
    embeddings: "Embeddings | RerankerOnly"
    unseen: Unseen
    steps: list[Step]
    member: str | None = None
    """The caller's name on a team."""
    is_remote = False
    """Whether some of it is on a network, where few large requests beat many small ones."""

    @abstractmethod
    def search(self, requests: Sequence[Search]) -> list[list[Hit]]: ...

    @abstractmethod
    def counts(self, queries: Sequence[Query]) -> list[int]: ...

    @abstractmethod
    def session_counts(self, queries: Sequence[Query]) -> list[dict[int, int]]:
        """How many rows match in each session. Records count under 0."""

    @abstractmethod
    def histogram(self, query: Query, edges: Sequence[int]) -> list[int]:
        """How many rows match between each of these times and the next."""

    @abstractmethod
    def term_counts(self, lookups: Sequence[TermLookup]) -> list[dict[str, int]]:
        """Terms with their numbers of rows, the commonest first."""

    @abstractmethod
    def rows(self, ids: Sequence[int]) -> dict[int, ObservationRow | RecordRow]:
        """The observations and records with these ids, whole, in this order."""

    @abstractmethod
    def sessions(self, queries: Sequence[Query]) -> list[list[SessionRow]]:
        """The sessions that meet each condition on `session.` fields."""

    @abstractmethod
    def without(self, unseen: Unseen) -> "Snapshot":
        """The same moment, in which these rows do not exist but for the words' frequencies."""

    @abstractmethod
    def as_of(self, moment: Moment) -> "Snapshot":
        """Without the rows that have come since an earlier snapshot."""

    @property
    @abstractmethod
    def local(self) -> "Snapshot | None":
        """The part that is on this machine."""

    def expect(self, requests: Iterable[Request]) -> None:  # noqa: B027
        """A hint that these may be asked soon. A store with no use for it does not iterate them."""

    def owners(self) -> Mapping[int, str]:
        """The owner of each share, by its number."""
        return {}

    def shared_languages(self) -> Collection[str]:
        """The names of the languages in Latin script that shared rows are written in."""
        return ()

    def owner_of(self, row_id: int) -> str | None:
        """None for a row of this machine."""
        return self.owners().get(row_id // LOCAL_IDS) if is_shared(row_id) else None

    def is_mine(self, row_id: int) -> bool:
        return self.owner_of(row_id) in (None, self.member)

    def outlines(self, sessions: Collection[int]) -> dict[int, Messages]:
        rows = in_sessions(sessions)
        found = self.search([Search(all_of([rows, kind]), by="id") for kind in (ASKS, REPLIES)])
        outlines = {session: Messages([], []) for session in sessions}
        for at, hits in enumerate(found):
            for hit in hits:
                outlines[hit.session][at].append(hit.id)
        return outlines

    def cut_off(self, replies: Sequence[LastReply]) -> set[int]:
        """The ids of those after which the agent went on to call a tool."""
        calls = [
            all_of([Term("session", one.session), between("id", one.id, one.end), CALLS])
            for one in replies
        ]
        return {one.id for one, count in zip(replies, self.counts(calls), strict=True) if count}

    def best(self, query: Query, limit: int) -> list[Hit]:
        return self.search([Search(query, limit)])[0]

    def first(
        self, query: Query, limit: int | None, by: SortField, descending: bool = False
    ) -> list[Hit]:
        return self.search([Search(query, limit, by, descending)])[0]

    def first_rows(
        self, query: Query, limit: int | None, by: SortField, descending: bool = False
    ) -> list[ObservationRow | RecordRow]:
        (hits,) = self.search([Search(query, limit, by, descending, with_rows=True)])
        return list(self.rows([hit.id for hit in hits]).values())

    def ids(self, query: Query) -> set[int]:
        return {hit.id for hit in self.search([Search(query, by="id")])[0]}

    def count(self, query: Query) -> int:
        return self.counts([query])[0]

    def groups(self, query: Query) -> dict[int, int]:
        return self.session_counts([query])[0]

    def row(self, row_id: int) -> ObservationRow | RecordRow | None:
        return self.rows([row_id]).get(row_id)

    def doc_freq(self, field: str, value: str) -> int:
        return self.doc_freqs(field, [value]).get(value, 0)

    def doc_freqs(self, field: str, values: Sequence[str]) -> dict[str, int]:
        """The number of rows with each term that any row has. A deleted one may count."""
        found = self.term_counts([TermLookup(field, value) for value in values])
        return {term: count for counts in found for term, count in counts.items()}

    def terms_with_prefix(
        self, field: str, prefix: str, among: Query | None = None, limit: int | None = None
    ) -> list[tuple[str, int]]:
        return list(self.term_counts([TermLookup(field, prefix, True, among, limit)])[0].items())

    def labels(
        self, key: str, among: Query | None = None, limit: int | None = None, containing: str = ""
    ) -> dict[str, int]:
        """The values of a facet, the commonest first."""
        (found,) = self.term_counts(
            [TermLookup("facets", f"{key}=", True, among, limit, containing)]
        )
        return {facet[len(key) + 1 :]: count for facet, count in found.items()}
