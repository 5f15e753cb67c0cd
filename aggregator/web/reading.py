"""The pages of a session, a record and a file."""

from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from aggregator.errors import AggregatorError, UsageError
from aggregator.reader import Reader
from aggregator.replies.browsing import Window
from aggregator.replies.reading import Lens
from aggregator.web import charts
from aggregator.web.addresses import refined
from aggregator.web.markup import matches_in
from aggregator.web.rendering import page

_EVENTS = 100
_UNFOLDED_EVENTS = 50
"""Under a lens every call is open, and takes the browser twice as long."""
_CHANGES = 20
_PATHS = 100
_MARKED_CHARACTERS = 200_000

_Position = Annotated[int, Meta(ge=0, le=2**31)]


class Session(Struct):
    id: str
    q: str = ""
    at: _Position | None = None
    start: _Position | None = None
    lens: Lens | None = None
    whole: bool = False
    """Only the event at `at`, uncut."""


class Record(Struct):
    id: str
    q: str = ""


class Files(Struct):
    path: str = ""
    offset: _Position = 0


def session(memory: Reader, asked: Session) -> Response:
    outline = memory.outline(asked.id)
    values: dict[str, object] = {}

    def window(query: str) -> Window:
        return memory.window(
            asked.id,
            query,
            at=asked.at,
            start=asked.start,
            limit=1 if asked.whole else _UNFOLDED_EVENTS if asked.lens else _EVENTS,
            lens=asked.lens,
            whole=asked.whole,
        )

    try:
        values["window"] = window(asked.q)
    except UsageError as error:
        values |= {"window": window(""), "error": error}
    try:
        values["resume"] = memory.resume(asked.id)
    except AggregatorError as error:
        values["no_resume"] = error
    header = outline["session"]
    values["parent"] = _place_in(memory, header["parent_id"], header["started_at"])
    values["origin"] = _place_in(memory, header["forked_from"], header["started_at"])
    curve = charts.curve(memory.context(asked.id))
    return page(
        "session", asked=asked, **outline, **values, links=memory.links(asked.id), curve=curve
    )


def _place_in(memory: Reader, session: str | None, time: str) -> dict[str, int | None] | None:
    """Where another session stood at a time. None if that session is not here."""
    if not (session and memory.headers([session])):
        return None
    query = refined("sort:newest", top=session, to=time)
    rows = memory.search(query, drilldown=True, page_size=1)["records"]
    return {"idx": rows[0]["idx"] if rows else None}


def record(memory: Reader, asked: Record) -> Response:
    found = memory.record(asked.id)
    rows = memory.search(refined("", id=found["id"]), page_size=1)["records"]
    marks: list[str] = []
    with suppress(UsageError):  # the record can be read all the same
        marks = matches_in(memory.highlight(found["text"][:_MARKED_CHARACTERS], asked.q))
    row, is_commit = rows[0] if rows else {}, found["source"] in memory.sources_with("commits")
    return page("record", record=found, row=row, marks=marks, is_commit=is_commit)


def files(memory: Reader, asked: Files) -> Response:
    path = asked.path.strip()
    found = memory.changed_paths(path or "/", limit=_PATHS, offset=asked.offset)
    if found["total"] != 1 or not path:
        return page("files", asked=asked, found=found, size=_PATHS)
    history = memory.file_history(path, prefer_exact=True, limit=_CHANGES, offset=asked.offset)
    return page("file", asked=asked, history=history, size=_CHANGES)
