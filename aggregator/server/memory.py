"""A member's memory on the server: the shared rows that they may read."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from aggregator.access.base import Access
from aggregator.config import Config
from aggregator.embeddings import RerankerOnly
from aggregator.errors import AggregatorError, UsageError
from aggregator.history import contents, files
from aggregator.history.commits import GIT
from aggregator.history.context import RequestContext
from aggregator.reader import Reader
from aggregator.replies import Capabilities, IndexState, SourceStatus, Status
from aggregator.replies.embedding import EmbeddingState
from aggregator.replies.links import Explanation, Origin
from aggregator.replies.notes import WholeRecord
from aggregator.replies.sharing import Resumption
from aggregator.store.opensearch import indices
from aggregator.store.opensearch.cluster import Cluster
from aggregator.store.opensearch.directory import Admission, Directory
from aggregator.store.opensearch.pages import ClusterResults
from aggregator.store.opensearch.reader import ClusterReader
from aggregator.store.protocol import EVERYONE, ME
from aggregator.store.query import RECORDS
from aggregator.store.remote.messages import Degraded, Incomplete, Scope
from aggregator.store.remote.mirror import Mirror
from aggregator.store.remote.snapshot import RemoteSnapshot
from aggregator.store.remote.tables import RemoteTables
from aggregator.util.caller import Caller

_LATEST_CHANGES = 5
_NO_FILES = (
    "The team's server has no files, so these are the file's latest edits, whatever the line."
    " aggregator on your own machine follows a line through git."
)


@dataclass
class Backend:
    """What all of one server's requests share. Losing any of it costs only time."""

    cluster: Cluster
    config: Config

    def __post_init__(self) -> None:
        self.directory = Directory(self.cluster)
        self.mirror = Mirror()
        self.models = RerankerOnly()


class ServerAccess(Access):
    """Nothing of the caller's environment is known here: no folder, session or time zone."""

    def __init__(self, backend: Backend, admission: Admission, is_agent: bool) -> None:
        self._member = admission.grant.member
        super().__init__(Caller(is_agent=is_agent), ClusterResults(backend.cluster, self._member))
        self._backend = backend
        self._reader = ClusterReader(backend.cluster, admission)
        self._trouble: Degraded | None = None
        self._contexts: dict[str, RequestContext] = {}

    def context(self, owner: str = EVERYONE, named: Collection[str] = ()) -> RequestContext:
        owner, backend = owner.strip().lower(), self._backend
        if owner not in self._contexts:
            whose = {EVERYONE: None, ME: self._member}.get(owner, owner)
            snapshot = RemoteSnapshot(
                self._reader,
                backend.mirror,
                self._member,
                Scope(whose, inside=() if self.caller["is_agent"] else None),
                backend.models,
                accepts_incomplete=self._trouble is not None,
            )
            tables = RemoteTables(snapshot)
            self._contexts[owner] = RequestContext(tables, snapshot, backend.config, self.caller)
        return self._contexts[owner]

    def warnings(self) -> list[str]:
        return [self._trouble.reason] if self._trouble else []

    def _accept(self, trouble: Degraded) -> bool:
        if self._trouble or not isinstance(trouble, Incomplete):
            return False
        self._trouble, self._contexts = trouble, {}
        return True

    def _reasons_for_nothing(self) -> list[str]:
        is_empty = not self.context().snapshot.owners()
        return ["Nothing has been shared with you yet."] if is_empty else []


class ServerMemory(Reader):
    """For one request."""

    def __init__(self, backend: Backend, admission: Admission, is_agent: bool) -> None:
        super().__init__(ServerAccess(backend, admission, is_agent))
        self._backend = backend

    def why(self, path: str | Path, line: int | None = None) -> Explanation:
        given = os.fspath(path)
        found = files.file_history(self.access.context(), given, None, True, _LATEST_CHANGES, 0)
        origins = [
            Origin(
                commit=None,
                made_by=None,
                edit=change,
                edit_evidence="this call changed the file",
                ask=None,
                pull_request=None,
            )
            for change in found["changes"]
        ]
        notice = _NO_FILES if origins else "No shared session has changed such a file."
        return Explanation(
            path=given, line=None, source=GIT, text=None, origins=origins, notices=[notice]
        )

    def record(self, id: str) -> WholeRecord:
        context = self.access.context()
        if not (row := context.record(id)):
            raise UsageError(f"The record '{id[:100]}' was not found.", "Use an id from a search.")
        return WholeRecord(**context.record_header(row), text=row.text)

    def resume(self, session: str) -> Resumption:
        raise AggregatorError(
            "A session is reopened on its owner's machine.", "Run `aggregator resume` there."
        )

    def capabilities(self) -> Capabilities:
        context = self.access.context()
        sources = contents.sources(context)
        return contents.capabilities(context, sources, self.progress(), self._models())

    def progress(self) -> IndexState:
        snapshot = self.access.context().snapshot
        sessions = snapshot.catalog.sessions.values()
        subagents = len(snapshot.catalog.parents)
        return IndexState(
            state="ready",
            sessions=len(sessions) - subagents,
            subagents=subagents,
            observations=sum(row.observations for row in sessions),
            records=snapshot.count(RECORDS),
            files_done=0,
            files=0,
            bytes_done=0,
            bytes=0,
        )

    def status(self) -> Status:
        sources = [
            SourceStatus(**one, looked_in=[], files=0, skipped_count=0, skipped=[])
            for one in contents.sources(self.access.context())
        ]
        return Status(
            ok=True,
            data_folder="",
            config_file="",
            format=indices.VERSION,
            sources=sources,
            index=self.progress(),
            embedding=self._models(),
        )

    def _models(self) -> EmbeddingState:
        return EmbeddingState(
            state="unavailable",
            model=None,
            reranker=self._backend.models.name,
            embedded=0,
            failed=0,
            rows=0,
            problem="A team's history is ranked by its words and the reranker, and has no vectors.",
        )
