"""Claude Code's transcripts, from version 1.0 on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aggregator.adapter import Adapter, Item, Problem, Unit, file_unit
from aggregator.adapter.values import Fields

from .._shared.files import distinct, may_exist
from .._shared.loose_transcripts import SUFFIXES, has_line, offered_files
from . import prompt_log
from .layout import DESKTOP_FOLDER, side_files, transcript_unit, transcript_units
from .transcript import read_transcript


class ClaudeCode(Adapter):
    """Each transcript, a session's or a subagent's, is one unit, and so is the log of prompts."""

    shape = "sessions"
    label = "transcript"
    resume_command = "claude --resume {id}"
    start_command = "claude {prompt}"
    transcript_layout = "by_project"
    transcript_folder = ("CLAUDE_CONFIG_DIR", ".claude", "projects")
    copies_history = True
    version = 2
    variables = ("CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "APPDATA")
    imports = "Claude Code transcripts"

    def roots(self) -> list[Path]:
        projects = self._projects()
        logs = [folder.with_name(prompt_log.NAME) for folder in projects]
        desktop = [folder / DESKTOP_FOLDER for folder in self.machine.app_folders("Claude")]
        return [*projects, *filter(os.path.isfile, logs), *filter(may_exist, desktop)]

    def _projects(self) -> list[Path]:
        folders = self.machine.folders(".claude", ".config/claude", variable="CLAUDE_CONFIG_DIR")
        return [folder / "projects" for folder in folders]

    def units(self) -> Iterator[Unit | Problem]:
        for root in distinct(self.roots()):
            if root.name != prompt_log.NAME:
                yield from transcript_units(root)
            elif unit := file_unit(root):
                yield unit

    def relist(self, path: Path) -> Unit | None:
        return transcript_unit(path)

    def recognise(self, path: Path) -> Iterator[Unit]:
        for offered in offered_files(path, *SUFFIXES):
            if has_line(offered.path, _is_message) and (unit := transcript_unit(offered.path)):
                yield unit

    def original_files(self, unit: Unit) -> list[Path]:
        """Not the log of prompts, which is about every session, excluded ones too."""
        if self._is_prompt_log(unit):
            return []
        return [unit.path, *side_files(unit.path)]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        if self._is_prompt_log(unit):
            return prompt_log.read_prompt_log(unit.path, cursor, self._projects())
        return read_transcript(unit, cursor)

    def _is_prompt_log(self, unit: Unit) -> bool:
        path = unit.path
        return path.name == prompt_log.NAME and path.with_name("projects") in self._projects()


def _is_message(line: Fields) -> bool:
    return line.get("type") in ("user", "assistant") and "message" in line
