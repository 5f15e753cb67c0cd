"""The edits that sessions made to one file, in any checkout of its repository."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from aggregator.adapter import Repository
from aggregator.config import is_full_path
from aggregator.history.authorship import Line, LineEdit
from aggregator.history.commits import is_same_repository
from aggregator.history.context import RequestContext
from aggregator.history.diffs import edits_by_call
from aggregator.history.files import changing, path_label
from aggregator.history.renames import former_names
from aggregator.ingest.git_evidence import commit_evidence
from aggregator.search.terms import phrase
from aggregator.store.query import Term, all_of, any_of, between, labelled
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.text.folding import words
from aggregator.util.clock import Micros
from aggregator.util.memoize import memoized
from aggregator.util.paths import last_name, slashed
from aggregator.util.projects import comparable, project_of

_KNOWN_COMMITS = 2_000
_WORKTREE = re.compile(r"/(?:\.claude/|\.)worktrees/[^/]+$")


class FileEdits:
    """Finds the edits of one file, and which of them wrote a line."""

    def __init__(
        self, context: RequestContext, paths: Collection[Path], repository: Repository | None
    ) -> None:
        """`paths` are the file's own: as it was given, and with links resolved."""
        self._context = context
        self._paths = {path_label(one) for path in paths for one in context.paths_of(str(path))}
        self._repository = repository

    def between(
        self,
        names: set[str],
        start: Micros | None,
        end: Micros | None,
        maker: SessionRow | None = None,
    ) -> list[LineEdit]:
        """Oldest first. `names` are the file's paths in the repository then, as git knows them.

        `maker` is known to have committed there, whatever its folder was called.
        """
        edits = [edit for name in sorted(names) for edit in self._under(name, start, end, maker)]
        for call in self._moves(names, start, end):
            for former in sorted({old for new in names for old in former_names(call, new)} - names):
                names = names | {former}
                edits += self._under(former, start, call.ts, maker)
        return sorted(
            {(e.row.id, e.edit): e for e in edits}.values(), key=lambda e: (e.row.ts, e.row.id)
        )

    def _moves(
        self, names: set[str], start: Micros | None, end: Micros | None
    ) -> list[ObservationRow]:
        """The calls in this repository that may have moved a file, the newest first."""
        snapshot, sessions = self._context.snapshot, self._context.catalog.sessions
        moving = [Term("text", "mv"), *(changing(self._labels(name)) for name in names)]
        query = all_of([any_of(moving), labelled("type", "tool_use"), between("ts", start, end)])
        return [
            row
            for row in snapshot.first_rows(query, None, "ts", True)
            if isinstance(row, ObservationRow)
            and row.session in sessions
            and self._worked_here(sessions[row.session])
        ]

    def _under(
        self, name: str, start: Micros | None, end: Micros | None, maker: SessionRow | None
    ) -> list[LineEdit]:
        snapshot, sessions = self._context.snapshot, self._context.catalog.sessions
        query = all_of([changing(self._labels(name)), between("ts", start, end)])
        hits = snapshot.first(query, None, "ts", descending=True)
        rows = snapshot.rows([h.id for h in sorted(hits, key=lambda h: (h.ts, h.id))]).values()
        calls = [row for row in rows if isinstance(row, ObservationRow) and row.session in sessions]
        edits = edits_by_call(self._context, calls)
        return [
            LineEdit.of(call, edit)
            for call in calls
            for edit in edits.get(call.id, ())
            if self._is_it(edit.path, name, sessions[call.session], maker)
        ]

    @memoized
    def _labels(self, name: str) -> list[str]:
        ending = "/" + path_label(name)
        changed = self._context.snapshot.labels("changed", containing=ending)
        return sorted(self._paths.union(one for one in changed if one.endswith(ending)))

    def writer(self, line: Line, edits: list[LineEdit]) -> tuple[LineEdit, str] | None:
        """The edit that brought in a line which none after it took out, with the evidence."""
        found, was_present = None, line.was_there
        for at, edit in enumerate(edits):
            if line.is_removed_by(edit):
                found, was_present = None, False
            elif not edit.is_whole and line.is_added_by(edit):
                found = edit, "this edit added the line"
            elif not edit.is_whole and line.is_reworded_by(edit, edits[:at]):
                found = edit, "this edit changed a part of the line"
            elif not (found or was_present) and self._is_new_in(edit, line):
                found = edit, "this call wrote the file, and the line was new in it"
            was_present |= line.text in edit.after
        return found

    def _is_it(self, path: str, name: str, session: SessionRow, maker: SessionRow | None) -> bool:
        repository = self._repository
        if path_label(path) in self._paths:
            return True
        if not (repository and path_label(path).endswith("/" + path_label(name))):
            return False
        top = "/".join(slashed(path).split("/")[: -len(name.split("/"))])
        if path_label(path) in self._paths_of(f"{repository.project}/{name}"):
            return True
        if os.path.exists(os.path.join(top, ".git")):
            project = project_of(top)
            return project.path == str(repository.project) or (
                project.repository is not None and project.repository == repository.identity
            )
        # A checkout that is gone or on another machine: its top is at or above the session's start.
        top = comparable(_WORKTREE.sub("", top))
        if top == comparable(str(repository.project)):
            return True
        if top.startswith(comparable(str(repository.project)) + "/"):
            return False
        if not f"{comparable(session.cwd or '')}/".startswith(f"{top}/"):
            return False
        if self._context.top_level(session) is maker or session is maker:
            return True
        return self._worked_here(session) or self._saw_our_commits(session)

    def _worked_here(self, session: SessionRow) -> bool:
        ours = self._repository
        return ours is not None and is_same_repository(session, str(ours.project), ours.identity)

    def _saw_our_commits(self, session: SessionRow) -> bool:
        """For a folder that was renamed since: git showed this repository's commits in it."""
        if session.repository and self._repository and self._repository.identity:
            return False
        seen = self._evidence_in(session.project)
        return bool(seen) and not seen.isdisjoint(self._own_evidence)

    @memoized
    def _evidence_in(self, project: str | None) -> set[str]:
        sessions = self._context.catalog.sessions.values()
        return {
            one for row in sessions if project and row.project == project for one in row.evidence
        }

    @cached_property
    def _own_evidence(self) -> set[str]:
        assert self._repository
        commits = self._repository.subjects(_KNOWN_COMMITS)
        return {one for commit in commits for one in commit_evidence(*commit)}

    @memoized
    def _paths_of(self, path: str) -> set[str]:
        return set(map(path_label, self._context.paths_of(path)))

    def _is_new_in(self, edit: LineEdit, line: Line) -> bool:
        return line.is_added_by(edit) and not self._had_seen(edit, line.text)

    def _had_seen(self, edit: LineEdit, text: str) -> bool:
        """Whether the agent was shown the line in that file before it wrote the file anew."""
        snapshot, row = self._context.snapshot, edit.row
        shown = any_of([labelled("type", kind) for kind in ("tool_result", "system")])
        parts = [Term("session", row.session), between("idx", None, row.idx), shown]
        if found := words(text)[:8]:
            parts.append(phrase(tuple(found)))
        query = all_of(parts)
        return any(
            isinstance(seen, ObservationRow)
            and text in seen.text
            and self._is_about(seen, edit.edit.path)
            for seen in snapshot.first_rows(query, None, "idx", True)
        )

    def _is_about(self, seen: ObservationRow, path: str) -> bool:
        """Whether output may show this file, and not only a namesake such as another README.md."""
        own, name = self._paths_of(path), path_label(last_name(path))
        read = [path_label(file.path) for file in seen.files if file.action == "read"]
        if read and "read" in (seen.tool or "").lower() and all(map(is_full_path, [path, *read])):
            return not own.isdisjoint(read)
        about = path_label(" ".join([seen.command or "", seen.text, *(f.path for f in seen.files)]))
        if not is_full_path(path):
            return name in about
        pattern = rf"(?<![\w./-])(?:[ab]/|[./]*/|\$\w+/)?((?:[\w.-]+/)*{re.escape(name)})(?!\w)"
        return any(one.endswith(end) for end in set(re.findall(pattern, about)) for one in own)
