"""The tokens of responses, and of the calls beside them: advice, compaction and warm-up."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from aggregator.adapter import Item, Session, Usage, parse_time
from aggregator.adapter.values import Fields, as_count, as_fields, as_text, dig

from .layout import calls_file
from .lines import Line, records
from .subagents import spawning_session


def response_usage(session_id: str, line: Line, record_key: str) -> list[Usage]:
    """One for each time that a model ran. A reply that took several lists them as iterations."""
    counts = as_fields(line.message.get("usage"))
    if not counts or line.is_synthetic:
        return []
    key = as_text(line.message.get("id")) or as_text(line.request_id) or record_key
    model = as_text(line.message.get("model")) or None
    reply = Usage(session_id, key, parse_time(line.timestamp), model, service_tier=_tier(counts))
    listed = counts.get("iterations")
    iterations = [as_fields(one) for one in listed] if isinstance(listed, list) else []

    # Each run has a context of its own, which their sum would put in too dear a tier.
    runs = [one for one in iterations if one.get("type") == "message"]
    if len(runs) < 2:
        runs = [counts]
    found, thinking = [], _thinking(counts)
    for number, run in enumerate(runs):
        usage = _counted(replace(reply, key=f"{key}:{number}") if number else reply, run, thinking)
        thinking -= usage.reasoning
        found.append(usage)

    # The reply's own counts leave these out.
    for number, run in enumerate(iterations):
        if run.get("type") == "compaction":
            call = replace(reply, key=f"{key}:compaction:{number}", purpose="compaction")
        elif run.get("type") == "advisor_message":
            advisor = as_text(run.get("model")) or as_text(line.advisor_model) or model
            call = Usage(
                session_id, f"{key}:advisor:{number}", reply.ts, advisor, purpose="advisor"
            )
        else:
            continue
        found.append(_counted(call, run, _thinking(run)))
    return found


def warmup_usage(path: Path, line: Line, number: int) -> Iterator[Item]:
    """A warm-up is no conversation, so its tokens go to the session that it prepared."""
    if session_id := spawning_session(path, line):
        for usage in response_usage(session_id, line, line.key(number)):
            yield Session(session_id, cwd=as_text(line.cwd) or None)
            yield replace(usage, purpose="warmup")


def compaction_usage(session_id: str, transcript: Path) -> Iterator[Usage]:
    """The log has one record for what was sent and a later one for what came back."""
    model = None
    for number, line in enumerate(records(calls_file(transcript))):
        call = as_fields(line.attachment)
        if call.get("source") != "compact":
            continue
        model = as_text(dig(call, "sent", "model")) or model
        came = as_fields(call.get("came"))
        if counts := as_fields(came.get("usage")):
            key = as_text(came.get("requestId")) or line.key(number)
            time, tier = parse_time(line.timestamp), _tier(counts)
            usage = Usage(session_id, key, time, model, purpose="compaction", service_tier=tier)
            yield _counted(usage, counts, _thinking(counts))


def _tier(counts: Fields) -> str | None:
    named = as_text(counts.get("speed")), as_text(counts.get("service_tier"))
    return next((name for name in named if name not in ("", "standard")), None)


def _thinking(counts: Fields) -> int:
    return as_count(dig(counts, "output_tokens_details", "thinking_tokens"))


def _counted(call: Usage, counts: Fields, thinking: int) -> Usage:
    output = as_count(counts.get("output_tokens"))
    reasoning = min(thinking, output)
    for_an_hour = as_count(dig(counts, "cache_creation", "ephemeral_1h_input_tokens"))
    for_minutes = as_count(dig(counts, "cache_creation", "ephemeral_5m_input_tokens"))
    written = as_count(counts.get("cache_creation_input_tokens", for_an_hour + for_minutes))
    return replace(
        call,
        input=as_count(counts.get("input_tokens")),
        output=output - reasoning,
        cache_read=as_count(counts.get("cache_read_input_tokens")),
        cache_write=written,
        cache_write_1h=min(for_an_hour, written),
        reasoning=reasoning,
    )
