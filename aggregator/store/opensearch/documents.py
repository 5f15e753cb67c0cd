"""A push's rows as documents. Their ids come from the share, so a member can write only their own.

A row is kept whole in the stored field `row`, but for a long text, which is in `body`.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from aggregator.store.analysis import Analysed, Indexed, analysed
from aggregator.store.opensearch.cluster import Json
from aggregator.store.opensearch.indices import (
    DETAILS,
    FIELD_MARKS,
    GAP,
    ROWS,
    SESSIONS,
    facet_list,
    word_list,
)
from aggregator.store.prose import is_ask
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.remote.messages import Share
from aggregator.store.remote.pushing import Part, Placed, Push
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, UsageRow
from aggregator.text.commands import ends, may_be_shortened, whole_command
from aggregator.text.folding import MAX_WORD_BYTES, WORD, fold_label
from aggregator.util.clock import to_micros
from aggregator.util.paths import slashed

_FIRST_TIME, _LAST_TIME = (to_micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (100, 9000))
_SHORT_TEXT = 4_000
_END = "\x03\x03"  # so that a text's last two letters start a trigram too

_Stored = TypeVar("_Stored")


class Document(NamedTuple):
    index_name: str
    id: str
    fields: Json
    """Empty for a tombstone, which keeps a late copy of an earlier version from being stored."""


def stored(hit: Json, kind: type[_Stored]) -> _Stored:
    """The row in a hit."""
    fields = hit["fields"]
    row: Any = msgspec.json.decode(fields["row"][0], type=kind)
    if "body" in fields:
        row.text = fields["body"][0]
    return row  # type: ignore[no-any-return]


class Documents:
    """Those of one push."""

    def __init__(self, share: Share, push: Push, highest: int, now: int) -> None:
        """A row with an id up to `highest` is no news to a snapshot that is already open."""
        self._share, self._push = share, push
        self._base = share.number * LOCAL_IDS
        self._first_new, self._now = self._base + highest + 1, now
        self._commits = {one.name for one in share.sharing.sources if one.role == "commits"}

    def __iter__(self) -> Iterator[Document]:
        push = self._push
        sessions = list(map(self._session, push.sessions))
        for row in sessions:
            fields = self._common(row.id) | {"added": self._now, "row": _json(row)}
            yield Document(SESSIONS, str(row.id), fields)
            if not row.name:
                yield Document(ROWS, str(row.id), {})
        places = {self._id(one.row.id): one for one in push.observations}
        rows: list[Indexed] = [row for row in sessions if row.name]
        rows += [self._observation(one.row) for one in places.values()]
        rows += map(self._record, push.records)
        for one, terms in analysed(rows, lambda _: "", self._commits):
            fields = self._common(one.id) | _terms(terms)
            if isinstance(one, ObservationRow):
                fields |= self._of_observation(one, places[one.id])
            elif isinstance(one, RecordRow):
                fields |= self._of_record(one)
            else:
                fields |= {"table": "titles", "session": one.id, "ts": one.first_ts or 0}
            yield Document(ROWS, str(one.id), fields)
        yield from map(self._usage, push.usage)
        if push.part:
            yield self._part(push.part)

    def _id(self, local: int) -> int:
        return self._base + local % LOCAL_IDS

    def _common(self, row_id: int) -> Json:
        added = self._now if row_id >= self._first_new else 1
        share, version = self._share.number, self._push.version
        return {"id": row_id, "share": share, "version": version, "added": added}

    def _session(self, row: SessionRow) -> SessionRow:
        hosts, version = (self._share.sharing.host,), self._push.version
        times = _times(row, "first_ts", "last_ts")
        return replace(row, id=self._id(row.id), seq=version, hosts=hosts, author=None, **times)

    def _observation(self, row: ObservationRow) -> ObservationRow:
        ids = {"id": self._id(row.id), "session": self._id(row.session)}
        return replace(
            row,
            **ids,
            **_times(row, "ts"),
            call=row.call and self._id(row.call),
            length=len(row.text),
        )

    def _record(self, row: RecordRow) -> RecordRow:
        host = self._share.sharing.host
        return replace(
            row,
            id=self._id(row.id),
            host=host,
            length=len(row.text),
            **_times(row, "created_at", "updated_at"),
        )

    def _of_observation(self, row: ObservationRow, place: Placed) -> Json:
        changed = [file.path for file in row.files if file.action != "read"]
        return {
            "table": row.table,
            **{name: getattr(row, name) for name in _OBSERVATION_COLUMNS},
            "turn": self._id(place.turn),
            "before": place.before and self._id(place.before),
            "is_ask": is_ask(row),
            "changes_files": bool(changed),
            "changed_path": changed,
            "has_command": row.command is not None,
            "cmd": [fold_label(part) + _END for part in _command(row)],
            "path": [fold_label(slashed(file.path)) + _END for file in row.files],
            **_kept(row),
        }

    def _of_record(self, row: RecordRow) -> Json:
        owner = "" if row.source in self._commits else self._share.owner
        times = {"ts": row.updated_at, "created": row.created_at}
        about = {"source": row.source, "twin": f"{owner} {row.stable_id}"}
        return {"table": row.table, "session": 0, **times, **about, **_kept(row)}

    def _usage(self, row: UsageRow) -> Document:
        row = replace(row, session=self._id(row.session), **_times(row, "ts"))
        fields = self._common(row.session) | {
            "id": row.key,
            "table": row.table,
            **{name: getattr(row, name) for name in _USAGE_COLUMNS},
            "context": row.input + row.cache_read + row.cache_write,
            "row": _json(row),
        }
        return Document(DETAILS, f"{row.session}-{row.key}", fields)

    def _part(self, part: Part) -> Document:
        session = self._id(part.session)
        fields = self._common(session) | {"id": part.number, "session": session, "table": "parts"}
        last = {"mark": part.mark} if part.number + 1 == part.count else {}
        return Document(
            DETAILS, f"{session}-part-{part.number}", fields | last | {"row": _json(part)}
        )


_OBSERVATION_COLUMNS = "session idx ts call type model is_error abandoned echo".split()
_USAGE_COLUMNS = """session ts after_idx model purpose service_tier input output cache_read
cache_write cache_write_1h reasoning""".split()


def _times(row: object, *fields: str) -> dict[str, int]:
    """Such as every reader can show, whatever was sent."""
    given = {field: getattr(row, field) for field in fields}
    return {name: min(max(at, _FIRST_TIME), _LAST_TIME) for name, at in given.items() if at}


def _terms(terms: Analysed) -> Json:
    words = [
        word if len(word) < MAX_WORD_BYTES // 4 or len(word.encode()) < MAX_WORD_BYTES else GAP
        for word in WORD.findall(terms.text)
    ]
    texts = {"text": " ".join(words), "subwords": terms.subwords, "prose": terms.prose or ""}
    lists = defaultdict(list)
    for field, text in texts.items():
        ending = f" {FIELD_MARKS[field]}"
        for word in set(text.split()) - {GAP}:
            lists[word_list(word[:2])].append(word + ending)
    for facet in terms.facets:
        lists[facet_list(facet)].append(facet)
    return {name: text for name, text in texts.items() if text} | {"facets": terms.facets, **lists}


def _command(row: ObservationRow) -> list[str]:
    if row.command is None:
        return []
    whole = may_be_shortened(row.command) and whole_command(row.command, row.text)
    return [whole] if whole else [part for part in ends(row.command) if part]


def _kept(row: ObservationRow | RecordRow) -> Json:
    if len(row.text) <= _SHORT_TEXT:
        return {"row": _json(row)}
    return {"row": _json(replace(row, text="")), "body": row.text}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
