"""The limit on how often one caller may ask one server."""

import math
import time

from aggregator.store.remote.pushing import Busy

BURST_SECONDS = 10
"""A caller who has been quiet may send so many seconds' worth at once."""
_CALLERS_REMEMBERED = 100_000


class RateLimit:
    """A token bucket for each caller. Only the event loop's thread uses it."""

    def __init__(self, a_second: float) -> None:
        self._a_second = a_second
        self._full_at: dict[str, float] = {}

    def check(self, caller: str) -> None:
        """Refuse a caller who has nothing left."""
        debt = self._full_at.get(caller, 0) - time.monotonic()
        if (wait := debt + 1 / self._a_second - BURST_SECONDS) > 0:
            raise Busy(
                f"That is over this server's limit of {self._a_second:g} requests a second.",
                f"Wait {math.ceil(wait)} s, and ask again.",
                math.ceil(wait),
            )

    def count(self, caller: str) -> None:
        now = time.monotonic()
        if len(self._full_at) > _CALLERS_REMEMBERED:
            self._full_at = {one: at for one, at in self._full_at.items() if at > now}
        self._full_at[caller] = max(self._full_at.get(caller, 0), now) + 1 / self._a_second
