"""The types of line, event and item that are known, whether or not they are wanted."""

from collections.abc import Iterator

from aggregator.adapter import Unknown
from aggregator.adapter.values import as_text

from .lines import Line, Payload

_LINES = """session_meta turn_context token_usage_record compacted world_state
inter_agent_communication_metadata"""
_RESPONSE_ITEMS = """message reasoning agent_message function_call function_call_output
custom_tool_call custom_tool_call_output local_shell_call local_shell_call_output tool_search_call
tool_search_output web_search_call image_generation_call additional_tools ghost_snapshot compaction
compaction_summary"""
_EVENTS = """token_count user_message agent_message agent_reasoning agent_reasoning_raw_content
agent_reasoning_section_break thread_rolled_back thread_name_updated thread_goal_updated
thread_settings_applied entered_review_mode exited_review_mode error task_started task_complete
turn_aborted context_compacted exec_command_begin exec_command_end patch_apply_begin patch_apply_end
mcp_tool_call_begin mcp_tool_call_end web_search_begin web_search_end image_generation_end
view_image_tool_call undo_completed guardian_assessment sub_agent_activity item_started
collab_agent_interaction_end collab_agent_spawn_end collab_close_end collab_resume_end
collab_waiting_end dynamic_tool_call_request dynamic_tool_call_response"""
_ITEMS = """UserMessage AgentMessage Plan Reasoning EnteredReviewMode ExitedReviewMode
CommandExecution FileChange McpToolCall SubAgentActivity WebSearch Extension ImageGeneration
ImageView CollabAgentToolCall DynamicToolCall ContextCompaction HookPrompt"""
_KNOWN = {
    *_LINES.split(),
    *_RESPONSE_ITEMS.split(),  # from before there were envelopes
    *(f"response_item/{name}" for name in _RESPONSE_ITEMS.split()),
    *(f"event_msg/{name}" for name in (*_EVENTS.split(), *_ITEMS.split())),
}


def unknown_types(line: Line, record: Payload) -> Iterator[Unknown]:
    name = as_text(line.type)
    if name in ("response_item", "event_msg"):
        item = record.item if record.type == "item_completed" else record
        inner = as_text(item.type) if isinstance(item, Payload) else ""
        name = f"{name}/{inner}" if inner and record is not line else ""
    if name and name not in _KNOWN:
        yield Unknown(name)
