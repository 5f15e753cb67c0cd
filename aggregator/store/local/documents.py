"""The index's documents: one for each observation, record and session title.

Beside the fields of `store.analysis`, `session` is the session's `id`, or 0 for a record, and `row`
is the row itself, since DuckDB is slow to read scattered bodies.
"""

import msgspec
from tantivy import Document, Filter, Index, SchemaBuilder, TextAnalyzerBuilder, Tokenizer

from aggregator.store.analysis import Analysed, Indexed
from aggregator.store.rows import ObservationRow, RecordRow
from aggregator.text.folding import MAX_WORD_BYTES

VERSION = 6
"""Raise it when anything here, in `store.analysis` or in `aggregator.text` changes the index."""

SCHEMA = (
    SchemaBuilder()
    .add_text_field("text", tokenizer_name="words")
    .add_text_field("subwords", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("prose", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("facets", tokenizer_name="raw", index_option="basic")
    .add_integer_field("id", indexed=True, fast=True)
    .add_integer_field("session", indexed=True, fast=True)
    .add_integer_field("idx", fast=True)
    .add_integer_field("ts", fast=True)
    .add_integer_field("created", fast=True)
    .add_bytes_field("row", stored=True)
    .build()
)

_Stored = tuple[ObservationRow | None, RecordRow | None]
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored).decode


def register_tokenizers(index: Index) -> None:
    words = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(MAX_WORD_BYTES))
    index.register_tokenizer("words", words.build())


def stored_row(document: Document) -> ObservationRow | RecordRow | None:
    """None for a title."""
    data = document.get_first("row")
    observation, record = _decode(data) if data else (None, None)
    return observation or record


def document_of(row: Indexed, fields: Analysed) -> Document:
    document = Document()
    document.add_integer("id", row.id)
    for facet in fields.facets:
        document.add_text("facets", facet)
    if fields.text:
        document.add_text("text", fields.text)
    if fields.subwords:
        document.add_text("subwords", fields.subwords)
    if fields.prose:
        document.add_text("prose", fields.prose)
    if isinstance(row, ObservationRow):
        document.add_integer("ts", row.ts)
        document.add_integer("session", row.session)
        document.add_integer("idx", row.idx)
        if not row.echo:
            document.add_bytes("row", _encode((row, None)))
    elif isinstance(row, RecordRow):
        document.add_integer("ts", row.updated_at)
        document.add_integer("session", 0)
        document.add_integer("created", row.created_at)
        document.add_bytes("row", _encode((None, row)))
    else:
        document.add_integer("ts", row.first_ts or 0)
        document.add_integer("session", row.id)
    return document
