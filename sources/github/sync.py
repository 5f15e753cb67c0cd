"""One sync: search for what has changed since each mark, then look at the open pull requests."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import quote, urlencode

import msgspec

from aggregator.adapter import AggregatorError, Problem
from aggregator.adapter.http import LATER, Unavailable

from .api import GONE, Api, Refused, Steps, decode
from .items import Items
from .payloads import REPOSITORY, Found, Issue, Repository, User
from .state import Search, State

_OVERLAP_SECONDS = 600
"""The search index lags, so each search starts this long before its mark."""
_RELIST_SECONDS = 86_400
_MAX_RESULTS = 1_000
_MAX_OUTAGES = 3
"""One item that always fails must not hold up the rest, nor a dead server be asked for them all."""
_MERGE_WAITS = (0.5, 1.0)
_KINDS = ("is:issue", "is:pr")


class _Window(msgspec.Struct):
    """As much of a search as GitHub lets one read."""

    issues: list[Issue] = []
    is_capped: bool = False
    failure: AggregatorError | None = None
    """What cut it short. The issues before that are good."""


class Sync:
    """One pass over GitHub that finds and reads what has changed since the last."""

    def __init__(self, api: Api, state: State, listed: Sequence[str]) -> None:
        self._api = api
        self._state = state
        self._listed = listed
        self._items = Items(api, state)
        self._read: set[str] = set()
        self._pulls: dict[str, Issue] = {}
        """The pull requests that this sync's searches have met, by identity."""
        self._faults: list[AggregatorError] = []

    def run(self) -> Steps[None]:
        state = self._state
        yield from self._api.respect_pause()
        yield from self._sign_in()
        yield from self._search_involving()
        for name in self._listed:
            with self._surviving():
                yield from self._search_listed(name)
        yield from self._refresh_open_pulls()
        for name in list(state.newcomers):
            faults = len(self._faults)
            if name not in (*self._listed, *state.renamed.values()):
                yield from self._search_involving(name)
            if len(self._faults) == faults:
                state.newcomers.remove(name)
        state.has_synced, state.pause.strikes = True, 0
        if self._faults:
            raise self._faults[0]

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """Put off a fault of one search or item until the rest have been read."""
        try:
            yield
        except (Refused, Unavailable) as fault:
            self._faults.append(fault)
            if sum(isinstance(one, Unavailable) for one in self._faults) >= _MAX_OUTAGES:
                raise

    def _sign_in(self) -> Steps[None]:
        state = self._state
        reply = yield from self._api.get("/user", state.login_validators)
        if reply and not reply.is_unchanged:
            login = decode(reply, User).login
            if login != state.login:  # `@me` has to be decided anew
                state.searches, state.has_synced = {}, False
            state.login, state.login_validators = login, reply.validators

    def _search_involving(self, repository: str | None = None) -> Steps[None]:
        login = self._state.login
        essential = [f"involves:{login} {kind}" for kind in _KINDS]
        for query in [*essential, f"reviewed-by:{login} is:pr", f"review-requested:{login} is:pr"]:
            absent = () if query in essential and not repository else (422,)
            with self._surviving():
                if repository:
                    yield from self._search(f"{query} repo:{repository}", absent, repository)
                else:
                    yield from self._search_in_sight(query, absent)

    def _search_in_sight(self, query: str, absent: tuple[int, ...]) -> Steps[None]:
        """A token that is widened or authorised sees more old items, and only the total tells.

        One that goes out of sight meanwhile evens the total out, so all are also listed daily.
        """
        search, faults = self._state.searches.setdefault(query, Search()), len(self._faults)
        was_whole = not search.mark
        yield from self._search(query, absent)
        if len(self._faults) > faults or not search.mark:
            return
        terms = urlencode({"q": query, "sort": "updated", "order": "desc", "per_page": 1})
        if not (reply := (yield from self._api.get(f"/search/issues?{terms}", absent=absent))):
            return
        total = decode(reply, Found).total_count
        is_due = time.time() > search.listed_at + _RELIST_SECONDS
        if not was_whole and (is_due or total - len(search.seen) > search.surplus):
            yield from self._search(query, absent, is_whole=True)
            was_whole = True
        if len(self._faults) == faults:
            search.surplus = total - len(search.seen)
            search.listed_at = time.time() if was_whole else search.listed_at

    def _search_listed(self, listed: str) -> Steps[None]:
        name = self._state.renamed.get(listed, listed)
        try:
            for kind in _KINDS:
                yield from self._search(f"repo:{name} {kind}")
            return
        except Refused as refusal:
            if refusal.status != 422:
                raise
        # Search knows a repository only by its present name; the other calls redirect to that.
        reply = yield from self._api.get(f"/repos/{name}", absent=GONE)
        present = decode(reply, Repository).full_name if reply else ""
        if present.lower() == name.lower() or not REPOSITORY.fullmatch(present):
            raise Refused(422, f"a search of {listed}", "it does not exist or is private")
        self._state.renamed[listed] = present
        for kind in _KINDS:
            yield from self._search(f"repo:{present} {kind}")

    def _search(
        self, query: str, absent: tuple[int, ...] = (), within: str = "", is_whole: bool = False
    ) -> Steps[None]:
        search = self._state.searches.setdefault(query, Search())
        since = 0 if is_whole else max(0, search.mark - _OVERLAP_SECONDS)
        faults = len(self._faults)
        times: dict[str, int] = {}
        try:
            while True:
                window = yield from self._window(query, since, absent)
                # An item that changes between two pages moves to the end, and hides another.
                moved = [t for i in window.issues if (t := _moved_from(i, times)) is not None]
                own = [issue for issue in window.issues if within in ("", issue.repository)]
                for issue in own:
                    with self._surviving():
                        yield from self._take(issue, search)
                    if len(self._faults) == faults:
                        search.mark = min([max(search.mark, issue.updated), *moved])
                if window.failure:
                    raise window.failure
                if len(own) < len(window.issues):  # the server ignores the repository
                    return
                if moved:
                    since = min(moved)
                elif not (window.is_capped and window.issues):
                    return
                elif window.issues[-1].updated > since:
                    since = window.issues[-1].updated
                else:
                    yield from self._search_crowded(query, since, search)
                    since += 1
                    if window.issues[-1].updated < since - 1:  # the server ignores the time
                        return
        finally:
            horizon = search.mark - _OVERLAP_SECONDS
            search.recent = {v: t for v, t in search.recent.items() if t >= horizon}

    def _search_crowded(self, query: str, second: int, search: Search) -> Steps[None]:
        """A second with more changes than one search can show is read from its other end too."""
        crowd = f"{query} updated:{_iso(second)}..{_iso(second)}"
        found = set()
        for order in ("asc", "desc"):
            window = yield from self._window(crowd, 0, (422,), sort="created", order=order)
            if window.failure:
                raise window.failure
            for issue in window.issues:
                found.add(issue.identity)
                yield from self._take(issue, search)
        if not 0 < len(found) < 2 * _MAX_RESULTS:
            yield Problem(f"Too many items changed at {_iso(second)} for GitHub to list them all.")

    def _window(
        self, query: str, since: int, absent: tuple[int, ...], **ordering: str
    ) -> Steps[_Window]:
        """Every page is fetched before any item, which leaves the results little time to shift."""
        terms = {"q": f"{query} updated:>={_iso(since)}" if since else query}
        terms |= {"sort": "updated", "order": "asc", "per_page": "100"} | ordering
        page: str | None = f"/search/issues?{urlencode(terms, quote_via=quote)}"
        window, count, total = _Window(), 0, 0
        try:
            while page and count < _MAX_RESULTS:
                if not (reply := (yield from self._api.get(page, absent=absent))):
                    break
                found = decode(reply, Found)
                if found.incomplete_results or found.total_count < total:  # the pages have gaps
                    self._faults.append(AggregatorError("GitHub's search was incomplete.", LATER))
                count, total, absent = count + len(found.items), found.total_count, ()
                page = reply.next_page if found.items else None
                for item in found.items:
                    try:
                        window.issues.append(msgspec.json.decode(item, type=Issue))
                    except ValueError as error:
                        yield Problem(f"An item that GitHub sent cannot be read: {error}.")
        except AggregatorError as failure:
            window.failure = failure
        window.is_capped = count < total
        window.issues.sort(key=lambda issue: issue.updated)
        self._pulls |= {issue.identity: issue for issue in window.issues if issue.pull_request}
        return window

    def _find(self, identity: str) -> Steps[Issue | None]:
        """An open pull request, by the searches that may have found it before."""
        for query in self._state.searches:
            if identity not in self._pulls and "is:pr" in query.split():
                since = self._state.open_pulls[identity].updated
                if failure := (yield from self._window(query, since, (422,))).failure:
                    raise failure
        return self._pulls.get(identity)

    def _take(self, issue: Issue, search: Search) -> Steps[None]:
        version = issue.version
        is_old = search.seen.get(issue.checksum) == issue.updated < search.mark - _OVERLAP_SECONDS
        if not is_old and version not in self._read and version not in search.recent:
            yield from self._items.read(issue)
        self._read.add(version)
        search.recent[version] = issue.updated
        search.seen[issue.checksum] = issue.updated

    def _refresh_open_pulls(self) -> Steps[None]:
        items, pulls = self._items, self._state.open_pulls
        due = pulls.keys() - items.fresh
        for wait in (*_MERGE_WAITS, None):
            for identity in sorted(due & pulls.keys()):
                with self._surviving():
                    yield from items.refresh(identity, self._find)
            due, items.undecided = items.undecided, set()
            if not (due and wait):
                return
            yield None
            time.sleep(wait)


def _moved_from(issue: Issue, times: dict[str, int]) -> int | None:
    """Note an item's time, and return the earlier one at which this search met it, if any."""
    before = times.get(issue.identity, issue.updated)
    times[issue.identity] = max(before, issue.updated)
    return before if before < issue.updated else None


def _iso(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
