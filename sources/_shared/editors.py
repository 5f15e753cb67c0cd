"""What VS Code and the editors built on it share: their folders, workspaces and URIs."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from aggregator.adapter import Machine
from aggregator.adapter.values import as_fields, as_text

from .files import distinct, may_exist, side_file

VARIABLES = ("XDG_CONFIG_HOME", "APPDATA")
VS_CODE = {
    "Code": (".vscode-server", ".vscode-remote"),
    "Code - Insiders": (".vscode-server-insiders",),
    "Code - Exploration": (),
    "Code - OSS": (),
    "VSCodium": (".vscodium-server",),
}
"""Each build's folder name, and those that it uses on a remote host."""
CURSOR = {"Cursor": (".cursor-server",)}
EVERY_EDITOR = VS_CODE | CURSOR | {"Windsurf": (".windsurf-server",)}

_APP_DATA = {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}
_URI = re.compile(r"([A-Za-z][\w+.-]+)://([^/]*)(.*)", re.DOTALL)
_DRIVE = re.compile(r"/[A-Za-z]:")


def user_folders(machine: Machine, editors: Mapping[str, tuple[str, ...]]) -> list[Path]:
    """The `User` folders that exist, after the first editor's usual one on this system."""
    usual = machine.folders(_APP_DATA.get(sys.platform, ".config"))[:1]
    folders = machine.app_folders(*editors)
    folders += machine.folders(*(f"{name}/data" for names in editors.values() for name in names))
    return distinct(
        [folder / next(iter(editors)) / "User" for folder in usual]
        + [folder / "User" for folder in folders if may_exist(folder / "User")]
    )


def workspace_folder(storage: Path) -> str | None:
    """The project of a folder in `workspaceStorage`. A multi-root window's is its file's folder."""
    workspace = as_fields(side_file(storage / "workspace.json"))
    if folder := uri_path(workspace.get("folder")):
        return folder
    file = uri_path(workspace.get("workspace"))
    # A window that was never saved has its file among the editor's own.
    return parent_folder(file) if file.endswith(".code-workspace") else None


def uri_path(uri: object) -> str:
    """The path in a URI, given as text or as the editor's object, as its own system spells it."""
    if isinstance(uri, dict):
        scheme, host = uri.get("scheme"), as_text(uri.get("authority"))
        path = as_text(uri.get("path"))
        if not path:
            return as_text(uri.get("fsPath"))
    elif parts := _URI.fullmatch(as_text(uri)):
        scheme, host, path = parts[1], unquote(parts[2]), unquote(parts[3])
    else:
        return as_text(uri)
    if _DRIVE.match(path):
        return path[1].upper() + path[2:].replace("/", "\\")
    return f"//{host}{path}".replace("/", "\\") if scheme == "file" and host else path


def parent_folder(path: str) -> str:
    return re.sub(r"[\\/][^\\/]*$", "", path)
