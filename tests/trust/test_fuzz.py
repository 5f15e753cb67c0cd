"""No input makes a hand-written parser raise. FUZZ_EXAMPLES=5000 makes the run a long one."""

import io
import json
import os
import re
import sqlite3
import zipfile
from contextlib import closing, suppress
from importlib.metadata import entry_points

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator import AggregatorError
from aggregator.adapter import Problem, Unit, Unknown
from aggregator.adapter.calls import patch_input
from aggregator.admin.backup import MANIFEST, manifest_of
from aggregator.config import load_config
from aggregator.ingest.normaliser import Normaliser
from aggregator.notes.claude_memory import Unusable, read_record
from aggregator.notes.folder import NoteFolder
from aggregator.sources._shared.front_matter import split_front_matter
from aggregator.sources._shared.html import html_text
from aggregator.sources._shared.json_stream import array_items
from aggregator.sources.codex.javascript import read_script
from aggregator.sources.mail.mbox import envelopes
from aggregator.text.masking import Masker
from editor_files import write
from reading import configured
from record_files import POSTS, backup, calendar, entry, letter, mbox, task
from samples import RECORDED

fuzzing = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 20)))
MASKER = Masker()
PREPARER = Normaliser(MASKER)
ODD = ["null", "[]", "{}", "-1", "1e999", "9" * 30, "true", '""', '"\\ud83d"', '"\\u0000"', "[[1]]"]
NOISE = st.binary(max_size=6) | st.sampled_from([*map(str.encode, ODD), b"\n", b'"', b"\r", b","])
EDITS = st.lists(st.tuples(st.integers(0, 10**7), st.integers(0, 30), NOISE), max_size=4)
SWAPS = st.lists(st.tuples(st.integers(0, 10**7), st.sampled_from(ODD)), max_size=12)
VALUE = re.compile(rb'(?<=":) ?(?:"(?:[^"\\]|\\.)*"|[\w.-]+|\[[^][{}]*\]|\{[^][{}]*\})')


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=25).map("".join)


def damaged(data, swaps, edits):
    """With some JSON values swapped for odd ones, and some bytes for others."""
    places = [found.span() for found in VALUE.finditer(data)] if swaps else []
    chosen = {places[at % len(places)]: odd for at, odd in swaps if places}
    for (start, end), odd in sorted(chosen.items(), reverse=True):
        data = data[:start] + odd.encode() + data[end:]
    for at, lost, noise in edits:
        at %= len(data) + 1
        data = data[:at] + noise + data[at + lost :]
    return data


def recorded(pattern):
    path = min(RECORDED.glob(pattern), key=lambda path: abs(path.stat().st_size - 25_000))
    return path.relative_to(RECORDED).as_posix(), path.read_bytes()


def as_json(*values):
    return "\n".join(map(json.dumps, values)).encode()


SAID = [{"type": "text", "text": "<task>hi</task><read_file><path>a</path></read_file>"}]
USED = [{"type": "tool_use", "id": "t", "name": "Shell", "input": {"command": "ls"}}]
NODE = {"id": "m", "author": {"role": "user"}, "create_time": 17e8, "content": {"parts": ["hi"]}}
CHAT = {"id": "c", "title": "t", "current_node": "m", "mapping": {"m": {"message": NODE}}}
TURN = {"uuid": "m", "sender": "human", "text": "hi", "created_at": "2025-01-01", "content": SAID}
REQUEST = {"requestId": "r", "timestamp": 1, "message": {"text": "a"}, "response": [{"value": "b"}]}
EVENT = "UID:1", "SUMMARY:a", "DTSTART;TZID=Europe/Paris:20250101T100000", "RRULE:FREQ=DAILY"
SAMPLES = {
    "claude-code": recorded(".claude/projects/*/*.jsonl"),
    "codex": recorded(".codex/sessions/**/*.jsonl"),
    "gemini-cli": recorded(".gemini/tmp/*/chats/*.jsonl"),
    "copilot-cli": recorded(".copilot/*/*/events.jsonl"),
    "pi": recorded(".pi/**/*.jsonl"),
    "opencode": recorded(".local/**/opencode.db"),
    "memory": (
        ".claude/projects/-a/memory/a.md",
        b"---\nname: a\ntags: [b]\ndate: 2025-01-01\n---\nc",
    ),
    "cursor": (
        ".cursor/projects/a/agent-transcripts/b/b.jsonl",
        as_json(*({"role": r, "message": {"content": SAID + USED}} for r in ("user", "assistant"))),
    ),
    "cline": (
        ".cline/data/tasks/1/api_conversation_history.json",
        as_json([{"role": r, "ts": 1, "content": SAID + USED} for r in ("user", "assistant")]),
    ),
    "vscode-copilot": (
        ".config/Code/User/workspaceStorage/a/chatSessions/b.jsonl",
        as_json(
            {"kind": 0, "v": {"sessionId": "b", "requests": [REQUEST]}},
            {"kind": 2, "k": ["requests"], "v": [REQUEST], "i": 1},
            {"kind": 1, "k": ["requests", 0, "result"], "v": {"metadata": {}}},
        ),
    ),
    "aider": (
        ".aider.chat.history.md",
        b"# aider chat started at 2025-01-01 10:00:00\n\n#### hi\n\nyes\n\n> Applied edit to a\n",
    ),
    "chatgpt": ("conversations.json", as_json([CHAT, CHAT])),
    "claude-web": ("conversations.json", as_json([{"uuid": "c", "chat_messages": [TURN]}])),
    "mail": ("all.mbox", mbox(letter("a"), letter("é", "> b"))),
    "calendar": ("a.ics", calendar(entry(*EVENT), entry(*EVENT, kind="VTODO")).encode()),
    "ticktick": ("a.csv", backup(task("a"), task("b", Due_Date="1/2/2025")).encode()),
    "substack": (
        "posts.csv",
        f"{POSTS}1.a,2025-01-01T10:00:00Z,true,newsletter,all,A,B\n".encode(),
    ),
}


def read_through(source, home, path):
    adapter_type = entry_points(group="aggregator.sources")[source].load()
    [adapter] = configured(adapter_type, source, home)

    def read():
        units = [unit for unit in adapter.units() if isinstance(unit, Unit)]
        for unit in units or adapter.recognise(path):
            for item in adapter.read(unit, None):
                if not isinstance(item, Unknown):  # which the worker only counts
                    yield from PREPARER.prepare(item)

    return read


@pytest.mark.parametrize("source", SAMPLES)
def test_a_damaged_file_is_read_or_explained(source, tmp_path):
    name, data = SAMPLES[source]
    path = write(tmp_path / name)
    write(tmp_path / "posts" / "1.a.html", "<p>a</p>")
    path.write_bytes(data)
    read = read_through(source, tmp_path, path)
    assert [item for item in read() if hasattr(item, "text") or hasattr(item, "body")]

    @fuzzing
    @given(SWAPS, EDITS)
    def check(swaps, edits):
        if path.suffix == ".db":
            path.write_bytes(data)
            with closing(sqlite3.connect(path)) as database, database:
                database.create_function("damaged", 1, lambda row: damaged(row, swaps[:2], edits))
                for table in ("message", "part"):
                    database.execute(f"UPDATE {table} SET data = damaged(CAST(data AS BLOB))")
        else:
            path.write_bytes(damaged(data, swaps, edits))
        with suppress(AggregatorError):
            assert all(item.message for item in read() if isinstance(item, Problem))

    check()


@fuzzing
@given(made_of(*'[]{}",:\\ ', *ODD, '"conversations":'))
def test_a_json_stream_ends_and_gives_what_came_before_the_damage(rest):
    stream = io.BytesIO(f'[{{"id": 1}}, {rest}'.encode())
    assert next(iter(list(array_items(stream)))) == {"id": 1}


@fuzzing
@given(made_of("From ", ">From ", "a@b Wed Mar 05 10:00:00 2025", "\n", "\r\n", "Subject: a"))
def test_a_mailbox_keeps_its_first_message(rest):
    assert list(envelopes(io.BytesIO(mbox(letter("first")) + rest.encode())))


@fuzzing
@given(made_of("---\n", "+++\n", "a: ", "a = ", "- ", "\n", "  ", *"[]{}\"'&*!|>?", *ODD))
def test_front_matter_leaves_the_text_after_it(matter):
    assert split_front_matter(f"---\n{matter}\n---\nthe end")[1].endswith("the end")


@fuzzing
@given(
    made_of("*** Begin Patch\n", "*** Add File: ", "*** Move to: ", "\n", "+", "../", "C:\\", " ")
)
def test_a_patch_shows_each_file_that_it_names(patch):
    tool, text = patch_input(patch, "/work")
    assert all(file.path in text for file in tool.files)


@fuzzing
@given(
    made_of(
        *("tools.exec_command(", "tools.apply_patch(", "tools.write_stdin(", "{cmd:", "/*", "//"),
        *("*** Begin Patch", "*** End Patch", "\\u{fffff}", "\\ud83d", "${", *"\"'`\\(){},:"),
    )
)
def test_a_script_yields_only_calls_that_it_spells_out(source):
    assert all(f"tools.{call.name}" in source for call in read_script(source).calls)


@fuzzing
@given(
    made_of(
        *("exclude = ", "redact = ", "[redact]\n", "[sources.a]\n", "[prices.a]\n", "[homes]\n"),
        *("models = ", "sources = ", "a = ", '"~"', '"C:\\a"', '"("', "\n", *'[]{}"“”,', *ODD),
    )
)
def test_a_configuration_is_used_or_refused_with_a_remedy(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_text(text, "utf-8")
    try:
        outcome = Masker(load_config(path).redact).mask("a text")
    except AggregatorError as error:
        outcome = error.remediation
    assert outcome


NOTE = {"format": 1, "id": "conv_a", "title": "t", "content": "c", "tags": ["a"], "user_id": "u"}
NOTE |= dict.fromkeys(("date", "created_at", "updated_at"), "2025-01-01T10:00:00Z")


@fuzzing
@given(SWAPS, EDITS)
def test_a_damaged_note_is_read_or_explained(tmp_path_factory, swaps, edits):
    folder = NoteFolder(tmp_path_factory.getbasetemp())
    data = as_json(NOTE | {"earlier": [{"title": "s"}], "messages": [{"content": "m"}]})
    write(file := folder.file_of("conv_a")).write_bytes(damaged(data, swaps[:2], edits[:1]))
    with suppress(AggregatorError):
        assert list(PREPARER.prepare(folder.read(file).masked(MASKER.mask).record()))
    with suppress(Unusable):
        assert read_record(file).note.id


@fuzzing
@given(EDITS)
def test_a_damaged_backup_is_recognised_or_not(edits):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(zipfile.ZipInfo(MANIFEST), '{"format": 1}', zipfile.ZIP_DEFLATED)
    in_place = [(at, len(noise), noise) for at, _, noise in edits]
    assert manifest_of(io.BytesIO(damaged(packed.getvalue(), [], in_place))) in (
        None,
        {"format": 1},
    )


@fuzzing
@given(
    made_of("<p>", "</", "<pre>", "<table>", "<td>", "<script>", "<!--", "<li>", "&#", "\0", ">")
)
def test_html_keeps_the_text_before_the_damage(rest):
    assert html_text(f"<p>start</p>{rest}").startswith("start")
