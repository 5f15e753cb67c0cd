"""The request context: what every question about history is answered from."""

from copy import copy
from datetime import datetime
from functools import cached_property

from aggregator.config import Config
from aggregator.errors import UsageError
from aggregator.query.periods import parse_span
from aggregator.replies.reading import RecordHeader, SessionHeader
from aggregator.search.ids import LATEST, Identities
from aggregator.search.projects import ProjectFilter
from aggregator.store.catalog import Catalog
from aggregator.store.protocol import Snapshot
from aggregator.store.query import Query, Term, all_of, any_of, labelled
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow
from aggregator.store.tables import Condition, Tables, TextExtent, Where
from aggregator.util import clock
from aggregator.util.caller import Caller
from aggregator.util.projects import Aliases


class RequestContext:
    """The store at one moment as one caller sees it, with that caller's settings and clock."""

    def __init__(self, tables: Tables, snapshot: Snapshot, config: Config, caller: Caller) -> None:
        self.tables = tables
        self.snapshot = snapshot
        self.config = config
        self.caller = caller
        self.zone = clock.zone_named(caller.get("zone", ""))
        self.identities = Identities(self.snapshot, caller)

    @property
    def catalog(self) -> Catalog:
        return self.snapshot.catalog

    def with_exact_ids(self) -> "RequestContext":
        """For changing or erasing: an id in another case, or with other accents, names nothing."""
        exact = copy(self)
        exact.identities = Identities(self.snapshot, self.caller, is_exact=True)
        return exact

    @cached_property
    def now(self) -> datetime:
        return clock.from_micros(clock.now(), self.zone)

    @property
    def aliases(self) -> Aliases:
        return Aliases(self.snapshot.aliases, self.caller.get("home", ""))

    def paths_of(self, path: str) -> list[str]:
        """A file's path in every folder of its project."""
        checkouts = self.catalog.checkouts
        paths = checkouts.paths_of(path)
        if alias := self.aliases.find(path):
            paths += checkouts.paths_of(f"{alias.project}/{alias.subfolder}")
        return paths

    def iso(self, time: clock.Micros | None) -> str:
        return clock.iso(time, self.zone) or ""

    def period(self, given: str) -> tuple[clock.Micros, clock.Micros]:
        if not (period := parse_span(given, self.now)):
            raise UsageError(
                f"'{given[:60]}' is not a period.",
                "Give today, yesterday, this week, last week, this month or last month; a year,"
                " month or date; a time ago such as 7d; or two of these joined by '..'.",
            )
        if period.end <= period.start and ".." in given:
            raise UsageError(f"'{given[:60]}' ends before it starts.", "Put the earlier end first.")
        return clock.to_micros(period.start), clock.to_micros(period.end)

    def session(self, given: str, project: str | None = None) -> SessionRow:
        """The session with this id, or this start of one, or the caller's for `.`.

        A project settles a start that several ids share.
        """
        given = given.strip()
        if given and (chosen := self.project(project)):
            if given == LATEST and (latest := self.identities.latest(chosen.sessions)):
                return latest
            own = [row for row in self.identities.candidates(given) if row.id in chosen.sessions]
            if len(own) == 1:
                return own[0]
        if found := given and self.identities.session(given):
            return found
        if observation := self.identities.observation(given):
            return observation[0]
        if given and self.record(given):
            raise UsageError(
                f"'{given[:200]}' is a record, and a session's id is needed.",
                "Read it by searching for id: and that id, with full fields.",
            )
        if "/" in given or "\\" in given or given.endswith(".jsonl"):
            raise UsageError(
                f"'{given[:200]}' is a path, and a session's id is needed.",
                "Use the id from a search or a list of sessions; a transcript's name often has it.",
            )
        raise UsageError(
            "The calling session has not been indexed yet."
            if given == "."
            else f"No session was found with the id '{given[:60]}'.",
            "Use an id from a search or a list of sessions. Its first few characters are enough.",
        )

    def record(self, given: str) -> RecordRow | None:
        return self.identities.record(given.strip())

    def project(self, given: str | None) -> ProjectFilter | None:
        return ProjectFilter(given.strip(), self.snapshot, self.caller) if given else None

    def in_project(self, project: str | None, field: str = "session") -> Where:
        """The condition that a field is one of a project's sessions. Without a project, none."""
        chosen = self.project(project)
        return {field: chosen.sessions} if chosen else {}

    def top_level(self, session: SessionRow) -> SessionRow:
        """The session itself, or for a subagent the one that began its family."""
        return self.catalog.sessions[self.catalog.tops.get(session.id, session.id)]

    def observations(
        self, session: SessionRow, text: TextExtent = "whole", **where: Condition
    ) -> list[ObservationRow]:
        """Those of a session that meet the conditions, in order."""
        rows = self.tables.rows(ObservationRow, {"session": session.id, **where}, text=text)
        return sorted(rows, key=lambda row: row.idx)

    def is_unanswered(self, session: SessionRow) -> bool:
        """Then it has used no tokens, whether or not its program would have logged them."""
        return not self.snapshot.count(answers_in(session))

    def header(self, row: SessionRow) -> SessionHeader:
        source = self.snapshot.sources.get(row.source)
        return SessionHeader(
            id=row.session_id,
            source=row.source,
            title=row.name,
            name=row.subject,
            project=row.project,
            branch=row.branches[0] if row.branches else None,
            model=row.model,
            author=row.author,
            third_party=bool(row.author),
            owner=self.snapshot.owner_of(row.id),
            source_label=(source and source.label) or row.source,
            tags=row.tags,
            topics=list(row.topics),
            started_at=self.iso(row.first_ts),
            ended_at=self.iso(row.last_ts),
            minutes=round(((row.last_ts or 0) - (row.first_ts or 0)) / (60 * clock.SECOND)),
            observations=row.observations,
            messages=row.messages,
            parent_id=row.parent_id,
            agent_type=row.agent_type,
            forked_from=row.forked_from,
        )

    def record_header(self, row: RecordRow) -> RecordHeader:
        keys: dict[str, list[str]] = {}
        for pair in row.keys:
            keys.setdefault(pair.key, []).append(pair.value)
        return RecordHeader(
            id=row.stable_id,
            source=row.source,
            subject=row.subject,
            created_at=self.iso(row.created_at),
            updated_at=self.iso(row.updated_at),
            tags=list(row.tags),
            topics=list(row.topics),
            state=row.state,
            url=row.url,
            keys=keys,
            third_party=row.third_party,
            owner=self.snapshot.owner_of(row.id),
        )


def answers_in(session: SessionRow) -> Query:
    answers = any_of([labelled("type", kind) for kind in ("assistant", "thinking", "tool_use")])
    return all_of([Term("session", session.id), answers])
