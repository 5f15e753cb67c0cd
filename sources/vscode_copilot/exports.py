"""The files that "Export Chat" writes, which lack the id of their session."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aggregator.adapter.values import Fields, as_objects, as_text, dig

_FIRST_REQUEST_BYTES = 4 * 1024 * 1024
"""How far into a chat's file its first request is looked for. Drafts may come before it."""
_REQUESTS = re.compile(r'"requests"\s*:\s*\[')
_MARKS = re.compile(r'"(?:responderUsername|requesterUsername|initialLocation|variableData)"')
_FIRST_REQUEST = re.compile(r'"requests"\s*:\s*\[\s*\{\s*"requestId"')
_TURN = re.compile(r'(?s)"message"\s*:\s*\{\s*"(?:text|parts)".*"response"\s*:')


def is_export(opening: str) -> bool:
    start = opening.lstrip()
    if not start.startswith("{") or start.startswith('{"kind":') or not _REQUESTS.search(start):
        return False
    return any(sign.search(start) for sign in (_FIRST_REQUEST, _MARKS, _TURN))


def export_id(chat: Fields, on_disk: Iterable[Path]) -> str:
    """The id of the chat on disk that has the same first request, or else one that is stable.

    The id in a request's metadata is the extension's, and often not the editor's.
    """
    requests = as_objects(chat.get("requests"))
    first = as_text(requests[0].get("requestId")) if requests else ""
    if first:
        written = ascii(first).replace("'", '"').encode()
        for path in on_disk:
            with suppress(OSError), path.open("rb") as file:
                if written in file.read(_FIRST_REQUEST_BYTES):
                    return path.stem
    stated = (as_text(dig(request, "result", "metadata", "sessionId")) for request in requests)
    digest = hashlib.sha256(ascii(requests[:1]).encode()).hexdigest()[:32]
    return next(filter(None, stated), first.removeprefix("request_") or digest)
