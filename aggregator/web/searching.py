"""The search page, and what completes a query."""

import re
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import JSONResponse, Response

from aggregator.errors import UsageError
from aggregator.query.periods import NAMED_PERIODS
from aggregator.reader import Reader
from aggregator.replies import SearchReply
from aggregator.web.rendering import page

_PAGE_SIZE = 25
_UNFINISHED_WORD = re.compile(r"(?:^|\s)\w{2,}\Z")
_PERIODS = ["7d", "30d", *NAMED_PERIODS]


class Search(Struct):
    q: str = ""
    drilldown: bool = False
    page: Annotated[str, Meta(min_length=1)] | None = None


def search(memory: Reader, asked: Search) -> Response:
    def reply_to(query: str) -> SearchReply:
        return memory.search(
            query, drilldown=asked.drilldown, page_size=_PAGE_SIZE, page_token=asked.page
        )

    query = asked.q
    try:
        reply = reply_to(query)
        # Half a word is usual while someone types, and would find nothing.
        if not asked.page and not _has_exact(reply) and _UNFINISHED_WORD.search(query):
            begun = reply_to(f"{query}*")
            is_found = _has_exact(begun)
            query, reply = (f"{query}*", begun) if is_found else (query, reply)
        facets = memory.facets(query, drilldown=asked.drilldown)
    except UsageError as error:
        return page("search", 400, asked=asked, q=query, error=error)
    index = memory.progress()
    is_empty = not (index["observations"] or index["records"] or "team" in index)
    status = memory.status() if is_empty else None
    sessions = [row["session_id"] for row in reply["records"] if row["kind"] == "observation"]
    return page(
        "search",
        asked=asked,
        q=query,
        reply=reply,
        headers=memory.headers(sessions),
        facets=facets,
        index=index,
        status=status,
    )


def _has_exact(reply: SearchReply) -> bool:
    return any("match" not in row for row in reply["records"])


def keys(memory: Reader, _: Struct) -> Response:
    known = memory.filter_values() | dict.fromkeys(("from", "to", "before", "active"), _PERIODS)
    found: dict[str, dict[str, object]] = {}
    for key in memory.capabilities()["keys"]:
        name = key["key"]
        values = key.get("values") or known.get(name, [])
        found.setdefault(name, {"key": name, "meaning": key["meaning"], "values": values})
    return JSONResponse(list(found.values()))
