"""What guards only Windows or a Mac, switched on wherever the tests run."""

import shutil
import subprocess
import sys

import pytest
import tantivy

from aggregator.adapter import git
from aggregator.store.local import segments


def test_a_damaged_index_is_noticed_without_opening_its_list_of_files(tmp_path, monkeypatch):
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("text", stored=True)
    writer = tantivy.Index(schema.build(), str(tmp_path)).writer()
    writer.add_document(tantivy.Document(text="banker rounding"))
    writer.commit()
    writer.wait_merging_threads()
    (tmp_path / "meta.json").unlink()
    monkeypatch.setattr(segments, "_OPEN_FILES_STAY", True)
    checker = segments.Segments(tmp_path)
    assert checker.damage(thorough=True, has_writer=True) is None

    [terms] = tmp_path.glob("*.term")
    first, *rest = terms.read_bytes()
    terms.write_bytes(bytes([first ^ 1, *rest]))
    assert "checksum" in checker.damage(thorough=True, has_writer=True)


@pytest.mark.parametrize(("exit_code", "expected"), [(0, "/usr/bin/git"), (2, None)])
def test_a_macs_git_is_used_only_with_its_developer_tools(monkeypatch, exit_code, expected):
    asked = subprocess.CompletedProcess([], exit_code)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr("os.path.isabs", lambda path: True)
        patch.setattr(shutil, "which", lambda *_, **__: "/usr/bin/git")
        patch.setattr(subprocess, "run", lambda *_, **__: asked)
        patch.setattr(git, "_is_stub", git._is_stub.__wrapped__)
        assert git.git_program() == expected
