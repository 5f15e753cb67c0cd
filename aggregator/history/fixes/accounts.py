"""The account of an episode: what the agent concluded, and the few steps that mattered."""

import re
from itertools import takewhile
from typing import Literal

from aggregator.history.context import RequestContext
from aggregator.history.fixes.episodes import Episode
from aggregator.history.fixes.likeness import Error
from aggregator.history.turns import final_reply
from aggregator.replies.reading import Fix, Step
from aggregator.store.rows import ObservationRow
from aggregator.text.invocations import Command, Invocation
from aggregator.text.prose import truncate

_CHANGES = 4
_REMARKS_READ = 6  # at each end of the episode
_SOON = 8  # events after a failure, in which the agent is taken to be dealing with it
_ABOUT_IT = 0.6  # the share of an error that words must repeat, if nothing else ties them to it
_STEP_CHARACTERS = 1_200
_EXPLAINS = re.compile(
    r"\b(?:because|cause[ds]?|(?:issue|problem|bug|failure|fix|error) (?:is|was)|needs?|missing"
    r"|instead|stale|requires?|means|doesn.t|isn.t|wasn.t|fixed)\b",
    re.IGNORECASE,
)
_ROUTINE = re.compile(r"git (?:add|commit|push|stash)|gh pr |gofmt|prettier")


class Account:
    """Reads the texts of an episode that are worth showing, and no others."""

    def __init__(self, context: RequestContext, error: Error, episode: Episode) -> None:
        self._context = context
        self._error = error
        self._episode = episode
        self._rows = rows = episode.rows
        self._at = {row.id: at for at, row in enumerate(rows)}
        self._last = self._at.get(episode.appearances[-1].id, 0)
        if episode.success:
            self._end = self._at[episode.success.id]
        else:
            turn = takewhile(lambda row: row.type != "user", rows[self._last + 1 :])
            self._end = self._last + 1 + len(list(turn))
        self._gone = min(self._at[episode.gone.id], self._end) if episode.gone else self._end

    def fix(self) -> Fix:
        context, episode = self._context, self._episode
        failure, success = episode.failure.row, episode.success
        sessions = context.catalog.sessions
        rerun = next((row for row in self._rows if success and row.id == success.call), success)
        changes = [row for row in self._rows[: self._end] if _is_change(row) and row is not rerun]
        changes = [row for row in changes if not self._has_failed(row)]
        kept = self._that_mattered(changes)
        conclusion = self._conclusion()
        after = self._words_after_success()
        shown = [*kept, *filter(None, [rerun, after if after != conclusion else None])]
        is_direct = success is not None and success is episode.gone
        return Fix(
            session=context.header(sessions[failure.session]),
            idx=failure.idx,
            ts=context.iso(failure.ts),
            tool=failure.tool,
            command=failure.command and truncate(failure.command, _STEP_CHARACTERS),
            error=episode.failure.sighting.passage,
            pasted=episode.is_pasted,
            attempts=len(episode.appearances),
            fixed=success is not None,
            confident=is_direct and self._is_confident(kept),
            fixed_in=context.header(sessions[success.session]) if success else None,
            conclusion=_step(conclusion, self._excerpt(conclusion.text)) if conclusion else None,
            steps=[_step(row, row.command or row.text) for row in self._whole(shown)],
            steps_left_out=len(changes) - len(kept),
        )

    def _has_failed(self, call: ObservationRow) -> bool:
        """Behind a pipe, a call that had the error is recorded as a success."""
        return not call.changed_files and any(
            row.call == call.id for row in self._episode.appearances
        )

    def _is_confident(self, changes: list[ObservationRow]) -> bool:
        failure, success = self._episode.failure, self._episode.success
        session = self._context.catalog.sessions[failure.row.session]
        is_own = not session.author and self._context.snapshot.is_mine(session.id)
        is_near = success is not None and success.session == failure.row.session
        has_cause = any(self._last < self._at[row.id] < self._gone for row in changes)
        is_same = failure.sighting.is_exact and failure.sighting.has_same_reason
        return is_own and is_near and has_cause and is_same

    def _that_mattered(self, changes: list[ObservationRow]) -> list[ObservationRow]:
        """Those after which the error went away, and earlier ones to the files that it names."""
        episode = self._episode
        decisive = [row for row in changes if self._last < self._at[row.id] < self._gone]
        if not decisive and episode.success and episode.success is not episode.gone:
            decisive = changes[-_CHANGES:]
        if episode.is_housekeeping:  # work on the code goes on meanwhile
            decisive = [row for row in decisive if row.command or episode.names(row)]
        if not (episode.success or episode.is_pasted):  # the agent may have turned to other work
            decisive = [row for row in decisive if self._at[row.id] < self._last + _SOON]
        named = [row for row in changes if self._at[row.id] < self._gone and episode.names(row)]
        chosen = {row.id for row in decisive}
        pool = self._whole(list({row.id: row for row in decisive[:40] + named[-10:]}.values()))

        def bearing(row: ObservationRow) -> float:
            share = self._error.share_in(row.text[: _STEP_CHARACTERS * 4])
            is_first = bool(decisive) and row.id == decisive[0].id
            kind = episode.names(row) + 0.3 * bool(row.changed_files)
            return 1.5 * (row.id in chosen) + kind + 2 * share + 0.5 * is_first

        best = sorted(pool, key=bearing, reverse=True)[:_CHANGES]
        return sorted(best, key=lambda row: self._at[row.id])

    def _conclusion(self) -> ObservationRow | None:
        """The agent's words that best explain the error: its diagnosis, or its turn's reply."""
        episode, rows = self._episode, self._rows
        since = [row for row in rows[self._last : self._gone] if row.type == "assistant"]
        before = [row for row in rows[: self._last] if row.type == "assistant"]
        reply = final_reply(rows[self._end if episode.success else self._last :])
        remarks = [*before[-2:], *since[:_REMARKS_READ], *since[-_REMARKS_READ:]]
        remarks += filter(None, [self._words_after_success(), reply])
        if not (episode.success or episode.is_pasted):
            since = [row for row in since if self._at[row.id] < self._last + _SOON]
        answers = {row.id for row in since[:1]}
        leading = {row.id for row in since}
        command = episode.failure.row.command
        is_slip = bool(command) and Command.of(command or "").only_looks

        def worth(row: ObservationRow) -> float:
            text = self._excerpt(row.text)
            is_reply = reply is not None and row.id == reply.id
            place = 0.5 * (row.id in answers) + 0.4 * (row.id in leading)
            place += 1.2 * (is_reply and episode.is_pasted)
            share = self._error.share_in(text)
            # After a slip in looking around, the agent talks on about its real work.
            if (not place or is_slip) and share < _ABOUT_IT:
                return 0
            substance = 0.5 * bool(_EXPLAINS.search(text)) + 0.4 * min(len(text) / 200, 1)
            return 1.5 * share + place + substance

        best = max(self._whole(remarks), key=worth, default=None)
        return best if best and worth(best) >= 0.9 else None

    def _words_after_success(self) -> ObservationRow | None:
        if not self._episode.success:
            return None
        following = (row for row in self._rows[self._end + 1 :] if row.type != "thinking")
        row = next(following, None)
        return row if row and row.type == "assistant" else None

    def _excerpt(self, text: str) -> str:
        """Of long words, their start, unless a later paragraph is the one about the error."""
        if len(text) <= _STEP_CHARACTERS:
            return text
        paragraphs = text.split("\n\n")[:50]
        shares = [self._error.share_in(one) for one in paragraphs]
        start = 0 if self._episode.is_pasted or max(shares) < 0.3 else shares.index(max(shares))
        return truncate("… " * bool(start) + "\n\n".join(paragraphs[start:]), _STEP_CHARACTERS)

    def _whole(self, rows: list[ObservationRow]) -> list[ObservationRow]:
        found = self._context.snapshot.rows([row.id for row in rows])
        return [row for row in found.values() if isinstance(row, ObservationRow)]


def _is_change(row: ObservationRow) -> bool:
    """An edit, or a command that succeeded and did more than look, check or commit."""
    if row.type != "tool_use" or row.is_error is not False or row.echo:
        return False
    if row.changed_files:
        return True
    return any(map(_has_effect, Command.of(row.command or "").invocations))


def _has_effect(invocation: Invocation) -> bool:
    if invocation.check:  # a package's build leaves what others import; a compiler's only checks
        return invocation.task.endswith(" build") and invocation.program not in ("go", "cargo")
    return not (invocation.only_looks or _ROUTINE.match(invocation.task))


def _step(row: ObservationRow, text: str) -> Step:
    kind: Literal["edit", "command", "said"] = "command"
    if row.type == "assistant":
        kind = "said"
    elif row.changed_files and not row.command:
        kind = "edit"
    return Step(
        session_id=row.session_id,
        idx=row.idx,
        kind=kind,
        text=truncate(text, _STEP_CHARACTERS),
        files=[file.path for file in row.changed_files],
        is_error=row.is_error,
    )
