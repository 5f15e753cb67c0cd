"""Reading a repository with real git, without running anything that its configuration names.

Only commands that read objects and refs are given here. None looks at a working file, which
would pass it through the repository's filters.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from aggregator.adapter.files import parse_time, read_utf8
from aggregator.errors import AggregatorError
from aggregator.util.processes import NO_WINDOW
from aggregator.util.projects import project_of

TRUNKS = ("main", "master", "trunk", "develop")

_SECONDS = 45
_MADE_HERE = re.compile(
    r"\w+ (?:commit|cherry-pick|(?:rebase|pull)[^:]*\((?:pick|squash|fixup|reword)\))"
)
_INHERITED = ("HOME", "XDG_CONFIG_HOME", "USERPROFILE", "SYSTEMROOT")  # for the user's own settings
_ENVIRONMENT = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # for a git too old to know the one above
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_SETTINGS = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "log.showSignature=false")
_FIELDS = ("%H", "%S", "%aN", "%aE", "%an", "%ae", "%at", "%ct", "%s", "%B")
_LOG = (
    *"log -z --root --name-only --encoding=UTF-8 --ignore-missing --no-color --no-notes".split(),
    *"--no-ext-diff --no-textconv --no-renames".split(),
    f"-O{os.devnull}",
    "--format=%x00" + "%x00".join(_FIELDS),
)


class Commit(NamedTuple):
    """One commit, as `Repository.commits` gives it."""

    hash: str
    tip: str
    """The revision that it was reached from."""
    author: str
    """This and `email` are as the repository's mailmap gives them."""
    email: str
    authored: datetime
    committed: datetime
    subject: str
    message: str
    files: list[str]
    signed_as: tuple[str, ...] = ()
    """The name and address in the commit itself, where they differ."""

    def as_text(self) -> str:
        """The body of its record."""
        heading = f"Commit {self.hash} by {self.author}"
        return "\n".join([self.message, "", heading, *self.files])

    @staticmethod
    def files_in(text: str, commit: str) -> list[str]:
        """The changed files again, from the body of a commit's record."""
        return text.rpartition(f"\nCommit {commit} by ")[2].split("\n")[1:]


class Blame(NamedTuple):
    """Where a line was when a commit brought it in."""

    hash: str
    path: str
    line: int
    previous: tuple[str, str] | None
    """The commit before, and the file's path there, unless the file was new."""


def git_program() -> str | None:
    """Never one in the current folder, which may be a stranger's checkout."""
    folders = f"{os.environ.get('PATH', '')}{os.pathsep}{os.defpath}".split(os.pathsep)
    found = (shutil.which("git", path=folder) for folder in folders if os.path.isabs(folder))
    usable = (path for path in found if path and os.path.isabs(path) and not _is_stub(path))
    return next(usable, None)


@cache
def _is_stub(program: str) -> bool:
    """On a Mac without developer tools, running the system's git opens a dialog."""
    if (sys.platform, program) != ("darwin", "/usr/bin/git"):
        return False
    return bool(subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True).returncode)


class Repository(NamedTuple):
    """A git repository, read by running `git`."""

    checkout: Path
    """The top of a working tree, or a bare repository."""
    project: Path
    """The main checkout, which all its worktrees share."""
    identity: str | None
    """What its clones share."""

    @classmethod
    def around(cls, folder: Path, homes: tuple[Path, ...] = ()) -> "Repository | None":
        """The one that a folder is in. This runs no git."""
        project = project_of.__wrapped__(str(folder), homes)  # it may have become one just now
        main = Path(project.path)
        if not (os.path.exists(main / ".git") or os.path.isdir(main / "objects" / "pack")):
            return None
        tops = (path for path in (folder, *folder.parents) if os.path.exists(path / ".git"))
        return cls(next(tops, main) if folder != main else main, main, project.repository)

    @property
    def names(self) -> tuple[str, ...]:
        """`owner/name` and `name` by its remote, or else the name of its folder."""
        host, _, path = (self.identity or "").partition("/")
        if not host or host.endswith(":"):
            return (self.project.name.removesuffix(".git"),)
        return tuple(dict.fromkeys([path, path.rpartition("/")[2]]))

    @property
    def git_folder(self) -> Path:
        """Where its objects and branches are."""
        entry = self.project / ".git"
        if entry.is_file():
            return self.project / read_utf8(entry).removeprefix("gitdir:").strip()
        return entry if entry.exists() else self.project

    def tips(self) -> dict[str, str | None]:
        """The commit at each local branch and each worktree's HEAD, with its branch."""
        heads = self._run("worktree", "list", "--porcelain").split("\n")
        tips: dict[str, str | None] = {
            line[5:]: None for line in heads if line.startswith("HEAD ") and line[5:].strip("0")
        }
        listed = self._run("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads")
        branches = [line.split(" refs/heads/", 1) for line in listed.split("\n") if line]
        return tips | dict(sorted(branches, key=lambda branch: branch[1] in TRUNKS))

    def own_email(self) -> str:
        """The user's address, as the repository's mailmap gives it."""
        name, email = (
            self._run("config", "--default=", "--get", f"user.{key}").strip()
            for key in ("name", "email")
        )
        if not email:
            return ""
        mapped = self._run("check-mailmap", "--stdin", given=f"{name} <{email}>\n")
        return mapped.rpartition("<")[2].strip().removesuffix(">")

    def has_own_commit(self, limit: int) -> bool:
        """Whether a commit was made in this clone, or one of the latest has the user's address."""
        reflog = self._run("log", "--walk-reflogs", "--all", "--format=%H %gs").splitlines()
        if any(map(_MADE_HERE.match, reflog)):
            return True
        authors = self._run("log", "--all", f"-{limit}", "--format=%aE").lower().split()
        return self.own_email().lower() in authors

    def other_author(self, path: str) -> str | None:
        """Who else has committed to a file. None if only the user has, in this very clone."""
        if not (history := list(self._log("--no-merges", "HEAD", "--", path))):
            return None
        # Anyone can put the user's address on a commit, but not write this clone's reflog.
        reflog = self._run("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--").splitlines()
        made_here = {line.partition(" ")[0] for line in reflog if _MADE_HERE.match(line)}
        me = self.own_email().lower()
        others = (one for one in history if one.email.lower() != me or one.hash not in made_here)
        return next((one.author or "unknown" for one in others), None)

    def commits(self, tips: Iterable[str], known: Iterable[str], limit: int) -> list[Commit]:
        """The latest that lead to `tips` but not to any of `known`."""
        wanted = [f"{tip}\n" for tip in tips]
        given = "".join([*wanted, *(f"^{tip}\n" for tip in known)])
        return list(self._log(f"-{limit}", "--source", "--stdin", given=given)) if wanted else []

    def subjects(self, limit: int) -> list[tuple[str, str]]:
        """The hash and subject of the latest commits, on any branch."""
        lines = self._run("log", "--all", f"-{limit}", "--format=%H %s").split("\n")
        return [line.partition(" ")[::2] for line in lines if line]

    def commits_of(self, path: str, start: str, limit: int, text: str = "") -> list[Commit]:
        """The latest that changed a file, through renames; or that added or removed a text."""
        pickaxe = [f"-S{text}"] if text else []
        return list(self._log(f"-{limit}", "--follow", *pickaxe, start, "--", path))

    def content(self, revision: str, path: str) -> str | None:
        """A file as a commit has it, if it does."""
        if not self._run("rev-list", "-1", "--ignore-missing", revision, "--"):
            return None
        entry = self._run("ls-tree", revision, "--", path).split()
        return self._run("cat-file", "blob", entry[2]) if entry[1:2] == ["blob"] else None

    def blame(self, path: str, line: int) -> Blame:
        """For a line of the file as HEAD has it."""
        options = "--porcelain", "--no-textconv", "--no-ignore-revs-file", f"-L{line},{line}"
        first, *rest = self._run("blame", *options, "HEAD", "--", path).split("\n")
        facts = dict(fact.partition(" ")[::2] for fact in rest)
        commit, original_line = first.split()[:2]
        before, _, name = facts.get("previous", "").partition(" ")
        previous = (before, _unquoted(name)) if before else None
        return Blame(commit, _unquoted(facts["filename"]), int(original_line), previous)

    def _log(self, *arguments: str, given: str = "") -> Iterator[Commit]:
        # A NUL is the one character that neither a message nor a file's name can hold.
        parts = iter(self._run(*_LOG, *arguments, given=given).split("\0")[1:])
        while len(fields := list(islice(parts, len(_FIELDS)))) == len(_FIELDS):
            name, tip, author, email, *signed, authored, committed, subject, message = fields
            files = [file.removeprefix("\n") for file in takewhile(bool, parts)]
            times = _time(authored), _time(committed)
            former = tuple(one for one in signed if one not in (author, email))
            yield Commit(name, tip, author, email, *times, subject, message.strip(), files, former)

    def _run(self, *arguments: str, given: str = "") -> str:
        if not (program := git_program()):
            raise AggregatorError("git was not found.", "Install it, or put it on the PATH.")
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # A broken repository must not be taken for the one around it.
        environment |= _ENVIRONMENT | {"GIT_CEILING_DIRECTORIES": str(self.checkout.parent)}
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        try:
            done = subprocess.run(
                [program, "--no-pager", "-C", self.checkout, *settings, *arguments],
                input=given.encode(),
                env=environment,
                capture_output=True,
                timeout=_SECONDS,
                creationflags=NO_WINDOW,
            )
        except subprocess.TimeoutExpired:
            raise AggregatorError(
                f"git took over {_SECONDS} seconds in {self.checkout}.",
                "Run `git gc` there, or lower max_commits under [sources.git].",
            ) from None
        if done.returncode:
            raise self._refusal(done.stderr.decode(errors="replace"))
        return done.stdout.decode(errors="replace")

    def _refusal(self, said: str) -> AggregatorError:
        if "safe.directory" in said:
            return AggregatorError(
                f"The repository {self.checkout} belongs to another user.",
                "If you trust it, add it to safe.directory in your global git configuration.",
            )
        cause = said.strip().rpartition("\n")[2].removeprefix("fatal: ")[:200].rstrip(".")
        return AggregatorError(
            f"git cannot read the repository {self.checkout}: {cause}.",
            "Check it with `git fsck`. If it is a partial clone, fetch what it lacks.",
        )


def _time(seconds: str) -> datetime:
    return (seconds.isdigit() and parse_time(int(seconds))) or datetime.fromtimestamp(0, UTC)


def _unquoted(name: str) -> str:
    """git quotes an unusual name as C would."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
