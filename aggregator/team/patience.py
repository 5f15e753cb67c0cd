"""How long one question waits for the team's server before it is answered from this machine."""

import time

from aggregator.store.remote.messages import Batch, Reply
from aggregator.team.link import Link

USUAL_SECONDS = 0.7
"""In all, which leaves time for the local answer within a second."""
LONG_SECONDS = 15.0
"""Where this machine has no answer of its own."""

_FREE_TRIPS = 6
_SECONDS_A_TRIP = 0.06


class PatientReader:
    """One question's reader. A tool that takes many steps gets more time while each is quick."""

    def __init__(self, link: Link) -> None:
        self.seconds = USUAL_SECONDS
        self._link = link
        self._waited = 0.0
        self._trips = 0

    def read(self, batch: Batch) -> Reply:
        self._trips += 1
        earned = _SECONDS_A_TRIP * max(0, self._trips - _FREE_TRIPS)
        start = time.monotonic()
        try:
            return self._link.read_within(batch, self.seconds + earned - self._waited)
        finally:
            self._waited += time.monotonic() - start
