"""The stores that must conform. Each opens a scratch home, and gives its memory and a snapshot."""

from contextlib import closing, contextmanager

import pytest

from aggregator.config import Config
from aggregator.engine import Engine
from aggregator.memory import Memory
from aggregator.server.memory import Backend, ServerMemory
from aggregator.store.local.snapshot import LocalSnapshot
from aggregator.store.opensearch.directory import Admission
from aggregator.util.locations import Locations
from few_adapters import few_adapters
from team import nodes
from team.teams import Team


@contextmanager
def local(scratch):
    caller = {"home": str(scratch.home)}
    with few_adapters(), scratch.environment(), closing(Engine(Locations(), caller)) as engine:
        memory = Memory(engine, {})
        memory.ingest()
        yield memory, LocalSnapshot(engine.store)


@contextmanager
def _pushed(scratch):
    """A team that has all of a home from its owner, whose machine is given too."""
    with Team(scratch.home.with_name("team"), [nodes.shared().url], "--shards", 2) as team:
        machine = team.machine("ada", host="local", scratch=scratch)
        machine.ingest()
        for source in {"claude-code", "wiki", "diary"} & machine.engine.store.sources.keys():
            machine.share(source, readers=[], extras=["thinking", "tool-output"])
        yield team, machine


class _Elsewhere:
    """A memory that is opened for each call, as a service does. It ingests on another machine."""

    def __init__(self, opened, machine):
        self._opened, self.ingest = opened, machine.team_sync

    def __getattr__(self, method):
        return getattr(self._opened(), method)


@contextmanager
def opensearch(scratch):
    with _pushed(scratch) as (team, machine):
        backend = Backend(team.cluster, Config())

        def opened():
            return ServerMemory(backend, Admission(backend.directory, machine.token), False)

        yield _Elsewhere(opened, machine), _taken(opened())


@contextmanager
def local_and_team(scratch):
    """Another machine of the owner's, which has all but one project itself too."""
    with _pushed(scratch) as (team, machine):
        other = team.scratch()
        other.copy_home(scratch.home)
        config = scratch.data / "config.toml"
        other.configure(f"exclude = ['/w/shop']\n{config.read_text() if config.exists() else ''}")
        desktop = team.machine("ada", host="local", scratch=other)
        desktop.ingest()

        def opened():
            return Memory(desktop.engine, {})

        yield _Elsewhere(opened, machine), _taken(opened())


def _taken(memory):
    """A snapshot on a network is taken by its first request."""
    snapshot = memory.access.context().snapshot
    assert snapshot.catalog.sessions
    return snapshot


STORES = [
    local,
    *(pytest.param(one, marks=pytest.mark.team) for one in (opensearch, local_and_team)),
]
