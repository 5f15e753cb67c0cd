"""One flipped bit, wherever it is, costs nothing."""

import json
import random
import shutil

import pytest

from claude_code_files import Project, user
from flips import flip, middle_of_column
from leaks import everything_stored
from scratch import ids

pytestmark = pytest.mark.slow


def everything(memory):
    """Each session as it is read, and each row as it is found."""
    found = memory.search("alpha OR word1500 OR numbat", drilldown=True, fields="full")["records"]
    [note] = ids(memory.search("numbat"))
    return (
        [memory.messages(name) for name in ("one", "two")],
        sorted((row["stable_id"], row["content"]) for row in found),
        memory.note_versions(note),
    )


def problems(memory):
    return [found for found in memory.checkup() if found["verdict"] == "problem"]


def test_twenty_bits_at_random_places(stocked):
    """One after another, so that each repair must also leave both copies sound."""
    with stocked.memory() as memory:
        expected = everything(memory)
    chance = random.Random(1)
    places = ["archive.duckdb"] * 2 + ["archive.journal", "index/*", "notes*/*.json*"]
    for number in range(20):
        files = [file for file in stocked.data.glob(places[number % 5]) if file.stat().st_size]
        file = chance.choice(sorted(files))
        flip(file, at := chance.randrange(file.stat().st_size), chance.randrange(8))
        with stocked.memory() as memory:
            assert everything(memory) == expected, (file, at)
            assert problems(memory) == [], (file, at)


def test_all_goes_on_after_a_bit_flips_in_the_text(stocked):
    file = stocked.data / "archive.duckdb"
    flip(file, middle_of_column(file, "observations", "text"))
    Project(stocked.home).write("three", user(21, "osprey, written after the damage"))
    with stocked.memory() as memory:
        assert ids(memory.search("osprey")) == ["three"]
        assert memory.backup(str(stocked.home))["bytes"]
        assert problems(memory) == []
    assert stocked.run("export", "-o", stocked.home / "all.json").returncode == 0
    assert len(json.loads((stocked.home / "all.json").read_text())["sessions"]) == 3


@pytest.mark.parametrize("is_missing", [False, True])
def test_with_both_copies_damaged_the_index_stays_and_so_does_forgetting(stocked, is_missing):
    Project(stocked.home).write("three", user(21, "alpha osprey"))
    with stocked.memory() as memory:
        memory.forget(["three"])
        memory.add_note("the last change, which the journal loses")
        expected = everything(memory)
    file, journal = stocked.data / "archive.duckdb", stocked.data / "archive.journal"
    flip(file, middle_of_column(file, "pieces", "text"))
    flip(journal, journal.stat().st_size - 5)
    if is_missing:
        file.unlink()
    index = {file.name for file in stocked.data.glob("index/*.store")}
    with stocked.memory() as memory:
        assert "salvaged" in str(memory.checkup())
        memory.ingest()
        assert everything(memory) == expected
        assert problems(memory) == []
        assert index & {file.name for file in stocked.data.glob("*index/*.store")}
        memory.forget(["two"])
    assert not list(stocked.data.glob("archive.damaged-*"))


def test_a_missing_archive_comes_back_without_what_was_forgotten(stocked):
    Project(stocked.home).write("three", user(21, "alpha osprey"))
    with stocked.memory() as memory:
        memory.forget(["three"])
    (stocked.data / "archive.duckdb").unlink()
    index = {file.name for file in (stocked.data / "index").glob("*.store")}
    with stocked.memory() as memory:
        assert sorted(ids(memory.search("alpha"))) == ["one", "two"]
    assert index == {file.name for file in (stocked.data / "index").glob("*.store")}
    assert "osprey" not in everything_stored(stocked.data)


def test_a_wrong_count_in_the_list_of_segments_is_noticed(stocked):
    meta = json.loads((file := stocked.data / "index" / "meta.json").read_text())
    for segment in meta["segments"]:
        segment["max_doc"] += 1
    file.write_text(json.dumps(meta))
    with stocked.memory() as memory:
        assert memory.search("", drilldown=True)["total"] == 3
        assert problems(memory) == []


@pytest.mark.parametrize("has_copies", [True, False])
def test_a_note_file_that_is_cut_short_is_put_back(stocked, has_copies):
    if not has_copies:  # as the release left it
        shutil.rmtree(stocked.data / "notes.copies")
    [file] = (stocked.data / "notes").iterdir()
    with stocked.memory() as memory:
        file.write_bytes(file.read_bytes()[:-20])
        assert "1 damaged note file" in str(memory.checkup())
        assert memory.note_versions(file.stem)[0]["text"] == "numbat"
        memory.forget([file.stem])
    assert "numbat" not in everything_stored(stocked.data)
