"""From stored text to HTML in which nothing runs or loads. Only this module makes any."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from aggregator.replies.reading import FileDiff
from aggregator.text.external import printable

_MAX_MARKDOWN = 200_000
_MAX_COLOURED = 10_000
_MAX_MARKS = 50
_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)
_MARKED = re.compile(r"«([^\s«»][^«»]*)»")
_CODE = r"(?<!`)`([^`]{1,80})`(?!`)"
_BOLD = r"(?<![\w*/])\*\*(?=[\w`«])([^*]{1,200})(?<![\s/])\*\*(?!\w)"
_INLINE = re.compile(f"{_CODE}|{_BOLD}")
_TASK = re.compile(r"<li>(\s*(?:<p>)?)\[([ xX])\] ")
_TAG = re.compile(r"(<[^>]*>)")
_SIGNS = {"+": "added", "-": "removed", "@": "hunk"}
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def is_web_address(address: str | None) -> bool:
    return bool(address and _WEB_ADDRESS.match(address))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_address(url)


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


def _coloured(code: str, language: str, _: str) -> str:
    """Empty leaves the code to be escaped as it is."""
    lexer = _lexer(language.lower()) if language and len(code) <= _MAX_COLOURED else None
    return str(highlight(code, lexer, _FORMATTER)) if lexer else ""


def _opening_tag(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    token = tokens[at]
    if token.tag == "a":
        token.attrs |= {"rel": "noreferrer noopener", "target": "_blank"}
    elif style := token.attrs.pop("style", None):  # the policy allows no inline style
        token.attrs["class"] = str(style).replace(":", "-")
    return str(renderer.renderToken(tokens, at, *rest))


_MARKDOWN = _Markdown("js-default", {"html": False, "breaks": True, "highlight": _coloured})
_MARKDOWN.disable(["image", "reference"])  # a definition would vanish from the page
for _rule in ("link_open", "th_open", "td_open"):
    _MARKDOWN.add_render_rule(_rule, _opening_tag)


def markdown(text: str) -> Markup:
    if len(text) > _MAX_MARKDOWN:
        return Markup("<pre>{}</pre>").format(printable(text))
    html = _MARKDOWN.render(printable(text))
    return Markup(_TASK.sub(_task, html))


def _task(found: re.Match[str]) -> str:
    return f'<li class="task">{found[1]}{"☐" if found[2] == " " else "☑"} '


def snippet(text: str, is_code: bool = False) -> Markup:
    """A search's passage, whose matches come marked «so». It is too ragged to parse as Markdown."""
    html = str(escape(printable(text)))
    return Markup(_MARKED.sub(r"<mark>\1</mark>", html if is_code else _inline(html)))


def _inline(html: str) -> str:
    def styled(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else f"<strong>{_inline(found[2])}</strong>"

    return _INLINE.sub(styled, html)


def matches_in(passage: str) -> list[str]:
    return list(dict.fromkeys(_MARKED.findall(passage)))[:_MAX_MARKS]


def marked(text: str, words: Collection[str]) -> Markup:
    """Plain text, or HTML from this module, with these words highlighted."""
    html = str(text if isinstance(text, Markup) else escape(printable(text)))
    if not words:
        return Markup(html)
    spellings = (re.escape(str(escape(word))) for word in sorted(words, key=len, reverse=True))
    # Not in the middle of a word in lower case, and never inside a character reference.
    either = re.compile(rf"((?:(?<![a-z])|(?![a-z]))(?:{'|'.join(spellings)})(?![a-z]))|&#?\w+;")
    parts = _TAG.split(html)
    parts[::2] = [
        either.sub(lambda found: f"<mark>{found[1]}</mark>" if found[1] else found[0], part)
        for part in parts[::2]
    ]
    return Markup("".join(parts))


def diff_lines(edits: Sequence[FileDiff]) -> list[tuple[str, str]]:
    """Each line of a call's edits with its kind. A file is named unless it is the only one."""
    lines = []
    for edit in edits:
        if edit["old_path"]:
            lines.append(("file", f"Renamed {edit['old_path']} to {edit['path']}"))
        elif edit["action"] == "delete":
            lines.append(("file", f"Deleted {edit['path']}"))
        elif len(edits) > 1:
            lines.append(("file", edit["path"]))
        if edit["diff"]:
            lines += map(_diff_line, edit["diff"].split("\n"))
    return lines


def _diff_line(line: str) -> tuple[str, str]:
    return _SIGNS.get(line[:1], "kept"), line[1:] if line[:1] in "+- " else line
