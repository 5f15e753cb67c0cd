"""The files that a shell command deletes or renames, where its words alone say so."""

import re
from collections.abc import Iterator

from aggregator.adapter.calls.text import absolute_path
from aggregator.adapter.edits import file_uses
from aggregator.model import Edit, Tool

_CANDIDATE = re.compile(r"\b(?:rm|mv)\s")
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1$|\Z)""", re.S | re.M
)
_TOKEN = re.compile(
    r"""(?P<ignored>\#[^\n]*|\d*[<>]&[\d-]+|[\d&]?[<>]{1,3}[ ]*[^\s;&|()]+)
    |(?P<operator>&&|\|\||[;&|()\n])
    |(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;&|()<>'"\\])+)""",
    re.S | re.X,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\([^\w.])""", re.S)
_COMPOUND = {"if", "for", "while", "until", "case", "function", "{", "exit", "(", ")"}
_HARMLESS_OPTION = re.compile(r"-[rRfvqd]+|--(?:force|recursive|verbose|quiet)?")
_TEMPORARY = re.compile(r"(?:/private)?(?:/tmp|/var/folders|/var/tmp)/")


def shell_tool(name: str, command: str, cwd: str | None) -> Tool:
    """A shell tool's call, with the files of each plain `rm`, `mv`, `git rm` and `git mv` in it."""
    if not _CANDIDATE.search(command):
        return Tool(name, command)
    edits = [edit for edit in _edits(command, cwd) if not _is_scratch(edit.path, cwd)]
    return Tool(name, command, file_uses(edits))


def _edits(command: str, cwd: str | None) -> Iterator[Edit]:
    is_lost = False  # after a `cd` to a folder that the command does not spell out
    for operator, words in _simple_commands(command):
        if words[0] in _COMPOUND:
            return
        program, *arguments = words[1:] if words[0] == "git" and words[1:] else words
        if program in ("cd", "pushd", "popd"):
            folder = _literal(arguments[0]) if len(arguments) == 1 else None
            is_lost = not folder or folder == "-" or (is_lost and not folder.startswith("/"))
            cwd = absolute_path(folder or "", cwd)
        elif program in ("rm", "mv") and operator not in ("||", "|"):
            options = [word for word in arguments if word.startswith("-")]
            names = [_literal(word) for word in arguments if word not in options]
            if is_lost:
                names = [name if name and name.startswith("/") else None for name in names]
            if not all(map(_HARMLESS_OPTION.fullmatch, options)):  # such as --cached or --dry-run
                continue
            if program == "rm":
                yield from (Edit(absolute_path(name, cwd), "delete") for name in names if name)
            else:
                yield from _renames(names, cwd)


def _simple_commands(command: str) -> Iterator[tuple[str, list[str]]]:
    """The words of each command in a list, still quoted, with the operator before it."""
    script = _HERE_DOCUMENT.sub(r"\2", command).replace("\\\n", " ")
    operator = ""
    words: list[str] = []
    for token in _TOKEN.finditer(f"{script}\n"):
        if token["word"]:
            words.append(token["word"])
        elif token["operator"] in ("(", ")"):
            yield operator, [token["operator"]]
        elif token["operator"] and words:
            yield operator, words
            operator, words = token["operator"], []


def _literal(word: str) -> str | None:
    """A word without its quotes, unless the shell would expand it."""
    if re.search(r"[$`]", word) or re.search(r"[*?\[{]", _QUOTED.sub("", word)):
        return None
    return _QUOTED.sub(lambda found: found[1] or found[2] or found[3] or "", word)


def _renames(names: list[str | None], cwd: str | None) -> Iterator[Edit]:
    if len(names) < 2 or not (target := names[-1]):
        return
    for source in filter(None, names[:-1]):
        name = re.split(r"[\\/]", source.rstrip("/"))[-1]
        last = re.split(r"[\\/]", target)[-1]
        is_folder = len(names) > 2 or last in ("", ".", "..") or ("." in name and "." not in last)
        path = absolute_path(f"{target}/{name}" if is_folder else target, cwd)
        yield Edit(path, "rename", old_path=absolute_path(source, cwd))


def _is_scratch(path: str, cwd: str | None) -> bool:
    """Whether it is in the system's temporary folder, while the session works elsewhere."""
    return bool(_TEMPORARY.match(path)) and not _TEMPORARY.match(f"{cwd}/")
