"""What is derived is rebuilt unasked. A damaged archive is made again, and kept aside."""

import os
import random
import shutil
from contextlib import closing
from unittest import mock

import duckdb
import pytest

import aggregator
from aggregator import AggregatorError
from aggregator.store.local.archive import Archive
from aggregator.store.local.index import TextIndex
from aggregator.store.local.migrations import MIGRATIONS
from aggregator.store.rows import RecordRow
from leaks import everything_stored, rows_of
from migrating import one_more_migration
from models import give_models
from scratch import eventually, ids

pytestmark = pytest.mark.slow


def spoil(file, start=0.3, end=0.6):
    size = file.stat().st_size
    with file.open("r+b") as opened:
        opened.seek(int(size * start))
        opened.write(random.Random(1).randbytes(int(size * (end - start))))


def largest(folder, pattern):
    return max(folder.glob(pattern), key=os.path.getsize)


def test_the_index_is_rebuilt_under_a_running_service(stocked):
    index = stocked.data / "index"
    spoil(largest(index, "*.pos"))
    with stocked.memory() as memory:
        assert ids(memory.search('"word1500 word1501"')) == ["one"]
        for part in ("store", "idx", "term"):
            spoil(file := largest(index, f"*.{part}"))
            eventually(lambda: ids(memory.search("word1500")) == ["one"] and not file.exists())
        shutil.rmtree(index)
        memory.add_note("gerenuk")
        assert memory.search("alpha OR gerenuk OR numbat")["total"] == 4
        assert (index / "meta.json").exists()


def test_damage_that_leaves_no_trace_on_the_file_is_found_by_the_search_that_meets_it(stocked):
    with stocked.memory() as memory:
        for file in (stocked.data / "index").glob("*.store"):
            before = file.stat()
            spoil(file, 0, 0.5)
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert "word1500" in memory.search("word1500")["records"][0]["content"]


def test_replies_say_that_the_index_is_being_rebuilt(stocked):
    shutil.rmtree(stocked.data / "index")
    with (
        stocked.environment(),
        mock.patch("aggregator.engine.CATCH_UP_SECONDS", 0),
        aggregator.connect(service=False) as memory,
    ):
        with mock.patch.object(TextIndex, "commit"), mock.patch.object(TextIndex, "is_committed"):
            assert "being rebuilt" in memory.search("alpha")["notice"]
        memory.ingest()
        assert memory.warnings() == []


def test_damaged_vectors_are_made_again(stocked):
    stocked.configure('[models]\nreranker = ""')
    give_models(stocked, reranker="")
    with stocked.memory() as memory:
        memory.forget(["one"])
        whole = memory.embed()["embedded"]
    spoil(file := largest(stocked.data / "vectors", "*.int8"), 0, 1)
    spoilt = file.read_bytes()
    with stocked.memory() as memory:
        eventually(lambda: memory.embedding_status()["embedded"] == whole)
        assert ids(memory.search("bravo mode:semantic"))[0] == "two"
    assert file.read_bytes() != spoilt


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: spoil(file, 0, 1),
        lambda file: spoil(file, 0.2, 0.9),
        lambda file: os.truncate(file, file.stat().st_size // 2),
        lambda file: os.truncate(file, 0),
    ],
    ids=["random", "middle", "cut", "empty"],
)
def test_a_damaged_archive_is_made_again_and_kept_aside_until_something_is_erased(stocked, damage):
    damage(file := stocked.data / "archive.duckdb")
    before = file.read_bytes()
    with stocked.memory() as memory:
        [mention] = [found for found in memory.checkup() if found["check"] == "recovery"]
        assert "made again from its journal" in mention["detail"]
        [aside] = stocked.data.glob("archive.damaged-*.duckdb")
        assert aside.read_bytes() == before
        memory.forget(["two"])
        assert ids(memory.search("alpha")) == ["one"]
    assert not aside.exists()
    assert "bravo" not in everything_stored(stocked.data)


def test_what_cannot_be_recovered_is_left_alone(stocked):
    for name in ("archive.duckdb", "archive.journal"):
        spoil(stocked.data / name, 0, 1)
    files = [*stocked.data.glob("archive.*"), *stocked.data.glob("index/*")]
    before = [file.read_bytes() for file in files]
    with pytest.raises(AggregatorError, match=r"left as it is.*aggregator import"):  # noqa: SIM117
        with stocked.memory():
            pass
    assert [file.read_bytes() for file in files] == before


def test_a_newer_archive_is_left_alone_with_its_log(stocked):
    file = stocked.data / "archive.duckdb"
    with duckdb.connect(str(file)) as newer:
        newer.execute("PRAGMA disable_checkpoint_on_shutdown")
        newer.execute("UPDATE facts SET value = '999' WHERE name = 'format'")
    before = {one: one.read_bytes() for one in stocked.data.glob("archive.*")}
    with pytest.raises(AggregatorError, match=r"format 999.*Upgrade aggregator"):
        Archive(file)
    assert {one: one.read_bytes() for one in stocked.data.glob("archive.*")} == before


def test_a_migration_takes_a_copy_first_and_one_that_fails_changes_nothing(stocked):
    file, count = stocked.data / "archive.duckdb", "SELECT count(*) FROM observations"
    step = "DELETE FROM observations; SELECT error('no')"
    with one_more_migration(step), pytest.raises(AggregatorError, match="new format"):
        Archive(file)
    assert rows_of(stocked.data, count) == [(3,)]
    file.with_suffix(f".format-{len(MIGRATIONS)}.duckdb").replace(file)
    assert rows_of(stocked.data, count) == [(3,)]


def test_a_purged_archive_is_still_compressed(tmp_path):
    chance, file = random.Random(1), tmp_path / "archive.duckdb"
    words = [chance.randbytes(4).hex() for _ in range(100)]
    texts = [" ".join(chance.choices(words, k=500)) for _ in range(3000)]
    with closing(Archive(file)) as archive:
        archive.insert(
            [RecordRow(n, n, "", "", "", "", t, 0, 0, 0, 0) for n, t in enumerate(texts)]
        )
    before = file.stat().st_size
    with closing(Archive(file)) as archive:
        archive.query("DELETE FROM records WHERE id = 1")
        archive.rewrite()
    assert file.stat().st_size <= before < sum(map(len, texts)) / 2
