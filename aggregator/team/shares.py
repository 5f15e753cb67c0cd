"""Bringing the server's shares in line with this machine's choices, one step at a time."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from aggregator.errors import UsageError
from aggregator.ingest.sync import Sync
from aggregator.search.forms import latin_languages_in
from aggregator.store.local.store import Store
from aggregator.store.query import any_of, any_term, in_sessions
from aggregator.store.remote.messages import Share, Sharing
from aggregator.store.remote.pushing import Holdings, Outdated, Part, Push
from aggregator.team import originals
from aggregator.team.api import Withdrawn
from aggregator.team.changes import Marks, next_push
from aggregator.team.connection import Connection
from aggregator.team.membership import Choice, Membership
from aggregator.team.screening import described
from aggregator.team.selection import Selection, Shareable
from aggregator.util import clock

_QUIET = 60 * clock.SECOND  # after which a session's originals go, whole


@dataclass
class _Flow:
    """One share, as far as this machine knows what the server has of it."""

    share: Share
    held: Holdings
    parts: list[Part] = field(default_factory=list)
    """What is left of one session's originals."""


class Shares:
    """This machine's. After any failure it forgets what the server has, and asks again."""

    def __init__(self, store: Store, sync: Sync, connection: Connection) -> None:
        self._store = store
        self._sync = sync
        self._connection = connection
        self._flows: dict[int, _Flow] | None = None
        self.starts_over = False
        """Set, it has every row pushed again."""

    def machine(self, membership: Membership) -> str:
        """A new archive numbers its rows anew, and so is another machine."""
        return f"{membership.machine} {self._store.archive.fact('identity')}"

    def shareable(self, membership: Membership) -> Shareable:
        return Shareable(self._store, self._sync.private, membership.home)

    def forget_server(self) -> None:
        self._flows = None

    def is_up_to_date(self, selection: Selection) -> bool:
        if not (number := selection.choice.number):
            return False
        held, marks = self._connection.holdings(number), self._marks(selection.choice)
        return next_push(selection, held, marks) is None

    def step(self, membership: Membership, save: Callable[[Membership], None], hurry: bool) -> bool:
        """One push for each share that is behind. False if none was."""
        try:
            if self._flows is None:
                membership = self.compare(membership, save)
            if failure := self._sync.await_rules():
                raise failure  # the configuration may have been meant to keep something back
            shareable, flows = self.shareable(membership), self._flows or {}
            if self._store.index.is_rebuilding:
                return False
            steps = [
                self._advance(
                    flows[choice.number or 0], Selection(choice, shareable), membership, hurry
                )
                for choice in membership.choices
            ]
            return any(steps)
        except BaseException:
            self.forget_server()
            raise

    def compare(self, membership: Membership, save: Callable[[Membership], None]) -> Membership:
        """Withdraw the shares that are chosen no more, and make those that are missing."""
        account, machine = self._connection.account(), self.machine(membership)
        own = [one for one in account.shares if one.owner == account.member]
        here = {_key(one.sharing): one for one in own if one.sharing.machine == machine}
        for one in own:
            is_chosen = any(here.get(_key(choice)) is one for choice in membership.choices)
            if one.sharing.machine == machine and not is_chosen:
                self._connection.withdraw(one.number)
        flows, choices = {}, []
        for choice in membership.choices:
            share = here.get(_key(choice))
            if not share and choice.number and self._is_withdrawn(choice.number):
                continue
            sharing = Sharing(
                kind=choice.kind,
                name=choice.name,
                machine=machine,
                host=membership.host,
                readers=choice.readers,
                extras=choice.extras,
            )
            share = share or self._connection.add_share(sharing)
            if share.sharing.readers != choice.readers:
                changed = replace(share.sharing, readers=choice.readers)
                share = self._connection.change_share(share.number, changed)
            held = self._connection.holdings(share.number)
            if held.progress.highest > self._store.archive.seq:  # its ids will be given out again
                lost, share = share, self._connection.add_share(sharing)
                self._connection.withdraw(lost.number)
                held = self._connection.holdings(share.number)
            if self.starts_over:
                held.progress.cursor, held.ids = 0, dict.fromkeys(held.ids, "")
            flows[share.number] = _Flow(share, held)
            choices.append(replace(choice, number=share.number))
        if tuple(choices) != membership.choices:
            save(membership := replace(membership, choices=tuple(choices)))
        self._flows, self.starts_over = flows, False
        return membership

    def _is_withdrawn(self, number: int) -> bool:
        """Else the cluster has lost it, as one does that is restored from an older snapshot."""
        try:
            self._connection.holdings(number)
        except Withdrawn:
            return True
        except UsageError:
            pass
        return False

    def _advance(
        self, flow: _Flow, selection: Selection, membership: Membership, hurry: bool
    ) -> bool:
        marks = self._marks(selection.choice)
        push = next_push(selection, flow.held, marks)
        if push or flow.share.sharing.is_private != selection.is_private:
            self._describe(flow, selection, membership)
        if not push and "originals" in selection.choice.extras:
            push = self._next_part(flow, selection, marks, hurry)
        if push:
            self._send(flow, push)
        return push is not None

    def _marks(self, choice: Choice) -> Marks:
        policy = _checksum(None if choice.is_only_mine else self._sync.private)
        removed = len(self._store.forgotten), self._sync.rules_in_force, policy
        return Marks(policy, _checksum(removed))

    def _describe(self, flow: _Flow, selection: Selection, membership: Membership) -> None:
        rows = any_of([in_sessions(selection.sessions), any_term("id", selection.records)])
        sharing = replace(
            flow.share.sharing,
            host=membership.host,
            is_private=selection.is_private,
            sources=tuple(map(described, selection.sources)),
            languages=tuple(one.name for one in latin_languages_in(selection.snapshot, rows)),
        )
        if sharing != flow.share.sharing:
            flow.share = self._connection.change_share(flow.share.number, sharing)

    def _next_part(
        self, flow: _Flow, selection: Selection, marks: Marks, hurry: bool
    ) -> Push | None:
        due = originals.marks_of(selection, marks.policy + self._sync.rules_in_force)
        if flow.parts and due.get(flow.parts[0].session) != flow.parts[0].mark and hurry:
            flow.parts = []
        for one, mark in due.items():
            row = selection.sessions[one]
            is_quiet = hurry or (row.last_ts or 0) < clock.now() - _QUIET
            if not flow.parts and is_quiet and flow.held.ids.get(one, mark) != mark:
                flow.parts = originals.parts_of(selection, row, mark, self._sync.masker)
        if not flow.parts:
            return None
        progress = flow.held.progress
        place = progress.version + 1, progress.cursor, progress.cursor
        return Push(*place, *marks, part=flow.parts.pop(0))

    def _send(self, flow: _Flow, push: Push) -> None:
        progress = self._connection.push(flow.share.number, push)
        if (progress.version, progress.cursor) != (push.version, push.until):
            raise Outdated("The server did not confirm a push.", "Try again.")
        ids = flow.held.ids
        flow.held.progress = progress
        for one in push.erase:
            del ids[one]
        for one in (*(row.id for row in push.sessions), *(row.id for row in push.records)):
            ids.setdefault(one, "")
        if push.part and not flow.parts:
            ids[push.part.session] = push.part.mark
        if push.erase:
            flow.parts = []


def _key(one: Choice | Sharing) -> tuple[str, str, tuple[str, ...]]:
    """With other extras it is another share, since what the old one has must go."""
    return one.kind, one.name, one.extras


def _checksum(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"
