"""What Gemini CLI, Copilot and pi can write that the recordings do not show."""

import hashlib
import json

import pytest

from aggregator.adapter import Abandoned, FileUse, Machine, Observation, Problem, Session, Usage
from aggregator.adapter.calls import describe_call
from aggregator.sources.copilot_cli import CopilotCli
from aggregator.sources.gemini_cli import GeminiCli
from aggregator.sources.pi import Pi
from reading import configured, only, read_all, said

CHAT = ".gemini/tmp/app/chats/session-1.jsonl"
EVENTS = ".copilot/session-state/s/events.jsonl"


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def read(adapter_type, home):
    return read_all(configured(adapter_type, "source", home)[0])


def abandoned(items):
    events = only(Observation, items)
    keys = [event.key for event in events]
    return [
        event.text
        for dead in only(Abandoned, items)
        for event in events[keys.index(dead.first_key) : keys.index(dead.last_key) + 1]
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "text", "action"),
    [
        ("edit", {"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}, "-x\n+y", "edit"),
        ("create_file", '{"filePath": "a", "content": "x"}', "x", "write"),
        ("str_replace_editor", {"command": "create", "path": "a", "file_text": "x"}, "x", "write"),
        ("apply_patch", "*** Begin Patch\n*** Update File: a\n+y\n*** End Patch", "+y", "edit"),
    ],
)
def test_file_tools(name, arguments, text, action):
    tool, shown = describe_call(name, arguments, "/app")
    assert (tool.files, shown) == ((FileUse("/app/a", action),), f"/app/a\n{text}")


@pytest.mark.parametrize("name", ["mcp_docs_find_page", "docs__find_page", "mcp__docs__find_page"])
def test_mcp_tools_have_one_name(name):
    assert describe_call(name, {}, None)[0].name == "mcp__docs__find_page"


def prompt(key, content):
    return {"id": key, "type": "user", "content": content}


def test_gemini_rewinds_compactions_and_injected_text(tmp_path):
    files = "--- Content from referenced files ---\nx"
    snapshot = "<state_snapshot>so far</state_snapshot>"
    write(
        tmp_path / CHAT,
        {"sessionId": "s"},
        prompt("a", [{"text": "see @x"}, {"text": files}]),
        prompt("b", "wrong turn"),
        {"$rewindTo": "b"},
        prompt("c", "/compress"),
        {"$set": {"summary": "A title", "messages": [prompt("a", "x"), prompt("d", snapshot)]}},
        {"id": "e", "type": "error", "content": "quota"},
    )
    write(tmp_path / ".gemini/projects.json", {"projects": {"/app": "app"}})
    items = read(GeminiCli, tmp_path)
    assert said(items) == [
        ("user", "see @x"),
        ("system", files),
        ("user", "wrong turn"),
        ("system", "/compress"),
        ("summary", snapshot),
        ("system", "quota"),
    ]
    assert abandoned(items) == ["wrong turn"]
    assert {Session("s", cwd="/app"), Session("s", generated_title="A title")} <= set(
        only(Session, items)
    )


@pytest.mark.parametrize(
    ("response", "text", "failed"),
    [
        ({"output": "Output: Exit Code: 3\nok\nProcess Group PGID: 4"}, "Exit Code: 3\nok", False),
        ({"output": "Output: a\nError: b\nExit Code: 1"}, "a\nError: b", True),
        (
            {"output": "Command: x\nDirectory: .\nOutput: a\nExit Code: 0\nSignal: (none)"},
            "a",
            False,
        ),
        ({"output": "Output: a\nSignal: 9"}, "a", True),
        ({"error": "refused"}, "refused", True),
    ],
)
def test_gemini_command_outcomes(tmp_path, response, text, failed):
    result = [{"functionResponse": {"response": response}}]
    call = {"id": "c", "name": "run_shell_command", "status": "success", "result": result}
    write(tmp_path / CHAT, {"id": "m", "type": "gemini", "toolCalls": [call]})
    result = only(Observation, read(GeminiCli, tmp_path))[-1]
    assert (result.text, result.is_error) == (text, failed)


def test_gemini_documents_find_their_project_and_give_way_to_logs(tmp_path):
    project = tmp_path / "app"
    chats = tmp_path / ".gemini/tmp" / hashlib.sha256(bytes(project)).hexdigest() / "chats"
    write(chats / "session-1.json", {"sessionId": "s", "messages": [prompt("a", "old")]})
    [adapter] = GeminiCli.configure("gemini-cli", {}, Machine((tmp_path,), projects=(project,)))
    assert only(Session, read_all(adapter)) == [Session("s", cwd=str(project))]
    assert said(read_all(adapter)) == [("user", "old")]
    write(chats / "session-1.jsonl", {"sessionId": "s"}, prompt("a", "new"))
    write(chats / "session-2.json", ["unrelated"])
    assert said(read_all(adapter)) == [("user", "new")]
    assert len(only(Problem, read_all(adapter))) == 1


def event(kind, **data):
    return {"type": kind, "data": data}


def test_copilot_subagents_compactions_names_and_totals(tmp_path):
    totals = {"m": {"usage": {"inputTokens": 10, "cacheReadTokens": 7, "outputTokens": 2}}}
    write(
        tmp_path / EVENTS,
        event("user.message", content="a skill", source="skill-pdf"),
        event("tool.execution_start", toolCallId="c", toolName="my-docs-find"),
        event("subagent.started", toolCallId="c", agentName="explore"),
        event("assistant.message", content="found", parentToolCallId="c"),
        event("tool.execution_complete", toolCallId="c", success=False, error={"message": "no"}),
        event("session.compaction_complete", summaryContent="so far", preCompactionTokens=90),
        event("session.shutdown", modelMetrics=totals),
    )
    (tmp_path / EVENTS).with_name("workspace.yaml").write_text("name: 2026\nuser_named: true\n")
    items = read(CopilotCli, tmp_path)
    skill, call, reply, result, summary = only(Observation, items)
    assert (skill.type, call.tool.name) == ("system", "mcp__my-docs__find")
    assert Session(reply.session_id, parent_id="s", agent_type="explore") in items
    assert (result.text, result.is_error, result.subagent_id) == ("no", True, reply.session_id)
    assert (summary.type, summary.tokens_before) == ("summary", 90)
    assert [(usage.input, usage.cache_read) for usage in only(Usage, items)] == [(3, 7)]
    assert only(Session, items)[-1].title == "2026"


def test_copilot_earlier_layouts(tmp_path):
    call = {"id": "c", "function": {"name": "bash", "arguments": '{"command": "make"}'}}
    messages = [
        {"role": "user", "content": "build"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "oops\n<exited with exit code 2>"},
    ]
    document = {"sessionId": "old", "chatMessages": messages}
    write(tmp_path / ".copilot/history-session-state/session_old_1.json", document)
    write(tmp_path / ".copilot/session-state/flat.jsonl", event("user.message", content="hi"))
    items = read(CopilotCli, tmp_path)
    assert [text for _, text in said(items)] == ["hi", "build", "make", "oops"]
    assert only(Observation, items)[-1].is_error
    assert {session.id for session in only(Session, items)} == {"flat", "old"}


def entry(second, text, **fields):
    message = {"role": "user", "content": text}
    return {"type": "message", "timestamp": second, "message": message, **fields}


def test_pi_branches_compactions_and_names(tmp_path):
    write(
        tmp_path / ".pi/agent/sessions/p/1_s.jsonl",
        entry(1, "first", id="a", parentId=None),
        entry(2, "wrong turn", id="b", parentId="a"),
        entry(3, "second", id="c", parentId="a"),
        {"type": "compaction", "id": "d", "parentId": "c", "summary": "so far", "tokensBefore": 9},
        {"type": "session_info", "id": "e", "parentId": "d", "name": "A name"},
    )
    items = read(Pi, tmp_path)
    assert abandoned(items) == ["wrong turn"]
    assert only(Observation, items)[-1].tokens_before == 9
    assert Session("s", title="A name") in items


def test_a_pi_fork_keeps_its_copies_only_if_the_origin_has_gone(tmp_path):
    origin = tmp_path / ".pi/agent/sessions/p/1_origin.jsonl"
    header = {"type": "session", "id": "fork", "timestamp": 5, "parentSession": str(origin)}
    write(origin.with_name("5_fork.jsonl"), header, entry(1, "shared", id="a"), entry(6, "own"))
    copy, own = only(Observation, read(Pi, tmp_path))
    write(origin, entry(1, "shared"))
    items = read(Pi, tmp_path)
    assert [(event.session_id, event.key) for event in only(Observation, items)] == [
        ("origin", copy.key),
        ("fork", own.key),
    ]
    assert Session("fork", forked_from="origin") in items


def shutdown(requests, sent, output):
    usage = {"inputTokens": sent, "outputTokens": output}
    metrics = {"gpt-5": {"requests": {"count": requests}, "usage": usage}}
    return event("session.shutdown", modelMetrics=metrics)


REPLY = event("assistant.message", content="done", outputTokens=10)
RESUME = event("session.resume")
COMPACTION = event("session.compaction_complete", compactionTokensUsed={"input": 70, "output": 5})
RECORD = event("session.usage_record", usage={"inputTokens": 100, "outputTokens": 10})
RUNS = {
    "no shutdown": ([REPLY, COMPACTION, REPLY], 70, 25),
    "a shutdown": ([REPLY, COMPACTION, shutdown(2, 100, 15)], 100, 15),
    "smaller totals": ([shutdown(40, 900, 90), RESUME, REPLY, shutdown(1, 20, 10)], 920, 100),
    "larger totals": ([shutdown(1, 20, 5), RESUME, REPLY, REPLY, shutdown(2, 900, 20)], 920, 25),
    "running totals": ([shutdown(1, 20, 5), RESUME, REPLY, shutdown(2, 900, 15)], 900, 15),
    "an idle run": ([shutdown(1, 20, 5), RESUME, shutdown(1, 20, 5)], 20, 5),
    "a crash": ([REPLY, RESUME, REPLY, shutdown(1, 20, 10), RESUME, REPLY], 20, 30),
    "each response": ([RECORD, REPLY, shutdown(1, 100, 10)], 100, 10),
}


@pytest.mark.parametrize(("events", "sent", "output"), RUNS.values(), ids=RUNS)
def test_copilot_counts_each_token_once(tmp_path, events, sent, output):
    write(tmp_path / EVENTS, *(one | {"id": f"e{index}"} for index, one in enumerate(events)))
    kept = {usage.key: usage for usage in only(Usage, read(CopilotCli, tmp_path))}.values()
    assert (sum(one.input for one in kept), sum(one.output for one in kept)) == (sent, output)


def test_copilot_user_is_what_was_typed(tmp_path):
    skill = '<skill-context name="b">\nrules\n</skill-context>'
    refusal = {"message": "The user rejected this tool call. User feedback: never push"}
    events = [
        event("user.message", content=skill),
        event("user.message", content="review this"),
        event("user.message", content=f"what is {skill}"),
        event("tool.execution_start", toolCallId="q", toolName="ask_user"),
        event("tool.execution_complete", toolCallId="q", result="User responded: blue"),
        event("tool.execution_complete", toolCallId="cat", result="User responded: a file"),
        event("tool.execution_complete", toolCallId="push", error=refusal),
    ]
    write(tmp_path / EVENTS, *(one | {"id": f"e{index}"} for index, one in enumerate(events)))
    spoken = [
        one for one in only(Observation, read(CopilotCli, tmp_path)) if "tool" not in one.type
    ]
    assert [(one.key, one.type, one.text) for one in spoken] == [
        ("e0", "system", skill),
        ("e1", "user", "review this"),
        ("e2", "user", f"what is {skill}"),
        ("q:answer", "user", "blue"),
        ("push:answer", "user", "never push"),
    ]


def test_gemini_in_its_sandbox_with_commands_and_answers(tmp_path):
    def call(name, output):
        return {"name": name, "result": [{"functionResponse": {"response": {"output": output}}}]}

    calls = [
        call("ask_user", json.dumps({"answers": {"0": "blue"}})),
        call("exit_plan_mode", "Plan rejected. User feedback: shorter\n\nThe plan is stored at: p"),
    ]
    write(
        tmp_path / ".cache" / CHAT,
        {"id": "a", "type": "user", "content": "/review the parser"},
        {"id": "b", "type": "gemini", "toolCalls": calls},
    )
    typed = [text for kind, text in said(read(GeminiCli, tmp_path)) if kind == "user"]
    assert typed == ["/review the parser", "blue", "shorter"]


@pytest.mark.parametrize(
    ("adapter_type", "path"),
    [
        (GeminiCli, ".gemini/tmp/app/chats/._session-1.jsonl"),
        (CopilotCli, ".copilot/session-state/._s.jsonl"),
        (Pi, ".pi/agent/sessions/app/._s.jsonl"),
        (Pi, ".pi/agent/sessions/app/subagent-artifacts/run_transcript.jsonl"),
    ],
)
def test_bookkeeping_files_are_no_problem(tmp_path, adapter_type, path):
    write(tmp_path / path, {"other": 1})
    assert read(adapter_type, tmp_path) == []
