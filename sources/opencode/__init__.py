"""The opencode agent."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from aggregator.adapter import Adapter, Item, Problem, Unit, open_database

from .._shared.databases import Databases
from .._shared.files import entries, may_exist
from .conversation import read_session
from .storage import Database, FileTree


class Opencode(Adapter):
    """Reads each session of its databases, and of the tree of files that came before them."""

    shape = "sessions"
    label = "OpenCode"
    resume_command = "opencode --session {id}"
    start_command = "opencode --prompt {prompt}"
    version = 2
    variables = ("XDG_DATA_HOME", "OPENCODE_DB")
    program = "opencode"
    """The name of its folder and of its database."""
    own_tools: ClassVar[tuple[str, ...]] = tuple(
        "apply_patch plan_enter plan_exit lsp_diagnostics lsp_hover".split()
    )
    """Those with an underscore in their name, which otherwise marks an MCP tool."""

    @cached_property
    def _listings(self) -> Databases:
        return Databases()

    def roots(self) -> list[Path]:
        files = [Path(f"{path}{end}") for path in self._databases() for end in ("", "-wal")]
        return files + self._trees()

    def units(self) -> Iterator[Unit | Problem]:
        for folder in self._folders():
            yield from (entry for entry in entries(folder) if isinstance(entry, Problem))
        migrated: set[str] = set()
        for path in self._databases():
            found = self._listings.units(path, _sessions_in)
            migrated.update(_session_id(unit) for unit in found if isinstance(unit, Unit))
            yield from found
        for tree in self._trees():
            yield from FileTree(tree).units(migrated)

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        if session_id := _session_id(unit):
            with open_database(unit.path) as connection:
                # Gathered first, since only closing tells whether the rows can be trusted.
                items = list(read_session(Database(connection), session_id, cursor, self.own_tools))
            yield from items
        else:
            yield from read_session(FileTree(unit.path.parents[2]), unit.id, cursor, self.own_tools)

    def _folders(self) -> list[Path]:
        shared = self.machine.folders(".local/share", variable="XDG_DATA_HOME")
        sandboxed = self.machine.flatpak_folders(f"data/{self.program}")
        return [folder / self.program for folder in shared] + sandboxed

    def _databases(self) -> list[Path]:
        chosen = self.machine.variables.get(f"{self.program.upper()}_DB", ())
        paths = []
        for folder in self._folders():
            listed = [entry for entry in entries(folder) if isinstance(entry, Path)]
            paths.append(folder / f"{self.program}.db")
            paths += [one for one in listed if one.match(f"{self.program}-*.db")]
            paths += [folder / name for name in chosen]
        return list(dict.fromkeys(paths))

    def _trees(self) -> list[Path]:
        trees = [folder / "storage" for folder in self._folders()]
        return [tree for tree in trees if may_exist(tree / "session")]


def _sessions_in(whole: Unit) -> list[Unit]:
    if not whole.size:
        return []
    with open_database(whole.path) as connection:
        return list(Database(connection).units(whole))


def _session_id(unit: Unit) -> str:
    return unit.part
