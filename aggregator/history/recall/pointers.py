"""The earlier passage that a prompt is about, when that is sure enough to say unasked."""

from aggregator.history.context import RequestContext
from aggregator.history.recall.scope import scope_of, without_calling
from aggregator.query.plan import Plan
from aggregator.replies.recall import Pointer
from aggregator.search.compiler import CompiledQuery
from aggregator.search.ranking import Ranking
from aggregator.search.reranking import logits
from aggregator.store.analysis import idf
from aggregator.store.query import PROSE, Term, all_of, between
from aggregator.store.rows import ObservationRow
from aggregator.text.passages import ASK_CHARACTERS

_LEAD_WEIGHT, _CONFIDENT = 20, 8
_UNIQUE_WORDS = 2
_CHARACTERS = 600
_CHORE_CHARACTERS = 200
"""A shorter prompt that is like this one is mostly the same chore on other work: "fix the CI"."""


def pointer(context: RequestContext, plan: Plan) -> Pointer | None:
    """It needs the reranker's logit, a clear lead, and rare words of the prompt in one turn."""
    own = {row.id for row in without_calling(context, scope_of(context, None).sessions)}
    if not (own and plan.words):
        return None
    query = CompiledQuery(plan, context.snapshot, context.caller)
    ranking = Ranking(query)
    cards = [card for card in ranking.cards() if card.id in own and card.excerpts and card.score]
    if not cards:
        return None
    first, *others = sorted(cards, key=lambda card: -card.score)
    excerpt, passages = first.excerpts[0], ranking.passages
    row, span = passages.row(excerpt.row), (excerpt.start, excerpt.end or 0)
    if not isinstance(row, ObservationRow):
        return None
    turn = passages.outline.turn(row.session, row.id)
    if row.id == turn.start and row.length < _CHORE_CHARACTERS:
        return None
    in_turn = [Term("session", row.session), between("id", turn.start, turn.end)]
    counts = query.snapshot.counts([all_of([*in_turn, w.in_prose]) for w in query.scored_words])
    weight = sum(w.weight for w, count in zip(query.scored_words, counts, strict=True) if count)
    if weight < _UNIQUE_WORDS * idf(1, query.snapshot.count(PROSE)):
        return None
    lead = 1 - (others[0].score / first.score if others else 0)
    text = passages.highlighter.passage(row.text[slice(*span)], _CHARACTERS)
    ask = passages.text(turn.start)[:ASK_CHARACTERS] if turn.start != row.id else ""
    scores = logits(query.snapshot, plan.literal, [(ask, text)])
    if not scores or scores[0] + _LEAD_WEIGHT * lead < _CONFIDENT:
        return None
    if row.id == turn.start:  # the prompt is known, and what came of it is not
        row = passages.row(turn.last_reply)
        if not isinstance(row, ObservationRow):
            return None
        text = passages.highlighter.passage(row.text, _CHARACTERS)
    session = context.header(context.catalog.sessions[row.session])
    return Pointer(session=session, idx=row.idx, ts=context.iso(row.ts), text=text)
