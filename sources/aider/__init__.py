"""aider's chat history: one Markdown file in each project, holding all of its sessions."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    Cursor,
    FileUse,
    Item,
    Observation,
    ObservationType,
    Problem,
    Session,
    Tool,
    Unit,
    Usage,
    file_unit,
    read_utf8,
    walk_files,
)
from aggregator.adapter.calls import absolute_path, edit_text

from .._shared.files import obstacles
from .._shared.imports import opens_with
from .._shared.projects import committed_by_other
from .voices import Block, blocks, ends_half_written

_HISTORY = ".aider.chat.history.md"
_INPUT_HISTORY = ".aider.input.history"
_VARIABLE = "AIDER_CHAT_HISTORY_FILE"
_MAX_BYTES = 256 * 1024 * 1024
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
_HEADER = re.compile(rf"(?m)^# aider chat started at ({_TIME})[ \t]*$")
_TYPED = re.compile(rf"(?m)^# ({_TIME})\S*\n((?:\+.*\n)+)")

_QUESTION = re.compile(r"/(?:ask|code|architect|context|help)\s+(?=\S)")
_NOT_A_PROMPT = re.compile(
    r"/[a-z-]+(?:\s|$)|!|# Fix any errors below|I ran this command:|.*\(Y\)es/\(N\)o.*\]: \S*$"
)
_THINKING = re.compile(r"(?s)<thinking-content-\w+>(.*?)(?:</thinking-content-\w+>|\Z)")
_EDIT = re.compile(r"(?ms)^<{5,9} (?:SEARCH|ORIGINAL|HEAD) *\n(.*?)^={5,9} *\n(.*?)^>{5,9} \w+")

_MODEL = re.compile(r"(?:Main model|Models?): (\S+)")
_EXACT_TOKENS = re.compile(
    r"(?:Tokens: )?(\d[\d,]{0,12}) (?:sent|prompt tokens), (\d[\d,]{0,12}) (?:received|completion)"
)
_APPLIED = re.compile(r"Applied edit to (.+)")
_FAILED = re.compile(r"## SearchReplaceNoExactMatch: .* lines in (.+)")
_COMMIT = re.compile(r"Commit [0-9a-f]{7,40} ")
_RUNNING = re.compile(r"Running (.+)")
_BOOKKEEPING = re.compile(
    r"Aider v\d|(?:Main model|Weak model|Editor model|Models?|Git repo|Repo-map|Tokens|Cost): "
    r"|Use /help |You can use /undo |\^C |(?:/|[A-Za-z]:\\)\S*aider\S* -"
)


class Aider(Adapter):
    """The source `aider`: each history file is one unit, with many sessions."""

    shape = "sessions"
    label = "Aider"
    version = 2
    variables = (_VARIABLE,)
    imports = f"an aider chat history ({_HISTORY})"
    uses_projects = True

    def roots(self) -> list[Path]:
        folders = (*self.machine.homes, *self.machine.projects, *self.machine.workspaces)
        names = (_HISTORY, *self.machine.variables.get(_VARIABLE, ()))
        # An absolute name stands for itself.
        paths = list(dict.fromkeys(folder / name for name in names for folder in folders))
        # A link that came with a repository could lead to any file.
        own = {*self.machine.homes, *(Path(name).parent for name in names if os.path.isabs(name))}
        paths = [path for path in paths if path.parent in own or not os.path.islink(path)]
        return list(filter(file_unit, paths)) or paths[:1]

    def units(self) -> Iterator[Unit | Problem]:
        for path in self.roots():
            yield from [unit] if (unit := file_unit(path)) else obstacles(path)

    def recognise(self, path: Path) -> Iterator[Unit]:
        if path.is_dir():
            for file in walk_files(path, skip=(".git", ".venv", "node_modules")):
                if isinstance(file, Path) and file.name == _HISTORY:
                    yield from self.recognise(file)
        elif unit := file_unit(path):
            with path.open("rb") as stream:
                if path.name == _HISTORY or opens_with(stream, _HEADER.search):
                    yield unit

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        if unit.size > _MAX_BYTES:
            yield Problem(f"The file is over the limit of {_MAX_BYTES >> 20} MB. Split it in two.")
            return
        text = read_utf8(unit.path)
        # The last session may still grow, so a cursor stands at its start.
        done = cursor["offset"] if cursor and cursor == _position(text, cursor["offset"]) else 0
        theirs = committed_by_other(unit.path, self.machine.homes)
        if theirs or not done:
            done = 0
            yield Cursor(None)
        their_stamps = {"", *_HEADER.findall(theirs.text.replace("\r", ""))} if theirs else ()
        headers = list(_HEADER.finditer(text))
        starts = [0, *(header.start() for header in headers), len(text)]
        stamps = ["", *(header[1] for header in headers), ""]
        typed = _typing_times(unit.path.with_name(_INPUT_HISTORY))
        seen: Counter[str] = Counter()
        is_recognised = bool(headers)
        for number, stamp in enumerate(stamps[:-1]):
            seen[stamp] += 1
            if starts[number] < done:
                continue
            lines = text[starts[number] : starts[number + 1]].split("\n")[bool(stamp) :]
            if ends_half_written(lines):
                lines.pop()
            found = blocks(lines)
            prompt = next((block.lines[0] for block in found if block.voice == "person"), None)
            if prompt is not None:
                is_recognised = True
                # Not the whole path, so that a project copied elsewhere keeps its sessions' ids.
                mark = _checksum(f"{unit.path.parent.name}\n{prompt}\n{seen[stamp]}")
                id = f"{re.sub('[-:]', '', stamp).replace(' ', '-') or 'undated'}-{mark:08x}"
                period = (stamp, stamps[number + 1] or "9")
                if theirs and stamp in their_stamps:
                    yield Session(id, author=theirs.author)
                yield from _Conversation(id, str(unit.path.parent), period, typed).items(found)
        if text.strip() and not is_recognised:
            yield Problem("Nothing in the file looks like an aider chat. Check that it is one.")
        if not theirs:  # whose sessions are replaced whenever the file changes
            yield Cursor(_position(text, starts[-2]))


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _position(text: str, offset: int) -> dict[str, int]:
    return {"offset": offset, "checksum": _checksum(text[:offset])}


def _local_time(stamp: str) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(stamp).astimezone()
    return None


def _typing_times(path: Path) -> dict[str, list[str]]:
    """When each prompt was entered, which only the input history knows."""
    times = defaultdict(list)
    with suppress(OSError):
        for stamp, lines in _TYPED.findall(read_utf8(path)):
            times["\n".join(line[1:].rstrip() for line in lines.split("\n")).strip()].append(stamp)
    return times


def _edits(reply: str) -> dict[str, list[str]]:
    """The reply's edits as diffs, by file. A file is named above its block, or not again."""
    found: dict[str, list[str]] = defaultdict(list)
    path, end = "", 0
    for edit in _EDIT.finditer(reply):
        above = reply[end : edit.start()].split("\n")[-3:-1]
        names = [line.strip("#*`: ") for line in above if not line.startswith(("```", "<"))]
        path = next(filter(None, reversed(names)), path)
        found[path].append(edit_text("", edit[1], edit[2]))
        end = edit.end()
    return found


class _Conversation:
    """One session's blocks as observations, keyed by their line in the session."""

    def __init__(
        self, id: str, cwd: str, period: tuple[str, str], typed: dict[str, list[str]]
    ) -> None:
        self._id, self._cwd, self._typed = id, cwd, typed
        self._now, self._end = period
        self._model: str | None = None
        self._reply = ""
        self._question: str | None = None
        self._last_edit: str | None = None

    def items(self, found: list[Block]) -> Iterator[Item]:
        yield Session(self._id, cwd=self._cwd)
        for block in found:
            if block.voice == "person":
                yield from self._prompt(block)
            elif block.voice == "model":
                yield from self._answer(block)
            else:
                yield from self._output(block)

    def _event(self, key: object, type: ObservationType, text: str, **more: Any) -> Observation:
        model = self._model if type in ("assistant", "thinking", "tool_use") else None
        return Observation(self._id, str(key), type, text, _local_time(self._now), model, **more)

    def _prompt(self, block: Block) -> Iterator[Observation]:
        text = "\n".join(block.lines).strip()
        asked, self._question, self._last_edit = self._question, None, None
        if text in ("<blank>", asked):  # the question of an /ask is logged a second time
            return
        if stamps := [one for one in self._typed.get(text, ()) if self._now <= one <= self._end]:
            self._now = stamps[0]
            self._typed[text].remove(stamps[0])
        if command := _QUESTION.match(text):
            self._question = text[command.end() :]
        is_prompt = command or not _NOT_A_PROMPT.match(text)
        yield self._event(block.start, "user" if is_prompt else "system", text)

    def _answer(self, block: Block) -> Iterator[Observation]:
        whole = "\n".join(block.lines)
        self._reply, self._question = _THINKING.sub("", whole).strip(), None
        if thinking := "\n".join(_THINKING.findall(whole)).strip():
            yield self._event(f"{block.start}/thinking", "thinking", thinking)
        if self._reply:
            yield self._event(block.start, "assistant", self._reply)

    def _output(self, block: Block) -> Iterator[Item]:
        lines = list(enumerate(block.lines, block.start))
        if block.start <= 1:  # the command line, which may hold a key, stands above the version
            version = next((at for at, line in lines if line.startswith("Aider v")), 0)
            lines = [(at, line) for at, line in lines if at >= version]
        events = [(at, line, self._interpret(at, line)) for at, line in lines]
        for is_plain, run in groupby(events, key=lambda event: event[2] is None):
            group = list(run)
            if not is_plain:
                yield from (item for _, _, items in group for item in items or ())
            elif text := "\n".join(line for _, line, _ in group).strip():
                yield self._event(group[0][0], "system", text)

    def _interpret(self, at: int, line: str) -> list[Item] | None:
        """What a line of aider's output reports, or None if it is only text."""
        if found := _MODEL.match(line):
            self._model = found[1].rstrip(",")
        if found := _EXACT_TOKENS.match(line):
            sent, received = (int(count.replace(",", "")) for count in found.groups())
            return [Usage(self._id, str(at), _local_time(self._now), self._model, sent, received)]
        if found := _APPLIED.match(line) or _FAILED.match(line):
            return self._edit(at, found[1], line, is_error=found.re is _FAILED)
        if _COMMIT.match(line) and self._last_edit:
            return [self._event(at, "tool_result", line, call_key=self._last_edit)]
        if (found := _RUNNING.match(line)) and found[1] in self._reply:
            return [self._event(at, "tool_use", found[1], tool=Tool("shell", found[1]))]
        return [] if _BOOKKEEPING.match(line) else None

    def _edit(self, at: int, path: str, outcome: str, is_error: bool) -> list[Item]:
        edits = _edits(self._reply)
        diffs = edits.get(path) or edits.get(path.replace("\\", "/")) or []
        file = FileUse(absolute_path(path, self._cwd), "edit")
        call, text = f"{at}/call", "\n".join([file.path, *diffs])
        if not is_error:
            self._last_edit = call
        return [
            self._event(call, "tool_use", text, tool=Tool("edit", files=(file,))),
            self._event(at, "tool_result", outcome, call_key=call, is_error=is_error),
        ]
