"""`aggregator show`, `file`, `fix` and `summary`."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import get_args

import click

from aggregator.cli.options import json_option, owner_option, project_option
from aggregator.cli.terminal import minute, print_json, styled, warn
from aggregator.errors import UsageError
from aggregator.replies.briefs import Briefs
from aggregator.replies.notes import WholeRecord
from aggregator.replies.reading import (
    WORK_HEADINGS,
    Change,
    FileDiff,
    Fix,
    Lens,
    Messages,
    PeriodSummary,
    SessionHeader,
    guarded,
    proof,
    verdict,
    whose,
)
from aggregator.replies.recall import FileVersion
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.text.prose import counted, truncate

_TOOL_CHARACTERS = 2_000
_TITLE_CHARACTERS = 100
_GIST_CHARACTERS = 160


@click.command()
@click.argument("id")
@click.option("--lens", type=click.Choice(get_args(Lens)), help="Only these parts of a session.")
@click.option("--after-idx", type=click.IntRange(-1), default=-1, help="Start after this message.")
@click.option("--limit", type=click.IntRange(1), help="At most this many messages.")
@click.option("--last", type=click.IntRange(1), help="Only this many messages, from the end.")
@click.option("--full", is_flag=True, help="Do not cut long tool calls and their output.")
@json_option
@click.pass_obj
def show(
    client: Client,
    id: str,
    lens: Lens | None,
    after_idx: int,
    limit: int | None,
    last: int | None,
    full: bool,
    as_json: bool,
) -> None:
    """Read a session, one message (SESSION:IDX) or a record. The start of an id is enough.

    \b
      aggregator show 5b1e7c2a
      aggregator show 5b1e7c2a --lens errors
      aggregator show latest --lens conversation --last 6
      aggregator show 5b1e7c2a:14
    """
    try:
        kind = client.memory.identify(id)["kind"]
    except UsageError:
        if not (message := re.fullmatch(".+:([0-9]{1,9})", id)):
            raise
        kind, after_idx, limit, full = "message", int(message[1]) - 1, limit or 1, True
    if kind == "record":
        if lens:
            raise UsageError("A lens is for a session, and this is a record.", "Leave it out.")
        record = client.memory.record(id)
        return answer(client, record, _record(record), as_json)
    found = client.memory.messages(
        id, after_idx=after_idx, limit=last or limit or sys.maxsize, lens=lens, from_end=bool(last)
    )
    if kind == "message" and not lens and not found["messages"]:
        raise UsageError(
            f"The session has no message with idx {after_idx + 1}.",
            f"It has {counted(found['total'], 'message')}, numbered from 0.",
        )
    return answer(client, found, _messages(found, full, lens == "diffs", bool(last)), as_json)


@click.command()
@click.argument("path")
@project_option
@click.option("--limit", type=click.IntRange(1), default=50, help="At most this many changes.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many changes.")
@click.option(
    "--at", metavar="ID[:IDX]", help="Print the file as it was at that point of a session."
)
@json_option
@click.pass_obj
def file(
    client: Client,
    path: str,
    project: str | None,
    limit: int,
    offset: int,
    at: str | None,
    as_json: bool,
) -> None:
    """Show which sessions changed a file and why, newest first. Any part of its path will do.

    \b
      aggregator file cart.py --project shop
      aggregator file cart.py --at 5b1e7c2a:14 > cart.py
    """
    if at:
        _print_version(client.memory.file_at(path, at), as_json)
        return
    found = client.memory.file_history(path, project, prefer_exact=True, limit=limit, offset=offset)
    answer(client, found, (line for one in found["changes"] for line in change_lines(one)), as_json)
    if not found["total"]:
        warn("No session has changed such a file.")
    elif offset + limit < found["total"]:
        warn(f"There are {found['total']:,} changes. For more, add --offset {offset + limit}")


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("error", nargs=-1, required=True)
@project_option
@json_option
@click.pass_obj
def fix(client: Client, error: tuple[str, ...], project: str | None, as_json: bool) -> None:
    """Show earlier failures like an error, and what fixed them. With -, read it from stdin.

    \b
      make 2>&1 | aggregator fix -
    """
    text = sys.stdin.buffer.read().decode(errors="replace") if error == ("-",) else " ".join(error)
    fixes = client.memory.fixes(printable(text), project)
    answer(client, {"fixes": fixes}, (line for one in fixes for line in _fix(one)), as_json)
    if not fixes:
        warn("No earlier failure like this one was found.")


@click.command()
@click.argument("period", nargs=-1)
@project_option
@owner_option
@json_option
@click.pass_obj
def summary(
    client: Client, period: tuple[str, ...], project: str | None, owner: str | None, as_json: bool
) -> None:
    """Sum up a period: today, last week, 2026-07, 30d or DATE..DATE. By default, 7d.

    \b
      aggregator summary last week
      aggregator summary 2026-07 --project shop
    """
    found = client.memory.summary(" ".join(period) or "7d", project, owner=owner)
    answer(client, found, _summary(found), as_json)


def _print_version(found: FileVersion, as_json: bool) -> None:
    if as_json:
        print_json(guarded(found))
    elif sys.stdout.isatty():
        print(printable(found["text"]))
    else:
        sys.stdout.buffer.write(found["text"].encode(errors="replace"))
    for notice in found["notices"]:
        warn(notice)


def answer(client: Client, data: object, lines: Iterable[str], as_json: bool) -> None:
    for warning in client.memory.warnings():
        warn(warning)
    if as_json:
        print_json(guarded(data))
    elif sys.stdout.isatty():
        click.echo_via_pager("\n".join(lines))
    else:
        sys.stdout.writelines(f"{line}\n" for line in lines)


def indented(text: str) -> str:
    return "  " + printable(text).rstrip().replace("\n", "\n  ")


def _title(text: str) -> str:
    return truncate(printable(" ".join(text.split())), _TITLE_CHARACTERS) or "(untitled)"


def _about(id: str, *facts: str | None) -> str:
    return f"  {styled(id, 'id')} {styled(' · '.join(filter(None, facts)), 'dim')}"


def _session(header: SessionHeader) -> str:
    facts = (
        header["source"] + whose(header),
        minute(header["started_at"]),
        header["project"],
        header["branch"],
    )
    return _about(header["id"], *facts, *header["tags"])


def session_lines(header: SessionHeader) -> list[str]:
    return [styled(_title(header["name"]), "bold"), _session(header)]


def _record(record: WholeRecord) -> Iterator[str]:
    yield styled(_title(record["subject"]), "bold")
    facts = (
        record["source"] + whose(record),
        minute(record["updated_at"]),
        record["state"],
        record["url"],
    )
    yield _about(record["id"], *facts, *record["tags"])
    yield f"\n{printable(record['text'])}"


def _messages(found: Messages, is_full: bool, is_diffs: bool, is_end: bool) -> Iterator[str]:
    yield from session_lines(found["session"])
    for message in found["messages"]:
        kind = " ".join(filter(None, [message["type"], message["tool"]]))
        marks = (" failed" if message["is_error"] else "") + (
            " abandoned" if message["abandoned"] else ""
        )
        when = styled(f"idx {message['idx']} · {minute(message['ts'])}", "dim")
        yield f"\n{styled(kind, 'bold')} {when}{styled(marks, 'red')}"
        if message["edits"] and is_diffs:
            for edit in message["edits"]:
                diff = edit["diff"] if is_full else truncate(edit["diff"], _TOOL_CHARACTERS)
                yield indented(f"{_edit_heading(edit)}\n{diff}".rstrip("\n"))
            continue
        is_cut = message["tool"] and not is_full and message["length"] > _TOOL_CHARACTERS
        yield indented(message["text"][: _TOOL_CHARACTERS if is_cut else None])
        if is_cut:
            yield styled(f"  … --full shows all {message['length']:,} characters", "dim")
    if found["remaining"] and is_end:
        yield styled(f"\n{found['remaining']:,} more came before these.", "dim")
    elif found["remaining"]:
        last = found["messages"][-1]["idx"]
        yield styled(f"\n{found['remaining']:,} more after idx {last}.", "dim")
    elif not found["messages"]:
        yield f"\nNothing to show, of {counted(found['total'], 'message')}."


def _edit_heading(edit: FileDiff) -> str:
    paths = " → ".join(filter(None, [edit["old_path"], edit["path"]]))
    return f"{edit['action']} {paths}"


def change_lines(change: Change) -> Iterator[str]:
    session = change["session"]
    yield styled(f"{minute(change['ts'])} {_edit_heading(change)}", "bold")
    branch = "on an abandoned branch" if change["abandoned"] else None
    yield _about(
        f"{session['id']}:{change['idx']}",
        session["source"] + whose(session),
        _title(session["name"]),
        branch,
    )
    for lead, text in (("Asked", change["prompt"]), ("Said", change["reason"])):
        if text:
            yield indented(f"{lead}: {text}")
    yield indented(change["diff"]) + "\n"


def _fix(found: Fix) -> Iterator[str]:
    yield styled(verdict(found), "green" if found["fixed"] else "red")
    yield _session(found["session"])
    if said := found["conclusion"]:
        yield styled("concluded", "bold")
        yield indented(said["text"])
    yield styled("pasted" if found["pasted"] else "failed", "bold")
    if ran := f"$ {found['command']}" if found["command"] else found["tool"]:
        yield indented(ran)
    yield indented(found["error"])
    if (later := found["fixed_in"]) and later["id"] != found["session"]["id"]:
        yield f"Later, in\n{_session(later)}"
    for step in found["steps"]:
        outcome = "worked" if step is proof(found) else ""
        yield styled(" ".join(filter(None, [step["kind"], *(step["files"] or [outcome])])), "bold")
        yield indented(step["text"])
    if found["steps_left_out"]:
        yield styled(f"{counted(found['steps_left_out'], 'other change')} left out.", "dim")
    yield ""


def _summary(found: PeriodSummary) -> Iterator[str]:
    yield styled(f"{found['first_day']} to {found['last_day']}", "bold")
    yield (
        f"  {counted(len(found['sessions']), 'session')}, {counted(found['messages'], 'message')},"
        f" {counted(found['files_changed'], 'file')} changed"
    )
    briefs = Briefs(quoting=lambda text, _: text)
    sections = {
        "Projects": [f"{project} ({count})" for project, count in found["projects"].items()],
        "Common title words": [", ".join(found["title_words"])],
        "Sessions": [briefs.gist(one, _GIST_CHARACTERS) for one in found["gists"]],
    }
    for kind, work in found["work"].items():
        lines = [f"{one['id']} {_title(one['subject'])}{whose(one)}" for one in work["records"]]
        sections[f"{WORK_HEADINGS[kind]} ({work['total']:,})"] = lines
    for heading, lines in sections.items():
        if any(lines):
            yield f"\n{styled(heading, 'bold')}"
            yield from map(indented, lines)


COMMANDS: list[click.Command] = [show, file, fix, summary]
