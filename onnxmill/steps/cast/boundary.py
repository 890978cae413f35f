"""Draws the line between float32 and half precision where it takes the fewest casts.

A value needs one cast if its maker and its readers are not all on one side, however many they are. So this is a
minimum cut of a hypergraph, found as a maximum flow in which each value is an edge of capacity 1.
"""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable

WIDE, NARROW = "wide", "narrow"


def wide_side(values: Iterable[Collection[Hashable]]) -> set[Hashable]:
    """Each value is given as its ends: `WIDE`, `NARROW`, or a node that may be either. Ties go to `NARROW`."""
    room: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for index, ends in enumerate(ends for ends in values if len(ends) > 1):
        room[index, "in"][index, "out"] = 1
        for end in ends:
            room[end][index, "in"] = room[(index, "out")][end] = math.inf
    while NARROW in (came_from := _reach(room)):
        vertex: Hashable = NARROW
        while vertex != WIDE:
            room[came_from[vertex]][vertex] -= 1
            room[vertex][came_from[vertex]] += 1
            vertex = came_from[vertex]
    return set(came_from)


def _reach(room: dict[Hashable, dict[Hashable, float]]) -> dict[Hashable, Hashable]:
    came_from: dict[Hashable, Hashable] = {WIDE: WIDE}
    pending = deque(came_from)
    while pending and NARROW not in came_from:
        vertex = pending.popleft()
        for neighbour, left in room[vertex].items():
            if left > 0 and neighbour not in came_from:
                came_from[neighbour] = vertex
                pending.append(neighbour)
    return came_from
