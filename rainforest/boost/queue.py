"""The order in which nodes are split best first, worked out ahead of need so that a pass can serve many."""

import heapq
from collections.abc import Sequence

# Less its gain, then its depth and its place in that level, which settle ties as a breadth-first order does; its id.
Entry = tuple[float, int, int, int]

LOOK_AHEAD = 0.5  # of the splits that are left; a node further down the queue is too likely to be overtaken


class Queue:
    def __init__(self, most_leaves: int, root: Sequence[Entry]) -> None:
        self.taken: set[int] = set()  # the nodes whose splits are sure to be kept
        self.left = most_leaves - 1
        self._heap = list(root)
        self._children: dict[int, list[Entry]] = {}

    def opened(self, node: int, children: list[Entry]) -> None:
        """Those of its children that can be split."""
        self._children[node] = children

    def wanted(self, most: int) -> list[Entry]:
        """The next nodes whose children should be searched. None are left once the tree is settled."""
        while self.left and self._heap and self._heap[0][-1] in self._children:
            self.taken.add(self._pop(self._heap)[-1])
            self.left -= 1
        heap, wanted, most = self._heap.copy(), list[Entry](), min(most, max(int(LOOK_AHEAD * self.left), 1))
        for _ in range(self.left):
            if not heap or len(wanted) == most:
                break
            if (entry := self._pop(heap))[-1] not in self._children:
                wanted.append(entry)
        return wanted

    def _pop(self, heap: list[Entry]) -> Entry:
        entry = heapq.heappop(heap)
        for child in self._children.get(entry[-1], ()):
            heapq.heappush(heap, child)
        return entry
