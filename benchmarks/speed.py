"""Generate a history, and measure aggregator on it beside agentsview and ripgrep.

python benchmarks/speed.py WORK_FOLDER                           # 1 GB, with the peers (Linux)
python benchmarks/speed.py WORK_FOLDER --megabytes 10000 --alone
python benchmarks/speed.py WORK_FOLDER --real HOME QUESTIONS     # copies of a real history
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil

import real_history
import real_speed
import scaling
import speed_report as rows
from bench import Product, anonymous_megabytes, percentiles, seconds
from peers import Agentsview, require_programs, ripgrep, without_network

_PAUSE_SECONDS = 6  # agentsview syncs at most once in five
_SMALL_APPENDS = 1000
_LONG_SESSION = 200_000
_PASTES = (
    "Error: %s: config.load()",
    "src/api/client.py:42: ValueError: %s (status=500, retry_count=3)",
    'Traceback (most recent call last):\n  File "/app/main.py", line 7, in <module>\nOSError: %s',
)


class Run:
    """One product's figures, by the name of their row."""

    def __init__(self, product, home, truth):
        self.product, self.home, self.truth = product, home, truth
        self.queries = [query for each in truth["queries"].values() for query in each]
        self.figures = {}

    def note(self, row, figure):
        self.figures[row] = figure
        print(f"{self.product.name}: {row}: {figure:,.2f}", file=sys.stderr, flush=True)

    def note_times(self, row, times):
        median, p95 = percentiles(times)
        self.note(rows.median(row), median)
        self.note(rows.p95(row), p95)

    def first_ingest(self):
        product = self.product
        with product.peak_memory() as peak:
            self.note(rows.INGEST, seconds(product.check, *product.ingest))
            product.check(*product.stop)
        self.note(rows.MEMORY, peak[0])
        self.note(rows.DISK, product.megabytes_on_disk())

    @contextmanager
    def new_service(self):
        """One that has answered the needles, and none of the timed queries."""
        self.stop()
        start = time.perf_counter()
        with self.product.mcp() as self.client:
            self.client.request("tools/list")
            self.note(rows.HANDSHAKE, time.perf_counter() - start)
            self.product.check(*self.product.ingest)
            self.needles()
            yield

    def stop(self):
        self.product.run(*self.product.stop)

    def ask(self, query):
        return self.product.search_tool(self.client, query)

    def pasted_errors(self):
        """Each error phrase in three shapes, with the paths and punctuation of a real paste."""
        pastes = [shape % phrase for phrase in self.truth["queries"]["phrase"] for shape in _PASTES]
        self.note_times(rows.PASTED, [seconds(self.ask, paste) for paste in pastes])

    def sessions(self, query):
        return self.product.sessions_in(self.ask(query))

    def needles(self):
        needles, found, first = self.truth["needles"], 0, 0
        for needle in needles:
            sessions = self.sessions(needle["query"])
            holders = {needle["session_id"], Path(needle["file"]).stem}
            found += bool(holders.intersection(sessions))
            first += bool(holders.intersection(sessions[:1]))
        self.note(rows.NEEDLES, 100 * found / len(needles))
        self.note(rows.NEEDLES_FIRST, 100 * first / len(needles))

    def coverage(self):
        answered = [bool(self.sessions(query)) for query in self.queries]
        self.note(rows.ANSWERED, 100 * statistics.mean(answered))

    def further_client(self):
        with self.product.mcp() as client:
            self.product.search_tool(client, self.queries[0])
            self.note(rows.CLIENT, psutil.Process(client.server.pid).memory_info().rss / 1e6)

    @contextmanager
    def appending(self):
        """Yields a function that adds a new word to the largest file, which is put back after."""
        largest = max(
            (self.home / ".claude").rglob("*.jsonl"), key=lambda file: file.stat().st_size
        )
        before = largest.stat()

        def append():
            word = "q" + uuid.uuid4().hex
            line = {
                "type": "user",
                "uuid": str(uuid.uuid4()),
                "sessionId": largest.stem,
                "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                "message": {"role": "user", "content": word},
            }
            with largest.open("a") as file:
                file.write(json.dumps(line) + "\n")
            return word

        try:
            yield append
        finally:
            self.stop()
            os.truncate(largest, before.st_size)
            os.utime(largest, ns=(before.st_atime_ns, before.st_mtime_ns))

    def find(self, word):
        deadline = time.monotonic() + 60
        while not self.sessions(word):
            assert time.monotonic() < deadline, "the appended line was never found"
            time.sleep(0.01)

    def appends(self, append):
        for row, pause in ((rows.LONE_APPEND, _PAUSE_SECONDS), (rows.NEXT_APPEND, 0)):
            times = []
            for _ in range(7):
                time.sleep(pause)
                times.append(seconds(lambda: self.find(append())))
            self.note(rows.median(row), 1000 * statistics.median(times))
            self.note(f"{row}, slowest (ms)", 1000 * max(times))

    def many_appends(self, append):
        self.note_times(rows.BEFORE_APPENDS, [seconds(self.ask, query) for query in self.queries])
        for _ in range(_SMALL_APPENDS - 1):
            append()
            time.sleep(0.1)
        self.find(append())
        self.note_times(rows.AFTER_APPENDS, [seconds(self.ask, query) for query in self.queries])
        self.note(rows.MEMORY_AFTER, anonymous_megabytes(self.product.processes()))
        self.stop()
        self.note(rows.DISK_AFTER, self.product.megabytes_on_disk())

    def deep_page(self):
        def page(token):
            return self.client.search("", drilldown=True, page_token=token).get("next_page_token")

        tokens, depth = [None], self.truth["totals"]["bytes"] // 5_000_000
        while len(tokens) < depth and (token := page(tokens[-1])):
            tokens.append(token)
        self.note("Listing, pages read", len(tokens))
        pairs = list(zip(tokens[:10], tokens[-10:], strict=True))
        first, last = zip(*((seconds(page, a), seconds(page, b)) for a, b in pairs), strict=True)
        self.note(rows.FIRST_PAGES, 1000 * statistics.median(first))
        self.note(rows.LAST_PAGES, 1000 * statistics.median(last))


@contextmanager
def new_services(runs):
    with ExitStack() as stack:
        for run in runs:
            stack.enter_context(run.new_service())
        yield


def time_in_turn(queries, contestants):
    """Each gets a query before any gets the next, since a machine's speed drifts."""
    times = [[seconds(action, query) for _, _, action in contestants] for query in queries]
    for (run, row, _), own in zip(contestants, zip(*times, strict=True), strict=True):
        run.note_times(row, own)


def idle(runs, duration):
    before = [run.product.processor_seconds() for run in runs]
    time.sleep(duration)
    for run, used in zip(runs, before, strict=True):
        run.note(rows.IDLE, (run.product.processor_seconds() - used) / duration * 100)


def measure(ours, peer, idle_seconds):
    runs = [ours, peer] if peer else [ours]
    for run in runs:
        run.first_ingest()
    with new_services(runs):
        commands = [(run, rows.COMMAND, run.product.search_command) for run in runs]
        commands += [(ours, rows.RIPGREP, partial(ripgrep, ours.home))] if peer else []
        time_in_turn(ours.queries, commands)
    with new_services(runs):
        time_in_turn(ours.queries, [(run, rows.SEARCH, run.ask) for run in runs])
        ours.pasted_errors()
        for run in runs:
            run.coverage()
            run.further_client()
        if idle_seconds:
            idle(runs, idle_seconds)
    for run in runs:
        run.stop()
    with ours.new_service(), ours.appending() as append:
        ours.appends(append)
        ours.deep_page()
        ours.many_appends(append)
    if peer:
        with peer.new_service(), peer.appending() as append:
            peer.appends(append)


def history(folder, megabytes):
    home, draft = folder / f"history-{megabytes}", folder / "history.draft"
    if not home.exists():
        shutil.rmtree(draft, ignore_errors=True)
        generator = Path(__file__).with_name("make_history.py")
        size = ["--megabytes", str(megabytes), "--seed", "1"]
        subprocess.run([sys.executable, generator, draft, *size], check=True, stdout=sys.stderr)
        draft.rename(home)
    return home


def on_real_history(folder, options, environment):
    source, questions = options.real
    tables = {}
    for megabytes in dict.fromkeys([0, options.megabytes]):
        home, draft = folder / f"real-{megabytes}", folder / "real.draft"
        if not home.exists():
            shutil.rmtree(draft, ignore_errors=True)
            real_history.multiply(source, draft, megabytes)
            draft.rename(home)
        size = sum(file.stat().st_size for file in home.rglob("*.jsonl")) / 1e6
        with tempfile.TemporaryDirectory(dir=folder) as data, ExitStack() as stack:
            products = [Product(home, Path(data) / "aggregator")]
            if not options.alone:
                products.append(Agentsview(home, Path(data) / "agentsview", environment))
            for product in products:
                stack.callback(product.run, *product.stop)
            tables[f"{size:,.0f} MB"] = real_speed.measure(products, home, questions)
    real_speed.report(tables)
    if options.transcripts:
        for count in (10, options.transcripts):
            cost = scaling.append_milliseconds(folder, count)
            print(f"An appended line beside {count:,} transcripts: {cost:.0f} ms")
        slowest = scaling.find_fix_seconds(folder, _LONG_SESSION)
        print(f"find_fix beside {_LONG_SESSION:,} events: {slowest:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the history and the peer; both are reused")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--idle-seconds", type=int, default=300, help="0 leaves that row out")
    parser.add_argument(
        "--real",
        nargs=2,
        type=Path,
        metavar=("HOME", "QUESTIONS"),
        help="a real history and questions about it, measured as it is and multiplied",
    )
    parser.add_argument(
        "--transcripts",
        type=int,
        default=50_000,
        help="with --real, those beside an appended line; 0 leaves out that and find_fix",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the history is put back
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    environment = folder / "agentsview"
    if not options.alone:
        require_programs()
        Agentsview.install(environment)
        without_network()
    if options.real:
        return on_real_history(folder, options, environment)
    home = history(folder, options.megabytes)
    truth = json.loads((home / "needles.json").read_text(encoding="utf-8"))

    with tempfile.TemporaryDirectory(dir=folder) as data, ExitStack() as stack:
        ours, peer = Run(Product(home, Path(data) / "aggregator"), home, truth), None
        stack.callback(ours.stop)
        if not options.alone:
            peer = Run(Agentsview(home, Path(data) / "agentsview", environment), home, truth)
            stack.callback(peer.stop)
        measure(ours, peer, options.idle_seconds)
    rows.report(folder, options.megabytes, ours.figures, peer.figures if peer else {})
    return None


if __name__ == "__main__":
    main()
