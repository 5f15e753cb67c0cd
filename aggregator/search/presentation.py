"""Presentation: turning results into the rows of a reply."""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from typing import Any, NamedTuple, cast

from aggregator.replies import Fields, SearchRow
from aggregator.search import byte_budget
from aggregator.search.compiler import CompiledQuery
from aggregator.search.excerpts import Excerpts
from aggregator.search.ranking import Ranking
from aggregator.search.results import Entry, Excerpt
from aggregator.search.snippets import SNIPPET_CHARACTERS
from aggregator.store.protocol import Read, Search
from aggregator.store.query import OBSERVATIONS, Query, all_of, in_sessions
from aggregator.store.rows import LOCAL, ObservationRow, RecordRow, SessionRow
from aggregator.text.prose import truncate
from aggregator.util.clock import iso

LEADING_ROWS = 5
_LEADING_BYTES = 6_100
_BRIEF_CHARACTERS = 100
_OPENING_CHARACTERS = 300
_SUBJECT_CHARACTERS, _SUBJECT_BESIDE_TEXT = 200, 70
_FULL_PASSAGES = 3
_FULL_PASSAGE_CHARACTERS = 6_000
_MAX_VALUES = 60
_BATCH, _BATCH_WITHOUT_TEXT = 10, 100  # about as many rows as an agent's page has room for

Links = Callable[[SessionRow | RecordRow], dict[str, Any]]
"""Gives the fields that say what a session or a record is linked to."""


class Line(NamedTuple):
    """An excerpt as one line, and whether it is on a branch that was rewound."""

    text: str
    abandoned: bool = False


class Presenter:
    """Makes cards, observations and records with their excerpts, reading them in batches."""

    def __init__(
        self, query: CompiledQuery, ranking: Ranking, fields: Fields, zone: tzinfo
    ) -> None:
        self._query = query
        self._snapshot = query.snapshot
        self._sessions = query.snapshot.catalog.sessions
        self._ranking = ranking
        self._passages = ranking.passages
        self._excerpts = Excerpts(ranking.passages, query.snapshot)
        self._is_full = fields == "full"
        self._has_text = bool(query.texts or query.like)
        self._zone = zone

    def rows(self, entries: list[Entry], links: Links) -> Iterator[SearchRow | None]:
        """A row for each entry, or None if it has been removed since the order was fixed."""
        size = _BATCH if self._has_text else _BATCH_WITHOUT_TEXT
        for start in range(0, len(entries), size):
            shown, counts = self._read(batch := entries[start : start + size])
            for entry in batch:
                yield self._row(entry, shown[entry.id], counts.get(entry.id, 0), links)

    def read_ahead(self, entries: list[Entry]) -> None:
        """On a network, fetch all that `rows` will need for these at once."""
        if self._snapshot.is_remote:
            self._read(entries)

    def _read(self, entries: list[Entry]) -> tuple[dict[int, list[Excerpt]], dict[int, int]]:
        """Each result's excerpts, and each card's count."""
        shown = self._shown(entries)
        ids = [one.row for excerpts in shown.values() for one in excerpts]
        has_replies = self._has_text and not self._is_full
        self._snapshot.expect([Read(ids, with_turns=has_replies)])
        counts = self._counts([entry for entry in entries if entry.id in self._sessions])
        self._passages.read(ids)
        if has_replies:
            self._excerpts.prepare(ids)
        return shown, counts

    def leading_rows(
        self, entries: list[Entry], links: Links, room: int | None
    ) -> list[SearchRow | None]:
        """The first rows of a ranked summary: a few words each, then the best passages whole."""
        rows, excerpts = list(self.rows(entries, links)), self._excerpts
        ranked = [(row, e.excerpts) for row, e in zip(rows, entries, strict=True) if row]
        brief = {at: row for at, (row, its) in enumerate(ranked) if its}
        excerpts.prepare(one.row for _, its in ranked for one in its)
        for at, row in brief.items():
            row["content"] = excerpts.brief(ranked[at][1][0], _BRIEF_CHARACTERS)
        page = byte_budget.Page(filter(None, rows), min(room or _LEADING_BYTES, _LEADING_BYTES))
        wanted = [
            (one.rank if at or count > 1 else -1, at, count)
            for at in brief
            for count, one in enumerate(ranked[at][1], 1)
        ]
        full: set[int] = set()
        for _, at, count in sorted(wanted):
            row, its = ranked[at]
            if at not in full and page.lengthen(row, excerpts.whole(its[:count])):
                brief.pop(at, None)
            else:
                full.add(at)
        for at, row in brief.items():
            size = _BRIEF_CHARACTERS + max(page.room, 0) * 4 // 5  # marks take the rest
            page.lengthen(row, excerpts.brief(ranked[at][1][0], size))
        return rows

    def lines(self, entry: Entry, limit: int) -> list[Line]:
        """The best excerpts of a result, each as a line. Without text, a card has none."""
        if entry.id in self._sessions and not self._has_text:
            return []
        excerpts = self._shown([entry], limit)[entry.id]
        return [
            Line(self._line(one, SNIPPET_CHARACTERS), getattr(row, "abandoned", False))
            for one in excerpts
            if (row := self._passages.row(one.row))
        ]

    def _line(self, excerpt: Excerpt, size: int) -> str:
        if self._has_text:
            return self._excerpts.line(excerpt, size)
        return self._passages.text(excerpt.row)[:_OPENING_CHARACTERS]

    def _row(
        self, entry: Entry, shown: list[Excerpt], count: int, links: Links
    ) -> SearchRow | None:
        if session := self._sessions.get(entry.id):
            row = self._card(session, shown, count) | links(session)
        else:
            stored = self._passages.row(entry.id)
            if isinstance(stored, RecordRow):
                row = self._record(stored) | links(stored)
            elif stored and stored.session in self._sessions:
                row = self._observation(stored)
            else:
                return None
            row["content"] = (
                stored.text if self._is_full else self._line(shown[0], SNIPPET_CHARACTERS)
            )
        row["match"] = "near" if entry.is_near else None
        return cast(SearchRow, {k: v for k, v in row.items() if v not in (None, "", [])})

    def _card(self, session: SessionRow, shown: list[Excerpt], count: int) -> dict[str, Any]:
        hits = cast(list[ObservationRow], self._passages.read([one.row for one in shown]))
        subject_size = _SUBJECT_CHARACTERS
        if self._is_full and hits:
            content = "\n\n".join(self._labelled_passage(hit) for hit in hits)
        elif self._has_text and hits:
            content, subject_size = self._excerpts.line(shown[0]), _SUBJECT_BESIDE_TEXT
        elif self._has_text:
            content = self._passages.highlighter.snippet(session.subject)
        else:
            content = None
        return {
            "stable_id": session.session_id,
            "kind": "subagent" if session.parent_id else "session",
            "source": session.source,
            "subject": truncate(session.subject, subject_size),
            "content": content,
            "tags": session.tags,
            **self._whose(session),
            "url": session.url,
            "host": None if LOCAL in session.hosts else session.hosts[0],
            "updated_at": iso(session.last_ts, self._zone),
            "first_ts": iso(session.first_ts, self._zone),
            "project": session.project,
            "branch": session.branches[0] if session.branches else None,
            "parent_session_id": session.parent_id,
            "agent_type": session.agent_type,
            "forked_from": session.forked_from,
            "matching_observations": count,
            "idx": hits[0].idx if hits else None,
            "abandoned": True if hits and hits[0].abandoned else None,
            "hit_session_id": hits[0].session_id
            if hits and hits[0].session != session.id
            else None,
        }

    def _matches(self, entry: Entry) -> Query:
        rows = self._query.near if entry.is_near else self._query.exact
        return all_of([in_sessions(self._query.members(entry.id)), rows, OBSERVATIONS])

    def _counts(self, cards: list[Entry]) -> dict[int, int]:
        """Each card's number of matching observations."""
        counts = {entry.id: entry.count for entry in cards}
        if near := [entry for entry in cards if entry.is_near]:
            found = self._ranking.near_counts([entry.id for entry in near])
            counts |= {entry.id: found[entry.id] or int(bool(entry.excerpts)) for entry in near}
        return counts

    def _shown(self, entries: list[Entry], wanted: int = 0) -> dict[int, list[Excerpt]]:
        """The excerpts that each result shows, each of another row."""
        wanted = wanted or (_FULL_PASSAGES if self._is_full else 1)
        shown: dict[int, list[Excerpt]] = {}
        for entry in entries:
            itself = [] if entry.id in self._sessions else [Excerpt(entry.id)]
            shown[entry.id] = entry.excerpts + itself
        rest = [
            e
            for e in entries
            if e.id in self._sessions
            and len(_each_row_once(e.excerpts)) < (wanted if e.is_near else min(wanted, e.count))
        ]
        if rest and self._has_text:
            searches = [Search(self._matches(e), wanted, with_rows=True) for e in rest]
            self._snapshot.expect([Read([one.row for e in entries for one in e.excerpts])])
            found = self._ranking.scorer.best_of_each(searches)
            for entry, best in zip(rest, found, strict=True):
                shown[entry.id] += [Excerpt(hit.id) for hit in best]
        elif rest and (self._is_full or self._query.tells_rows_apart):
            card_of = {member: e.id for e in rest for member in self._query.members(e.id)}
            rows = all_of([in_sessions(card_of), self._query.exact, OBSERVATIONS])
            (earliest,) = self._snapshot.search([Search(rows, wanted, "ts", per_session=True)])
            for hit in sorted(earliest, key=lambda hit: (hit.ts, hit.id)):
                shown[card_of[hit.session]].append(Excerpt(hit.id))
        return {result: _each_row_once(excerpts)[:wanted] for result, excerpts in shown.items()}

    def _labelled_passage(self, row: ObservationRow) -> str:
        size = _FULL_PASSAGE_CHARACTERS
        text = self._passages.highlighter.passage(row.text, size)
        rest = f", cut: id:{row.session_id}:{row.idx} has all of it" if len(row.text) > size else ""
        branch = ", abandoned" if row.abandoned else ""
        return f"[{row.idx} {row.type}{branch}{rest}] {text}"

    def _observation(self, row: ObservationRow) -> dict[str, Any]:
        is_opening = not (self._is_full or self._has_text)
        return {
            "stable_id": f"{row.session_id}:{row.idx}",
            "kind": "observation",
            "source": self._sessions[row.session].source,
            **self._whose(self._sessions[row.session]),
            "session_id": row.session_id,
            "idx": row.idx,
            "type": row.type,
            "ts": iso(row.ts, self._zone),
            "tool_name": row.tool,
            "is_error": row.is_error,
            "model": row.model,
            "abandoned": row.abandoned or None,
            "truncated": row.truncated or (is_opening and row.length > _OPENING_CHARACTERS) or None,
        }

    def _record(self, row: RecordRow) -> dict[str, Any]:
        values: dict[str, list[str]] = {}
        for pair in row.keys[:_MAX_VALUES]:
            values.setdefault(pair.key, []).append(pair.value)
        own = {key: each[0] if len(each) == 1 else each for key, each in values.items()}
        left_out = sum(len(each[_MAX_VALUES:]) for each in (row.keys, row.tags))
        # A source may have an `owner` key of its own, which must not hide whose copy this is.
        owner = self._snapshot.owner_of(row.id) or own.get("owner") or self._snapshot.member
        return own | {
            "stable_id": row.stable_id,
            "kind": "record",
            "source": row.source,
            "subject": truncate(row.subject, _SUBJECT_CHARACTERS),
            "tags": list(row.tags[:_MAX_VALUES]),
            "updated_at": iso(row.updated_at, self._zone),
            "url": row.url,
            "third_party": row.third_party or None,
            "owner": owner,
            "state": row.state,
            "project": row.project,
            "branch": row.branch,
            "host": None if row.host == LOCAL else row.host,
            "truncated": row.truncated or None,
            "values_left_out": left_out or None,
        }

    def _whose(self, session: SessionRow) -> dict[str, Any]:
        """An author's name is only what the file claims, and may be the user's own."""
        if session.author:
            return {"author": session.author, "third_party": True}
        return {"owner": self._snapshot.owner_of(session.id) or self._snapshot.member}


def _each_row_once(excerpts: list[Excerpt]) -> list[Excerpt]:
    first: dict[int, Excerpt] = {}
    for one in excerpts:
        first.setdefault(one.row, one)
    return list(first.values())
