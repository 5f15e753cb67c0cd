"""Kills, crowds and upgrades, against the real service. The long runs are in benchmarks/."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import psutil
import pytest

from aggregator import AggregatorError
from aggregator.service.connection import running_pid
from aggregator.store.local.store import Store
from claude_code_files import Project, reply, user
from few_adapters import IN_A_SERVICE
from leaks import everything_stored, rows_of
from scratch import eventually

pytestmark = pytest.mark.slow

with mock.patch.object(sys, "path", [str(Path(__file__).parents[2] / "benchmarks"), *sys.path]):
    import kills
    import load
    from bench import Product


@pytest.mark.parametrize("kind", [kills.Ingest, kills.Migration])
def test_a_killed_run_ends_as_a_clean_one(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(kills, "LAUNCHER", IN_A_SERVICE + kills.LAUNCHER)
    lines = [(user, reply)[number % 2](number + 1, f"line {number}") for number in range(400)]
    Project(tmp_path / "history").write("one", *lines)
    counts = kills.trial(kind, tmp_path, tmp_path / "history", rounds=1, seed=1)
    assert counts["kills"] == 1
    assert counts["rows"] > 400


def test_forgetting_that_was_cut_short_is_finished_unasked(stocked):
    with mock.patch.object(Store, "purge", side_effect=OSError), stocked.memory() as memory:
        [note] = memory.search("numbat")["records"]
        with pytest.raises(AggregatorError):
            memory.forget([note["stable_id"]])
    assert "numbat" in everything_stored(stocked.data)
    with stocked.memory():
        pass
    assert "numbat" not in everything_stored(stocked.data)


@pytest.mark.skipif(sys.platform == "win32", reason="a process's parent never changes there")
def test_a_hung_adapter_does_not_outlive_a_killed_service(scratch):
    (plugin := scratch.home / "hung-1.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: hung\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[aggregator.sources]\nhung = hung:Hung\n")
    (began := scratch.home / "began" / "mark").parent.mkdir()
    (scratch.home / "hung.py").write_text(f"import time; open({str(began)!r}, 'w'); time.sleep(90)")
    scratch.env["PYTHONPATH"] = str(scratch.home)
    with scratch.environment():
        kills.launch(locations := kills.Locations(scratch.data))
    eventually(began.exists)
    service = psutil.Process(running_pid(locations))
    workers = service.children(recursive=True)
    service.kill()
    assert eventually(lambda: workers and all(map(kills.has_ended, workers)))


def test_twenty_clients_start_one_service_and_see_nothing_of_an_upgrade(stocked):
    (packages := stocked.home / "site-packages").mkdir()
    (packages / "__pycache__").mkdir()
    (packages / "sitecustomize.py").write_text(IN_A_SERVICE)
    product = Product(stocked.home, stocked.data)
    product.env = stocked.env | {"PYTHONPATH": str(packages)}
    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        clients = list(pool.map(lambda _: stack.enter_context(product.mcp()), range(20)))

        def totals():
            return pool.map(lambda client: client.search("alpha").get("total"), clients)

        assert list(totals()) == [2] * 20
        [old] = eventually(lambda: len(found := load.services(clients)) == 1 and found)

        in_flight = totals()
        (packages / "steps").write_text("1")
        (packages / "sitecustomize.py").write_text(IN_A_SERVICE + kills.LAUNCHER)
        assert [*in_flight, *totals()] == [2] * 40
        assert eventually(lambda: kills.has_ended(old))
    stocked.stop()
    assert rows_of(stocked.data, "SELECT DISTINCT tokens_before FROM observations") == [(1,)]
