"""Which observations are prose, written for a person to read, and which of them start a turn."""

import re

from aggregator.store.rows import CONVERSATION, ObservationRow
from aggregator.text.prompts import approved_plan, is_setting, slash_command

PLAN_TOOLS = ("exitplanmode", "exit_plan_mode", "create_plan", "createplan")
TASK_TOOLS = ("agent", "task", "spawn_agent", "new_task", "runsubagent")
TODO_TOOLS = frozenset(
    "todowrite todo_write write_todos update_plan manage_todo_list update_todo_list taskcreate"
    " taskupdate".split()
)

_DESCRIBES_A_CHANGE = re.compile(r"\bgit\b[^|;&\n]* commit\b|\b(?:gh pr|glab mr) (?:create|edit)\b")


def is_ask(row: ObservationRow) -> bool:
    """Whether it sets the agent to work: a prompt, a slash command or an approved plan."""
    if row.type == "system":
        return bool(approved_plan(row.text) or slash_command(row.text)) and not is_setting(row.text)
    return row.type == "user" and not is_setting(row.text)


def is_prose(row: ObservationRow) -> bool:
    """Conversation, thinking, plans, reports, commit messages and written Markdown."""
    if row.type == "tool_use":
        return (
            (row.tool or "").lower() in PLAN_TOOLS
            or bool(row.command and _DESCRIBES_A_CHANGE.search(row.command))
            or any(file.action == "write" and file.path.endswith(".md") for file in row.files)
        )
    if row.type == "tool_result":
        return bool(row.subagent_id)
    return row.type in (*CONVERSATION, "thinking") or is_ask(row)
