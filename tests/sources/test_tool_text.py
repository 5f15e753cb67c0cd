import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.adapter.calls import absolute_path, describe_input, edit_text


def test_input_is_named_lines_without_escapes():
    given_input = {
        "query": 'say "hi"\nthen go',
        "todos": [{"content": "one", "done": False}, {"content": "two"}],
        "limit": 0,
        "unset": None,
    }
    assert describe_input(given_input).split("\n") == [
        'query: say "hi"',
        "then go",
        "todos.content: one",
        "todos.done: false",
        "todos.content: two",
        "limit: 0",
    ]


def test_an_edit_is_its_path_then_a_diff():
    assert edit_text("/a.py", "keep\nold\n", "keep\nnew\n") == "/a.py\n keep\n-old\n+new"


def test_a_huge_edit_is_not_matched_up():
    lines = edit_text("", "same\n" * 600, "same\n" * 600).split("\n")
    assert lines == ["-same"] * 600 + ["+same"] * 600


@settings(derandomize=True, max_examples=50)
@given(*[st.lists(st.sampled_from(["a", "b", "-c"]))] * 2)
def test_a_diff_holds_both_texts(old, new):
    lines = edit_text("", "\n".join(old), "\n".join(new)).splitlines()
    assert [line[1:] for line in lines if line[0] != "+"] == old
    assert [line[1:] for line in lines if line[0] != "-"] == new


@pytest.mark.parametrize(
    ("path", "cwd", "expected"),
    [
        ("src/../a.py", "/work", "/work/a.py"),
        ("/etc/hosts", "C:\\work", "/etc/hosts"),
        ("src/a.py", "C:\\work", "C:\\work\\src\\a.py"),
        ("D:/x/a.py", "/work", "D:\\x\\a.py"),
        ("a.py", "\\\\server\\share\\work", "\\\\server\\share\\work\\a.py"),
        ("~/a.py", "/work", "~/a.py"),
        ("a.py", None, "a.py"),
    ],
)
def test_paths_follow_the_system_that_wrote_them(path, cwd, expected):
    assert absolute_path(path, cwd) == expected
