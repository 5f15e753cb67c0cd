"""`aggregator setup`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aggregator.cli.embed import fetch_models
from aggregator.cli.sources import catch_up
from aggregator.cli.terminal import styled, warn
from aggregator.errors import AggregatorError
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.util.locations import write_private

if TYPE_CHECKING:
    from aggregator.admin.setup.agents import Agent
    from aggregator.admin.setup.changes import Registering, Undoing
    from aggregator.admin.setup.daily import Scheduling, Unscheduling
    from aggregator.admin.setup.hooks import Hooking

_TITLES_TRIED = 20
_CATCH_UP = "Catch-up"


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--undo", is_flag=True, help="Take setup's changes back. Your data is kept.")
@click.option("--no-models", is_flag=True, help="Do not fetch the models for search by meaning.")
@click.option("--no-hooks", is_flag=True, help="Do not install the hooks and the skill.")
@click.option("--prompt-hook", is_flag=True, help="Also point to earlier work on each prompt.")
@click.pass_obj
def setup(
    client: Client,
    yes: bool,
    dry_run: bool,
    undo: bool,
    no_models: bool,
    no_hooks: bool,
    prompt_hook: bool,
) -> None:
    """Connect your agents, fetch the models and index your history.

    It finds Claude Code, Codex, Gemini CLI, Copilot CLI, Cursor, VS Code, opencode, pi, Kilo Code,
    Qwen Code, Kimi Code, Droid, OpenHands and Continue, and asks before it adds the MCP server to
    their settings. The first four also get a skill, and hooks that brief them unasked. Nothing else
    in those files changes. It also schedules a daily `aggregator ingest`. The exit code is 3 if a
    change had to be left out.

    \b
      aggregator setup --dry-run
      aggregator setup --yes --no-models
      aggregator setup --undo --yes
    """
    from aggregator.admin.setup.agents import known_agents
    from aggregator.admin.setup.changes import Registering, Undoing
    from aggregator.admin.setup.daily import Scheduling, Unscheduling
    from aggregator.admin.setup.hooks import Hooking
    from aggregator.admin.setup.receipts import Receipts
    from aggregator.admin.setup.schedulers import this_scheduler
    from aggregator.admin.setup.server import this_installation

    if no_hooks and prompt_hook:
        raise click.UsageError("--prompt-hook needs the hooks. Leave --no-hooks out.")
    server, receipts = this_installation(client.locations, os.environ), Receipts(client.locations)
    job = Undoing(receipts) if undo else Registering(server, receipts)
    scheduler = this_scheduler(Path.home(), os.environ)
    daily = Unscheduling(scheduler, receipts) if undo else Scheduling(scheduler, server, receipts)
    if not undo:
        variables = [f"{name}={value}" for name, value in server.variables.items()]
        print(printable(f"Server: {shlex.join([*variables, *server.words])}\n"))
    agents = known_agents(Path.home(), os.environ)
    pending, is_whole = _show_plan(job, agents)
    hooking = Hooking(None if undo else server, receipts, prompt_hook)
    hooked, can_hook = _show_hooks_plan(hooking, [] if no_hooks else agents)
    is_daily_pending, is_daily_possible = _show_daily_plan(daily)
    is_whole &= can_hook and is_daily_possible
    offers = [] if undo or no_models else _missing_models(client)
    is_asked = sys.stdin.isatty() and not (yes or dry_run)
    if not undo:
        planned = [] if is_asked else [f"Fetch {one}" for one in offers]
        print(
            printable("\n".join(["", *planned, f"Index your history in {client.locations.data}"]))
        )
    print(flush=True)

    if undo and not (pending or hooked or is_daily_pending):
        print("There is nothing to undo.")
    elif not (dry_run or yes or sys.stdin.isatty()):
        print("Nothing was changed. Add --yes to go ahead.")
    elif not dry_run and (yes or click.confirm("Go ahead?", default=True)):
        wants_models = offers and (yes or _wants_models(client, offers))
        # Undone last to first, so that a folder that two of them share is empty in time.
        steps = [(_CATCH_UP, daily.apply)] if is_daily_pending else []
        steps += [(agent.title, partial(job.apply, agent)) for agent in pending]
        steps += [(agent.title, partial(hooking.apply, agent)) for agent in hooked]
        is_whole &= _report_each(steps[::-1] if undo else steps)
        if pending or hooked:
            print("An agent that is running sees this when it is restarted.\n", flush=True)
        if undo:
            print(printable(f"Your data is kept, in {client.locations.data}."))
        else:
            _prepare_search(client, bool(wants_models))
    else:
        print("Nothing was changed.")
    if not is_whole:
        sys.exit(3)


def _show_plan(job: "Registering | Undoing", agents: list["Agent"]) -> tuple[list["Agent"], bool]:
    """The agents whose files will change, and whether none was refused."""
    pending = []

    def plan(agent: "Agent") -> str:
        if not agent.is_present:
            return styled(f"not found ({agent.config_path})", "dim")
        change = job.plan(agent)
        if change.is_needed:
            pending.append(agent)
        return printable(f"{change.about} ({agent.config_path})")

    is_whole = _report_each([(agent.title, partial(plan, agent)) for agent in agents])
    if not any(agent.is_present for agent in agents):
        print("\nNo agent was found. Any MCP client can be given `aggregator mcp` by hand.")
    return pending, is_whole


def _show_hooks_plan(hooking: "Hooking", agents: list["Agent"]) -> tuple[list["Agent"], bool]:
    """The agents whose hooks or skill will change, and whether none was refused."""
    pending = []

    def plan(agent: "Agent") -> str:
        about, is_needed = hooking.plan(agent)
        if is_needed:
            pending.append(agent)
        return printable(about)

    if able := [agent for agent in agents if agent.hook_name and agent.is_present]:
        print()
    return pending, _report_each([(agent.title, partial(plan, agent)) for agent in able])


def _show_daily_plan(daily: "Scheduling | Unscheduling") -> tuple[bool, bool]:
    """Whether the schedule will change, and whether it was not refused."""
    is_needed = False

    def plan() -> str:
        nonlocal is_needed
        about, is_needed = daily.plan()
        return printable(about)

    print()
    is_possible = _report_each([(_CATCH_UP, plan)])
    return is_needed, is_possible


def _report_each(steps: Sequence[tuple[str, Callable[[], str]]]) -> bool:
    """Take each step and print its outcome beside its name. False if any was refused."""
    is_whole = True
    for name, step in steps:
        title = styled(f"{name:12}", "bold")
        try:
            print(title, step())
        except AggregatorError as refusal:
            print(title, styled("left as it is", "red"), flush=True)
            warn(f"  {refusal}")
            is_whole = False
    return is_whole


def _missing_models(client: Client) -> list[str]:
    from aggregator.config import load_config
    from aggregator.embeddings.model_store import chosen_models, missing_libraries

    if missing_libraries():
        return []
    chosen = chosen_models(client.locations.models, load_config(client.locations.config).models)
    return [model.description for model in chosen.values() if not model.is_current()]


def _wants_models(client: Client, offers: list[str]) -> bool:
    """A no is remembered, so that the next setup does not ask again."""
    if client.locations.models_declined.exists():
        return False
    if click.confirm(f"For search by meaning, fetch {' and '.join(offers)}?", default=True):
        return True
    client.locations.create()
    write_private(client.locations.models_declined, b"")
    print("`aggregator embed` fetches them, should you change your mind.")
    return False


def _prepare_search(client: Client, wants_models: bool) -> None:
    client.begin_job()
    if wants_models:
        try:
            fetch_models(client.locations)
            client.memory.embed(0)
            print("History is embedded in the background; `aggregator status` shows how far.\n")
        except AggregatorError as failure:
            warn(f"{failure}\nSearch by words works without the models.\n")
    catch_up(client, [])
    if (query := _suggestion(client)) is not None:
        print("\nBrowse it with `aggregator web`, or try a search:")
        print(" ", styled(f"aggregator search {query}".strip(), "bold"))


def _suggestion(client: Client) -> str | None:
    """Two words from a recent title that have been seen to match."""
    from aggregator.text.english import STOP_WORDS

    recent = client.memory.search("source:sessions", page_size=_TITLES_TRIED)["records"]
    recent = recent or client.memory.search("", page_size=_TITLES_TRIED)["records"]
    for row in recent:
        title = re.sub(r"\[REDACTED:[^]]*\]", "", row.get("subject", "")).lower()
        words = [w for w in dict.fromkeys(re.findall(r"\w+", title)) if w.isalpha() and w[2:]]
        longest = sorted((w for w in words if w not in STOP_WORDS), key=len, reverse=True)[:2]
        if query := " ".join(word for word in words if word in longest):
            found = client.memory.search(f"{query} mode:keyword")["records"]
            if any("match" not in hit for hit in found):
                return query
    return "" if recent else None
