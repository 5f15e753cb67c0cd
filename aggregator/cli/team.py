"""`aggregator team`: a member's commands."""

import sys
from collections.abc import Iterator

import click

from aggregator.cli.options import json_option
from aggregator.cli.team_server import member, serve
from aggregator.cli.terminal import print_json, styled, warn
from aggregator.errors import UsageError
from aggregator.replies.team import Leaving, ShareInfo, TeamStatus, audience
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.text.prose import counted

_EXTRAS = {
    "thinking": "thinking",
    "tool-output": "the arguments and output of all other tools",
    "originals": "the original transcripts",
}
_FOLDERS_SHOWN = 5
_MAX_TOKEN = 4_096


@click.group(commands=[serve, member])
def team() -> None:
    """Share history between your machines and with your team, through a server.

    \b
      aggregator team join https://memory.example.com < token.txt
      aggregator team share shop
    """


@team.command()
@click.argument("url")
@click.option("--host", metavar="NAME", help="This machine's name. By default, its host name.")
@click.option("--ca-file", metavar="PEM", help="Trust this authority for the server's certificate.")
@json_option
@click.pass_obj
def join(client: Client, url: str, host: str | None, ca_file: str | None, as_json: bool) -> None:
    """Join a team, with your token on standard input. Nothing is sent until you share it.

    \b
      aggregator team join https://memory.example.com < token.txt
    """
    if sys.stdin.isatty():
        token = click.prompt("Token", hide_input=True, err=True)
    else:
        from aggregator.adapter import decode_text

        token = decode_text(sys.stdin.buffer.read(_MAX_TOKEN))
    found: TeamStatus = client.memory.team_join(url, token, host=host, ca_file=ca_file)
    if as_json:
        print_json(found)
        return
    print(printable(f"Joined {found['url']} as {found['member']}, on {found['host']}."))
    if not found["shares"]:
        print("Nothing has been sent. `aggregator team share PROJECT` says what would be.")


@team.command()
@click.argument("what", metavar="PROJECT")
@click.option("--with", "named", metavar="NAME,…", multiple=True, help="Only to these members.")
@click.option("--only-me", is_flag=True, help="Only to your own other machines.")
@click.option("--thinking", is_flag=True, help="With the agents' thinking.")
@click.option("--tool-output", is_flag=True, help="With every tool's arguments and output.")
@click.option("--originals", is_flag=True, help="With those two, and the transcripts themselves.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@json_option
@click.pass_obj
def share(
    client: Client,
    /,
    what: str,
    named: tuple[str, ...],
    only_me: bool,
    yes: bool,
    as_json: bool,
    **extras: bool,
) -> None:
    """Keep a project's sessions and commits flowing to the team. It first says what would leave.

    PROJECT is its folder, its name or its git remote. In its place, give a note's id for that one
    note, or a source's name for all of it, with --only-me. Run it again to change who may read.

    \b
      aggregator team share shop
      aggregator team share . --with ada,grace
      aggregator team share chatgpt --only-me
    """
    readers = " ".join(named).replace(",", " ").split()
    if named and (only_me or not readers):
        raise UsageError("It is not clear who may read it.", "Give --with and names, or --only-me.")
    options = {
        "readers": readers if named or only_me else None,
        "extras": [name.replace("_", "-") for name, is_given in extras.items() if is_given],
    }
    leaving: Leaving = client.memory.team_share(what, dry_run=True, **options)
    print(
        printable("\n".join(_preview(leaving))),
        file=sys.stderr if as_json else sys.stdout,
        flush=True,
    )
    if not (yes or (sys.stdin.isatty() and click.confirm("Share this?", err=True))):
        raise UsageError("Nothing was shared.", "Add --yes to share this.")
    leaving = client.memory.team_share(what, **options)
    if as_json:
        print_json({"ok": True, **leaving})
    else:
        print("It is being sent in the background. `aggregator team sync` waits for that.")


@team.command()
@click.argument("what", metavar="PROJECT")
@json_option
@click.pass_obj
def unshare(client: Client, what: str, as_json: bool) -> None:
    """Take a share back from all your machines, and erase it on the server.

    Nobody finds it there any more when this returns. Your own history stays as it is.

    \b
      aggregator team unshare shop
    """
    _print_withdrawn(client.memory.team_unshare(what), "It had not reached the server.", as_json)


@team.command()
@click.option("--again", is_flag=True, help="Send every row anew, as after restoring the cluster.")
@json_option
@click.pass_obj
def sync(client: Client, again: bool, as_json: bool) -> None:
    """Wait until the server has all that this machine shares.

    \b
      aggregator team sync
    """
    found: TeamStatus = client.memory.team_sync(again=again)
    if as_json:
        print_json(found)
    else:
        print(f"The server is up to date with {counted(len(found['shares']), 'share')}.")


@team.command()
@json_option
@click.pass_obj
def status(client: Client, as_json: bool) -> None:
    """Show the team, what this machine shares, and what is shared with you.

    \b
      aggregator team status
    """
    found: TeamStatus = client.memory.team_status()
    if as_json:
        print_json(found)
    else:
        print("\n".join(_status(found)))
    if "problem" in found:
        warn(found["problem"])
        sys.exit(1)


@team.command()
@click.option("--keep", is_flag=True, help="Leave what this machine shared on the server.")
@json_option
@click.pass_obj
def leave(client: Client, keep: bool, as_json: bool) -> None:
    """Leave the team, and erase on the server what this machine shared.

    Your own history stays as it is, and so does what your other machines share.

    \b
      aggregator team leave
    """
    _print_withdrawn(client.memory.team_leave(keep=keep), "", as_json)
    if not as_json:
        print("This machine has left the team.")
        if keep:
            print("Its shares no longer follow it. Only `aggregator team unshare` takes them back.")


def _preview(leaving: Leaving) -> Iterator[str]:
    yield f"The {leaving['kind']} {leaving['name']} goes to {audience(leaving)}."
    for other in leaving.get("elsewhere", ()):
        yield (
            f"  What {other['host']} has shared of it still goes to {audience(other)}."
            " Change that there, or take both back with `aggregator team unshare`."
        )
    if leaving["kind"] == "note":
        yield "  It leaves whole, with secrets masked, and so does each later change to it."
        return
    if folders := leaving["folders"]:
        more = f" and {len(folders) - _FOLDERS_SHOWN} more" if folders[_FOLDERS_SHOWN:] else ""
        yield f"  From: {', '.join(folders[:_FOLDERS_SHOWN])}{more}"
    yield f"  Now {_amount(leaving)}, and all that are added later."
    sent = ["prompts and replies", "commands", "edits", "the output of failed commands"]
    sent += ["the paths of files that were read", "token counts"]
    sent += [about for name, about in _EXTRAS.items() if name in leaving["extras"]]
    yield f"  Leaves, with secrets masked: {', '.join(sent)}."
    if kept := [about for name, about in _EXTRAS.items() if name not in leaving["extras"]]:
        yield f"  Stays here: {', '.join(kept)}."
    if leaving["kept_back"]:
        yield f"  Private, and so not sent: {counted(leaving['kept_back'], 'session')}."


def _amount(leaving: Leaving) -> str:
    noun = "commit" if leaving["kind"] == "project" else "record"
    counts = {
        "session": leaving["sessions"],
        "subagent": leaving["subagents"],
        noun: leaving["records"],
    }
    return ", ".join(counted(count, name) for name, count in counts.items() if count) or "nothing"


def _status(found: TeamStatus) -> Iterator[str]:
    yield printable(f"{found['member']}, on {found['host']}, at {found['url']}")
    if found["members"]:
        yield printable(f"Members: {', '.join(found['members'])}")
    yield styled("\nShared from this machine", "bold")
    for one in found["shares"]:
        behind = "not all sent yet" if found["members"] else "the server cannot be asked"
        state = "up to date" if one["is_up_to_date"] else behind
        extras = f", with {', '.join(one['extras'])}" if one["extras"] else ""
        yield printable(f"  {one['name']} to {audience(one)}{extras}: {_amount(one)}; {state}")
    if not found["shares"]:
        yield "  Nothing."
    if found["readable"]:
        yield styled("\nShared with you", "bold")
    for other in found["readable"]:
        yield printable(f"  {other['name']} by {other['owner']}, from {other['host']}")


def _print_withdrawn(gone: list[ShareInfo], if_none: str, as_json: bool) -> None:
    if as_json:
        print_json({"ok": True, "withdrawn": gone})
        return
    for one in gone:
        print(
            printable(f"Withdrew {one['name']}, shared from {one['host']}. The server erases it.")
        )
    if if_none and not gone:
        print(if_none)
