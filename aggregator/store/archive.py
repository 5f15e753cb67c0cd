"""The DuckDB file: the only copy of history once the agents have deleted theirs."""

import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import msgspec
from msgspec.structs import replace

from aggregator.errors import AggregatorError
from aggregator.locations import sync_folder
from aggregator.store.columns import insert_statement, select_list, to_arrow
from aggregator.store.gate import Gate
from aggregator.store.migrations import MIGRATIONS
from aggregator.store.rows import ObservationRow, PieceRow, RecordRow, Row

PIECE = 8_000
"""Characters of text in one row: at most 32 KB. Far larger values exhaust DuckDB's memory limit."""
_PIECES_PER_INSERT = 1_000
_MEMORY_LIMIT, _CACHE = "256MB", "80MB"
_VACUUM_TASKS = 2  # each rewrites whole row groups in a checkpoint, while the writer waits
SETTINGS: dict[str, Any] = {
    "memory_limit": _MEMORY_LIMIT,
    "threads": 2,
    "checkpoint_threshold": "20MB",  # until then, all that is written stays in memory
    "max_vacuum_tasks": _VACUUM_TASKS,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_DAMAGE = re.compile("Corrupt database|Could not read (enough|all) bytes|Serialization Error")

RowT = TypeVar("RowT", bound=Row)
TextRowT = TypeVar("TextRowT", ObservationRow, RecordRow)


def among(column: str, kind: str = "BIGINT") -> str:
    """SQL for "the column is one of these", which takes a list as its parameter."""
    return f"{column} IN (SELECT unnest(?::JSON::{kind}[]))"


class Archive:
    """Any thread may read, and one at a time may write."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self.damage: AggregatorError | None = None
        """Set once a read has met any. Opened again, the file is then only read."""
        self._gate = Gate()
        if not path.exists():
            self._create()
        elif not read_only and Path(f"{path}.wal").exists():
            self._open(path, read_only=True)  # or closing would write the log into one we refuse
            with closing(self._database):
                self._version()
        self._open(path, read_only)
        try:
            self._migrate()
            self.seq = int(self.fact("seq") or 0)
            """The last number given out and committed."""
        except BaseException:
            self._database.close()
            raise
        self._next_seq = self.seq

    def close(self) -> None:
        with self._gate.shut():
            self._database.close()

    def reopen(self) -> None:
        """After a failed write, such as on a full disk, DuckDB refuses all else until then."""
        with self._gate.shut():
            self._database.close()
            try:
                self._open(self.path, read_only=bool(self.damage) or not self.path.exists())
            except AggregatorError:
                self._open(self.path, read_only=True)
            self.seq = self._next_seq = int(self.fact("seq") or 0)

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """For a batch of many. Merging its row groups with the last would compress those again."""
        self.query("SET max_vacuum_tasks = 0")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # after a failed write it is opened again
                self.query(f"SET max_vacuum_tasks = {_VACUUM_TASKS}")
        self._drop_cache()

    def _drop_cache(self) -> None:
        """DuckDB keeps every block that it writes until it is at its limit, which is for bursts."""
        with self._gate.shut_if_empty() as is_alone, suppress(duckdb.OutOfMemoryException):
            if is_alone:  # or a reader would meet the lower limit
                self.query(f"SET memory_limit = '{_CACHE}'; SET memory_limit = '{_MEMORY_LIMIT}'")

    def copy_to(self, path: Path) -> None:
        """A consistent copy without any deleted row's bytes. It appears whole or not at all."""
        draft = _draft_of(path)
        try:
            self.query(_attaching(draft, "copy"))
            try:
                self.query("COPY FROM DATABASE archive TO copy")
                self.query("CHECKPOINT copy")
            finally:
                self.query("DETACH copy")
            draft.chmod(0o600)
            draft.replace(path)
            sync_folder(path.parent)
        except (duckdb.Error, OSError) as error:
            raise AggregatorError(
                f"The archive cannot be copied: {str(error).splitlines()[0].rstrip('.')}.",
                "It is as it was. Make room for a second copy of it, and try again.",
            ) from error
        finally:
            _draft_of(path)

    def rewrite(self) -> None:
        """Swap the file for a copy of itself, since deleting a row leaves its bytes behind."""
        fresh = self.path.with_name(f"{self.path.name}.fresh")
        self.copy_to(fresh)
        with self._gate.shut():
            try:
                self.query("FORCE CHECKPOINT archive")  # so that no log is left for the new file
                self._database.close()
                fresh.replace(self.path)
                sync_folder(self.path.parent)
            finally:
                fresh.unlink(missing_ok=True)
                self.reopen()
        shutil.rmtree(f"{self.path}.tmp", ignore_errors=True)  # what a crash left of spilled rows
        for earlier in self.path.parent.glob(f"{self.path.stem}.format-*"):
            earlier.unlink()

    def _create(self) -> None:
        """Under another name, so that a crash now leaves nothing that looks damaged."""
        draft = _draft_of(self.path)
        self._open(draft)
        with closing(self._database):
            self._apply_migrations(0)
            self.query("CHECKPOINT archive")
        Path(f"{self.path}.wal").unlink(missing_ok=True)  # of an archive that was moved aside
        draft.replace(self.path)

    def _open(self, path: Path, read_only: bool = False) -> None:
        self.is_read_only = read_only
        self._threads = threading.local()
        self._database = duckdb.connect(config={**SETTINGS, "temp_directory": f"{self.path}.tmp"})
        try:
            self._database.execute("SET GLOBAL TimeZone = 'UTC'")
            self._database.execute(_attaching(path, "archive", read_only))
            if not read_only:
                path.chmod(0o600)
        except (duckdb.Error, OSError, UnicodeError) as error:
            self._database.close()
            raise self._unusable(str(error)) from error

    def _unusable(self, why: str) -> AggregatorError:
        return AggregatorError(
            f"The archive {self.path} cannot be used: {why.splitlines()[0].rstrip('.')}.",
            "It has been left as it is. Close any other program that has it open, and check the"
            " disk's free space. If it is damaged, run `aggregator service stop`, move it and any"
            f" {self.path.name}.wal aside to start a new one, and restore a backup with"
            " `aggregator import`.",
        )

    def _version(self) -> int:
        try:
            version = int(self.fact("format") or "")
        except (duckdb.Error, ValueError) as error:
            raise self._unusable("it is damaged, or is not aggregator's") from error
        if version > len(MIGRATIONS):
            earlier = self._copy_of_format(len(MIGRATIONS))
            way_back = f"put {earlier.name}, the copy from before the migration, in its place"
            if not earlier.exists():
                way_back = "restore an earlier backup with `aggregator import`"
            raise AggregatorError(
                f"The archive {self.path} has format {version}, and this version of aggregator"
                f" reads formats up to {len(MIGRATIONS)}.",
                f"It has been left as it is. Upgrade aggregator; or move it and any"
                f" {self.path.name}.wal aside, and {way_back}.",
            )
        return version

    def _copy_of_format(self, version: int) -> Path:
        return self.path.with_suffix(f".format-{version}.duckdb")

    def _migrate(self) -> None:
        if (version := self._version()) == len(MIGRATIONS):
            return
        self.copy_to(self._copy_of_format(version))
        try:
            self._apply_migrations(version)
        except duckdb.Error as error:
            raise self._unusable(f"it cannot be brought to the new format: {error}") from error

    def _apply_migrations(self, version: int) -> None:
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            self._cursor.execute(
                f"BEGIN; {step}; UPDATE facts SET value = '{number}' WHERE name = 'format'; COMMIT"
            )

    @property
    def _cursor(self) -> duckdb.DuckDBPyConnection:
        if not hasattr(self._threads, "cursor"):
            self._threads.cursor = self._database.cursor().execute("USE archive")
        cursor: duckdb.DuckDBPyConnection = self._threads.cursor
        return cursor

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run one statement. A list or set is passed as JSON, far faster than value by value."""
        with self._gate.passing():
            try:
                return self._cursor.execute(sql, list(map(_parameter, parameters))).fetchall()
            except (duckdb.IOException, duckdb.FatalException, duckdb.SerializationException) as e:
                if not _DAMAGE.search(str(e)):
                    raise
                self.damage = self._unusable(f"it is damaged: {e}")
                with suppress(duckdb.Error):
                    self._database.execute("PRAGMA disable_checkpoint_on_shutdown")
                raise self.damage from e

    def select(
        self, row_type: type[RowT], where: str = "true", *parameters: object, **instead: str
    ) -> list[RowT]:
        """Rows of a table. A long text comes cut to its first piece: see `with_whole_text`."""
        columns = select_list(row_type, **instead)
        found = self.query(f"SELECT {columns} FROM {row_type.table} WHERE {where}", *parameters)
        return msgspec.convert(found, list[row_type])  # type: ignore[valid-type]

    def with_keys(
        self,
        row_type: type[RowT],
        keys: set[int],
        near: Mapping[str, Sequence[Any]],
        **instead: str,
    ) -> list[RowT]:
        """The rows with these keys: at least all that have, in any column, one of `near`'s values.

        DuckDB can skip row groups by those, and by a hash it cannot. Mostly nothing is found, and
        looking through the keys alone costs a fraction of reading rows.
        """
        places = [
            place
            for column, values in near.items()
            if keys and values
            for (place,) in self.query(
                f"SELECT rowid FROM {row_type.table}"
                f" WHERE {column} BETWEEN ? AND ? AND {among('key')}",
                min(values),
                max(values),
                keys,
            )
        ]
        if not places:
            return []
        where = f"rowid BETWEEN ? AND ? AND {among('key')}"
        return self.select(row_type, where, min(places), max(places), keys, **instead)

    def with_whole_text(self, rows: list[TextRowT]) -> list[TextRowT]:
        cut = {row.id: row for row in rows if row.length > len(row.text)}
        if cut:
            rest: dict[int, list[PieceRow]] = {}
            where = f"id BETWEEN ? AND ? AND {among('id')}"
            for piece in self.select(PieceRow, where, min(cut), max(cut), list(cut)):
                rest.setdefault(piece.id, []).append(piece)
            for row_id, pieces in rest.items():
                pieces.sort(key=lambda piece: piece.piece)
                cut[row_id].text += "".join(piece.text for piece in pieces)
        return rows

    def fact(self, name: str) -> str | None:
        found = self.query("SELECT value FROM facts WHERE name = ?", name)
        return found[0][0] if found else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.damage:
            raise self.damage
        self._next_seq = self.seq
        self._cursor.begin()
        try:
            yield
            if self.has_changed_rows:
                self.query("UPDATE facts SET value = ? WHERE name = 'seq'", str(self._next_seq))
        except BaseException:
            with suppress(duckdb.Error):  # the first error is the one that names the cause
                self._cursor.rollback()
            raise
        self._cursor.commit()
        self.seq = self._next_seq

    @property
    def has_changed_rows(self) -> bool:
        """In the transaction under way."""
        return self._next_seq != self.seq

    def next_seq(self) -> int:
        self._next_seq += 1
        return self._next_seq

    def set_fact(self, name: str, value: str) -> None:
        self.query("DELETE FROM facts WHERE name = ?", name)
        self.query("INSERT INTO facts VALUES (?, ?)", name, value)

    def insert(self, rows: Sequence[Row]) -> None:
        if rows:
            self._with_incoming(rows, insert_statement(type(rows[0]), "incoming"))

    def replace(self, rows: Sequence[Row], *key: str) -> None:
        """Insert rows in place of any that agree with them in the key's columns."""
        if rows:
            table = rows[0].table
            same = " AND ".join(f'{table}."{column}" = incoming."{column}"' for column in key)
            self._with_incoming(
                rows,
                f"DELETE FROM {table} USING incoming WHERE {same}",
                insert_statement(type(rows[0]), "incoming"),
            )

    def update(self, rows: Sequence[ObservationRow], *columns: str) -> None:
        if rows:
            changes = ", ".join(f"{column} = incoming.{column}" for column in columns)
            self._with_incoming(
                rows,
                f"UPDATE observations SET {changes} FROM incoming"
                " WHERE observations.id = incoming.id",
            )

    def _with_incoming(self, rows: Sequence[Row], *statements: str) -> None:
        table = to_arrow(rows)
        for statement in statements:
            self._cursor.register("incoming", table)
            try:
                self._cursor.execute(statement)
            finally:
                self._cursor.unregister("incoming")

    def insert_with_text(self, rows: list[TextRowT]) -> None:
        """Insert rows whose text may be long."""
        self.insert([replace(r, text=r.text[:PIECE]) if len(r.text) > PIECE else r for r in rows])
        pieces = [
            PieceRow(row.id, at // PIECE, row.text[at : at + PIECE])
            for row in rows
            if len(row.text) > PIECE
            for at in range(PIECE, len(row.text), PIECE)
        ]
        for start in range(0, len(pieces), _PIECES_PER_INSERT):
            self.insert(pieces[start : start + _PIECES_PER_INSERT])

    def delete(self, table: str, ids: Iterable[int], column: str = "id") -> None:
        if ids := list(ids):
            self.query(f"DELETE FROM {table} WHERE {among(column)}", ids)


def _attaching(path: Path, name: str, read_only: bool = False) -> str:
    quoted = str(path).replace("'", "''")
    how = "READ_ONLY" if read_only else "ROW_GROUP_SIZE 8192, STORAGE_VERSION 'v2.0.0'"
    return f"ATTACH '{quoted}' AS {name} (TYPE duckdb, {how})"


def _draft_of(path: Path) -> Path:
    """A name to write under, cleared of what an earlier attempt left."""
    draft = path.with_name(f"{path.name}.draft")
    for file in (draft, Path(f"{draft}.wal")):
        with suppress(OSError):  # writing it will name the cause
            file.unlink()
    return draft


def _parameter(value: object) -> object:
    return msgspec.json.encode(value).decode() if isinstance(value, list | set) else value
