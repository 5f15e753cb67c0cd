"""A member's commands: joining, choosing what to share, and leaving."""

import os
import platform
import secrets
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace

from aggregator.config import is_full_path
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.history.context import RequestContext
from aggregator.notes.note import SOURCE as NOTES
from aggregator.replies.team import Leaving, Outgoing, ShareInfo, TeamStatus
from aggregator.store.protocol import is_shared
from aggregator.store.remote.messages import Degraded, Share, ShareKind, Unreachable
from aggregator.store.rows import RecordRow, SessionRow
from aggregator.team import membership as team_file
from aggregator.team.api import Account, Refused
from aggregator.team.connection import Connection
from aggregator.team.link import Link
from aggregator.team.membership import Choice, Extra, Membership, server_address
from aggregator.team.projects import Projects
from aggregator.team.selection import Selection
from aggregator.util.projects import comparable

_SOURCE = "source:"
_ASK_THE_LEAD = (
    "Ask your team's lead for a new token, or for `aggregator team member remove --erase`."
)


class TeamCommands:
    """One request. `context` has this machine's rows alone."""

    def __init__(self, engine: Engine, context: RequestContext) -> None:
        self._team = engine.team
        self._file = engine.locations.team
        self._context = context

    def join(self, url: str, token: str, host: str | None, ca_file: str | None) -> TeamStatus:
        url, token, caller = server_address(url), token.strip(), self._context.caller
        if not (token and token.isascii() and token.isprintable() and " " not in token):
            raise UsageError(
                "That is not a token." if token else "No token was given.",
                "Give the one line that `aggregator team member add` printed, on standard input.",
            )
        ca_file = ca_file and os.path.join(caller.get("folder", ""), ca_file)
        with closing(Connection(url, token, ca_file)) as connection:
            account = connection.account()
        name = (host or platform.node().partition(".")[0] or "machine").strip()[:100]
        new = Membership(
            url, token, account.member, secrets.token_hex(8), name, caller.get("home", ""), ca_file
        )
        with self._team.changing:
            if link := self._team.link:
                new = _renewed(link.membership, new, account, host)
            self._team.close()
            try:
                team_file.save(self._file, new)
            finally:
                self._team.reopen()
        self._team.joined().learn_sessions()
        return self.status()

    def share(
        self, given: str, readers: list[str] | None, extras: list[Extra], dry_run: bool
    ) -> Leaving:
        link = self._team.joined()
        try:
            account = link.connection.account()
        except Unreachable as error:
            raise AggregatorError(
                f"Nothing was changed, and any earlier readers still apply. {error.reason}",
                error.remediation,
            ) from None
        me, members = account.member, account.members
        named = None if readers is None else {name.strip().lower() for name in readers} - {me}
        if unknown := sorted((named or set()).difference(members)):
            raise UsageError(
                f"The team has no member named {', '.join(unknown)[:200]}.",
                f"Its members are {', '.join(members)[:1000]}.",
            )
        # The originals hold everything, so nothing is gained by leaving it out of the search.
        every: list[Extra] = ["originals", "thinking", "tool-output"]
        choice = Choice(
            *self._named(given),
            readers=None if named is None else tuple(sorted(named)),
            extras=tuple(one for one in every if one in extras or "originals" in extras),
        )
        selection = Selection(choice, link.shares.shareable(link.membership))
        leaving = _leaving(selection, link.membership)
        _check_audience(selection, leaving)
        leaving["elsewhere"] = [
            _info(one)
            for one in _own_shares(account)
            if (one.sharing.kind, one.sharing.name) == (choice.kind, choice.name)
            and one.sharing.machine != link.machine
        ]
        if not dry_run:
            with link.changing() as save:
                others = _without(link.membership, choice.kind, choice.name)
                save(replace(link.membership, choices=(*others, choice)))
                link.compare()
        return leaving

    def unshare(self, given: str) -> list[ShareInfo]:
        """From all of the person's machines, since the one that shared it may be lost."""
        link = self._team.joined()
        with link.changing() as save:
            choices = [(one.kind, one.name) for one in link.membership.choices]
            try:
                own = _own_shares(link.connection.account())
            except Unreachable as error:
                name = self._shared_name(given, choices)
                save(replace(link.membership, choices=_without(link.membership, *name)))
                raise _not_yet("Nothing more of it will leave", error) from None
            names = [(one.sharing.kind, one.sharing.name) for one in own]
            name = self._shared_name(given, [*choices, *names])
            save(replace(link.membership, choices=_without(link.membership, *name)))
            gone = [share for share, its in zip(own, names, strict=True) if its == name]
            for share in gone:
                link.connection.withdraw(share.number)
        return list(map(_info, gone))

    def sync(self, again: bool) -> TeamStatus:
        link = self._team.joined()
        with link.changing():
            link.shares.starts_over |= again
        link.catch_up()
        link.learn_sessions()
        return self.status()

    def status(self) -> TeamStatus:
        link = self._team.joined()
        membership, problem = link.membership, link.problem
        account = Account(membership.member, [], [])
        shareable = link.shares.shareable(membership)
        selections = [Selection(choice, shareable) for choice in membership.choices]
        current = set()
        try:
            account = link.connection.account()
            current = {one.choice for one in selections if link.shares.is_up_to_date(one)}
        except AggregatorError as error:
            problem = error
        status = TeamStatus(
            ok=True,
            url=membership.url,
            member=membership.member,
            host=membership.host,
            members=account.members,
            shares=[
                Outgoing(**_leaving(one, membership), is_up_to_date=one.choice in current)
                for one in selections
            ],
            readable=[_info(one) for one in account.shares if one.sharing.machine != link.machine],
        )
        if problem and (len(current) < len(selections) or not account.members):
            status["problem"] = str(problem)
        return status

    def leave(self, keep: bool) -> list[ShareInfo]:
        """Returns what it has withdrawn."""
        gone: list[Share] = []
        with self._team.changing:
            if not (keep or self._team.problem):
                link = self._team.joined()
                with link.changing() as save:
                    gone = _withdraw_all(link)
                    save(replace(link.membership, choices=()))
            elif not self._team.problem:
                self._team.joined()
            self._team.close()
            self._file.unlink(missing_ok=True)
            self._team.reopen()
        return list(map(_info, gone))

    def _named(self, given: str) -> tuple[ShareKind, str]:
        context, given = self._context, given.strip()
        source = given.removeprefix(_SOURCE).lower()
        if given and not given.startswith(_SOURCE):
            if names := Projects(context.catalog).named(given, context.caller):
                chosen = (one.name for one in self._team.joined().membership.choices)
                return "project", next(filter(names.__contains__, chosen), names[0])
            if source not in context.snapshot.sources and (record := context.record(given)):
                if record.source != NOTES:
                    raise UsageError(
                        f"Only a note can be shared on its own, and this is from {record.source}.",
                        f"Your own machines can have them all: share {record.source} --only-me.",
                    )
                return "note", record.stable_id
        if source in context.snapshot.sources:
            return "source", source
        known = sorted(Projects(context.catalog).every_name, key=is_full_path)
        raise UsageError(
            f"No project, note or source is named '{given[:100]}'.",
            f"Give a project's folder or name, such as {', '.join(known[:8]) or '.'}",
        )

    def _shared_name(
        self, given: str, shared: list[tuple[ShareKind, str]]
    ) -> tuple[ShareKind, str]:
        """It need no longer be on this machine."""
        with suppress(UsageError):
            if (name := self._named(given)) in shared:
                return name
        ending = f"/{comparable(given.strip().removeprefix(_SOURCE)).lstrip('/')}"
        found = sorted({one for one in shared if f"/{comparable(one[1])}".endswith(ending)})
        if len(found) == 1:
            return found[0]
        names = ", ".join(sorted({name for _, name in found or shared})) or "nothing"
        raise UsageError(
            f"{'Several shares are' if found else 'No share of yours is'} named '{given[:100]}'.",
            f"You share {names}.",
        )


def _renewed(old: Membership, new: Membership, account: Account, host: str | None) -> Membership:
    """With another token or address. What was chosen for one team never flows to another."""
    numbers = {share.number for share in _own_shares(account)}
    is_same = old.member == new.member and (
        old.url == new.url or any(one.number in numbers for one in old.choices)
    )
    if is_same:
        return replace(new, machine=old.machine, choices=old.choices, host=host or old.host)
    if old.choices:
        raise UsageError(
            f"This machine shares history as {old.member} at {old.url}.",
            "Run `aggregator team leave` first.",
        )
    return new


def _check_audience(selection: Selection, leaving: Leaving) -> None:
    choice = selection.choice
    if choice.is_only_mine:
        return
    if choice.kind == "source":
        raise UsageError(
            f"The source {choice.name} as a whole is personal, so it goes to no one else.",
            "Add --only-me, for your own machines. For others, share a project, or one note.",
        )
    folders = selection.shareable.private_folders
    has_nothing = not (selection.sessions or selection.records)
    is_closed = folders.cover(choice.name, *leaving["folders"], repository=choice.name)
    if has_nothing and (is_closed or leaving["kept_back"] or choice.kind == "note"):
        raise UsageError(
            f"{choice.name} is private, so it goes to no one else.",
            "Add --only-me, for your own machines, or take it out of `private` in config.toml.",
        )


def _leaving(selection: Selection, membership: Membership) -> Leaving:
    choice, sessions = selection.choice, selection.sessions.values()
    whole = Selection(replace(choice, readers=()), selection.shareable).sessions.values()
    tops = sum(not row.parent_id for row in sessions)
    return Leaving(
        kind=choice.kind,
        name=choice.name,
        owner=membership.member,
        host=membership.host,
        readers=None if choice.readers is None else list(choice.readers),
        extras=list(choice.extras),
        folders=sorted({row.project for row in whole if row.project and choice.kind == "project"}),
        sessions=tops,
        subagents=len(sessions) - tops,
        records=len(selection.records),
        kept_back=sum(not row.parent_id for row in whole) - tops,
    )


def _withdraw_all(link: Link) -> list[Share]:
    try:
        own = _own_shares(link.connection.account())
    except Unreachable as error:
        remedy = _ASK_THE_LEAD if isinstance(error, Refused) else "Try again later."
        raise AggregatorError(
            f"Whatever this machine shared cannot be taken back. {error.reason}",
            f"{remedy} Or add --keep, to leave with it still on the server.",
        ) from None
    gone = [share for share in own if share.sharing.machine == link.machine]
    for share in gone:
        link.connection.withdraw(share.number)
    return gone


def _own_shares(account: Account) -> list[Share]:
    return [share for share in account.shares if share.owner == account.member]


def _without(membership: Membership, kind: ShareKind, name: str) -> tuple[Choice, ...]:
    return tuple(one for one in membership.choices if (one.kind, one.name) != (kind, name))


def _info(share: Share) -> ShareInfo:
    sharing = share.sharing
    return ShareInfo(
        kind=sharing.kind,
        name=sharing.name,
        owner=share.owner,
        host=sharing.host,
        readers=None if sharing.readers is None else list(sharing.readers),
        extras=list(sharing.extras),
    )


def _not_yet(done: str, error: AggregatorError) -> AggregatorError:
    later = "It is erased there as soon as the server answers, or by `aggregator team sync`."
    return AggregatorError(
        f"{done}, but the team's server still has it. {error.reason}",
        _ASK_THE_LEAD if isinstance(error, Refused) else later,
    )


def erase_on_server(engine: Engine, done: str) -> None:
    """After `forget` or `purge`."""
    if (link := engine.team.link) and link.membership.choices:
        try:
            link.catch_up(patience=3)
        except AggregatorError as error:
            raise _not_yet(f"It is {done} here", error) from None


def check_other_machines(mine: Callable[[], RequestContext], forgotten: list[str]) -> None:
    """After `forget`: a copy that another of the person's machines has shared is still found."""
    try:
        context = mine()
        copies = {id: row for id in forgotten if (row := _row_named(context, id))}
    except Degraded as error:
        raise AggregatorError(
            f"It is forgotten here. Your other machines may have shared a copy. {error.reason}",
            "Search for its id once the server answers.",
        ) from None
    for id, row in copies.items():
        host = row.hosts[0] if isinstance(row, SessionRow) else row.host
        raise AggregatorError(
            f"{id} is forgotten here, but the team's server has a copy that {host} shared.",
            f"Forget it on {host} too, or take that share back with `aggregator team unshare`.",
        )


def _row_named(context: RequestContext, id: str) -> SessionRow | RecordRow | None:
    found = context.identities.observation(id)
    row = context.record(id) or (found[0] if found else context.identities.session(id))
    return row if row and is_shared(row.id) and context.snapshot.is_mine(row.id) else None
