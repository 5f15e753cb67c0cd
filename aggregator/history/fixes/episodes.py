"""Following a failure through its session, to a run that shows it gone."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from aggregator.history.context import RequestContext
from aggregator.history.fixes.failures import Failure
from aggregator.history.fixes.likeness import Error
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.store.tables import Between
from aggregator.text.invocations import Command, Invocation
from aggregator.text.outcomes import complains, outcome_of
from aggregator.text.shell import plain
from aggregator.util import clock
from aggregator.util.paths import last_name

HORIZON = 400
"""The events after an error's last appearance in which a success says something about it."""
_HOUSEKEEPING_HORIZON = 40  # a much later `git commit` is another commit
_LONGEST = 3 * HORIZON
_LATER_SESSIONS = 3
_LATER = 3 * 24 * 3600 * clock.SECOND
_PASTED_COMMAND = re.compile(r"^(?:\[\S+\] |\S+@\S+ ?\S* ?)?[$❯%] +((?:.*\\\n)*.+)", re.M)
_MISSING_PROGRAM = re.compile(r"command not found: ([\w.-]+)|([\w.-]+): (?:command )?not found")
_SETTINGS_FILE = re.compile(r"\.(?:toml|json|ya?ml|mod|txt|cfg|ini|env|gradle|xml)$|file$")


@dataclass
class Episode:
    """An error's appearances in one session, up to the run that no longer has it."""

    failure: Failure
    rows: list[ObservationRow] = field(default_factory=list)
    """The events from the failure on, without their texts."""
    appearances: list[ObservationRow] = field(default_factory=list)
    gone: ObservationRow | None = None
    """The first rerun without the error. It may have failed for another reason."""
    success: ObservationRow | None = None
    """The result of a rerun that passed."""

    @property
    def is_pasted(self) -> bool:
        return self.failure.row.type == "user"

    @cached_property
    def complaints(self) -> str:
        """The lines of the failure that name what failed."""
        lines = plain(self.failure.row.text[-20_000:]).splitlines()
        return "\n".join([self.failure.sighting.line, *filter(complains, lines)])

    @property
    def is_housekeeping(self) -> bool:
        """What failed was git, a file operation or one of the agent's own tools."""
        programs = Command.of(self.failure.row.command or "").main
        return not self.is_pasted and all(one.is_housekeeping for one in programs)

    def names(self, edit: ObservationRow) -> bool:
        return any(last_name(file.path) in self.complaints for file in edit.changed_files)


def episodes_of(
    context: RequestContext, error: Error, failures: list[Failure]
) -> Iterator[Episode]:
    """Those of one session's failures."""
    reached = -1
    for failure in failures:
        if failure.row.idx > reached:
            episode = _Follower(context, error, failures, failure).follow()
            reached = episode.appearances[-1].idx
            yield episode


class _Follower:
    """Reads on from a failure, and keeps track of what has yet to pass."""

    def __init__(
        self, context: RequestContext, error: Error, known: list[Failure], failure: Failure
    ) -> None:
        self._context = context
        self._error = error
        self._known = {one.row.id for one in known}
        self._session = context.catalog.sessions[failure.row.session]
        self._episode = Episode(failure, appearances=[failure.row])
        self._failed = _what_failed(failure)
        """For each command that had the error, its programs. Any one command's passing will do."""
        self._pending = [list(programs) for programs in self._failed]
        self._results: dict[int | None, list[int]] = defaultdict(list)
        self._named = "\n".join(
            [failure.sighting.line, *filter(complains, failure.sighting.passage.splitlines())]
        )
        missing = _MISSING_PROGRAM.search(failure.sighting.line)
        self._missing_program = missing and (missing[1] or missing[2])

    def follow(self) -> Episode:
        episode, first = self._episode, self._episode.failure.row
        horizon = _HOUSEKEEPING_HORIZON if episode.is_housekeeping else HORIZON
        start = first.idx
        while start < (end := min(episode.appearances[-1].idx + horizon, first.idx + _LONGEST)):
            rows = self._rows(self._session, Between(start, end))
            episode.rows += rows
            if self._read(rows) or end >= self._session.observations:
                break
            start = end
        if not episode.success and episode.rows[-1].idx >= self._session.observations - 1:
            self._read_later_sessions()
        return episode

    def _rows(self, session: SessionRow, span: Between) -> list[ObservationRow]:
        rows = self._context.observations(session, "none", idx=span)
        first = self._episode.failure.row
        return [row for row in rows if first.abandoned or not row.abandoned]

    def _read(self, rows: list[ObservationRow]) -> bool:
        """Whether the error is gone for good."""
        episode = self._episode
        for row in rows:
            if row.type == "tool_result":
                self._results[row.call or row.id].append(row.id)
            if row.idx <= episode.failure.row.idx and row.session == self._session.id:
                continue
            if row.type == "user" and row.id in self._known:
                self._appears(row)  # the person still has it, whatever passed for the agent
            elif row.type == "user" and episode.success:
                break
            elif row.type == "tool_result" and not (row.echo or episode.success):
                self._judge(row)
        return episode.success is not None

    def _appears(self, row: ObservationRow) -> None:
        episode = self._episode
        if not (row.call and row.call == episode.appearances[-1].call):
            episode.appearances.append(row)
        else:  # a long run's output comes in several results
            episode.appearances[-1] = row
        if (programs := Command.of(row.command or "").main) and programs not in self._failed:
            self._failed.append(programs)
        self._pending = [list(programs) for programs in self._failed]
        episode.gone = episode.success = None

    def _judge(self, result: ObservationRow) -> None:
        if result.id in self._known:
            self._appears(result)
            return
        command = Command.of(result.command or "")
        if result.is_error is None or not self._is_rerun(result, command):
            return
        parts = self._context.snapshot.rows(self._results[result.call or result.id])
        output = "\n".join(part.text for part in parts.values())
        if self._error.find(output):
            self._appears(result)
            return
        episode = self._episode
        episode.gone = episode.gone or result
        # Of an output that was kept back, the owner's machine has put the verdict in `is_error`.
        if not result.is_kept_back and outcome_of(command, output, result.is_error) != "passed":
            return
        for programs in self._pending:
            programs[:] = [one for one in programs if not self._covers(command, one)]
            if not programs:
                episode.success = result
        if not result.command or self._runs_missing_program(command):
            episode.success = result

    def _is_rerun(self, result: ObservationRow, command: Command) -> bool:
        first = self._episode.failure.row
        if not result.command:
            paths, wanted = ({file.path for file in row.files} for row in (result, first))
            return not first.command and result.tool == first.tool and paths == wanted
        if command.sets_work_aside:
            return False
        repeats = (self._covers(command, one) for programs in self._failed for one in programs)
        return any(repeats) or self._runs_missing_program(command)

    def _covers(self, command: Command, failed: Invocation) -> bool:
        return any(one.covers(failed, self._named) for one in command.invocations)

    def _runs_missing_program(self, command: Command) -> bool:
        return any(one.program == self._missing_program for one in command.main)

    def _read_later_sessions(self) -> None:
        """Work that a session left failing may go on in the next one, or in a subagent.

        A pass there is a fix only after an edit that bears on the error.
        """
        episode = self._episode
        if not any(one.check for programs in self._failed for one in programs):
            return
        own = {file.path for row in episode.rows for file in row.changed_files}
        for session in self._later_sessions():
            rows = self._rows(session, Between(0, HORIZON))
            trial = _Follower(self._context, self._error, [], episode.failure)
            trial._read(rows)
            later = trial._episode
            if later.appearances[1:]:
                return  # that session's own episode tells the rest
            if not later.gone:
                continue
            edits = [row for row in rows if row.changed_files and row.idx < later.gone.idx]
            paths = [file.path for row in edits for file in row.changed_files]
            bears = any(map(episode.names, edits)) or any(
                path in own or _SETTINGS_FILE.search(path) for path in paths
            )
            if later.success is later.gone and bears:
                episode.rows += rows
                episode.gone = episode.success = later.success
            return

    def _later_sessions(self) -> list[SessionRow]:
        """The next few in the same folder, on the same branch."""
        own, since = self._session, self._episode.appearances[-1].ts
        later = [
            one
            for one in self._context.catalog.sessions.values()
            if one.cwd == own.cwd and own.cwd and one.branches[:1] == own.branches[-1:]
            if one.id // LOCAL_IDS == own.id // LOCAL_IDS  # on the same machine
            if since < (one.first_ts or 0) < since + _LATER
        ]
        return sorted(later, key=lambda one: one.first_ts or 0)[:_LATER_SESSIONS]


def _what_failed(failure: Failure) -> list[list[Invocation]]:
    """The main programs of a run. For a pasted error, of each command that it may be from."""
    row, line = failure.row, failure.sighting.line
    commands = [row.command or ""]
    if row.type == "user":
        before = plain(row.text).partition(line)[0]
        commands = _PASTED_COMMAND.findall(before)[-2:]
        if re.search(r"\blint", before[-300:] + line):
            commands.append("make lint")  # which stands for any linter
        if re.search(r"\bTS\d{4}\b", line):
            commands.append("tsc")
    return [programs for one in commands if (programs := Command.of(one).main)]
