"""Score fusion: how a passage's words, its meaning and the hints of a question add up."""

from collections.abc import Collection, Sequence
from operator import attrgetter
from pathlib import PureWindowsPath

from aggregator.search.passages import Passage
from aggregator.store.protocol import is_shared

_WORDS_SHARE = 0.75
_ENOUGH_WORDS = 0.6  # of their weight
_PROJECT_BONUS = 0.25
_PERIOD_BONUS = 0.5
_GRACE_BONUS = 0.4
_GRACE = 7 * 86_400 * 10**6  # people speak of a thing for a week after it happened
_LEAST_COSINE_RANGE = 0.03  # or, among a few rows, the slightest lead would count in full

BY_RANK = attrgetter("hit.boosts", "score", "hit.ts")


def score_by_words(passages: Sequence[Passage]) -> None:
    """Half by the passage's BM25 and half by its turn's and session's, as shares of the best."""
    best, best_turn, best_session = (
        max((getattr(one, level) or 0 for one in passages), default=0) or 1
        for level in ("bm25", "turn", "session")
    )
    for one in passages:
        own = one.bm25 / best
        turn = own if one.turn is None else one.turn / best_turn
        session = own if one.session is None else one.session / best_session
        one.score = (2 * own + turn + session) / 4


def meaning_share(passages: Sequence[Passage], weight: float) -> float:
    """How much meaning counts, if all the words have that weight together.

    Where even the best passage has few of them, the question is in other words than its answer.
    """
    found = max((one.bm25 for one in passages), default=0) / (weight or 1)
    return 1 - _WORDS_SHARE * min(1, found / _ENOUGH_WORDS)


def add_meaning(passages: Sequence[Passage], cosines: Sequence[float], share: float) -> None:
    """Give that share of each score to the cosine, scaled from 0 to 1 over the nearest ones."""
    reach = max(max(cosines) - min(cosines), _LEAST_COSINE_RANGE)
    low = max(cosines) - reach
    for one in passages:
        if is_shared(one.hit.id):  # it has no vector, so its words are all that tell its meaning
            by_meaning = (1 - share) * one.score
        else:
            by_meaning = 0 if one.cosine is None else (one.cosine - low) / reach
        one.score = share * by_meaning + (1 - share) * one.score + one.score / 1000  # for ties


def favour_projects(passages: Sequence[Passage], words: Collection[str]) -> None:
    """People name the project in a question, and seldom in its own sessions."""
    projects = {one.project for one in passages if one.project}
    named = {project for project in projects if PureWindowsPath(project).name.lower() in words}
    for one in passages:
        if one.project in named:
            one.score += _PROJECT_BONUS


def favour_period(passages: Sequence[Passage], period: range) -> None:
    for one in passages:
        if one.hit.ts in with_grace(period):
            one.score += _PERIOD_BONUS if one.hit.ts in period else _GRACE_BONUS


def with_grace(period: range) -> range:
    return range(period.start, period.stop + _GRACE)
