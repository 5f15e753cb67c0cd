"""What leaves of each row. A text that stays leaves an empty row, so that no `idx` changes."""

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from aggregator.adapter.edits import only_diffs
from aggregator.ingest.exclusion import CallScreen
from aggregator.ingest.redaction import blank
from aggregator.store.commits import commit_lines
from aggregator.store.prose import PLAN_TOOLS, TASK_TOOLS, TODO_TOOLS, is_ask
from aggregator.store.query import Term, all_of, any_of, between
from aggregator.store.remote.pushing import MAX_CHARACTERS
from aggregator.store.rows import CONVERSATION, ObservationRow, RecordRow, SessionRow, SourceRow
from aggregator.team.projects import remote_in
from aggregator.team.selection import Selection
from aggregator.text.invocations import Command
from aggregator.text.outcomes import outcome_of
from aggregator.text.recalled import without_recalled

_AGENTS_OWN_WORDS = frozenset([*PLAN_TOOLS, *TASK_TOOLS, *TODO_TOOLS])
_NAME_CHARACTERS = 2_000


class Screen:
    """For one selection's rows."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._extras = selection.choice.extras
        self._projects = selection.shareable.projects

    def session(self, row: SessionRow) -> SessionRow:
        """Without the transcript's path, and what only this machine has a use for."""
        project = self._project(row.project)
        remote = remote_in(row.repository) or remote_in(project)
        own = {"unit": None, "visited": (), "evidence": (), "prompt_edges": (), "hosts": ()}
        titles = {
            name: title[:_NAME_CHARACTERS]
            for name in ("title", "generated_title", "user_title")
            if (title := getattr(row, name))
        }
        return replace(row, project=project, repository=remote, **own, **titles)

    def record(self, row: RecordRow) -> RecordRow:
        project = self._project(row.project)
        hidden = tuple(pair for pair in row.hidden_keys if pair.value != "@me")
        row = replace(row, project=project, unit="", digest=0, identity=None, hidden_keys=hidden)
        row.truncated |= len(row.text) > MAX_CHARACTERS
        row.text = row.text[:MAX_CHARACTERS]
        return row

    def _project(self, folder: str | None) -> str | None:
        choice = self._selection.choice
        return (
            choice.name
            if choice.kind == "project"
            else folder and self._projects.names_of(folder)[0]
        )

    def observations(self, rows: Sequence[ObservationRow]) -> list[ObservationRow]:
        closed = self.closed(rows)
        return [_blanked(row) if row.id in closed else self._observation(row) for row in rows]

    def closed(self, rows: Sequence[ObservationRow]) -> set[int]:
        """Those that never leave: aggregator's own answers, which quote any project, and for
        others what reached into a private folder."""
        closed = {row.id for row in rows if row.echo}
        folders = self._selection.shareable.private_folders
        if self._selection.choice.is_only_mine or not folders:
            return closed
        # A row may come in a later push than the call, or the person's command, that it answers.
        earlier = {row.call for row in rows if row.call} | self._commands_before(rows)
        read = self._selection.snapshot.rows(sorted(earlier - {row.id for row in rows})).values()
        every = [*rows, *(row for row in read if isinstance(row, ObservationRow))]
        screen, sessions = CallScreen(folders), self._selection.sessions
        for row in sorted(every, key=lambda row: row.id):
            if screen.catches(row, sessions[row.session].cwd) or row.call in closed:
                closed.add(row.id)
        return closed

    def _commands_before(self, rows: Sequence[ObservationRow]) -> set[int]:
        places = [
            all_of([Term("session", row.session), between("idx", row.idx - 1, row.idx)])
            for row in rows
            if row.type == "system" and "tool-output" in self._extras
        ]
        return self._selection.snapshot.ids(any_of(places)) if places else set()

    def _observation(self, row: ObservationRow) -> ObservationRow:
        # A key or a checksum would let a guess at a text that stays be confirmed.
        row = replace(row, key=0, digest=0)
        text = without_recalled(self._text(row))[1][:MAX_CHARACTERS]
        if text == row.text:
            return row
        if not text and row.type == "tool_result" and row.command and row.is_error is False:
            has_passed = outcome_of(Command.of(row.command), row.text, False) == "passed"
            row.is_error = False if has_passed else None  # the output is not there to tell
        return replace(row, text=text, length=len(text), truncated=True)

    def _text(self, row: ObservationRow) -> str:
        if row.type in CONVERSATION:
            return row.text
        if row.type == "thinking":
            return row.text if "thinking" in self._extras else ""
        if "tool-output" in self._extras:
            return row.text
        if row.type == "tool_use":
            is_change = any(file.action != "read" for file in row.files)
            if row.command or is_change or (row.tool or "").lower() in _AGENTS_OWN_WORDS:
                return row.text
            return "\n".join(file.path for file in row.files)
        if row.type == "tool_result":
            return _of_result(row)
        is_task = not row.idx and self._selection.sessions[row.session].parent_id
        return row.text if is_task or is_ask(row) else ""


def _of_result(row: ObservationRow) -> str:
    """A failed command's output, or a subagent's report; else only its diffs and its commits."""
    if row.command and outcome_of(Command.of(row.command), row.text, row.is_error) == "failed":
        return row.text
    if row.subagent_id:
        return row.text
    return "\n".join(filter(None, [commit_lines(row), only_diffs(row.files, row.text)]))


def _blanked(row: ObservationRow) -> ObservationRow:
    blank(row := copy(row))
    return replace(row, key=0, digest=0)


def described(source: SourceRow) -> SourceRow:
    """Only what a reader needs to know of a source."""
    kept = ("is_chat", "has_global_ids", "filter_keys", "role", "label")
    return SourceRow(source.name, "", source.shape, **{one: getattr(source, one) for one in kept})
