"""Asking GitHub: its rate limits, its refusals and its pages."""

import time
from collections.abc import Generator
from contextlib import suppress
from typing import Self, TypeVar
from urllib.parse import urlsplit

import msgspec

from aggregator.adapter import AggregatorError, Problem, Record
from aggregator.adapter.http import Http, RateLimited, Reply, Unavailable

from .payloads import Quotas
from .state import Pause, Validators

T = TypeVar("T")
Steps = Generator[Record | Problem | None, None, T]
"""Work that gives a result. It yields None before each wait: the moment for a sign of life."""

GONE = (404, 410)
NOT_OFFERED = (*GONE, 403, 422)
"""A token may lack the permission for commits, and a commit may have been collected."""

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_SEARCH_WINDOW_SECONDS = 65
_MAX_DOUBLINGS = 6
_MAX_PAGES = 300
_SHORTEST_TOKEN = 8
"""A shorter one is a stand-in, and may be any word."""


class Refused(AggregatorError):
    """One thing may not be read. Others still may."""

    def __init__(self, status: int, what: str, message: str) -> None:
        super().__init__(
            f"GitHub refused {what} with HTTP {status}: {message}.",
            "Check api_url and repos in config.toml, and that the token may read the repository"
            " and is authorised for its single sign-on.",
        )
        self.status = status


class BadToken(AggregatorError):
    def __init__(self) -> None:
        super().__init__(
            "GitHub rejected the token (HTTP 401): it is wrong, revoked or expired.",
            "Put a new one in GH_TOKEN or run `gh auth login`, then run `aggregator ingest`.",
        )


class Api:
    """A client for GitHub's REST API that keeps within its rate limits."""

    def __init__(self, base: str, token: str, pause: Pause) -> None:
        self._base = base
        self._token = token
        self._pause = pause
        self._server = f"GitHub at {urlsplit(base).netloc}"
        self._http = Http(self._server, token=(base, token), headers=_HEADERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def masked(self, text: str) -> str:
        """Not every token has a form by which it would be known as a secret."""
        is_secret = len(self._token) >= _SHORTEST_TOKEN
        return text.replace(self._token, "[REDACTED:github-token]") if is_secret else text

    def respect_pause(self) -> Steps[None]:
        """Raise while a rate limit lasts. A new token ends a primary one, and asking is free."""
        pause = self._pause
        if time.time() >= pause.until:
            return
        if pause.resource:
            reply = yield from self.get("/rate_limit", absent=GONE)
            quota = reply and decode(reply, Quotas).resources.get(pause.resource)
            if not quota or quota.remaining:
                pause.until = 0
                return
        raise RateLimited(self._server, pause.until)

    def get(
        self, path: str, validators: Validators | None = None, absent: tuple[int, ...] = ()
    ) -> Steps[Reply | None]:
        """None for a status in `absent`. `path` may be a whole address that GitHub gave."""
        url = self._base + path if path.startswith("/") else path
        reply = yield from self._within_limits(url, validators)
        if reply.status in absent:
            return None
        if reply.status == 401:
            raise BadToken
        if reply.status >= 400:
            message = self._http.without_token(_message(reply))[:200].rstrip(".")
            raise Refused(reply.status, urlsplit(url).path, message)
        return reply

    def pages(
        self, path: str, validators: Validators | None = None, absent: tuple[int, ...] = GONE
    ) -> Steps[list[Reply]]:
        reply = yield from self.get(f"{path}?per_page=100", validators, absent)
        replies = []
        while reply:
            replies.append(reply)
            if reply.is_unchanged or not reply.next_page:
                break
            if len(replies) == _MAX_PAGES:
                yield Problem(f"{path} was read only up to the limit of {_MAX_PAGES} pages.")
                break
            reply = yield from self.get(reply.next_page)
        return replies

    def every(self, path: str, shape: type[list[T]], absent: tuple[int, ...]) -> Steps[list[T]]:
        replies = yield from self.pages(path, absent=absent)
        return [one for reply in replies for one in decode(reply, shape)]

    def _within_limits(self, url: str, validators: Validators | None) -> Steps[Reply]:
        try:
            return (yield from self._ask(url, validators))
        except RateLimited as limit:
            # Any large sync spends the searches of one minute, which is no fault to report.
            if self._pause.resource != "search":
                raise
            if limit.until > time.time() + _SEARCH_WINDOW_SECONDS:
                raise
        while time.time() < self._pause.until:
            yield None
            time.sleep(1)
        return (yield from self._ask(url, validators))

    def _ask(self, url: str, validators: Validators | None) -> Steps[Reply]:
        yield None
        pause = self._pause
        try:
            reply = self._http.get(url, validators)
        except RateLimited as limit:
            headers = limit.reply.headers if limit.reply else {}
            pause.until, pause.resource = limit.until, None
            if "retry-after" in headers:
                raise
            if headers.get("x-ratelimit-remaining") == "0":
                pause.resource = headers.get("x-ratelimit-resource", "core")
                raise
        else:
            if reply.status != 403 or "secondary rate limit" not in _message(reply).lower():
                return reply
        pause.until = time.time() + 60 * 2 ** min(pause.strikes, _MAX_DOUBLINGS)
        pause.resource, pause.strikes = None, pause.strikes + 1
        raise RateLimited(self._server, pause.until)


def decode(reply: Reply, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(reply.content, type=shape)
    except (ValueError, RecursionError):
        raise Unavailable(
            f"The reply to {urlsplit(reply.url).path} is not what GitHub's API sends.",
            "Check api_url in config.toml (an Enterprise Server's ends in /api/v3), and that no"
            " sign-in page of the network is in the way.",
        ) from None


def _message(reply: Reply) -> str:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return str(msgspec.json.decode(reply.content)["message"])
    return "no reason given"
