"""The archive's rows. Each class has its table's columns, by the same names.

One counter gives every `id` and every `seq`. A row's `seq` is renewed whenever it changes, which
is how the index finds what it has yet to take in; its `id` never changes.
"""

from functools import lru_cache
from hashlib import blake2b
from typing import ClassVar

from msgspec import Struct

from aggregator.model import (
    FileUse,
    FilterKey,
    ObservationType,
    Purpose,
    Role,
    Shape,
    TranscriptLayout,
)
from aggregator.util.clock import Micros

LOCAL = "local"
_HASHED = "\0hashed "
CONVERSATION: tuple[ObservationType, ...] = ("user", "assistant", "summary")


@lru_cache(maxsize=32_768)  # a batch asks for each key several times
def key_hash(source: str, key: str) -> int:
    if key.startswith(_HASHED):
        return int(key.removeprefix(_HASHED))
    digest = blake2b(f"{source}\0{key}".encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def hashed_key(hash: int) -> str:
    """A key whose `key_hash` is this one, for a row that comes from another archive."""
    return f"{_HASHED}{hash}"


class Row(Struct, array_like=True, gc=False):
    table: ClassVar[str]


class SessionRow(Row):
    table = "sessions"

    id: int
    source: str
    session_id: str
    seq: int = 0
    title: str | None = None
    generated_title: str | None = None
    first_prompt: str | None = None
    cwd: str | None = None
    project: str | None = None
    """The folder that names its repository, of all that the repository has lived in."""
    repository: str | None = None
    branches: tuple[str, ...] = ()
    parent_id: str | None = None
    agent_type: str | None = None
    forked_from: str | None = None
    model: str | None = None
    first_ts: Micros | None = None
    last_ts: Micros | None = None
    observations: int = 0
    """How many there are, and so the next `idx`."""
    messages: int = 0
    """How many of them are prompts and replies."""
    turn_start: int = 0
    """The `idx` where the latest turn begins: its prompt, or what follows a compaction in it."""
    prompts: int = 0
    edition: Micros | None = None
    hosts: tuple[str, ...] = ()
    """The machines whose homes it was found in, by their names in `[homes]` or as `local`."""
    url: str | None = None
    author: str | None = None
    user_title: str | None = None
    user_tags: tuple[str, ...] = ()
    derived_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()
    """Derived tags that the user has taken off."""
    topics: tuple[str, ...] = ()
    unit: str | None = None
    """The file that it was last read from."""
    withheld: bool = False
    """Excluded. Only its name and place are kept, so that later lines are known to be its."""
    visited: tuple[str, ...] = ()
    """The folders that it moved to from `cwd`, any of which may be excluded later."""
    main_checkout: str | None = None
    """That of the repository that `cwd` was in when the session was first read, else `cwd`."""
    checkout: str | None = None
    """The top of the clone or worktree that `cwd` is in, where its files' paths start."""
    evidence: tuple[str, ...] = ()
    """What its git commands showed of its repository (see `ingest.git_evidence`)."""
    is_automated: bool = False
    subject_rank: int | None = 0
    """How good a subject `first_prompt` is. None if an earlier format chose it."""
    prompt_edges: tuple[int, ...] = ()
    """Checksums of how its first long prompts start and end, by which boilerplate is noticed."""

    @property
    def name(self) -> str | None:
        return self.user_title or self.title or self.generated_title

    @property
    def is_shown(self) -> bool:
        return bool(self.observations) and not self.withheld

    @property
    def is_own(self) -> bool:
        """A conversation of the person's: no subagent's, machine's or teammate's."""
        return bool(self.messages) and not (self.parent_id or self.author or self.is_automated)

    @property
    def subject(self) -> str:
        return self.name or self.first_prompt or ""

    @property
    def tags(self) -> list[str]:
        derived = (tag for tag in self.derived_tags if tag not in self.removed_tags)
        return list(dict.fromkeys([*self.user_tags, *derived]))


class ObservationRow(Row):
    table = "observations"

    id: int
    seq: int
    session: int
    session_id: str
    idx: int
    type: ObservationType
    ts: Micros
    text: str
    key: int
    """The `key_hash` of the adapter's key."""
    digest: int
    """A checksum of the text."""
    length: int
    model: str | None = None
    tool: str | None = None
    command: str | None = None
    files: tuple[FileUse, ...] = ()
    is_error: bool | None = None
    """A call and its result have the same tool, command, files and outcome."""
    call: int | None = None
    """On a result, the `id` of its call."""
    subagent_id: str | None = None
    tokens_before: int | None = None
    abandoned: bool = False
    truncated: bool = False
    echo: bool = False
    """Never a hit: one of aggregator's own calls or replies, or one whose text was taken out."""

    @property
    def is_blank(self) -> bool:
        """Whether its text was taken out, as forgotten or excluded."""
        return self.echo and not self.length

    @property
    def is_kept_back(self) -> bool:
        """Whether it is a shared row whose text stayed on its owner's machine."""
        return self.truncated and not self.length

    @property
    def changed_files(self) -> list[FileUse]:
        """Only a call that is known to have succeeded has changed anything."""
        if self.type != "tool_use" or self.is_error is not False:
            return []
        return [file for file in self.files if file.action != "read"]


class KeyValue(Struct, frozen=True):
    key: str
    value: str


class RecordRow(Row):
    table = "records"

    id: int
    seq: int
    source: str
    stable_id: str
    unit: str
    subject: str
    text: str
    digest: int
    length: int
    created_at: Micros
    updated_at: Micros
    tags: tuple[str, ...] = ()
    url: str | None = None
    state: str | None = None
    project: str | None = None
    branch: str | None = None
    host: str = LOCAL
    keys: tuple[KeyValue, ...] = ()
    topics: tuple[str, ...] = ()
    truncated: bool = False
    hidden_keys: tuple[KeyValue, ...] = ()
    identity: str | None = None
    """A digest, since masking could make two identities alike."""
    third_party: bool = False
    """It came with a repository, so anyone may have written it."""


class PieceRow(Row):
    """The rest of a text that is too long for its own row."""

    table = "pieces"

    id: int
    piece: int
    text: str


class UsageRow(Row):
    table = "usage"

    session: int
    session_id: str
    key: int
    ts: Micros
    after_idx: int
    model: str | None
    purpose: Purpose
    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int
    seq: int = 0
    cache_write_1h: int = 0
    service_tier: str | None = None


class Rate(Struct):
    """What one session's usage of a model costs from one time on, and from one size of context."""

    session: int
    start: Micros
    model: str
    service_tier: str
    context: int
    dollars: tuple[float, ...] | None
    """For one request, then one token of each of `UsageRow`'s counts, in their order."""


class ForgottenRow(Row):
    """A mark of something that is never to be stored again (see `forgotten`)."""

    table = "forgotten"

    mark: int


class DeletionRow(Row):
    """A record, or a session's contents, that the index must drop."""

    table = "deletions"

    id: int
    seq: int


class SourceRow(Row):
    """What an adapter said of itself, kept so that queries need not wait for it."""

    table = "sources"

    name: str
    entry_point: str
    shape: Shape
    version: int = 1
    mirrors: bool = False
    copies_history: bool = False
    is_chat: bool = False
    is_secondhand: bool = False
    has_global_ids: bool = False
    uses_projects: bool = False
    imports: str = ""
    interval: int = 0
    """For a source on a network, the seconds between fetches."""
    filter_keys: tuple[FilterKey, ...] = ()
    variables: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    last_synced: Micros | None = None
    role: Role | None = None
    label: str = ""
    resume_command: str = ""
    start_command: str = ""
    transcript_layout: TranscriptLayout | None = None
    transcript_folder: tuple[str, ...] = ()


class UnitRow(Row):
    """How far a unit has been read."""

    table = "units"

    source: str
    unit: str
    reader: str
    """The versions of the adapter and the rules that the cursor belongs to."""
    fingerprint: str | None = None
    """Set once it has been read to its end."""
    cursor: str | None = None
    revising: bool = False
    """Being read again by a changed reader, whose results replace the stored ones."""


class ProblemRow(Row):
    table = "problems"

    source: str
    unit: str
    line: int
    """0 for the unit as a whole."""
    message: str
    reported: bool = False


class OriginalRow(Row):
    """One edition of a kept file: a transcript, or a side file of one."""

    table = "originals"

    id: int
    source: str
    unit: str
    path: str
    """The same as `unit`, but for a side file."""
    edition: int
    """Rises when the file is rewritten, and not when it grows."""
    host: str
    version: int
    """Of the adapter that last read all of it."""
    is_lines: bool
    """Whether each line is a JSON value of its own."""
    sessions: tuple[str, ...] = ()
    modified: Micros = 0
    size: int = 0
    checksum: int = 0
    """With `size`, of the file's bytes that are kept, as they were before masking."""
    fingerprint: str = ""
    frames: tuple[int, ...] = ()
    """The size of each zstd frame's contents."""
    has_gaps: bool = False
    """Some of it was scrubbed on arrival, and may be wanted when a rule is lifted."""
    removed: tuple[int, ...] = ()
    """Hashes of the strings that were scrubbed, so that a later line cannot bring one back."""
    is_remainder: bool = False
    """It holds only the strings that the next edition lacks."""


class ChunkRow(Row):
    """A piece of one zstd frame of a kept file."""

    table = "original_chunks"

    original: int
    frame: int
    piece: int
    data: bytes


class UnknownTypeRow(Row):
    """How many records of one type an adapter passed over in one read of a unit."""

    table = "unknown_types"

    source: str
    unit: int
    """The `key_hash` of its id."""
    type: str
    count: int
