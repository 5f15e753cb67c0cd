"""Reranking: a cross-encoder reads the leading passages, and its opinion is added."""

from collections import Counter
from collections.abc import Iterable

from aggregator.search.passages import Passage, Passages
from aggregator.store.protocol import Snapshot
from aggregator.text.passages import ASK_CHARACTERS

_LEADERS = 20
_OF_ONE_SESSION = 4
_LOGIT_SHARE = 0.03
# The cross-encoder's time goes with the length of what it reads.
_PASSAGE_CHARACTERS = 1_000
_QUESTION_CHARACTERS = 200


def rerank(ranked: list[Passage], question: str, passages: Passages, snapshot: Snapshot) -> None:
    taken: Counter[int] = Counter()
    leaders: list[Passage] = []
    for one in ranked:
        taken[group := one.hit.session or one.hit.id] += 1
        if taken[group] <= _OF_ONE_SESSION and len(leaders) < _LEADERS:
            leaders.append(one)
    asks = [passages.outline.start(one.hit.session, one.hit.id) for one in leaders]
    passages.read(asks)
    texts = (_as_read(one, ask, passages) for one, ask in zip(leaders, asks, strict=True))
    found = logits(snapshot, question, texts)
    for one, logit in zip(leaders, found, strict=False):
        one.score += _LOGIT_SHARE * (logit - min(found))


def logits(snapshot: Snapshot, question: str, texts: Iterable[tuple[str, str]]) -> list[float]:
    """For passages, each after its lead. There are none without the model."""
    read = (f"{lead}\n{text}" for lead, text in texts)
    return snapshot.embeddings.rerank(question[:_QUESTION_CHARACTERS], read)


def _as_read(one: Passage, ask: int, passages: Passages) -> tuple[str, str]:
    """A passage after the start of its turn's ask; the ask itself and a record after their lead."""
    start, end = one.span
    is_answer = ask not in (0, one.hit.id)
    lead = passages.text(ask)[:ASK_CHARACTERS] if is_answer else passages.lead(one.hit)
    text = passages.highlighter.passage(passages.text(one.hit.id)[start:end], _PASSAGE_CHARACTERS)
    return lead, text
