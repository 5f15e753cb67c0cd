"""What the service and its worker processes say to each other, and how it is framed."""

import os
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from aggregator.adapter import Adapter, Machine
from aggregator.ingest.originals.capture import Copy, Extent
from aggregator.model import FilterKey, Item, Unit
from aggregator.store.rows import LOCAL, SourceRow

ENTRY_POINTS = "aggregator.sources"


class AdapterContext(Struct, frozen=True):
    """All that an adapter is configured from."""

    config: dict[str, Any]
    homes: tuple[str, ...]
    variables: dict[str, tuple[str, ...]]
    data: str
    hosts: dict[str, str] = {}
    """Those of `homes` that are other machines', each with its host's name."""
    projects: tuple[str, ...] = ()
    workspaces: tuple[str, ...] = ()

    def machine_for(self, adapter_type: type[Adapter[Any]]) -> Machine:
        return Machine(
            tuple(map(Path, self.homes)),
            {name: self.variables.get(name, ()) for name in adapter_type.variables},
            tuple(Path(project) for project in self.projects if os.path.isdir(project)),
            Path(self.data),
            tuple(Path(folder) for folder in self.workspaces if os.path.isdir(folder)),
        )

    def host_of(self, unit: Unit) -> str:
        homes = [home for home in self.homes if unit.id.startswith(os.path.join(home, ""))]
        return self.hosts.get(max(homes, key=len, default=""), LOCAL)


class Discover(Struct, frozen=True, tag=True):
    """Asks for the sources of one entry point, and their units."""

    entry_point: str
    context: AdapterContext
    importing: str | None = None
    """A file or folder to look in, in place of the source's own."""
    written: tuple[str, ...] = ()
    """If all that has changed is the contents of these units, their ids."""


class Read(Struct, frozen=True, tag=True):
    entry_point: str
    context: AdapterContext
    source: str
    unit: Unit
    cursor: str | None
    kept: dict[str, Extent] | None = None
    """By path, how much of the unit's files is kept. None asks for no copy of them."""
    originals: dict[str, bytes] | None = None
    """By path and compressed, the files to read in place of those on disk."""


class Listing(Struct, frozen=True, tag=True):
    source: SourceRow
    units: list[Unit]
    problems: list[str]
    """With any of these, `units` may not be all there are."""
    is_partial: bool = False
    """It has only the units that were `written`."""


class Items(Struct, frozen=True, tag=True):
    """Masked and ready to store. A cursor's state is JSON text."""

    items: list[Item]
    size: int
    unknown: dict[str, int] = {}
    """How many records of each unknown type were passed over."""


class Done(Struct, frozen=True, tag=True):
    failure: str | None = None
    filter_keys: tuple[FilterKey, ...] = ()
    """After a discovery: the adapter's, so that a query may use them while its source is off."""
    may_pass: bool = False
    """Whether the failure may be gone at the next try, though the unit has not changed."""


Request = Discover | Read
Reply = Listing | Items | Copy | Done


def send(stream: IO[bytes], message: Request | Reply) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(4, "big"))
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(4), "big")
    data = stream.read(size)
    if not size or len(data) < size:
        raise EOFError
    return data
