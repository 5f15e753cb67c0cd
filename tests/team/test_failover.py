"""Three nodes with a replica, two servers, and a load balancer in front."""

import threading
from itertools import count

import pytest

from scratch import eventually
from team import nodes
from team.teams import Team
from team.test_pushing import is_push, write_lines

pytestmark = pytest.mark.team


@pytest.fixture
def three_nodes():
    nodes.shared()  # which skips the test without OpenSearch
    with nodes.running(3) as cluster:
        yield cluster


def wait_until_settled(team):
    with team.cluster.asking() as client:
        health = client.cluster.health(wait_for_status="green", wait_for_no_relocating_shards=True)
    assert not health["timed_out"]


def test_a_node_and_a_server_die_in_mid_push(three_nodes, tmp_path):
    urls, victim = [node.url for node in three_nodes], three_nodes[0]
    with (
        Team(tmp_path / "safe", urls, "--shards", 3) as team,
        Team(tmp_path / "unsafe", urls[1:], "--shards", 3) as unsafe,
    ):
        without_replicas(unsafe, victim)
        second = team.serve()
        balancer, pushes = team.proxy(team.server.url, second.url), count(1)
        ada, bob = team.machine("ada", url=balancer.url), team.token("bob")
        ada.history.session("earlier", ("user", "quokka"), cwd="/work/blog")
        ada.share("blog")
        wait_until_settled(team)
        killed, totals = threading.Event(), []

        def kill():
            victim.kill()
            team.server.process.kill()
            killed.set()

        def meddle(request, pass_on):
            if is_push(request) and next(pushes) == 3:
                threading.Timer(0.1, kill).start()  # while this push is being stored
            elif killed.is_set():
                totals.append(second.search(bob, "quokka").get("total"))
            return pass_on(request)

        balancer.meddle = meddle
        lines = write_lines(ada.history, sessions=8, lines=1_000)
        ada.share("shop")

        assert killed.is_set()
        assert len(totals) > 3
        assert set(totals) == {1}
        cards = second.search(bob, "project:shop")["records"]
        assert [card["matching_observations"] for card in cards] == [lines // 8] * 8

        reply = unsafe.server.search(unsafe.token("bob"), "line", drilldown=True)
        assert "A shard of the team's cluster failed" in reply["notice"]
        assert 0 < reply["total"] < 240
        assert (
            "A shard"
            in unsafe.reader.text("get_usage", owner="all") + unsafe.reader.search("line")["notice"]
        )


def without_replicas(team, victim):
    """One shard of its rows is on the victim alone."""
    ada, team.reader = team.machine("ada"), team.machine("bob")
    write_lines(ada.history)
    ada.share("shop")
    alone = {"auto_expand_replicas": False, "number_of_replicas": 0}
    with team.cluster.asking() as client:
        spread = alone | {"routing.allocation.total_shards_per_node": 1}
        client.indices.put_settings(index=team.cluster.alias("rows"), body=spread)

        def nodes_with_rows():
            shards = client.cat.shards(index=team.cluster.alias("rows"), format="json")
            return {one["node"] for one in shards if one["state"] == "STARTED"}

        eventually(lambda: len(nodes_with_rows()) == 3, patience=120)
        assert victim.name in nodes_with_rows()
