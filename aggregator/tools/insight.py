"""The `insight` toolset: questions that would otherwise take many calls."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from aggregator.reader import Reader
from aggregator.replies.links import Link, Origin, basis
from aggregator.replies.reading import whose
from aggregator.text.external import label
from aggregator.tools.fixes import fixes_page
from aggregator.tools.markdown import Block, facts, title
from aggregator.tools.pages import markdown_page, notice
from aggregator.tools.parameters import Offset, Project
from aggregator.tools.tool import Tool


def find_fix(
    memory: Reader,
    error: Annotated[str, Field(description="The error's text, pasted as it is.")],
    project: Project = None,
    offset: Offset = 0,
) -> str:
    """Call this when a command fails, before debugging it. Gives earlier failures like it: what
    the agent concluded, and the edits and commands after which it passed, or "No fix seen".
    """
    return fixes_page(memory.fixes(error, project), offset, memory.warnings())


def explain_change(
    memory: Reader,
    path: Annotated[str, Field(description="Full, or from the workspace.")],
    line: Annotated[int | None, Field(description="From 1. Omit for the latest changes.")] = None,
    offset: Offset = 0,
) -> str:
    """Why a line or file is as it is: the commit, the session and prompt that wrote it, the
    agent's reason and the pull request, each with its evidence. Call it before changing odd code.
    """
    warnings = memory.warnings()
    found = memory.why(path, line)
    location = label(found["path"]) + (f":{found['line']}" if found["line"] else "")
    head = Block(f"# {location}", found["text"] or "", found["source"], notice(found["notices"]))
    blocks = [block for origin in found["origins"] for block in _origin_blocks(origin)]
    return markdown_page(str(head), map(str, blocks[offset:]), offset, len(blocks), warnings)


def _origin_blocks(origin: Origin) -> Iterator[Block]:
    if commit := origin["commit"]:
        about = [
            ("Author", label(commit["author"])),
            ("Time", commit["ts"]),
            ("Evidence", commit["evidence"]),
            ("Session", _link(origin["made_by"])),
            ("Pull request", _link(origin["pull_request"])),
        ]
        yield Block(f"## Commit {commit['id']}\n{facts(about)}", commit["text"], commit["source"])
    if edit := origin["edit"]:
        session = edit["session"]
        about = [
            ("Title", title(session["name"], session["source"]) + whose(session)),
            ("Time", edit["ts"]),
            ("Subagent of", label(session["parent_id"] or "")),
            ("Evidence", origin["edit_evidence"]),
        ]
        heading = f"{'###' if commit else '##'} Written in session {label(session['id'])}"
        yield Block(f"{heading}, idx {edit['idx']}\n{facts(about)}")
        said = {
            "The ask that began the work": origin["ask"],
            "Prompt": edit["prompt"],
            "The agent's reason": edit["reason"],
            "Edit": edit["diff"],
        }
        yield from (Block(f"{lead}:", it, session["source"]) for lead, it in said.items() if it)


def _link(link: Link | None) -> str | None:
    if not link:
        return None
    named = [label(link["id"]), title(link["subject"], link["source"]), label(link["url"] or "")]
    return f"{' '.join(filter(None, named))} ({label(basis(link))})"


TOOLS = [
    Tool(find_fix, "insight", is_default=True),
    Tool(explain_change, "insight", is_default=True),
]
