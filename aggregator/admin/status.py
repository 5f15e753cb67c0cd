"""What is in the store, where it came from, and what is wrong."""

import os
from datetime import tzinfo
from typing import cast

from aggregator.embeddings import report
from aggregator.engine import Engine
from aggregator.errors import UsageError
from aggregator.history import contents
from aggregator.history.context import RequestContext
from aggregator.ingest import unhiding
from aggregator.replies import (
    Capabilities,
    IndexState,
    IngestReport,
    Place,
    Skipped,
    SourceStatus,
    SourceSummary,
    Status,
)
from aggregator.replies.embedding import EmbeddingState
from aggregator.store.local.diagnostics import skipped_units
from aggregator.store.local.migrations import MIGRATIONS
from aggregator.store.local.selects import LocalTables
from aggregator.store.protocol import Snapshot
from aggregator.store.query import RECORDS
from aggregator.store.rows import ProblemRow
from aggregator.text.prose import counted

_NAMED_FILES = 50
_NAMED_LINES = 10


class Overview:
    """The state of the store, its sources and its background work, as one caller sees it."""

    def __init__(self, engine: Engine, snapshot: Snapshot, zone: tzinfo) -> None:
        self._engine = engine
        self._sync = engine.sync
        self._sources = engine.store.sources
        self._snapshot = snapshot
        self._tables = LocalTables(engine.store.archive, snapshot)
        self._zone = zone

    def index(self) -> IndexState:
        """From the catalog and not the tables, which a rewrite of the archive would hold up."""
        catalog, progress = self._snapshot.catalog, self._sync.progress
        subagents = len(catalog.parents)  # one whose parent is not here is listed as a session
        state = IndexState(
            state="indexing" if self._sync.catching_up_since or progress.files else "ready",
            sessions=len(catalog.sessions) - subagents,
            subagents=subagents,
            observations=sum(row.observations for row in catalog.sessions.values()),
            records=self._snapshot.count(RECORDS),
            files_done=progress.files_done,
            files=progress.files,
            bytes_done=progress.bytes_done,
            bytes=progress.bytes,
        )
        if link := self._engine.team.link:
            state["team"] = link.membership.url
        if failure := self._sync.failure:
            state["state"], state["problem"] = "failing", str(failure)
        return state

    def embedding(self) -> EmbeddingState:
        self._engine.embeddings.wait_for_counts()
        return report.state_of(self._engine.embeddings)

    def capabilities(self, context: RequestContext) -> Capabilities:
        """`context` has the team's rows too."""
        own = {source["name"]: source for source in self.sources()}
        sources = own | {
            one["name"]: cast(SourceSummary, own.get(one["name"], {}) | one)
            for one in (contents.sources(context) if context.snapshot.is_remote else ())
        }
        return contents.capabilities(context, [*sources.values()], self.index(), self.embedding())

    def status(self) -> Status:
        sources = []
        for summary in self.sources():
            source = self._sources.get(summary["name"])
            skipped = self._skipped(summary["name"])
            roots = source.roots if source else ()
            sources.append(
                SourceStatus(
                    **summary,
                    looked_in=[Place(path=root, exists=os.path.exists(root)) for root in roots],
                    files=self._sync.unit_counts.get(summary["name"], 0),
                    skipped_count=sum(file["count"] for file in skipped),
                    skipped=skipped[:_NAMED_FILES],
                )
            )
        status = Status(
            ok=True,
            data_folder=str(self._engine.locations.data),
            config_file=str(self._engine.locations.config),
            format=len(MIGRATIONS),
            sources=sources,
            index=self.index(),
            embedding=self.embedding(),
        )
        store = self._engine.store
        if counts := unhiding.counts(store.archive, store.catalog):
            status["hidden"] = counts
        return status

    def ingest_report(self, names: list[str]) -> IngestReport:
        """The status of these sources, or of all, with what they have newly skipped."""
        status = self.status()
        known = [source["name"] for source in status["sources"]]
        if unknown := [name for name in names if name not in known]:
            remedy = f"Choose from {', '.join(known)}."
            raise UsageError(f"No source is named {unknown[0]}.", remedy)
        status["sources"] = [s for s in status["sources"] if s["name"] in (names or known)]
        return IngestReport(**status, newly_skipped=self._sync.report_problems(names or known))

    def sources(self) -> list[SourceSummary]:
        failing = [name for name, problems in self._sync.problems.items() if problems]
        names = {*self._sources, *failing} - self._snapshot.unseen.sources
        groups = contents.session_groups(self._tables)
        return [self._source(name, groups) for name in sorted(names)]

    def warnings(self) -> list[str]:
        """What any answer may be missing."""
        warnings = (
            [f"New history is not being read. {self._sync.failure}"] if self._sync.failure else []
        )
        progress = self._sync.progress
        if self._engine.store.index.is_rebuilding:
            warnings.append(
                "The text index is being rebuilt from the archive, so some may be missing."
            )
        if not warnings and (
            self._sync.catching_up_since or progress.files - progress.files_done > 20
        ):
            warnings.append(
                f"Still indexing, newest first ({progress.files_done:,} of"
                f" {counted(progress.files, 'file')} read), so older history may be missing."
            )
        for name in sorted(self._sync.fetching):
            if name in self._sources and not self._sources[name].last_synced:
                warnings.append(f"The source {name} is still being fetched for the first time.")
        for name, problems in self._sync.problems.items():
            if problems and name not in self._snapshot.unseen.sources:
                warnings.append(
                    f"The source {name} is failing, and may be incomplete: {problems[0]}"
                )
        return warnings

    def reasons_for_nothing(self) -> list[str]:
        if skipped := self._tables.groups(ProblemRow, {}, ["source", "unit"]):
            files = {unit for _, unit, _ in skipped if _is_file(unit)}
            others = sorted(
                {f"the source {name}" for name, unit, _ in skipped if unit not in files}
            )
            places = " and ".join([counted(len(files), "file"), *others] if files else others)
            return [f"Something was skipped in {places}; `aggregator status` says why."]
        is_explained = self._sync.catching_up_since or any(self._sync.problems.values())
        if not (is_explained or self._engine.team.link) and self._snapshot.num_docs <= 1:
            return ["No history has been found; `aggregator status` shows where it was looked for."]
        return []

    def _source(self, name: str, groups: contents.SessionGroups) -> SourceSummary:
        summary = contents.source(name, self._snapshot, groups, self._zone)
        files = self._sync.unit_counts.get(name, 0)
        count = summary["count"]
        if problems := self._sync.problems.get(name):
            summary["problem"] = " ".join(problems[:3])
        elif files and not count and not self._sync.progress.files and (bad := self._skipped(name)):
            found = counted(files, "file") if _is_file(bad[0]["file"]) else "Something was"
            summary["problem"] = f"{found} found, but nothing could be read."
        return summary

    def _skipped(self, source: str) -> list[Skipped]:
        found = skipped_units(self._engine.store.archive, source, _NAMED_LINES)
        return [
            Skipped(file=unit, count=count, lines=[line for line in lines if line], reason=reason)
            for unit, count, lines, reason in found
        ]


def _is_file(unit: str) -> bool:
    """Whether or not it is still there. A unit may also be a repository, a feed or an account."""
    return os.path.isabs(unit) and not os.path.isdir(unit)
