"""One service through its life. It starts on an empty home, and each test adds what it needs."""

import json
import os
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from tempfile import TemporaryDirectory
from unittest import mock

import psutil
import pytest
from filelock import FileLock

import aggregator
from aggregator.service.client import Client
from aggregator.service.connection import Address, Connection, running_pid
from aggregator.tools.protocol import MAX_REQUEST_BYTES
from aggregator.util.locations import Locations
from claude_code_files import user
from few_adapters import IN_A_SERVICE
from mcp_client import connected
from scratch import Scratch, eventually, ids
from transcripts import append

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such thing")


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """In a folder with an awkward name, too long for a socket's path."""
    scratch = Scratch(tmp_path_factory.mktemp("live") / ("Zoë's long 名前 " * 6).strip())
    packages = scratch.home / "site-packages"
    packages.mkdir()
    (packages / "sitecustomize.py").write_text(IN_A_SERVICE)
    scratch.env["PYTHONDONTWRITEBYTECODE"] = "1"  # a new folder there is a changed installation
    scratch.env["PYTHONPATH"] = str(packages)
    yield scratch
    scratch.stop()


@pytest.fixture(scope="module")
def agent(live):
    with connected(live) as agent:
        yield agent


def service(scratch):
    return psutil.Process(running_pid(Locations(scratch.data)))


def post(scratch, path, message):
    with closing(Connection(Locations(scratch.data))) as connection:
        return connection.post(path, message, {})


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_eight_servers_and_an_ingest_start_one_service(live):
    def ask(_):
        with connected(live) as agent:
            assert "claude-code" in agent.tools()["aggregator_search_memory"].description
            return agent.search(""), service(live).pid

    with ThreadPoolExecutor(9) as pool:
        ingest = pool.submit(live.run, "ingest")
        replies, pids = zip(*pool.map(ask, range(8)), strict=True)
    assert [(reply["ok"], reply["total"]) for reply in replies] == [(True, 0)] * 8
    assert len(set(pids)) == 1
    assert ingest.result().returncode == 0
    assert "No history was found" in ingest.result().stderr
    assert (live.data / "service.log").read_text() == ""


def test_a_search_of_an_empty_home_says_that_it_is_empty(agent):
    reply = agent.search("anything")
    assert reply["ok"], reply
    assert "No history has been found" in reply["notice"]


def test_new_lines_are_found_even_in_a_folder_that_was_not_there(live, agent):
    assert agent.search("")["total"] == 0
    session = append(live.home / ".claude", 1, user(1, "the first pelican"))
    assert eventually(lambda: ids(agent.search(""))) == [session]
    append(live.home / ".claude", 1, user(2, "a later flamingo"))
    assert eventually(lambda: ids(agent.search("flamingo"))) == [session]


def test_a_bad_configuration_is_reported_until_it_is_fixed(live, agent):
    live.configure("exclude = [")
    outcomes, reply = [live.run("ingest"), live.run("status")], agent.search("")
    (live.data / "config.toml").unlink()
    for done in outcomes:
        assert done.returncode == 1
        assert "config.toml cannot be used" in done.stderr
    assert "config.toml" in reply["notice"]
    assert live.run("ingest").returncode == 0


def test_a_skipped_line_is_named_and_sets_the_exit_code_once(live):
    session = append(live.home / ".claude", 2, user(1, "before the damage"))
    with next(live.home.rglob(f"{session}.jsonl")).open("a") as file:
        file.write("{broken\n")
    done = live.run("ingest")
    assert done.returncode == 3
    assert f"{session}.jsonl (line 2)" in done.stderr
    assert live.run("ingest").returncode == 0
    assert f"{session}.jsonl (line 2)" in live.run("status").stdout


@posix_only
def test_every_file_is_private(live, agent):
    assert agent.search("")["ok"]
    socket = Locations(live.data).socket()
    assert socket.is_socket()
    for path in (live.data, *live.data.rglob("*"), socket, socket.parent):
        with suppress(FileNotFoundError):  # the index merges its files meanwhile
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_client_outlives_a_killed_service_which_forgets_nothing(live, agent):
    elsewhere = live.home / "elsewhere"
    first = append(elsewhere, 3, user(1, "a revealed heron"))
    assert live.run("ingest", CLAUDE_CONFIG_DIR="elsewhere").returncode == 0
    killed = service(live)
    workers = killed.children(recursive=True)
    assert workers
    assert str(live.home) not in [process.cwd() for process in (killed, *workers)]
    killed.kill()
    second = append(elsewhere, 4, user(1, "another heron, while no service ran"))
    assert eventually(lambda: set(ids(agent.search("heron"))) == {first, second})
    assert service(live).pid != killed.pid
    assert eventually(lambda: all(map(has_ended, workers)))


def test_a_request_past_the_limit_is_refused_and_the_next_is_answered(live):
    with live.memory(service=True) as memory:
        with pytest.raises(aggregator.UsageError, match="limit of 64 MB"):
            memory.search("x" * MAX_REQUEST_BYTES)
        assert memory.search("pelican")["ok"]


def test_an_infinite_number_is_refused_as_any_wrong_argument_is(live):
    with live.memory(service=True) as memory, pytest.raises(aggregator.UsageError, match="size"):
        memory.search("alpha", page_size=float("inf"))


def test_a_request_that_breaks_the_service_gets_a_reply(live, agent):
    assert agent.search("")["ok"]
    status, reply = post(live, "/memory/search", {})
    log = live.data / "service.log"
    assert status == 500
    assert str(log) in reply["remediation"]
    assert "KeyError" in log.read_text()
    log.write_text("")


@posix_only
def test_stopping_a_frozen_service_gives_up_and_says_what_to_do():
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as frozen:
        locations = Locations(folder)
        frozen.bind(path := str(locations.data / "socket"))
        frozen.listen()
        locations.address.write_text(json.dumps(Address(1, path, None, "token")._asdict()))
        with pytest.raises(aggregator.AggregatorError, match="does not respond"):
            Client(locations).stop_service(timeout=0.2)


@posix_only
def test_stopping_waits_for_a_service_that_is_slow_to_close_its_files():
    def close_slowly():
        slow.accept()[0].close()
        time.sleep(2)
        owner.release()

    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as slow:
        locations = Locations(folder)
        slow.bind(path := str(locations.data / "socket"))
        slow.listen()
        locations.address.write_text(json.dumps(Address(1, path, None, "token")._asdict()))
        (owner := FileLock(locations.owner_lock, thread_local=False)).acquire()
        with ThreadPoolExecutor() as service:
            service.submit(close_slowly)
            assert Client(locations).stop_service(timeout=1)


@posix_only
def test_a_forked_process_does_not_take_its_parents_replies(live, agent):
    append(live.home / ".claude", 7, user(1, "a stork and an ibis"))
    assert eventually(lambda: ids(agent.search("stork")))
    script = """if True:
        import os, aggregator
        with aggregator.connect() as memory:
            memory.search("")
            child = os.fork()
            word = "stork" if child else "ibis"
            rows = [memory.search(word)["records"][0] for _ in range(100)]
            is_right = all(f"«{word}»" in row["content"] for row in rows)
            if not child:
                os._exit(not is_right)
            assert is_right and os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", script], env=live.env, check=True, timeout=60)


def test_only_a_newer_client_replaces_the_service(live, agent):
    assert agent.search("")["ok"]
    old = service(live)
    with mock.patch.object(aggregator, "__version__", "0.0.1"), live.memory(service=True):
        assert service(live).pid == old.pid
    with mock.patch.object(aggregator, "__version__", "99.0"):
        assert post(live, "/memory/status", {})[0] == 503
    assert agent.search("")["ok"]
    assert service(live).pid != old.pid


def test_a_service_that_does_not_speak_http_is_replaced_or_stopped(live):
    """The release's is known by its address, which names the token otherwise."""
    address = live.data / "service.json"
    for command in (["status"], ["service", "stop"]):
        assert live.json("status")["running"]
        old = service(live)
        old.suspend()  # or it may see the changed address first, and end of itself
        with ThreadPoolExecutor() as pool:
            try:
                address.write_text(address.read_text().replace("bearer_token", "token"))
                running = pool.submit(live.run, *command)
                assert eventually(lambda: not address.exists())
            finally:
                old.resume()
        done = running.result()
        assert done.returncode == 0
        assert "not running" not in done.stdout
        assert eventually(partial(has_ended, old))


def test_a_changed_installation_replaces_the_service(live):
    assert live.json("status")["running"]
    old = service(live)
    os.mkdir(os.path.join(live.env["PYTHONPATH"], "a_plugin"))
    assert live.json("status")["pid"] not in (None, old.pid)
    assert eventually(lambda: has_ended(old))


@posix_only
def test_a_service_whose_socket_is_swept_away_ends_cleanly(live):
    assert live.json("status")["running"]
    old, socket = service(live), Locations(live.data).socket()
    socket.unlink()
    assert eventually(lambda: has_ended(old))
    assert not socket.parent.exists()
    assert live.json("service", "status") == {"running": False, "pid": None}
