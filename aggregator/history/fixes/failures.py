"""The stored failures that are like an error: failed runs, and errors that the person pasted."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from aggregator.history.context import RequestContext
from aggregator.history.fixes.likeness import LIKENESS, Error, Sighting
from aggregator.store.protocol import Hit, Read, Search
from aggregator.store.query import Query, all_of, any_of, in_sessions, labelled, scored_by
from aggregator.store.rows import ObservationRow
from aggregator.text.invocations import Command
from aggregator.text.outcomes import complains, outcome_of, reports_success

_FAILED_CANDIDATES = 2_000
_OTHER_CANDIDATES = 100  # most rows that have an error's words without failing only quote it
_PER_SESSION = 12
_READ_AHEAD = 15  # sessions
_FILE_TOOLS = ("read", "grep", "glob", "edit", "write", "apply_patch")
_OWN_COMPLAINT = re.compile(r"[\w()./-]+:(?:\d+:)? ")  # not a line of the file that it shows
_QUOTED_CODE = re.compile(r"\s*(?:\S+[:-])?\d+(?:[:-](?!\d)|\t|→| ?\|)(?! \S)|[+-]\s")


class Failure(NamedTuple):
    """A tool's result or a prompt, and the place where it has the error."""

    row: ObservationRow
    sighting: Sighting


def failures_like(
    context: RequestContext, error: Error, project: str | None
) -> Iterator[list[Failure]]:
    """Each session's failures in order, from the likeliest session on. Rows are read on demand."""
    by_session: dict[int, dict[int, None]] = defaultdict(dict)
    for hit in _candidates(context, error, project):
        if hit.session in context.catalog.sessions:
            by_session[hit.session][hit.id] = None
    candidates = [list(ids)[:_PER_SESSION] for ids in by_session.values()]
    for at, ids in enumerate(candidates):
        if not at % _READ_AHEAD:
            ahead = candidates[at : at + _READ_AHEAD]
            context.snapshot.expect([Read([one for each in ahead for one in each])])
        rows = context.snapshot.rows(ids).values()
        found = [
            Failure(row, sighting)
            for row in rows
            if isinstance(row, ObservationRow)
            and (row.is_error or row.type == "user" or _may_fail_unseen(row))
            and (sighting := error.find(row.text))
        ]
        harmless = {task for one in found if _passed(one.row) for task in _tasks(one.row)}
        real = [one for one in found if _is_failure(one) and not harmless & _tasks(one.row)]
        if real:
            yield sorted(real, key=lambda one: one.row.idx)


def _candidates(context: RequestContext, error: Error, project: str | None) -> list[Hit]:
    """The rows with enough of a message's words: the best first, and of equals the latest."""
    chosen = context.project(project)
    scope: list[Query] = [in_sessions(chosen.sessions)] if chosen else []
    results, failed = labelled("type", "tool_result"), labelled("is", "error")
    of_files = any_of([labelled("tool", name) for name in _FILE_TOOLS])
    kinds = [
        (all_of([results, failed]), _FAILED_CANDIDATES),
        (labelled("type", "user"), _OTHER_CANDIDATES),
        (all_of([results], but_not=[failed, of_files]), _OTHER_CANDIDATES),
    ]
    searches = [
        Search(scored_by(all_of([*scope, kind, message.candidates]), message.scorers), limit)
        for message in error.messages
        for kind, limit in kinds
    ]
    hits = [hit for found in context.snapshot.search(searches) for hit in found]
    alike = [hit for hit in hits if hit.score >= 0.9 * LIKENESS]  # a colour code may spoil a word
    return sorted(alike, key=lambda hit: (-round(hit.score, 2), -hit.ts))


def _may_fail_unseen(row: ObservationRow) -> bool:
    return bool(row.command) and not Command.of(row.command or "").only_looks


def _tasks(row: ObservationRow) -> set[str]:
    return {one.task for one in Command.of(row.command or "").main if one.check == "test"}


def _passed(row: ObservationRow) -> bool:
    """What tests print when they pass is no failure when another of them fails."""
    outcome = outcome_of(Command.of(row.command or ""), row.text, row.is_error)
    return outcome == "passed" and reports_success(row.text)


def _is_failure(failure: Failure) -> bool:
    row, line = failure.row, failure.sighting.line
    if row.type == "user":
        return any(map(complains, failure.sighting.passage.splitlines()))
    command = Command.of(row.command or "")
    if command.sets_work_aside and command.runs_tests:  # the agent wanted to see it fail
        return False
    if command.only_looks and row.command:
        return bool(_OWN_COMPLAINT.match(line)) and not _QUOTED_CODE.match(line)
    has_looked = any(one.only_looks for one in command.invocations)
    if has_looked and _QUOTED_CODE.match(line):
        return False
    outcome = outcome_of(command, row.text, row.is_error)
    return outcome == "failed" or (outcome == "unknown" and complains(line))
