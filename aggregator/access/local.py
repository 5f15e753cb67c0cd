"""Access to an open data folder, and through it to its team."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from aggregator.access.base import Access
from aggregator.admin.status import Overview
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.history.card_links import CardLinks
from aggregator.history.context import RequestContext
from aggregator.query.keys import Vocabulary
from aggregator.search.ids import LATEST
from aggregator.search.presentation import Links
from aggregator.search.visibility import Audience, visible
from aggregator.store.local.selects import LocalTables
from aggregator.store.local.snapshot import LocalSnapshot
from aggregator.store.protocol import EVERYONE, ME, Snapshot
from aggregator.store.remote.messages import Degraded
from aggregator.store.rows import SessionRow
from aggregator.util import clock
from aggregator.util.caller import Caller

if TYPE_CHECKING:
    from aggregator.access.shared import TeamAccess


class LocalAccess(Access):
    """What changes, erases or exports history uses `own_context`: this machine's rows alone."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        super().__init__(caller, engine.orders)
        self._engine = engine
        self._team: TeamAccess | None = None
        if link := engine.team.link:
            from aggregator.access import shared

            self._team = shared.TeamAccess(link, engine.store.archive, caller)

    def own_context(self, by_id: bool = False) -> RequestContext:
        self._engine.wait_for_catch_up(self.caller)
        return self.own_context_naming(self._engine.store.sources if by_id else ())

    def own_context_naming(self, sources: Collection[str]) -> RequestContext:
        snapshot = self.snapshot(sources)
        tables = LocalTables(self._engine.store.archive, snapshot)
        return RequestContext(tables, snapshot, self._engine.sync.config, self.caller)

    def context(self, owner: str = EVERYONE, named: Collection[str] = ()) -> RequestContext:
        self._engine.wait_for_catch_up(self.caller)
        own, owner = self.own_context_naming(named), owner.strip().lower()
        if self._team:
            return self._team.widened(own, owner)
        if owner not in (ME, EVERYONE):
            raise UsageError(
                f"This machine is on no team, so nothing here is {owner[:60]}'s.",
                "Leave the owner out, or run `aggregator team join`.",
            )
        return own

    def context_by_id(self) -> RequestContext:
        return self.context(named=self._engine.store.sources)

    def session(self, given: str, project: str | None = None) -> tuple[RequestContext, SessionRow]:
        """One that is on this machine is read without the team's server."""
        if self._team and given.strip() != LATEST:
            own = self.own_context(by_id=True)
            try:
                row = own.session(given, project)
            except UsageError:
                self.rely_on_team()
            else:
                if given.strip() == "." or row.id not in self._team.link.outgrown:
                    return own, row
        try:
            return super().session(given, project)
        except UsageError as error:
            if not (self._team and (warnings := self._team.warnings())):
                raise
            raise AggregatorError(error.reason, warnings[0]) from None

    def leave_team_out(self) -> None:
        self._team = None

    def rely_on_team(self) -> None:
        """For what is not on this machine: wait longer, and fail rather than find nothing."""
        if self._team:
            self._team.rely_on_server()

    def warnings(self) -> list[str]:
        self._engine.wait_for_catch_up(self.caller)
        warnings = self.overview().warnings()
        if problem := self._engine.team.problem:
            warnings.append(str(problem))
        return [*(self._team.warnings() if self._team else ()), *warnings]

    def _accept(self, trouble: Degraded) -> bool:
        return self._team is not None and self._team.accept(trouble)

    def snapshot(self, named: Collection[str] = ()) -> LocalSnapshot:
        snapshot = visible(LocalSnapshot(self._engine.store), self.audience(named))
        snapshot.member = self._team.link.membership.member if self._team else None
        return snapshot

    def audience(self, named: Collection[str] = ()) -> Audience:
        return Audience.of(self.caller, self._engine.sync.private, named)

    def overview(self) -> Overview:
        snapshot = self.snapshot(self._engine.store.sources)
        return Overview(self._engine, snapshot, clock.zone_named(self.caller.get("zone", "")))

    def vocabulary(self, snapshot: Snapshot, now: datetime) -> Vocabulary:
        known, sync = super().vocabulary(snapshot, now), self._engine.sync
        keys = tuple(dict.fromkeys([*sync.filter_keys, *known.declared_keys]))
        return replace(known, hosts=sync.config.homes, declared_keys=keys)

    def _links(self, named: Collection[str]) -> Links:
        return CardLinks(self._engine.store, self.audience(named)).of

    def _reasons_for_nothing(self) -> list[str]:
        return self.overview().reasons_for_nothing()
