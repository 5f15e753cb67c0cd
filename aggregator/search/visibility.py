"""Access control: what one caller may not be shown, though it is stored and indexed.

An agent sees a `private` project only from inside it, and a private source never. Text that came
with a repository is found only from that project, or by naming its source or its id.
"""

from collections.abc import Collection, Hashable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from aggregator.config import is_full_path
from aggregator.model import Shape
from aggregator.query.plan import Has, Plan, wanted
from aggregator.search.projects import projects_at
from aggregator.store.catalog import Catalog
from aggregator.store.protocol import Origin, Origins, Snapshot, Unseen
from aggregator.util.caller import Caller, is_agent
from aggregator.util.exclusions import Exclusions
from aggregator.util.projects import Aliases, project_of, repository_name

if TYPE_CHECKING:
    from aggregator.store.local.snapshot import LocalSnapshot

_CALLERS_REMEMBERED = 32


class Audience(NamedTuple):
    """All that decides what a caller is shown."""

    folder: str
    home: str
    private: tuple[str, ...]
    """The entries of `private` that hold for it: none for a person."""
    named: frozenset[str] = frozenset()
    """The sources whose third-party text it has asked for."""

    @classmethod
    def of(cls, caller: Caller, private: tuple[str, ...], named: Collection[str]) -> "Audience":
        rules = private if is_agent(caller) else ()
        return cls(caller.get("folder", ""), caller.get("home", ""), rules, frozenset(named))


_hidden: WeakKeyDictionary[Origins, dict[Hashable, frozenset[int]]] = WeakKeyDictionary()


def sources_named(plan: Plan, every_source: Collection[str]) -> Collection[str]:
    """The sources whose third-party text a plan asks for. An id may be of any."""
    filters = [leaf for leaf in wanted(plan.strict) if isinstance(leaf, Has)]
    if any(has.key in ("session", "top", "id") and has.value != "." for has in filters):
        return every_source
    return [has.value for has in filters if has.key == "source"]


def visible(snapshot: "LocalSnapshot", audience: Audience) -> "LocalSnapshot":
    """A snapshot, as far as an audience may be shown it."""
    rules = _Rules(audience, snapshot)
    sessions, records = rules.hidden(snapshot, "sessions"), rules.hidden(snapshot, "records")
    return snapshot.without(Unseen(sessions, records, rules.sources))


class _Rules:
    """The `private` entries and the third-party rule, as they hold for one audience."""

    def __init__(self, audience: Audience, snapshot: Snapshot) -> None:
        self._audience = audience
        self._homes = (Path(audience.home),)
        self._own = project_of(audience.folder, self._homes)
        aliases = Aliases(snapshot.aliases, audience.home)
        checkouts = snapshot.catalog.all_checkouts
        self._own_names = projects_at(audience.folder, self._own.path, checkouts, aliases)
        self.sources = frozenset(one.lower() for one in audience.private if not is_full_path(one))
        # An entry with a wildcard names many projects, and the caller is inside only one of them.
        outside: set[str] = set()
        for entry in filter(is_full_path, audience.private):
            folders = Exclusions([entry], self._homes).across(aliases, checkouts)
            if "*" in entry or not folders.cover(audience.folder, *self._own_names):
                outside |= folders.patterns
        self._private = Exclusions((), self._homes, outside)
        self._is_inside = self._private.cover(audience.folder, *self._own_names)

    def hidden(self, snapshot: "LocalSnapshot", shape: Shape) -> frozenset[int]:
        origins = snapshot.origins(shape, only_third_party=not self._audience.private)
        known = _hidden.setdefault(origins, {})
        key = self._audience, self._private.patterns, frozenset(self._own_names)
        if (ids := known.get(key)) is None:
            if len(known) > _CALLERS_REMEMBERED:
                known.clear()
            if shape == "sessions":
                ids = self._sessions(origins.all, snapshot.catalog)
            else:
                ids = self._records(origins.all)
            known[key] = ids
        return ids

    def _sessions(self, origins: list[Origin], catalog: Catalog) -> frozenset[int]:
        # Under `private`, a session that has just left the table is hidden too.
        hidden = set(catalog.sessions) if self._audience.private else set()
        for origin in origins:
            if origin.source not in self.sources and self._shows(
                origin, origin.remote, origin.remote
            ):
                hidden.difference_update(origin.ids)
            else:
                hidden.update(catalog.sessions.keys() & origin.ids)
        return frozenset(member for session in hidden for member in catalog.family(session))

    def _records(self, origins: list[Origin]) -> frozenset[int]:
        hidden: set[int] = set()
        for origin in origins:
            remote = repository_name(origin.remote or "")
            if not self._shows(
                origin, remote, remote or project_of(origin.project or "").repository
            ):
                hidden.update(origin.ids)
        return frozenset(hidden)

    def _shows(self, origin: Origin, remote: str | None, repository: str | None) -> bool:
        is_own = self._is_own(origin.project, repository)
        if origin.is_third_party and not is_own and origin.source not in self._audience.named:
            return False
        if is_own and self._is_inside:
            return True
        return not self._private.cover(origin.project, *origin.paths, repository=remote)

    def _is_own(self, project: str | None, repository: str | None) -> bool:
        return project in self._own_names or (
            bool(repository) and repository == self._own.repository
        )
