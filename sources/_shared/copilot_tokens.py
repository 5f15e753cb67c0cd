"""The tokens in a Copilot event log, each counted once."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from aggregator.adapter import Recorder, Usage
from aggregator.adapter.values import Fields, as_count, as_fields, as_text, dig

_NAMES = ("input", "cacheRead", "cacheWrite", "output", "reasoning")


class TokenCounter:
    """Turns the events of one log into usage.

    Recent versions log each response's tokens. Earlier ones log a reply's output and a compaction
    at once, and the rest only in totals at shutdown, which a run may never reach.
    """

    def __init__(self) -> None:
        self._logs_responses = False
        self._totals: dict[str, Counter[str]] = {}
        """By model, at the last shutdown."""
        self._counted: dict[str, Counter[str]] = defaultdict(Counter)
        """By model, since then."""
        self._replies = 0
        self._models: set[str] = set()

    def count(self, recorder: Recorder, kind: str, key: str, data: Fields) -> Iterator[Usage]:
        if kind == "session.usage_record":
            self._logs_responses = True
            usage = as_fields(data.get("usage"))
            recorder.model = as_text(usage.get("model")) or recorder.model
            is_compaction = "compact" in as_text(usage.get("interactionType"))
            yield from _usage(recorder, key, _tokens(usage), is_compaction)
        elif self._logs_responses:
            return
        elif kind == "assistant.message":
            self._replies += 1
            yield from self._in_advance(recorder, key, _tokens(data), is_compaction=False)
        elif kind == "session.compaction_complete":
            tokens = _tokens(as_fields(data.get("compactionTokensUsed")))
            yield from self._in_advance(recorder, key, tokens, is_compaction=True)
        elif kind == "session.shutdown" and (metrics := as_fields(data.get("modelMetrics"))):
            yield from self._remainder(recorder, key, metrics)
            self._start_run()
        elif kind == "session.resume":
            self._start_run()

    def _start_run(self) -> None:
        self._counted.clear()
        self._replies = 0

    def _in_advance(
        self, recorder: Recorder, key: str, tokens: Counter[str], is_compaction: bool
    ) -> Iterator[Usage]:
        self._counted[recorder.model or ""] += tokens
        return _usage(recorder, key, tokens, is_compaction)

    def _remainder(self, recorder: Recorder, key: str, metrics: Fields) -> Iterator[Usage]:
        """What a shutdown's totals add to all that was counted before."""
        totals = {}
        for model, metric in metrics.items():
            totals[model] = _tokens(as_fields(dig(metric, "usage")))
            totals[model]["requests"] = as_count(dig(metric, "requests", "count"))
        before = {} if self._started_over(totals) else self._totals
        self._totals = totals
        others = (tokens for model, tokens in self._counted.items() if model not in totals)
        unassigned = sum(others, Counter[str]())
        for model, total in totals.items():
            added = total - before.get(model, Counter()) - self._counted[model]
            added, unassigned = added - unassigned, unassigned - added
            added["reasoning"] = min(added["reasoning"], added["output"])
            name = key if model in self._models else recorder.session_id
            self._models.add(model)
            recorder.model = model
            yield from _usage(recorder, f"{name}:{model}", added, is_compaction=False)

    def _started_over(self, totals: dict[str, Counter[str]]) -> bool:
        """Whether these are the totals of one run. Some versions carry them over a resume."""
        if any(earlier - totals.get(model, Counter()) for model, earlier in self._totals.items()):
            return True
        now, before = (sum(t["requests"] for t in one.values()) for one in (totals, self._totals))
        return abs(now - self._replies) < abs(now - before - self._replies)


def _tokens(usage: Fields) -> Counter[str]:
    """As logged: the input includes the cache's, and the output includes reasoning."""
    counts = {name: as_count(usage.get(f"{name}Tokens", usage.get(name))) for name in _NAMES}
    counts["cacheRead"] = counts["cacheRead"] or as_count(usage.get("cachedInput"))
    return Counter(counts)


def _usage(
    recorder: Recorder, key: str, tokens: Counter[str], is_compaction: bool
) -> Iterator[Usage]:
    return recorder.usage(
        key,
        is_compaction,
        input=tokens["input"] - tokens["cacheRead"] - tokens["cacheWrite"],
        output=tokens["output"] - tokens["reasoning"],
        cache_read=tokens["cacheRead"],
        cache_write=tokens["cacheWrite"],
        reasoning=tokens["reasoning"],
    )
