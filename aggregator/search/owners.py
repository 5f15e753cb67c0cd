"""The `owner:` filter: whose history is meant."""

from aggregator.store.protocol import EVERYONE, LOCAL_IDS, ME, Snapshot
from aggregator.store.query import EVERYTHING, Query, Range, any_of
from aggregator.text.folding import name_test


def owned_by(given: str, snapshot: Snapshot) -> Query:
    """The rows of a member, of `me`, or of `all`. What is on this machine is mine."""
    if given == EVERYONE:
        return EVERYTHING
    me = snapshot.member or ME
    is_meant = name_test(me if given == ME else given)
    owners = {0: me, **snapshot.owners()}
    shares = [number for number, owner in owners.items() if is_meant(owner)]
    return any_of([Range("id", one * LOCAL_IDS, (one + 1) * LOCAL_IDS) for one in shares])
