"""More like this: the rows that `like:` names, and their most distinctive words."""

import math
from collections import Counter
from functools import cached_property
from itertools import compress

from aggregator.query.plan import Text
from aggregator.search.ids import Identities
from aggregator.store.analysis import idf
from aggregator.store.protocol import Hit, Search, Snapshot
from aggregator.store.query import NOTHING, SPOKEN, Term, all_of, between, in_sessions
from aggregator.store.rows import RecordRow
from aggregator.text.english import STOP_WORDS
from aggregator.text.folding import words

_ROWS = 200
_CHARACTERS = 4_000
_CANDIDATE_WORDS = 1_000
_WEIGHED_WORDS = 60
_WORDS = 12


class MoreLikeThis:
    """The session, observation or record that similar ones are wanted for."""

    def __init__(self, given: str, snapshot: Snapshot, identities: Identities) -> None:
        self._snapshot = snapshot
        self.session = 0
        """The session that it is, or is in."""
        self.itself = self._content = NOTHING
        if record := identities.record(given):
            self.itself = self._content = Term("id", record.id)
        elif observation := identities.observation(given):
            self.session, idx = observation[0].id, observation[1]
            self.itself = all_of([Term("session", self.session), between("idx", idx, idx + 1)])
            self._content = self.itself
        elif session := identities.session(given):
            self.session = session.id
            self.itself = in_sessions(snapshot.catalog.family(session.id))
            spoken = all_of([Term("session", session.id), SPOKEN])
            self._content = spoken if session.messages else self.itself

    @cached_property
    def rows(self) -> list[Hit]:
        """The rows that say what it is about. None if the id names nothing."""
        return self._snapshot.search([Search(self._content, _ROWS, "id", with_rows=True)])[0]

    @cached_property
    def words(self) -> tuple[Text, ...]:
        """Its rarest words, of those that something else has too."""
        counts: Counter[str] = Counter()
        for row in self._snapshot.rows([hit.id for hit in self.rows]).values():
            subject = row.subject if isinstance(row, RecordRow) else ""
            counts.update(set(words(f"{subject} {row.text[:_CHARACTERS]}")) - STOP_WORDS)
        commonest = [word for word, _ in counts.most_common(_CANDIDATE_WORDS) if not word.isdigit()]
        worth = {
            word: (1 + math.log(counts[word])) * idf(rows, self._snapshot.num_docs)
            for word, rows in self._snapshot.doc_freqs("text", commonest).items()
            if rows > counts[word]
        }
        best = sorted(worth, key=lambda word: (-worth[word], word))[:_WEIGHED_WORDS]
        elsewhere = self._snapshot.counts([all_of([Term("text", w)], [self.itself]) for w in best])
        return tuple(Text((word,), word, "forms") for word in compress(best, elsewhere))[:_WORDS]
