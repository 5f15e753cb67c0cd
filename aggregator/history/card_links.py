"""The commit and pull request links on a search's results, and their cache."""

from typing import Any
from weakref import WeakKeyDictionary

from aggregator.history.commits import KnownCommit
from aggregator.history.links import Links
from aggregator.history.roles import sources_with
from aggregator.replies.links import brief
from aggregator.search.visibility import Audience, visible
from aggregator.store.local.snapshot import LocalSnapshot
from aggregator.store.local.store import Store
from aggregator.store.protocol import Unseen, is_shared
from aggregator.store.rows import RecordRow, SessionRow

_COMMITS = 3

_Fields = dict[str, Any]
_cache: WeakKeyDictionary[Store, tuple[int, dict[Unseen, dict[int, _Fields]]]] = WeakKeyDictionary()


class CardLinks:
    """The commits, pull requests and sessions that a search's results link to, cached."""

    def __init__(self, store: Store, audience: Audience) -> None:
        # Before the snapshot, so that what is remembered is never older than it is said to be.
        seq = store.index.linkable_seq
        self._links = Links(snapshot := visible(LocalSnapshot(store), audience))
        self._commit_sources = sources_with(snapshot, "commits")
        known = _cache.get(store)
        if not known or known[0] != seq:
            known = _cache[store] = seq, {}
        self._known = known[1].setdefault(snapshot.unseen, {})

    def of(self, row: SessionRow | RecordRow) -> _Fields:
        """Ids, of which the inferred say so."""
        is_other = isinstance(row, RecordRow) and row.source not in self._commit_sources
        if is_other or is_shared(row.id):
            return {}
        if row.id not in self._known:
            fields = self._session(row) if isinstance(row, SessionRow) else self._commit(row)
            self._known[row.id] = fields
        return self._known[row.id]

    def _session(self, row: SessionRow) -> _Fields:
        links = self._links.of_session(row, _COMMITS + 1)
        return {
            "commits": list(map(brief, links["commits"][:_COMMITS])),
            "more_commits": len(links["commits"]) > _COMMITS or None,
            "pull_requests": list(map(brief, links["pull_requests"])),
        }

    def _commit(self, row: RecordRow) -> _Fields:
        commit = KnownCommit.stored(row)
        maker, pull_request = self._links.maker(commit), self._links.pull_request(commit)
        return {
            "session": maker and brief(maker.link()),
            "pull_request": pull_request and brief(pull_request),
        }
