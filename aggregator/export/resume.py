"""The command with which an agent's own program reopens a session."""

import os
import re
import shlex
import sys
from pathlib import Path

from aggregator.engine import Engine
from aggregator.errors import AggregatorError
from aggregator.history.context import RequestContext
from aggregator.ingest.originals.family import holding
from aggregator.model import Unit
from aggregator.replies.sharing import Resumption
from aggregator.store.rows import LOCAL, SessionRow, UnitRow
from aggregator.store.tables import Contains, Where
from aggregator.text.external import printable

_PLAIN = re.compile(r"\w[\w.-]*", re.ASCII)


def is_plain_id(name: str) -> bool:
    """A program might take any other for an option."""
    return bool(_PLAIN.fullmatch(name))


def transcript_of(context: RequestContext, session: SessionRow) -> str | None:
    """The file that was last read, or one that is named for the session: Codex moves its files."""
    where: Where = {"source": session.source, "unit": Contains(session.session_id)}
    units = context.tables.values(UnitRow, where, ["unit"])
    named = [unit for (unit,) in units if session.session_id in Path(unit).name]
    paths = (str(Unit(unit, "", context.now).path) for unit in (session.unit, *named) if unit)
    return next(filter(os.path.isfile, paths), None)


def resume(context: RequestContext, engine: Engine, session: SessionRow) -> Resumption:
    if owner := context.snapshot.owner_of(session.id):
        raise AggregatorError(
            f"The session is on {owner}'s machine {session.hosts[0]}.",
            "Carry its work on with `aggregator handoff`, or `restore` it if it is your own.",
        )
    name, source = session.session_id, context.snapshot.sources.get(session.source)
    instead = f"Its text is kept: `aggregator export {shlex.quote(name)}` writes it out."
    if not (source and source.resume_command):
        instead = f"It was at {session.url}. {instead}" if session.url else instead
        raise AggregatorError(f"No command reopens a session from {session.source}.", instead)
    if session.parent_id:
        raise AggregatorError("The session that started this subagent is not known.", instead)
    if not transcript_of(context, session):
        engine.sync.refresh(session.source)  # it may have moved just now
    if not (transcript := transcript_of(context, session)):
        if source.transcript_layout and holding(engine.store.archive, [session]):
            instead = f"`aggregator restore {shlex.quote(name)}` puts it back. {instead}"
        raise AggregatorError(f"The session's file is gone: {session.unit}.", instead)
    if not is_plain_id(name):
        raise AggregatorError(f"'{name}' is not an id that {session.source} gives.", instead)
    arguments = [
        word.replace("{id}", name).replace("{file}", transcript)
        for word in source.resume_command.split()
    ]
    # A terminal's filter would take a closing quote away with the escape before it.
    if any(printable(word) != word for word in (session.cwd or "", *arguments)):
        raise AggregatorError("The session's folder or file has a control character.", instead)
    found = Resumption(
        ok=True,
        id=name,
        source=session.source,
        folder=session.cwd,
        arguments=arguments,
        command=command_line(session.cwd, arguments, sys.platform == "win32"),
    )
    if LOCAL not in session.hosts:
        found["notice"] = f"The session is from the host {session.hosts[0]}. Run this there."
    elif session.cwd and not os.path.isdir(session.cwd):
        found["notice"] = f"The session's folder, {session.cwd}, is gone. Make it again first."
    return found


def command_line(folder: str | None, arguments: list[str], for_powershell: bool) -> str:
    if for_powershell:
        run = " ".join(map(_powershell_word, arguments))
        return f"cd -LiteralPath {_powershell_word(folder)}; if ($?) {{ {run} }}" if folder else run
    run = shlex.join(arguments)
    if not folder:
        return run
    return f"{'cd --' if folder.startswith('-') else 'cd'} {shlex.quote(folder)} && {run}"


def _powershell_word(word: str) -> str:
    """PowerShell takes curly quotes for straight ones."""
    if _PLAIN.fullmatch(word.removeprefix("--")):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
