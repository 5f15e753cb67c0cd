"""One call's use of the team: adding shared rows to this machine's, or doing without them."""

from aggregator.history.context import RequestContext
from aggregator.store.local.archive import Archive
from aggregator.store.local.selects import LocalTables
from aggregator.store.protocol import EVERYONE, ME
from aggregator.store.remote.messages import Degraded, Incomplete, Scope
from aggregator.store.remote.tables import RemoteTables
from aggregator.store.remote.union import Union
from aggregator.team.link import Link, Slow
from aggregator.team.patience import LONG_SECONDS, PatientReader
from aggregator.team.projects import Projects
from aggregator.util.caller import Caller, is_agent


class TeamAccess:
    """Once the server has failed it, the rest of the call is answered from this machine."""

    def __init__(self, link: Link, archive: Archive, caller: Caller) -> None:
        self.link = link
        self._archive = archive
        self._caller = caller
        self._reader = PatientReader(link)
        self._is_needed = False
        # A command makes several calls, and should wait for a slow server only once.
        self._trouble: Degraded | None = slow if isinstance(slow := link.trouble, Slow) else None

    def rely_on_server(self) -> None:
        self._reader.seconds, self._is_needed = LONG_SECONDS, True
        if isinstance(self._trouble, Slow):
            self._trouble = None

    def widened(self, own: RequestContext, owner: str) -> RequestContext:
        """A context with an owner's rows, from wherever they are."""
        me = self.link.membership.member
        owner = me if owner == ME else owner
        has_own = owner in (me, EVERYONE)
        if not has_own:
            self.rely_on_server()
        is_incomplete = isinstance(self._trouble, Incomplete)
        if self._trouble and not (is_incomplete or self._is_needed):
            return own
        shared = self.link.snapshot(
            self._reader,
            Scope(None if owner == EVERYONE else owner, self.link.machine, self._project(own)),
            beside=own.catalog if has_own else None,
            accepts_incomplete=is_incomplete,
        )
        if not has_own:
            return RequestContext(RemoteTables(shared), shared, own.config, own.caller)
        union = Union(own.snapshot, shared, self.link.note_outgrown)
        tables = RemoteTables(shared, lambda: LocalTables(self._archive, union.here))
        return RequestContext(tables, union, own.config, own.caller)

    def accept(self, trouble: Degraded) -> bool:
        if isinstance(trouble, Incomplete):
            is_new = not isinstance(self._trouble, Incomplete)
        else:
            is_new = not self._is_needed and not isinstance(self._trouble, type(trouble))
        if is_new:
            self._trouble = trouble
            self.link.note_trouble(trouble)
        return is_new

    def warnings(self) -> list[str]:
        trouble = self._trouble or self.link.trouble
        if not trouble or isinstance(trouble, Incomplete):
            return [trouble.reason] if trouble else []
        return [f"This is only from this machine, without what was shared with you. {trouble}"]

    def _project(self, own: RequestContext) -> tuple[str, ...] | None:
        """An agent sees a private project only from inside it."""
        if not is_agent(self._caller):
            return None
        folder, home = self._caller.get("folder", ""), self._caller.get("home", "")
        return tuple(Projects(own.catalog).names_at(folder, home))
