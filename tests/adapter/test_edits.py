"""Edits become text, and are read back from it."""

from aggregator.adapter import Edit, FileUse, Observation, Tool
from aggregator.adapter.calls import describe_call
from aggregator.adapter.edits import read_edits, with_edits_as_text


def test_each_edit_comes_back_as_it_was_given():
    edits = [
        Edit("/a", "edit", "@@\n-x\n+y"),
        Edit("/b", "write", content="- item\n/b\n/a\nname: value"),
        Edit("/c", "delete"),
        Edit("/c", "write", content="again"),
        Edit("/e", "rename", "-p\n+q", old_path="/d"),
        Edit("/f", "write", "-was\n+is"),
    ]
    call = Observation("s", "k", "tool_use", "why: so", tool=Tool("patch"), edits=tuple(edits))
    stored = with_edits_as_text(call)
    *same, overwrite = read_edits(stored.tool.files, stored.text)
    assert same == edits[:5]
    assert overwrite.diff.endswith("\n-was\n+is")


def test_the_releases_renames_and_arguments_are_understood():
    files = [FileUse("/a", "delete"), FileUse("/b", "write"), FileUse("/c", "edit")]
    assert read_edits(files, "/a\n/b\n@@\n-x\n/c\n+y\nreplace_all: true") == [
        Edit("/b", "rename", "@@\n-x", old_path="/a"),
        Edit("/c", "edit", "+y"),
    ]


def test_a_result_that_only_lists_paths_gives_no_diff():
    assert read_edits([FileUse("/a", "edit")], "/a\n+y", "Changed:\n/a\n- ok")[0].diff == "+y"


def test_any_agents_arguments_are_not_lines_of_the_file():
    tool, text = describe_call("write_to_file", {"path": "a", "content": "x", "lines": 1}, "/w")
    assert read_edits(tool.files, text) == [Edit("/w/a", "write", content="x")]
    assert "lines: 1" in text
    blocks = "------- SEARCH\nx\n=======\ny\n+++++++ REPLACE"
    tool, text = describe_call("replace_in_file", {"path": "a", "diff": blocks}, "/w")
    assert read_edits(tool.files, text) == [Edit("/w/a", "edit", "-x\n+y")]
