"""Which page is at which address. Each takes a memory, and its parameters as a struct."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aggregator.errors import AggregatorError, UsageError
from aggregator.reader import Reader
from aggregator.store.protocol import ME
from aggregator.web import charts, projects, reading, searching
from aggregator.web.rendering import page, problem_page

# Not from `mimetypes`, which on Windows believes whatever the registry says.
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_Asked = TypeVar("_Asked", bound=Struct)


class Overview(Struct):
    days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    project: str | None = None
    by: Literal["tokens", "cost_usd", "messages"] = "tokens"


def overview(memory: Reader, asked: Overview) -> Response:
    activity = memory.activity(asked.days, asked.project)
    days = [day["name"] for day in activity["days"]] or [activity["today"]]
    usage = memory.usage(f"{days[0]}..{days[-1]}", project=asked.project, owner=ME)
    return page(
        "overview",
        asked=asked,
        activity=activity,
        tokens=usage["total"]["tokens"],
        calendar=charts.calendar(activity["calendar"], activity["today"]),
        days=charts.days(activity, asked.days),
        warnings=memory.warnings(),
    )


def health(memory: Reader, _: Struct) -> Response:
    return page("health", status=memory.status())


def application(memory_for: Callable[[Request], Reader], log: Path | str) -> Starlette:
    def route(path: str, render: Callable[[Reader, _Asked], Response], kind: type[_Asked]) -> Route:
        def respond(request: Request) -> Response:
            given = {name: value for name, value in request.query_params.items() if value}
            try:
                asked = msgspec.convert(given | request.path_params, kind, strict=False)
                memory = memory_for(request)
                return memory.access.retrying(partial(render, memory, asked))
            except msgspec.ValidationError as error:
                reason = f"The address is wrong: {str(error).replace('$.', '')}."
                return problem_page(400, reason, "Correct it, or start again from a search.")
            except AggregatorError as error:
                status = 404 if isinstance(error, UsageError) else 500
                return problem_page(status, error.reason, error.remediation)

        return Route(path, respond)

    def missing(request: Request, error: Exception) -> Response:
        return problem_page(404, "There is no such page.", "Start again from a search.")

    def failed(request: Request, error: Exception) -> Response:
        reason = f"aggregator failed with {type(error).__name__}."
        return problem_page(500, reason, f"Try again; if it persists, the details are in {log}.")

    routes = [
        route("/", searching.search, searching.Search),
        route("/keys", searching.keys, Struct),
        route("/session/{id:path}", reading.session, reading.Session),
        route("/record/{id:path}", reading.record, reading.Record),
        route("/files", reading.files, reading.Files),
        route("/projects", projects.every, Struct),
        route("/project", projects.one, projects.Project),
        route("/overview", overview, Overview),
        route("/health", health, Struct),
    ]
    for file in (files("aggregator.web") / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            routes.append(_static(file.name, file.read_bytes(), media_type))
    return Starlette(routes=routes, exception_handlers={404: missing, Exception: failed})


def _static(name: str, content: bytes, media_type: str) -> Route:
    async def respond(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return Route(f"/static/{name}", respond)
