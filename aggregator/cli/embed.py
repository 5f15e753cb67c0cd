"""`aggregator embed`."""

import sys

import click

from aggregator.cli.options import json_option
from aggregator.cli.terminal import print_json, warn
from aggregator.errors import AggregatorError
from aggregator.replies.embedding import EmbeddingState
from aggregator.service.client import Client
from aggregator.text.external import printable
from aggregator.util.locations import Locations

_UPDATE_SECONDS = 0.5


@click.command()
@json_option
@click.pass_obj
def embed(client: Client, as_json: bool) -> None:
    """Fetch the models for search by meaning, and wait until all history is embedded.

    The first run downloads two models, 152 MB, from Hugging Face. They run on this machine, and
    need no network afterwards. If you stop waiting, the service goes on at low priority. The exit
    code is 3 if some text failed to embed, or the reranker is missing.

    \b
      aggregator embed
    """
    client.begin_job()
    fetch_models(client.locations)
    found = _finish(client)
    if as_json:
        print_json({"ok": found["state"] != "failing", **found})
    else:
        print(printable(embedding_summary(found)))
    if "problem" in found:
        warn(found["problem"])
        sys.exit(1 if found["state"] == "failing" else 3)


def fetch_models(locations: Locations) -> None:
    """In this process: the service may have been started without proxy or certificate settings."""
    from aggregator.config import load_config
    from aggregator.embeddings.model_store import chosen_models, fetch, require_libraries

    require_libraries()
    settings = load_config(locations.config).models
    locations.create()
    for model in chosen_models(locations.models, settings).values():
        if not model.is_current():
            warn(model.announcement)
            try:
                fetch(model, show_progress=sys.stderr.isatty())
            except AggregatorError as error:
                if model.role == "embedding":
                    raise
                warn(str(error))


def embedding_summary(found: EmbeddingState) -> str:
    counts = f"{found['embedded']:,} of {found['rows']:,} messages and records embedded"
    return f"{counts} with {found['model']}"


def _finish(client: Client) -> EmbeddingState:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Reading history", total=None)
        client.memory.ingest()
        client.memory.embed(0)
        while True:
            found: EmbeddingState = client.memory.embed(_UPDATE_SECONDS, retry=False)
            if found["state"] in ("ready", "failing"):
                return found
            bar.update(
                task, description="Embedding", total=found["rows"], completed=found["embedded"]
            )
