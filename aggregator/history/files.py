"""File history: which sessions changed a file, when, and why."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from aggregator.errors import UsageError
from aggregator.history.context import RequestContext
from aggregator.history.diffs import edit_of, edits_by_call, file_diff
from aggregator.model import Edit, FileUse
from aggregator.replies.reading import Change, ChangedPaths, FileHistory
from aggregator.store.labels import EXACT_CHANGED, path_spelling
from aggregator.store.protocol import Hit, Read, Search
from aggregator.store.query import (
    OBSERVATIONS,
    Query,
    Term,
    all_of,
    any_term,
    between,
    in_sessions,
    labelled,
)
from aggregator.store.rows import ObservationRow
from aggregator.text.folding import fold_label
from aggregator.text.prose import truncate
from aggregator.util.paths import is_from_windows, slashed, with_home
from aggregator.util.projects import comparable

_DIFF_CHARACTERS = 2_000
_SAID_CHARACTERS = 600
_READ_AHEAD = 100

_Use = tuple[ObservationRow, FileUse]


def path_label(path: str) -> str:
    """A path as the index has it: without case or accents."""
    return fold_label(slashed(path))


def changing(labels: Iterable[str]) -> Query:
    return any_term("facets", [f"changed={one}" for one in labels])


def file_history(
    context: RequestContext,
    path: str,
    project: str | None,
    prefer_exact: bool,
    limit: int,
    offset: int,
) -> FileHistory:
    """The changes to every file whose path has `path` in it, in any case, the newest first."""
    files = _ChangedFiles(context, path, project, prefer_exact)
    total = files.counts.total()
    page = list(islice(files.newest_first(), offset, offset + limit)) if offset < total else []
    context.snapshot.expect(search for row, _ in page for search in _said_before(row))
    edits = edits_by_call(context, [row for row, _ in page])
    return FileHistory(
        paths=dict(files.named(file.path) for _, file in page),
        total_paths=len(files.by_file),
        total=total,
        changes=[
            describe_change(context, row, edit_of(edits[row.id], file.path)) for row, file in page
        ],
    )


def changed_paths(
    context: RequestContext, path: str, project: str | None, limit: int, offset: int
) -> ChangedPaths:
    """The files that `path` could mean, the most changed first."""
    files = _ChangedFiles(context, path, project, prefer_exact=True)
    found = sorted(files.by_file.values(), key=lambda own: (-own.total(), min(own)))
    written = (files.as_last_written(min(own)) for own in found[offset : offset + limit])
    changes = dict(files.named(one) for one in written if one)
    return ChangedPaths(total=len(found), paths=list(changes), changes=changes)


class _ChangedFiles:
    """The files that a path means. `counts` has the number of changes by `path_spelling`."""

    def __init__(
        self, context: RequestContext, path: str, project: str | None, prefer_exact: bool
    ) -> None:
        if not (path := path.strip()):
            raise UsageError("The path is empty.", "Give a file's path, or any part of it.")
        path = with_home(path, context.caller.get("home", "~"))
        self._context = context
        self._given = slashed(path).removeprefix("./")
        self._from_here = os.path.normpath(os.path.join(context.caller.get("folder", ""), path))

        labels = self._matching(prefer_exact)
        self._in_project = []
        if chosen := context.project(project):
            self._in_project.append(in_sessions(chosen.sessions))
        changed = context.snapshot.labels(
            EXACT_CHANGED, all_of([changing(labels), *self._in_project])
        )
        keys = {key for key in changed if path_label(key) in labels}
        if prefer_exact:
            keys = self._as_asked(keys)
        self.counts = Counter({key: changed[key] for key in keys})
        self.by_file: dict[object, Counter[str]] = defaultdict(Counter)
        """The same counts, for each file of a project, in whichever folders it was changed."""
        for key, count in self.counts.items():
            self.by_file[self._identity(key)][key] = count

    def named(self, path: str) -> tuple[str, int]:
        """A file with its number of changes. One of several folders is named in the project's."""
        own = self.by_file[self._identity(path_spelling(path))]
        if len(own) > 1 and (found := self._context.catalog.checkouts.locate(path)):
            path = f"{slashed(found[0])}/{found[1]}"
        return path, own.total()

    def _identity(self, key: str) -> object:
        return self._context.catalog.checkouts.locate(key) or key

    def newest_first(self) -> Iterator[_Use]:
        calls = all_of([_changing_exactly(self.counts), *self._in_project])
        hits = self._context.snapshot.first(calls, self.counts.total() or 1, "ts", descending=True)
        hits.sort(key=lambda hit: (hit.ts, hit.id), reverse=True)
        return self._uses(hits)

    def as_last_written(self, key: str) -> str | None:
        uses = self._uses(self._context.snapshot.first(_changing_exactly([key]), 1, "ts", True))
        return next((file.path for _, file in uses if path_spelling(file.path) == key), None)

    def _matching(self, prefer_exact: bool) -> set[str]:
        given, from_here = path_label(self._given), path_label(self._from_here)
        name = given.rstrip("./").rpartition("/")[2] if from_here.endswith(given[-1:]) else ""
        changed = self._context.snapshot.labels("changed", OBSERVATIONS, containing=name)
        asked = self._given if is_from_windows(self._given) else self._from_here
        same = {from_here, *map(path_label, self._context.paths_of(asked))}
        found = {one for one in changed if given in one or one in same}
        if not prefer_exact:
            return found
        whole = {one for one in found if one in same or comparable(one) in (given, from_here)}
        return whole or {one for one in found if one.endswith(f"/{given}")} or found

    def _as_asked(self, keys: set[str]) -> set[str]:
        """Of files that differ only in case or accents, any that is spelt as it was asked for."""
        given, from_here = path_spelling(self._given), path_spelling(self._from_here)
        asked = {key for key in keys if given in key or key == from_here}
        settled = set(map(path_label, asked))
        return asked | {key for key in keys if path_label(key) not in settled}

    def _uses(self, hits: list[Hit]) -> Iterator[_Use]:
        """One call may change several files, or name one twice."""
        for at, hit in enumerate(hits):
            if not at % _READ_AHEAD:
                self._context.snapshot.expect([Read([h.id for h in hits[at : at + _READ_AHEAD]])])
            row = self._context.snapshot.row(hit.id)
            if isinstance(row, ObservationRow) and row.session in self._context.catalog.sessions:
                files = {path_spelling(file.path): file for file in row.changed_files}
                yield from ((row, file) for key, file in files.items() if key in self.counts)


def _changing_exactly(spellings: Iterable[str]) -> Query:
    return any_term("facets", [f"{EXACT_CHANGED}={one}" for one in spellings])


def _said_before(row: ObservationRow) -> list[Search]:
    """For the last prompt before a row, and for the last reply."""
    earlier = [Term("session", row.session), between("idx", None, row.idx)]
    kinds = (all_of([*earlier, labelled("type", kind)]) for kind in ("user", "assistant"))
    return [Search(rows, 1, "idx", descending=True, with_rows=True) for rows in kinds]


def describe_change(context: RequestContext, row: ObservationRow, edit: Edit) -> Change:
    found = context.snapshot.search(_said_before(row))
    prompt, reason = (context.snapshot.row(hits[0].id) if hits else None for hits in found)
    if prompt and reason and reason.id < prompt.id:
        reason = None
    session = context.catalog.sessions[row.session]
    asked = prompt.text if prompt else session.first_prompt if session.parent_id else None
    return Change(
        **file_diff(edit, _DIFF_CHARACTERS),
        ts=context.iso(row.ts),
        idx=row.idx,
        session=context.header(session),
        prompt=asked and truncate(asked, _SAID_CHARACTERS),
        reason=truncate(reason.text, _SAID_CHARACTERS) if reason else None,
        abandoned=row.abandoned,
    )
