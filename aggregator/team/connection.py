"""The client of a team server's API."""

import ssl
from contextlib import suppress
from typing import Any, TypeVar

import httpx
import msgspec

import aggregator
from aggregator.adapter.http import BAD_PROXY
from aggregator.errors import AggregatorError, UsageError
from aggregator.store.remote.messages import Batch, Reply, Share, Sharing, Unreachable
from aggregator.store.remote.pushing import Busy, Holdings, Part, Progress, Push
from aggregator.team import api
from aggregator.team.membership import is_loopback, server_address

_SECONDS = httpx.Timeout(90, connect=10)
_READ_SECONDS = 20
_LONGEST_PAUSE = 300
_FAILURES = {status: kind for kind, status in api.STATUSES.items()} | {413: UsageError}

_T = TypeVar("_T")


class Connection:
    """Any thread may use it. It follows no redirect, which could lead the token elsewhere."""

    def __init__(self, url: str, token: str, ca_file: str | None) -> None:
        self._url = server_address(url)
        agent = f"aggregator/{aggregator.__version__}"
        try:
            self._client = httpx.Client(
                base_url=self._url + api.PATH,
                headers={"Authorization": f"Bearer {token}", "User-Agent": agent},
                verify=ssl.create_default_context(cafile=ca_file) if ca_file else True,
                trust_env=not is_loopback(url),
                timeout=_SECONDS,
            )
        except OSError as error:
            raise UsageError(
                f"The certificate in {ca_file} cannot be read: {error.strerror}.",
                "Run `aggregator team join` with a PEM file in --ca-file.",
            ) from None
        except (ValueError, httpx.InvalidURL):
            raise BAD_PROXY from None

    def close(self) -> None:
        self._client.close()

    def account(self) -> api.Account:
        return self._call("GET", "/account", None, api.Account)

    def add_share(self, sharing: Sharing) -> Share:
        return self._call("POST", "/shares", sharing, Share)

    def change_share(self, number: int, sharing: Sharing) -> Share:
        return self._call("PUT", f"/shares/{number}", sharing, Share)

    def withdraw(self, number: int) -> None:
        with suppress(api.Withdrawn):
            self._call("DELETE", f"/shares/{number}", None, dict)

    def holdings(self, number: int) -> Holdings:
        return self._call("GET", f"/shares/{number}", None, Holdings)

    def push(self, number: int, push: Push) -> Progress:
        return self._call("POST", f"/shares/{number}/pushes", push, Progress)

    def refresh(self) -> None:
        """Make all that has been pushed searchable now."""
        self._call("POST", "/refresh", None, dict)

    def part(self, session: int, number: int) -> Part:
        return self._call("GET", f"/originals/{session}/{number}", None, Part)

    def read(self, batch: Batch) -> Reply:
        return self._call("POST", "/read", batch, Reply, timeout=_READ_SECONDS)

    def _call(self, method: str, path: str, body: object, kind: type[_T], **options: Any) -> _T:
        content = None if body is None else msgspec.json.encode(body)
        try:
            response = self._client.request(method, path, content=content, **options)
            if response.status_code != 200:
                raise self._failure(response)
            return msgspec.json.decode(response.content, type=kind)
        except (httpx.HTTPError, RuntimeError) as error:  # the second once it has been closed
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise api.Refused(
                    f"The certificate of the team's server at {self._url} is not trusted.",
                    "Run `aggregator team join` with its authority's certificate in --ca-file.",
                ) from None
            raise self._unreachable("does not answer") from None
        except msgspec.DecodeError:
            raise self._unreachable("does not answer as aggregator's does") from None

    def _failure(self, response: httpx.Response) -> AggregatorError:
        """A proxy in between may have answered, in any form."""
        status, kind = response.status_code, _FAILURES.get(response.status_code, Unreachable)
        try:
            said = msgspec.json.decode(response.content, type=_Said)
            failure = kind(said.reason[:500], said.remediation[:500])
        except msgspec.DecodeError:
            failure = self._unreachable(f"answers with HTTP status {status}")
        if status == 429:
            pause = response.headers.get("Retry-After", "")
            seconds = min(int(pause), _LONGEST_PAUSE) if pause.isdecimal() else 1
            return Busy(failure.reason, failure.remediation, seconds)
        return failure

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable(
            f"The team's server at {self._url} {why}.", "Check the address and your network."
        )


class _Said(msgspec.Struct):
    reason: str
    remediation: str
