"""Costs that must not grow: a new line beside many transcripts, `find_fix` beside a long one."""

import os
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bench import Product, seconds

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from claude_code_files import call, reply, result, user
from transcripts import append

ERROR = "ledger.py:3: error: the quokka ledger is unbalanced"


def turns(events):
    edit = {"file_path": "/work/ledger.py", "old_string": "a", "new_string": "b"}
    for n in range(1, events, 8):
        yield user(n, f"Balance account {n}")
        yield call(n + 1, "Bash", {"command": "pytest"})
        failure = result(n + 2, n + 1, f"Exit code 1\n{ERROR}")
        failure["message"]["content"][0]["is_error"] = True
        yield failure
        yield call(n + 3, "Edit", edit)
        yield result(n + 4, n + 3, "done")
        yield call(n + 5, "Bash", {"command": "pytest"})
        yield result(n + 6, n + 5, "3 passed")
        yield reply(n + 7, f"Account {n} was off because of rounding.")


@contextmanager
def _scratch(parent):
    """The product, and the folder for its transcripts."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        product = Product(Path(folder, "home"), Path(folder, "data"))
        try:
            yield product, Path(folder, "home", ".claude")
        finally:
            product.run(*product.stop)


def find_fix_seconds(folder, events):
    """The slowest of five calls, beside a session in which the error comes and goes."""
    with _scratch(folder) as (product, claude):
        append(claude, 1, *turns(events))
        product.check(*product.ingest)
        with product.mcp() as client:
            said = client.call("find_fix", error=ERROR)
            assert "ledger.py" in said, said
            return max(seconds(client.call, "find_fix", error=ERROR) for _ in range(5))


def append_milliseconds(folder, transcripts):
    """The median processor time for one more line, with that of the workers."""
    with _scratch(folder) as (product, claude):
        append(claude, 1, user(1, "Today's question"))
        for n in range(2, transcripts + 1):
            project = f"/work/p{n % 20}"
            name = append(claude, n, user(n, f"Old question {n}") | {"cwd": project}) + ".jsonl"
            moved = claude / "projects" / project.replace("/", "-") / name
            os.renames(claude / "projects" / "-work" / name, moved)
            os.utime(moved, (1_780_000_000 + n,) * 2)
        product.check(*product.ingest)
        costs = []
        for n in range(transcripts + 1, transcripts + 8):
            before = _once_idle(product)
            append(claude, 1, user(n, f"quokka{n}"))
            costs.append(_once_idle(product) - before)
        assert f"quokka{n}" in product.run("search", f"quokka{n}").stdout
        return 1000 * statistics.median(costs)


def _once_idle(product):
    while True:
        before = product.processor_seconds()
        time.sleep(1.5)
        if (after := product.processor_seconds()) - before < 0.025:
            return after
