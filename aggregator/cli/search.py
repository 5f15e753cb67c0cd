"""`aggregator search`. A word with dashes that is none of its options is query text."""

import re
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

from aggregator.cli.completion import search_words
from aggregator.cli.no_history import explain_if_empty
from aggregator.cli.terminal import has_colour, minute, print_json, styled, warn
from aggregator.errors import UsageError
from aggregator.replies import SearchReply, SearchRow, for_agent
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.text.prose import counted

_TERMINAL_PAGE = 20


class _SearchCommand(click.Command):
    """A command with no help option, since `git --help` is a query. Alone, `--help` still helps."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args in (["--help"], ["-h"]) and not ctx.resilient_parsing:
            print(ctx.get_help())
            ctx.exit()
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:  # ours is printed as JSON, if that was asked for
            raise UsageError(error.format_message(), "See `aggregator search --help`.") from None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """click offers only options after a dash, where a negated filter may follow too."""
        options = super().shell_complete(ctx, incomplete)
        return [*options, *search_words(ctx, self.params[0], incomplete)]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from aggregator.query.keys import KEYS

        with formatter.section("Filters"):
            formatter.write_dl([(key.example, key.meaning) for key in KEYS])


@click.command(
    cls=_SearchCommand, add_help_option=False, context_settings={"ignore_unknown_options": True}
)
@click.argument("query", nargs=-1, type=click.UNPROCESSED, shell_complete=search_words)
@click.option("--full", is_flag=True, help="Show whole bodies, not the best passage.")
@click.option(
    "--drilldown", is_flag=True, help="List the matching observations, not a card for each session."
)
@click.option("--explain", is_flag=True, help="Print the plan and the steps that ran.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the MCP tool's reply, with no byte limit."
)
@click.option("--page-size", type=click.IntRange(1), metavar="N", help="Rows on a page.")
@click.option("--page-token", help="Go on from an earlier page.")
@click.pass_obj
def search(
    client: Client,
    query: tuple[str, ...],
    full: bool,
    drilldown: bool,
    explain: bool,
    as_json: bool,
    page_size: int | None,
    page_token: str | None,
) -> None:
    """Search sessions and records.

    Words are ANDed. Double quotes, OR, parentheses, prefix* and -key:value work, and anything else
    is text.

    \b
      aggregator search '"connection refused" project:shop from:7d'
      aggregator search session:5b1e7c2a type:user --drilldown
    """
    memory, dsl = client.memory, " ".join(query)
    if explain:
        plan = memory.explain(dsl, drilldown=drilldown)
        (print_json if as_json else _print_plan)(plan)
        return
    if page_size is None and sys.stdout.isatty() and not as_json:
        page_size = _TERMINAL_PAGE
    reply = memory.search(
        dsl,
        fields="full" if full else "summary",
        drilldown=drilldown,
        page_size=page_size,
        page_token=page_token,
    )
    if as_json:
        print_json(for_agent(reply))
    else:
        _print_reply(reply, is_marked=not full)
    if not reply["total"]:
        explain_if_empty(memory)


def _print_reply(reply: SearchReply, is_marked: bool) -> None:
    for row in reply["records"]:
        print(*_heading(row), sep="\n")
        if content := printable(row.get("content", "")).rstrip():
            if is_marked and has_colour(sys.stdout):
                content = re.sub("«([^«»]*)»", lambda found: styled(found[1], "match"), content)
            print("  " + content.replace("\n", "\n  "))
        if footing := _footing(row):
            print(styled(f"  {footing}", "dim"))
        print()
    sys.stdout.flush()
    if notice := reply.get("notice"):
        warn(notice)
    if reply["total"]:
        more = reply.get("next_page_token")
        warn(
            f"{len(reply['records'])} of {counted(reply['total'], 'result')}."
            + (f" For more, add --page-token {more}" if more else "")
        )


def _heading(row: SearchRow) -> list[str]:
    if row["kind"] == "observation":
        title = " ".join(filter(None, [row["type"], row.get("tool_name")]))
        facts = [minute(row["ts"]), "failed" if row.get("is_error") else ""]
    else:
        title = " ".join(row.get("subject", "(untitled)").split())
        hits = row.get("matching_observations")
        facts = [minute(row.get("updated_at")), row.get("project", ""), row.get("branch", "")]
        facts += [row.get("agent_type", ""), row.get("state", "")]
        if hits and "idx" in row:
            subagent = row.get("hit_session_id")
            best = f"{subagent}:{row['idx']}" if subagent else f"idx {row['idx']}"
            facts.append(f"{counted(hits, 'hit')}, best at {best}")
    if row.get("third_party"):
        facts.insert(0, "someone else's")
    if owner := row.get("owner"):
        facts.insert(0, owner)
    if row.get("abandoned"):
        facts.append("on an abandoned branch")
    near = styled("  (near)", "dim") if row.get("match") else ""
    about = " · ".join(filter(None, [row["source"], *facts])).replace("\n", " ")
    return [
        styled(title, "bold") + near,
        f"  {styled(row['stable_id'], 'id')} {styled(about, 'dim')}",
    ]


def _footing(row: SearchRow) -> str:
    commits = row.get("commits", [])
    named = {
        "commit": [*commits, "…"] if row.get("more_commits") else commits,
        "session": [row["session"]] if "session" in row else [],
        "pull request": [row["pull_request"]]
        if "pull_request" in row
        else row.get("pull_requests"),
        "tag": row.get("tags", []),
    }
    return " · ".join(
        f"{noun}{'s' if names[1:] else ''}: {', '.join(names)}"
        for noun, names in named.items()
        if names
    ).replace("\n", " ")


def _print_plan(plan: dict[str, Any]) -> None:
    lines = {
        "path": " and ".join(plan["paths"]) or "none",
        "tables": ", ".join(plan["tables"]) or "none",
        "words": " AND ".join(map(_condition, plan["words"])),
        "strict": " AND ".join(map(_condition, plan["strict"]["operands"])),
        "scope": plan["scope"],
        "sort": plan["sort"],
        "near rows": plan["near"],
        "date hint": plan["period_hint"] and "{start} to {end}".format(**plan["period_hint"]),
        "notice": " ".join(plan["notices"]),
    }
    for name, value in lines.items():
        if value:
            print(styled(f"{name:10}", "bold"), printable(value))
    for number, step in enumerate(plan["steps"], 1):
        figures = f"{counted(step['rows'], 'row')}, {step['ms']:.2f} ms"
        print(styled(f"step {number:<5}", "bold"), f"{step['action']} on {step['on']}: {figures}")
        if step["sql"]:
            print(styled(f"{'':10} {printable(step['sql'])}", "dim"))


def _condition(node: dict[str, Any]) -> str:
    match node["op"]:
        case "text":
            shape = {"forms": "{}", "exact": '"{}"', "prefix": "{}*"}[node["match"]]
            return shape.format(("-" if node["match"] == "forms" else " ").join(node["words"]))
        case "has":
            return f"{node['key']}:{node['value']}"
        case "during":
            return f"{node['what']} [{node.get('start', '…')}, {node.get('end', '…')})"
        case "not":
            return f"NOT {_condition(node['operand'])}"
    joint = " OR " if node["op"] == "anyof" else " AND "
    return f"({joint.join(map(_condition, node['operands']))})"
