"""A project is a repository, in whatever folders it has lived."""

import json
import shutil

import pytest

from aggregator.config import load_config
from aggregator.errors import AggregatorError, UsageError
from repositories import Repo
from scratch import Scratch, ids
from search.histories import History, edited, on_the_wire, ran

LOG = ran("git log --oneline -2", "a1b2c3d (HEAD -> main) Add carts\n0f1e2d3 Start")
LATER = ran("git log -1", "commit 9c8b7a6\nAuthor: Ada\nDate: today\n\n    Add tax")


def pushed(name, before=""):
    return ran(f"{before}git push -u origin work 2>&1", f"To github.com:acme/{name}.git\n")


def projects(memory):
    return dict(memory.sql("SELECT session_id, project FROM sessions")["rows"])


def found(memory, dsl):
    return sorted(ids(memory.search(f"source:sessions {dsl}")))


# By the project that they must be given: each session's folder, and what it ran.
GROUPS = {
    "/Users/dev/conductor/workspaces/atlas": [
        ("/Users/dev/conductor/workspaces/atlas/lisbon",),
        ("/Users/dev/conductor/workspaces/atlas/oslo/src",),
    ],
    "C:\\Users\\dev\\till": [
        ("C:\\Users\\dev\\till",),
        ("C:\\Users\\dev\\till",),
        ("c:\\Users\\dev\\till",),
        ("/mnt/c/Users/dev/till",),
    ],
    "/home/dev/blog": [
        ("/home/dev/blog",),
        ("\\\\wsl.localhost\\Ubuntu\\home\\dev\\blog",),
        ("/home/dev/.codex/worktrees/44be/blog",),
        ("/home/dev/blog-worktrees/dark",),
        ("/home/dev/blog", ran("git worktree add -b rss ../rss", "Preparing worktree")),
        ("/home/dev/rss",),
    ],
    "/Users/dev/shop": [
        ("/Users/dev/shop", pushed("shop"), edited("/Users/dev/shop/src/cart.py")),
        ("/Users/dev/shop/web", pushed("shop"), LOG, LATER),
        ("/Users/dev/store", LOG, LATER, edited("/Users/dev/store/src/cart.py")),
        ("/app", pushed("shop")),
    ],
    "/Users/dev/shop-admin": [
        ("/Users/dev/shop-admin", pushed("admin"), edited("/Users/dev/shop-admin/src/cart.py")),
        ("/app", pushed("admin")),
    ],
    "/Users/dev/from-template": [("/Users/dev/from-template", pushed("mine"), LOG)],
    "/Users/dev/looker": [
        ("/Users/dev/looker", pushed("shop", "cd ../shop && ")),
        ("/Users/dev/looker", ran("cd /Users/dev/shop", ""), pushed("shop"), LOG),
        ("/Users/dev/looker", ran("git -C ../shop log --oneline", LOG[2])),
        ("/Users/dev/looker", ran("git log --oneline other/main", LOG[2])),
        ("/Users/dev/looker", ran("git fetch other", "From github.com:acme/shop")),
        ("/Users/dev/looker", ("Bash", {**LOG[1], "workdir": "/Users/dev/shop"}, LOG[2])),
    ],
    "/Users/dev/work/api": [("/Users/dev/work/api",)],
    "/Users/dev/play/api": [("/Users/dev/play/api",)],
    "/Users/dev/.codex/worktrees/9f00/api": [("/Users/dev/.codex/worktrees/9f00/api",)],
}
SESSIONS = {
    f"s{group}-{number}": (project, cwd, events)
    for group, (project, own) in enumerate(GROUPS.items())
    for number, (cwd, *events) in enumerate(own)
}


def sessions_of(project):
    return [name for name, (own, _, _) in SESSIONS.items() if own == project]


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    history = History(Scratch(tmp_path_factory.mktemp("projects")))
    for name, (_, cwd, events) in SESSIONS.items():
        history.session(name, ("user", "hello"), *events, cwd=cwd)
    with history.opened() as client:
        yield client.memory


def test_folders_of_one_repository_are_one_project_and_no_others_are(memory):
    assert projects(memory) == {name: project for name, (project, _, _) in SESSIONS.items()}


def test_an_exact_project_is_named_by_any_of_its_folders_or_by_its_short_name(memory):
    for given in ("/Users/dev/shop", "/Users/dev/store/", "shop", "store"):
        assert found(memory, f"project:={given}") == sessions_of("/Users/dev/shop")
    assert found(memory, "project:=work/api") == sessions_of("/Users/dev/work/api")
    assert found(memory, "project:=/Users/dev") == []
    with pytest.raises(UsageError, match=r"3 projects are named api, such as .*/work/api"):
        memory.search("project:=api")
    values = {one["value"] for one in memory.facets("hello")["projects"]}
    assert values >= {
        f"=/Users/dev/{one}" for one in ("shop", "shop-admin", "work/api", "play/api")
    }


def test_a_file_has_one_history_in_all_folders_of_its_project(memory):
    history = memory.file_history("/Users/dev/store/src/cart.py", prefer_exact=True)
    assert history["paths"] == {"/Users/dev/shop/src/cart.py": 2}
    assert memory.changed_paths("cart.py")["paths"] == [
        "/Users/dev/shop/src/cart.py",
        "/Users/dev/shop-admin/src/cart.py",
    ]


def test_aliases_and_late_evidence_correct_sessions_whose_files_are_gone(scratch):
    history, home = History(scratch), scratch.home
    folders = {"a": home / "shop", "b": home / "old/store/src", "c": home / "trees/shop-1"}
    for name, folder in (folders | {"d": home / "copy"}).items():
        history.session(name, ("user", "hello"), cwd=str(folder))
    history.session("d", LOG, cwd=str(home / "copy"))
    with history.opened() as client:
        apart = projects(client.memory)
        assert len(set(apart.values())) == 4
        shutil.rmtree(home / ".claude")
        scratch.configure('[projects]\n"~/shop" = ["~/old/store", "~/trees/shop-*"]')
        client.memory.ingest()
        assert projects(client.memory) == apart | dict.fromkeys("bc", str(home / "shop"))
        assert found(client.memory, "project:=~/trees/shop-new") == ["a", "b", "c"]
        scratch.configure("")
        client.memory.ingest()
        assert projects(client.memory) == apart
        History(scratch).session("e", ("user", "hello"), LOG, cwd=str(home / "shop"))
        client.memory.ingest()
        assert found(client.memory, "project:=~/copy") == ["a", "d", "e"]


def test_rules_hold_in_every_folder_of_a_project_and_in_no_other(scratch):
    history, home = History(scratch), scratch.home
    for name, folder, *events in [
        ("a", home / "shop", pushed("shop")),
        ("b", home / "copy", pushed("shop")),
        ("c", home / "old"),
        ("d", "/app", pushed("shop")),
        ("x", "/app", pushed("blog")),
        ("y", home / "shop-admin"),
    ]:
        history.session(name, ("user", "hello"), *events, cwd=str(folder))
    alias = '[projects]\n"~/shop" = "~/old"'

    def shown(config, **caller):
        scratch.configure(config)
        client.memory.ingest()
        caller["home"] = str(home)
        return "".join(sorted(ids(json.loads(on_the_wire(client, caller, dsl="hello")))))

    scratch.configure(f'exclude = "~/copy"\n{alias}')
    with history.opened() as client:
        assert found(client.memory, "hello") == ["x", "y"]
        assert shown('exclude = "~/copy"') == "cxy"
        assert shown(f'exclude = "~/old"\n{alias}') == "xy"
        assert shown('exclude = "~/old"') == "abdxy"
        for folder in ("shop", "copy", "old"):
            config = f'private = "~/{folder}"\n{alias}'
            assert shown(config, folder=str(home / "shop-admin")) == "xy"
            assert shown(config, folder=str(home / "old")) == "abcdxy"


@pytest.mark.skipif(not shutil.which("git"), reason="git is absent")
def test_why_credits_an_edit_in_a_folder_that_is_gone(scratch):
    repo, history = Repo(scratch.home / "shop"), History(scratch)
    repo.commit("Start", {"cart.py": "old\n"})
    repo.write("cart.py", "total = sum(prices)\n")
    gone = scratch.home / "store"
    edit = edited(gone / "cart.py", new="total = sum(prices)")
    history.session("there", ("user", "add up"), edit, cwd=str(gone), day=1)
    scratch.configure('[projects]\n"~/shop" = ["~/store"]')
    with history.opened() as client:
        [origin] = client.memory.why(str(scratch.home / "shop/cart.py"), 1)["origins"]
    assert origin["edit"]["session"]["id"] == "there"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ('"~/a" = ["b"]', "not a full path"),
        ('"~/a-*" = ["~/b"]', "cannot have a wildcard"),
        ('"~/a" = ["~/c"]\n"~/b" = ["~/c"]', "in two projects"),
    ],
)
def test_a_bad_alias_is_refused(tmp_path, lines, reason):
    (tmp_path / "config.toml").write_text(f"[projects]\n{lines}")
    with pytest.raises(AggregatorError, match=reason):
        load_config(tmp_path / "config.toml")
