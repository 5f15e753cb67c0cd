"""Reading one issue or pull request whole, and noticing when an open pull request changes."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from aggregator.adapter.http import Reply

from .api import GONE, NOT_OFFERED, Api, Refused, Steps, decode
from .payloads import UNREADABLE, CheckRuns, CombinedStatus, Comment, Commit, Issue, Pull, worst
from .records import PullFacts, to_record
from .state import OpenPull, State, Verdict

_Checks = TypeVar("_Checks", CheckRuns, CombinedStatus)
_SETTLING_SECONDS = 3 * 86_400
"""How long a closed pull request's unfinished checks are followed. Some never finish."""
_DESCRIBING = {"number", "title", "body", "user", "labels", "html_url", "created_at", "updated_at"}


class Items:
    """The state changes only after a record is yielded, so no cursor runs ahead of the store."""

    def __init__(self, api: Api, state: State) -> None:
        self._api = api
        self._state = state
        self.fresh: set[str] = set()
        """The pull requests that this sync has looked at."""
        self.undecided: set[str] = set()
        """Those whose conflicts GitHub began to work out only when asked."""

    def read(self, issue: Issue) -> Steps[None]:
        identity = issue.identity
        if issue.pull_request is None:
            yield from self._store(issue, identity, [], None)
            return
        before = self._state.open_pulls.get(identity) or OpenPull(issue.repository, issue.number)
        before = replace(before, repository=issue.repository)
        if reply := (yield from self._api.get(before.path, absent=GONE)):
            now = yield from self._look(identity, before, reply)
            yield from self._store_pull(issue, identity, now, decode(reply, Pull))
        else:
            yield from self._store(issue, identity, [], PullFacts(Pull()))

    def refresh(self, identity: str, find: Callable[[str], Steps[Issue | None]]) -> Steps[None]:
        """A finished check or a new conflict moves no time, so no search finds it.

        `find` gives the item as a search has it, should the detail leave out a part of that.
        """
        before = self._state.open_pulls[identity]
        if before.until and before.until < time.time():
            del self._state.open_pulls[identity]
            return
        reply = yield from self._api.get(before.path, before.validators, GONE)
        if not reply:  # perhaps only out of this token's sight
            return
        now = yield from self._look(identity, before, reply)
        if _shown(now) == _shown(before):
            self._state.open_pulls[identity] = now
            return
        if reply.is_unchanged and not (reply := (yield from self._api.get(now.path, absent=GONE))):
            return
        is_whole = decode(reply, dict[str, object]).keys() >= _DESCRIBING
        if not (issue := decode(reply, Issue) if is_whole else (yield from find(identity))):
            return
        now = replace(now, repository=issue.repository)
        yield from self._store_pull(issue, identity, now, decode(reply, Pull))

    def _look(self, identity: str, before: OpenPull, reply: Reply) -> Steps[OpenPull]:
        self.fresh.add(identity)
        now = replace(before)
        if not reply.is_unchanged:
            detail = decode(reply, Pull)
            head = detail.head.sha if detail.head else ""
            if head != before.head:
                now = OpenPull(before.repository, before.number, before.updated, head=head)
            now.validators, now.version = reply.validators, _version(reply)
            if detail.state == "closed":
                now.mergeable = None
            elif detail.mergeable is None:  # the last answer for this head stands meanwhile
                self.undecided.add(identity)
                now.validators = {}
            else:
                now.mergeable = "clean" if detail.mergeable else "conflict"
        if now.head:
            commit = f"/repos/{now.repository}/commits/{now.head}"
            now.runs = yield from self._verdict(f"{commit}/check-runs", CheckRuns, now.runs)
            now.statuses = yield from self._verdict(
                f"{commit}/status", CombinedStatus, now.statuses
            )
        return now

    def _verdict(self, path: str, shape: type[_Checks], before: Verdict) -> Steps[Verdict]:
        try:
            pages = yield from self._api.pages(path, before.validators, (*GONE, 422))
        except Refused as refusal:
            if refusal.status != 403:
                raise
            return Verdict(UNREADABLE)
        if pages and pages[0].is_unchanged:
            return before
        value = shape.verdict_of([decode(page, shape) for page in pages])
        return Verdict(value, pages[0].validators if len(pages) == 1 else {})  # an ETag is a page's

    def _store_pull(self, issue: Issue, identity: str, now: OpenPull, detail: Pull) -> Steps[None]:
        every = self._api.every
        said = yield from every(f"{now.path}/reviews", list[Comment], GONE)
        if detail.review_comments != 0:
            said += yield from every(f"{now.path}/comments", list[Comment], GONE)
        commits = []
        if detail.commits != 1:  # a lone commit is the head
            commits = yield from every(f"{now.path}/commits", list[Commit], NOT_OFFERED)
        facts = PullFacts(detail, [commit.sha for commit in commits], _check(now), now.mergeable)
        yield from self._store(issue, identity, said, facts)
        if (detail.state or issue.state) == "open":
            self._state.open_pulls[identity] = replace(now, updated=issue.updated, until=None)
        elif _check(now) == "pending":
            until = now.until or time.time() + _SETTLING_SECONDS
            self._state.open_pulls[identity] = replace(now, updated=issue.updated, until=until)
        else:
            self._state.open_pulls.pop(identity, None)

    def _store(
        self, issue: Issue, identity: str, said: list[Comment], pull: PullFacts | None
    ) -> Steps[None]:
        state = self._state
        if issue.comments != 0:
            path = f"/repos/{issue.repository}/issues/{issue.number}/comments"
            said = said + (yield from self._api.every(path, list[Comment], GONE))
        record, masked = to_record(issue, identity, state.login, said, pull), self._api.masked
        yield replace(record, subject=masked(record.subject), body=masked(record.body))
        if state.has_synced and issue.repository not in state.repositories:
            state.newcomers.append(issue.repository)
        state.repositories.add(issue.repository)


def _version(detail: Reply) -> str:
    """The whole reply will not do: it changes with every star that the repository gains."""
    fields = decode(detail, dict[str, object])
    return " ".join(str(fields.get(name)) for name in ("updated_at", "state", "draft", "html_url"))


def _check(pull: OpenPull) -> str | None:
    verdict = worst(pull.runs.value, pull.statuses.value)
    return None if verdict == UNREADABLE else verdict


def _shown(pull: OpenPull) -> tuple[str | None, ...]:
    return pull.version, pull.head, pull.mergeable, _check(pull)
