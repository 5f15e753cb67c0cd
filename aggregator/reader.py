"""The questions that every memory answers: one on a machine, and a team's server."""

import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from aggregator.access.base import Access
from aggregator.history import (
    activity,
    conversation,
    facets,
    files,
    findings,
    fixes,
    roles,
    sessions,
    summary,
    window,
)
from aggregator.history.links import Links
from aggregator.history.recall import (
    briefings,
    commands,
    file_versions,
    instructions,
    usage,
)
from aggregator.model import Role
from aggregator.query.periods import parse_span
from aggregator.query.planner import plan_text
from aggregator.replies import (
    Capabilities,
    Fields,
    IndexState,
    SearchReply,
    Status,
)
from aggregator.replies.browsing import Activity, Facets, Window
from aggregator.replies.links import Explanation, SessionLinks
from aggregator.replies.notes import WholeRecord
from aggregator.replies.reading import (
    ChangedPaths,
    Context,
    Conversation,
    FileHistory,
    Findings,
    Fix,
    Hits,
    Lens,
    Messages,
    Outline,
    PeriodSummary,
    SessionHeader,
    SessionList,
    Span,
)
from aggregator.replies.recall import (
    FileVersion,
    Instructions,
    ProjectBriefing,
    SessionBriefing,
    UsageGrouping,
    UsageReport,
    UsualCommands,
)
from aggregator.replies.sharing import (
    Resumption,
)
from aggregator.search.compiler import CompiledQuery
from aggregator.search.executor import Request, explanation, with_rarest_words
from aggregator.search.snippets import Highlighter
from aggregator.store.protocol import EVERYONE, ME
from aggregator.util.clock import to_micros

Limit = Annotated[int, Field(ge=1)]
Offset = Annotated[int, Field(ge=0)]


class Reader(ABC):
    """The methods that only read. An `owner` is a member of the team, `me` or `all`."""

    def __init__(self, access: Access) -> None:
        self.access = access

    # Searching

    def search(
        self,
        dsl: str = "",
        *,
        fields: Fields = "summary",
        drilldown: bool = False,
        page_size: Limit | None = None,
        page_token: str | None = None,
        limit_bytes: bool = False,
    ) -> SearchReply:
        """One page of what matches a query. `limit_bytes` ends it where the MCP tool would."""
        return self.access.search(
            dsl, Request(fields, drilldown, page_size, limit_bytes), page_token
        )[0]

    def explain(self, dsl: str = "", *, drilldown: bool = False) -> dict[str, Any]:
        """The plan for a query, and the steps that its first page runs, with SQL, rows and time."""
        _, plan, steps = self.access.search(dsl, Request("summary", drilldown, None, True), None)
        return explanation(plan, steps)

    def hits(self, dsl: str, *, limit: Limit = 20, offset: Offset = 0) -> Hits:
        """The observations that match a query, with the tokens and cost of their sessions."""
        return findings.hits(*self.access.planned(dsl, drilldown=True), limit, offset)

    def find(
        self,
        text: str = "",
        filters: dict[str, list[str]] | None = None,
        *,
        limit: Limit = 5,
        offset: Offset = 0,
    ) -> Findings:
        """Sessions and records for plain text, in which nothing is syntax.

        `filters` has the language's keys, each with the values that it allows.
        """
        context = self.access.context(EVERYONE if text.strip() else ME)
        plan = plan_text(text, filters or {}, self.access.vocabulary(context.snapshot, context.now))
        return findings.findings(context, with_rarest_words(plan, context.snapshot), limit, offset)

    # Reading

    def sessions(
        self,
        project: str | None = None,
        *,
        by: Literal["activity", "start"] = "activity",
        owner: str | None = None,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> SessionList:
        """Top-level sessions in which anything was said, the latest first."""
        return sessions.recent_sessions(
            self.access.context(owner or ME), project, by, limit, offset
        )

    def outline(self, session: str) -> Outline:
        """A session's figures, its subagents, and each ask on the live branch with its outcome."""
        context, row = self.access.session(session)
        return conversation.outline(context, row)

    def messages(
        self,
        session: str,
        *,
        after_idx: Annotated[int, Field(ge=-1)] = -1,
        limit: Limit = 20,
        lens: Lens | None = None,
        max_chars: Limit | None = None,
        from_end: bool = False,
        before_idx: Offset | None = None,
    ) -> Messages:
        """A session's observations in order. Under a lens, each call comes with its result.

        With `from_end` they are the last ones, and with `before_idx` the last before that.
        """
        before = sys.maxsize if from_end and before_idx is None else before_idx
        context, row = self.access.session(session)
        return conversation.messages(context, row, after_idx, limit, lens, max_chars, before)

    def conversation(self, session: str, project: str | None = None) -> Conversation:
        """All that was said on a session's live branch, with the names of the tools called."""
        context, row = self.access.session(session, project)
        return conversation.conversation(context, row)

    def context(self, session: str) -> Context:
        """How full the model's context was at each response, and when it was compacted."""
        context, row = self.access.session(session)
        return conversation.context_usage(context, row)

    def file_history(
        self,
        path: str,
        project: str | None = None,
        *,
        prefer_exact: bool = False,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> FileHistory:
        """Successful changes to the files whose path has `path` in it, the newest first.

        With `prefer_exact`, a file that has just that path, or ends so, leaves out the rest.
        """
        return files.file_history(self.access.context(), path, project, prefer_exact, limit, offset)

    def changed_paths(
        self, path: str, *, project: str | None = None, limit: Limit = 200, offset: Offset = 0
    ) -> ChangedPaths:
        """The changed files that have just this path, or else end so, or else have it in theirs."""
        return files.changed_paths(self.access.context(), path, project, limit, offset)

    def period(self, text: str) -> Span | None:
        """The stretch of time that `summary` would take a text for, or None."""
        context = self.access.context()
        if not (span := parse_span(text, context.now)):
            return None
        return Span(start=context.iso(to_micros(span.start)), end=context.iso(to_micros(span.end)))

    def summary(
        self, period: str, project: str | None = None, *, owner: str | None = None
    ) -> PeriodSummary:
        """What happened in a period: `last week`, `2026-07`, `7d`, or `FIRST..LAST`."""
        return summary.summarise(self.access.context(owner or ME), period, project)

    def fixes(
        self, error: str, project: str | None = None, *, limit: Limit = 5, owner: str | None = None
    ) -> list[Fix]:
        """Earlier failures like this error, each with the agent's conclusion and what fixed it."""
        return fixes.find_fixes(self.access.context(owner or EVERYONE), error, project, limit)

    def links(self, session: str, *, limit: Limit | None = None) -> SessionLinks:
        """The commits of a session and its subagents, latest first, and their pull requests."""
        context, row = self.access.session(session)
        return Links(context.snapshot).of_session(row, limit)

    # Recall

    def briefing(self, session: str, project: str | None = None) -> SessionBriefing:
        """Where a session stands: its asks, last reply, plan, open work, files and commits."""
        context, row = self.access.session(session, project)
        return briefings.of_session(context, row)

    def project_briefing(
        self, project: str | None = None, *, owner: str | None = None
    ) -> ProjectBriefing:
        """The latest sessions and usual commands of a project: by default, the caller's."""
        return briefings.of_project(self.access.context(owner or ME), project)

    def commands(
        self, task: str, project: str | None = None, *, owner: str | None = None
    ) -> UsualCommands:
        """The commands that have worked for a task in a project: by default, the caller's."""
        return commands.find_commands(self.access.context(owner or ME), task, project)

    def instructions(
        self, topic: str | None = None, project: str | None = None, *, owner: str | None = None
    ) -> Instructions:
        """The person's rules and corrections in a project: by default, the caller's."""
        return instructions.find_instructions(self.access.context(owner or ME), topic, project)

    def usage(
        self,
        period: str | None = None,
        *,
        by: UsageGrouping = "project",
        project: str | None = None,
        owner: str | None = None,
    ) -> UsageReport:
        """Tokens and estimated cost in a period, or else in all of history.

        By default they are the caller's own; for a project, or by owner, the whole team's.
        """
        whose = owner or (EVERYONE if project or by == "owner" else ME)
        return usage.report(self.access.context(whose), period, by, project)

    def file_at(self, path: str, at: str) -> FileVersion:
        """A file's text at `SESSION:IDX`, or at a session's end. If that is not known, it fails."""
        return file_versions.file_at(self.access.session(at)[0], path, at)

    # Browsing

    def facets(self, dsl: str = "", *, drilldown: bool = False) -> Facets:
        """A query's exact matches, counted by source, by project and over time."""
        return facets.facets(*self.access.planned(dsl, drilldown), drilldown)

    def filter_values(self) -> dict[str, list[str]]:
        """The commonest values of the keys that take theirs from the history, such as `tool`."""
        return facets.filter_values(self.access.context())

    def headers(self, sessions: list[str]) -> dict[str, SessionHeader]:
        """The title, project and times of each session with one of these whole ids."""
        context = self.access.context_by_id()
        rows = (row for one in set(sessions) for row in context.identities.candidates(one))
        return {row.session_id: context.header(row) for row in rows if row.session_id in sessions}

    def highlight(self, text: str, dsl: str) -> str:
        """A text on one line, with the words that match a query marked `«so»`."""
        context = self.access.context()
        compiled = CompiledQuery(
            self.access.plan(context, dsl, drilldown=False), context.snapshot, context.caller
        )
        if not compiled.texts:
            return " ".join(text.split())
        return Highlighter(compiled.texts, compiled.terms).snippet(text, len(text))

    def window(
        self,
        session: str,
        dsl: str = "",
        *,
        at: Offset | None = None,
        start: Offset | None = None,
        limit: Limit = 100,
        lens: Lens | None = None,
        whole: bool = False,
    ) -> Window:
        """A session's events from the `idx` `start`, or else around `at` or the first match.

        Long texts are cut unless `whole`.
        """
        context, row = self.access.session(session)
        plan = self.access.plan(context, dsl, drilldown=True) if dsl.strip() else None
        wanted = window.WindowRequest(at, start, limit, lens, whole)
        return window.window(context, row, plan, wanted)

    def activity(
        self,
        days: Annotated[int, Field(ge=1, le=36_500)] | None = None,
        project: str | None = None,
        *,
        owner: str | None = None,
    ) -> Activity:
        """Messages, tokens and cost by day, project and model: of the last `days`, or of all."""
        return activity.activity(
            self.access.context(owner or (EVERYONE if project else ME)), days, project
        )

    def sources_with(self, role: Role) -> list[str]:
        """The names of the sources whose adapters declare this role, such as `commits`."""
        return roles.sources_with(self.access.context().snapshot, role)

    # What a machine and a server each answer in their own way

    @abstractmethod
    def why(self, path: str | Path, line: int | None = None) -> Explanation: ...

    @abstractmethod
    def record(self, id: str) -> WholeRecord: ...

    @abstractmethod
    def resume(self, session: str) -> Resumption: ...

    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def progress(self) -> IndexState: ...

    def warnings(self) -> list[str]:
        """What an answer may be missing: history not yet indexed, or a source that is failing."""
        return self.access.warnings()
