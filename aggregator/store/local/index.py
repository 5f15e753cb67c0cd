"""The tantivy index. It follows the archive's sequence numbers, and can be rebuilt from them."""

import logging
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import tantivy

from aggregator.store.analysis import Indexed, analysed
from aggregator.store.commits import claims
from aggregator.store.local import documents
from aggregator.store.local.archive import Archive
from aggregator.store.local.changes import STEP_CHANGES, Changes
from aggregator.store.local.recovery import aside_name
from aggregator.store.local.segments import Segments
from aggregator.store.rows import CONVERSATION, ObservationRow, SessionRow, SourceRow
from aggregator.text import stemming
from aggregator.text.passages import SHORT_CHARACTERS

_log = logging.getLogger(__name__)

# Merging costs half as much as indexing, so few and large segments are worth their memory.
_THREADS = 1 if (os.cpu_count() or 1) <= 2 else 2
_HEAP_BYTES = 192_000_000
_QUEUED_DOCUMENTS = 10_000  # tantivy takes this many before it makes us wait, however long they are
_QUEUED_CHARACTERS = 20_000_000
_MARKER = "marker"


class _Marker(msgspec.Struct, frozen=True):
    """Committed with the documents, so that a crash between archive and index heals itself."""

    archive: str | None
    version: int
    seq: int
    stemmer: str = stemming.VERSION


class _Ahead(ValueError):
    """The index has changes that the archive has lost, and so may hold their only copy."""


@contextmanager
def _panics_as_errors() -> Iterator[None]:
    """tantivy panics at some damage, and a panic is no `Exception`."""
    try:
        yield
    except (Exception, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as panic:
        raise ValueError(str(panic)) from panic


class TextIndex:
    """The index's files and its one writer. Searches use the searcher of its last commit."""

    def __init__(self, path: Path, archive: Archive) -> None:
        self._path = path
        self._archive = archive
        self.changes = Changes(archive)
        self._identity = archive.fact("identity")
        self._segments = Segments(path)
        self._links = tempfile.TemporaryDirectory() if archive.is_read_only else None
        self._latest_sizes: deque[int] = deque(maxlen=_QUEUED_DOCUMENTS)
        self._open_writer: tantivy.IndexWriter | None = None
        self._has_writer = False
        """Until its last merge has ended."""
        self._committer = ThreadPoolExecutor(1, "committer")
        self._committing: Future[None] | None = None
        self.damage: str | None = None
        """What `check` has found, until `reopen`."""
        self.linkable_seq = 0
        """Moves only with what links rest on: a deletion, a record, an edit or a git commit."""
        self.reopen()

    def check(self, thorough: bool = False) -> bool:
        """Whether its files are sound. Any thread may ask."""
        index = self._index
        damage = None if self._links else self._segments.damage(thorough, self._has_writer)
        if damage and index is self._index and not self._is_reopening:
            self.damage = damage
        return not self.damage

    def reopen(self) -> None:
        """Go on from the last commit, or from nothing if the files are damaged."""
        self._is_reopening = True
        self._close_writer()
        try:
            seq = self._open_or_replace()
        finally:
            self._is_reopening = False
        self._added = self.linkable_seq = self._linkable_added = seq
        self._last_messages: dict[int, tuple[int, str]] = {}  # session: last idx seen, context
        self._rebuilt_at = (
            self._archive.seq if self._archive.seq - seq > min(seq, STEP_CHANGES) else 0
        )
        self.snapshot = (self._index.searcher(), seq)
        """A searcher, and the last change that it has."""
        self.damage = None

    def roll_back(self) -> None:
        """After a failed write. Sound files are kept, even if they cannot be opened just now."""
        self._close_writer()
        if not self.check(thorough=True):
            return self.reopen()
        self._added, self._last_messages = self.snapshot[1], {}
        if not self._links:  # a commit that failed may have taken effect
            self._added = self.linkable_seq = self._linkable_added = self._open(self._path)
            self.snapshot = (self._index.searcher(), self._added)
        self._writer.garbage_collect_files()
        return None

    def _open_or_replace(self) -> int:
        try:
            if self.damage:
                raise ValueError(self.damage)
            if self._links:
                return self._open_through(Path(self._links.name))
            self._path.mkdir(mode=0o700, exist_ok=True)
            return self._open(self._path)
        except (ValueError, OSError, msgspec.DecodeError) as error:
            if self._links:
                return self._open(None)
            _log.warning("Rebuilding the text index: %s", error)
            if isinstance(error, _Ahead):
                with suppress(OSError):
                    self._path.rename(aside_name(self._archive.path, ".index"))
        with suppress(OSError):
            self._path.unlink()  # if it is no folder
        shutil.rmtree(self._path, ignore_errors=True)
        self._path.mkdir(mode=0o700, exist_ok=True)
        return self._open(self._path)

    def _open_through(self, links: Path) -> int:
        """Even to read, tantivy writes a lock. No text may go there, so it must be up to date."""
        for file in self._path.iterdir():
            if not file.name.startswith("."):
                (links / file.name).symlink_to(file)
        if self._segments.damage() or self._open(links) != self._archive.seq:
            raise ValueError("it is damaged, or behind the archive")
        return self._archive.seq

    @_panics_as_errors()
    def _open(self, folder: Path | None) -> int:
        """With no folder, in memory."""
        self._index = tantivy.Index(documents.SCHEMA, str(folder) if folder else None)
        self._index.config_reader(reload_policy="manual")
        documents.register_tokenizers(self._index)
        searcher = self._index.searcher()
        if not searcher.num_docs:
            return 0
        hits = searcher.search(tantivy.Query.term_query(documents.SCHEMA, "facets", _MARKER)).hits
        data = searcher.doc(hits[0][1]).get_first("row") if hits else None
        marker = msgspec.json.decode(data or b"", type=_Marker)
        if marker != _Marker(self._identity, documents.VERSION, marker.seq):
            raise ValueError("it was made from another archive, or by another version")
        if searcher.num_docs != _count_by_kind(searcher):  # meta.json has no checksum
            raise ValueError("its list of segments is damaged")
        if marker.seq > self._archive.seq:
            raise _Ahead("it is newer than the archive")
        return marker.seq

    def close(self) -> None:
        self._close_writer()
        self._committer.shutdown()
        if self._links:
            with suppress(OSError):
                self._links.cleanup()

    @property
    def _writer(self) -> tantivy.IndexWriter:
        if not self._open_writer:
            self._has_writer = True
            self._open_writer = self._index.writer(_HEAP_BYTES, num_threads=_THREADS)
            self._open_writer.garbage_collect_files()  # what a crash or a full disk left
        return self._open_writer

    def _close_writer(self) -> None:
        with suppress(Exception):  # the next to write goes on from what was committed before
            self._await_commit()
        writer, self._open_writer = self._open_writer, None
        if writer:
            with suppress(ValueError), _panics_as_errors():  # what is committed stands
                writer.wait_merging_threads()
        self._has_writer = False

    @_panics_as_errors()
    def rebuild(self) -> None:
        """Index everything anew, since a deleted document stays in its segment.

        Searches have the old one until the commit, and so has the next start after a crash.
        """
        self._close_writer()  # no merge may bring an old segment back
        self._writer.delete_all_documents()
        self._added, self._last_messages = 0, {}
        while self.is_behind:
            self.follow()
        self._commit()
        self._close_writer()
        self._writer.garbage_collect_files()

    @property
    def is_rebuilding(self) -> bool:
        return bool(self.damage) or self.snapshot[1] < self._rebuilt_at

    @property
    def is_behind(self) -> bool:
        return self._added < self._archive.seq

    @property
    def is_crowded(self) -> bool:
        """Whether too much text may be waiting in memory. Only a commit is sure to clear it."""
        return sum(self._latest_sizes) > _QUEUED_CHARACTERS

    @property
    def is_committed(self) -> bool:
        return self.snapshot[1] == self._archive.seq and not self.damage

    @property
    def is_better_left_alone(self) -> bool:
        """Whether following would only wait for a commit, while the archive could go on."""
        return bool(self._committing and not self._committing.done() and self.changes.has_room)

    @_panics_as_errors()
    def follow(self) -> None:
        """Take in the archive's next changes: as many as fit a bounded amount of memory."""
        self._await_commit()
        step = self.changes.step(self._added)
        for deletion in step.deletions:
            self._writer.delete_documents_by_term("id", deletion.id)
            self._writer.delete_documents_by_term("session", deletion.id)
        for session in step.sessions:
            if not session.name and session.seq != session.id:  # it may have had a title
                self._writer.delete_documents_by_term("id", session.id)
        titled = [row for row in step.sessions if row.name and row.observations]
        rows: list[Indexed] = [*titled, *step.records, *step.observations]
        sources = self._archive.select(SourceRow, "role = 'commits'") if step.records else []
        commit_sources = {source.name for source in sources}
        for row, fields in analysed(rows, self._message_before, commit_sources):
            self._put(documents.document_of(row, fields), row)
        if step.deletions or step.records or any(map(_is_linkable, step.observations)):
            self._linkable_added = step.until
        self._added = step.until

    def commit(self) -> None:
        """Let searches see all that has been taken in."""
        self._await_commit()
        if self._added != self.snapshot[1]:
            self._commit()

    def begin_commit(self, then: Callable[[], None]) -> None:
        """Commit on another thread. If that fails, the next write raises its error."""
        self._await_commit()
        self._latest_sizes.clear()
        if self._added != self.snapshot[1]:
            self._committing = self._committer.submit(self._commit)
            self._committing.add_done_callback(lambda _: then())

    def _await_commit(self) -> None:
        committing, self._committing = self._committing, None
        if committing:
            committing.result()

    @_panics_as_errors()
    def _commit(self) -> None:
        marker = tantivy.Document()
        marker.add_text("facets", _MARKER)
        marker.add_text("facets", "kind=hidden")
        marker.add_bytes(
            "row", msgspec.json.encode(_Marker(self._identity, documents.VERSION, self._added))
        )
        self._writer.delete_documents_by_term("facets", _MARKER)
        self._writer.add_document(marker)
        self._writer.commit()
        self._latest_sizes.clear()
        self._index.reload()
        self.snapshot = (self._index.searcher(), self._added)
        self.linkable_seq = self._linkable_added

    def _put(self, document: tantivy.Document, row: Indexed) -> None:
        if row.seq != row.id:  # it has changed since it was made
            self._writer.delete_documents_by_term("id", row.id)
        self._writer.add_document(document)
        self._latest_sizes.append(0 if isinstance(row, SessionRow) else row.length)

    def _message_before(self, row: ObservationRow) -> str:
        """The end of the last message before a row. Rows mostly come in order, so it is at hand."""
        idx, context = self._last_messages.get(row.session, (-1, ""))
        if row.type not in CONVERSATION:
            if idx == row.idx - 1:
                self._last_messages[row.session] = (row.idx, context)
            return ""
        if idx != row.idx - 1:
            found = self._archive.query(
                """SELECT right(text, ?) FROM observations WHERE id = (
                    SELECT max(id) FROM observations WHERE session = ? AND idx < ? AND type IN ?
                )""",
                SHORT_CHARACTERS,
                row.session,
                row.idx,
                CONVERSATION,
            )
            context = found[0][0] if found else ""
        self._last_messages[row.session] = (row.idx, row.text[-SHORT_CHARACTERS:])
        return context


def _count_by_kind(searcher: tantivy.Searcher) -> int:
    """Every document has one kind."""
    kinds = tantivy.Query.regex_query(documents.SCHEMA, "facets", "kind=.*")
    count: int = searcher.search(kinds, 1, count=True).count  # type: ignore[attr-defined]
    return count


def _is_linkable(row: ObservationRow) -> bool:
    return bool(row.changed_files or claims(row))
