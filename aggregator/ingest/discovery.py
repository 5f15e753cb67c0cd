"""Discovery: asking each adapter to list its units, whenever they may have changed."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from aggregator.errors import AggregatorError
from aggregator.ingest.committer import Committer
from aggregator.ingest.context import ContextBuilder
from aggregator.ingest.messages import AdapterContext, Discover, Done, Listing
from aggregator.ingest.mounts import Mounts, absent_homes
from aggregator.ingest.schedule import Job, Schedule
from aggregator.ingest.watcher import Watcher
from aggregator.model import FilterKey
from aggregator.query.keys import GROUPS
from aggregator.store.local.store import Store
from aggregator.util import clock
from aggregator.util.projects import checkout_of


class Discovery:
    """The listings that are due or running. Any thread requests one; the writer's runs them."""

    def __init__(
        self,
        entry_points: set[str],
        store: Store,
        committer: Committer,
        schedule: Schedule,
        contexts: ContextBuilder,
    ) -> None:
        self._store = store
        self._committer = committer
        self._schedule = schedule
        self._contexts = contexts
        self.entry_points = entry_points
        self._lock = threading.Lock()
        self._requested: dict[str, set[str]] = {one: set() for one in entry_points}
        """Each with the units that alone need listing. With none, all do."""
        self._running: set[str] = set()
        self._projects_seen: dict[str, tuple[tuple[str, ...], ...]] = {}
        self.finished: set[str] = set()
        """The entry points that have been discovered at least once."""
        self.problems: dict[str, list[str]] = {}
        """What keeps a source, or a part of it, from being listed."""
        self.unit_counts: dict[str, int] = {}
        self.filter_keys: tuple[FilterKey, ...] = ()
        self.has_unmet_rules = False
        """What the configuration says to hide could not be taken out, as on a full disk."""
        self._listed: dict[str, set[str]] = {}
        """The ids of the units in each source's last whole listing."""
        self._mounts = Mounts(store.archive)
        self._watcher = Watcher(self.request)
        # Windows will not rename a folder above one that is watched, and repositories do get moved.
        self._poller = Watcher(self.request, polls=True) if sys.platform == "win32" else None

    def close(self) -> None:
        self._watcher.close()
        if self._poller:
            self._poller.close()

    @property
    def pending(self) -> set[str]:
        with self._lock:
            return self._requested.keys() | self._running

    @property
    def variables(self) -> set[str]:
        return {name for source in self._store.sources.values() for name in source.variables}

    @property
    def project_readers(self) -> set[str]:
        readers = {s.entry_point for s in self._store.sources.values() if s.uses_projects}
        return readers & self.entry_points

    def request(self, entry_points: Iterable[str], written: set[str] | None = None) -> None:
        """Listing every unit takes long, so one whose file was `written` to is listed alone."""
        with self._lock:
            for one in entry_points:
                is_whole_due = self._requested.get(one) == set()
                if written and not is_whole_due and written <= self._listed.get(one, set()):
                    self._requested.setdefault(one, set()).update(written)
                else:
                    self._requested[one] = set()
        self._schedule.wake()

    def request_for_new_projects(self) -> None:
        projects = self._projects()
        if stale := [
            one for one in self.project_readers if self._projects_seen.get(one) != projects
        ]:
            self.request(stale)

    def abandon(self) -> None:
        with self._lock:
            self._requested.clear()
            self._listed.clear()
            self._running.clear()

    def start(self, even_if_none_is_due: bool) -> bool:
        """Start those that are due, and say whether any was. Raises if the configuration is bad."""
        retries = self._schedule.due_surveys()
        with self._lock:
            self._requested |= {one: set() for one in retries}
            due = self._requested.keys() - self._running
            self._running |= due
            written = {one: tuple(self._requested.pop(one)) for one in due}
        if not (due or even_if_none_is_due):
            return False
        self._watch_roots()
        try:
            context = self._contexts.read()
            self._follow_rules(context)
        except BaseException:
            with self._lock:
                self._running -= due
            raise
        self._name_absent_homes(context.hosts)
        for entry_point in sorted(due):
            own = context
            if entry_point in self.project_readers:
                projects, workspaces = self._projects_seen[entry_point] = self._projects()
                own = replace(context, projects=projects, workspaces=workspaces)
            self._schedule.add(Job(Discover(entry_point, own, written=written[entry_point])))
        return True

    def _follow_rules(self, context: AdapterContext) -> None:
        try:
            self._committer.configure(context)
        except Exception as error:
            self.has_unmet_rules = not isinstance(error, AggregatorError)  # else they are invalid
            raise
        self.has_unmet_rules = False

    def accept(self, job: Job, listing: Listing) -> bool:
        """Take note of a source, and say whether its units are to be read."""
        source = listing.source
        is_taken = source.name != source.entry_point and source.name in self.entry_points
        if is_taken or source.name in GROUPS:
            name = f"{source.entry_point}.{source.name}"
            self.problems[name] = [
                f"A built-in source is named {source.name}. Choose another name."
            ]
            job.names.add(name)
            return False
        job.names.add(source.name)
        if listing.is_partial:
            self._store.sources[source.name].last_synced = clock.now()
            return True
        if source.name == source.entry_point and source.shape == "sessions":
            self._listed[source.name] = {unit.id for unit in listing.units}
        self.problems[source.name] = listing.problems
        self.unit_counts[source.name] = len(listing.units)
        known = self._store.sources.get(source.name)
        source.last_synced = known.last_synced if known else None
        if source != known:
            self._committer.register(source)
        if not listing.problems:
            absent = self._mounts.absent(listing) if source.mirrors else []
            homes = absent_homes(job.request.context.hosts)
            self.problems[source.name] = [
                f"{folder} seems not to be mounted, so what was read from it is kept. Connect its"
                " disk; or, if its files are gone for good, put any file in that folder."
                for folder in absent
                if folder not in homes
            ]
            self._committer.keep_only(
                source, {unit.id for unit in listing.units}, [*absent, *homes]
            )
            if not source.interval:
                self._store.sources[source.name].last_synced = clock.now()
        return True

    def finish(self, job: Job, done: Done) -> None:
        entry_point, failure = job.request.entry_point, done.failure
        self.filter_keys = tuple(dict.fromkeys(self.filter_keys + done.filter_keys))
        own = [s for s in self._store.sources.values() if s.entry_point == entry_point]
        named = {source.name for source in own}
        named |= {name for name in self.problems if name.partition(".")[0] == entry_point}
        for name in named - job.names:
            self.problems.pop(name, None)
            self.unit_counts.pop(name, None)
        if failure:
            self.problems[entry_point] = [failure]
        for source in own:
            if source.mirrors and source.name not in job.names and not failure:
                self._committer.retire(source)
        self._committer.remember(self._contexts.to_remember(self.variables))
        self._watch_roots()
        self.finished.add(entry_point)
        with self._lock:
            self._running.discard(entry_point)

    def _name_absent_homes(self, hosts: dict[str, str]) -> None:
        others = {n: texts for n, texts in self.problems.items() if not n.startswith("homes.")}
        self.problems = others | {
            f"homes.{host}": [
                f"{folder} is missing or empty. Connect its disk, or correct {host} under [homes]"
                " in config.toml. What was read from it is kept."
            ]
            for folder, host in absent_homes(hosts).items()
        }

    def _projects(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self._store.catalog.provenance.folders, self._contexts.workspaces

    def _watch_roots(self) -> None:
        roots = defaultdict(set, {str(self._contexts.config_file): set(self.entry_points)})
        for source in self._store.sources.values():
            for root in source.roots:
                roots[root] |= {source.entry_point} & self.entry_points
        if self._poller:
            inside = [root for root in roots if checkout_of(root, (Path.home(),))]
            self._poller.roots = {root: roots.pop(root) for root in inside}
        self._watcher.roots = dict(roots)
