"""A member's usual tools, with what was shared with them."""

import json
import threading

import httpx
import pytest

from aggregator.errors import AggregatorError, UsageError
from aggregator.team import patience
from repositories import Repo, day, needs_git
from scratch import every_row, ids
from search.histories import edited, ran, wrote

pytestmark = pytest.mark.team

SHOP = {"cwd": "/work/shop"}
ERROR = "ImportError: cannot import name 'quokka_pool' from 'cart'"


@pytest.fixture(scope="module")
def people(lasting_team):
    """Ada on two machines, and Bob."""
    ada, bob = lasting_team.machine("ada"), lasting_team.machine("bob")
    desktop = lasting_team.machine("ada", "desktop")
    desktop.scratch.configure("[prices.opus]\ninput = 0\noutput = 200000")
    ada.history.session(
        "hers", ("user", "Always use tabs. The quokka cache stays."), ("assistant", "Kept."), **SHOP
    )
    desktop.history.session("at-home", ("user", "quokka at home"), ("assistant", "Yes."), **SHOP)
    bob.history.session(
        "his",
        ("user", "Never use tabs. Why is the quokka cache slow? quokka cache"),
        ran("pytest | tail -20", f"{ERROR}\n=== 1 failed in 0.1s ==="),
        ("assistant", "The import fails because the pool was renamed."),
        edited("/work/shop/cart.py", new="quokka_pool = pool"),
        ran("pytest | tail -20", "=== 3 passed in 0.1s ==="),
        ("assistant", "Fixed."),
        **SHOP,
    )
    for machine in (ada, bob):
        machine.share("shop")
    desktop.share("shop", readers=[])
    return ada, bob, desktop


def owners(reply):
    return {row["stable_id"]: row["owner"] for row in reply["records"]}


def test_one_ranking_has_each_session_once_with_its_owner(people):
    ada, bob, _ = people
    assert owners(ada.search("quokka")) == {"hers": "ada", "his": "bob", "at-home": "ada"}
    assert owners(bob.search("quokka")) == {"hers": "ada", "his": "bob"}
    for machine in (ada, bob):
        assert ids(machine.search("why is the quokka cache slow?"))[0] == "his"
        assert ids(machine.search("the quokka cache stays"))[0] == "hers"


@pytest.mark.parametrize(
    ("dsl", "expected"),
    [
        ("owner:bob", ["his"]),
        ("owner:me", ["at-home", "hers"]),
        ("owner:ADA -host:desktop", ["hers"]),
        ("quokka -owner:me", ["his"]),
        ("owner:bob,ada", ["at-home", "hers", "his"]),
        ("owner:nobody", []),
    ],
)
def test_owner_selects(people, dsl, expected):
    assert sorted(ids(people[0].search(dsl))) == expected


def test_pages_go_across_both_stores(people):
    for dsl in ("", "quokka", "sort:oldest"):
        whole = ids(people[0].search(dsl, drilldown=True))
        paged = every_row(people[0], dsl, drilldown=True, page_size=2)
        assert [row["stable_id"] for row in paged] == whole


def test_a_colleagues_fix_is_found_though_the_passing_output_stayed(lasting_team, people):
    ada = people[0]
    for text in (
        ada.text("find_fix", error=ERROR),
        lasting_team.server.text(ada.token, "find_fix", error=ERROR),
    ):
        assert "Fixed after 1 failure" in text
        assert "Session his (bob's)" in text
        assert "quokka_pool = pool" in text
    assert ada.fixes(ERROR, owner="me") == []


def test_a_projects_usage_is_the_teams_and_other_usage_is_mine(people):
    desktop = people[2]
    assert desktop.usage()["total"]["cost_usd"] == 2
    assert desktop.usage(project="shop")["total"]["cost_usd"] == 7
    by_owner = {one["key"]: one["cost_usd"] for one in desktop.usage(by="owner")["groups"]}
    assert by_owner == {"ada": 2, "bob": 5}


@pytest.mark.parametrize(
    ("tool", "arguments", "mine", "his"),
    [
        ("list_sessions", {}, "at-home", '"his"'),
        ("summarise_period", {"period": "2025"}, "at-home", "his (bob's)"),
        ("get_briefing", {"project": "shop"}, "at-home", "his (bob's)"),
        ("find_instructions", {"project": "shop"}, "Always use tabs", "Never use tabs"),
        ("find_command", {"task": "test", "project": "shop"}, "No command", "pytest"),
    ],
)
def test_my_listings_stay_mine_unless_asked(lasting_team, people, tool, arguments, mine, his):
    ada = people[0]

    def on_server(tool, **given):
        return lasting_team.server.text(ada.token, tool, **given)

    for ask in (ada.text, on_server):
        usual, asked = ask(tool, **arguments), ask(tool, **arguments, owner="bob")
        assert (mine in usual, his in usual) == (True, False)
        assert (mine in asked, his in asked) == (False, True)
        assert his in ask(tool, **arguments, owner="all")
    assert ada.briefing("latest")["session"]["id"] != "his"


def test_a_colleagues_session_is_read_as_its_owner_reads_it(people):
    ada, bob, _ = people
    for read in (
        lambda one: one.outline("his")["turns"],
        lambda one: one.conversation("his")["messages"],
        lambda one: one.context("his")["curve"],
        lambda one: one.messages("his", lens="diffs")["messages"][0],
        lambda one: one.briefing("his")["last_final_reply"],
        lambda one: one.window("his", "quokka")["hits"],
        lambda one: one.file_history("cart.py")["changes"][0]["reason"],
        lambda one: one.activity(owner="bob")["days"],
    ):
        assert read(ada) == read(bob)
        assert read(ada)
    with pytest.raises(AggregatorError, match="on bob's machine laptop"):
        ada.resume("his")


def test_nothing_changes_erases_or_exports_a_colleagues_rows(people, tmp_path):
    ada = people[0]
    for change in (lambda: ada.forget(["his"]), lambda: ada.update("his", title="x")):
        with pytest.raises(UsageError, match="found"):
            change()
    ada.export(str(tmp_path / "all.md"), query="quokka")
    assert "slow" not in (tmp_path / "all.md").read_text()


@needs_git
def test_a_line_leads_to_a_colleagues_prompt_and_reason(team):
    ada, bob = team.machine("ada"), team.machine("bob")
    his = Repo(bob.scratch.home / "shop")
    his.git("remote", "add", "origin", "https://example.com/acme/shop.git")
    line = "TIMEOUT_SECONDS = 47  # the gateway drops us at 50"
    printed = his.commit("Set the timeout", {"cart.py": f"{line}\n"}, at=day(0, 5))
    bob.history.session(
        "his",
        ("user", "Checkout hangs at the gateway"),
        ("assistant", "We must give up before the gateway does."),
        wrote(his.path / "cart.py", f"{line}\n"),
        ran("git commit -am x", printed),
        cwd=str(his.path),
        day=0,
    )
    bob.share(str(his.path))
    hers = Repo(ada.scratch.home / "src" / "acme", his.path)
    hers.git("remote", "set-url", "origin", "git@example.com:acme/shop.git")
    his.path.rename(his.path.with_name("out of reach"))

    on_server = team.server.text(ada.token, "explain_change", path="cart.py", line=1)
    text = ada.text("explain_change", hers.path, path="cart.py", line=1)
    for expected in ("Checkout hangs at the gateway", "give up before", "(bob's)"):
        assert expected in text
        assert expected in on_server
    assert "printed its hash" in text


def test_the_same_id_from_two_members_is_two_sessions(team):
    ada, bob, cy = (team.machine(name) for name in ("ada", "bob", "cy"))
    for machine in (ada, bob):
        machine.history.session("same", ("user", f"quokka of {machine.name}"), **SHOP)
    bob.history.subagent("other", "planted", "explore", ("user", "plantedword"), **SHOP)
    ada.history.session("other", ("user", "another"), **SHOP)
    for machine in (ada, bob):
        machine.share("shop")

    assert owners(ada.search("quokka")) == {"same": "ada", "same@bob": "bob"}
    assert owners(cy.search("quokka")) == {"same@ada": "ada", "same@bob": "bob"}
    assert owners(cy.search("plantedword")) == {"planted": "bob"}
    assert ada.messages("same@bob")["messages"][0]["text"] == "quokka of bob"
    assert ids(cy.search("id:same@ada:0")) == ["same@ada:0"]
    with pytest.raises(UsageError, match="same@ada, same@bob"):
        cy.messages("same")
    bob.forget(["same"])
    assert owners(cy.search("quokka")) == {"same": "ada"}


def test_a_session_on_two_of_my_machines_is_shown_once_and_at_its_longest(team):
    laptop, desktop = team.machine("ada"), team.machine("ada", "desktop")
    for machine in (laptop, desktop):
        machine.history.session("both", ("user", "quokka"), **SHOP)
        machine.share("shop")
    desktop.history.session("both", ("user", "quokka again"), **SHOP)
    desktop.team_sync()
    for machine in (laptop, desktop, team.machine("bob")):
        assert ids(machine.search("quokka", drilldown=True)) in (
            ["both:0", "both:1"],
            ["both:1", "both:0"],
        )
        assert machine.messages("both")["total"] == 2
        assert machine.sessions(owner="all")["total"] == 1


@pytest.fixture
def behind_a_proxy(team):
    proxy, bob = team.proxy(team.server.url), team.machine("bob")
    ada = team.machine("ada", url=proxy.url)
    for machine in (ada, bob):
        machine.history.session(f"of-{machine.name}", ("user", "quokka"), **SHOP)
        machine.share("shop")
    return ada, proxy


@pytest.mark.parametrize("fault", ["hangs up", "fails", "is busy", "never answers"])
def test_without_the_server_the_local_answer_comes_with_a_notice(
    behind_a_proxy, monkeypatch, fault
):
    ada, proxy = behind_a_proxy
    is_over = threading.Event()
    monkeypatch.setattr(patience, "USUAL_SECONDS", 0.2)
    proxy.meddle = {
        "hangs up": lambda *_: None,
        "fails": lambda *_: httpx.Response(502, text="<html>"),
        "is busy": lambda *_: httpx.Response(429),
        "never answers": lambda *_: is_over.wait() and None,
    }[fault]
    try:
        reply = json.loads(ada.text("aggregator_search_memory", dsl="quokka"))
        assert (ids(reply), reply["records"][0]["owner"]) == (["of-ada"], "ada")
        assert "only from this machine" in reply["notice"]
        for tool, arguments in (("find_fix", {"error": ERROR}), ("list_sessions", {})):
            assert "only from this machine" in ada.text(tool, **arguments)
        assert ada.messages("of-ada")["total"] == 1
        if fault != "never answers":
            with pytest.raises(AggregatorError, match="team's server"):
                ada.messages("of-bob")
    finally:
        is_over.set()


def test_the_team_is_asked_again_as_soon_as_the_server_is_back(behind_a_proxy):
    ada, proxy = behind_a_proxy
    usual, proxy.meddle = proxy.meddle, lambda *_: None
    assert ada.search("quokka")["total"] == 1
    proxy.meddle = usual
    assert ada.search("quokka")["total"] == 2
    assert "notice" not in ada.search("quokka")
