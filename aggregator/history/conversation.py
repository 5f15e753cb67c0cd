"""Reading one session: its outline, its messages, what was said, and how full its context got."""

from collections.abc import Sequence
from math import inf

from aggregator.history import turns
from aggregator.history.context import RequestContext
from aggregator.history.diffs import edits_by_call, file_diff
from aggregator.history.sessions import infos
from aggregator.model import Edit
from aggregator.replies.reading import (
    Compaction,
    Context,
    ContextPoint,
    Conversation,
    Lens,
    Message,
    Messages,
    Outline,
    Run,
    Speech,
    Turn,
    TurnChange,
    TurnCommit,
)
from aggregator.store.rows import CONVERSATION, ObservationRow, SessionRow, UsageRow
from aggregator.store.tables import TEXT_START, Present, Where

_LEAST_DIFF_CHARACTERS = 200
_KEPT_BACK = "[not shared]"
LENSES: dict[Lens | None, Where] = {
    None: {},
    "diffs": {"changes_files": True},
    "commands": {"command": Present()},
    "errors": {"is_error": True},
    "prompts": {"type": "user"},
    "conversation": {"type": ("user", "assistant"), "abandoned": False},
}


def outline(context: RequestContext, session: SessionRow) -> Outline:
    subagents = [context.catalog.sessions[one] for one in context.catalog.family(session.id)[1:]]
    subagents.sort(key=lambda row: row.first_ts or 0)
    return Outline(
        session=infos(context, [session])[0],
        subagents=list(map(context.header, subagents)),
        turns=[_outlined(context, turn) for turn in turns.turns_of(context, session)],
    )


def _outlined(context: RequestContext, turn: turns.Turn) -> Turn:
    calls = turn.calls
    changed = [file.path for call in calls for file in call.changed_files]
    return Turn(
        idx=turn.ask.idx,
        ts=context.iso(turn.ask.ts),
        prompt=turn.ask.text,
        reads=sum(
            not call.is_error and any(file.action == "read" for file in call.files)
            for call in calls
        ),
        edits=sum(bool(call.changed_files) for call in calls),
        commands=len(turn.commands),
        tasks=turn.tasks,
        errors=sum(bool(call.is_error) for call in calls),
        files_changed=list(dict.fromkeys(changed)),
        reply=turn.reply.text if turn.reply else None,
        plan=turn.plan,
        todos=turn.todos,
        changes=[
            TurnChange(idx=call.idx, path=edit.path, action=edit.action, old_path=edit.old_path)
            for call, edit in turn.edits
        ],
        runs=[
            Run(idx=call.idx, command=call.command or "", is_error=call.is_error)
            for call in turn.commands
        ],
        reports=turn.reports,
        commits=[TurnCommit(hash=claim.hash, subject=claim.subject) for claim in turn.commits],
    )


def messages(
    context: RequestContext,
    session: SessionRow,
    after_idx: int,
    limit: int,
    lens: Lens | None,
    max_chars: int | None,
    before_idx: int | None,
) -> Messages:
    """Given `before_idx`, the last ones before it."""
    where = {"session": session.id, **LENSES[lens]}
    found = context.tables.values(ObservationRow, where, ["idx", "id"], order=["idx"])
    end = inf if before_idx is None else before_idx
    later = [row_id for idx, row_id in found if after_idx < idx < end]
    page = later[:limit] if before_idx is None else later[-limit:]
    is_short = max_chars is not None and max_chars <= TEXT_START
    rows = context.observations(session, "start" if is_short else "whole", id=page)
    edits = edits_by_call(context, rows)
    return Messages(
        session=context.header(session),
        total=len(found),
        remaining=len(later) - len(page),
        messages=[
            message(context, row, row.text[:max_chars], edits.get(row.id, ()), max_chars)
            for row in rows
        ],
    )


def message(
    context: RequestContext,
    row: ObservationRow,
    text: str,
    edits: Sequence[Edit] = (),
    max_chars: int | None = None,
) -> Message:
    """`max_chars` is shared among the diffs, so that a long one does not hide the others."""
    share = max_chars and max(max_chars // max(len(edits), 1), _LEAST_DIFF_CHARACTERS)
    return Message(
        idx=row.idx,
        type=row.type,
        ts=context.iso(row.ts),
        text=_KEPT_BACK if row.is_kept_back else text,
        length=row.length,
        model=row.model,
        tool=row.tool,
        command=row.command,
        files=[{"path": file.path, "action": file.action} for file in row.files],
        edits=[file_diff(edit, share) for edit in edits],
        is_error=row.is_error,
        subagent_id=row.subagent_id,
        abandoned=row.abandoned,
    )


def conversation(context: RequestContext, session: SessionRow) -> Conversation:
    """What was said on the live branch, without tool traffic."""
    spoken = (*CONVERSATION, "system") if session.author else CONVERSATION
    rows = context.observations(session, type=spoken, abandoned=False)
    if session.parent_id:  # its task
        rows += context.observations(session, idx=0, abandoned=False)
    calls = context.observations(session, "none", type="tool_use", abandoned=False)
    said: list[Speech] = []
    for row in sorted({row.idx: row for row in [*rows, *calls]}.values(), key=lambda row: row.idx):
        is_call = row.type == "tool_use"
        if not (is_call and said and said[-1]["type"] == "assistant"):
            kind = "assistant" if is_call else row.type
            said.append(
                Speech(idx=row.idx, type=kind, ts=context.iso(row.ts), text=row.text, tools=[])
            )
        if is_call and row.tool:
            said[-1]["tools"].append(row.tool)
    return Conversation(session=infos(context, [session])[0], messages=said)


def context_usage(context: RequestContext, session: SessionRow) -> Context:
    where: Where = {"session": session.id, "purpose": "response"}
    fields = ["after_idx", "ts", "context"]
    responses = context.tables.values(UsageRow, where, fields, order=["after_idx", "ts"])
    curve = [
        ContextPoint(idx=max(idx, 0), ts=context.iso(ts), tokens=tokens)
        for idx, ts, tokens in responses
    ]
    return Context(
        session=context.header(session),
        curve=curve if curve or context.is_unanswered(session) else None,
        compactions=[
            Compaction(idx=row.idx, ts=context.iso(row.ts), tokens_before=row.tokens_before)
            for row in context.observations(session, "none", type="summary")
        ],
    )
