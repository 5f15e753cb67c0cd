"""A session's original files on their way to the server and back: packed, and cut into parts."""

import zlib
from collections.abc import Callable, Iterator

import msgspec
import zstandard

from aggregator.errors import AggregatorError
from aggregator.ingest.originals.chunks import Frame, unpacked
from aggregator.ingest.originals.kept import KeptFiles, allowed_files
from aggregator.store.local.selects import LocalTables
from aggregator.store.remote.pushing import Part
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.team.screening import Screen
from aggregator.team.selection import Selection
from aggregator.text.masking import Masker

_PART_BYTES = 2_000_000


def marks_of(selection: Selection, rules: str) -> dict[int, str]:
    """For each session, a checksum that changes whenever its originals may have."""
    tables = LocalTables(selection.shareable.store.archive)
    where = {"session": selection.sessions.keys()}
    return {
        session: f"{zlib.crc32(repr((selection.sessions[session].seq, seq, rules)).encode()):08x}"
        for session, _, seq in tables.groups(ObservationRow, where, ["session"], maxima=["seq"])
    }


def parts_of(selection: Selection, session: SessionRow, mark: str, masker: Masker) -> list[Part]:
    """Without the rows that never leave. If those cannot be told apart, no file does."""
    store = selection.shareable.store
    rows = LocalTables(store.archive).rows(ObservationRow, {"session": session.id}, ["id"])
    closed = Screen(selection).closed(rows)
    try:
        files = allowed_files(
            store.archive,
            store.catalog,
            session,
            masker,
            without=[row for row in rows if row.id in closed and row.length],
        )
    except AggregatorError:
        files = KeptFiles({}, set(), set())
    if files.sessions - {row.session_id for row in selection.sessions.values()}:
        files = KeptFiles({}, set(), set())  # a file also holds a session that is not shared
    data = Frame.of(msgspec.msgpack.encode(files)).data
    pieces = [data[at : at + _PART_BYTES] for at in range(0, len(data), _PART_BYTES)]
    return [Part(session.id, mark, at, len(pieces), piece) for at, piece in enumerate(pieces)]


def fetched(part: Callable[[int], Part]) -> KeptFiles:
    """From each part in turn."""

    def pieces() -> Iterator[bytes]:
        yield (first := part(0)).data
        yield from (part(number).data for number in range(1, first.count))

    try:
        return msgspec.msgpack.decode(unpacked(b"".join(pieces())), type=KeptFiles)
    except (zstandard.ZstdError, msgspec.DecodeError):
        raise AggregatorError(
            "The session's originals are just being replaced on the server.", "Try again."
        ) from None
