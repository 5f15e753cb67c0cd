"""The byte budget: keeping a reply within its limit, as it is measured on its way to an agent."""

from collections.abc import Iterable
from typing import Any, cast

import msgspec

from aggregator.replies import SearchRow, row_for_agent

_ENVELOPE_BYTES = 160  # the reply's own fields, and what a token gains from one page to the next
_BEYOND_ANY_LIMIT = 100_000
_ESSENTIAL = ("stable_id", "kind", "source", "content")


def room_for_rows(limit: int, notice: str, token: str) -> int:
    return limit - _ENVELOPE_BYTES - text_size(notice) - len(token)


def text_size(text: str) -> int:
    return len(msgspec.json.encode(text))


def size(row: SearchRow) -> int:
    """A row's bytes with its comma. One that could never fit is not measured exactly."""
    least = len(row.get("content", ""))
    return least if least > _BEYOND_ANY_LIMIT else len(msgspec.json.encode(row_for_agent(row))) + 1


class Page:
    """The room that some rows leave, which they may grow into."""

    def __init__(self, rows: Iterable[SearchRow], room: int) -> None:
        self.room = room - sum(map(size, rows))

    def lengthen(self, row: SearchRow, content: str) -> bool:
        """Give a row that content, if it fits."""
        growth = _content_size(row, content) - _content_size(row, row.get("content", ""))
        if fits := growth <= self.room:
            row["content"], self.room = content, self.room - growth
        return fits


def _content_size(row: SearchRow, content: str) -> int:
    return size(cast(SearchRow, {"source": row["source"], "content": content}))


def cut(row: SearchRow, room: int) -> int:
    """Make a row fit, and return how many characters of its content are left."""
    content = row.get("content", "")[:room]
    row["content"], row["truncated"] = "", True
    fields = cast(dict[str, Any], row)
    spare = [name for name in fields if name not in _ESSENTIAL]
    spare.sort(key=lambda name: len(msgspec.json.encode(fields[name])))
    while spare and size(row) > room // 2:  # scores of long tags must leave the body some room
        del fields[spare.pop()]

    row["content"] = content
    while content and (needed := size(row)) > room:
        content = row["content"] = content[: len(content) * room // needed]
    return len(content)
