"""The server as its users meet it: tokens, limits, MCP, the web page, health and metrics."""

import asyncio
import json
import os
import shutil
import subprocess

import httpx
import msgspec
import psutil
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from playwright.sync_api import expect, sync_playwright

from aggregator.errors import AggregatorError
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.remote.pushing import Placed, Push
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.team.api import MAX_REQUEST_BYTES
from model_server import serving
from real_agents import program
from scratch import ids
from search.histories import ran
from tools.test_real_agents import TOOL, claude_results, claude_script, reply_in, run_agent

pytestmark = pytest.mark.team

SHOP = {"cwd": "/work/shop"}


@pytest.fixture(scope="module")
def filled(lasting_team):
    ada = lasting_team.machine("ada")
    for number in range(40):
        events = [("user", f"Keep the quokka cache {number} for an hour, as open_pool() does")]
        events += [ran("make test", "error: no such wombat", failed=True), ("assistant", "Kept.")]
        ada.history.session(f"s{number:02}", *events, **SHOP)
    ada.share("shop")
    return lasting_team, lasting_team.token("bob")


def test_the_sdks_client_needs_only_an_address_and_a_token(filled):
    team, token = filled

    async def ask():
        async with (
            create_mcp_http_client({"Authorization": f"Bearer {token}"}) as http,
            Client(streamable_http_client(f"{team.server.url}/mcp", http_client=http)) as client,
        ):
            tools = (await client.list_tools()).tools
            return tools, await client.call_tool("aggregator_search_memory", {"dsl": "quokka"})

    tools, result = asyncio.run(ask())
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert json.loads(result.content[0].text)["total"] == 40
    assert json.loads(team.server.text(token, "aggregator_capabilities"))["owners"] == [
        "bob",
        "ada",
    ]
    assert "no such tool" in team.server.text(token, "add_conversation", content="x")
    assert "does not know which project" in team.server.text(token, "get_briefing")


def test_real_claude_code_searches_the_server(filled, scratch):
    team, token = filled
    headers = {"Authorization": f"Bearer {token}"}
    server = {"type": "http", "url": f"{team.server.url}/mcp", "headers": headers}
    servers = json.dumps({"mcpServers": {"aggregator": server}})
    command = [program("claude"), "--mcp-config", servers, "--strict-mcp-config"]
    options = ["--permission-mode=default", f"--allowedTools={TOOL}", "--print"]
    with serving(claude_script) as model:
        run_agent(scratch, model, [*command, *options])
    reply = reply_in(*claude_results(model.requests[-1]))
    assert (reply["total"], reply["records"][0]["owner"]) == (40, "ada")


@pytest.mark.parametrize(
    "options", [{}, {"drilldown": True}, {"fields": "full"}, {"page_size": 35}], ids=str
)
def test_a_search_and_its_next_page_take_at_most_six_round_trips(filled, options):
    team, token = filled
    cluster = team.proxy(*team.urls)
    server = team.serve(urls=[cluster.url])
    server.search(token, "warm")
    for dsl in (
        "",
        "quokka",
        "quokak cache",
        "why do we keep the quokka cache for an hour?",
        "why do we keep the quokak cache in a zebra?",
        "keep the quokka cache for a day project:shop",
        "open_pool()",
        "quok* is:error scope:session",
        "error: no such wombat",
        'cmd:"make test" sort:oldest',
        "session:s07 type:user",
        "id:s07:0",
    ):
        page = None
        for _ in range(2):
            cluster.passed.clear()
            page = server.search(token, dsl, page_token=page, **options).get("next_page_token")
            asked = [one for one in cluster.passed if b'"erasure"' not in one.body]
            assert 0 < len(asked) <= 6, dsl


def test_a_page_token_works_on_every_server_but_for_no_other_member(filled):
    team, token = filled
    servers, seen, page = [team.server, team.serve()], [], None
    for turn in range(4):
        reply = servers[turn % 2].search(token, "quokka", page_size=10, page_token=page)
        seen += ids(reply)
        if page := reply.get("next_page_token"):
            assert not team.server.search(team.token("cy"), "quokka", page_token=page)["ok"]
    assert (len(set(seen)), page) == (40, None)


def test_a_token_is_stored_hashed_and_revoked_at_once_everywhere(team):
    servers, ada = [team.server, team.serve()], team.machine("ada")
    ada.history.session("one", ("user", "quokka"), **SHOP)
    ada.share("shop")
    stored = json.dumps(team.cluster.search("directory", {"size": 100}))
    assert "ada" in stored
    assert ada.token[5:] not in stored
    asks = [
        lambda one: one.mcp(
            ada.token, "tools/call", name="aggregator_search_memory", arguments={"dsl": ""}
        ),
        lambda one: one.mcp(ada.token, "tools/list"),
        lambda one: one.request(ada.token, "GET", "/?q=quokka"),
        lambda one: one.request(ada.token, "GET", "/api/v1/account"),
    ]
    for ask in asks:
        assert [ask(one).status_code for one in servers] == [200, 200]
        assert team.command("member", "remove", "ada").returncode == 0
        assert [ask(one).status_code for one in servers] == [401, 401]
        assert "revoked" in ada.search("quokka")["notice"]
        ada.token = team.command("member", "add", "ada").stdout.strip()
        assert ada.team_join(team.server.url, ada.token)["shares"][0]["is_up_to_date"]
    assert team.command("member", "remove", "ada", "--erase").returncode == 0
    assert team.server.search(team.token("bob"), "")["total"] == 0
    assert "Choose another name" in team.command("member", "add", "ada").stderr
    with pytest.raises(AggregatorError, match="team's lead"):
        ada.team_leave()


def test_nobody_writes_into_or_erases_anothers_share(team):
    ada, bob = team.machine("ada"), team.machine("bob")
    for machine in (ada, bob):
        machine.history.session(machine.name, ("user", f"by {machine.name}"), **SHOP)
        machine.share("shop")
    hers, his = (one.engine.team.link.membership.choices[0].number for one in (ada, bob))
    share = msgspec.to_builtins(bob.engine.team.link.connection.account().shares[0].sharing)
    progress = bob.engine.team.link.connection.holdings(his).progress
    session, row = hers * LOCAL_IDS + 1, hers * LOCAL_IDS + 2
    forged = ObservationRow(row, 1, session, "ada", 0, "user", 2**80, "forged", 0, 0, 6)
    push = Push(progress.version + 1, 0, 9, "", "", sessions=[SessionRow(session, "codex", "ada")])
    push.observations.append(Placed(forged, 0, 0))

    def send(method, number, ending="", body=None):
        path = f"/api/v1/shares/{number}{ending}"
        return team.server.request(bob.token, method, path, json=body).status_code

    body = msgspec.to_builtins(push)
    refused = [send("GET", hers), send("PUT", hers, body=share), send("DELETE", hers)]
    assert [*refused, send("POST", hers, "/pushes", body)] == [400] * 4
    assert send("POST", his, "/pushes", body | {"erase": [session]}) == 400
    assert send("POST", his, "/pushes", body) == 200
    team.cluster.refresh("rows", "sessions")
    rows = team.server.search(team.token("cy"), "owner:ada", drilldown=True)["records"]
    assert ["by ada" in row["content"] for row in rows] == [True]


def test_limits_are_refused_with_their_figures(team):
    server, token = team.serve("--rate", 0.5), team.token("ada")
    whole = b" " * (MAX_REQUEST_BYTES + 1)
    for content in (whole, iter([whole])):
        refused = server.request(token, "POST", "/api/v1/read", content=content)
        assert (refused.status_code, "16 MB" in refused.json()["reason"]) == (413, True)
    assert server.request(token, "POST", "/api/v1/read", content=b"[" * 10**5).status_code == 400

    for caller in (token, "wrong"):
        replies = (server.request(caller, "GET", "/api/v1/account") for _ in range(50))
        refused = next(one for one in replies if one.status_code == 429)
        assert "0.5 requests a second" in refused.json()["reason"]
        assert int(refused.headers["Retry-After"]) >= 1


def test_it_listens_on_loopback_and_says_how_it_is(team):
    cluster = team.proxy(*team.urls)
    server, token = team.serve(urls=[cluster.url]), team.token("ada")
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
    assert server.http.get("/health").json()["ok"]
    assert server.http.post("/mcp").status_code == 401
    assert "Nothing has been shared" in server.search(token, "quokka")["notice"]
    assert server.metric('aggregator_requests_total{route="mcp",status="200"}') == 1
    assert "ada" not in server.http.get("/metrics").text
    assert [file.name for file in server.log.parent.iterdir()] in (
        ["config.toml", "output"],
        ["output", "config.toml"],
    )

    cluster.meddle = lambda *_: None
    assert server.http.get("/health").status_code == 503
    assert server.mcp(token, "tools/list").status_code == 503


def test_a_cluster_gets_its_credentials_and_a_wrong_one_is_explained(team):
    cluster = team.proxy(*team.urls)
    options = ["team", "member", "list", "--opensearch", cluster.url, "--index-prefix", team.prefix]
    settings = {"AGGREGATOR_OPENSEARCH_USER": "admin", "AGGREGATOR_OPENSEARCH_PASSWORD": "pw"}
    scratch = team.scratch()
    assert scratch.run(*options, **settings).returncode == 0
    assert httpx.Headers(cluster.passed[0].headers)["Authorization"] == "Basic YWRtaW46cHc="
    cluster.meddle = lambda *_: httpx.Response(401)
    assert "refuses these credentials" in scratch.run(*options, **settings).stderr
    cluster.meddle = lambda *_: None
    assert "does not answer" in scratch.run(*options).stderr


def test_indices_of_another_version_are_refused(team):
    with team.cluster.asking() as client:
        client.indices.delete(index=f"{team.prefix}-rows-1")
        client.indices.create(
            index=f"{team.prefix}-rows-2", body={"aliases": {f"{team.prefix}-rows": {}}}
        )
    assert "same version" in team.command("member", "list").stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_served_and_checked_on_both_sides(team, tmp_path):
    pem, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 2 -addext".split()
    names = ["subjectAltName=IP:127.0.0.1", "-out", pem, "-keyout", key]
    subprocess.run([*request, *names], check=True, capture_output=True)
    server, ada = team.serve("--tls-certificate", pem, "--tls-key", key), team.machine("ada")
    with pytest.raises(AggregatorError, match="not trusted"):
        ada.team_join(server.url, ada.token)
    assert ada.team_join(server.url, ada.token, ca_file=str(pem))["url"].startswith("https://")

    cluster = team.proxy(*team.urls, tls=(pem, key))
    options = ["team", "member", "list", "--opensearch", cluster.url, "--index-prefix", team.prefix]
    assert "--opensearch-ca" in team.scratch().run(*options).stderr
    assert team.scratch().run(*options, "--opensearch-ca", pem).stdout == "ada\n"


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")
def test_the_web_page_asks_for_the_token_once_and_shows_owners(filled, tmp_path):
    team, token = filled
    with sync_playwright() as playwright:
        environment = {"HOME": str(tmp_path), "PATH": os.defpath}
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), env=environment
        )
        tab = browser.new_page(base_url=team.server.url)
        tab.goto("/")
        for given in ("wrong", token):
            tab.get_by_label("Token").fill(given)
            tab.get_by_role("button", name="Sign in").click()
        tab.get_by_role("combobox").fill("quokka")
        expect(tab.locator(".result .passage mark").first).to_have_text("quokka")
        expect(tab.locator(".result .badge").first).to_have_text("ada")
        tab.locator(".result h2 a").first.click()
        expect(tab.get_by_text("reopened on its owner's machine")).to_be_visible()
        for path in ("/files", "/overview", "/health"):
            assert tab.goto(path).status == 200
            expect(tab.locator("h1")).to_have_count(1)
        assert token not in tab.url + tab.content()
        assert tab.request.get("/api/v1/account").status == 401, "the cookie is for pages alone"
