"""Whatever is wrong with one line, file or adapter costs only itself, and is named."""

import json
import os
import sys
import textwrap

import pytest

from aggregator import AggregatorError
from aggregator.ingest import pool
from aggregator.ingest.normaliser import MAX_TEXT
from claude_code_files import Project, call, reply, result, user
from few_adapters import few_adapters
from scratch import every_row, ids
from search.histories import History


@pytest.fixture(scope="module", autouse=True)
def _with_few_adapters():
    with few_adapters():
        yield


def source_named(report, name):
    return next(source for source in report["sources"] if source["name"] == name)


def test_broken_lines_and_files_are_counted_and_named_once(scratch):
    project = Project(scratch.home)
    lines = [json.dumps(user(1, "alpha")), "{broken", "[" * 100_000, json.dumps(reply(2, "bravo"))]
    path = project.put("one.jsonl", "\n".join(lines) + "\n")
    (project.folder / "noise.jsonl").write_bytes(bytes(range(11, 256)) * 40 + b"\n")
    if hasattr(os, "mkfifo"):
        os.mkfifo(project.folder / "pipe.jsonl")
    with scratch.memory() as memory:
        assert ids(memory.search("bravo")) == ["one"]
        report = memory.ingest()
        skipped = {file["file"]: file for file in source_named(report, "claude-code")["skipped"]}
        assert skipped[str(path)]["lines"] == [2, 3]
        assert str(project.folder / "noise.jsonl") in skipped
        assert report["newly_skipped"] == 0
        assert "skipped in 2 files" in memory.search("zulu")["notice"]

        project.write("one", user(1, "alpha"))
        (project.folder / "noise.jsonl").unlink()
        assert source_named(memory.ingest(), "claude-code")["skipped"] == []


def test_odd_characters_and_times_survive_and_so_do_the_ends_of_an_overlong_text(scratch):
    project = Project(scratch.home)
    output = f"first {'.' * MAX_TEXT} omega"
    project.write("long", call(11, "Bash", {"command": "yes"}), result(12, 11, output))
    project.write(
        "one",
        user(1, "alpha \ud83d bravo \0 charlie \U0001f9fe"),
        reply(2, "delta", timestamp="0001-01-01T00:00:00Z"),
        reply(3, "echo", timestamp="9999-12-31T23:59:59-12:00"),
    )
    with scratch.memory() as memory:
        rows = every_row(memory, "top:one", drilldown=True, fields="full")
        assert [row["content"] for row in rows] == [
            "alpha \ufffd bravo \0 charlie \U0001f9fe",
            "delta",
            "echo",
        ]
        assert len({row["ts"] for row in rows}) == 1

        (row,) = memory.search("first omega", drilldown=True)["records"]
        assert row["truncated"]
        assert "limit" in source_named(memory.status(), "claude-code")["skipped"][0]["reason"]


def test_a_bad_configuration_stops_reading_but_not_searching(scratch):
    project = Project(scratch.home)
    project.write("one", user(1, "alpha"))
    with scratch.memory() as memory:
        scratch.configure('exlude = ["/work"]')
        assert "exlude: not known" in memory.search("alpha")["notice"]
        project.write("two", user(11, "alpha again"))
        with pytest.raises(AggregatorError, match="exlude"):
            memory.ingest()
        assert ids(memory.search("alpha")) == ["one"]
        scratch.configure("\ufeff# saved on Windows\r\nexclude = []\r\n")
        assert memory.search("alpha")["total"] == 2


PLUGINS = """
    import os, time
    from datetime import UTC, datetime
    from aggregator.adapter import Adapter, Record, Unit

    class Sound(Adapter):
        shape = "records"
        def roots(self): return []
        def units(self): return [Unit("all", "1", datetime.now(UTC))]
        def read(self, unit, cursor):
            print("noise on stdout")
            yield Record("1", f"alpha from {self.name}")
            self.then()
        def then(self): pass

    class Raises(Sound):
        def then(self): raise KeyError("title")
    class Dies(Sound):
        def then(self): os._exit(9)
    class Hangs(Sound):
        def units(self): time.sleep(600)
"""


def test_a_worker_that_cannot_be_started_is_reported_and_tried_again(scratch, monkeypatch):
    History(scratch).session("one", ("user", "alpha"))
    monkeypatch.setattr(sys, "executable", str(scratch.home / "removed"))
    with few_adapters(), scratch.memory(OWN_WORKERS="1") as memory:
        assert "could not be started" in source_named(memory.status(), "claude-code")["problem"]
        monkeypatch.undo()
        memory.ingest()
        assert ids(memory.search("alpha")) == ["one"]


def test_a_faulty_plugin_costs_only_its_own_source(scratch, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "faulty-1.dist-info").mkdir(parents=True)
    (site / "faulty.py").write_text(textwrap.dedent(PLUGINS))
    (site / "faulty-1.dist-info" / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    entries = [f"{n.lower()} = faulty:{n}" for n in ("Sound", "Raises", "Dies", "Hangs", "Absent")]
    (site / "faulty-1.dist-info" / "entry_points.txt").write_text(
        "\n".join(["[aggregator.sources]", *entries])
    )
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(pool, "SILENCE_SECONDS", 6)
    plugins = [entry.partition(" ")[0] for entry in entries]
    with few_adapters(*plugins), scratch.memory(PYTHONPATH=str(site)) as memory:
        found = memory.search("alpha")
        assert sorted(ids(found)) == ["raises:1", "sound:1"]
        assert "hangs is failing" in found["notice"]
        status = memory.status()
        assert "KeyError" in source_named(status, "raises")["skipped"][0]["reason"]
        assert "died" in source_named(status, "dies")["skipped"][0]["reason"]
        assert "hung" in source_named(status, "hangs")["problem"]
        assert "Absent" in source_named(status, "absent")["problem"]
