"""Codex: finding rollouts, and reading the ones that real versions wrote."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.adapter import Abandoned, Cursor, Observation, Problem, Session, Usage, file_unit
from aggregator.sources.codex import Codex
from reading import configured, only, read_all, read_unit
from samples import PUBLIC, RECORDED, needs_public, public_phrases, recorded_sessions

SAMPLES = Path(__file__).parent / "codex_samples"
ROLLOUTS = sorted(
    [*SAMPLES.glob("*.jsonl"), *RECORDED.glob(".codex/**/rollout-*"), *PUBLIC.glob(".codex/**/ro*")]
)
TYPES = {
    "user_prompt": "user",
    "assistant_text": "assistant",
    "tool_input": "tool_use",
    "tool_output": "tool_result",
    "compaction_summary": "summary",
    "injected_context": "system",
}


def codex(home, **variables):
    return configured(Codex, "codex", home, **variables)[0]


def read_file(path, cursor=None):
    return read_unit(codex(path.parent), file_unit(path), cursor)


def contents(items):
    return [item for item in items if not isinstance(item, Cursor)]


def said(items, kind):
    return [event.text for event in only(Observation, items) if event.type == kind]


def calls(items):
    """Each call's tool, all of its output, and its last outcome."""
    events = only(Observation, items)
    for use in events:
        if use.tool:
            results = [event for event in events if event.call_key == use.key]
            yield use.tool, "".join(result.text for result in results), results[-1].is_error


@pytest.fixture(scope="module", params=recorded_sessions("codex"), ids=lambda truth: truth["label"])
def recorded(request):
    truth = request.param
    items = contents(read_all(codex(RECORDED)))
    own = [i for i in items if getattr(i, "session_id", None) == truth["session_id"]]
    return truth, own, [s for s in only(Session, items) if s.id == truth["session_id"]]


def test_recorded_session_details(recorded):
    truth, _, sessions = recorded
    first = sessions[0]
    assert (first.cwd, first.branch) == (truth["project"], truth["branch"])
    assert (first.parent_id, first.forked_from) == (truth["parent_id"], truth["forked_from"])
    assert first.agent_type == ("cache_audit" if truth["parent_id"] else None)
    assert first.repository == (truth["branch"] and "https://git.example.com/acme/shop-api.git")
    assert sessions[-1].title == truth["title"]


def test_recorded_words_come_once_in_the_right_type(recorded):
    truth, items, _ = recorded
    assert said(items, "user") == truth["prompts"]
    assert len(said(items, "summary")) == truth["compactions"]
    for phrase in truth["phrases"]:
        found = [event.type for event in only(Observation, items) if phrase["text"] in event.text]
        assert found == [TYPES.get(phrase["kind"], phrase["kind"])], phrase
    for noise in ("vendor text", "gAAAAA", "environment_context", "Wall time", "Another language"):
        assert not any(noise in event.text for event in only(Observation, items))


def test_recorded_calls(recorded):
    truth, items, _ = recorded
    made = list(calls(items))
    commands = [{"command": t.command, "failed": failed} for t, _, failed in made if t.command]
    assert commands == truth["commands"]
    uses = [(use, failed) for tool, _, failed in made for use in tool.files]
    for action, fact in [("write", "written"), ("edit", "edited"), ("delete", "deleted")]:
        changed = [use.path for use, failed in uses if use.action == action and failed is False]
        assert changed == truth[f"files_{fact}"]
    assert [use.path for use, failed in uses if failed] == truth["failed_edits"]
    assert [tool.name for tool, _, _ in made if tool.name.startswith("mcp__")] == [
        f"mcp__{call['server']}__{call['tool']}" for call in truth["mcp_calls"]
    ]


def test_recorded_tokens(recorded):
    truth, items, _ = recorded
    usages = {usage.key: usage for usage in only(Usage, items)}.values()
    for purpose, fact in [("response", "tokens"), ("compaction", "compaction_tokens")]:
        spent = [usage for usage in usages if usage.purpose == purpose]
        totals = {name: sum(getattr(usage, name) for usage in spent) for name in truth["tokens"]}
        assert (totals if spent else None) == truth[fact]
    assert sum(usage.purpose == "response" for usage in usages) == truth["api_responses"]


def test_results_name_their_subagent_and_summaries_their_size():
    events = only(Observation, read_all(codex(RECORDED)))
    (child,) = (truth["session_id"] for truth in recorded_sessions("codex") if truth["parent_id"])
    assert [event.subagent_id for event in events if event.subagent_id] == [child]
    assert [event.tokens_before for event in events if event.type == "summary"] == [9678]


@needs_public
def test_public_phrases():
    items = read_all(codex(PUBLIC))
    assert not only(Problem, items)
    for phrase in public_phrases("codex"):
        own = [e for e in only(Observation, items) if e.session_id == phrase["session_id"]]
        found = said(own, TYPES.get(phrase["where"], phrase["where"]))
        count = sum(phrase["phrase"] in text for text in found)
        assert count >= 1 if phrase["where"] == "tool_output" else count == 1, phrase


def test_each_call_in_a_script_has_its_own_outcome():
    items = read_file(SAMPLES / "scripts.jsonl")
    refusal = "apply_patch verification failed: Failed to find expected lines in "
    assert [(tool.command or tool.name, text, failed) for tool, text, failed in calls(items)] == [
        ("mcp__tracker__get_ticket", "Refunds round the wrong way.", False),
        ("exec", "", False),
        ("echo alpha; test alpha = alpha", "alpha\n", False),
        ("echo beta; test beta = alpha", "beta\n", True),
        ("exec", "checksum is 42042", False),
        ("echo booting; sleep 2; echo crashed; exit 3", "booting\ncrashed\n", True),
        ("sleep 2; echo tardy", "tardy\n", False),
        ("apply_patch", "Success. Updated the following files:\nA a.txt\n", False),
        ("apply_patch", refusal + "/home/dev/shop/a.txt:\nabsent", True),
        ("echo listening; sleep 20", "listening\n", True),
    ]
    assert sum("SHOP-12" in text for text in said(items, "tool_use")) == 1


@pytest.mark.parametrize("sample", ["scripts", "direct"])
def test_versions_without_command_items_still_give_polled_output(sample, tmp_path):
    lines = (SAMPLES / f"{sample}.jsonl").read_bytes().splitlines(keepends=True)
    path = tmp_path / "rollout.jsonl"
    path.write_bytes(b"".join(line for line in lines if b'"CommandExecution"' not in line))
    polled = [call[1:] for call in calls(read_file(path)) if "booting" in (call[0].command or "")]
    assert polled == [("booting\ncrashed\n", True)]


def test_direct_calls():
    made = calls(read_file(SAMPLES / "direct.jsonl"))
    assert [(tool.name, [use.path for use in tool.files], failed) for tool, _, failed in made] == [
        ("exec_command", [], True),
        ("apply_patch", ["/home/dev/shop/a.txt"], True),
        ("apply_patch", ["/home/dev/shop/b.txt"], False),
    ]


def test_legacy_rollout():
    items = read_file(SAMPLES / "legacy.jsonl")
    prompts = ["Why do refunds fail?", "continue", "Drop the table.", "continue", "continue"]
    assert said(items, "user") == prompts
    assert said(items, "thinking") == ["**Reading**", "**Testing**"]
    assert said(items, "summary") == ["Refunds now round."]
    counts = [(u.input, u.cache_read, u.output, u.reasoning) for u in only(Usage, items)]
    assert counts == [(40, 60, 15, 5)] * 7
    text = {event.key: event.text for event in only(Observation, items)}
    (dead,) = only(Abandoned, items)
    assert (text[dead.first_key], text[dead.last_key]) == ("Drop the table.", "Dropped.")


def test_migration_keeps_every_key():
    before, after = (read_file(SAMPLES / f"{name}.jsonl") for name in ("legacy", "migrated"))
    live = [event for event in only(Observation, before) if not event.text.startswith("Drop")]
    assert only(Observation, after) == live
    assert set(only(Usage, after)) < set(only(Usage, before))


def test_archived_and_compressed_files_read_the_same(tmp_path):
    archive = tmp_path / "moved" / "archived_sessions"
    archive.mkdir(parents=True)
    packed = zstandard.compress((SAMPLES / "scripts.jsonl").read_bytes())
    (archive / "rollout-1.jsonl.zst").write_bytes(packed)
    (archive / "notes.txt").write_text("not history")
    found = read_all(codex(tmp_path, CODEX_HOME=archive.parent))
    assert found == read_file(SAMPLES / "scripts.jsonl")


@pytest.mark.parametrize("sample", ROLLOUTS, ids=lambda path: path.stem[-20:])
def test_reading_in_pieces_gives_the_same(sample, tmp_path):
    whole, path = contents(read_file(sample)), tmp_path / sample.name
    pieces, cursor = [], None
    with path.open("wb", buffering=0) as file:
        for line in sample.read_bytes().splitlines(keepends=True):
            for piece in (line[: len(line) // 2], line[len(line) // 2 :]):
                file.write(piece)
                items = read_file(path, cursor)
                pieces, cursor = pieces + contents(items), items[-1].state
                stored = json.dumps(cursor)
                texts = (event.text for event in only(Observation, items) if len(event.text) > 25)
                assert not any(text[-25:] in stored for text in texts)
    assert pieces == whole
    if "2026-08-03" not in sample.name:  # a catalogue, whose ids are all one placeholder
        keys = [event.key for event in only(Observation, whole)]
        assert len(set(keys)) == len(keys)


def test_a_rewritten_file_is_read_from_its_start(tmp_path):
    path = tmp_path / "rollout.jsonl"
    cursor = read_file(shutil.copyfile(SAMPLES / "legacy.jsonl", path))[-1].state
    shutil.copyfile(SAMPLES / "migrated.jsonl", path)
    assert read_file(path, cursor) == read_file(path)


def test_a_broken_header_costs_only_itself(tmp_path):
    session_id = "019c0000-0000-7000-8000-000000000001"
    path = tmp_path / f"rollout-2026-02-01T10-00-00-{session_id}.jsonl"
    path.write_bytes((SAMPLES / "legacy.jsonl").read_bytes()[30:])
    items = read_file(path)
    assert [problem.line for problem in only(Problem, items)] == [1]
    assert only(Observation, items) == only(Observation, read_file(SAMPLES / "legacy.jsonl"))


@pytest.mark.parametrize("name", ["rollout-1.jsonl", "rollout-1.json"])
def test_a_foreign_file_is_a_problem(name, tmp_path):
    (tmp_path / name).write_text('{"colour": "red"}\n')
    (problem,) = contents(read_file(tmp_path / name))
    assert "looks like a Codex session" in problem.message


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(sorted(SAMPLES.glob("*.jsonl"))), st.randoms(use_true_random=True))
def test_odd_values_are_not_problems(tmp_path_factory, sample, random):
    lines = [json.loads(line) for line in sample.read_bytes().splitlines()]
    for holder, key in random.sample([place for line in lines for place in places(line)], 60):
        holder[key] = random.choice([None, 7, 1.5, True, "", "odd", [], [None], {}, {"a": []}])
    path = tmp_path_factory.getbasetemp() / "odd.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    items = read_file(path)
    assert not only(Problem, items)
    assert only(Observation, items)
    assert contents(read_file(path, items[-1].state)) == []


def test_a_title_that_is_only_in_the_state_database(tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/state_5.sqlite").write_bytes(b"an earlier version's")
    rows = [
        ("seeded", "Fix the cart", "Fix the cart", None),
        ("retitled", "Cents", "Fix the cart", None),
        ("named", "Fix the cart", "Fix the cart", "Rounding"),
    ]
    with closing(sqlite3.connect(tmp_path / ".codex/state_10.sqlite")) as database, database:
        database.execute("CREATE TABLE threads (id, title, first_user_message, name)")
        database.executemany("INSERT INTO threads VALUES (?, ?, ?, ?)", rows)
    assert read_all(codex(tmp_path)) == [Session("named", "Rounding"), Session("retitled", "Cents")]
