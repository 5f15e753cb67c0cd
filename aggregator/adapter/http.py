"""HTTP for sources on a network: only GET, bounded in time and size, and careful with a token.

Import it by this name. `aggregator.adapter` leaves it out, since httpx is slow to load.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import httpx
from msgspec import Struct
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from aggregator import __version__
from aggregator.errors import AggregatorError

MAX_BYTES = 50_000_000
PATIENCE_SECONDS = 30.0
"""For one `get` with its retries and redirects: less than an adapter may stay silent."""
MAX_WAIT_SECONDS = 10.0
"""A server that asks for a longer wait raises `RateLimited`."""
LATER = "It will be tried again; `aggregator ingest` tries now."
BAD_PROXY = AggregatorError(
    "ALL_PROXY, HTTPS_PROXY or HTTP_PROXY is not the address of an HTTP or SOCKS5 proxy.",
    "Start it with http://, https:// or socks5://, then run `aggregator service stop`.",
)

_ATTEMPTS = 3
_FIRST_RETRY_SECONDS = 0.25
_MAX_REDIRECTS = 10
_MAX_PAUSE_SECONDS = 86_400.0
_USUAL_PAUSE_SECONDS = 60.0
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class Reply(Struct, frozen=True):
    """An HTTP response with its whole body."""

    url: str
    """Where it came from, after redirects."""
    status: int
    headers: Mapping[str, str]
    """By names in lower case."""
    content: bytes
    next_page: str | None = None

    @property
    def is_unchanged(self) -> bool:
        return self.status == 304

    @property
    def validators(self) -> dict[str, str]:
        """Keep these in the cursor and give them to the next `get`, which may then be unchanged."""
        names = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
        return {ask: self.headers[said] for said, ask in names.items() if said in self.headers}


class Unavailable(AggregatorError):
    """The server cannot be reached, or keeps failing."""


class RateLimited(AggregatorError):
    """Note `until` in the cursor, and ask nothing before then."""

    def __init__(self, server: str, until: float, reply: Reply | None = None) -> None:
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(until))
        super().__init__(
            f"The rate limit of {server} is spent until {when}.",
            "Wait: reading goes on by itself after that, from where it stopped.",
        )
        self.until = until
        self.reply = reply


class Http:
    """One request at a time. Errors name `server`, never an address, which may hold a secret."""

    def __init__(
        self,
        server: str,
        *,
        token: tuple[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 15.0,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        """`token` is an address and its bearer token. No other scheme, host or port is asked."""
        self._server = server
        self._timeout = timeout
        self._max_bytes = max_bytes
        self._origin = token and _origin(httpx.URL(token[0]))
        self._token = token[1] if token else ""
        sent = {"User-Agent": f"aggregator/{__version__}", "Accept-Encoding": "gzip"}
        if token:
            # The error for a bad header would quote it.
            if not (self._token.isascii() and self._token.isprintable()):
                raise AggregatorError(
                    f"The token for {server} holds a character that no token has.", "Copy it again."
                )
            sent["Authorization"] = f"Bearer {self._token}"
        try:
            self._client = httpx.Client(
                headers={**sent, **(headers or {})},
                mounts={f"all://{host}": None for host in _LOOPBACK},  # never through a proxy
            )
        except (ValueError, httpx.InvalidURL):  # which would quote the proxy's password
            raise BAD_PROXY from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, validators: Mapping[str, str] | None = None) -> Reply:
        """A success, a 304, or a refusal (4xx) for the caller to explain. Anything else raises.

        Yield a `Cursor` between calls, as a sign of life.
        """
        deadline = time.monotonic() + PATIENCE_SECONDS
        retrying = Retrying(
            retry=retry_if_exception_type((Unavailable, RateLimited)),
            wait=_pause,
            stop=lambda state: (
                state.attempt_number == _ATTEMPTS
                or state.upcoming_sleep > min(MAX_WAIT_SECONDS, deadline - time.monotonic() - 1)
            ),
            reraise=True,
        )
        return retrying(self._attempt, url, validators or {}, deadline)

    def _attempt(self, url: str, validators: Mapping[str, str], deadline: float) -> Reply:
        try:
            reply = self._follow(url, validators, deadline)
        except httpx.RequestError as error:
            raise self._unreachable(error) from None
        except (httpx.InvalidURL, UnicodeError):
            raise self._misdirected("an address that is not valid") from None
        if (wait := _wait_asked_for(reply)) is not None:
            raise RateLimited(self._server, time.time() + wait, reply)
        if reply.status >= 500 or reply.status == 408:
            raise Unavailable(f"{self._server} failed with HTTP {reply.status}.", LATER)
        return reply

    def without_token(self, text: str) -> str:
        """For a server's own words, before they go into an error."""
        return text.replace(self._token, "[token]") if self._token else text

    def _follow(self, url: str, validators: Mapping[str, str], deadline: float) -> Reply:
        target = httpx.URL(url)
        for _ in range(_MAX_REDIRECTS):
            if target.scheme not in ("http", "https"):
                raise self._misdirected("an address that is not http or https")
            if self._origin and _origin(target) != self._origin:
                raise self._misdirected("another host, scheme or port, where its token may not go")
            timeout = max(0.01, min(self._timeout, deadline - time.monotonic()))
            asked = {name: value for name, value in validators.items() if value.isascii()}
            with self._client.stream("GET", target, headers=asked, timeout=timeout) as response:
                if response.has_redirect_location:
                    target = target.join(response.headers["location"])
                    continue
                following = response.links.get("next", {}).get("url")
                return Reply(
                    str(target),
                    response.status_code,
                    dict(response.headers),
                    self._content(response, deadline),
                    str(target.join(following)) if following else None,
                )
        raise self._misdirected(f"more than {_MAX_REDIRECTS} redirects")

    def _content(self, response: httpx.Response, deadline: float) -> bytes:
        # One chunk in a stronger compression, or in two, could fill memory before it is measured.
        packing = response.headers.get("content-encoding", "").lower()
        if "," in packing or packing in ("br", "zstd"):
            raise httpx.DecodingError("it used a compression that was not asked for")
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > self._max_bytes:
                raise AggregatorError(
                    f"A reply of {self._server} is over the limit of {self._max_bytes:,} bytes.",
                    "Check its address in config.toml.",
                )
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("too slow")
        return bytes(content)

    def _unreachable(self, error: httpx.RequestError) -> Unavailable:
        is_slow = isinstance(error, httpx.TimeoutException)
        cause = "it timed out" if is_slow else self.without_token(str(error))[:200].rstrip(".")
        remedy = "Check the network connection, and its address in config.toml."
        if "CERTIFICATE" in cause:
            remedy = "For a private certificate authority, name its file in SSL_CERT_FILE."
        return Unavailable(f"{self._server} cannot be reached: {cause}.", f"{remedy} {LATER}")

    def _misdirected(self, where: str) -> AggregatorError:
        return AggregatorError(
            f"{self._server} leads to {where}.", "Put its present address in config.toml."
        )


def _pause(state: RetryCallState) -> float:
    """The seconds before the next attempt: what the server asked for, or else a growing time."""
    if state.outcome and isinstance(limit := state.outcome.exception(), RateLimited):
        return max(0, limit.until - time.time())
    return _FIRST_RETRY_SECONDS * state.attempt_number**2


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _wait_asked_for(reply: Reply) -> float | None:
    """In seconds, by the server's own clock. None unless the reply is a rate limit."""
    if reply.status not in (403, 429, 503):
        return None
    headers = reply.headers
    now = _epoch(headers.get("date", "")) or time.time()
    after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        wait = float(after)
    elif until := _epoch(after):
        wait = until - now
    elif headers.get("x-ratelimit-remaining") == "0":
        wait = max(1, float(reset) - now) if reset.isdecimal() else _USUAL_PAUSE_SECONDS
    elif reply.status == 429:
        wait = _USUAL_PAUSE_SECONDS
    else:
        return None
    return max(0, min(wait, _MAX_PAUSE_SECONDS))


def _epoch(http_date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(http_date).timestamp()
    return None
