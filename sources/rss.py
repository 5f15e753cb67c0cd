"""RSS and Atom feeds. An item stays after it has left its feed."""

import io
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urljoin, urlsplit

import msgspec
from pydantic import AliasChoices, Field

from aggregator.adapter import AggregatorError, Cursor, FilterKey, Item, Problem, Record, Unit
from aggregator.adapter.values import text_digest

from ._shared.html import html_text
from ._shared.settings import ONE_OR_MANY, Interval, NetworkAdapter, NetworkSettings

MAX_BYTES = 20_000_000

_ACCEPT = "application/atom+xml, application/rss+xml, application/xml;q=0.9, */*;q=0.5"
_CHECK_ADDRESS = "Check its address in config.toml."
_ENTITY = b"<!ENTITY"
_URI = re.compile(r"(https?|tag|urn):", re.IGNORECASE)


class RssSettings(NetworkSettings):
    feeds: Annotated[tuple[str, ...] | dict[str, str], ONE_OR_MANY] = Field(
        (), validation_alias=AliasChoices("feeds", "urls")
    )
    interval: Interval = 1800


class _Feed(msgspec.Struct, frozen=True):
    """A feed as `config.toml` gives it."""

    url: str
    name: str | None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def label(self) -> str:
        """Without the password or query, which are a private feed's secret."""
        return self.name or self.host + urlsplit(self.url).path

    @property
    def id(self) -> str:
        return f"{self.host}/{text_digest(self.url)}"


class _State(msgspec.Struct):
    validators: dict[str, str] = {}
    paused_until: float = 0
    first_seen: dict[str, datetime] = {}
    """For the items that have no date, by a digest of their ids."""


class Rss(NetworkAdapter[RssSettings]):
    """The source `rss`: each feed is one unit, with a record for each item."""

    shape = "records"
    version = 2
    filter_keys = (
        FilterKey("feed", "A feed's name in config.toml, its title or its host"),
        FilterKey("author", "The author of a feed's item"),
    )

    def units(self) -> Iterator[Unit | Problem]:
        for number, feed in enumerate(self._feeds(), 1):
            if _is_address(feed.url):
                yield Unit(feed.id, feed.label, datetime.now(UTC))
            else:
                yield Problem(
                    f"Feed {feed.name or number} is not an http or https address. {_CHECK_ADDRESS}"
                )

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        # Every worker loads every adapter, and few of them need httpx.
        from aggregator.adapter.http import Http, RateLimited

        feed = next(one for one in self._feeds() if _is_address(one.url) and one.id == unit.id)
        server = f"the feed {feed.label}"
        state = msgspec.convert(cursor or {}, _State)
        if time.time() < state.paused_until:
            raise RateLimited(server, state.paused_until)
        try:
            with Http(server, headers={"Accept": _ACCEPT}, max_bytes=MAX_BYTES) as http:
                reply = http.get(feed.url, state.validators)
        except RateLimited as limit:
            state.paused_until = limit.until
            yield Cursor(state)
            raise
        if reply.is_unchanged:
            return
        if reply.status >= 300:
            raise AggregatorError(
                f"The feed {feed.label} answered HTTP {reply.status}.", _CHECK_ADDRESS
            )
        yield Cursor(state)  # a sign of life between a slow download and a slow parse
        parsed = _parse(reply.content, reply.headers.get("content-type", ""), feed)
        first_seen = {}
        for record in _records(parsed, feed, reply.url):
            if not (record.created_at or record.updated_at):
                key = text_digest(record.id)
                first_seen[key] = state.first_seen.get(key, datetime.now(UTC))
                record = msgspec.structs.replace(record, created_at=first_seen[key])
            yield record
        yield Cursor(_State(reply.validators, first_seen=first_seen))

    def _feeds(self) -> list[_Feed]:
        given = self.settings.feeds
        if isinstance(given, dict):
            return [_Feed(url.strip(), name) for name, url in given.items()]
        return [_Feed(url.strip(), None) for url in given]


def _parse(content: bytes, content_type: str, feed: _Feed) -> Any:
    import feedparser

    # Decoded first, so that no encoding hides an entity definition.
    charset = content_type.partition(";")[2]
    declared = {"content-type": f"application/xml; {charset}"}
    content = feedparser.encodings.convert_to_utf8(declared, content, {})
    if _ENTITY in re.split(rb"<\w", content, maxsplit=1)[0]:
        raise AggregatorError(
            f"The feed {feed.label} defines XML entities, which are never expanded.",
            "Ask its publisher for a plain feed, or take it out of config.toml.",
        )
    parsed = feedparser.parse(
        # A stream, since bytes may be taken for a file's name. An article may quote a definition.
        io.BytesIO(content.replace(_ENTITY, b"&lt;!ENTITY")),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not parsed.entries and (parsed.bozo or not parsed.get("version")):
        raise AggregatorError(f"The feed {feed.label} is not RSS or Atom.", _CHECK_ADDRESS)
    return parsed


def _records(parsed: Any, feed: _Feed, base: str) -> Iterator[Record]:
    title = _text(parsed.feed.get("title_detail"))
    given_ids = [entry.get("id") or entry.get("link") or "" for entry in parsed.entries]
    uses = Counter(given_ids)
    for entry, given in zip(parsed.entries, given_ids, strict=True):
        subject = _text(entry.get("title_detail"))
        body = max(map(_text, entry.get("content", ())), key=len, default="")
        body = body or _text(entry.get("summary_detail"))
        if not given or uses[given] > 1:
            given += f"#{text_digest(subject or body)}"
        author = _author(entry)
        if parsed.get("version", "").startswith("atom"):  # RFC 4287, 4.2.1
            author = author or _author(entry.get("source", {})) or _author(parsed.feed)
        keys = {"feed": feed.name or title or feed.host, "author": author}
        times = dict(entry)  # feedparser warns when it stands one time in for the other
        yield Record(
            id=given if _URI.match(given) else f"{feed.id}/{given}",
            subject=subject or body.partition("\n")[0][:100],
            body=body,
            created_at=_time(times.get("published_parsed")),
            updated_at=_time(times.get("updated_parsed")),
            tags=tuple(tag["term"] for tag in entry.get("tags", ()) if tag.get("term")),
            url=_link(base, entry),
            keys={key: value for key, value in keys.items() if value},
            hidden_keys={"feed": (title, feed.host)},
        )


def _author(element: Any) -> str:
    return str(element.get("author_detail", {}).get("name") or element.get("author") or "")


def _text(detail: Mapping[str, str] | None) -> str:
    if not detail:
        return ""
    value = detail.get("value", "")
    return html_text(value) if "html" in detail.get("type", "") else value.strip()


def _time(parts: time.struct_time | None) -> datetime | None:
    with suppress(ValueError):
        return datetime(*parts[:6], tzinfo=UTC) if parts else None
    return None


def _link(base: str, entry: Any) -> str | None:
    link = entry.get("link")
    if not link or (link == entry.get("id") and not _is_address(link)):
        return None
    with suppress(ValueError):
        site = urlsplit(base)
        link = urljoin(f"{site.scheme}://{site.netloc.rpartition('@')[2]}{site.path}", link)
    return str(link) if _is_address(link) else None


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    return False
