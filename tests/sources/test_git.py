"""The `git` source, on real repositories."""

import os
import sys

import pytest

from aggregator.adapter import AggregatorError, Commit, Cursor, Machine, Problem, Record, Repository
from aggregator.sources.git import Git
from reading import only, read_all, read_unit
from repositories import Repo, day, needs_git

pytestmark = needs_git


@pytest.fixture(autouse=True)
def _bare_environment(scratch):
    with scratch.environment(PATH=""):
        yield


@pytest.fixture
def shop(scratch):
    repo = Repo(scratch.home / "shop")
    repo.commit("First\n\nWith a \x1e body.", {"a.py": "one\n", "dir/naïve file.py": "two\n"})
    return repo


def source(scratch, *projects, exclude=(), **settings):
    config = {"sources": {"git": settings}, "exclude": exclude}
    [git] = Git.configure("git", config, Machine((scratch.home,), projects=projects))
    return git


def subjects(items):
    return {record.subject: record.branch for record in only(Record, items)}


def test_a_commit_has_its_message_author_branch_and_files(scratch, shop):
    shop.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    [record] = only(Record, read_all(source(scratch, shop.path / "dir")))
    assert (record.id, record.branch, record.project) == (shop.head, "main", str(shop.path))
    assert record.body.startswith("First\n\nWith a \x1e body.")
    assert Commit.files_in(record.body, record.id) == ["a.py", "dir/naïve file.py"]
    assert record.keys == {"author": "Ada Byron", "repo": "acme/shop"}
    assert record.hidden_keys == {"author": ("ada@example.com", "@me"), "repo": ("shop",)}


def test_worktrees_are_one_unit_and_only_new_commits_are_read(scratch, shop):
    shop.git("worktree", "add", "-b", "side", scratch.home / "side")
    git = source(scratch, shop.path, scratch.home / "side")
    [unit] = git.units()
    cursor = only(Cursor, read_unit(git, unit))[-1].state
    shop.write("a.py", "changed, but not committed")
    assert list(git.units()) == [unit]

    shop.git("-C", scratch.home / "side", "commit", "--allow-empty", "-m", "Aside", at=day(1))
    shop.git("checkout", "--detach")
    shop.commit("Detached", at=day(2))
    [changed] = git.units()
    assert changed.fingerprint != unit.fingerprint
    cursor["tips"].append("1" * 40)  # as after a rebase and a garbage collection
    assert subjects(read_unit(git, changed, cursor)) == {"Aside": "side", "Detached": None}
    assert subjects(read_all(git))["First"] == "main"


@pytest.mark.parametrize("key", ["repos", "repositories", "paths"])
def test_a_configured_repository_is_read_as_far_back_as_the_limit(scratch, shop, key):
    shop.commit("Second", at=day(1))
    assert subjects(read_all(source(scratch, max_commits=1, **{key: "~/shop"}))) == {
        "Second": "main"
    }


def test_an_odd_repository_costs_only_itself(scratch, shop):
    shop.commit("Second", at=day(1))
    Repo(scratch.home / "empty")
    Repo(scratch.home / "shallow", "--depth=1", shop.path.as_uri())
    Repo(scratch.home / "bare.git", "--bare", shop.path)
    (Repo(shop.path / "broken").path / ".git" / "HEAD").write_text("nonsense")
    names = ["empty", "shallow", "bare.git", "shop/broken", "nowhere"]
    git = source(scratch, repos=[f"~/{name}" for name in names])
    problem, empty, shallow, bare, broken = git.units()
    assert isinstance(problem, Problem)
    assert "nowhere is not a git repository" in problem.message
    assert [len(subjects(read_unit(git, unit))) for unit in (empty, shallow, bare)] == [0, 1, 2]
    with pytest.raises(AggregatorError, match=r"broken.*git fsck"):
        read_unit(git, broken)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root gives files away")
def test_another_users_repository_is_refused_with_the_remedy(scratch, shop):
    os.chown(shop.path, 12345, 12345)
    with pytest.raises(AggregatorError, match=r"another user.*safe\.directory"):
        read_all(source(scratch, shop.path))


def test_no_git_is_a_failure_only_when_a_repository_is_configured(scratch, shop, monkeypatch):
    monkeypatch.setattr(os, "defpath", str(scratch.home))
    assert read_all(source(scratch, shop.path)) == []
    with pytest.raises(AggregatorError, match="git was not found"):
        read_all(source(scratch, repos=["~/shop"]))


def test_excluded_folders_and_clones_of_them_are_left_out(scratch, shop):
    shop.commit("Private", {"dir/plan.md": "x"}, at=day(1))
    [record] = only(Record, read_all(source(scratch, shop.path, exclude=["~/shop/dir"])))
    assert Commit.files_in(record.body, record.id) == ["a.py"]
    clone = Repo(scratch.home / "copy", shop.path)
    assert read_all(source(scratch, clone.path, exclude=["~/shop"])) == []


@pytest.mark.skipif(sys.platform == "win32", reason="the trap is a shell script")
def test_nothing_that_a_repository_names_is_run(scratch, shop):
    marker, trap = scratch.home / "marker", scratch.home / "trap"
    trap.write_text(f'#!/bin/sh\necho "$0 $*" >> {marker}\n')
    trap.chmod(0o755)
    shop.commit("Second", {"a.py": "one\nmore\n", ".gitattributes": "* diff=x filter=x\n"})
    shop.git("config", "uploadpack.allowFilter", "true")
    partial = Repo(scratch.home / "partial", "-n", "--filter=blob:none", shop.path.as_uri())
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n"
    shop.write("signed", shop.git("cat-file", "commit", "HEAD").replace("\n\n", signature, 1))
    shop.git("update-ref", "HEAD", shop.git("hash-object", "-wt", "commit", "signed").strip())
    shop.write("a.py", "one\nmore\nand more\n")
    programs = """core.fsmonitor core.pager pager.log pager.blame core.sshCommand diff.external
    diff.x.textconv diff.x.command filter.x.clean filter.x.smudge gpg.program
    core.alternateRefsCommand remote.origin.uploadpack""".split()
    for repo in (shop, partial):
        for hook in ("reference-transaction", "post-index-change"):
            (repo.path / ".git" / "hooks").mkdir(exist_ok=True)
            (repo.path / ".git" / "hooks" / hook).symlink_to(trap)
        settings = dict.fromkeys(programs, trap) | {"alias.log": f"!{trap}"}
        settings |= {"log.showSignature": "true", "protocol.file.allow": "always"}
        for name, value in (settings | {"blame.ignoreRevsFile": "missing"}).items():
            repo.git("config", name, value)

    assert len(only(Record, read_all(source(scratch, shop.path, partial.path)))) == 4
    repository = Repository.around(shop.path)
    assert repository.blame("a.py", 2).hash == shop.head
    assert repository.content("HEAD", "a.py") == "one\nmore\n"
    assert repository.commits_of("a.py", "HEAD", 1, "more")[0].subject == "Second"
    with pytest.raises(AggregatorError, match="partial clone"):
        Repository.around(partial.path).content("HEAD", "a.py")
    assert not marker.exists()
    shop.git("log", "-1")
    assert marker.exists(), "the trap does not work"


def test_a_mailmap_gives_an_author_one_name_and_finds_the_users_old_address(scratch, shop):
    shop.commit("Old", {}, "--author=A. B. <ab@old.example>")
    git = source(scratch, shop.path)
    [before] = git.units()
    cursor = only(Cursor, read_unit(git, before))[-1].state
    former = ("ab@old.example", "ada@example.com")
    shop.write(".mailmap", "".join(f"Ada Lovelace <ada@new.example> <{one}>\n" for one in former))
    [after] = git.units()
    records = only(Record, read_unit(git, after, cursor))
    assert before.fingerprint != after.fingerprint
    assert [record.keys["author"] for record in records] == ["Ada Lovelace"] * 2
    assert set(records[0].hidden_keys["author"]) >= {"@me", "ab@old.example", "ada@new.example"}
