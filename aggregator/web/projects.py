"""The list of projects, and the page of each."""

from msgspec import Struct
from starlette.responses import Response

from aggregator.errors import UsageError
from aggregator.reader import Reader
from aggregator.store.protocol import EVERYONE
from aggregator.web.addresses import refined
from aggregator.web.rendering import page

_FILES = 10


class Project(Struct):
    path: str


def every(memory: Reader, _: Struct) -> Response:
    return page("projects", projects=memory.facets()["projects"], warnings=memory.warnings())


def one(memory: Reader, asked: Project) -> Response:
    project = f"={asked.path}"
    query = refined("", project=project)
    if not (total := memory.search(query, page_size=1)["total"]):
        raise UsageError("No project is at that path.", "Choose one from the list of projects.")
    return page(
        "project",
        path=asked.path,
        query=query,
        total=total,
        briefing=memory.project_briefing(project, owner=EVERYONE),
        instructions=memory.instructions(None, project)["instructions"],
        files=memory.changed_paths("/", project=project, limit=_FILES),
        spent=memory.usage(project=project)["total"],
        warnings=memory.warnings(),
    )
