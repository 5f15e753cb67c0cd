"""The interface between ingest and a source."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, get_args

from msgspec import Struct
from pydantic import BaseModel, ConfigDict
from typing_extensions import TypeVar

from aggregator.adapter.files import walk_files
from aggregator.model import FilterKey, Item, Problem, Role, Shape, TranscriptLayout, Unit


class Settings(BaseModel):
    """An adapter's table in `config.toml`, `[sources.NAME]`. Subclass it to add settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Machine(Struct, frozen=True):
    """Where a person's files may be. Adapters ask this, never the environment."""

    homes: tuple[Path, ...]
    """Home folders, the person's own first."""
    variables: Mapping[str, tuple[str, ...]] = {}
    """Every value that any client has had for the variables that adapters declare."""
    projects: tuple[Path, ...] = ()
    """For an adapter that `uses_projects`: the folders that sessions have worked in."""
    data: Path = Path()
    """aggregator's own data folder."""
    workspaces: tuple[Path, ...] = ()
    """For the same adapters: the projects that a command or an MCP server has been run in."""

    def folders(self, *under_home: str, variable: str | None = None) -> list[Path]:
        """These folders in each home, then each folder that `variable` has named."""
        usual = [home / folder for home in self.homes for folder in under_home]
        moved = map(Path, self.variables.get(variable or "", ()))
        return list(dict.fromkeys([*usual, *moved]))

    def app_folders(self, *names: str) -> list[Path]:
        """Where desktop programs of these names keep their files, on any system.

        Every system's place is given, since a home may have been copied from another. Declare the
        variables `XDG_CONFIG_HOME` and `APPDATA`.
        """
        parents = self.folders(
            ".config", "Library/Application Support", "AppData/Roaming", variable="XDG_CONFIG_HOME"
        )
        parents += self.folders(variable="APPDATA")
        usual = [parent / name for parent in parents for name in names]
        sandboxed = self.flatpak_folders(*(f"config/{name}" for name in names))
        return list(dict.fromkeys(usual + sandboxed))

    def flatpak_folders(self, *under_app: str) -> list[Path]:
        """Those of these folders, such as `config/Code`, that any Flatpak application has."""
        apps = sorted(app for home in self.homes for app in home.glob(".var/app/*"))
        return [app / name for app in apps for name in under_app if os.path.isdir(app / name)]


SettingsT = TypeVar("SettingsT", bound=Settings, default=Settings)


class Adapter(ABC, Generic[SettingsT]):
    """Reads one source. It only reads, and it knows nothing of the store.

    Register the class under the `aggregator.sources` entry point group; the entry's name is the
    source's name. Ingest does change detection, masking, exclusion, duplicates and batching.
    """

    shape: ClassVar[Shape]
    role: ClassVar[Role | None] = None
    """What its records are, if they are to be linked to sessions or counted in summaries."""
    label: ClassVar[str] = ""
    """What a reply calls it, as in `[Codex]`. By default, the source's name."""
    resume_command: ClassVar[str] = ""
    """The command that reopens a session. `{id}` is its id and `{file}` its transcript."""
    start_command: ClassVar[str] = ""
    """The command that starts a session with a first `{prompt}`, for `aggregator handoff`."""
    transcript_layout: ClassVar[TranscriptLayout | None] = None
    """How its program files transcripts, if `aggregator restore` can put them back."""
    transcript_folder: ClassVar[tuple[str, ...]] = ()
    """Where: the variable that moves the program's folder, the usual folder, and the subfolder."""
    version: ClassVar[int] = 1
    """Raise it after a fix, and every unit is read again: from disk, or else from its originals."""
    settings_type: ClassVar[type[Settings]] = Settings
    """Taken from the base class, as in `Adapter[MySettings]`."""
    filter_keys: ClassVar[tuple[FilterKey, ...]] = ()
    variables: ClassVar[tuple[str, ...]] = ()
    """Environment variables that move this source's folders, or hold its token (`*_TOKEN`)."""
    interval: float | None = None
    """For a source on a network: the seconds between reads of each unit, changed or not.

    No search waits for such a read. One that raises is shown as a problem, and tried again.
    """
    imports: ClassVar[str] = ""
    """What `recognise` takes, for the list that a person is shown: "a ChatGPT export"."""
    mirrors: ClassVar[bool] = False
    """Whether a record goes when its unit does, or no longer yields it. Sessions always stay."""
    copies_history: ClassVar[bool] = False
    """Whether its program repeats one session's events in another, as a fork may.

    If so, an event with the key, time and text of one in another session is stored only once.
    """
    is_chat: ClassVar[bool] = False
    """Whether its sessions are chats, and not coding sessions."""
    is_secondhand: ClassVar[bool] = False
    """Whether its sessions are accounts of others. One gives way to a session with the same id."""
    has_global_ids: ClassVar[bool] = False
    """Whether its records' ids are unique without the source's name in front."""
    uses_projects: ClassVar[bool] = False
    """Whether it reads inside `machine.projects`, and is to look again when those change."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            for given in get_args(base):
                if isinstance(given, type) and issubclass(given, Settings):
                    cls.settings_type = given

    def __init__(self, name: str, settings: SettingsT, machine: Machine) -> None:
        self.name = name
        self.settings = settings
        self.machine = machine

    @classmethod
    def configure(cls, name: str, config: Mapping[str, Any], machine: Machine) -> Iterable[Self]:
        """The sources that this class provides under a configuration: one, unless overridden."""
        table = config.get("sources", {}).get(name, {})
        settings: Any = cls.settings_type.model_validate(table)
        return [cls(name, settings, machine)]

    def roots(self) -> Iterable[Path]:
        """Where it looks, whether or not anything is there. These are watched for changes."""
        return ()

    def units(self) -> Iterable[Unit | Problem]:
        """Everything that could be read. This runs at every change, so keep it cheap.

        Yield a `Problem` for a place that cannot be listed, and raise `AggregatorError` when the
        whole source cannot be. Either way, nothing that is stored is removed.
        """
        return ()

    def relist(self, path: Path) -> Unit | None:
        """The unit as `units` would now give it, for a unit's own file that has been written to.

        It spares listing all the others at each appended line. None has them listed.
        """
        return None

    def recognise(self, path: Path) -> Iterable[Unit]:
        """For `aggregator import`: the units in a file or folder, if its content is this source's.

        Any file at all may be offered, so look at little of it. Raise `AggregatorError` for one
        that is this source's but cannot be used.
        """
        return ()

    def original_files(self, unit: Unit) -> Iterable[Path]:
        """The files to keep of a session's unit: its own, and then any side files that it reads.

        They outlast the files on disk, and a later `version` reads them. By default it is the
        unit's own file, if the unit is the whole of a text file.
        """
        return [] if unit.part else [unit.path]

    @abstractmethod
    def read(self, unit: Unit, cursor: Any) -> Iterable[Item]:
        """The unit's contents after `cursor`: the state of the last `Cursor` yielded, or None."""


def file_unit(path: Path, *companions: Path) -> Unit | None:
    """The unit for a file, which changes when it or a companion does. None if it is no file."""
    try:
        found = path.stat()
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode):  # reading a named pipe would never end
        return None
    # The change time catches a new file of the same size and date, and a fixed permission.
    marks = [f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"]
    marks += [unit.fingerprint for other in companions if (unit := file_unit(other))]
    modified = datetime.fromtimestamp(found.st_mtime, UTC)
    return Unit(str(path), " ".join(marks), modified, found.st_size)


def file_units(root: Path, *suffixes: str, skip: Container[str] = ()) -> Iterator[Unit | Problem]:
    """A unit for each file under a folder whose name ends in one of these, in any letter case.

    The `._NAME` that macOS leaves beside each file on a foreign disk is left out.
    """
    for found in walk_files(root, skip):
        if isinstance(found, Problem):
            yield found
        elif found.name.startswith("._"):
            continue
        elif found.name.lower().endswith(suffixes or "") and (unit := file_unit(found)):
            yield unit
