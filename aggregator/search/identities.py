"""The sessions, observations and records that ids stand for. Any id may be a unique prefix."""

from aggregator.caller import Caller
from aggregator.errors import UsageError
from aggregator.query.plan import Has
from aggregator.remembering import remembered
from aggregator.search.lookup import RECORDS, Snapshot, labelled, term
from aggregator.store.rows import SessionRow, key_hash
from aggregator.text.folding import fold_label, name_test

STREAM_KEYS = ("session", "top", "id", "agent", "source")
"""The keys that say which sessions are meant, rather than what is in them."""

_MAX_CANDIDATES = 10
_SHORTEST_BARE_ID = 6


def calling_sessions(snapshot: Snapshot, caller: Caller) -> list[SessionRow]:
    """The session that made the call, by the call's own id if that is indexed, and else by name."""
    catalog = snapshot.catalog
    named = caller.get("session")
    found = [row.id for source in catalog.sources if named and (row := catalog.get(source, named))]
    for source in catalog.sources if caller.get("call") else ():
        for hit in snapshot.best(term("labels", f"echo={key_hash(source, caller['call'])}"), 1):
            found = list(catalog.lineage(hit.group))
    return [catalog.sessions[session] for session in found if session in catalog.sessions]


class Identities:
    def __init__(self, snapshot: Snapshot, caller: Caller) -> None:
        self._snapshot = snapshot
        self._catalog = snapshot.catalog
        self._caller = caller
        self.notices: list[str] = []

    def observation(self, given: str) -> tuple[SessionRow, int] | None:
        name, _, idx = given.rpartition(":")
        is_idx = name and idx.isascii() and idx.isdigit() and len(idx) < 10
        session = self.session(name) if is_idx and not self.record(given) else None
        return (session, int(idx)) if session else None

    @remembered
    def record(self, given: str) -> str | None:
        """A record's whole id. Most are their source's name, a colon and more."""
        if self._snapshot.count(labelled("id", given)):
            return given
        is_bare = ":" not in given[:-1]
        if is_bare and (len(given) < _SHORTEST_BARE_ID or self._catalog.starting_with(given)):
            return None
        start = "id=" + fold_label(given.removesuffix("*"))
        labels = self._snapshot.searcher.terms_with_prefix("labels", start, RECORDS)
        found = [label.removeprefix("id=") for label, count in labels if count]
        found = [one for one in found if not (is_bare and ":" in one)]
        _refuse_several(found, "records", given)
        return next(iter(found), None) or (self.record(f"git:{given}") if is_bare else None)

    @remembered
    def streams(self, has: Has) -> list[int]:
        """The sessions that a filter on one of `STREAM_KEYS` holds for."""
        sessions = self._catalog.sessions.values()
        match has:
            case Has("source", "subagents"):
                return [row.id for row in sessions if row.parent_id]
            case Has("source", name):
                return [row.id for row in sessions if row.source == name]
            case Has("agent", given):
                is_type = name_test(given)
                return [
                    row.id
                    for row in sessions
                    if row.parent_id and is_type(fold_label(row.agent_type or ""))
                ] or [row.id for row in [self.session(given, subagent=True)] if row]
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

    def session(self, given: str, subagent: bool = False) -> SessionRow | None:
        if given != ".":
            found = self._catalog.starting_with(given.removesuffix("*"))
        elif self._caller.get("session") or self._caller.get("call"):
            found = calling_sessions(self._snapshot, self._caller)[:1]
        else:
            raise UsageError(
                "'.' means the calling session, and this call does not come from one.",
                "Give the session's id, or the start of it.",
            )
        found = [row for row in found if row.parent_id or not subagent]
        _refuse_several([row.session_id for row in found], "sessions", given)
        return next(iter(found), None)


def _refuse_several(candidates: list[str], kind: str, given: str) -> None:
    ids = sorted(set(candidates))
    if len(ids) > 1:
        raise UsageError(
            f"{len(ids)} {kind} have an id that starts with '{given[:60]}':"
            f" {', '.join(ids[:_MAX_CANDIDATES])}{', …' * (len(ids) > _MAX_CANDIDATES)}.",
            "Give more of the id.",
        )
