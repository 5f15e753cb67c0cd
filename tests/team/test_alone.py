"""What needs no cluster: a person on no team, and what a member refuses by itself."""

import json
import subprocess
import sys

import pytest
import yaml

from aggregator.errors import UsageError
from aggregator.text.masking import Masker
from loopback import Loopback
from samples import REPOSITORY
from scratch import ids
from search.histories import History, on_the_wire


@pytest.fixture
def client(scratch):
    history = History(scratch)
    history.session("one", ("user", "quokka"))
    with history.opened() as client:
        yield client


def test_one_person_is_every_owner(client):
    assert [ids(client.memory.search(f"owner:{one}")) for one in ("me", "bob")] == [["one"], []]
    assert "owner" not in client.memory.search("quokka")["records"][0]
    assert json.loads(on_the_wire(client, tool="list_sessions", owner="all"))["total"] == 1
    with pytest.raises(UsageError, match="on no team"):
        client.memory.sessions(owner="bob")


def test_one_person_loads_nothing_of_a_team(scratch):
    program = "import sys, aggregator.service.server; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], env=scratch.env, capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "aggregator.engine" in loaded
    assert not loaded & {"opensearchpy", "prometheus_client", "aggregator.team.link"}


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("http://memory.invalid", "Plain HTTP"),
        ("http://127.0.0.1.invalid:8700", "Plain HTTP"),
        ("http://localhost@memory.invalid", "not a server's address"),
        ("memory.invalid:8700", "not a server's address"),
        ("https://[", "not a server's address"),
    ],
)
def test_a_token_goes_over_plain_http_only_to_loopback(client, url, said):
    with pytest.raises(UsageError, match=said):
        client.memory.team_join(url, "token")


def test_a_redirect_is_not_followed(client):
    with Loopback(lambda _: (200, {}, {})) as elsewhere:
        redirecting = Loopback(lambda _: (307, {"location": elsewhere.url}, b""))
        with redirecting, pytest.raises(Exception, match="HTTP status 307"):
            client.memory.team_join(redirecting.url, "token")
    assert (elsewhere.requests, client.locations.team.exists()) == ([], False)


def test_a_damaged_membership_is_a_notice_until_the_team_is_left(scratch):
    scratch.configure("")
    (scratch.data / "team.json").write_text("{")
    with History(scratch).opened() as client:
        assert "team.json cannot be read" in client.memory.search("x")["notice"]
        client.memory.team_leave()
        assert "team.json" not in client.memory.search("x")["notice"]


def test_a_members_token_in_a_transcript_is_masked():
    assert "aggt_" not in Masker().mask(f"It printed\naggt_{'aB3-_x9' * 6}Q\n")


def test_the_compose_file_publishes_the_server_on_loopback_and_the_engine_nowhere():
    services = yaml.safe_load((REPOSITORY / "deploy" / "compose.yaml").read_text())["services"]
    assert {name: one.get("ports") for name, one in services.items()} == {
        "opensearch": None,
        "server": ["127.0.0.1:8700:8700"],
    }
