"""One line for a pool, out of the lines that wait at each controller."""

from collections.abc import Mapping
from typing import NamedTuple


class Place(NamedTuple):
    """Lower goes first. Clocks that differ make the order less fair, but all agree on it."""

    rank: int
    since: float
    controller: str


class Standing(NamedTuple):
    ahead: int  # claims at other controllers that go first
    rivals: frozenset[str]  # the controllers that may take an instance at the same moment


def standing_of(
    place: Place, counts: Mapping[str, Mapping[int, int]], firsts: Mapping[str, Mapping[int, float]]
) -> Standing:
    """`counts` and `firsts` are by controller, then by rank.

    All of a controller's claims of one rank count as having come with the first of them. Those who
    are passed over for that move up as soon as the first is served.
    """
    ahead, rivals = 0, set()
    for controller, by_rank in counts.items():
        if controller == place.controller:
            continue
        for rank, count in by_rank.items():
            since = firsts.get(controller, {}).get(rank)
            if since is None and rank == place.rank:  # An older release does not say.
                rivals.add(controller)
            elif Place(rank, since or 0, controller) < place:
                rivals.add(controller)
                ahead += count
    return Standing(ahead, frozenset(rivals))
