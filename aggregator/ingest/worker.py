"""The process in which adapters run, so that parsing slows no search and a crash costs one unit.

It answers requests on its standard input until that closes.
"""

import gc
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from aggregator.adapter import Adapter
from aggregator.config import explain_invalid
from aggregator.errors import AggregatorError
from aggregator.ingest.messages import (
    ENTRY_POINTS,
    AdapterContext,
    Discover,
    Done,
    Listing,
    Read,
    Request,
    receive,
)
from aggregator.ingest.normaliser import Normaliser
from aggregator.ingest.originals.capture import Capture
from aggregator.ingest.originals.masking import FileMasker
from aggregator.ingest.outbox import Outbox
from aggregator.ingest.rereading import laid_out
from aggregator.model import FilterKey, Item, Problem, Unit, Unknown
from aggregator.store.rows import SourceRow
from aggregator.text.masking import MaskedLog, Masker

_MAX_TYPE_NAME = 80
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


class Worker:
    """Answers the service's requests to list or read, by running adapters."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self.log = MaskedLog(sys.stderr, Masker())
        self._normaliser = Normaliser(self.log.masker)
        self._file_masker = FileMasker(self.log.masker)
        self._patterns: dict[str, str] = {}
        self._filter_keys: dict[str, tuple[FilterKey, ...]] = {}
        self._configured: dict[str, tuple[AdapterContext, dict[str, Adapter[Any]]]] = {}

    def answer(self, request: Request) -> None:
        try:
            if (patterns := request.context.config["redact"]) != self._patterns:
                self.log.masker = Masker(patterns)
                self._normaliser, self._patterns = Normaliser(self.log.masker), patterns
                self._file_masker = FileMasker(self.log.masker)
            adapters = self._adapters(request.entry_point, request.context)
            if isinstance(request, Read):
                self._read(adapters[request.source], request)
            else:
                for adapter in adapters.values():
                    self._outbox.send(self._list(adapter, request))
        except Exception as error:
            self._outbox.send(Done(self._explain(error), may_pass=_may_pass(error)))
        else:
            self._outbox.send(Done(filter_keys=self._filter_keys[request.entry_point]))

    def _adapters(self, entry_point: str, context: AdapterContext) -> dict[str, Adapter[Any]]:
        known = self._configured.get(entry_point)
        if known is None or known[0] != context:
            adapter_type = entry_points(group=ENTRY_POINTS)[entry_point].load()
            self._filter_keys[entry_point] = tuple(adapter_type.filter_keys)
            machine = context.machine_for(adapter_type)
            adapters = adapter_type.configure(entry_point, context.config, machine)
            known = self._configured[entry_point] = context, {a.name: a for a in adapters}
        return known[1]

    def _list(self, adapter: Adapter[Any], request: Discover) -> Listing:
        source = SourceRow(
            adapter.name,
            request.entry_point,
            adapter.shape,
            adapter.version,
            adapter.mirrors,
            adapter.copies_history,
            adapter.is_chat,
            adapter.is_secondhand,
            adapter.has_global_ids,
            adapter.uses_projects,
            adapter.imports,
            max(1, round(adapter.interval)) if adapter.interval else 0,
            tuple(adapter.filter_keys),
            tuple(adapter.variables),
            role=adapter.role,
            label=adapter.label,
            resume_command=adapter.resume_command,
            start_command=adapter.start_command,
            transcript_layout=adapter.transcript_layout,
            transcript_folder=tuple(adapter.transcript_folder),
        )
        units: dict[str, Unit] = {}
        problems = []
        try:
            source.roots = tuple(map(str, adapter.roots()))
            given = request.importing
            written = [one for id in request.written if (one := adapter.relist(Path(id)))]
            if written and len(written) == len(request.written):
                return Listing(source, written, [], is_partial=True)
            for found in adapter.recognise(Path(given)) if given else adapter.units():
                self._outbox.show_life()
                if isinstance(found, Problem):
                    problems.append(self._normaliser.text(found.message, 1000))
                elif found.id.encode(errors="replace").decode() != found.id:
                    problems.append(f"The name {found.id!a} is not valid Unicode. Rename the file.")
                else:
                    units[found.id] = found
        except Exception as error:
            problems.append(self._explain(error))
        return Listing(source, list(units.values()), problems)

    def _read(self, adapter: Adapter[Any], request: Read) -> None:
        if request.originals is not None:
            with laid_out(request) as layout:
                items = adapter.read(layout.unit(request.unit), None)
                self._send(adapter, map(layout.with_original_paths, items))
            return
        capture = None
        try:
            if request.kept is not None:
                capture = Capture(adapter, request.unit, request.kept)
            cursor = request.cursor and msgspec.json.decode(request.cursor)
            self._send(adapter, adapter.read(request.unit, cursor))
        except Exception as error:
            # A file that went between listing and reading is no fault of anyone's.
            if isinstance(error, FileNotFoundError) and error.filename == request.unit.id:
                return
            # Lines that no adapter has read could name an excluded folder.
            if not (_may_pass(error) or request.context.config["exclude"]):
                self._send_copies(capture)
            raise
        self._send_copies(capture)

    def _send(self, adapter: Adapter[Any], items: Iterable[Item]) -> None:
        outbox, is_remote = self._outbox, bool(adapter.interval)
        try:
            for found in items:
                outbox.show_life()
                if isinstance(found, Unknown):
                    outbox.count_unknown(self._normaliser.text(found.type, _MAX_TYPE_NAME))
                    continue
                for item in self._normaliser.prepare(found, is_remote=is_remote):
                    outbox.add(item)
        finally:
            outbox.flush()

    def _send_copies(self, capture: Capture | None) -> None:
        if capture:
            for copy in capture.copies(self._file_masker, self._outbox.show_life):
                self._outbox.send(copy)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, AggregatorError):
            text = str(error)
        elif isinstance(error, ValidationError):
            text = f"Its settings cannot be used: {explain_invalid(error)}. Mend config.toml."
        elif isinstance(error, OSError):
            text = f"It cannot be read: {error}. Check that it is there and readable."
        else:
            text = f"The adapter failed with {type(error).__name__}: {error}. Tell its authors."
        return self._normaliser.text(text, 1000)


def _may_pass(error: BaseException | None) -> bool:
    """Whether the fault, or its cause, lies with the machine and not with the unit's contents."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", _BUSY[0]) & 0xFF in _BUSY
    if isinstance(error, OSError | MemoryError):
        return True
    return error is not None and _may_pass(error.__cause__)


def _end_with(parent: int) -> None:
    """An adapter that hangs would never see that the service has been killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    # Whatever an adapter prints must not land among the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform != "win32":
        os.nice(5)
        threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    gc.set_threshold(50_000)  # parsing makes millions of objects and next to no cycles
    worker = Worker(Outbox(replies))
    sys.stdout = sys.stderr = worker.log
    decode = msgspec.msgpack.Decoder(Request).decode
    try:
        while True:
            worker.answer(decode(receive(sys.stdin.buffer)))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # a plugin's stray thread must not keep an orphan alive


if __name__ == "__main__":
    main()
