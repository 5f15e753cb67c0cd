"""The addresses of pages, and the queries that links lead to."""

import re
from contextvars import ContextVar
from urllib.parse import quote, urlencode

from aggregator.errors import UsageError
from aggregator.query.keys import KEYS
from aggregator.query.parser import parse
from aggregator.query.syntax import Filter

TOKEN = ContextVar("token", default="")
"""The token of the request that is being answered, which every address on its page carries on."""

_KEYS = {name for key in KEYS for name in (key.name, *key.aliases)}
_DATE_KEYS = ("from", "after", "to", "before")


def address(page: str, id: str = "", anchor: int | None = None, /, **parameters: object) -> str:
    """`anchor` is the `idx` of a message to scroll to. Parameters with no value are left out."""
    parameters.setdefault("token", TOKEN.get())
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return "".join(
        [
            f"/{page}",
            f"/{quote(id, safe=':')}" if id else "",
            f"?{urlencode(given, safe=':')}" if given else "",
            "" if anchor is None else f"#m{anchor}",
        ]
    )


def filters_of(query: str) -> list[Filter]:
    """Those that hold for the whole query."""
    try:
        return [term for term in parse(query, _KEYS).first_line.terms if isinstance(term, Filter)]
    except UsageError:
        return []


def refined(query: str, **values: str | None) -> str:
    """The query with these filters in place of any that it has for their keys. None removes."""
    replaced = {*values, *(_DATE_KEYS if "from" in values else ())}
    for old in filters_of(query):
        if old.key in replaced:
            query = without(query, old)
    return narrowed(query, **values)


def narrowed(query: str, **values: str | None) -> str:
    """The query with these filters too, put where they hold for all of it."""
    added = [_written(key, value) for key, value in values.items() if value]
    line, joint, paste = query.strip().partition("\n")
    if not added or set(added) <= {one.written for one in filters_of(query)}:
        return query
    if line == "*" and not paste:
        line = ""
    # Beside a stray quote or a dangling OR, a filter would be text or an alternative.
    places = [[line, *added], [*added, line], [f"({line})", *added]]
    for words in places[line.count('"') % 2 :]:
        whole = " ".join(words).strip()
        kept = [one.written for one in filters_of(whole)]
        if len(kept) == len(added) + len(filters_of(line)) and set(added) <= set(kept):
            break
    return f"{whole}{joint}{paste}"


def without(query: str, old: Filter) -> str:
    return re.sub(rf"(?:^| +){re.escape(old.written)}(?!\S)", "", query, count=1).strip()


def _written(key: str, value: str) -> str:
    if '"' in value:
        return f"{key}:“{value}”"
    return f'{key}:"{value}"' if re.search(r"[\s,()]", value) else f"{key}:{value}"
