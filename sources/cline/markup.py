"""The tags that Cline and Roo put around prompts, context and tool calls."""

import re
from collections.abc import Iterator

from aggregator.adapter.values import Fields

_TOOLS = """
execute_command read_file write_to_file replace_in_file apply_diff apply_patch insert_content
search_and_replace search_files list_files list_code_definition_names codebase_search
browser_action web_fetch web_search use_mcp_tool access_mcp_resource load_mcp_documentation
ask_followup_question attempt_completion plan_mode_respond plan_mode_response act_mode_respond
new_task switch_mode fetch_instructions update_todo_list condense summarize_task new_rule thinking
""".split()
_PROMPTS = ["task", "user_message", "feedback", "answer", "user_input"]
_CONTEXT = ["environment_details"]
_MENTIONS = ["file_content", "folder_content", "url_content", "terminal_output"]


def _opening(names: list[str]) -> re.Pattern[str]:
    return re.compile(rf"<({'|'.join(names)})(?: [^<>\n]*)?>")


TOOL, PROMPT, CONTEXT, MENTION = map(_opening, (_TOOLS, _PROMPTS, _CONTEXT, _MENTIONS))
_PARAMETER = re.compile(r"<(\w+)>")
_PATH = re.compile(r"<path>([^<]+)</path>")


def split(text: str, opening: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """The name and inside of each element, and with no name the text around them."""
    done = 0
    unclosed = set()
    for tag in opening.finditer(text):
        if tag.start() < done or tag[1] in unclosed:
            continue
        closing = f"</{tag[1]}>"
        # A file's content may hold its own closing tag, and is the last of its name in a call.
        end = (text.rfind if tag[1] == "content" else text.find)(closing, tag.end())
        if end < 0:
            unclosed.add(tag[1])
            continue
        yield "", text[done : tag.start()]
        yield tag[1], text[tag.end() : end].strip("\n")
        done = end + len(closing)
    yield "", text[done:]


def outside(text: str, opening: re.Pattern[str]) -> str:
    return "".join(part for name, part in split(text, opening) if not name).strip()


def parameters(call: str) -> Fields:
    given: Fields = {name: value for name, value in split(call, _PARAMETER) if name}
    if paths := _PATH.findall(given.get("args", "")):  # Roo names several files in one call
        given["paths"] = paths
    return given
