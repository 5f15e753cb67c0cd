"""Keeping each stored session's project right as evidence arrives and `[projects]` changes."""

from collections import Counter, defaultdict
from pathlib import Path

from aggregator.ingest.batch import Batch
from aggregator.ingest.git_evidence import evidence_in, may_tell, remotes_in, run_at_home
from aggregator.ingest.project_groups import Start, assign
from aggregator.ingest.sessions import SessionWriter
from aggregator.model import Observation
from aggregator.store.catalog import Catalog
from aggregator.store.local.archive import Archive
from aggregator.store.rows import ObservationRow, SessionRow
from aggregator.store.tables import Contains, Present, above
from aggregator.util.projects import Aliases, folder_key

_READ_TO = "git evidence"
_SESSIONS_A_STEP = 200

Corrections = dict[tuple[str, str], dict[str, object]]
"""By source and session id, the fields that are to change."""


def note_excluded(sessions: SessionWriter, batches: list[Batch]) -> None:
    """Keep the evidence of sessions that are not stored, so that their other folders are known."""
    if not any(row.withheld and row.cwd for row in sessions.changed.values()):
        return
    for batch in batches:
        events = defaultdict(list)
        for item in batch.items:
            if isinstance(item, Observation):
                events[item.session_id].append(item)
        for name, own in events.items():
            row = sessions.session(batch.source.name, name)
            if not (row.withheld and row.cwd) or row.author:
                continue
            # An earlier batch may have held a `cd`.
            if any(folder_key(one).lower() != folder_key(row.cwd).lower() for one in row.visited):
                continue
            outputs = {item.call_key: item.text for item in own}
            commands = {at: item.tool.command or "" for at, item in enumerate(own) if item.tool}
            for at in run_at_home(commands.items(), row.cwd):
                output = outputs.get(own[at].key, "")
                found = evidence_in(commands[at], own[at].text, output, row.cwd)
                row.evidence = tuple(dict.fromkeys([*row.evidence, *found]))


class ProjectKeeper:
    """Works out what must change in the sessions' rows. It needs no transcript's file."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._observations = archive.table(ObservationRow)
        self._read_to = int(archive.fact(_READ_TO) or 0)
        self._settled: object = None

    def new_evidence(self, catalog: Catalog) -> Corrections:
        """From the git commands stored since the last time. Evidence is only ever added."""
        if self._read_to == self._archive.seq:
            return {}
        new = self._observations.values(
            "session", "command", seq=above(self._read_to), command=Contains("git")
        )
        ids = sorted({session for session, command in new if may_tell(command)})
        rows = [row for one in ids if (row := catalog.sessions.get(one)) and not row.author]
        corrections: Corrections = {}
        for at in range(0, len(rows), _SESSIONS_A_STEP):
            some = {row.id: row for row in rows[at : at + _SESSIONS_A_STEP] if row.cwd}
            for session, found in self._evidence(some).items():
                row = some[session]
                if (evidence := tuple(dict.fromkeys([*row.evidence, *found]))) != row.evidence:
                    repository = row.repository or next(iter(remotes_in(evidence)), None)
                    changes = dict[str, object](evidence=evidence, repository=repository)
                    corrections[row.source, row.session_id] = changes
        return corrections

    def mark_read(self) -> None:
        self._read_to = self._archive.seq

    def save_progress(self) -> None:
        """The commands after this are read again after a restart, to no effect."""
        self._archive.set_fact(_READ_TO, str(self._archive.seq))

    def new_projects(
        self, catalog: Catalog, aliases: Aliases, homes: tuple[Path, ...]
    ) -> Corrections:
        if (state := (catalog.provenance, aliases, homes)) == self._settled:
            return {}
        rows = [(row, Start.of(row)) for row in catalog.every_row() if row.cwd]
        assigned = assign(Counter(start for _, start in rows), aliases, homes)
        corrections: Corrections = {
            (row.source, row.session_id): {
                "main_checkout": start.main_checkout,
                **assigned[start]._asdict(),
            }
            for row, start in rows
            if (row.project, row.checkout) != assigned[start]
        }
        self._settled = None if corrections else state
        return corrections

    def _evidence(self, sessions: dict[int, SessionRow]) -> dict[int, list[str]]:
        table, commands = self._observations, defaultdict(list)
        fields = "session", "idx", "id", "command"
        stored = table.values(*fields, session=list(sessions), type="tool_use", command=Present())
        for session, _, row_id, command in sorted(stored):
            commands[session].append((row_id, command))
        calls = [
            row_id
            for session, own in commands.items()
            for row_id in run_at_home(own, sessions[session].cwd or "")
        ]
        results = table.values("id", "session", "call", "command", "text", call=calls)
        arguments = dict[int, str](table.values("id", "text", id=calls))
        found: dict[int, list[str]] = defaultdict(list)
        for _, session, call, command, output in sorted(results):
            cwd = sessions[session].cwd or ""
            found[session] += evidence_in(command or "", arguments[call], output, cwd)
        return found
