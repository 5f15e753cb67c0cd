"""`aggregator doctor`."""

import json
import sys

import duckdb
import pytest

import aggregator
from aggregator import engine
from aggregator.ingest.sync import Sync
from claude_code_files import Project, reply, user
from editor_files import write
from few_adapters import IN_A_SERVICE


def diagnosis(scratch):
    done = scratch.run("doctor", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert all("remedy" in found for found in report["checks"] if found["verdict"] != "ok")
    return {found["check"]: found["verdict"] for found in report["checks"]}


def problems(scratch):
    return {check for check, verdict in diagnosis(scratch).items() if verdict == "problem"}


@pytest.mark.skipif(sys.platform == "win32", reason="it loosens a file's mode")
def test_each_fault_is_found_and_what_is_optional_is_only_a_hint(scratch):
    Project(scratch.home).write("one", user(1, "alpha"), reply(2, "bravo"))
    write(scratch.home / "sitecustomize.py", IN_A_SERVICE)
    scratch.env["PYTHONPATH"] = str(scratch.home)
    scratch.run("ingest")
    assert diagnosis(scratch) == {
        **dict.fromkeys(("source claude-code", "archive", "index", "journal"), "ok"),
        **dict.fromkeys(("configuration", "permissions", "disk"), "ok"),
        **dict.fromkeys(("models", "agent Claude Code"), "hint"),
    }

    write(scratch.data / "notes" / "conv_a.json", "no note")
    scratch.configure('[folders]\nwiki = "~/absent"')
    (scratch.data / "archive.duckdb").chmod(0o644)
    assert problems(scratch) == {"source wiki", "source notes", "permissions"}

    scratch.configure('[redact]\nbad = "("')
    assert problems(scratch) >= {"ingest", "configuration"}


def test_what_is_in_order_or_has_just_been_repaired_is_no_problem(scratch):
    (scratch.home / "clients" / "a-nda").mkdir(parents=True)
    scratch.run("note", "add", "Keep the quokka cache.")
    scratch.configure('exclude = ["~/clients/*-nda"]')
    [note] = (scratch.data / "notes").glob("*.json")
    note.write_text("{broken")
    scratch.run("ingest")
    found = diagnosis(scratch)
    assert (found["configuration"], found["recovery"]) == ("ok", "hint")
    assert "problem" not in found.values()


def test_an_index_or_archive_that_differs_is_a_problem_even_amid_an_ingest(scratch, monkeypatch):
    Project(scratch.home).write("one", user(1, "alpha"), reply(2, "bravo"))
    with scratch.memory() as memory:
        assert "problem" not in [found["verdict"] for found in memory.checkup()]
    monkeypatch.setattr(engine, "CATCH_UP_SECONDS", 0)
    monkeypatch.setattr(Sync, "is_idle", False)
    for check, damage in {
        "index": "UPDATE observations SET echo = true",
        "archive": "DELETE FROM observations WHERE idx = 1",
    }.items():
        with duckdb.connect(str(scratch.data / "archive.duckdb")) as database:
            database.execute(damage)
        with scratch.environment(), aggregator.connect(service=False) as memory:
            assert [f["check"] for f in memory.checkup() if f["verdict"] == "problem"] == [check]


def test_it_answers_when_the_archive_is_damaged(scratch):
    scratch.configure("")
    (archive := scratch.data / "archive.duckdb").write_bytes(noise := bytes(range(256)) * 99)
    done = scratch.run("doctor")
    assert done.returncode == 1
    for words in ("problem service: The archive", "aggregator import", "ok      disk"):
        assert words in done.stdout
    assert archive.read_bytes() == noise
