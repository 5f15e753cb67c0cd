"""The agents that can be set up: where each lists its MCP servers, and in what shape."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from aggregator.admin.setup.server import NAME, Server


class Agent:
    """One agent, as a given home and environment have it."""

    title: str
    hook_name = ""
    """What `aggregator-hook` calls it, if it has hooks."""
    programs: tuple[str, ...]
    variable: str = ""
    """Moves its folder."""
    table = "mcpServers"
    variables_key = "env"
    transport: str | None = "stdio"
    extras: ClassVar[dict[str, Any]] = {}
    """What else a new entry needs."""

    def __init__(self, home: Path, environ: Mapping[str, str]) -> None:
        self.home, self.environ = home, environ

    @property
    def config_path(self) -> Path:
        raise NotImplementedError

    @property
    def folders(self) -> list[Path]:
        """Any of these shows that it has been used."""
        return [self.config_path.parent]

    @property
    def program(self) -> str | None:
        path = self.environ.get("PATH", "")
        return next(filter(None, (shutil.which(name, path=path) for name in self.programs)), None)

    @property
    def is_present(self) -> bool:
        traces = (self.config_path, *self.folders)
        return bool(self._chosen(self.variable) or any(map(os.path.exists, traces)) or self.program)

    @property
    def folder(self) -> Path:
        """Where it looks for hooks and skills."""
        return self.config_path.parent

    def entry(self, server: Server) -> dict[str, Any]:
        fields = {
            "type": self.transport,
            **self._command_fields(server.words),
            self.variables_key: server.variables,
        }
        return {key: value for key, value in fields.items() if value}

    def server(self, entry: object) -> Server:
        """What an entry starts. A remote or malformed one has no words."""
        fields = entry if isinstance(entry, dict) else {}
        parts = (fields.get("command", []), fields.get("args", []))
        words = [word for part in parts for word in (part if isinstance(part, list) else [part])]
        variables = fields.get(self.variables_key)
        return Server(list(map(str, words)), variables if isinstance(variables, dict) else {})

    def add_arguments(self, server: Server) -> list[str]:
        """For its own program, if that can add a server without a window or a question."""
        return []

    def _command_fields(self, words: list[str]) -> dict[str, Any]:
        return {"command": words[0], "args": words[1:]}

    def _chosen(self, variable: str) -> Path | None:
        value = self.environ.get(variable, "")
        if value == "~" or value.startswith("~/"):
            return self.home / value[2:]
        return Path(value).absolute() if value else None

    def _xdg_config(self) -> Path:
        return self._chosen("XDG_CONFIG_HOME") or self.home / ".config"

    def _editor_folder(self, name: str) -> Path:
        if sys.platform == "win32":
            return (self._chosen("APPDATA") or self.home / "AppData/Roaming") / name
        if sys.platform == "darwin":
            return self.home / "Library/Application Support" / name
        return self._xdg_config() / name


def _env_options(server: Server) -> list[str]:
    return [f"--env={name}={value}" for name, value in server.variables.items()]


class ClaudeCode(Agent):
    title, programs, variable = "Claude Code", ("claude",), "CLAUDE_CONFIG_DIR"
    hook_name = "claude-code"

    @property
    def config_path(self) -> Path:
        return (self._chosen(self.variable) or self.home) / ".claude.json"

    @property
    def folders(self) -> list[Path]:
        return [self.home / ".claude"]

    @property
    def folder(self) -> Path:
        return self._chosen(self.variable) or self.home / ".claude"

    def add_arguments(self, server: Server) -> list[str]:
        return ["mcp", "add-json", "--scope", "user", NAME, json.dumps(self.entry(server))]


class Codex(Agent):
    title, programs, variable = "Codex", ("codex",), "CODEX_HOME"
    hook_name = "codex"
    table, transport = "mcp_servers", None

    @property
    def config_path(self) -> Path:
        return (self._chosen(self.variable) or self.home / ".codex") / "config.toml"

    def add_arguments(self, server: Server) -> list[str]:
        return ["mcp", "add", NAME, *_env_options(server), "--", *server.words]


class GeminiCli(Agent):
    title, programs, variable = "Gemini CLI", ("gemini",), "GEMINI_CLI_HOME"
    hook_name = "gemini-cli"
    transport = None

    @property
    def config_path(self) -> Path:
        return (self._chosen(self.variable) or self.home) / ".gemini/settings.json"

    def add_arguments(self, server: Server) -> list[str]:
        return ["mcp", "add", *_env_options(server), "--scope", "user", NAME, *server.words]


class CopilotCli(Agent):
    title, programs, variable = "Copilot CLI", ("copilot",), "COPILOT_HOME"
    hook_name = "copilot-cli"
    transport = "local"
    extras: ClassVar[dict[str, Any]] = {"tools": ["*"]}

    @property
    def config_path(self) -> Path:
        return (self._chosen(self.variable) or self.home / ".copilot") / "mcp-config.json"


class Pi(Agent):
    """pi. Other programs have its name, so only its folder shows that it is here."""

    title, programs, variable = "pi", (), "PI_CODING_AGENT_DIR"
    transport = None
    extras: ClassVar[dict[str, Any]] = {"exposure": "direct"}  # or the model is not shown the tools

    @property
    def config_path(self) -> Path:
        return (self._chosen(self.variable) or self.home / ".pi/agent") / "mcp.json"


class Cursor(Agent):
    title, programs = "Cursor", ("cursor", "cursor-agent")

    @property
    def config_path(self) -> Path:
        return self.home / ".cursor/mcp.json"

    @property
    def folders(self) -> list[Path]:
        return [self.config_path.parent, self._editor_folder("Cursor")]


class VsCode(Agent):
    title, programs = "VS Code", ("code",)
    table = "servers"

    @property
    def config_path(self) -> Path:
        editions = [self._editor_folder(name) / "User" for name in ("Code", "Code - Insiders")]
        return next(filter(os.path.isdir, editions), editions[0]) / "mcp.json"


class Opencode(Agent):
    """opencode's settings file, and the form of a server's entry in it."""

    title, programs, variable = "opencode", ("opencode",), "OPENCODE_CONFIG"
    table, variables_key, transport = "mcp", "environment", "local"

    @property
    def config_path(self) -> Path:
        plain = self._xdg_config() / self.programs[0] / f"{self.programs[0]}.json"
        commented = plain.with_suffix(".jsonc")
        return self._chosen(self.variable) or (commented if os.path.exists(commented) else plain)

    @property
    def folders(self) -> list[Path]:
        data = self._chosen("XDG_DATA_HOME") or self.home / ".local/share"
        return [self.config_path.parent, data / self.programs[0]]

    def _command_fields(self, words: list[str]) -> dict[str, Any]:
        return {"command": words}


class Kilo(Opencode):
    title, programs, variable = "Kilo Code", ("kilo",), "KILO_CONFIG"


class _InOwnFolder(Agent):
    """One whose list of servers is a file in a folder of its own, which its variable moves."""

    usual_folder: str
    file = "mcp.json"
    transport: str | None = None

    @property
    def folders(self) -> list[Path]:
        return [self._chosen(self.variable) or self.home / self.usual_folder]

    @property
    def config_path(self) -> Path:
        return self.folders[0] / self.file


class QwenCode(_InOwnFolder):
    title, programs, variable = "Qwen Code", ("qwen",), "QWEN_HOME"
    usual_folder, file = ".qwen", "settings.json"


class KimiCode(_InOwnFolder):
    """Kimi Code. Its forerunner has the same command, and another folder."""

    title, programs, variable = "Kimi Code", (), "KIMI_CODE_HOME"
    usual_folder = ".kimi-code"


class Droid(_InOwnFolder):
    title, programs = "Droid", ("droid",)
    usual_folder, transport = ".factory", "stdio"


class OpenHands(_InOwnFolder):
    title, programs, variable = "OpenHands", ("openhands",), "OPENHANDS_PERSISTENCE_DIR"
    usual_folder = ".openhands"


class Continue(_InOwnFolder):
    """Continue's editor extensions. Its command line does not read this file."""

    title, programs, variable = "Continue", (), "CONTINUE_GLOBAL_DIR"
    usual_folder, file = ".continue", f"mcpServers/{NAME}.json"


# fmt: off
_KINDS = (
    ClaudeCode, Codex, GeminiCli, CopilotCli, Cursor, VsCode, Opencode, Pi,
    Kilo, QwenCode, KimiCode, Droid, OpenHands, Continue,
)
# fmt: on


def known_agents(home: Path, environ: Mapping[str, str]) -> list[Agent]:
    return [kind(home, environ) for kind in _KINDS]
