"""Templates, and what they may use."""

import zlib
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from starlette.responses import HTMLResponse

from aggregator.store.labels import split_tool_name
from aggregator.text.external import printable
from aggregator.text.prose import counted
from aggregator.util.projects import short_names
from aggregator.web import addresses, formatting, markup

_HUES = 13


def _shown(value: object) -> object:
    """No stored text may reorder what is around it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


def hue(name: str) -> str:
    return f"hue{zlib.crc32(name.encode(errors='replace')) % _HUES}"


def _by_name(*functions: Callable[..., Any]) -> dict[str, Any]:
    return {function.__name__: function for function in functions}


_TEMPLATES = Environment(
    loader=PackageLoader("aggregator.web"),
    autoescape=True,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= _by_name(
    addresses.address,
    addresses.filters_of,
    addresses.narrowed,
    addresses.refined,
    addresses.without,
)
_TEMPLATES.globals["token"] = addresses.TOKEN.get
_TEMPLATES.filters |= _by_name(
    *(markup.markdown, markup.snippet, markup.marked, markup.diff_lines, markup.is_web_address),
    *(
        formatting.compact,
        formatting.dollars,
        formatting.day,
        formatting.moment,
        formatting.duration,
    ),
    short_names,
    *(formatting.first_turn, formatting.without_blocks),
    *(formatting.last_part, formatting.within, formatting.one_line, formatting.below_title),
    *(counted, split_tool_name, hue),
)
_TEMPLATES.filters["grouped"] = "{:,}".format


def compile_templates() -> None:
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


def problem_page(status: int, reason: str, remediation: str) -> HTMLResponse:
    return page("problem", status, code=status, reason=reason, remediation=remediation)
