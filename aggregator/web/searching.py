"""The search page, and what completes a query."""

import re

from msgspec import Struct
from starlette.responses import JSONResponse, Response

from aggregator.errors import UsageError
from aggregator.query.periods import NAMED_PERIODS
from aggregator.reader import Reader
from aggregator.replies import SearchReply
from aggregator.util.projects import short_names
from aggregator.web.addresses import refined
from aggregator.web.rendering import page

_PAGE_SIZE = 25
_UNFINISHED_WORD = re.compile(r"(?<!\S)\w{2,}(?=(?: +-?\w+:\S+)*\Z)")
"""The last word, though filters may follow it."""
_PERIODS = ["7d", "30d", *NAMED_PERIODS]


class Search(Struct):
    q: str = ""
    paste: str = ""
    """The query's lines after the first, which the field cannot hold."""
    drilldown: bool = False
    page: str = ""
    """The token of each page so far, joined by dots."""


def search(memory: Reader, asked: Search) -> Response:
    def reply_to(query: str) -> SearchReply:
        token = tokens[-1] if tokens else None
        return memory.search(
            query, drilldown=asked.drilldown, page_size=_PAGE_SIZE, page_token=token
        )

    tokens = asked.page.split(".") if asked.page else []
    if asked.paste:  # a query's first line is the first that has anything
        asked.q = f"{asked.q.strip() or '*'}\n{asked.paste}"
    query = asked.q = re.sub(r"\r\n?", "\n", asked.q)
    try:
        reply = reply_to(query)
        # Half a word is usual while someone types, and would find nothing.
        is_typed = not (tokens or "\n" in query)
        if is_typed and not _has_exact(reply) and _UNFINISHED_WORD.search(query):
            prefixed = _UNFINISHED_WORD.sub(r"\g<0>*", query, count=1)
            begun = reply_to(prefixed)
            is_found = _has_exact(begun)
            query, reply = (prefixed, begun) if is_found else (query, reply)
        base, facets = query, memory.facets(query, drilldown=asked.drilldown)
        if sum(one["count"] for one in facets["sources"]) < reply["total"]:
            # Near rows cannot be counted beforehand, so a refinement leaves them out.
            base = refined(query, mode="exact")
            facets = memory.facets(base, drilldown=asked.drilldown)
    except UsageError as error:
        return page("search", 400, asked=asked, q=query, error=error)
    index = memory.progress()
    is_empty = not (index["observations"] or index["records"] or "team" in index)
    status = memory.status() if is_empty else None
    sessions = [row["session_id"] for row in reply["records"] if row["kind"] == "observation"]
    headers = memory.headers(sessions)
    projects = [one.get("project") for one in (*reply["records"], *headers.values())]
    projects += [one["name"] for one in facets["projects"]]
    return page(
        "search",
        asked=asked,
        q=query,
        reply=reply,
        headers=headers,
        project_names=short_names(set(map(str, filter(None, projects)))),
        base=base,
        facets=facets,
        tokens=tokens,
        first=len(tokens) * _PAGE_SIZE + 1,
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
