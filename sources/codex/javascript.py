"""Finding the calls in a code-mode script, without running it.

Codex logs an inner call only once it has ended, a refused patch not at all, and in older
versions no command either. So the commands and patches that a script spells out are read here.
"""

import re

from msgspec import Struct

from aggregator.adapter.calls import PATCH_END, PATCH_START

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)"""
    r"""|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?"""
    r"""|tools\.\w+|\w+|=>|&&|\|\||\?[?.]|\S""",
    re.DOTALL,
)
_SUBSCRIPT = re.compile(r"""\btools\[["'](\w+)["']\]""")
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,5}\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_INTERPOLATION = re.compile(r"(?<!\\)(?:\\\\)*\$\{")
_BRANCHES = {"if", "for", "while", "switch", "catch", "function", "=>", "?", "&&", "||"}
_PROSE = re.compile(r"[^\W\d]{3}\W+\w")
_QUOTES = "\"'`"


class InnerCall(Struct):
    name: str
    arguments: dict[str, str]
    certain: bool
    """No branch or loop comes before it, so it runs unless something earlier fails."""


class Script(Struct):
    calls: list[InnerCall] = []
    """The commands and patches that are spelt out."""
    polls: list[str] = []
    """The processes whose output it asks for."""
    uses_mcp: bool = False
    remainder: str = ""
    """The script without those calls' and MCP tools' arguments. Empty if it says nothing more."""


def read_script(source: str) -> Script:
    script = Script()
    source = _SUBSCRIPT.sub(r"tools.\1", source)
    tokens = list(_TOKEN.finditer(source))
    words = [token[0] for token in tokens]
    kept, kept_from, index = [], 0, 0
    certain, has_other_calls, has_prose = True, False, False
    while index < len(words):
        word, first, last = words[index], index, None
        if word.startswith("tools.") and words[index + 1 : index + 2] == ["("]:
            end = _closing(words, index + 1)
            if _take_call(script, word.removeprefix("tools."), words[index + 2 : end], certain):
                first, last = index + 2, end - 1
            elif word != "tools.apply_patch" or PATCH_START not in source:
                has_other_calls = True
        elif PATCH_START in word and "tools.apply_patch" in words:
            patch = _literal(word, raw=words[index - 1] == "raw") or ""
            if patch.rstrip().endswith(PATCH_END):
                script.calls.append(InnerCall("apply_patch", {"input": patch}, certain))
                last = index
            else:
                has_other_calls = True
        elif word in _BRANCHES:
            certain = False
        elif word[0] in _QUOTES + "/" and not word.startswith("// @exec"):
            has_prose = has_prose or _PROSE.search(word) is not None
        if last is not None and first <= last:
            kept += [source[kept_from : tokens[first].start()], "…"]
            kept_from, index = tokens[last].end(), last
        index += 1
    if script.uses_mcp and not script.calls:
        says_more = has_other_calls
    else:
        says_more = has_other_calls or has_prose or not (script.calls or script.polls)
    if says_more:
        script.remainder = "".join([*kept, source[kept_from:]]).strip()
    return script


def _take_call(script: Script, name: str, words: list[str], certain: bool) -> bool:
    """Note a call, and say whether its arguments are accounted for elsewhere."""
    if name.startswith("mcp__"):
        script.uses_mcp = True
        return True
    arguments = _literal_properties(words)
    if name == "exec_command" and certain and "cmd" in arguments:
        script.calls.append(InnerCall(name, arguments, certain))
        return True
    if name == "write_stdin" and "session_id" in arguments:
        script.polls.append(arguments["session_id"])
        return not arguments.get("chars")
    return False


def _closing(words: list[str], opening: int) -> int:
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index] == "(") - (words[index] == ")")
        if not depth:
            return index
    return len(words)


def _literal_properties(words: list[str]) -> dict[str, str]:
    found = {}
    for name, colon, word, after in zip(words, words[1:], words[2:], words[3:], strict=False):
        if colon == ":" and after in (",", "}") and (value := _literal(word)):
            found[name.strip(_QUOTES)] = value
    return found


def _literal(word: str, raw: bool = False) -> str | None:
    """The value of a number or a string, unless it is only known when the script runs."""
    if word.isdigit():
        return word
    if word[0] not in _QUOTES or (word[0] == "`" and _INTERPOLATION.search(word)):
        return None
    text = word[1:-1] if raw else _ESCAPE.sub(_unescape, word[1:-1])
    # An emoji is escaped as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:].strip("{}"), 16)) if len(code) > 1 else _ESCAPED.get(code, code)
