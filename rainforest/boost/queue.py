"""The order in which nodes are split best first, worked out ahead of need so that a pass can serve many."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

# Shares of the splits that are left. A node further down the queue is too likely to be overtaken, and all the more if
# it gains less than the last tree's least split.
LOOK_AHEAD, DOUBTFUL_LOOK_AHEAD = 0.5, 0.1


class Entry(NamedTuple):
    """The least comes first. Ties fall as in `trimming.to_best_leaves`: breadth first."""

    negated_gain: float
    depth: int
    place_in_level: int
    node: int


class Queue:
    def __init__(self, most_leaves: int, root: Sequence[Entry], likely_gain: float) -> None:
        self.taken: set[int] = set()  # the nodes whose splits are sure to be kept
        self.left = most_leaves - 1
        self.least_gain = math.inf  # of those
        self._heap, self._likely_gain = list(root), likely_gain
        self._children: dict[int, list[Entry]] = {}

    def opened(self, node: int, children: list[Entry]) -> None:
        """Those of its children that can be split."""
        self._children[node] = children

    def wanted(self, most: int) -> list[Entry]:
        """The next nodes whose children should be searched. None are left once the tree is settled."""
        while self.left and self._heap and self._heap[0].node in self._children:
            entry = self._pop(self._heap)
            self.taken.add(entry.node)
            self.left, self.least_gain = self.left - 1, min(self.least_gain, -entry.negated_gain)
        heap, wanted = self._heap.copy(), list[Entry]()
        for _ in range(self.left):
            share = LOOK_AHEAD if heap and -heap[0].negated_gain >= self._likely_gain else DOUBTFUL_LOOK_AHEAD
            if not heap or len(wanted) >= min(most, share * self.left):
                break
            if (entry := self._pop(heap)).node not in self._children:
                wanted.append(entry)
        return wanted

    def _pop(self, heap: list[Entry]) -> Entry:
        entry = heapq.heappop(heap)
        for child in self._children.get(entry.node, ()):
            heapq.heappush(heap, child)
        return entry
