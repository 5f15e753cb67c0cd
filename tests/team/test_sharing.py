"""Sharing is chosen: what leaves a machine, and to whom."""

import json

import pytest

from aggregator.errors import AggregatorError, UsageError
from few_adapters import serve_few_adapters
from repositories import Repo, needs_git
from scratch import eventually, ids
from search.histories import History, edited, ran

pytestmark = pytest.mark.team

SHOP = {"cwd": "/work/shop"}
SECRET = "ghp_" + "a1B2c3D4e5" * 4
WORK = [
    ("user", f"promptword with {SECRET}"),
    ("thinking", "thinkingword"),
    ("Read", {"file_path": "/work/shop/readpath.py"}, "fileword"),
    ("mcp__mail__send", {"body": "argumentword"}, "answerword"),
    edited("/work/shop/cart.py", new="editword"),
    ran("make commandword", "outputword"),
    ran("make check", "failureword", failed=True),
    ran("pytest | tail", "pipedword\n=== 1 failed in 0.1s ==="),
    ran("git commit -m x", "hookword\n[main 1a2b3c4] subjectword\n 1 file changed"),
    ("mcp__aggregator__aggregator_search_memory", {"dsl": "queryword"}, "recalledword"),
    ("assistant", "replyword"),
]
USUAL = set("promptword readpath editword commandword failureword pipedword subjectword".split())
USUAL |= {"replyword"}
OUTPUT = set("fileword argumentword answerword outputword hookword".split())
EVERY = USUAL | OUTPUT | {"thinkingword", "recalledword", "queryword", "otherword", SECRET}


def sent(proxy, words=EVERY):
    pushed = b"".join(one.body for one in proxy.passed if not one.path.endswith("/read"))
    return {word for word in words if word.encode() in pushed}


@pytest.fixture
def watched(team):
    """Ada's machine, and a proxy that sees all that leaves it."""
    proxy = team.proxy(team.server.url)
    ada = team.machine("ada", url=proxy.url)
    ada.history.session("work", *WORK, **SHOP)
    ada.history.session("other", ("user", "otherword"), cwd="/work/blog")
    return ada, proxy


@pytest.mark.parametrize(
    ("extras", "more"), [([], set()), (["thinking"], {"thinkingword"}), (["tool-output"], OUTPUT)]
)
def test_only_what_was_asked_for_leaves(team, watched, extras, more):
    ada, proxy = watched
    ada.team_sync()
    assert sent(proxy) == set()
    ada.share("shop", extras=extras)
    assert sent(proxy) == USUAL | more
    bob = team.token("bob")
    assert {word for word in EVERY if team.server.search(bob, f'"{word}"')["total"]} == USUAL | more


def test_a_row_that_stays_keeps_its_place(team, watched):
    ada, _ = watched
    ada.share("shop")
    shared, own = (one.messages("work", limit=99)["messages"] for one in (team.machine("bob"), ada))
    assert [(one["idx"], one["type"]) for one in shared] == [(o["idx"], o["type"]) for o in own]
    assert shared[1]["text"] == "[not shared]"


def test_sharing_less_takes_back_what_had_left(team, watched):
    ada, _ = watched
    bob, cy = team.token("bob"), team.token("cy")
    ada.share("shop", extras=["thinking"])
    ada.team_share("shop", readers=["Bob"])
    assert team.server.search(bob, "thinkingword")["total"] == 0
    assert team.server.search(cy, "promptword")["total"] == 0
    ada.team_sync()
    assert ids(team.server.search(bob, "promptword")) == ["work"]
    with pytest.raises(UsageError, match=r"no member named dee.*ada, bob, cy"):
        ada.team_share("shop", readers=["dee"])


def test_a_private_project_goes_only_to_its_owner_and_only_inside_it_to_an_agent(team):
    scratch = team.scratch()
    scratch.configure("private = ['/work/diary']")
    ada = team.machine("ada", scratch=scratch)
    ada.history.session("secret", ("user", "diaryword"), cwd="/work/diary")
    peeking = ran("cat /work/diary/plans", "plansword", failed=True)
    ada.history.session("work", ("user", "shopword"), peeking, **SHOP)
    with pytest.raises(UsageError, match="is private"):
        ada.share("diary")
    ada.share("diary", readers=[])
    ada.share("shop", extras=["tool-output"])

    bob, desktop = team.machine("bob"), team.machine("ada", "desktop")
    assert ids(bob.search("shopword OR diaryword OR plansword OR plans")) == ["work"]
    assert bob.search("plansword OR plans")["total"] == 0
    assert ids(desktop.search("diaryword")) == ["secret"]
    ask = {"dsl": "diaryword"}
    assert "secret" not in desktop.text("aggregator_search_memory", **ask)
    assert "secret" in desktop.text("aggregator_search_memory", folder="/work/diary", **ask)
    assert team.server.search(ada.token, "diaryword")["total"] == 0


@pytest.mark.parametrize("rule", ["private", "exclude"])
def test_a_rule_that_comes_later_takes_the_project_back_until_it_is_lifted(team, watched, rule):
    ada, _ = watched
    ada.share("shop")
    bob = team.token("bob")
    ada.scratch.configure(f"{rule} = ['/work/shop']")
    ada.team_sync()
    assert team.server.search(bob, "")["total"] == 0
    ada.scratch.configure("")
    ada.team_sync()
    assert team.server.search(bob, "promptword OR replyword", drilldown=True)["total"] == 2


def test_nothing_leaves_while_the_configuration_cannot_be_read(team, watched):
    ada, proxy = watched
    ada.share("shop")
    ada.scratch.configure("private = ['/work/shop")
    ada.history.session("work", ("user", "laterword"), **SHOP)
    with pytest.raises(AggregatorError, match=r"config\.toml"):
        ada.team_sync()
    assert sent(proxy, ["laterword"]) == set()


def test_a_personal_source_goes_only_to_its_owner_and_a_note_on_its_own(team):
    ada, bob, desktop = team.machine("ada"), team.machine("bob"), team.machine("ada", "desktop")
    ada.history.record("wiki/page.md", "wikiword")
    chosen, _ = (ada.add_note(f"noteword {word}")["id"] for word in ("one", "two"))
    for source in ("wiki", "notes"):
        with pytest.raises(UsageError, match="personal"):
            ada.share(source)
    with pytest.raises(UsageError, match="Only a note"):
        ada.share("wiki:page.md")
    ada.share("wiki", readers=[])
    ada.share(chosen)
    assert ids(bob.search("noteword OR wikiword")) == [chosen]
    assert sorted(ids(desktop.search("noteword OR wikiword"))) == sorted([chosen, "wiki:page.md"])

    ada.update(chosen, content="amended")
    ada.team_sync()
    assert bob.record(chosen) == ada.record(chosen) | {"owner": "ada"}
    assert "amended" in bob.record(chosen)["text"]


@needs_git
def test_a_project_is_the_same_in_any_folder_and_each_commit_is_shown_once(team):
    machines = [team.machine(name) for name in ("ada", "bob", "cy")]
    first = Repo(machines[0].scratch.home / "shop")
    first.commit("Add the commitword")
    repos = [first, Repo(machines[1].scratch.home / "code" / "store", first.path)]
    first.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    repos[1].git("remote", "set-url", "origin", "https://example.com/acme/shop")
    for machine, repo in zip(machines, repos, strict=False):
        machine.history.session(machine.name, ("user", "cart"), cwd=str(repo.path))
        assert machine.share(str(repo.path))["shares"][0]["name"] == "example.com/acme/shop"

    here = json.loads(machines[0].text("aggregator_search_memory", first.path, dsl="project:."))
    assert sorted(ids(here)) == ["ada", "bob", f"git:{first.head}"]
    assert {row["project"] for row in here["records"]} == {str(first.path)}
    for reply in (
        machines[2].search("commitword"),
        team.server.search(team.token("cy"), "commitword"),
    ):
        assert (reply["total"], ids(reply)) == (1, [f"git:{first.head}"])


def test_the_same_folder_on_another_machine_may_be_another_project(team):
    ada, bob = team.machine("ada"), team.machine("bob")
    ada.history.session("hers", ("user", "cart"), cwd="/workspace")
    remote = ran("git remote -v", "origin\thttps://example.com/acme/blog.git (fetch)")
    bob.history.session("his", ("user", "cart"), remote, cwd="/workspace")
    bob.share("/workspace")
    ada.ingest()
    assert ids(ada.search("cart project:=/workspace")) == ["hers"]


def test_originals_let_another_machine_restore_a_session(team, watched):
    ada, _ = watched
    desktop = team.machine("ada", "desktop")
    ada.share("shop", readers=[])
    with pytest.raises(UsageError, match="originals have not been shared"):
        desktop.restore("work")
    ada.share("shop", readers=[], extras=["originals"])
    ada.forget(["work:1"])
    bob = team.machine("bob")
    ada.share("shop", extras=["originals"])
    with pytest.raises(UsageError, match="only they can restore"):
        bob.restore("work@ada")
    with open(desktop.restore("work")["path"], encoding="utf-8") as restored:
        text = restored.read()
    assert {word for word in EVERY if word in text} == USUAL | OUTPUT
    assert ids(desktop.search("promptword")) == ["work"]


def test_the_commands_take_a_member_from_joining_to_leaving(team):
    token = team.command("member", "add", "Ada").stdout
    assert team.command("member", "add", "ada").returncode == 2
    assert team.command("member", "list").stdout == "ada\n"
    ada, bob = team.scratch(), team.token("bob")
    serve_few_adapters(ada)
    history = History(ada)
    history.session("work", *WORK, **SHOP)
    assert "does not know this token" in ada.run("team", "join", team.server.url, input="x").stderr
    joined = ada.run("team", "join", f"{team.server.url}/", input=f"\ufeff{token.strip()}\r\n")
    assert "Nothing has been sent" in joined.stdout
    assert (ada.data / "team.json").stat().st_mode & 0o077 == 0

    unconfirmed = ada.run("team", "share", "shop", "--with", "bob")
    assert (unconfirmed.returncode, "--yes" in unconfirmed.stderr) == (2, True)
    assert "/work/shop goes to bob" in unconfirmed.stdout
    assert "Stays here: thinking" in unconfirmed.stdout
    assert ada.json("team", "status")["shares"] == []

    assert ada.run("team", "share", "shop", "--with", "bob", "--yes").returncode == 0
    assert ada.run("team", "sync").returncode == 0
    assert "/work/shop to bob: 1 session; up to date" in ada.run("team", "status").stdout
    history.session("work", ("user", "unaskedword"), **SHOP)
    eventually(lambda: team.server.search(bob, '"unaskedword"')["total"])

    assert "Withdrew /work/shop" in ada.run("team", "leave").stdout
    assert team.server.search(bob, "")["total"] == 0
    assert "on no team" in ada.run("team", "status").stderr
    assert ids(ada.json("search", "promptword")) == ["work"]


def test_a_share_is_taken_back_from_any_machine_of_its_owner(team, watched):
    ada, _ = watched
    ada.share("shop")
    bob = team.machine("bob")
    with pytest.raises(UsageError, match="No share of yours"):
        bob.team_unshare("shop")
    team.machine("ada", "desktop").team_unshare("shop")
    assert bob.search("")["total"] == 0
    ada.history.session("work", ("user", "laterword"), **SHOP)
    assert ada.team_sync()["shares"] == []
    assert bob.search("")["total"] == 0


def test_what_another_machine_or_an_earlier_membership_shared_is_named(team):
    laptop, desktop = team.machine("ada"), team.machine("ada", "desktop")
    for machine in (laptop, desktop):
        for id in ("one", "two"):
            machine.history.session(id, ("user", f"promptword {id}"), **SHOP)
        machine.share("shop")
    [other] = laptop.team_share("shop", readers=[], dry_run=True)["elsewhere"]
    assert (other["host"], other["readers"]) == ("desktop", None)
    with pytest.raises(AggregatorError, match="a copy that desktop shared"):
        laptop.forget(["one"])
    desktop.forget(["one"])

    desktop.team_unshare("shop")
    desktop.share("shop")
    desktop.team_leave(keep=True)
    desktop.team_join(team.server.url, desktop.token, host="desktop")
    with pytest.raises(AggregatorError, match="a copy that desktop shared"):
        desktop.forget(["two"])
