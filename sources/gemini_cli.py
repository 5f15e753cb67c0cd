"""Google's Gemini CLI."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from aggregator.adapter import (
    Adapter,
    Item,
    ObservationType,
    Problem,
    Recorder,
    Session,
    Unit,
    file_unit,
    parse_time,
    read_utf8,
    replay_document,
    replay_log,
)
from aggregator.adapter.calls import describe_input, is_shell
from aggregator.adapter.values import (
    Fields,
    as_blocks,
    as_count,
    as_fields,
    as_text,
    block_text,
    decode,
    dig,
    digest,
)

from ._shared.files import may_exist, side_file, units_under
from ._shared.typed_text import answer_text, refusal_feedback

_PROJECT_ROOT = ".project_root"
_BOILERPLATE = ("<session_context>", "This is the Gemini CLI. We are", "System: Please continue.")
_ACKNOWLEDGEMENTS = (
    "Got it. Thanks for the context!",
    "Got it. Thanks for the additional context!",
)
_INJECTED = re.compile(r"/[a-z][\w:-]*\s*\Z|I ran the following shell command:")
_ATTACHED = re.compile(r"\s*(?=--- Content from referenced files ---)|(?<=\S)\s*(?=<hook_context>)")
_UNTRUSTED = re.compile(r"<untrusted_context>\n?(.*?)\n?</untrusted_context>\s*", re.S)
_SHELL_OPENING = re.compile(r"\A(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): ", re.S)
_SHELL_NOTE = re.compile(
    r"(Error|Stderr|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)"
)
_STOPPED = ("Command was cancelled", "Command was automatically cancelled")


class GeminiCli(Adapter):
    """Reads chat logs, and the JSON documents that came before them."""

    shape = "sessions"
    label = "Gemini CLI"
    resume_command = "gemini --resume {id}"
    start_command = "gemini -i {prompt}"
    variables = ("GEMINI_CLI_HOME",)
    version = 2
    uses_projects = True

    def roots(self) -> list[Path]:
        homes = self.machine.folders("", variable="GEMINI_CLI_HOME")
        # Its sandbox on macOS may not write to the usual folder.
        sandboxed = filter(may_exist, (home / ".cache/.gemini/tmp" for home in homes))
        return [*(home / ".gemini/tmp" for home in homes), *sandboxed]

    def units(self) -> Iterator[Unit | Problem]:
        known = _by_hash(map(str, self.machine.projects))

        def unit_of(path: Path) -> Unit | None:
            if not ((folder := _project_folder(path)) and _is_chat(path)):
                return None
            unit = file_unit(path, folder / _PROJECT_ROOT)
            # To be read again once its project is known.
            return unit and replace(unit, fingerprint=f"{unit.fingerprint} {folder.name in known}")

        for root in self.roots():
            yield from units_under(root, unit_of, ("checkpoints", "tool-outputs"))

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        path = unit.path
        parent_id = None if path.parent.name == "chats" else path.parent.name
        reader = _ChatReader(Session(path.stem, cwd=self._project(path), parent_id=parent_id))
        if path.suffix == ".json":
            yield from replay_document(path, reader)
        else:
            yield from replay_log(path, cursor, reader)
            if reader.is_recognised:  # the project may have been unknown at the first line
                yield reader.session

    def _project(self, chat: Path) -> str | None:
        """A chat names no project. Its folder is a slug of the path, or earlier a hash."""
        folder = _project_folder(chat) or chat.parent
        with suppress(OSError):
            if path := read_utf8(folder / _PROJECT_ROOT).strip():
                return path
        slugs = as_fields(dig(side_file(folder.parent.parent / "projects.json"), "projects"))
        named = (path for path, slug in slugs.items() if slug == folder.name)
        return next(named, _by_hash([*slugs, *map(str, self.machine.projects)]).get(folder.name))


def _by_hash(paths: Iterable[str]) -> dict[str, str]:
    return {hashlib.sha256(path.encode(errors="replace")).hexdigest(): path for path in paths}


def _project_folder(chat: Path) -> Path | None:
    return next((folder.parent for folder in chat.parents[:2] if folder.name == "chats"), None)


def _is_chat(path: Path) -> bool:
    return path.suffix == ".jsonl" or (path.suffix == ".json" and not os.path.isfile(f"{path}l"))


class _ChatReader:
    """A message is written again each time it gains something, and only the gain is recorded."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_recognised = False
        self._recorder = Recorder(session.id, session.cwd)
        self._starts: dict[str, int] = {}
        """For each message, how many observations came before it."""

    def read(self, line: Fields) -> Iterator[Item]:
        if not self.is_recognised:
            if "sessionId" not in line and line.get("type") not in ("user", "gemini"):
                return
            self.is_recognised = True
            self._recorder.session_id = as_text(line.get("sessionId")) or self.session.id
            self.session = replace(self.session, id=self._recorder.session_id)
            yield self.session
        # A `$patch` only restates or trims earlier messages for the model, so it adds nothing.
        header = as_fields(line.get("$set")) or line
        if (title := as_text(header.get("summary"))) and not self.session.parent_id:
            yield Session(self.session.id, generated_title=title)
        for message in as_blocks(header.get("messages")):
            if as_text(message.get("id")) not in self._starts:
                yield from self._message(message)
        if (target := as_text(line.get("$rewindTo"))) in self._starts:
            yield from self._recorder.abandon_from(self._starts[target])
        elif "type" in line:
            yield from self._message(line)

    def _message(self, message: Fields) -> Iterator[Item]:
        recorder, parts = self._recorder, as_blocks(message.get("content"))
        key = as_text(message.get("id")) or digest(ascii(message))
        self._starts.setdefault(key, len(recorder.keys))
        recorder.ts = parse_time(message.get("timestamp"))
        match message.get("type"):
            case "user":
                yield from self._request(key, message, parts)
            case "gemini":
                yield from self._response(key, message, parts)
            case "error" | "warning":
                yield from recorder.say(key, "system", _text(parts))

    def _request(self, key: str, message: Fields, parts: list[Fields]) -> Iterator[Item]:
        recorder, text = self._recorder, _text(parts)
        answers = [answer for part in parts if (answer := as_fields(part.get("functionResponse")))]
        for answer in answers:
            if (call := as_text(answer.get("id"))) in recorder:
                yield from recorder.result(call, *_outcome(answer))
        if text.lstrip().startswith(_BOILERPLATE):
            return
        if "<state_snapshot>" in text and text.rstrip().endswith("</state_snapshot>"):
            yield from recorder.summary(key, text)
            return
        said, *attached = _ATTACHED.split(text, maxsplit=1)
        if (typed := _text(as_blocks(message.get("displayContent")))) and typed != said:
            said, attached = typed, [text]
        if not said and any("inlineData" in part for part in parts) and not answers:
            said = "[image]"
        is_injected = answers or self.session.parent_id or _INJECTED.match(said)
        speaker: ObservationType = "system" if is_injected else "user"
        yield from recorder.say(key, speaker, said)
        yield from recorder.say(f"{key}:attached", "system", "".join(attached))

    def _response(self, key: str, message: Fields, parts: list[Fields]) -> Iterator[Item]:
        recorder = self._recorder
        recorder.model = as_text(message.get("model")) or recorder.model
        thoughts = [
            as_text(thought.get(name))
            for thought in as_blocks(message.get("thoughts"))
            for name in ("subject", "description")
        ] or [as_text(part.get("text")) for part in parts if part.get("thought")]
        yield from recorder.say(f"{key}:thinking", "thinking", "\n".join(filter(None, thoughts)))
        if (text := _text(parts)) not in _ACKNOWLEDGEMENTS:
            yield from recorder.say(key, "assistant", text)
        for index, call in enumerate(as_blocks(message.get("toolCalls"))):
            yield from self._call(as_text(call.get("id")) or f"{key}:{index}", call)
        tokens = as_fields(message.get("tokens"))
        sent, cached, tool = (as_count(tokens.get(name)) for name in ("input", "cached", "tool"))
        yield from recorder.usage(
            key,
            input=sent - cached + tool,
            cache_read=cached,
            output=tokens.get("output"),
            reasoning=tokens.get("thoughts"),
        )

    def _call(self, key: str, call: Fields) -> Iterator[Item]:
        yield from self._recorder.call(key, call.get("name"), call.get("args"))
        if subagent := as_text(call.get("agentId")) or None:
            kind = as_text(dig(call, "args", "agent_name") or call.get("name"))
            yield Session(subagent, parent_id=self.session.id, agent_type=kind or None)
        parts, status = as_blocks(call.get("result")), call.get("status")
        if parts or status in ("success", "error", "cancelled"):
            answer = as_fields(parts[0].get("functionResponse")) if parts else {}
            output, failed = _outcome({**answer, "name": call.get("name")})
            text = "\n".join(filter(None, [output, _text(parts)]))
            failed = failed or status in ("error", "cancelled")
            shown = as_text(call.get("resultDisplay"))
            yield from self._recorder.result(key, text or shown, failed, subagent)
            if call.get("name") == "ask_user":
                answers = as_fields(dig(decode(output), "answers"))
                yield from self._recorder.answer(key, answer_text(list(answers.values())))
            elif call.get("name") == "exit_plan_mode":
                yield from self._recorder.answer(key, refusal_feedback(output))


def _text(parts: list[Fields]) -> str:
    return block_text([part for part in parts if not part.get("thought")])


def _outcome(answer: Fields) -> tuple[str, bool]:
    """A call's output and whether it failed."""
    response = as_fields(answer.get("response"))
    error = response.get("error")
    texts = [as_text(response.get("output")), as_text(error)]
    text = "\n".join(filter(None, texts)) if any(texts) else describe_input(response)
    if wrapped := _UNTRUSTED.fullmatch(text):
        text = wrapped[1]
    if is_shell(as_text(answer.get("name"))) and not error:
        return _shell_outcome(text)
    return text, bool(error)


def _shell_outcome(text: str) -> tuple[str, bool]:
    """A failed command is logged as a success, and only the notes after its output tell."""
    output, openings = _SHELL_OPENING.subn("", text)
    lines = output.removesuffix("\n").split("\n")
    notes: dict[str, str] = {}
    while lines[openings:] and (note := _SHELL_NOTE.fullmatch(lines[-1])) and note[1] not in notes:
        if note[1] in ("Error", "Stderr") and note[2] not in ("(none)", "(empty)"):
            break
        notes[note[1]] = note[2]
        lines.pop()
    endings = {notes.get("Exit Code", "0"), notes.get("Signal", "0")}
    return "\n".join(lines), text.startswith(_STOPPED) or bool(endings - {"0", "(none)"})
