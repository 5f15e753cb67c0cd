"""A session's kept files, as today's rules allow them to be given out."""

from collections.abc import Sequence

from msgspec import Struct

from aggregator.errors import AggregatorError
from aggregator.ingest.originals.changes import scrubbed
from aggregator.ingest.originals.chunks import contents
from aggregator.ingest.originals.editions import by_path, fullest
from aggregator.ingest.originals.family import ancestors, blanked_rows, holding, rows_with_text
from aggregator.ingest.originals.masking import FileMasker
from aggregator.ingest.originals.scrubbing import Scrubber
from aggregator.store.catalog import Catalog
from aggregator.store.local.archive import Archive
from aggregator.store.rows import ObservationRow, OriginalRow, SessionRow
from aggregator.text.masking import Masker


class KeptFiles(Struct):
    """One session's transcripts and side files."""

    files: dict[str, bytes]
    """By stored path, with transcripts first."""
    transcripts: set[str]
    sessions: set[str]
    """The ids of all the sessions that they hold."""


def allowed_files(
    archive: Archive,
    catalog: Catalog,
    session: SessionRow,
    masker: Masker,
    without: Sequence[ObservationRow] = (),
) -> KeptFiles:
    """Masked, and scrubbed of what is forgotten or hidden, and of the rows in `without`."""
    family = [session, *ancestors(catalog, [session])]
    rows, mask = holding(archive, [session]), FileMasker(masker).mask
    names = {name for row in rows for name in row.sessions}
    held = (catalog.get(session.source, name) for name in names)
    hidden = [one for one in (*family, *filter(None, held)) if one.withheld]
    keys = {row.key for row in blanked_rows(archive, family)}
    texts = [*rows_with_text(archive, family, keys), *rows_with_text(archive, hidden), *without]
    scrubber = Scrubber(session.source, texts, (mark for row in rows for mark in row.removed))
    scrubber.keys |= keys

    def allowed(row: OriginalRow) -> bytes:
        return mask(scrubbed(scrubber, row, contents(archive, row)), row.is_lines)

    editions = sorted(by_path(rows).values(), key=lambda rows: rows[0].path != rows[0].unit)
    files = {each[0].path: fullest(each, allowed) for each in editions}
    if files and any(row.session == session.id for row in scrubber.missing()):
        raise AggregatorError(
            "The session holds a call that is hidden, and its lines cannot be told apart.",
            export_instead(session),
        )
    return KeptFiles(files, {row.unit for row in rows} & files.keys(), names)


def export_instead(session: SessionRow) -> str:
    return f"Its text is kept: `aggregator export {session.session_id}` writes it out."
