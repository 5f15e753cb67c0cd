"""Id lookup: the session, observation or record that an id, or a unique prefix, stands for.

Ids are compared exactly. Only for reading, and only if that finds nothing, are they compared again
without case and accents.
"""

from collections.abc import Collection, Iterable
from itertools import chain

from aggregator.errors import UsageError
from aggregator.query.plan import Has
from aggregator.search.projects import ProjectFilter
from aggregator.store.catalog import Catalog
from aggregator.store.labels import EXACT_ID
from aggregator.store.protocol import Search, Snapshot, TermLookup
from aggregator.store.query import (
    RECORDS,
    SUBAGENTS,
    Comparison,
    Match,
    Query,
    Term,
    all_of,
)
from aggregator.store.rows import RecordRow, SessionRow, key_hash
from aggregator.text.folding import fold_label, id_starts_with
from aggregator.util.caller import Caller
from aggregator.util.memoize import memoized

SESSION_KEYS = ("session", "top", "id", "agent", "source")
"""The keys that say which sessions are meant, rather than what is in them."""

LATEST = "latest"
"""For reading only: nothing is changed or erased by a name whose meaning moves."""

_MAX_CANDIDATES = 10
_MAX_NAMESAKES = 100
_SHORTEST_BARE_ID = 6


def calling_sessions(snapshot: Snapshot, caller: Caller) -> list[SessionRow]:
    """The session that made the call, by the call's own id if that is indexed, and else by name."""
    if not (local := snapshot.local):
        return []
    catalog = local.catalog
    named = caller.get("session")
    found = [row.id for source in catalog.sources if named and (row := catalog.get(source, named))]
    if call := caller.get("call"):
        echoes = [Term("facets", f"echo={key_hash(source, call)}") for source in catalog.sources]
        for hit in chain(*local.search([Search(echo, 1) for echo in echoes])):
            found = list(catalog.lineage(hit.session))
    return [catalog.sessions[session] for session in found if session in catalog.sessions]


class Identities:
    """Looks ids up in one snapshot, and collects a notice for each that names nothing."""

    def __init__(self, snapshot: Snapshot, caller: Caller, is_exact: bool = False) -> None:
        self._is_exact = is_exact
        self._snapshot = snapshot
        self._caller = caller
        self._fetched: dict[str, list[SessionRow]] = {}
        self.notices: list[str] = []

    @property
    def _catalog(self) -> Catalog:
        return self._snapshot.catalog

    def fetch(self, ids: Iterable[str]) -> None:
        """Select, in one call, the sessions that any of these ids might start."""
        if new := [one for one in ids if one not in self._fetched]:
            starts = {start for one in new for start in (one, one.partition(":")[2] or one)}
            folded = tuple(sorted(map(fold_label, starts)))
            rows = self._select(Match("session.session_id", "prefix", folded))
            self._fetched |= dict.fromkeys(new, rows)

    def observation(self, given: str) -> tuple[SessionRow, int] | None:
        name, _, idx = given.rpartition(":")
        is_idx = name and idx.isascii() and idx.isdigit() and len(idx) < 10
        session = self.session(name) if is_idx and not self.record(given) else None
        return (session, int(idx)) if session else None

    @memoized
    def record(self, given: str) -> RecordRow | None:
        """Most records' ids are their source's name, a colon and more."""
        if row := self._record_with(EXACT_ID, given, given):
            return row
        is_bare, start = ":" not in given[:-1], given.removesuffix("*")
        if is_bare and len(given) < _SHORTEST_BARE_ID:
            return None
        if any(is_bare or row.session_id == given for row in self._starting_with(start)):
            return None
        starts = [start]
        if is_bare:  # a commit goes by its hash alone
            sources = self._snapshot.sources.values()
            starts += [f"{source.name}:{start}" for source in sources if source.role == "commits"]
        spellings = [(EXACT_ID, one) for one in starts]
        if not self._is_exact:
            spellings += [("id", fold_label(one)) for one in starts]
        lookups = [TermLookup("facets", f"{key}={one}", True, RECORDS) for key, one in spellings]
        for (key, one), facets in zip(spellings, self._snapshot.term_counts(lookups), strict=True):
            found = [facet.removeprefix(f"{key}=") for facet in facets]
            found = [whole for whole in found if id_starts_with(whole, one)]
            if is_bare and ":" not in one[:-1]:
                found = [whole for whole in found if ":" not in whole]
            if one in found and start == given:
                found = [one]
            _refuse_several(found, "records", given)
            if found:
                return self._record_with(key, found[0], given)
        return None

    def _record_with(self, key: str, value: str, given: str) -> RecordRow | None:
        query = all_of([Term("facets", f"{key}={value}"), RECORDS])
        found = self._snapshot.first_rows(query, _MAX_NAMESAKES, "id")
        rows = [row for row in found if isinstance(row, RecordRow)]
        if key == EXACT_ID:  # a record's own id comes before another's former one
            rows = [row for row in rows if row.stable_id == value] or rows
        _refuse_several({row.stable_id for row in rows}, "records", given)
        return next(iter(rows), None)

    @memoized
    def sessions(self, has: Has) -> list[int]:
        """The sessions that an id, an `agent:` or `source:subagents` names."""
        match has:
            case Has("source", "subagents"):
                return [row.id for row in self._select(SUBAGENTS)]
            case Has("agent", given):
                how: Comparison = "prefix" if given.endswith("*") else "equals"
                of_type = Match("session.agent_type", how, (fold_label(given.removesuffix("*")),))
                if rows := self._select(all_of([SUBAGENTS, of_type])):
                    return [row.id for row in rows]
                subagent = self.session(given, subagent=True)
                return [subagent.id] if subagent else []
            case Has("id", given) if self.record(given):
                return []
            case Has("id", given) if observation := self.observation(given):
                return [observation[0].id]
        if session := self.session(has.value):
            return self._catalog.family(session.id) if has.key == "session" else [session.id]
        self.notices.append(
            "The calling session has not been indexed yet."
            if has.value == "."
            else f"Nothing has an id that starts with '{has.value[:60]}'."
        )
        return []

    def candidates(self, given: str) -> list[SessionRow]:
        """The sessions that an id, or the start of one, could mean."""
        found = self._starting_with(given)
        if not found and "@" in given:  # as it was named while another member had the same id
            id, _, owner = given.rpartition("@")
            found = [
                row for row in self._starting_with(id) if self._snapshot.owner_of(row.id) == owner
            ]
        return found if found or self._is_exact else self._starting_with(given, is_folded=True)

    def _starting_with(self, given: str, is_folded: bool = False) -> list[SessionRow]:
        """`SOURCE:ID` is looked for in that source, unless it is the start of an id itself."""
        self.fetch([given])
        fold, rows = fold_label if is_folded else str, self._fetched[given]
        source, _, rest = fold(given).partition(":")
        attempts = [(fold(given), rows)]
        if rest:
            attempts.append((rest, [row for row in rows if row.source == source]))
        for start, among in attempts:
            found = [row for row in among if id_starts_with(fold(row.session_id), start)]
            found = list(filter(self._is_own, found)) or found  # a teammate's shadows none
            if found:
                whole = [row for row in found if fold(row.session_id) == start]
                return whole or self._without_derived_ids(found)
        return []

    def _is_own(self, row: SessionRow) -> bool:
        return not row.author and self._snapshot.is_mine(row.id)

    def _without_derived_ids(self, rows: list[SessionRow]) -> list[SessionRow]:
        """A subagent's id may be derived from its parent's, and then begins with it."""
        ids = {row.id: row.session_id for row in rows}
        return [
            row
            for row in rows
            if not any(
                above in ids and above != row.id and row.session_id.startswith(ids[above])
                for above in self._catalog.lineage(row.id)
            )
        ]

    def _select(self, condition: Query) -> list[SessionRow]:
        return self._snapshot.sessions([condition])[0]

    def latest(self, among: Iterable[int]) -> SessionRow | None:
        """The person's own session that was last active, other than the calling one."""
        calling = calling_sessions(self._snapshot, self._caller)
        rows = filter(None, map(self._catalog.sessions.get, among))
        own = (row for row in rows if row.is_own and self._is_own(row) and row not in calling)
        return max(own, key=lambda row: row.last_ts or 0, default=None)

    def session(self, given: str, subagent: bool = False) -> SessionRow | None:
        if given == LATEST and not (self._is_exact or self.candidates(given)):
            is_anywhere = self._snapshot.local or self._caller.get("folder")
            here = ProjectFilter(".", self._snapshot, self._caller).sessions if is_anywhere else []
            found = list(filter(None, [self.latest(here) or self.latest(self._catalog.sessions)]))
        elif given != ".":
            found = self.candidates(given.removesuffix("*"))
        elif self._caller.get("session") or self._caller.get("call"):
            found = calling_sessions(self._snapshot, self._caller)[:1]
        else:
            raise UsageError(
                "'.' means the calling session, and this call does not come from one.",
                "Give the session's id, or the start of it.",
            )
        found = [row for row in found if row.parent_id or not subagent]
        ids = {row.session_id for row in found}
        if len(ids) < len(found):
            ids = {f"{row.source}:{row.session_id}" for row in found}
        _refuse_several(ids, "sessions", given)
        return next(iter(found), None)


def _refuse_several(candidates: Collection[str], kind: str, given: str) -> None:
    ids = sorted(candidates)
    if len(ids) > 1:
        shown = ids if len(ids) <= _MAX_CANDIDATES else [*ids[:_MAX_CANDIDATES], "…"]
        raise UsageError(
            f"{len(ids)} {kind} have an id that starts with '{given[:60]}': {', '.join(shown)}.",
            "Give more of the id, as it is written here.",
        )
