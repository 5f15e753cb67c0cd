"""Where our own files are. Every command imports this, so it stays light."""

import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aggregator.errors import AggregatorError

_MAX_SOCKET_PATH = 100
_PROBE_BYTES = 65_536


class Locations:
    """The data folder and the configuration file."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("AGGREGATOR_HOME")
        self.is_chosen = bool(folder)
        if folder:
            self.data = Path(os.path.realpath(os.path.expanduser(folder)))
            self.config = self.data / "config.toml"
        else:
            self.data, config_folder = _default_folders()
            self.config = config_folder / "config.toml"
        self.archive = self.data / "archive.duckdb"
        self.journal = self.data / "archive.journal"
        """The archive's second copy."""
        self.checked = self.data / "checked"
        """Empty. Its time says when every file was last checked for damage."""
        self.index = self.data / "index"
        self.models = self.data / "models"
        self.models_declined = self.data / "models-declined"
        self.vectors = self.data / "vectors"
        self.pages = self.data / "pages"
        self.scratch = self.data / "scratch"
        """Snapshots and exports while they are in use."""
        self.recalled = self.data / "recalled"
        """An empty file for each thing that a hook has said, so that it is said once."""
        self.log = self.data / "service.log"
        self.owner_lock = self.data / "owner.lock"
        self.start_lock = self.data / "start.lock"
        self.address = self.data / "service.json"
        """How to reach the running service."""
        self.stop_mark = self.data / "stopped"
        """Changes at each `service stop`, so that whatever was waiting starts no new service."""
        self.team = self.data / "team.json"
        """The team that this machine is on, its token, and what is shared."""
        self.source_list = self.data / "sources.txt"
        """The end of the search tool's description, as the service last saved it."""

    def create(self) -> None:
        try:
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise AggregatorError(
                f"The data folder {self.data} cannot be made: {error.strerror}.",
                "Set AGGREGATOR_HOME to a folder that you can write to.",
            ) from error

    def obstacle(self) -> AggregatorError | None:
        """What keeps anything from being written in the data folder now, found by trying."""
        probe = self.data / f".probe.{os.urandom(4).hex()}"
        try:
            with open(probe, "wb", opener=open_private) as file:
                file.write(bytes(_PROBE_BYTES))
            return None
        except OSError as error:
            return AggregatorError(
                f"The data folder {self.data} cannot be written to: {error.strerror}.",
                "Make room on its disk or fix its permissions, or set AGGREGATOR_HOME to another"
                " folder. Nothing that is stored has been lost.",
            )
        finally:
            with suppress(OSError):
                probe.unlink()

    def open_to_others(self) -> Iterator[Path]:
        """Those of our own files and folders that are. The data folder may hold others too."""
        if sys.platform == "win32":  # where a folder's access list decides
            return
        named = [path for path in vars(self).values() if isinstance(path, Path)]
        named += [self.data / name for name in ("notes", "notes.copies", "notes.lock", "run")]
        named += self.data.glob("archive.*")
        for top in dict.fromkeys(named):
            below = () if top == self.data or top.is_symlink() else os.walk(top)
            inside = (Path(at, name) for at, folders, files in below for name in folders + files)
            for path in (top, *inside):
                with suppress(OSError):
                    mode = path.lstat().st_mode
                    # A sticky folder, such as /tmp, is everyone's by design.
                    if mode & 0o077 and not (stat.S_ISLNK(mode) or mode & stat.S_ISVTX):
                        yield path

    def make_private(self) -> None:
        for path in self.open_to_others():
            with suppress(OSError):  # some file systems have no modes, which `doctor` reports
                path.chmod(path.stat().st_mode & 0o700)

    def socket(self) -> Path:
        """In a folder of its own, since a socket is created open to all."""
        beside_data = self.data / "run" / "socket"
        if sys.platform == "win32" or len(os.fsencode(beside_data)) <= _MAX_SOCKET_PATH:
            return beside_data
        return Path(f"/tmp/aggregator-{os.getuid()}-{zlib.crc32(os.fsencode(self.data)):x}/socket")


def _default_folders() -> tuple[Path, Path]:
    """The folders for data and for settings."""
    if sys.platform == "darwin":  # where platformdirs would let XDG variables move them
        folder = Path.home() / "Library/Application Support/aggregator"
        return folder, folder
    from platformdirs import PlatformDirs

    folders = PlatformDirs("aggregator", appauthor=False)
    return folders.user_data_path.absolute(), folders.user_config_path.absolute()


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`: a new file is its owner's alone."""
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    """Make a renaming in it outlast a power cut, where the system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_private(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace a file in one step, so that a reader or a crash sees the old one or the new.

    A `durable` write outlasts a power cut too.
    """
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)
