"""Analysis: the terms under which every store indexes an observation, a record or a title.

| Field      | Holds                                                                           |
|------------|---------------------------------------------------------------------------------|
| `text`     | Every word, unstemmed and in order. It decides what matches                     |
| `subwords` | Parts of identifiers, and names like `c++`                                      |
| `prose`    | Prose only, stemmed; a short message with a short one before it. It ranks       |
| `facets`   | `key=value` terms. `kind=title` flags a title                                   |
"""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from aggregator.store.commits import SHORT_HASH, claims
from aggregator.store.labels import (
    EXACT_CHANGED,
    EXACT_ID,
    LONG_COMMAND,
    OPEN_STATES,
    path_spelling,
    split_tool_name,
)
from aggregator.store.prose import is_ask, is_prose
from aggregator.store.query import PROSE_FACET
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow
from aggregator.text.commands import may_be_shortened
from aggregator.text.english import STOP_WORDS, stems
from aggregator.text.folding import MAX_WORD_BYTES, WORD, fold, fold_label
from aggregator.text.identifiers import subwords
from aggregator.text.passages import SHORT_CHARACTERS
from aggregator.util.paths import slashed

Indexed = SessionRow | RecordRow | ObservationRow
"""A session stands for its title."""

_BATCH_CHARACTERS = 100_000  # so that the passes over them stay in the processor's cache


class Analysed(NamedTuple):
    """One row's fields. `text` is folded and in lower case, and has yet to be cut into words."""

    facets: list[str]
    text: str = ""
    subwords: str = ""
    prose: str | None = None


def idf(rows: int, among: int) -> float:
    return math.log(1 + (max(among - rows, 0) + 0.5) / (rows + 0.5))


def holds_all(text: str, verbatim: Iterable[str]) -> bool:
    folded = fold(text).lower()
    return all(one in folded for one in verbatim)


def record_ids(row: RecordRow) -> list[str]:
    """Its own id, then any others under which it was saved."""
    return [row.stable_id, *(pair.value for pair in row.keys + row.hidden_keys if pair.key == "id")]


def analysed(
    rows: Iterable[Indexed],
    message_before: Callable[[ObservationRow], str],
    commit_sources: Container[str],
) -> Iterator[tuple[Indexed, Analysed]]:
    """`message_before` is asked of each observation in turn."""
    for some in _in_batches(rows):
        texts = [fold(_text_of(row)) for row in some]
        for row, text, parts in zip(some, texts, subwords(texts), strict=True):
            if isinstance(row, ObservationRow):
                yield row, _observation(row, text, parts, message_before(row))
            elif isinstance(row, RecordRow):
                yield row, _record(row, text, parts, row.source in commit_sources)
            else:
                yield row, _fields(["kind=title"], text, parts, "")


def _in_batches(rows: Iterable[Indexed]) -> Iterator[list[Indexed]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += 0 if isinstance(row, SessionRow) else row.length
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def _text_of(row: Indexed) -> str:
    if isinstance(row, ObservationRow):
        return row.text
    if isinstance(row, RecordRow):
        return f"{row.subject}\n{row.text}\n{' '.join(row.tags)}"
    return row.name or ""


def _observation(row: ObservationRow, text: str, parts: str, message_before: str) -> Analysed:
    if row.echo:  # only so that a call can be traced to the session that is making it
        return Analysed(["kind=hidden", f"echo={row.key}"])
    facets = _folded(_observation_facets(row))
    facets += [f"{EXACT_CHANGED}={path_spelling(file.path)}" for file in row.changed_files]
    return _fields(facets, text, parts, _context(row, message_before))


def _context(row: ObservationRow, message_before: str) -> str | None:
    """What is read with a row's own text. None if that is no prose."""
    if not is_prose(row):
        return None
    return message_before if max(row.length, len(message_before)) < SHORT_CHARACTERS else ""


def _record(row: RecordRow, text: str, parts: str, is_commit: bool) -> Analysed:
    facets = _folded(_record_facets(row)) + [f"{EXACT_ID}={name}" for name in record_ids(row)]
    fields = _fields(facets, text, parts, row.subject)
    if is_commit:  # a hash is searched for at whatever length git cut it to
        name = row.stable_id.removeprefix(f"{row.source}:")
        starts = (name[:size] for size in range(SHORT_HASH, 17))
        return fields._replace(subwords=" ".join([parts, *starts]))
    return fields


def _fields(facets: list[str], folded: str, parts: str, context: str | None) -> Analysed:
    lower = folded.lower()  # far faster than a tokenizer does it, word by word
    if context is None:
        return Analysed(facets, lower, parts)
    found = WORD.findall(f"{fold(context).lower()} {lower} {parts}")
    kept = [word for word in found if word not in STOP_WORDS and len(word) < MAX_WORD_BYTES]
    return Analysed([*facets, PROSE_FACET], lower, parts, " ".join(stems(kept)))


def _folded(facets: Iterable[str]) -> list[str]:
    return [facet.lower() if facet.isascii() else fold_label(facet) for facet in facets]


def _observation_facets(row: ObservationRow) -> Iterator[str]:
    yield "kind=observation"
    yield f"type={row.type}"
    if is_ask(row):
        yield "ask=yes"
    if row.model:
        yield f"model={row.model}"
    if row.is_error is not None:
        yield "is=error" if row.is_error else "is=ok"
    if row.tool:
        yield f"tool={row.tool}"
        server, name = split_tool_name(row.tool)
        if server:
            yield from (f"server={server}", f"tool={name}")
    if row.command and may_be_shortened(row.command):
        yield f"{LONG_COMMAND}={row.call or row.id}"
    for file in row.changed_files:
        yield from ("did=change", f"changed={slashed(file.path)}")
    for claim in claims(row):
        yield from ("did=commit", f"made={claim.hash[:SHORT_HASH]}")
        yield f"made_subject={claim.subject}"


def _record_facets(row: RecordRow) -> Iterator[str]:
    yield from ("kind=record", f"source={row.source}", f"id={row.stable_id}")
    yield from (f"tag={tag}" for tag in row.tags)
    yield f"host={row.host}"
    yield from (f"topic={topic}" for topic in row.topics)
    yield from (f"{pair.key}={pair.value}" for pair in row.keys + row.hidden_keys)
    if row.state:
        yield f"state={row.state}"
        yield "state=open" if row.state in OPEN_STATES else "state=closed"
    if row.project:
        yield f"project={row.project}"
    if row.branch:
        yield f"branch={row.branch}"
