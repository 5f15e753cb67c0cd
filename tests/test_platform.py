"""The main job, the hook and the models, from the installed commands, on any system."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading

import pytest

import aggregator
from aggregator.embeddings.model_store import missing_libraries
from claude_code_files import call, reply, result, user
from scratch import COMMAND, Scratch, eventually, ids
from transcripts import append

pytestmark = pytest.mark.platform
HOOK = shutil.which("aggregator-hook", path=os.path.dirname(COMMAND))


class Desk(Scratch):
    def __init__(self, folder):
        super().__init__(folder)
        del self.env["HF_HUB_OFFLINE"]
        self.env |= {n: v for n, v in os.environ.items() if n.startswith(("HF_HUB_", "SSL_CERT_F"))}
        self.env["TEMP"] = str(folder)
        self.shop = self.home / "Zoë's shop"
        (self.shop / ".git").mkdir(parents=True)

    def run(self, *arguments, program=COMMAND, input=""):
        """Into files, since under Wine the service would hold a pipe open."""
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            words = [program, *map(str, arguments)]
            options = {"env": self.env, "cwd": self.home, "stdout": out, "stderr": errors}
            code = subprocess.run(words, input=input.encode(), timeout=300, **options).returncode
            texts = [file.seek(0) or file.read().decode() for file in (out, errors)]
        assert code == 0, "".join(texts)
        return subprocess.CompletedProcess(words, code, *texts)

    def say(self, session, *lines):
        return append(
            self.home / ".claude", session, *(one | {"cwd": str(self.shop)} for one in lines)
        )


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("desk"))
    written = {"file_path": str(desk.shop / "cart.py"), "content": "total = 0\n"}
    desk.first = desk.say(
        1,
        user(1, "Round the café's total to cents"),
        call(2, "Write", written),
        result(3, 2, "done"),
        reply(4, "We use Decimal, since accounting rejects floats."),
    )
    desk.run("ingest")
    yield desk
    desk.stop()


def test_history_is_found_read_backed_up_and_forgotten(desk):
    assert ids(desk.json("search", "cafe", "total")) == [desk.first]
    assert "total = 0" in desk.run("file", "cart.py").stdout
    desk.run("note", "A zqxsecret to forget")
    desk.run("backup", desk.home / "backup.zip")
    desk.run("forget", *ids(desk.json("search", "zqxsecret")), "--yes")
    assert desk.json("search", "zqxsecret")["total"] == 0
    assert desk.json("doctor")["ok"]


def test_the_hook_briefs_a_new_session(desk):
    event = {"hook_event_name": "SessionStart", "session_id": "new", "cwd": str(desk.shop)}
    hook = {"program": HOOK, "input": json.dumps(event | {"source": "startup"})}
    assert "Round the caf" in eventually(lambda: desk.run("claude-code", **hook).stdout)


def test_checking_the_index_makes_no_commit_fail(tmp_path):
    desk, stopping = Desk(tmp_path), threading.Event()
    with desk.environment(), aggregator.connect(service=False) as memory:
        memory.ingest()
        index = memory._client._engine.store.index

        def check():
            while not stopping.is_set():
                index.check()

        checker = threading.Thread(target=check)
        checker.start()
        try:
            for number in range(1, 16):
                desk.say(1, user(number, f"Line {number}"))
                memory.ingest()
        finally:
            stopping.set()
            checker.join()
        assert memory.search("line", drilldown=True)["total"] == 15
        assert not index.damage


def test_a_project_can_be_renamed_and_its_new_files_are_noticed(desk):
    (extracts := desk.shop / ".aggregator/extracts").mkdir(parents=True)
    desk.run("ingest")
    (extracts / "plan.md").write_text("The periwinkle plan")
    eventually(lambda: desk.json("search", "periwinkle", "source:extracts")["total"])
    desk.shop.rename(desk.home / "moved").rename(desk.shop)


def test_the_service_ends_while_an_agent_is_connected_and_the_agent_goes_on(desk):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([COMMAND, "mcp"], env=desk.env, **pipes) as agent:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            agent.stdin.write(json.dumps(request).encode() + b"\n")
            agent.stdin.flush()
            return str(json.loads(agent.stdout.readline())["result"])

        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        search = {"name": "aggregator_search_memory", "arguments": {"dsl": "accounting"}}
        assert desk.first in ask("tools/call", **search)
        assert "has stopped" in desk.run("service", "stop").stdout
        assert ids(desk.json("search", "accounting")) == [desk.first]
        assert desk.first in ask("tools/call", **search)


@pytest.mark.skipif(bool(missing_libraries()), reason=f"onnxruntime is not for {sys.platform}")
def test_the_models_are_fetched_and_find_by_meaning(desk):
    assert desk.json("embed")["state"] == "ready"
    found = desk.json("search", "mode:semantic", "precision of money amounts")
    assert ids(found)[0] == desk.first
    assert "Only keywords" not in found.get("notice", "")
