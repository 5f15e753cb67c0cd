"""The types of record, block and attachment that are known, whether or not they are wanted."""

from collections.abc import Iterator

from aggregator.adapter import Unknown
from aggregator.adapter.values import as_fields, as_text

from .lines import RECORD_TYPES, Line
from .speech import ATTACHMENT_FIELDS
from .titles import TITLE_TYPES

_BOOKKEEPING = """api-request api-request-blob api-request-route api-request-shape atis-latch
bridge-session call-started cost-state file-history-delta file-history-snapshot last-prompt mode
permission-mode pr-link queue-operation tools-used tag agent-color agent-setting worktree-state
attribution-snapshot content-replacement"""
_VENDOR_ATTACHMENTS = """agent_listing_delta auto_mode auto_mode_exit command_permissions date
date_change deferred_tools_delta deferred_tools_record diagnostics directory environment goal_status
hook_cancelled hook_permission_decision mcp_instructions_delta model opened_file_in_ide plan_mode
plan_mode_exit plan_mode_reentry prompt_snapshot remote_session_change session_context skill_listing
task_reminder todo todo_reminder ultra_effort_enter compact_file_reference invoked_skills
output_style token_usage budget_usd"""
_RECORDS = {*RECORD_TYPES, *TITLE_TYPES, *_BOOKKEEPING.split()}
_ATTACHMENTS = {*ATTACHMENT_FIELDS, "queued_command", *_VENDOR_ATTACHMENTS.split()}
_BLOCKS = {"text", "thinking", "redacted_thinking", "image", "document", ""}


def unknown_types(line: Line) -> Iterator[Unknown]:
    if line.type in ("user", "assistant"):
        if "content" not in line.message:
            yield Unknown(f"{line.type} without content")
        for block in line.blocks:
            kind = as_text(block.get("type"))
            if kind not in _BLOCKS and not kind.endswith(("tool_use", "tool_result")):
                yield Unknown(f"{line.type}/{kind}")
    elif line.type == "attachment":
        if (kind := as_text(as_fields(line.attachment).get("type"))) not in _ATTACHMENTS:
            yield Unknown(f"attachment/{kind}")
    elif line.type and line.type not in _RECORDS:
        yield Unknown(line.type)
