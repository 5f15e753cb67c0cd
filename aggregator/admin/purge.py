"""What `exclude` and the masking rules hide, listed for the person who is about to purge it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from aggregator.admin.doctor import Finding, finding
from aggregator.config import load_config
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.replies import Status
from aggregator.replies.keeping import PURGE_REMEDY, Hidden, HiddenInProject, hidden_notice
from aggregator.store.local.hidden import HiddenRows
from aggregator.store.rows import ObservationRow
from aggregator.text.masking import Masker
from aggregator.text.prose import truncate

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 70
_AROUND_MARKER = re.compile(r".{0,40}\[REDACTED:[\w.-]+\].{0,40}")


def list_hidden(engine: Engine, quotes_it: bool) -> Hidden:
    """By project, with examples. Unless it `quotes_it`, they show nothing that is hidden."""
    hidden, catalog = HiddenRows(engine.store.archive), engine.store.catalog
    tally: dict[str | None, Counter[str]] = defaultdict(Counter)
    examples: dict[str | None, list[str]] = defaultdict(list)
    counts = {row.id: 0 for row in hidden.sessions.find()} | hidden.observation_counts()
    for row in (row for row in catalog.every_row() if row.id in counts):
        is_part = counts[row.id] and not row.withheld
        kind = "observations" if is_part else "sessions" if row.withheld else "titles"
        tally[row.project][kind] += counts[row.id] if is_part else 1
        if len(examples[row.project]) >= _EXAMPLES:
            continue
        if is_part:
            examples[row.project].append(_first_observation(engine, row.id, quotes_it))
        else:
            title = truncate(row.subject, _EXAMPLE_CHARACTERS) if quotes_it else ""
            examples[row.project].append(f"{row.session_id} {title}".strip())
    for project, name in sorted(hidden.records.values("project", "stable_id"), key=lambda r: r[1]):
        tally[project]["records"] += 1
        examples[project] += [name] if quotes_it else []
    projects = [
        HiddenInProject(
            project=project,
            sessions=own["sessions"],
            observations=own["observations"],
            titles=own["titles"],
            records=own["records"],
            examples=examples[project][:_EXAMPLES],
        )
        for project, own in sorted(tally.items(), key=lambda pair: -pair[1].total())
    ]
    return Hidden(rules=engine.sync.rules_in_force, projects=projects)


def purge(engine: Engine, rules: str | None, quotes_it: bool) -> Hidden:
    Masker(load_config(engine.locations.config).redact)  # or other rules than its are in force
    with engine.sync.changing(show=False) as committer:
        found = list_hidden(engine, quotes_it)
        if rules not in (None, found["rules"]):
            raise UsageError("The rules have changed, so nothing was erased.", "Ask again.")
        committer.policy.purge()
        committer.reload()
    erase_files(engine, "purged")
    return found


def erase_files(engine: Engine, done: str) -> None:
    """After the archive has taken a removal. What is left to do can fail for want of room."""
    state = "its bytes are still in aggregator's files, though in no answer"
    try:
        engine.remove_forgotten_notes()
        with engine.sync.changing():
            pass
        obstacle = engine.sync.erase_removed()
    except AggregatorError as error:
        obstacle, state = error, "searches may still show it"
    if obstacle:
        raise AggregatorError(
            f"It is {done} and will not come back, but {state}. {obstacle.reason}",
            "Make room for a second copy of the data folder. The rest is then done unasked, or"
            " at once by `aggregator ingest`.",
        )
    if engine.team.link:
        from aggregator.admin.team import erase_on_server

        erase_on_server(engine, done)


def examine(engine: Engine, status: Status) -> Iterator[Finding]:
    """For `doctor`."""
    if counts := status.get("hidden"):
        yield finding("rules", "hint", hidden_notice(counts), PURGE_REMEDY)
    if engine.store.needs_purge:
        detail = "Text that was forgotten or purged is in no answer, but still in the files."
        remedy = "Make room for a second copy of the data folder, and run `aggregator ingest`."
        yield finding("erasing", "problem", detail, remedy)


def _first_observation(engine: Engine, session: int, quotes_it: bool) -> str:
    hidden = HiddenRows(engine.store.archive).observations
    first = min(hidden.values("id", session=session))
    [shown], [before] = (
        engine.store.archive.table(ObservationRow).find(id=first),
        hidden.find(id=first),
    )
    if masked := _AROUND_MARKER.search(shown.text):
        about = masked[0].strip()
    elif quotes_it:
        about = truncate(
            " ".join(f"{before.tool or ''} {before.text}".split()), _EXAMPLE_CHARACTERS
        )
    else:
        about = before.tool or before.type
    return f"{shown.session_id}:{shown.idx} {about}"
