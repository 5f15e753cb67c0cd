"""`aggregator list`, `brief`, `how`, `instructions`, `usage` and `handoff`."""

import sys
from typing import get_args

import click

from aggregator.cli.options import json_option, owner_option, project_option
from aggregator.cli.reading import answer, session_lines
from aggregator.cli.sharing import print_command
from aggregator.cli.terminal import warn
from aggregator.replies.briefs import Briefs
from aggregator.replies.recall import UsageGrouping
from aggregator.service.client import Client
from aggregator.text.external import printable, wrap
from aggregator.util.caller import is_agent, this_process


@click.command("list")
@project_option
@owner_option
@click.option("--limit", type=click.IntRange(1), default=20, help="At most this many sessions.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many sessions.")
@json_option
@click.pass_obj
def list_sessions(
    client: Client, project: str | None, owner: str | None, limit: int, offset: int, as_json: bool
) -> None:
    """List the latest sessions.

    \b
      aggregator list --project .
    """
    found = client.memory.sessions(project, owner=owner, limit=limit, offset=offset)
    answer(
        client, found, (line for one in found["sessions"] for line in session_lines(one)), as_json
    )
    if offset + limit < found["total"]:
        warn(f"There are {found['total']:,} sessions. For more, add --offset {offset + limit}")
    elif not found["total"]:
        warn("No session was found.")


@click.command()
@click.argument("session", metavar="[ID]", required=False)
@project_option
@owner_option
@json_option
@click.pass_obj
def brief(
    client: Client, session: str | None, project: str | None, owner: str | None, as_json: bool
) -> None:
    """Say where the work stands: in a session, or else in this project.

    \b
      aggregator brief
      aggregator brief latest
    """
    briefs = Briefs(quoting=_quoted)
    if session:
        found = client.memory.briefing(session, project)
        answer(client, found, [briefs.session(found)], as_json)
    else:
        found = client.memory.project_briefing(project, owner=owner)
        answer(client, found, [briefs.project(found)], as_json)


@click.command()
@click.argument("task", nargs=-1, required=True)
@project_option
@owner_option
@json_option
@click.pass_obj
def how(
    client: Client, task: tuple[str, ...], project: str | None, owner: str | None, as_json: bool
) -> None:
    """Show the commands that have worked for a task in this project, the usual one first.

    \b
      aggregator how run the tests
    """
    found = client.memory.commands(" ".join(task), project, owner=owner)
    answer(client, found, [_uncut().commands(found)], as_json)


@click.command()
@click.argument("topic", nargs=-1)
@project_option
@owner_option
@json_option
@click.pass_obj
def instructions(
    client: Client, topic: tuple[str, ...], project: str | None, owner: str | None, as_json: bool
) -> None:
    """Show the rules and corrections that you have given agents in this project.

    \b
      aggregator instructions
      aggregator instructions releases --project shop
    """
    found = client.memory.instructions(" ".join(topic), project, owner=owner)
    answer(client, found, [_uncut().instructions(found)], as_json)


@click.command()
@click.argument("period", nargs=-1)
@click.option(
    "--by", type=click.Choice(get_args(UsageGrouping)), default="project", help="What to group by."
)
@project_option
@owner_option
@json_option
@click.pass_obj
def usage(
    client: Client,
    period: tuple[str, ...],
    by: str,
    project: str | None,
    owner: str | None,
    as_json: bool,
) -> None:
    """Add up tokens and estimated cost: of a period, or else of all history.

    \b
      aggregator usage last month --by model
    """
    found = client.memory.usage(" ".join(period), by=by, project=project, owner=owner)
    answer(client, found, [_uncut().usage(found)], as_json)


@click.command()
@click.argument("session", metavar="ID")
@click.option("--to", "agent", required=True, metavar="AGENT", help="Such as claude or codex.")
@json_option
@click.pass_obj
def handoff(client: Client, session: str, agent: str, as_json: bool) -> None:
    """Print the command that starts an agent in a session's folder, with its briefing.

    \b
      eval "$(aggregator handoff latest --to codex)"
    """
    print_command(client.memory.handoff(session, agent), as_json)


def _uncut() -> Briefs:
    return Briefs(sys.maxsize, _quoted)


def _quoted(text: str, source: str) -> str:
    return wrap(text, source) if is_agent(this_process()) else printable(text)


COMMANDS: list[click.Command] = [list_sessions, brief, how, instructions, usage, handoff]
