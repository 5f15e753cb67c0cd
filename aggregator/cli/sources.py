"""`aggregator ingest`, `aggregator import` and `aggregator status`."""

import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from aggregator.cli.embed import embedding_summary
from aggregator.cli.no_history import explain_if_empty
from aggregator.cli.options import json_option
from aggregator.cli.terminal import minute, print_json, styled, warn
from aggregator.errors import AggregatorError
from aggregator.replies import Imported, IngestReport, Skipped, SourceStatus, Status
from aggregator.replies.keeping import PURGE_REMEDY, hidden_notice
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.text.prose import counted

_PATHS_SHOWN = 6


@click.command()
@click.argument("sources", nargs=-1)
@json_option
@click.pass_obj
def ingest(client: Client, sources: tuple[str, ...], as_json: bool) -> None:
    """Catch up with every source, or those named, and wait until it is done.

    The service does this by itself. The exit code is 3 if something new was skipped or a source
    is failing.

    \b
      aggregator ingest
      aggregator ingest claude-code codex
    """
    report = catch_up(client, list(sources), as_json)
    if report["newly_skipped"] or any("problem" in source for source in report["sources"]):
        sys.exit(3)


def catch_up(client: Client, sources: list[str], as_json: bool = False) -> IngestReport:
    with _progress_bar(client):
        report: IngestReport = client.memory.ingest(sources)
    if as_json:
        print_json(report)
    for source in report["sources"]:
        if source["count"] and not as_json:
            print(f"{printable(source['name'])}: {_contents(source)}")
        for line in _problems(source):
            warn(f"{source['name']}: {line}")
    explain_if_empty(client.memory)
    return report


@click.command("import")
@click.argument("paths", nargs=-1, required=True)
@json_option
@click.pass_obj
def import_paths(client: Client, paths: tuple[str, ...], as_json: bool) -> None:
    """Take in exports, recognised by their content, and wait until they are searchable.

    Importing a file again, or a newer export, adds only what is new. The file can be deleted
    afterwards. The exit code is 3 if something was skipped, and 1 if no path could be imported.

    \b
      aggregator import ~/Downloads/chatgpt-export.zip
    """
    gained: list[Imported] = []
    refusals: list[AggregatorError] = []
    for path in paths:
        try:
            with _progress_bar(client):
                gains: list[Imported] = client.memory.import_path(path)
        except AggregatorError as refusal:
            refusals.append(refusal)
            continue
        gained += gains
        for gain in gains:
            if not as_json:
                print(printable(f"{path}: {_gains(gain)} from {gain['source']}"))
            for file in gain["skipped"]:
                warn(_skipped(file))
            if rules := gain.get("rules"):
                warn(f"The backup's rules were added to config.toml: {'; '.join(rules)}.")
            if hidden := gain.get("hidden"):
                warn(f"{hidden_notice(hidden)} {PURGE_REMEDY}")
            if ids := gain.get("forgotten_there"):
                warn(
                    f"Where the backup was made, {counted(len(ids), 'item')} that you have here had"
                    " been forgotten. Nothing was erased here. To forget them too, run:\n"
                    f"  {shlex.join(['aggregator', 'forget', *ids])}"
                )
    last = refusals.pop() if not gained else None
    for other in refusals:
        warn(str(other))
    if last:
        raise last
    if as_json:
        print_json({"ok": True, "imported": gained, "refused": [str(one) for one in refusals]})
    if refusals or any(gain["skipped"] for gain in gained):
        sys.exit(3)


def _gains(gain: Imported) -> str:
    counts = {
        "new session": gain["sessions"],
        "new observation": gain["observations"],
        "new or changed record": gain["records"],
    }
    return ", ".join(counted(n, noun) for noun, n in counts.items() if n) or "nothing new"


@click.command()
@json_option
@click.pass_obj
def status(client: Client, as_json: bool) -> None:
    """Show the sources in use: where each is, what it holds, and what was skipped and why.

    \b
      aggregator status
      aggregator status --json
    """
    found: Status = client.memory.status()
    index, pid = found["index"], client.running_pid()
    if as_json:
        print_json({**found, "running": pid is not None, "pid": pid})
    else:
        _print_status(found)
        explain_if_empty(client.memory, with_paths=False)
    if "problem" in index:
        warn(index["problem"])
        sys.exit(1)


def _print_status(found: Status) -> None:
    used = [one for one in found["sources"] if one["count"] or any(_problems(one))]
    for source in used or found["sources"]:  # with none, it matters where each was looked for
        newest = f", newest {minute(source['newest'])}" if source["newest"] else ""
        print(f"{styled(source['name'], 'bold')}  {_contents(source)}{newest}")
        roots = sorted(source["looked_in"], key=lambda root: not root["exists"])
        for root in roots[:_PATHS_SHOWN]:
            print(styled(f"  {root['path']}{'' if root['exists'] else ' (not there)'}", "dim"))
        if len(roots) > _PATHS_SHOWN:
            print(styled(f"  and {len(roots) - _PATHS_SHOWN:,} more; --json lists them", "dim"))
        for line in _problems(source):
            print(styled(f"  {line}", "red"))
    if used and (unused := [one["name"] for one in found["sources"] if one not in used]):
        print(styled(f"Nothing found for {', '.join(unused)}; --json says where it looked", "dim"))
    index = found["index"]
    state = index["state"] + (
        f", {index['files_done']:,} of {counted(index['files'], 'file')} read"
        if index["files"]
        else ""
    )
    counts = {
        "session": index["sessions"],
        "subagent": index["subagents"],
        "observation": index["observations"],
        "record": index["records"],
    }
    print(f"\nIndex: {state}; {', '.join(counted(count, noun) for noun, count in counts.items())}")
    if hidden := found.get("hidden"):
        print(f"{hidden_notice(hidden)} {PURGE_REMEDY}")
    embedding = found["embedding"]
    done = f"; {embedding_summary(embedding)}" if embedding["rows"] else ""
    print(printable(f"Meaning: {embedding['state']}{done}. {embedding.get('problem', '')}".strip()))
    print(printable(f"Data: {found['data_folder']}\nSettings: {found['config_file']}"))


def _contents(source: SourceStatus) -> str:
    return counted(source["count"], "record" if source["shape"] == "records" else "session")


def _problems(source: SourceStatus) -> Iterator[str]:
    if "problem" in source:
        yield source["problem"]
    yield from map(_skipped, source["skipped"])
    if unnamed := source["skipped_count"] - sum(file["count"] for file in source["skipped"]):
        yield f"skipped {unnamed:,} more elsewhere"


def _skipped(file: Skipped) -> str:
    lines = ", ".join(map(str, file["lines"]))
    if file["count"] > len(file["lines"]):
        lines += ", …"
    where = f" (line {lines})" if file["lines"] else ""
    return f"skipped {file['count']:,} in {file['file']}{where}: {file['reason']}"


@contextmanager
def _progress_bar(client: Client) -> Iterator[None]:
    """Shows the bytes read so far, while the block waits for the service."""
    client.begin_job()
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    is_over = threading.Event()

    def follow(bar: Progress) -> None:
        task = bar.add_task("Looking", total=None)
        while not is_over.wait(0.25):
            with suppress(AggregatorError):
                index = client.memory.progress()
                if index["files"]:
                    files = f"Indexing {index['files_done']:,} of {counted(index['files'], 'file')}"
                    bar.update(
                        task, description=files, completed=index["bytes_done"], total=index["bytes"]
                    )

    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        follower = threading.Thread(target=follow, args=(bar,), daemon=True)
        follower.start()
        try:
            yield
        finally:
            is_over.set()
            follower.join(1)
