"""A disk that is full, read-only or not connected loses nothing, and is used again afterwards."""

import random
import shutil
from contextlib import suppress

import pytest

import aggregator
from aggregator import AggregatorError
from claude_code_files import Project, user
from leaks import held
from scratch import eventually, ids

pytestmark = pytest.mark.slow


def fill(folder, but=0):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(folder).free - but))


def test_a_full_disk(scratch, archived, mounted):
    scratch.data.mkdir()
    project = Project(scratch.home)
    with mounted(scratch.data, "-t", "tmpfs", "-o", "size=40m", "tmpfs"):
        shutil.copytree(archived, scratch.data, dirs_exist_ok=True)
        with scratch.memory() as memory:
            note = ids(memory.search("numbat"))  # a write as small as its mark may still fit
            fill(scratch.data, but=100_000)
            project.write("three", user(21, f"alpha {random.Random(1).randbytes(200_000).hex()}"))
            with pytest.raises(AggregatorError, match="No space left"):
                memory.ingest()
            fill(scratch.data)
            for write in (lambda: memory.add_note("lost"), lambda: memory.forget(note)):
                with pytest.raises(AggregatorError, match=r"space.*(room|free space)"):
                    write()
            page = memory.search("alpha", page_size=1)
            assert "No space left" in page["notice"]
            rest = memory.search("alpha", page_token=page["next_page_token"])
            assert {*ids(page), *ids(rest)} == {"one", "two"}
            assert memory.backup(str(scratch.home))["bytes"]

            (scratch.data / "filler").unlink()
            eventually(lambda: memory.search("alpha", drilldown=True)["total"] == 3)
            eventually(lambda: not memory.warnings())
        fill(scratch.data)
        found = scratch.json("search", "alpha")
        assert found["total"] == 3
        assert "No space left" in found["notice"]


def test_a_forget_that_lacks_room_says_what_it_did(scratch, mounted):
    scratch.data.mkdir()
    project, noise = Project(scratch.home), random.Random(1).randbytes(1_500_000).hex(" ", 8)
    project.write("one", user(1, "okapi"))
    project.write("large", user(11, noise))
    with mounted(scratch.data, "-t", "tmpfs", "-o", "size=80m", "tmpfs"):
        with scratch.memory():
            pass
        with scratch.memory() as memory:
            fill(scratch.data, but=1_500_000)
            with pytest.raises(AggregatorError, match=r"is forgotten.*bytes are still"):
                memory.forget(["one"])
            project.write("new", user(21, "tapir"))
            memory.ingest()
            assert ids(memory.search("okapi OR tapir")) == ["new"]
            assert "erasing" in [found["check"] for found in memory.checkup()]
            (scratch.data / "filler").unlink()
            memory.ingest()
            assert held(scratch, ["okapi", "tapir"]) == ["tapir"]


def test_a_read_only_data_folder(stocked, mounted):
    Project(stocked.home).write("three", user(21, "alpha"))
    with stocked.environment(), aggregator.connect() as memory:
        with mounted(stocked.data, "--bind", "-o", "ro", stocked.data):
            found = memory.search("alpha")
            assert sorted(ids(found)) == ["one", "two"]
            assert "Read-only file system" in found["notice"]
            with pytest.raises(AggregatorError, match=r"Read-only.*permissions"):
                memory.forget(["one"])
            assert memory.backup(str(stocked.home))["bytes"]
        memory.ingest()
        assert memory.search("alpha")["total"] == 3


def test_a_read_only_folder_answers_without_its_index_but_not_against_a_new_rule(stocked, mounted):
    shutil.rmtree(stocked.data / "index")
    with stocked.environment(), aggregator.connect() as memory:
        with mounted(stocked.data, "--bind", "-o", "ro", stocked.data):
            assert memory.search("alpha")["total"] == 2
        stocked.configure('exclude = ["/work"]')
        with (
            mounted(stocked.data, "--bind", "-o", "ro", stocked.data),
            pytest.raises(AggregatorError, match="Read-only"),
        ):
            memory.search("alpha")


def test_an_empty_mount_point_is_not_a_deletion(scratch):
    wiki, laptop = scratch.home / "wiki", scratch.home / "laptop"
    wiki.mkdir()
    (wiki / "a.md").write_text("pangolin")
    Project(laptop).put("memory/MEMORY.md", "pangolin too")
    scratch.configure('[folders]\nwiki = "~/wiki"\n[homes]\nlaptop = "~/laptop"')
    with scratch.memory() as memory:
        disk = wiki.rename(scratch.home / "disk")
        wiki.mkdir()
        away = laptop.rename(scratch.home / "away")
        memory.ingest()
        found = memory.search("pangolin")
        assert found["total"] == 2
        assert f"{wiki} seems not to be mounted" in found["notice"]
        assert "correct laptop under [homes]" in found["notice"]

        wiki.rmdir()
        disk.rename(wiki)
        away.rename(laptop)
        (wiki / "a.md").unlink()
        memory.ingest()
        assert memory.warnings() == []
        assert [row["source"] for row in memory.search("pangolin")["records"]] == ["memory"]


def test_a_disk_inside_a_folder_is_not_deleted_by_unmounting(scratch, mounted):
    (stick := scratch.home / "wiki" / "stick").mkdir(parents=True)
    (stick.parent / "a.md").write_text("pangolin")
    scratch.configure('[folders]\nwiki = "~/wiki"')
    with scratch.memory() as memory:
        with mounted(stick, "-t", "tmpfs", "tmpfs"):
            (stick / "b.md").write_text("pangolin")
            memory.ingest()
        (stick.parent / "a.md").unlink()
        memory.ingest()
        assert ids(memory.search("pangolin")) == ["wiki:stick/b.md"]
