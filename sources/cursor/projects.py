"""Working out which project a chat belongs to, which Cursor seldom writes beside it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aggregator.adapter import AggregatorError, database_unit, open_database
from aggregator.adapter.calls import describe_call
from aggregator.adapter.values import Fields, as_fields, as_objects, as_text, decode, dig

from .._shared.databases import STATE, stored_item
from .._shared.editors import uri_path, workspace_folder
from .._shared.files import entries, side_file

_ROOTED = re.compile(r"[\\/]|[A-Za-z]:")


class Workspaces:
    """The editor's workspaces, and the chats that each one's database lists."""

    def __init__(self) -> None:
        self._chats: dict[Path, tuple[str, set[str]]] = {}

    def folders(self, user: Path) -> list[str]:
        return list(filter(None, map(workspace_folder, _storages(user))))

    def of_chat(self, user: Path, id: str, chat: Fields) -> str | None:
        workspace = as_fields(chat.get("workspaceIdentifier"))
        if folder := uri_path(workspace.get("uri")):
            return folder
        storages = _storages(user)
        owner = next((one for one in storages if one.name == workspace.get("id")), None)
        owner = owner or next((one for one in storages if id in self._listed(one)), None)
        return workspace_folder(owner) if owner else None

    def _listed(self, storage: Path) -> set[str]:
        if (unit := database_unit(storage / STATE)) is None:
            return set()
        if storage not in self._chats or self._chats[storage][0] != unit.fingerprint:
            chats = []
            with suppress(AggregatorError, OSError), open_database(unit.path) as db:
                chats = as_objects(dig(stored_item(db, "composer.composerData"), "allComposers"))
            self._chats[storage] = unit.fingerprint, {as_text(c.get("composerId")) for c in chats}
        return self._chats[storage][1]


def folder_from_files(chat: Fields, bubbles: list[Fields], known: list[str]) -> str | None:
    """Where a search ran, else a workspace with the chat's files, else their common folder."""
    paths = list(map(uri_path, as_fields(chat.get("originalFileStates"))))
    for call in (as_fields(bubble.get("toolFormerData")) for bubble in bubbles):
        if "workspaceResults" in as_text(call.get("result")):
            for folder in as_fields(dig(decode(call["result"]), "success", "workspaceResults")):
                return folder
        tool, _ = describe_call(as_text(call.get("name")), call.get("rawArgs"), None)
        paths += [use.path for use in tool.files]
    above = [ancestors(path)[1:] for path in paths if _ROOTED.match(path)]
    folders = [folder for chain in above for folder in chain]
    common = (folder for folder in folders if all(folder in chain for chain in above))
    return next((folder for folder in folders if folder in known), None) or next(common, None)


def folder_of_slug(project: Path, paths: Iterable[str]) -> str | None:
    """The folder that a project's name was made from, found among and above these paths.

    The name has a dash for every separator, so it cannot simply be turned back.
    """
    if trusted := as_text(dig(side_file(project / ".workspace-trusted"), "workspacePath")):
        return trusted
    slug = _slug(project.name)
    folders = (folder for path in paths for folder in ancestors(path))
    found = next((folder for folder in folders if _slug(folder) == slug), None)
    return found or _on_disk(project.anchor, project.name.split("-"))


def _on_disk(folder: str, words: list[str]) -> str | None:
    if not words:
        return folder
    for count in range(1, len(words) + 1):
        for name in dict.fromkeys(joint.join(words[:count]) for joint in "-_. "):
            inner = os.path.join(folder, name)
            if name and os.path.isdir(inner) and (found := _on_disk(inner, words[count:])):
                return found
    return None


def _slug(path: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")


def ancestors(path: str) -> list[str]:
    """The path, then each folder above it."""
    ends = [separator.start() for separator in re.finditer(r"[\\/]", path)]
    return [path, *(path[:end] for end in reversed(ends) if end)]


def _storages(user: Path) -> list[Path]:
    """A folder that cannot be listed was reported when the units were."""
    return [entry for entry in entries(user / "workspaceStorage") if isinstance(entry, Path)]
