"""The members and their shares, and what each member may read."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import msgspec
from opensearchpy import ConflictError, NotFoundError

from aggregator.errors import AggregatorError, UsageError
from aggregator.store.opensearch import dsl
from aggregator.store.opensearch.cluster import Cluster, Json, complete
from aggregator.store.opensearch.erasure import plan_erasure
from aggregator.store.opensearch.indices import DIRECTORY
from aggregator.store.protocol import EVERYONE, LOCAL_IDS, ME
from aggregator.store.remote.messages import Share, Sharing, Unreachable

TOKEN_START = "aggt_"
MAX_SHARES = 1_000
"""Of one member."""

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")
_EVERY_MEMBER = "*"
_SHARE_NUMBERS = 2**63 // LOCAL_IDS - 2
_GRANTS_REMEMBERED = 10_000


class Unknown(Unreachable):
    """The token is no member's."""


class Grant(NamedTuple):
    """A member, with the shares that they may read."""

    member: str
    shares: list[Share]
    stamp: int
    """The sum of those documents' random stamps, which any change to them changes."""


class Directory:
    """Every change is visible on every server when its method returns."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._index = cluster.alias(DIRECTORY)
        self.grants: dict[str, Grant] = {}
        """By the hash of a token. One is used only in a round trip that also checks it."""

    def add_member(self, name: str) -> str:
        """Returns the token, which is stored only as its hash."""
        if not _NAME.fullmatch(name) or name in (ME, EVERYONE):
            raise UsageError(
                f"'{name[:60]}' cannot be a member's name.",
                f"Use up to 40 of a-z, 0-9, dot, - and _, and neither '{ME}' nor '{EVERYONE}'.",
            )
        token = TOKEN_START + secrets.token_urlsafe(32)
        if self._is_retired(name):
            raise UsageError(
                f"{name} was a member who was erased, and others may still share with that name.",
                "Choose another name.",
            )
        if not self._create(
            f"member {name}", {"kind": "member", "name": name, "token": _hash(token)}
        ):
            raise UsageError(
                f"{name} is a member already.",
                f"For a new token, run `aggregator team member remove {name}` first. What they"
                " have shared stays theirs.",
            )
        return token

    def remove_member(self, name: str) -> bool:
        """Whether there was one."""
        with suppress(NotFoundError), self.cluster.asking() as client:
            client.delete(index=self._index, id=f"member {name}", refresh="true")
            return True
        return False

    def retire(self, name: str) -> None:
        """Keep a name from being used again, since other members' shares may list it."""
        self._create(f"retired {name}", {"kind": "retired"})

    def _is_retired(self, name: str) -> bool:
        with self.cluster.asking() as client:
            return bool(client.exists(index=self._index, id=f"retired {name}"))

    def members(self) -> list[str]:
        return [one["name"] for one in self._documents(_of_kind("member"), "name")]

    def shares_of(self, owner: str) -> list[Share]:
        return self._shares({"term": {"owner": owner}})

    def add_share(self, owner: str, sharing: Sharing) -> Share:
        self._check_readers(sharing)
        if len(self.shares_of(owner)) >= MAX_SHARES:
            raise UsageError(
                f"You have {MAX_SHARES:,} shares, which is the limit.", "Unshare some first."
            )
        while True:
            share = Share(1 + secrets.randbelow(_SHARE_NUMBERS), owner, sharing)
            if self._create(f"share {share.number}", _document(share)):
                return share

    def change_share(self, share: Share, sharing: Sharing) -> None:
        if sharing.readers != share.sharing.readers:
            self._check_readers(sharing)
        changed = _stamped(_document(Share(share.number, share.owner, sharing)))
        with self.cluster.asking() as client:
            found = client.get(index=self._index, id=f"share {share.number}")
            if found["_source"]["kind"] == "share":  # or it has just been withdrawn
                same = {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]}
                with suppress(ConflictError):
                    client.index(
                        index=self._index, id=found["_id"], body=changed, refresh="true", **same
                    )

    def withdraw(self, share: Share) -> None:
        """Hide its rows from everyone. Its document stays, so that its number is not used again."""
        plan_erasure(self.cluster, share.number)
        body = {"kind": "withdrawn", "by": share.owner}
        with self.cluster.asking() as client:
            client.index(index=self._index, id=f"share {share.number}", body=body, refresh="true")

    def withdrawn_by(self, number: int) -> str | None:
        with self.cluster.asking() as client:
            found = client.get(index=self._index, id=f"share {number}", ignore=404)
        return found.get("_source", {}).get("by")  # type: ignore[no-any-return]

    def grant_of(self, token_hash: str) -> Grant:
        members = list(self._documents({"term": {"token": token_hash}}, "name"))
        if not members:
            self.grants.pop(token_hash, None)
            raise Unknown(
                "The team's server does not know this token: it is mistyped, or has been revoked.",
                "Ask your team's lead for a new one, and run `aggregator team join` with it.",
            )
        documents = list(self._documents(readable_by(name := members[0]["name"]), "number"))
        stamp = sum(one["stamp"] for one in (members[0], *documents))
        if len(self.grants) > _GRANTS_REMEMBERED:
            self.grants.clear()
        grant = self.grants[token_hash] = Grant(name, list(map(_share, documents)), stamp)
        return grant

    def _shares(self, query: Json) -> list[Share]:
        return list(map(_share, self._documents(query, "number")))

    def _documents(self, query: Json, sort: str) -> Iterator[Json]:
        return (hit["_source"] for hit in self.cluster.each_hit(DIRECTORY, {"query": query}, sort))

    def _check_readers(self, sharing: Sharing) -> None:
        if sharing.readers:
            named = dsl.all_of([_of_kind("member"), {"terms": {"name": sharing.readers}}])
            known = {one["name"] for one in self._documents(named, "name")}
            if unknown := sorted(set(sharing.readers) - known):
                raise UsageError(
                    f"The team has no member named {', '.join(unknown)[:200]}.",
                    "`aggregator team status` lists the members.",
                )

    def _create(self, id: str, document: Json) -> bool:
        """False if the id is taken."""
        with suppress(ConflictError), self.cluster.asking() as client:
            client.create(index=self._index, id=id, body=_stamped(document), refresh="true")
            return True
        return False


class Admission:
    """One request's token. Its grant may come from memory, and has then to be checked."""

    def __init__(self, directory: Directory, token: str, known: Grant | None = None) -> None:
        self._directory = directory
        self._hash = _hash(token)
        self.refusal: AggregatorError | None = None
        """Set if the token turns out to have been revoked."""
        self.is_checked = False
        if known:
            self.grant = known
        else:
            self.renew()

    @classmethod
    def remembered(cls, directory: Directory, token: str) -> "Admission | None":
        """Without asking the cluster, for a token that this server has seen."""
        known = directory.grants.get(_hash(token))
        return cls(directory, token, known) if known else None

    def renew(self) -> None:
        try:
            self.grant, self.is_checked = self._directory.grant_of(self._hash), True
        except Unknown as refusal:
            self.refusal = refusal
            raise

    def check(self) -> tuple[str, Json]:
        """A request whose response `holds` reads."""
        query = dsl.any_of([{"term": {"token": self._hash}}, readable_by(self.grant.member)])
        return DIRECTORY, {"size": 0, "query": query, "aggs": {"sum": {"sum": {"field": "stamp"}}}}

    def holds(self, response: Json) -> bool:
        stamp: float = complete(response)["aggregations"]["sum"]["value"]
        self.is_checked = stamp == self.grant.stamp
        return self.is_checked

    def checked(self) -> Grant:
        if self.refusal:
            raise self.refusal
        if not (self.is_checked or self.holds(self._directory.cluster.search(*self.check()))):
            self.renew()
        return self.grant


def readable_by(member: str) -> Json:
    return {"terms": {"readers": [member, _EVERY_MEMBER]}}


def _of_kind(kind: str) -> Json:
    return {"term": {"kind": kind}}


def _document(share: Share) -> Json:
    readers = share.sharing.readers
    return {
        "kind": "share",
        "number": share.number,
        "owner": share.owner,
        "readers": [_EVERY_MEMBER] if readers is None else [share.owner, *readers],
        "sharing": msgspec.json.encode(share.sharing).decode(),
    }


def _share(document: Json) -> Share:
    sharing = msgspec.json.decode(document["sharing"], type=Sharing)
    return Share(document["number"], document["owner"], sharing)


def _stamped(document: Json) -> Json:
    return document | {"stamp": 1 + secrets.randbelow(2**36)}


def _hash(token: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return sha256(token.encode(errors="replace")).hexdigest()
