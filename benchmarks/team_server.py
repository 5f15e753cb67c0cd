"""A team's server on real history: its ranking, its speed with many members, and how fresh it is.

    python benchmarks/team_server.py HOME QUESTIONS SCORE_PY MODELS [--members 50] [--rows 1000000]

AGGREGATOR_TEST_OPENSEARCH names the prefix that `make test-team` installs. MODELS is the `models`
folder of a data folder where `aggregator embed` ran. One machine shares HOME, and is scored. Its
pushes are then sent again under new names, until the cluster has that many rows from that many
members, all shared with everyone.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec
import psutil
from msgspec.structs import replace

from bench import COMMAND, processor_seconds, seconds, spread

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from aggregator.store.remote.messages import Sharing
from aggregator.store.remote.pushing import Push
from aggregator.team.connection import Connection
from aggregator.text.english import STOP_WORDS
from aggregator.text.folding import words
from team import nodes
from team.teams import Team

# A stand-in for the command, with which the scorer reaches the server's own MCP endpoint.
BRIDGE = """#!{python}
import sys, httpx
headers = {{"Authorization": "Bearer {token}", "Content-Type": "application/json"}}
headers["Accept"] = "application/json, text/event-stream"
with httpx.Client(headers=headers) as client:
    for line in sys.stdin if sys.argv[1] == "mcp" else ():
        if reply := client.post("{url}/mcp", content=line).text:
            print(reply, flush=True)
"""
LINES = 10


def share_all(team, home):
    """Returns the machine, and each share's description with its pushes."""
    scratch, proxy = team.scratch(), team.proxy(team.server.url)
    scratch.env["HOME"] = str(home)
    scratch.run("ingest")
    scratch.run("team", "join", proxy.url, input=team.token("first"))
    for project in {one["project"] for one in scratch.json("list", "--limit", 10**6)["sessions"]}:
        scratch.run("team", "share", project, "--yes")
    assert scratch.run("team", "sync").returncode == 0
    scratch.stop()
    shares = {}
    for request in proxy.passed:
        number = request.path.removesuffix("/pushes").rpartition("/")[2]
        if request.method == "PUT":
            shares[number] = msgspec.json.decode(request.body, type=Sharing), []
        elif request.path.endswith("/pushes"):
            shares[number][1].append(msgspec.json.decode(request.body, type=Push))
    return scratch, list(shares.values())


def score(options, title, home, data, program=COMMAND):
    print(f"\n## {title}", flush=True)
    command = [sys.executable, options.score, home, options.questions, program, "--data", data]
    done = subprocess.run(
        [*command, "--mode=keyword", "--mode=default"], capture_output=True, text=True
    )
    kept = ("kind", "all written", "commit", "keyword", "default")
    print(*(line for line in done.stdout.splitlines() if any(k in line for k in kept)), sep="\n")


def compare_ranking(team, options, owner):
    """Both sides have the reranker and no vectors."""
    colleague = team.scratch()
    for scratch in (owner, colleague):
        copy_reranker(options, scratch)
    owner.run("team", "leave", "--keep")
    owner.stop()
    colleague.run("team", "join", team.server.url, input=team.token("scorer"))
    for _ in range(3):  # until the cluster's code is compiled
        for one in json.loads(options.questions.read_text()):
            team.server.search(team.token("scorer"), one["question"])
    colleague.stop()
    bridge = colleague.home / "bridge"
    bridge.write_text(
        BRIDGE.format(python=sys.executable, token=team.token("scorer"), url=team.server.url)
    )
    bridge.chmod(0o700)
    score(options, "On the machine itself", options.home, owner.data)
    score(options, "On a colleague's machine", colleague.home, colleague.data)
    score(options, "On the server, over MCP", colleague.home, colleague.data, bridge)


def copy_reranker(options, scratch):
    (folder,) = options.models.glob("cross-encoder-*")
    shutil.copytree(folder, scratch.data / "models" / folder.name)
    scratch.configure("")


def multiply(team, shares, members, rows):
    """Each copy is another project, and each member gets about as many rows."""
    held = Counter({f"member{number}": 0 for number in range(members)})
    total = sum(len(push.observations) for _, pushes in shares for push in pushes)
    copies = -(-rows // total) - 1
    for copy in range(copies):
        for sharing, pushes in shares:
            member = min(held, key=held.get)
            name = f"{sharing.name}-{copy}"
            with closing(Connection(team.server.url, team.token(member), None)) as connection:
                share = connection.add_share(replace(sharing, name=name, machine=member))
                for version, push in enumerate(pushes, 1):
                    connection.push(share.number, renamed(push, version, copy, name))
                    held[member] += len(push.observations)
    return total + held.total()


def renamed(push, version, copy, project):
    def new(name):
        return name and f"{copy:02}{name[2:]}"

    sessions = [
        replace(
            row,
            session_id=new(row.session_id),
            parent_id=new(row.parent_id),
            project=project,
            repository=project,
        )
        for row in push.sessions
    ]
    return replace(push, version=version, sessions=sessions)


def queries(options, seed):
    """Each question, and from each one word and a pair of words."""
    chance = random.Random(seed)
    questions = [one["question"] for one in json.loads(options.questions.read_text())]
    telling = [[w for w in words(one) if w not in STOP_WORDS and len(w) > 2] for one in questions]
    return {
        "One word": list(dict.fromkeys(chance.choice(each) for each in telling if each)),
        "Two words": [" ".join(chance.sample(each, 2)) for each in telling if each[1:]],
        "Questions and commit subjects": questions,
    }


def time_searches(team, options, members):
    """As members in turn, over HTTP, while a line arrives every second or so."""
    tokens = [team.token(f"member{number}") for number in range(members)]
    writer = team.machine("writer")
    writer.history.session("live", ("user", "begin"), cwd="/work/live")
    writer.share("live")
    for token in tokens:
        team.server.search(token, "warm")
    for dsl in (dsl for each in queries(options, 0).values() for dsl in each):
        team.server.search(tokens[0], " ".join(dsl.split()[::-1][:4]))
    every, trips, written = [], Counter(), 0
    for kind, each in queries(options, 1).items():
        times = []
        for at, dsl in enumerate(each):
            if time.monotonic() - written > 1:
                writer.history.session("live", ("user", f"line {at}"), cwd="/work/live")
                written = time.monotonic()
            times.append(seconds(team.server.search, tokens[at % members], dsl))
        print(f"{kind} ({len(times)}): {spread(times)}", flush=True)
        every += times
    print(f"All: {spread(every)}")
    time.sleep(2)
    for dsl in (dsl for each in queries(options, 1).values() for dsl in each):
        before = team.server.metric("aggregator_cluster_requests_total")
        team.server.search(tokens[0], dsl)
        trips[round(team.server.metric("aggregator_cluster_requests_total") - before)] += 1
    print("Searches by their requests to the cluster:", dict(sorted(trips.items())))
    return writer


def time_freshness(team, writer):
    reader, times = team.machine("reader"), []
    for number in range(LINES):
        time.sleep(2)
        start = time.perf_counter()
        writer.history.session("live", ("user", word := f"freshword{number}"), cwd="/work/live")
        while not reader.search(f'"{word}"')["total"]:
            time.sleep(0.1)
        times.append(time.perf_counter() - start)
    median = statistics.median(times)
    print(f"A new line reaches a colleague: median {median:.1f} s, most {max(times):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("home", "questions", "score", "models"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--members", type=int, default=50)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        nodes.running(java_options="-Xms4g -Xmx4g") as (node,),
        Team(Path(folder), [node.url]) as team,
    ):
        scratch = team.scratch()
        copy_reranker(options, scratch)
        team.server.close()
        team.server = team.serve("--rate", 10_000, scratch=scratch)
        owner, shares = share_all(team, options.home)
        compare_ranking(team, options, owner)

        processes = [psutil.Process(one.process.pid) for one in (team.server, node)]
        before, start = [processor_seconds([one]) for one in processes], time.perf_counter()
        rows = multiply(team, shares, options.members, options.rows)
        used = [
            processor_seconds([one]) - then for one, then in zip(processes, before, strict=True)
        ]
        print(f"\n## {rows:,} rows\nPushed in {time.perf_counter() - start:.0f} s;", end=" ")
        print("processor time of the server {:.0f} s, of the node {:.0f} s".format(*used))
        time.sleep(90)  # for merges
        time_freshness(team, time_searches(team, options, options.members))
        with team.cluster.asking() as client:
            stored = client.indices.stats(index=f"{team.prefix}-*")["_all"]["primaries"]["store"]
        print(f"On disk: {stored['size_in_bytes'] / 1e6:,.0f} MB")
        print(f"The server's memory: {processes[0].memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
