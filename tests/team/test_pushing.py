"""Pushing through kills, outages and replays, and erasing what was pushed."""

import os
import signal
from itertools import count
from random import Random

import httpx
import pytest

from aggregator.errors import AggregatorError
from aggregator.team import changes, link
from few_adapters import serve_few_adapters
from scratch import eventually, ids
from search.histories import History, ran
from team import nodes

pytestmark = pytest.mark.team

SHOP = {"cwd": "/work/shop"}


def write_lines(history, sessions=6, lines=40):
    for number in range(sessions):
        history.session(f"s{number}", *[("user", f"line {at}") for at in range(lines)], **SHOP)
    return sessions * lines


def total(team, dsl=""):
    return team.server.search(team.token("bob"), dsl, drilldown=True)["total"]


def is_push(request):
    return request.path.endswith("/pushes")


@pytest.fixture
def in_small_pushes(monkeypatch):
    monkeypatch.setattr(changes, "ROWS_IN_A_PUSH", 25)


@pytest.mark.parametrize("seed", range(2))
def test_lost_refused_and_repeated_pushes_lose_and_double_nothing(team, in_small_pushes, seed):
    proxy, chance = team.proxy(team.server.url), Random(seed)

    def meddle(request, pass_on):
        fault = chance.choice(["lost", "unanswered", "busy", "twice", "", "", "", ""])
        if not (is_push(request) and fault):
            return pass_on(request)
        if fault in ("lost", "busy"):
            return None if fault == "lost" else httpx.Response(429)
        response = pass_on(request)
        return None if fault == "unanswered" else pass_on(request) and response

    proxy.meddle = meddle
    ada = team.machine("ada", url=proxy.url)
    lines = write_lines(ada.history)
    ada.share("shop")
    assert total(team) == lines
    assert sum(map(is_push, proxy.passed)) > lines / 25


def test_a_busy_cluster_makes_the_member_wait_and_push_again(team):
    cluster, refusals = team.proxy(*team.urls), count()

    def meddle(request, pass_on):
        if "_bulk" not in request.path or next(refusals) >= 2:
            return pass_on(request)
        refused = {"index": {"error": {"type": "rejected_execution_exception"}}}
        return httpx.Response(200, json={"errors": True, "items": [refused]})

    cluster.meddle = meddle
    server = team.serve(urls=[cluster.url])
    ada = team.machine("ada", url=server.url)
    lines = write_lines(ada.history)
    ada.share("shop")
    assert total(team) == lines
    assert server.metric('aggregator_requests_total{route="push",status="429"}') == 2


def test_a_sync_gives_up_on_a_server_that_stays_busy(team, monkeypatch):
    monkeypatch.setattr(link, "BUSY_SECONDS", 1)
    proxy = team.proxy(team.server.url)
    ada = team.machine("ada", url=proxy.url)
    write_lines(ada.history)
    proxy.meddle = lambda one, pass_on: httpx.Response(429) if is_push(one) else pass_on(one)
    with pytest.raises(AggregatorError, match="429"):
        ada.share("shop")


def test_a_service_that_is_killed_in_mid_push_goes_on_unasked(team):
    proxy, ada = team.proxy(team.server.url), team.scratch()
    serve_few_adapters(ada)
    lines, pushes = write_lines(History(ada), lines=600), count(1)
    ada.run("ingest")
    ada.run("team", "join", proxy.url, input=team.token("ada"))
    service = ada.json("service", "status")["pid"]

    def meddle(request, pass_on):
        if is_push(request) and next(pushes) == 2:
            os.kill(service, signal.SIGKILL)
        return pass_on(request)

    proxy.meddle = meddle
    ada.run("team", "share", "shop", "--yes")
    eventually(lambda: ada.json("service", "status")["pid"] != service)
    ada.run("status")
    eventually(lambda: total(team) == lines)
    assert sum(map(is_push, proxy.passed)) < 7, "it began again"


def test_a_call_that_gets_its_outcome_later_is_replaced_and_not_added(team):
    ada = team.machine("ada")
    ada.history.session("one", ("user", "go"), ("Bash", {"command": "make"}), **SHOP)
    ada.share("shop")
    ada.history._lines["one"].pop()
    ada.history._numbers = count(2)
    ada.history.session("one", ran("make", "no", failed=True), **SHOP)
    ada.team_sync()
    assert (total(team), total(team, "is:error")) == (3, 2)


@pytest.fixture
def recorded(team):
    """Ada, who has shared two sessions, and all that went to her server and from it."""
    cluster = team.proxy(*team.urls)
    server = team.proxy(team.serve(urls=[cluster.url]).url)
    ada = team.machine("ada", url=server.url)
    ada.history.session("one", ("user", "xqzkeptword"), ("user", "zqxlineword"), **SHOP)
    ada.history.session("two", ("user", "jqzsessionword"), title="kqjtitleword", **SHOP)
    ada.history.session("three", ("user", "wqjprojectword"), cwd="/work/blog")
    ada.history.session("four", ("user", "a host vqzruleword"), **SHOP)
    note = ada.add_note("yqznoteword")["id"]
    for what in ("shop", "blog", note):
        ada.share(what)
    return ada, note, server, cluster


GONE = "zqxlineword jqzsessionword kqjtitleword wqjprojectword vqzruleword yqznoteword".split()


def found(team):
    return [word for word in GONE if team.server.search(team.token("bob"), f'"{word}"')["total"]]


def remove_in_every_way(team, ada, note):
    assert found(team) == GONE
    ada.forget(["one:1", "two", note])
    assert found(team) == GONE[3:5]
    ada.team_unshare("blog")
    assert found(team) == GONE[4:5]
    ada.scratch.configure("redact = 'vqzr\\w+'")
    ada.purge()
    assert found(team) == []


def test_removed_text_is_hidden_at_once_and_leaves_the_files_and_no_replay_brings_it_back(
    team, recorded
):
    ada, note, server, cluster = recorded
    with team.cluster.asking() as client:
        client.indices.put_settings(index=f"{team.prefix}-*", body={"gc_deletes": 0})
        client.indices.flush(index=f"{team.prefix}-*")
        uuids = [one["uuid"] for one in client.cat.indices(index=f"{team.prefix}-*", format="json")]

    def in_files():
        held = b""
        for uuid in uuids:
            for file in (nodes.shared().folder / "data").glob(f"**/{uuid}/**/*"):
                try:
                    held += file.read_bytes()
                except OSError:  # a folder, or a file that has just gone
                    continue
        return [word for word in ("xqzkeptword", *GONE) if word[:5].encode() in held]

    assert in_files() == ["xqzkeptword", *GONE]
    pushes = list(filter(is_push, server.passed))
    bulks = [request for request in cluster.passed if "_bulk" in request.path]
    remove_in_every_way(team, ada, note)
    eventually(lambda: in_files() == ["xqzkeptword"], patience=300)  # the time that is promised

    assert {server.pass_on(request).status_code for request in pushes} == {409, 410}
    assert {cluster.pass_on(request).status_code for request in bulks} == {200}
    team.cluster.refresh("rows", "sessions")
    assert (found(team), total(team)) == ([], 2)
    assert in_files() == ["xqzkeptword"]


def test_what_is_removed_during_an_outage_says_so_and_goes_afterwards(team, recorded):
    ada, _, server, _ = recorded
    usual, server.meddle = server.meddle, lambda *_: None
    for remove in (lambda: ada.forget(["two"]), lambda: ada.team_unshare("blog")):
        with pytest.raises(AggregatorError, match="server still has it"):
            remove()
    with pytest.raises(AggregatorError, match="--keep"):
        ada.team_leave()
    assert found(team) == GONE
    server.meddle = usual
    eventually(lambda: found(team) == [GONE[0], *GONE[4:]], patience=60)


def test_members_bring_a_restored_snapshot_up_to_date(team):
    ada = team.machine("ada")
    ada.history.session("old", ("user", "zqxlineword"), **SHOP)
    ada.share("shop")
    indices, place = f"{team.prefix}-*", {"repository": team.prefix, "snapshot": "first"}
    with team.cluster.asking() as client:
        repository = {"type": "fs", "settings": {"location": team.prefix}}
        client.snapshot.create_repository(repository=team.prefix, body=repository)
        client.snapshot.create(**place, body={"indices": indices}, wait_for_completion=True)
    ada.forget(["old"])
    ada.history.session("new", ("user", "newword"), **SHOP)
    ada.history.session("later", ("user", "blogword"), cwd="/work/blog")
    ada.share("blog")

    with team.cluster.asking() as client:
        client.indices.delete(index=indices)
        client.snapshot.restore(**place, body={"indices": indices}, wait_for_completion=True)
    ada.team_sync(again=True)
    assert sorted(ids(team.server.search(team.token("bob"), ""))) == ["later", "new"]
