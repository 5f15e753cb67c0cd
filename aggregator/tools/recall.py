"""The `recall` toolset: state, habits and totals, each in one reply of a few kilobytes."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from aggregator.reader import Reader
from aggregator.replies.briefs import REPLY_BYTES, Briefs
from aggregator.replies.recall import UsageGrouping
from aggregator.tools.pages import notice, parts
from aggregator.tools.parameters import Offset, Owner, Project
from aggregator.tools.tool import Tool

_WARNING_BYTES = 600


def get_briefing(
    memory: Reader,
    session: Annotated[str | None, Field(description="An id, latest, or . for this one.")] = None,
    project: Project = None,
    owner: Owner = None,
) -> str:
    """Where the work stands. For a session: the user's asks, the last reply, plan, open todos,
    failing command, files and commits. Without one, for the project (by default this one): its
    latest sessions, what is unfinished, and its usual commands. Call it when picking up work.
    """
    if session:
        return _reply(memory, lambda briefs: briefs.session(memory.briefing(session, project)))
    found = memory.project_briefing(project, owner=owner)
    return _reply(memory, lambda briefs: briefs.project(found))


def find_command(
    memory: Reader,
    task: Annotated[str, Field(description="Such as: run the tests, lint, deploy.")],
    project: Project = None,
    owner: Owner = None,
) -> str:
    """How a task is done in this project: the shell commands that worked, the usual one first."""
    found = memory.commands(task, project, owner=owner)
    return _reply(memory, lambda briefs: briefs.commands(found))


def find_instructions(
    memory: Reader,
    topic: str | None = None,
    project: Project = None,
    offset: Offset = 0,
    owner: Owner = None,
) -> str:
    """What the user has told agents to do or never to do in this project, in their own words:
    repeated ones first. It is found by wording, so judge whether each is a lasting rule.
    """
    found = memory.instructions(topic, project, owner=owner)
    return _reply(memory, lambda briefs: briefs.instructions(found, offset))


def get_usage(
    memory: Reader,
    period: Annotated[
        str | None, Field(description="last week, 2026-07, 30d or DATE..DATE. By default, all.")
    ] = None,
    by: UsageGrouping = "project",
    project: Project = None,
    offset: Offset = 0,
    owner: Owner = None,
) -> str:
    """Tokens and estimated cost of agents' sessions, with exact totals."""
    found = memory.usage(period, by=by, project=project, owner=owner)
    return _reply(memory, lambda briefs: briefs.usage(found, offset))


def _reply(memory: Reader, lay_out: Callable[[Briefs], str]) -> str:
    said = next(parts(notice(memory.warnings()), _WARNING_BYTES), "")
    warning = said and f"Warning: {said}\n\n"
    return warning + lay_out(Briefs(REPLY_BYTES - len(warning.encode())))


TOOLS = [
    Tool(function, "recall", is_default=True)
    for function in (get_briefing, find_command, find_instructions, get_usage)
]
