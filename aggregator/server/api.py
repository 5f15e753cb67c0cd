"""The API that members' machines use: their shares, pushes into them, and batches of asks."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aggregator.errors import UsageError
from aggregator.server.memory import Backend
from aggregator.service.app import json_response
from aggregator.store.opensearch.directory import Admission
from aggregator.store.opensearch.erasure import plan_erasure
from aggregator.store.opensearch.indices import WITH_TEXT
from aggregator.store.opensearch.reader import ClusterReader
from aggregator.store.opensearch.writer import Writer, original_part
from aggregator.store.remote.messages import Batch, Reply, Share, Sharing
from aggregator.store.remote.pushing import Holdings, Part, Progress, Push
from aggregator.team import api

_T = TypeVar("_T")
_MAX_SHARING_BYTES = 100_000


def routes(backend: Backend) -> list[Route]:
    def route(method: str, path: str, call: Callable[..., object]) -> Route:
        def answer(request: Request, body: bytes) -> Response:
            calls = _Calls(backend, request["admission"], body)
            return json_response(call(calls, **request.path_params))

        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(answer, request, await request.body())

        return Route(api.PATH + path, endpoint, methods=[method])

    return [
        route("GET", "/account", _Calls.account),
        route("POST", "/shares", _Calls.add_share),
        route("GET", "/shares/{number:int}", _Calls.holdings),
        route("PUT", "/shares/{number:int}", _Calls.change_share),
        route("DELETE", "/shares/{number:int}", _Calls.withdraw),
        route("POST", "/shares/{number:int}/pushes", _Calls.push),
        route("POST", "/refresh", _Calls.refresh),
        route("GET", "/originals/{session:int}/{number:int}", _Calls.part),
        route("POST", "/read", _Calls.read),
    ]


class _Calls:
    """One request's. The member is always the token's, and never named in a body."""

    def __init__(self, backend: Backend, admission: Admission, body: bytes) -> None:
        self._cluster, self._directory = backend.cluster, backend.directory
        self._admission = admission
        self._body = body

    def account(self) -> api.Account:
        grant = self._admission.checked()
        return api.Account(grant.member, self._directory.members(), grant.shares)

    def add_share(self) -> Share:
        return self._directory.add_share(self._admission.checked().member, self._sharing())

    def change_share(self, number: int) -> Share:
        share, sharing = self._own(number), self._sharing()
        self._directory.change_share(share, sharing)
        return Share(number, share.owner, sharing)

    def withdraw(self, number: int) -> dict[str, Any]:
        self._directory.withdraw(self._own(number))
        return {"ok": True}

    def holdings(self, number: int) -> Holdings:
        return Writer(self._cluster, self._own(number)).holdings()

    def push(self, number: int) -> Progress:
        writer = Writer(self._cluster, self._own(number))
        try:
            return writer.push(self._given(Push))
        finally:
            if self._was_withdrawn(number):  # meanwhile, and perhaps erased before these rows came
                plan_erasure(self._cluster, number)

    def refresh(self) -> dict[str, Any]:
        self._admission.checked()
        self._cluster.refresh(*WITH_TEXT)
        return {"ok": True}

    def part(self, session: int, number: int) -> Part:
        shares = self._admission.checked().shares
        if not (found := original_part(self._cluster, shares, session, number)):
            raise UsageError(
                "That session's originals have not been shared.",
                "Its owner can share them with `aggregator team share PROJECT --originals`.",
            )
        return found

    def read(self) -> Reply:
        return ClusterReader(self._cluster, self._admission).read(self._given(Batch))

    def _own(self, number: int) -> Share:
        """Another's share and one that never was get the same answer."""
        grant = self._admission.checked()
        for share in grant.shares:
            if (share.number, share.owner) == (number, grant.member):
                return share
        if self._was_withdrawn(number):
            raise api.Withdrawn("That share has been withdrawn.", "Share it again, if you want to.")
        raise UsageError("You have no such share.", "`aggregator team status` lists yours.")

    def _was_withdrawn(self, number: int) -> bool:
        return self._directory.withdrawn_by(number) == self._admission.grant.member

    def _sharing(self) -> Sharing:
        if len(self._body) > _MAX_SHARING_BYTES:
            raise UsageError(
                f"A share's description is over the limit of {_MAX_SHARING_BYTES:,} bytes.",
                "Name fewer readers.",
            )
        return self._given(Sharing)

    def _given(self, kind: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self._body, type=kind)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise UsageError(
                f"The request is not as this server expects it: {str(error)[:200]}.",
                "Run the same version of aggregator as the server.",
            ) from None
