"""The library: one class that answers every question. Tools and commands only render it."""

import math
import os
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from aggregator.access.local import LocalAccess
from aggregator.admin import doctor, purge, statistics
from aggregator.admin.backup import write_backup
from aggregator.admin.forget import Forget
from aggregator.admin.importing import import_path
from aggregator.admin.note_editor import NoteEditor
from aggregator.embeddings import report
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.export import checkpoints, handoff, restore, resume, shared_log, writing
from aggregator.export.contents import Contents
from aggregator.export.files import callers_path
from aggregator.history import (
    blame,
    findings,
    sessions,
)
from aggregator.history.costs import QUARTER_HOUR, priced_usage
from aggregator.history.recall import (
    pointers,
)
from aggregator.notes.fields import TagChange
from aggregator.query.planner import plan_text
from aggregator.reader import Limit, Offset, Reader
from aggregator.replies import (
    Capabilities,
    Imported,
    IndexState,
    IngestReport,
    Status,
)
from aggregator.replies.embedding import EmbeddingState, EmbeddingStatus, Rebuild
from aggregator.replies.keeping import Forgotten, Hidden
from aggregator.replies.links import Explanation
from aggregator.replies.notes import NoteVersion, Saved, Statistics, WholeRecord
from aggregator.replies.reading import (
    Coverage,
    Findings,
)
from aggregator.replies.recall import (
    Pointer,
)
from aggregator.replies.sharing import (
    Checkpoint,
    Exported,
    ExportFormat,
    Restored,
    Resumption,
    Shared,
    Table,
)
from aggregator.replies.team import Leaving, ShareInfo, TeamStatus
from aggregator.search.executor import with_rarest_words
from aggregator.store.local.user_sql import run_sql
from aggregator.store.protocol import ME, is_shared
from aggregator.util.caller import Caller, is_agent
from aggregator.util.scratch import scratch_path

if TYPE_CHECKING:
    from aggregator.admin.team import TeamCommands

__all__ = ["Memory"]


class Memory(Reader):
    """Everything that has been gathered, as one caller sees it. Get one from `connect()`.

    An id may be a unique prefix, `latest`, or `.` for the calling session. A project is a full
    path, a folder's name, a fragment, or `.` for the caller's. A method raises `UsageError` when
    the request is at fault, and else `AggregatorError`.
    """

    access: LocalAccess

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine = engine
        self._caller = caller
        super().__init__(LocalAccess(engine, caller))

    def coverage(self) -> list[Coverage]:
        """For each source of sessions that has any, its files and what is indexed of them."""
        return sessions.coverage(self.access.own_context(by_id=True), self._engine.sync.unit_counts)

    def pointer(self, prompt: str) -> Pointer | None:
        """The passage of the caller's project that a prompt is surely about, if there is one."""
        context = self.access.own_context()
        vocabulary = self.access.vocabulary(context.snapshot, context.now)
        plan = plan_text(prompt, {"project": ["."], "mode": ["keyword"]}, vocabulary)
        return pointers.pointer(context, with_rarest_words(plan, context.snapshot))

    def why(self, path: str | Path, line: int | None = None) -> Explanation:
        """The commit, edit and pull request behind a line, or behind a file's latest changes.

        The path is read from the caller's folder, and may end in `:LINE`.
        """
        return blame.why(
            self.access.context(), os.fspath(path), line, self.access.audience().private
        )

    # Notes and labels

    def record(self, id: str) -> WholeRecord:
        """A record of any source, with its whole text."""
        return self._finding(id).record(id)

    def identify(self, id: str) -> dict[str, str]:
        """What an id or its start names: its `kind`, `session` or `record`, and its whole `id`."""
        return self._finding(id).identify(id)

    def add_note(
        self,
        content: str,
        *,
        title: str | None = None,
        date: str | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        tags: list[str] | None = None,
        conversation_type: str | None = None,
    ) -> Saved:
        """Store a note, which is searchable when this returns. `date` is when it happened."""
        editor = self._editor(by_id=False)
        given = {"title": title, "conversation_type": conversation_type, "user_id": user_id}
        return editor.add(
            editor.edit(TagChange(add=tags), session_id, content=content, **given), date
        )

    def update(
        self,
        id: str,
        *,
        content: str | None = None,
        title: str | None = None,
        add_tags: list[str] | None = None,
        remove_tags: list[str] | None = None,
        set_tags: list[str] | None = None,
        conversation_type: str | None = None,
        session_id: str | None = None,
        user_id: str | None = None,
        change_note: str | None = None,
        record_audit: bool = True,
    ) -> Saved:
        """Change a note, keeping its earlier version, or a session's title and tags.

        An empty text clears a field; an empty title brings back the automatic one.
        """
        editor, tags = self._editor(), TagChange(add_tags, remove_tags, set_tags)
        given = {"title": title, "conversation_type": conversation_type, "user_id": user_id}
        edit = editor.edit(tags, session_id, content=content, **given, change_note=change_note)
        return editor.update(id, edit, record_audit)

    def labels(self, id: str) -> Saved:
        """The title and tags of a session or a record."""
        return self._editor().labels(id)

    def note_versions(self, id: str) -> list[NoteVersion]:
        """A note as it is, then as it was before each change."""
        return self._editor(by_id=False).versions(id)

    def filed_under(self, session_id: str, *, limit: Limit = 10, offset: Offset = 0) -> Findings:
        """The notes with this `session_id` and the session that has it, oldest first."""
        return findings.filed_under(self.access.own_context(), session_id, limit, offset)

    def week_start(self, weeks_ago: Offset = 0) -> str:
        """The date of a week's Monday, in the caller's zone."""
        today = self.access.own_context().now.date()
        return (today - timedelta(days=today.weekday(), weeks=weeks_ago)).isoformat()

    def statistics(self) -> Statistics:
        """Totals, the commonest labels, some searches timed now, and a check of the index."""
        context = self.access.own_context()
        vocabulary = self.access.vocabulary(context.snapshot, context.now)
        return statistics.gather(
            self._engine,
            context,
            lambda text: findings.findings(context, plan_text(text, {}, vocabulary), 5, 0)["total"],
        )

    # Taking history elsewhere

    def checkpoint(self, project: str, date: str) -> Checkpoint | None:
        """The path and latest summary of a project's `YYYY-MM-DD-session-checkpoint.md`."""
        return checkpoints.checkpoint(self.access.own_context(), project, date)

    def share(self, session: str, *, project: str | None = None) -> Shared:
        """Write a session's digest to the shared log of its project, or of the folder given."""
        return shared_log.share(self.access.own_context(by_id=True), self._engine, session, project)

    def resume(self, session: str) -> Resumption:
        """The command that reopens a session, or a subagent's parent, in its own program."""
        context, row = self.access.session(session)
        return resume.resume(context, self._engine, context.top_level(row))

    def handoff(self, session: str, agent: str) -> Resumption:
        """The command that starts an agent in a session's folder, with that session's briefing."""
        context, row = self.access.session(session)
        return handoff.hand_off(context, context.top_level(row), agent)

    def restore(self, session: str) -> Restored:
        """Put a deleted Claude Code or Codex transcript back. No file is ever overwritten."""
        context, row = self.access.session(session)
        row = context.top_level(row)
        if not context.snapshot.is_mine(row.id):  # it would be read as mine, and shared onward
            owner = context.snapshot.owner_of(row.id)
            raise UsageError(
                f"The session is {owner}'s, so only they can restore it.",
                "`aggregator handoff` carries its work on in a session of your own.",
            )
        own = partial(self.access.own_context_naming, ())
        return restore.restore((lambda: context) if is_shared(row.id) else own, self._engine, row)

    def export(
        self,
        path: str | Path | None,
        ids: list[str] | None = None,
        *,
        query: str | None = None,
        format: ExportFormat | None = None,
    ) -> Exported:
        """Write sessions, with their subagents, and records to a file, with their whole texts.

        It holds those named and those that match, or given neither, everything. The format follows
        the path's suffix. Without a path the file is a private one, for the caller to remove.
        """
        self.access.leave_team_out()
        search = None if query is None else self.access.planned(query, drilldown=False)
        contents = Contents(self.access.own_context(by_id=True), ids or [], search)
        locations = self._engine.locations
        contents.notices[:0] = self.access.overview().warnings()
        file = (
            scratch_path(locations) if path is None else callers_path(os.fspath(path), self._caller)
        )
        return writing.write(contents, file, format, locations)

    def sql(
        self,
        query: str,
        *,
        limit: Annotated[int, Field(ge=1, le=1_000_000)] = 1_000,
        timeout: Annotated[float, Field(gt=0, le=3600)] = 30,
    ) -> Table:
        """Run one SELECT over sessions, observations, records and usage. `timeout` is seconds."""
        context = self.access.own_context(by_id=True)
        warnings = self.access.overview().warnings()
        request = {"query": query, "zone": str(context.zone), "limit": limit, "seconds": timeout}
        rates = (one.rate for one in priced_usage(context, {}, QUARTER_HOUR))
        table: Table = run_sql(
            self._engine.store.archive, context.snapshot, self._engine.locations, request, rates
        )
        if warnings:
            table["notice"] = " ".join([*warnings, table.get("notice", "")]).strip()
        return table

    def import_path(self, path: str | Path) -> list[Imported]:
        """Take in an export, recognised by its content. What is already here is not added again."""
        return import_path(self._engine, self._caller, callers_path(os.fspath(path), self._caller))

    # Erasing and safekeeping

    def forget(self, ids: list[str], *, dry_run: bool = False) -> list[Forgotten]:
        """Remove sessions with their subagents, observations or records, for good.

        It returns when their text is in no file of ours. If any id is unknown, nothing is removed.
        """
        gone = Forget(self._engine, self.access.own_context(by_id=True)).run(ids, dry_run)
        if self._engine.team.link and not dry_run:
            from aggregator.admin.team import check_other_machines

            self.access.rely_on_team()
            check_other_machines(partial(self.access.context, ME), [one["id"] for one in gone])
        return gone

    def hidden(self) -> Hidden:
        """What is stored but hidden by `exclude` or a masking rule: by project, with examples."""
        self._engine.wait_for_catch_up(self._caller)
        with self._engine.sync.pause_writes():
            return purge.list_hidden(self._engine, quotes_it=not is_agent(self._caller))

    def purge(self, rules: str | None = None) -> Hidden:
        """Erase for good what `hidden` lists, and return that list.

        Given that list's `rules`, it erases nothing if they have changed since.
        """
        self._engine.wait_for_catch_up(self._caller)
        return purge.purge(self._engine, rules, quotes_it=not is_agent(self._caller))

    def backup(self, path: str | Path) -> dict[str, str | int]:
        """Write all that is stored to one consistent file, which `import_path` takes in."""
        return write_backup(self._engine, os.fspath(path), self._caller)

    def checkup(self) -> list[doctor.Finding]:
        """Check the sources against the archive, that against the index, and the models."""
        self._engine.repair()  # which reads every file, where a search trusts their times
        self._engine.repair_notes()
        self._engine.sync.catch_up()  # no watch may have reported the latest change yet
        self._engine.wait_for_catch_up(self._caller)
        status = self.access.overview().status()
        return [*doctor.examine_memory(self._engine, status), *purge.examine(self._engine, status)]

    # Embeddings

    def fetch_models(self) -> EmbeddingState:
        """Download the chosen models, unless they are here and whole."""
        embeddings = self._engine.embeddings
        embeddings.fetch()
        embeddings.wait_for_counts()
        return report.state_of(embeddings)

    def embed(
        self, seconds: Annotated[float, Field(ge=0)] | None = None, *, retry: bool = True
    ) -> EmbeddingState:
        """Embed on every core until all that is indexed is done, or for that many seconds.

        It never downloads. With `retry`, what has failed before is tried again.
        """
        embeddings = self._engine.embeddings
        self._engine.wait_for_catch_up(self._caller)
        if retry:
            embeddings.retry()
        embeddings.hurry(math.inf if seconds is None else seconds)
        if reason := embeddings.unavailable():
            raise AggregatorError("Nothing can be embedded.", reason)
        return report.state_of(embeddings)

    def rebuild_vectors(self) -> Rebuild:
        """Erase the vectors and return. Missing models are fetched, and all is embedded again."""
        embeddings = self._engine.embeddings
        context = self.access.own_context()
        embeddings.wait_for_counts()
        if is_new := not embeddings.is_rebuilding:
            embeddings.rebuild()
        return Rebuild(
            **report.state_of(embeddings),
            is_new=is_new,
            exchanges=sum(one["exchanges"] for one in sessions.coverage(context, {})),
            records=self.access.overview().index()["records"],
        )

    def embedding_status(self) -> EmbeddingStatus:
        """How much is embedded, in all and by source, and what is wrong."""
        tables, embeddings = self.access.own_context().tables, self._engine.embeddings
        return EmbeddingStatus(
            **self.access.overview().embedding(),
            sources=report.by_source(embeddings, tables, self._engine.sync.unit_counts),
        )

    # Sources

    def capabilities(self) -> Capabilities:
        """The sources, the filter keys, and what there is to search."""
        context = self.access.context_by_id()
        return self.access.overview().capabilities(context)

    def status(self) -> Status:
        """Each source with where it was looked for, and what was skipped and why."""
        self._engine.wait_for_catch_up(self._caller)
        return self.access.overview().status()

    def progress(self) -> IndexState:
        """How far indexing has come. It never waits."""
        return self.access.overview().index()

    def ingest(self, sources: list[str] | None = None) -> IngestReport:
        """Look at every source now, and wait until these sources, or all, are searchable."""
        sync, names = self._engine.sync, [name.lower() for name in sources or ()]
        sync.register_caller(self._caller)
        sync.catch_up(fetch=True)
        sync.wait(names)
        if sync.failure:
            raise sync.failure
        return self.access.overview().ingest_report(names)

    # A team

    def team_join(
        self, url: str, token: str, *, host: str | None = None, ca_file: str | None = None
    ) -> TeamStatus:
        """Join a team's server, as the machine named `host`. Nothing is sent until it is shared."""
        return self._team().join(url, token, host, ca_file)

    def team_share(
        self,
        what: str,
        *,
        readers: list[str] | None = None,
        extras: list[Literal["thinking", "tool-output", "originals"]] | None = None,
        dry_run: bool = False,
    ) -> Leaving:
        """Keep a project, a note or a source flowing to the team, and say what leaves.

        Without `readers` it goes to every member, and with none in the list only to the caller.
        """
        return self._team().share(what, readers, extras or [], dry_run)

    def team_unshare(self, what: str) -> list[ShareInfo]:
        """Take a share back, from all of the caller's machines, and have the server erase it."""
        return self._team().unshare(what)

    def team_sync(self, *, again: bool = False) -> TeamStatus:
        """Wait until the server has all that is shared. With `again`, every row is sent anew."""
        self._engine.team.joined()
        self._engine.sync.register_caller(self._caller)
        self._engine.sync.catch_up()
        self._engine.sync.wait()
        return self._team().sync(again)

    def team_status(self) -> TeamStatus:
        """The team, what this machine shares with it, and what the caller may read."""
        return self._team().status()

    def team_leave(self, *, keep: bool = False) -> list[ShareInfo]:
        """Leave the team, and unless `keep`, have the server erase what this machine shared."""
        return self._team().leave(keep)

    def _team(self) -> "TeamCommands":
        from aggregator.admin.team import TeamCommands  # most people never need it

        return TeamCommands(self._engine, self.access.own_context(by_id=True))

    def _finding(self, id: str) -> NoteEditor:
        """For reading what an id names: here, or if nothing here has it, on the team's server."""
        own = self.access.own_context(by_id=True)
        if not self._engine.team.link or own.record(id) or own.identities.candidates(id.strip()):
            return NoteEditor(self._engine, own)
        return NoteEditor(self._engine, self.access.context_by_id())

    def _editor(self, by_id: bool = True) -> NoteEditor:
        return NoteEditor(self._engine, self.access.own_context(by_id))
