"""What the team server's API and a member's machine agree on, beside `store.remote`'s messages."""

from msgspec import Struct

from aggregator.errors import AggregatorError, UsageError
from aggregator.store.remote.messages import Share, Unreachable
from aggregator.store.remote.pushing import Busy, Outdated

PATH = "/api/v1"
MAX_REQUEST_BYTES = 16 * 2**20


class Account(Struct):
    """A member, as their token shows them."""

    member: str
    members: list[str]
    shares: list[Share]
    """All that they may read, their own among them."""


class Withdrawn(AggregatorError):
    """The share has been taken back, perhaps from another machine."""


class Refused(Unreachable):
    """The server will not take this token, however often it is asked."""


STATUSES: dict[type[AggregatorError], int] = {
    UsageError: 400,
    Refused: 401,
    Outdated: 409,
    Withdrawn: 410,
    Busy: 429,
    Unreachable: 503,
}
"""The HTTP status of each kind of failure. Its body has `reason` and `remediation`."""
