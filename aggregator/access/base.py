"""What every kind of access has: on one machine, or on a team's server."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import datetime
from typing import TypeVar

from aggregator.history.context import RequestContext
from aggregator.query.keys import Vocabulary
from aggregator.query.plan import Plan
from aggregator.query.planner import plan_query
from aggregator.replies import SearchReply
from aggregator.search.executor import Executor, Request, with_rarest_words
from aggregator.search.paging import ResultStore, cursor_for
from aggregator.search.presentation import Links
from aggregator.search.visibility import sources_named
from aggregator.store.protocol import EVERYONE, Snapshot, Step
from aggregator.store.query import RECORDS
from aggregator.store.remote.messages import Degraded
from aggregator.store.rows import SessionRow
from aggregator.util import clock
from aggregator.util.caller import Caller

_T = TypeVar("_T")


class Access(ABC):
    """What a memory's methods start from, for one call. It shows only what the caller may see."""

    def __init__(self, caller: Caller, result_sets: ResultStore) -> None:
        self.caller = caller
        self._result_sets = result_sets

    @abstractmethod
    def context(self, owner: str = EVERYONE, named: Collection[str] = ()) -> RequestContext:
        """The history of a member, of `me` or of `all`, with the third-party text of `named`."""

    @abstractmethod
    def warnings(self) -> list[str]:
        """What any answer may be missing."""

    @abstractmethod
    def _accept(self, trouble: Degraded) -> bool:
        """Whether a question can be asked again in a way that does without what has failed."""

    def session(self, given: str, project: str | None = None) -> tuple[RequestContext, SessionRow]:
        """The session that an id names, with a context that has it."""
        context = self.context_by_id()
        return context, context.session(given, project)

    def context_by_id(self) -> RequestContext:
        """For reading what the caller has named, which may have come with a repository."""
        return self.context()

    def retrying(self, ask: Callable[[], _T]) -> _T:
        """An answer, if need be from fewer rows. `warnings` then says so."""
        while True:
            try:
                return ask()
            except Degraded as trouble:
                if not self._accept(trouble):
                    raise

    def vocabulary(self, snapshot: Snapshot, now: datetime) -> Vocabulary:
        sources = snapshot.sources.values()
        return Vocabulary(
            now=now,
            sources={source.name: source.shape for source in sources},
            declared_keys=tuple({key: None for one in sources for key in one.filter_keys}),
            states=lambda: snapshot.labels("state", RECORDS),
        )

    def planned(self, dsl: str, drilldown: bool) -> tuple[RequestContext, Plan]:
        """A query's plan, and a context that has the sources it names."""
        context = self.context()
        plan = plan_query(dsl, self.vocabulary(context.snapshot, context.now), drilldown)
        if named := sources_named(plan, context.snapshot.sources):
            context = self.context(named=named)
        return context, with_rarest_words(plan, context.snapshot)

    def plan(self, context: RequestContext, dsl: str, drilldown: bool) -> Plan:
        plan = plan_query(dsl, self.vocabulary(context.snapshot, context.now), drilldown)
        return with_rarest_words(plan, context.snapshot)

    def search(
        self, dsl: str, request: Request, token: str | None
    ) -> tuple[SearchReply, Plan, list[Step]]:
        cursor = cursor_for(dsl, request.drilldown, token, self.caller.get("zone", ""))
        warnings = self.warnings()  # first, or an ingest that ends meanwhile would go unsaid
        snapshot = self.context().snapshot
        then = clock.from_micros(cursor.now, clock.zone_named(cursor.zone))
        plan = plan_query(dsl, self.vocabulary(snapshot, then), request.drilldown)
        if named := sources_named(plan, snapshot.sources):
            snapshot = self.context(named=named).snapshot
        executor = Executor(plan, request, cursor, snapshot, self._result_sets, self.caller)
        reply = executor.reply(self._links(named), warnings, self._reasons_for_nothing)
        return reply, plan, snapshot.steps

    def _links(self, named: Collection[str]) -> Links:
        """A shared row's would take many round trips, so its card shows none."""
        return lambda row: {}

    def _reasons_for_nothing(self) -> list[str]:
        return []
