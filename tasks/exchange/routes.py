"""Who sends which ranges of an updated vector to whom, so that it crosses to each host once.

The owners first send each other what their hosts read. Each then passes the vector on to the other
workers of its host. A worker whose host has no owner hears from every owner.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gimv.tasks.arrays import Span, clip, union
from gimv.tasks.worker.plan import Share


class Routes(NamedTuple):
    """One worker's. Peers are numbered by their shares."""

    first: dict[int, tuple[Span, ...]]  # what it sends before it waits
    senders: list[int]
    then: dict[int, tuple[Span, ...]]


def routes_of(shares: Sequence[Share], me: int) -> Routes:
    owners = {share.host: index for index, share in enumerate(shares) if share.owns}
    host, owned = shares[me].host, shares[me].owns
    if not owned:
        return Routes({}, [owners[host]] if host in owners else list(owners.values()), {})
    first, then = {}, {}
    for peer, share in enumerate(shares):
        if share.host == host and peer != me:
            then[peer] = share.reads
        elif share.host not in owners:
            first[peer] = clip(share.reads, owned)
        elif share.owns and peer != me:
            reads = (span for other in shares if other.host == share.host for span in other.reads)
            first[peer] = clip(union(reads), owned)
    return Routes(first, [owner for owner in owners.values() if owner != me], then)
