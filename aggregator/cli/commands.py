"""The `aggregator` command group, with `mcp` and `service`."""

import os
import sys

import click

import aggregator
from aggregator.cli.completion import completion
from aggregator.cli.no_history import READERS, explain_if_empty
from aggregator.cli.options import json_option
from aggregator.cli.search import search
from aggregator.cli.terminal import print_json, warn
from aggregator.service.client import Client


class _LazyGroup(click.Group):
    """A group that imports most commands on demand, so that `search` and `mcp` start sooner."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self._add_the_rest()
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._add_the_rest()
        for command in self.commands.values():
            command.short_help = command.get_short_help_str(limit=200)  # click would cut it
        return super().list_commands(ctx)

    def invoke(self, ctx: click.Context) -> None:
        """Run a command. click alone would make Ctrl-C and a closed pipe plain failures."""
        try:
            super().invoke(ctx)
            if ctx.invoked_subcommand in READERS:
                explain_if_empty(ctx.obj.memory)
            sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(130)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # which only means that `head` has enough
                warn(f"The command could not finish: {error}.")
                sys.exit(1)

    def _add_the_rest(self) -> None:
        from aggregator.cli import (
            adapter,
            doctor,
            embed,
            keeping,
            notes,
            reading,
            recall,
            setup,
            sharing,
            sources,
            team,
            web,
            why,
        )

        for command in (
            *[adapter.adapter, doctor.doctor, embed.embed, setup.setup, web.web, why.why],
            *[sources.ingest, sources.import_paths, sources.status, team.team],
            *keeping.COMMANDS,
            *notes.COMMANDS,
            *reading.COMMANDS,
            *recall.COMMANDS,
            *sharing.COMMANDS,
        ):
            self.add_command(command)


@click.group(
    cls=_LazyGroup,
    commands=[search, completion],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(aggregator.__version__, prog_name="aggregator")
def commands() -> None:
    """One memory over everything you and your AI agents have done.

    \b
      aggregator setup
      aggregator search retry backoff from:30d
      aggregator status

    `setup` connects your agents. Searching needs no setup: the first command finds your history
    and indexes it. Every command has examples in its --help.
    """


@commands.command()
@click.option(
    "--tools",
    multiple=True,
    metavar="NAME,…",
    help="Toolsets (core, transcripts, history, notes, insight, recall), tools, default, or all.",
)
@click.pass_obj
def mcp(client: Client, tools: tuple[str, ...]) -> None:
    """Serve an agent over MCP, on standard input and output.

    \b
      claude mcp add --scope user aggregator -- aggregator mcp
      codex mcp add aggregator -- aggregator mcp
    """
    from aggregator.service.bridge import serve_stdio

    serve_stdio(client, ",".join(tools or ["default"]))


@commands.group()
def service() -> None:
    """Look at or stop the background service. Any other command starts it.

    \b
      aggregator service status
    """


@service.command("status")
@json_option
@click.pass_obj
def service_status(client: Client, as_json: bool) -> None:
    """Say whether the service is running.

    \b
      aggregator service status --json
    """
    pid = client.running_pid()
    if as_json:
        print_json({"running": pid is not None, "pid": pid})
    else:
        print(
            f"The service is running, as process {pid}." if pid else "The service is not running."
        )


@service.command()
@click.pass_obj
def stop(client: Client) -> None:
    """Stop the service. Nothing is lost: the next one goes on from where it was.

    \b
      aggregator service stop
    """
    print("The service has stopped." if client.stop_service() else "The service is not running.")
