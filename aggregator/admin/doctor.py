"""The checks of `aggregator doctor`. Those of the machine run even without an archive."""

import glob
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

import msgspec

from aggregator.admin.statistics import miscounts, note_differences
from aggregator.config import load_config
from aggregator.engine import Engine
from aggregator.errors import AggregatorError
from aggregator.notes.folder import NoteFolder
from aggregator.replies import SourceStatus, Status
from aggregator.replies.embedding import EmbeddingState
from aggregator.store.local import recovery
from aggregator.store.local.diagnostics import damage
from aggregator.store.local.selects import LocalTables
from aggregator.store.rows import UnitRow, UnknownTypeRow
from aggregator.store.tables import Present, Tables
from aggregator.text.external import label
from aggregator.text.masking import Masker
from aggregator.text.prose import counted
from aggregator.util import clock
from aggregator.util.locations import Locations

_LEAST_FREE_BYTES = 200_000_000
_RESTORE = (
    "Run `aggregator service stop` and move archive.duckdb aside, but not archive.journal, from"
    " which it is made again. If that does not help, merge a backup with `aggregator import`."
)
_MENTIONED_MICROS = 30 * 24 * 3600 * 10**6
_NAMED_TYPES = 20

Verdict = Literal["ok", "hint", "problem"]


class Finding(TypedDict):
    """The outcome of one check."""

    check: str
    verdict: Verdict
    """A hint is about something optional, or something that will pass by itself."""
    detail: str
    remedy: NotRequired[str]


def finding(check: str, verdict: Verdict, detail: str, remedy: str = "") -> Finding:
    found = Finding(check=check, verdict=verdict, detail=detail)
    if remedy:
        found["remedy"] = remedy
    return found


def examine_machine(locations: Locations) -> Iterator[Finding]:
    yield from _configuration(locations.config)
    yield _permissions(locations)
    yield _disk(locations)


def examine_memory(engine: Engine, status: Status) -> Iterator[Finding]:
    if problem := status["index"].get("problem"):
        yield finding("ingest", "problem", "New history is not being read.", problem)
    is_busy = status["index"]["state"] == "indexing" or not engine.sync.is_idle
    with engine.sync.pause_writes():  # so that nothing is stored between two counts
        is_busy |= not engine.sync.is_idle
        engine.check_files()
        yield from _sources(engine, status["sources"], is_busy)
        if problem := damage(engine.store.archive):
            yield finding("archive", "problem", problem, _RESTORE)
        else:
            yield finding("archive", "ok", "Every session and text is whole.")
            yield _index(engine, is_busy)
        yield _journal(engine)
        yield from _recoveries(engine)
    yield from unknown_types(LocalTables(engine.store.archive))
    yield _models(status["embedding"])


def _configuration(path: Path) -> Iterator[Finding]:
    try:
        config = load_config(path)
        Masker(config.redact)
    except AggregatorError as error:
        yield finding("configuration", "problem", error.reason, error.remediation)
        return
    detail = f"{path} is valid." if path.exists() else f"There is no {path}, and none is needed."
    yield finding("configuration", "ok", detail)
    for folder in config.exclude:
        pattern = os.path.expanduser(folder).replace("[", "[[]")  # only * and ? are wildcards
        if not any(glob.iglob(pattern, recursive=True, include_hidden=True)):
            remedy = "Check its spelling, unless it is gone or on another machine."
            yield finding("configuration", "hint", f"The excluded {folder} is not here.", remedy)


def _permissions(locations: Locations) -> Finding:
    if obstacle := locations.obstacle():
        return finding("permissions", "problem", obstacle.reason, obstacle.remediation)
    loose = list(locations.open_to_others())
    # Until it closes, a library writes its index under its host's umask, in a private folder.
    # So does an editor with config.toml.
    shielded = [
        path for path in loose if path.parent == locations.index or path == locations.config
    ]
    if loose := [path for path in loose if path not in shielded or _is_open(path.parent)]:
        more = f", and {len(loose) - 1:,} more are too" if loose[1:] else ""
        remedy = (
            "Run `aggregator service stop`: the next start makes them private. If they stay open,"
            " set AGGREGATOR_HOME to a folder of your own on a disk that has permissions."
        )
        return finding("permissions", "problem", f"{loose[0]} is open to others{more}.", remedy)
    return finding("permissions", "ok", "The data is open to you alone.")


def _is_open(folder: Path) -> bool:
    return bool(folder.stat().st_mode & 0o077)


def _disk(locations: Locations) -> Finding:
    there = next(path for path in (locations.data, *locations.data.parents) if os.path.exists(path))
    free = shutil.disk_usage(there).free
    size = os.path.getsize(locations.archive) if os.path.isfile(locations.archive) else 0
    detail = f"{free / 1e6:,.0f} MB are free, and the archive takes {size / 1e6:,.0f} MB."
    if free < _LEAST_FREE_BYTES:
        return finding("disk", "problem", detail, "Make room, or new history cannot be stored.")
    if free < 2 * size:
        return finding("disk", "hint", detail, "Make room: `forget` and `backup` write a copy.")
    return finding("disk", "ok", detail)


def _sources(engine: Engine, sources: list[SourceStatus], is_busy: bool) -> Iterator[Finding]:
    read = LocalTables(engine.store.archive).counts(UnitRow, {"fingerprint": Present()}, "source")
    for source in sources:
        check, files = f"source {source['name']}", source["files"]
        unread = files - read.get(source["name"], 0)
        if problem := source.get("problem"):
            remedy = "`aggregator status` has the details. Fix it, then run `aggregator ingest`."
            yield finding(check, "problem", problem, remedy)
        elif unread > 0:
            detail = f"{unread:,} of {counted(files, 'file')} not read yet."
            is_coming = is_busy or source["name"] in engine.sync.fetching
            yield finding(
                check, "hint" if is_coming else "problem", detail, "Run `aggregator ingest`."
            )
        elif skipped := source["skipped"]:
            detail = f"{source['skipped_count']:,} skipped, as in {skipped[0]['file']}."
            yield finding(check, "hint", detail, f"{skipped[0]['reason']} See `aggregator status`.")
        elif files and not source["count"]:
            detail = f"{counted(files, 'file')} read, and nothing is stored."
            remedy = "Unless all is empty, excluded or forgotten, the format may be new: upgrade."
            yield finding(check, "hint", detail, remedy)
        elif source["count"]:
            held = counted(source["count"], "record" if source["shape"] == "records" else "session")
            yield finding(check, "ok", f"{counted(files, 'file')} read, {held} stored.")
    if not any(source["files"] or source["count"] for source in sources):
        remedy = "`aggregator status` shows where it was looked for."
        yield finding("sources", "hint", "No history has been found.", remedy)


def unknown_types(tables: Tables) -> Iterator[Finding]:
    """A hint for each source with types of record that its adapter did not understand."""
    by_source = defaultdict(list)
    groups = tables.groups(UnknownTypeRow, {}, ["source", "type"], sums=["count"])
    for source, kind, _, count in sorted(groups, key=lambda group: -group[-1]):
        by_source[source].append(f"{label(kind)} ({count:,})")
    remedy = (
        "They cannot be searched yet, but are kept with their transcripts."
        " A newer aggregator reads them from there."
    )
    for source, kinds in sorted(by_source.items()):
        more = f", and {len(kinds) - _NAMED_TYPES:,} more types" if kinds[_NAMED_TYPES:] else ""
        detail = f"Records of unknown types: {', '.join(kinds[:_NAMED_TYPES])}{more}."
        yield finding(f"source {source}", "hint", detail, remedy)


def _journal(engine: Engine) -> Finding:
    if engine.store.archive.is_read_only:
        return finding("journal", "hint", "It is checked once the data folder can be written to.")
    if problem := engine.store.archive.files.journal_problem:
        detail = f"The archive has no second copy, which cannot be written: {problem}."
        return finding("journal", "problem", detail, "Make room, and run `aggregator doctor`.")
    return finding("journal", "ok", "The archive's second copy is whole.")


def _recoveries(engine: Engine) -> Iterator[Finding]:
    """The archive's latest is mentioned for a month, or while the damaged file is kept."""
    remedy = "If it happens again, check the disk."
    aside = recovery.kept_aside(engine.locations.archive)
    if saved := engine.store.archive.fact(recovery.RECOVERY):
        latest = msgspec.json.decode(saved, type=recovery.Recovery)
        detail = f"{clock.from_micros(latest.at):%Y-%m-%d}: {latest.what}"
        if aside:
            kept = f"The damaged files are kept as {aside[-1]} and the like, and may be deleted."
            yield finding("recovery", "hint", detail, f"{kept} {remedy}")
        elif clock.now() - latest.at < _MENTIONED_MICROS:
            yield finding("recovery", "hint", detail, remedy)
    if notes := NoteFolder(engine.locations.data).copies.kept_aside():
        detail = f"{counted(len(notes), 'damaged note file')} put back from a second copy."
        yield finding("recovery", "hint", detail, f"What was there is kept, as in {notes[0]}.")


def _index(engine: Engine, is_busy: bool) -> Finding:
    if not engine.store.index.is_committed:
        return finding("index", "hint", "It is still being built.", "Run `aggregator ingest`.")
    index = engine.locations.index
    rebuild = f"Run `aggregator service stop` and delete {index}, which is then built again."
    if differences := list(miscounts(engine)):
        return finding("index", "problem", " ".join(differences), rebuild)
    # A file that cannot be read is its source's problem, and one just written is ahead of both.
    if differences := list(note_differences(engine, name_unreadable=False)):
        remedy = f"Run `aggregator ingest`. If they still differ: {rebuild}"
        return finding("index", "hint" if is_busy else "problem", " ".join(differences), remedy)
    return finding("index", "ok", "It agrees with the archive and the note files.")


def _models(embedding: EmbeddingState) -> Finding:
    if problem := embedding.get("problem"):
        is_failing = embedding["state"] == "failing"
        detail = f"Search by meaning is {'incomplete' if embedding['rows'] else 'off'}."
        return finding("models", "problem" if is_failing else "hint", detail, problem)
    done = f"{embedding['embedded']:,} of {counted(embedding['rows'], 'row')}"
    return finding("models", "ok", f"{embedding['model']} has embedded {done}.")
