"""Putting a session's kept files back where its program looks for them."""

import os
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from aggregator.engine import Engine
from aggregator.errors import AggregatorError
from aggregator.export.resume import transcript_of
from aggregator.history.context import RequestContext
from aggregator.ingest.originals.kept import KeptFiles, allowed_files, export_instead
from aggregator.ingest.originals.values import encode_like, parse, split_lines
from aggregator.replies.sharing import Restored
from aggregator.store.protocol import is_shared
from aggregator.store.rows import SessionRow, SourceRow
from aggregator.util.clock import from_micros
from aggregator.util.paths import slashed, with_home

_PLAIN = re.compile(r"\w[\w.-]{0,200}", re.ASCII)
_ROLLOUT = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)T[\w-]+\.jsonl?", re.ASCII)
_SIDE_FILE = re.compile(
    r"(?:^|/)(tool-results/\w[\w.-]*|subagents(?:/\w[\w.-]*)+|custom-title\.json)\Z", re.ASCII
)
_OLD_SUBAGENT = re.compile(r"agent-[\w-]+\.(?:jsonl|meta\.json)", re.ASCII)


def restore(
    new_context: Callable[[], RequestContext], engine: Engine, session: SessionRow
) -> Restored:
    """`new_context` is called once writes are paused, so that no `forget` comes in between."""
    sources, sync = engine.store.sources, engine.sync
    if not (
        (source := sources.get(session.source))
        and source.transcript_layout
        and source.transcript_folder
    ):
        able = " and ".join(sorted(one.name for one in sources.values() if one.transcript_layout))
        reason = f"Only sessions of {able} can be restored, and this is {session.source}'s."
        raise AggregatorError(reason, export_instead(session))
    sync.refresh(source.name)  # it may have moved just now
    with nullcontext() if is_shared(session.id) else sync.pause_writes():
        restoration = _Restoration(new_context(), engine, engine.store.sources[source.name])
        path = restoration.put_back(session)
    sync.refresh(source.name)
    return Restored(
        ok=True,
        id=session.session_id,
        source=session.source,
        path=str(path),
        written=restoration.written,
        existing=restoration.existing,
    )


def _agent_folders(context: RequestContext, source: SourceRow) -> list[Path]:
    """Where the program keeps sessions on this machine. The first is where the caller's looks."""
    variable, usual, inner = source.transcript_folder
    home = context.caller.get("home", "")
    first = Path(context.caller.get("variables", {}).get(variable) or Path(home, usual), inner)
    elsewhere = [os.path.normpath(with_home(path, home)) for path in context.config.homes.values()]
    roots = [root for root in map(Path, source.roots) if root.name == inner]
    return [first, *(root for root in roots if not any(map(root.is_relative_to, elsewhere)))]


class _Restoration:
    """The files of one `restore`. A stored path is only a hint: a backup may hold any."""

    def __init__(self, context: RequestContext, engine: Engine, source: SourceRow) -> None:
        self._context = context
        self._engine = engine
        self._layout = source.transcript_layout
        self._folders = _agent_folders(context, source)
        self._rollouts: dict[str, Path] = {}
        self.written: list[str] = []
        self.existing: list[str] = []

    def put_back(self, session: SessionRow) -> Path:
        if not _PLAIN.fullmatch(session.session_id):
            reason = f"'{session.session_id}' is not an id that {session.source} gives."
            raise AggregatorError(reason, export_instead(session))
        catalog = self._context.catalog
        family = [catalog.sessions[one] for one in catalog.family(session.id)]
        subagents = [one for one in family if one.id != session.id]
        if self._layout == "by_project":
            return self._by_project(session, subagents)
        path = self._by_date(session)
        for subagent in subagents:
            if self._files(subagent).files:
                self._by_date(subagent)
        return path

    def _by_project(self, session: SessionRow, subagents: list[SessionRow]) -> Path:
        own = self._files(session)
        if not (path := self._on_disk(session)):
            stored = self._transcript(session, own)
            project = re.sub("[^A-Za-z0-9]", "-", session.cwd or "unknown")[:200]
            folder = self._folder_of(stored)
            if folder and Path(stored).parent.parent == folder:
                project = Path(stored).parent.name
            path = (folder or self._folders[0]) / project / f"{session.session_id}.jsonl"
        files = {name: data for one in subagents for name, data in self._files(one).files.items()}
        files |= own.files
        for name, data in files.items():
            plain = slashed(name).removesuffix(".zst")
            if side := _SIDE_FILE.search(plain):
                self._write(path.parent / session.session_id / side[1], data)
            elif _OLD_SUBAGENT.fullmatch(last := PurePosixPath(plain).name):
                self._write(path.parent / last, data)
        if path.exists():
            self.existing.append(str(path))
        else:
            self._write(path, own.files[self._transcript(session, own)])
        return path

    def _by_date(self, session: SessionRow) -> Path:
        if known := self._rollouts.get(session.session_id):
            return known
        if path := self._on_disk(session):
            self._rollouts[session.session_id] = path
            self.existing.append(str(path))
            return path
        files = self._files(session)
        stored = self._transcript(session, files)
        name = PurePosixPath(slashed(stored)).name.removesuffix(".zst")
        if not (_ROLLOUT.fullmatch(name) and session.session_id in name):
            start = from_micros(session.first_ts or 0)
            name = f"rollout-{start:%Y-%m-%dT%H-%M-%S}-{session.session_id}.jsonl"
        day = name.removeprefix("rollout-")[:10].split("-")
        path = (self._folder_of(stored) or self._folders[0]).joinpath(*day, name)
        self._rollouts[session.session_id] = path
        self._write(path, self._with_origin(session, files.files[stored]))
        return path

    def _with_origin(self, session: SessionRow, rollout: bytes) -> bytes:
        """Restore the rollout that a fork goes on from. Masking may have moved the offset in it."""
        first, *rest = split_lines(rollout) or [b""]
        match header := parse(first):
            case {"payload": {"history_base": {"thread_id": str(name)} as base}}:
                origin = self._context.catalog.get(session.source, name)
            case _:
                return rollout
        if not origin or origin.withheld or not _PLAIN.fullmatch(name):
            raise AggregatorError(
                f"The fork needs its origin, {name}, which is hidden or not kept.",
                export_instead(session),
            )
        path, end = self._by_date(origin), base.get("end_ordinal_exclusive")
        if path.suffix != ".jsonl" or not isinstance(end, int) or not path.exists():
            return rollout
        offset = _offset_of(path.read_bytes(), end)
        if base.get("end_byte_offset", offset) == offset:
            return rollout
        base["end_byte_offset"] = offset
        return b"".join([encode_like(header, first), *rest])

    def _files(self, session: SessionRow) -> KeptFiles:
        engine = self._engine
        if not is_shared(session.id):
            catalog = self._context.catalog
            return allowed_files(engine.store.archive, catalog, session, engine.sync.masker)
        from aggregator.team.originals import fetched

        return fetched(partial(engine.team.joined().connection.part, session.id))

    def _transcript(self, session: SessionRow, kept: KeptFiles) -> str:
        """The stored path of its transcript. Of several, one named for it, and then the longest."""
        if not (units := kept.transcripts & kept.files.keys()):
            raise AggregatorError(
                f"No original of session {session.session_id} is kept: its file went before"
                " aggregator kept them, or it was dropped with something that was erased.",
                export_instead(session),
            )
        return max(units, key=lambda unit: (session.session_id in unit, len(kept.files[unit])))

    def _on_disk(self, session: SessionRow) -> Path | None:
        """Its transcript, if the program on this machine has it."""
        found = transcript_of(self._context, session)
        folders = [*self._folders, *(one.with_name("archived_sessions") for one in self._folders)]
        if found and any(map(Path(os.path.normpath(found)).is_relative_to, folders)):
            return Path(found)
        return None

    def _folder_of(self, stored: str) -> Path | None:
        if ".." in Path(stored).parts:
            return None
        return next(filter(Path(stored).is_relative_to, self._folders), None)

    def _write(self, path: Path, data: bytes) -> None:
        """Whole or not at all, for its owner alone, and never in place of anything."""
        if os.path.lexists(path):
            self.existing.append(str(path))
            return
        if not any(path.resolve().is_relative_to(one.resolve()) for one in self._folders):
            raise AggregatorError(
                f"{path} lies outside the agent's own folder.", "Remove the link on the way to it."
            )
        draft = path.with_name(f".aggregator-{os.urandom(6).hex()}.tmp")
        try:
            for folder in reversed(path.parents):
                folder.mkdir(mode=0o700, exist_ok=True)
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(data)
            os.link(draft, path)
        except OSError as error:
            raise AggregatorError(
                f"{path} cannot be written: {error.strerror}.",
                "Check that its folder can be written to and has room, and run it again.",
            ) from error
        finally:
            with suppress(OSError):
                draft.unlink()
        self.written.append(str(path))


def _offset_of(rollout: bytes, ordinal: int) -> int:
    """Where the line with this ordinal begins, or would."""
    offset = 0
    for line in split_lines(rollout):
        match parse(line):
            case {"ordinal": int(number)} if number >= ordinal:
                break
        offset += len(line)
    return offset
