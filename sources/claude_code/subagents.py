"""Who a subagent is and who started it, in each of the ways that versions have recorded it."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from aggregator.adapter import Session
from aggregator.adapter.values import Fields, as_count, as_fields, as_text, digest

from .._shared.files import side_file
from .layout import agent_of, meta_file, session_folder, stem
from .lines import Line, records
from .tools import AGENT_TOOLS


def describe_agent(path: Path) -> Session:
    """What a subagent's .meta.json says. Its parent is given only if that is a subagent too."""
    meta = as_fields(side_file(meta_file(path)))
    parent_id = as_text(meta.get("parentAgentId")) or None
    if not parent_id and as_count(meta.get("spawnDepth")) > 1:
        parent_id = _caller(path, as_text(meta.get("toolUseId")))
    return Session(
        agent_of(path),
        generated_title=as_text(meta.get("description")) or None,
        agent_type=as_text(meta.get("agentType")) or None,
        parent_id=parent_id,
    )


def _caller(path: Path, call_id: str) -> str | None:
    for other in sorted(set(path.parent.glob("agent-*.jsonl")) - {path}):
        if any(call.get("id") == call_id for line in records(other) for call in _tasks(line)):
            return agent_of(other)
    return None


def spawning_session(path: Path, line: Line) -> str | None:
    folder = session_folder(path)
    return line.session_id or (folder.name if folder in path.parents else None)


def is_warmup(line: Line) -> bool:
    """Whether a subagent's first record is the request that only fills the vendor's cache."""
    return line.type == "user" and line.text.strip() == "Warmup" and not line.prompt_source


def is_warmup_reply(path: Path) -> bool:
    """Version 2.0 could leave the request out, and write a file with the greeting alone."""
    if not agent_of(path) or session_folder(path) in path.parents:
        return False
    match list(islice(records(path), 2)):
        case [line] if line.type == "assistant" and as_text(line.version).startswith("2.0."):
            return all(block.get("type") == "text" for block in line.blocks)
    return False


def _tasks(line: Line) -> list[Fields]:
    blocks = line.blocks if line.type == "assistant" else []
    return [block for block in blocks if block.get("name") in AGENT_TOOLS]


class Task(NamedTuple):
    """A call that starts a subagent."""

    input: Fields
    caller: str

    def given_to(self, agent_id: str) -> Session:
        return Session(
            agent_id,
            generated_title=as_text(self.input.get("description")) or None,
            agent_type=as_text(self.input.get("subagent_type")) or None,
            parent_id=self.caller,
        )


class Delegations:
    """The tasks handed out in one file, for versions that wrote no .meta.json.

    The earliest wrote a subagent's records among the session's own, without an id. Such a chain
    is named for its first record, and belongs to the open call whose prompt that record repeats.
    """

    def __init__(self, path: Path) -> None:
        self.agent_of_record: dict[int, Session] = {}
        self.agent_of_call: dict[str, str] = {}
        self.tasks: dict[str, Task] = {}
        self._unanswered: dict[str, str] = {}
        chains: dict[str, Session] = {}
        latest = None
        for number, line in enumerate(records(path)):
            owner = agent_of(path) or line.session_id or stem(path)
            if line.type == "progress":
                agent_id = as_text(as_fields(line.data).get("agentId"))
                if agent_id:
                    self.agent_of_call[as_text(line.parent_tool_use_id)] = agent_id
            if line.is_sidechain and not agent_of(path):
                named = as_text(line.agent_id)
                agent = chains.get(named or line.parent_uuid or "")
                if not agent and not named and (line.type != "user" or not line.text):
                    agent = latest  # its parent was on a broken line, or nothing is linked
                latest = agent or self._start(line, named or digest(owner, line.key(number)), owner)
                self.agent_of_record[number] = latest
                if name := named or line.uuid:
                    chains[name] = latest
                owner = latest.id
            self._note_calls(line, owner)

    def _start(self, line: Line, agent_id: str, session_id: str) -> Session:
        for call_id, prompt in self._unanswered.items():
            if prompt and prompt == line.text.strip():
                del self._unanswered[call_id]
                self.agent_of_call[call_id] = agent_id
                return self.tasks[call_id].given_to(agent_id)
        return Session(agent_id, parent_id=session_id)

    def _note_calls(self, line: Line, owner: str) -> None:
        for call in _tasks(line):
            call_id, given = as_text(call.get("id")), as_fields(call.get("input"))
            self.tasks[call_id] = Task(given, owner)
            self._unanswered[call_id] = as_text(given.get("prompt")).strip()
        if self._unanswered and line.type == "user":
            for block in line.blocks:
                self._unanswered.pop(as_text(block.get("tool_use_id")), None)
