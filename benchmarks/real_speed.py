"""What `speed.py --real` measures: real history, with its own questions and errors."""

import json
import random
import re
import subprocess
import sys
import time
from contextlib import ExitStack

from aggregator.text.english import STOP_WORDS
from bench import percentiles, seconds

_WEEK = 7 * 86_400
_ERRORS = 40


def queries(questions, client):
    """One word and two from each question, the questions, and the outputs of failed commands."""
    chance = random.Random(1)
    asked = [one["question"] for one in json.loads(questions.read_text(encoding="utf-8"))]
    words = [sorted(set(re.findall("[a-z]{4,}", one.lower())) - STOP_WORDS) for one in asked]
    failed = client.search(
        "is:error type:tool_result tool:bash", drilldown=True, page_size=_ERRORS
    )["records"]
    return {
        "One word": list(dict.fromkeys(chance.choice(each) for each in words if each)),
        "Two words": [" ".join(chance.sample(each, 2)) for each in words if each[1:]],
        "Questions": asked,
        "Pasted errors": [re.sub("</?ExternalContent.*?>", "", row["content"]) for row in failed],
    }


def newest_week(product, home):
    """The seconds from the start of a first ingest until that week's oldest session is found."""
    files = [(one.stat().st_mtime, one) for one in home.glob(".claude/projects/*/*.jsonl")]
    newest = max(files)[0]
    _, oldest = min(one for one in files if one[0] > newest - _WEEK)
    start = time.perf_counter()
    while not json.loads(product.run("search", f"id:{oldest.stem}", "--json").stdout)["total"]:
        time.sleep(0.5)
    return time.perf_counter() - start


def measure(products, home, questions):
    """Returns each row's figure for each product."""
    table = {}

    def note(row, product, figure):
        table.setdefault(row, {})[product.name] = figure
        print(f"{product.name}: {row}: {figure}", file=sys.stderr, flush=True)

    ours = products[0]
    for product in products:
        start = time.perf_counter()
        command = [product.command, *product.ingest]
        with subprocess.Popen(command, env=product.env, stdout=subprocess.DEVNULL) as ingest:
            if product is ours:
                note("The newest week is found after", ours, f"{newest_week(ours, home):.1f} s")
        assert ingest.returncode in (0, 3), "the ingest failed"  # 3 is for a broken line
        note("First ingest", product, f"{time.perf_counter() - start:.0f} s")
        product.check(*product.stop)
        note("Disk", product, f"{product.megabytes_on_disk():,.0f} MB")
    with ExitStack() as stack:
        clients = [stack.enter_context(product.mcp()) for product in products]
        for product in products:
            product.check(*product.ingest)
        for kind, each in queries(questions, clients[0]).items():
            asked = list(zip(products, clients, strict=True))[: 1 if "errors" in kind else None]
            times = [[seconds(one.search_tool, its, query) for one, its in asked] for query in each]
            for (product, _), own in zip(asked, zip(*times, strict=True), strict=True):
                note(
                    f"{kind}, median / p95", product, "{:.0f} / {:.0f} ms".format(*percentiles(own))
                )
    return table


def report(tables):
    """`tables` has one for each size of history."""
    columns = [(size, name) for size, table in tables.items() for name in table["Disk"]]
    print(f"| | {' | '.join(map(': '.join, columns))} |\n|---|{'--:|' * len(columns)}")
    for row in next(iter(tables.values())):
        print(
            f"| {row} | {' | '.join(tables[size][row].get(name, '') for size, name in columns)} |"
        )
