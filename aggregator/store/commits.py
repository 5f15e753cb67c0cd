"""The commits that a shell command made, by what it printed."""

import re
from datetime import datetime
from typing import NamedTuple

from aggregator.store.rows import ObservationRow

SHORT_HASH = 7

_MAX_LISTED = 100  # `git log` lists the newest first, and may go on for the whole history
_HASH = rf"[0-9a-f]{{{SHORT_HASH},64}}"
_MAKERS = ("commit", "merge", "cherry-pick", "revert", "rebase", "am", "pull")
_MAKER = re.compile(rf"\s(?:{'|'.join(_MAKERS)})\b")
_PRINTERS = ("log", "show", "rev-parse")
_SCRIPT = re.compile(r"""\b(?:ba|z|da)?sh\s+-\w*c\s+['"]""")
_DATA = re.compile(
    r"""<<-?\s*['"]?(\w+)['"]?([^\n]*)\n.*?(?:^\s*\1\b|\Z)|'[^']*'|"(?:[^"\\]|\\.)*" """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_GIT = re.compile(
    r"""(?:^|[;&|({\n])[ \t]*(?:(?:\w+=\S*|then|do|if|env|time|sudo|timeout[ ]\S+)[ \t]+)*
    (?:[^\s;&|(]*[/\\])?git(?:\.exe)?(?:\s+(?:-[Cc]\s+\S+|--\S+))*\s+([a-z-]+)([^;&|\n]*)""",
    re.VERBOSE,
)
_IDLE = re.compile(r"--(?:dry-run|abort|no-commit|ff-only|help)\b")
_SUMMARY = re.compile(
    rf"^\[[^\n]{{1,300}}? ({_HASH})\] ?([^\r\n]*)(?:\r?\n Author: .*)?(?:\r?\n Date: ([^\r\n]*))?",
    re.MULTILINE,
)
_AIDER = re.compile(rf"Commit ({_HASH}) (.*)")  # it commits each edit itself
_LISTED = re.compile(rf"^(?:\* )?(?:commit )?({_HASH})(?!\S)", re.MULTILINE)
_NOTHING_MADE = re.compile(r"nothing (?:added )?to commit|no changes added|^(?:fatal|error):", re.M)
_OF_HEAD = re.compile(r"(?:\s+(?:-(?!-all|-reverse)\S+|HEAD|\d+|_))*\s*\)?\s*")


class Claim(NamedTuple):
    hash: str
    """As it was printed, and so perhaps only its start."""
    is_sure: bool
    """Otherwise it was only listed, and is the command's if it dates from while that ran."""
    subject: str = ""
    authored: datetime | None = None
    """git prints this when it is not the present, as for an amended or a picked commit."""


def claims(result: ObservationRow) -> list[Claim]:
    """Empty unless the command is one that commits: `git log` prints hashes too."""
    command, output = result.command, result.text
    if result.type != "tool_result":
        return []
    if any(file.action == "edit" for file in result.files) and (own := _AIDER.fullmatch(output)):
        return [Claim(own[1], True, own[2])]
    if not (command and "git" in command and _MAKER.search(command)):
        return []
    bare = without_data(command)
    calls = list(_GIT.finditer(bare))
    makers = [call for call in calls if call[1] in _MAKERS and not _IDLE.search(call[2])]
    if not makers:
        return []
    made = [Claim(name, True, subject, _date(at)) for name, subject, at in _SUMMARY.findall(output)]
    printers = [call for call in calls if call[1] in _PRINTERS]
    is_head = not made and bool(printers) and _shows_new_head(bare, makers[-1], printers[0], output)
    listed = [Claim(name, is_head and not at) for at, name in enumerate(_LISTED.findall(output))]
    return [*made, *listed[:_MAX_LISTED]]


def commit_lines(result: ObservationRow) -> str:
    """Of a command's output, only what `claims` goes by: its commits' hashes and subjects."""
    if not (found := claims(result)):
        return ""
    if _AIDER.fullmatch(result.text):
        return result.text
    summaries = [summary[0] for summary in _SUMMARY.finditer(result.text)]
    return "\n".join([*summaries, *(claim.hash for claim in found[len(summaries) :])])


def without_data(command: str) -> str:
    """A command with `_` for each quoted text and here-document."""
    return _DATA.sub(lambda found: f"_{found[2] or ''}", _SCRIPT.sub(";", command))


def git_calls(command: str) -> list[re.Match[str]]:
    """Each run of git in a command. Group 1 is its subcommand, and group 2 the arguments."""
    return list(_GIT.finditer(without_data(command)))


def _shows_new_head(command: str, maker: re.Match[str], printer: re.Match[str], out: str) -> bool:
    """Whether the first hash printed is HEAD's, and is printed only if a commit was made."""
    joint = command[maker.end() : printer.start(1)].replace("&&", " ")
    return (
        maker.end() <= printer.start()
        and not re.search(r"[;|\n]", joint.strip().replace("\\\n", ""))
        and "&&" in command[maker.end() : printer.start(1)]
        and bool(_OF_HEAD.fullmatch(printer[2]))
        and (maker[1] in ("commit", "revert") or "Merge made by" in out or "--no-ff" in maker[2])
        and not (_NOTHING_MADE.search(out) or "Already up" in out)
    )


def _date(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, "%a %b %d %H:%M:%S %Y %z")
    except ValueError:
        return None
