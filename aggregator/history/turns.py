"""A session's turns: each ask, and what came of it. Whatever needs turns derives them here."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from aggregator.adapter.edits import read_edits
from aggregator.history.context import RequestContext
from aggregator.history.todos import TodoList
from aggregator.model import Edit
from aggregator.replies.reading import Report, Todo
from aggregator.store.commits import Claim, claims
from aggregator.store.prose import PLAN_TOOLS, TASK_TOOLS, TODO_TOOLS
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.store.tables import Where
from aggregator.text.prompts import approved_plan, is_setting, slash_command

_PLAN_ARGUMENT = re.compile(
    r"^plan: (.*?)(?=\n(?:planFilePath|allowedPrompts\.\w+): |\Z)", re.M | re.S
)
_BRANCH = re.compile(
    r"^(?:Switched to (?:a new )?branch '|\[(?=\S+ [0-9a-f]{7,}\] ))([^\s']+)", re.M
)
_PROPOSED_PLAN = re.compile(r"<proposed_plan>\s*(.+?)\s*</proposed_plan>", re.S)


@dataclass
class Turn:
    """An ask, and all that followed it on the live branch until the next one."""

    ask: ObservationRow
    reply: ObservationRow | None = None
    """The agent's last words, unless it went on to call a tool, as when it was interrupted."""
    plan: str | None = None
    todos: list[Todo] = field(default_factory=list)
    """The list as this turn left it, if it changed it."""
    calls: list[ObservationRow] = field(default_factory=list)
    """Each with its outcome, and mostly without its text."""
    tasks: int = 0
    reports: list[Report] = field(default_factory=list)
    commits: list[Claim] = field(default_factory=list)
    branches: list[str] = field(default_factory=list)
    """Those that git said it switched to or committed on."""

    @property
    def commands(self) -> list[ObservationRow]:
        return [call for call in self.calls if call.command is not None]

    @property
    def edits(self) -> list[tuple[ObservationRow, Edit]]:
        """Those known to have been applied, with their calls. `edits_by_call` has their diffs."""
        return [(call, edit) for call in self.calls for edit in read_edits(call.changed_files, "")]


def turns_of(context: RequestContext, session: SessionRow) -> list[Turn]:
    """A session's turns in order. A result belongs to its call's turn, however late it came."""
    rows = _live_rows(context, session)
    results: dict[int | None, list[ObservationRow]] = defaultdict(list)
    for row in rows:
        results[row.call].append(row)
    todos = TodoList()
    turns = [_turn(ask, events, results, todos) for ask, *events in _split(rows, session)]
    _use_final_reports(context, session, [report for turn in turns for report in turn.reports])
    return turns


def final_reply(rows: list[ObservationRow]) -> ObservationRow | None:
    """The reply that ends the turn of the first of these rows, which need no texts."""
    events = takewhile(lambda row: row.type != "user", rows[1:])
    return _turn(rows[0], events, defaultdict(list), TodoList()).reply


def _turn(
    ask: ObservationRow,
    events: Iterable[ObservationRow],
    results: dict[int | None, list[ObservationRow]],
    todos: TodoList,
) -> Turn:
    turn = Turn(ask, plan=_plan_in(ask.text))
    for row in events:
        if row.type == "assistant":
            turn.reply = row
        elif row.type == "tool_use":
            _add_call(turn, row, results[row.id], todos)
    if turn.reply:
        turn.plan = _plan_in(turn.reply.text) or turn.plan
    return turn


def _live_rows(context: RequestContext, session: SessionRow) -> list[ObservationRow]:
    """In order. Most of a session is tool output, so only the texts that are used are read."""
    rows = context.observations(session, "none", abandoned=False)
    wanted = [row.id for row in rows if _is_text_used(row)]
    with_text = {row.id: row for row in context.observations(session, id=wanted)}
    return [with_text.get(row.id, row) for row in rows]


def _is_text_used(row: ObservationRow) -> bool:
    if row.type in ("tool_use", "tool_result"):
        may_commit = row.type == "tool_result" and (
            row.tool == "edit" or "git" in (row.command or "")
        )
        is_planning = _tool(row) in PLAN_TOOLS or _tool(row) in TODO_TOOLS
        return may_commit or is_planning or bool(row.subagent_id)
    return row.type in ("user", "assistant", "system")


def _split(rows: list[ObservationRow], session: SessionRow) -> list[list[ObservationRow]]:
    """The rows of each turn, its ask first."""
    asking = "system" if session.author else "user"  # another person's prompts are not the user's
    starts = []
    pending = None  # a slash command or a plan is an ask only if the agent then acts
    injected = None
    is_answered = True
    for at, row in enumerate(rows):
        if row.type == "user" and slash_command(row.text):
            pending = pending if is_setting(row.text) else at
        elif row.type == asking:
            starts.append(at)
            pending, is_answered = None, False
        elif row.type == "system" and is_answered and _may_ask(row.text):
            pending = at
        elif row.type == "system" and not session.parent_id:  # no person asks a subagent
            injected = at
        elif row.type in ("assistant", "thinking") or (row.type == "tool_use" and row.model):
            if pending is not None:
                starts.append(pending)
            elif not starts and injected is not None:  # the prompt was only an attachment
                starts.append(injected)
            pending, is_answered = None, True
    return [rows[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _may_ask(text: str) -> bool:
    """Whether injected text is a plan or a bare command. One with arguments is the user's."""
    if command := slash_command(text):
        return not (command[1] or is_setting(text))
    return bool(approved_plan(text))


def _add_call(
    turn: Turn, call: ObservationRow, results: list[ObservationRow], todos: TodoList
) -> None:
    tool = _tool(call)
    turn.calls.append(call)
    if tool in TODO_TOOLS:
        if not call.is_error:
            turn.todos = todos.update(tool, call.text, results[0].text if results else "")
        return  # ticking off a list after the last words does not take them back
    if turn.reply and (call.model or not turn.reply.model):  # else it is the person's own command
        turn.reply = None
    if tool in PLAN_TOOLS and (plan := _PLAN_ARGUMENT.search(call.text)):
        turn.plan = plan[1].strip()
    reports = {result.subagent_id: result.text for result in results if result.subagent_id}
    turn.tasks += bool(reports) or tool in TASK_TOOLS
    turn.reports += [
        Report(idx=call.idx, subagent_id=id, text=text) for id, text in reports.items()
    ]
    turn.commits += [claim for result in results for claim in claims(result) if claim.is_sure]
    turn.branches += [name for result in results for name in _BRANCH.findall(result.text)]


def _use_final_reports(context: RequestContext, session: SessionRow, reports: list[Report]) -> None:
    """A subagent's last words are its report. Its call's result may only say that it started."""
    family = (context.catalog.sessions[one] for one in context.catalog.family(session.id))
    named = {report["subagent_id"] for report in reports}
    if not (subagents := [row.id for row in family if row.session_id in named]):
        return
    where: Where = {"session": subagents, "type": "assistant", "abandoned": False}
    last = dict(context.tables.values(ObservationRow, where, ["session", "id"], order=["idx"]))
    rows = context.tables.rows(ObservationRow, {**where, "id": [*last.values()]}, text="whole")
    said = {row.session_id: row.text for row in rows}
    for report in reports:
        report["text"] = said.get(report["subagent_id"], report["text"])


def _plan_in(text: str) -> str | None:
    proposed = _PROPOSED_PLAN.search(text)
    return approved_plan(text) or (proposed[1] if proposed else None)


def _tool(row: ObservationRow) -> str:
    return (row.tool or "").lower()
