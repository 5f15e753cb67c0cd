"""Six agents, on sessions that the real programs wrote. See `agent_samples/README.md`."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

import pytest

from aggregator.adapter import Abandoned, Observation, Session
from aggregator.adapter.testing import check_adapter
from reading import configured, only, read_all, said
from scratch import Scratch, every_row

SAMPLES = Path(__file__).parent / "agent_samples"
CART = "/home/dev/shop/cart.py"
PROMPTS = ["Round the cart total to cents", "Why two places?"]


class Truth(NamedTuple):
    responses: int
    resume: str
    prompts: list = PROMPTS
    has_subagent: bool = True
    names_server: bool = True


AGENTS = {
    "qwen-code": Truth(13, "qwen --resume"),
    "kimi-code": Truth(11, "kimi --session"),
    "droid": Truth(8, "droid --resume", PROMPTS[:1], has_subagent=False),
    "continue": Truth(9, "cn --fork", has_subagent=False, names_server=False),
    "openhands": Truth(11, "openhands --resume", names_server=False),
    "kilo": Truth(11, "kilo --session", [f'"{one}"' for one in PROMPTS]),
}
each_agent = pytest.mark.parametrize("source", AGENTS)


def lay_out(home):
    for folder in filter(Path.is_dir, SAMPLES.iterdir()):
        shutil.copytree(folder, home / f".{folder.name}")
    (kilo := home / ".local/share/kilo").mkdir(parents=True)
    with closing(sqlite3.connect(kilo / "kilo.db")) as database:
        database.executescript(f"BEGIN;{(SAMPLES / 'kilo.sql').read_text('utf-8')}COMMIT;")
    return home


def adapter_type(source):
    return entry_points(group="aggregator.sources")[source].load()


def read(source, home):
    return read_all(configured(adapter_type(source), source, home)[0])


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("agents"))
    lay_out(scratch.home)
    with scratch.memory() as memory:
        yield scratch, memory


@pytest.fixture
def memory(desk):
    return desk[1]


def main_session(memory, source):
    [card] = memory.search(f'source:{source} type:user "cart total"')["records"]
    return card["stable_id"]


def texts(memory, dsl):
    return [row["content"] for row in every_row(memory, f"{dsl} sort:oldest", drilldown=True)]


@each_agent
def test_it_passes_the_kit(desk, source):
    assert check_adapter(adapter_type(source), desk[0].home, name=source)


@each_agent
def test_prompts_and_replies(memory, source):
    top = f"top:{main_session(memory, source)}"
    assert texts(memory, f"{top} type:user") == AGENTS[source].prompts
    assert texts(memory, f"{top} type:assistant")[:2] == [
        "I will write the cart first.",
        "The total is now rounded to cents.",
    ]


@each_agent
def test_edits(memory, source):
    changes = memory.file_history(CART)["changes"]
    own = [one for one in changes if one["session"]["id"] == main_session(memory, source)]
    assert sorted(one["action"] for one in own) == ["edit", "write"]
    [diff] = [one["diff"] for one in own if one["action"] == "edit"]
    removed, added = (line for line in diff.split("\n") if line.startswith(("-", "+")))
    assert (removed[-18:], added[-21:]) == ("round(sum(prices))", "round(sum(prices), 2)")


@each_agent
def test_commands_and_their_outcomes(memory, source):
    results = f"source:{source} cmd:python3 type:tool_result"
    [failed], [passed] = (texts(memory, f"{results} is:{how}") for how in ("error", "ok"))
    assert "No module named 'basket'" in failed
    assert passed.startswith("3.0")


@each_agent
def test_tokens_count_each_response_once(memory, source):
    query = f"""
        SELECT sum(input), sum(cache_read), sum(output + reasoning)
        FROM usage JOIN sessions ON sessions.id = usage.session WHERE source = '{source}'"""
    responses = AGENTS[source].responses
    assert memory.sql(query)["rows"] == [[600 * responses, 400 * responses, 50 * responses]]


@each_agent
def test_subagents_mcp_calls_and_resuming(memory, source):
    truth, id = AGENTS[source], main_session(memory, source)
    reports = texts(memory, f"session:{id} source:subagents type:assistant")
    assert reports == ["Nobody calls total yet."] * truth.has_subagent
    assert len(texts(memory, f"top:{id} type:tool_use server:tracker")) == truth.names_server
    assert memory.resume(id)["command"] == f"cd /home/dev/shop && {truth.resume} {id}"


def test_a_fork_of_qwen_code_has_only_its_own_turn_and_its_origin_the_compaction(memory):
    origin = main_session(memory, "qwen-code")
    [fork] = memory.search("source:qwen-code Decimal")["records"]
    assert fork["forked_from"] == origin
    assert texts(memory, f"top:{fork['stable_id']}") == ["Try another way", "Use Decimal instead."]
    assert "The cart is rounded." in texts(memory, f"top:{origin} type:summary")[0]


def add_lines(path, *lines):
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def abandoned(items):
    [span] = only(Abandoned, items)
    events = [one for one in only(Observation, items) if one.session_id == span.session_id]
    keys = [one.key for one in events]
    return [one.text for one in events[keys.index(span.first_key) : keys.index(span.last_key) + 1]]


def test_qwen_codes_rewind_and_title(tmp_path):
    log = min(
        lay_out(tmp_path).glob(".qwen/*/*/chats/*"), key=lambda one: "Decimal" in one.read_text()
    )
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    second = [line for line in lines if line["type"] == "user"][1]
    event = second | {"type": "system", "message": None}
    title = {"subtype": "custom_title", "systemPayload": {"customTitle": "Cents"}}
    add_lines(log, event | {"uuid": "r", "subtype": "rewind"}, event | {"uuid": "t"} | title)
    items = read("qwen-code", tmp_path)
    assert abandoned(items)[:2] == ["Why two places?", "Because accounting wants cents."]
    assert Session(log.stem, title="Cents") in items


def test_kimi_codes_undo_and_compaction(tmp_path):
    logs = lay_out(tmp_path).glob(".kimi-code/**/main/wire.jsonl")
    [log] = [one for one in logs if '"forked"' not in one.read_text("utf-8")]
    compaction = {"type": "context.apply_compaction", "summary": "So far, cents.", "time": 1}
    add_lines(log, {"type": "context.undo", "count": 1}, compaction)
    items = read("kimi-code", tmp_path)
    assert abandoned(items) == ["Why two places?", "Because accounting wants cents."]
    assert ("summary", "So far, cents.") in said(items)


def test_a_continue_session_that_is_compacted_keeps_its_turns_and_their_times(scratch):
    path = next(lay_out(scratch.home).glob(".continue/sessions/*-*.json"))
    session = json.loads(path.read_text())

    def rows(memory):
        found = every_row(memory, "source:continue sort:oldest", drilldown=True)
        return [(row["content"], row["ts"]) for row in found]

    with scratch.memory() as memory:
        before = rows(memory)
        path.write_text(json.dumps(session | {"title": "Cents"}))
        memory.ingest()
        summary = {
            "message": {"role": "assistant", "content": "Cents."},
            "conversationSummary": "Cents.",
        }
        path.write_text(json.dumps(session | {"history": [summary, session["history"][0]]}))
        memory.ingest()
        after = rows(memory)
    assert set(before) < set(after)
    assert sorted(text for text, _ in set(after) - set(before)) == ["Cents.", PROMPTS[0]]


def test_a_fork_of_a_continue_session_has_only_its_own_turn(tmp_path):
    path = next(lay_out(tmp_path).glob(".continue/sessions/*-*.json"))
    session = json.loads(path.read_text())
    session["history"].append({"message": {"role": "user", "content": "Try another way"}})
    path.with_name("fork.json").write_text(json.dumps(session))
    own = [one for one in read("continue", tmp_path) if "fork" in repr(one).split("'")[1:2]]
    assert (own[0].forked_from, said(own[1:])) == (path.stem, [("user", "Try another way")])
    assert len(own) == 2


def test_continues_editor_extensions(tmp_path):
    def call(name, status, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        output = [{"content": "no", "status": status}]
        return {"toolCall": {"function": function}, "status": "done", "output": output}

    calls = [
        call("single_find_and_replace", None, filepath="a.py", old_string="1", new_string="2"),
        call("run_terminal_command", "Command failed with exit code 2", command="make"),
    ]
    history = [{"message": {"role": "assistant", "content": ""}, "toolCallStates": calls}]
    (folder := tmp_path / ".continue/sessions").mkdir(parents=True)
    session = {"workspaceDirectory": "file:///c%3A/my%20shop", "history": history}
    (folder / "one.json").write_text(json.dumps(session))
    edit, edited, run, ran = only(Observation, read("continue", tmp_path))
    assert (edit.text, edited.is_error) == ("c:\\my shop\\a.py\n-1\n+2", False)
    assert (run.tool.command, ran.is_error) == ("make", True)
