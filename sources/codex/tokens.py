"""The tokens of each model response."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from aggregator.adapter import Usage
from aggregator.adapter.values import as_fields, as_text

from .lines import Payload, number
from .recorder import Recorder

_TIERS = {"": None, "default": None, "auto": None, "fast": "priority"}


class Tokens(Struct):
    """A session's token usage, from response records or from running counts."""

    last: Usage | None = None
    has_records: bool = False
    """Newer versions log each response, which makes the running counts redundant."""
    total: str | None = None
    service_tier: str | None = None

    @property
    def context_size(self) -> int | None:
        last = self.last
        return last.input + last.cache_read + last.cache_write if last else None

    def note_tier(self, record: Payload) -> None:
        """A tier holds until another is set, also in a fork. Old versions call priority fast."""
        settings = as_fields(record.thread_settings)
        if "service_tier" in settings or record.service_tier:
            tier = as_text(settings.get("service_tier", record.service_tier))
            self.service_tier = _TIERS.get(tier, tier)

    def record(self, recorder: Recorder, record: Payload) -> Iterator[Usage]:
        self.has_records = True
        key = as_text(record.response_id) or recorder.new_key("response")
        yield from self._usage(recorder, key, as_fields(record.usage), as_text(record.model))

    def count(self, recorder: Recorder, event: Payload) -> Iterator[Usage]:
        """A running count. It can repeat unchanged, and a fork's first is its origin's."""
        info = as_fields(event.info)
        last = as_fields(info.get("last_token_usage"))
        counts = as_fields(info.get("total_token_usage")) or last
        total = f"{number(counts.get('input_tokens'))}:{number(counts.get('output_tokens'))}"
        if counts and total != self.total and not self.has_records:
            self.total = total
            if recorder.last_key:
                yield from self._usage(recorder, f"{recorder.session_id}:{total}", last, "")

    def compacted(self, compacted: Payload) -> Iterator[Usage]:
        """The summarising call again, now that its purpose is known."""
        if self.last and self.last.key == compacted.compaction_response_id:
            yield msgspec.structs.replace(self.last, purpose="compaction")

    def _usage(
        self, recorder: Recorder, key: str, counts: dict[str, Any], model: str
    ) -> Iterator[Usage]:
        sent, received = number(counts.get("input_tokens")), number(counts.get("output_tokens"))
        read = number(counts.get("cached_input_tokens"))
        written = number(counts.get("cache_write_input_tokens"))
        reasoning = number(counts.get("reasoning_output_tokens"))
        if sent or received:
            self.last = Usage(
                recorder.session_id,
                key,
                recorder.time,
                model or recorder.model,
                input=max(sent - read - written, 0),
                output=max(received - reasoning, 0),
                cache_read=read,
                cache_write=written,
                reasoning=reasoning,
                service_tier=self.service_tier,
            )
            yield self.last
