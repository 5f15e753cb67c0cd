"""Template filters that format numbers, times, paths and excerpts."""

import re
from datetime import datetime

from aggregator.text.prose import truncate

_ROW_LABEL = re.compile(r"^\[(?:\S+:)?\d+\] ", re.MULTILINE)
_ANSWER_LABEL = re.compile("^→ ", re.MULTILINE)
_BLOCK_MARK = re.compile(r"^# |(?<!\S)(?:#{2,6} |```\w*|[|:-]*---[|:-]*(?!\S))", re.MULTILINE)
_LINK = re.compile(r"\[([^]\[\n]{1,200})\]\([^\s()]{1,500}\)")


def first_turn(excerpts: str) -> tuple[list[str], str]:
    """Of a result's excerpts, the best turn's without their labels, and then its final reply."""
    rows, *answer = _ANSWER_LABEL.split(excerpts.partition("\n\n")[0], maxsplit=1)
    return [row.strip() for row in _ROW_LABEL.split(rows) if row], "".join(answer)


def compact(number: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return (
                f"{number / size:,.{1 if number < 100 * size else 0}f}".removesuffix(".0") + letter
            )
    return str(number)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "—"
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.{2 if amount < 1000 else 0}f}"


def day(time: str | None) -> str:
    """Of an ISO date or time, which is already in the caller's zone."""
    if not time:
        return ""
    then = datetime.fromisoformat(time)
    return f"{then.day} {then:%b %Y}"


def moment(time: str | None) -> str:
    return f"{day(time)}, {time[11:16]}" if time and time[11:] else day(time)


def duration(minutes: int) -> str:
    if minutes >= 48 * 60:
        return f"{round(minutes / (24 * 60))} days"
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes or '<1'} min"


def last_part(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path


def within(path: str, *folders: str | None) -> str:
    """Relative to the first of the folders that it is in."""
    for folder in filter(None, folders):
        if path.startswith((f"{folder}/", f"{folder}\\")):
            return path[len(folder) + 1 :]
    return path


def without_blocks(markdown: str) -> str:
    """For showing on one line: without fences, rules, marks of headings and addresses of links."""
    return _LINK.sub(r"\1", _BLOCK_MARK.sub("", markdown))


def one_line(text: str, size: int = 160) -> str:
    return truncate(" ".join(text[: 4 * size].split()), size)


def below_title(text: str, title: str) -> str:
    """Without a first heading that only repeats it."""
    first, _, rest = text.lstrip().partition("\n")
    is_repeated = first.startswith("#") and first.lstrip("#").strip() == title
    return rest if is_repeated and rest.strip() else text
