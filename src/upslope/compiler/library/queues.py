"""Deques and heaps."""

from __future__ import annotations

import collections
import heapq
from typing import Any

from upslope.compiler.registry import replaces, stands_for


@stands_for(collections.deque)
class Deque:
    def __init__(self, iterable: Any = (), maxlen: Any = None) -> None:
        self.items: Any = []
        self.maxlen, self._changes = maxlen, 0
        self.extend(iterable)

    @staticmethod
    def of(original: Any) -> Any:
        own = Deque((), original.maxlen)
        own.items = list(original)
        return own

    def append(self, item: Any) -> Any:
        self._changes += 1
        self.items.append(item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop(0)

    def appendleft(self, item: Any) -> Any:
        self._changes += 1
        self.items.insert(0, item)
        if self.maxlen is not None and len(self.items) > self.maxlen:
            self.items.pop()

    def extend(self, items: Any) -> Any:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def pop(self) -> Any:
        self._changes += 1
        return self.items.pop()

    def popleft(self) -> Any:
        self._changes += 1
        return self.items.pop(0)

    def rotate(self, n: Any = 1) -> Any:
        if len(self.items) > 1:
            self._changes += 1
            cut = -n % len(self.items)
            self.items = self.items[cut:] + self.items[:cut]

    def clear(self) -> Any:
        self._changes += len(self.items) > 0
        self.items.clear()

    def remove(self, item: Any) -> Any:
        self._changes += 1
        self.items.remove(item)

    def count(self, item: Any) -> Any:
        return self.items.count(item)

    def index(self, item: Any) -> Any:
        return self.items.index(item)

    def copy(self) -> Any:
        return Deque(self.items, self.maxlen)

    def __len__(self) -> Any:
        return len(self.items)

    def __iter__(self) -> Any:
        changes = self._changes
        for place in range(len(self.items)):
            yield self.items[place]
            if self._changes != changes:
                raise RuntimeError("the deque was changed during iteration")

    def __reversed__(self) -> Any:
        changes = self._changes
        for place in range(len(self.items) - 1, -1, -1):
            if self._changes != changes:
                raise RuntimeError("the deque was changed during iteration")
            yield self.items[place]

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, collections.deque) and self.items == list(other)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise TypeError("a deque cannot be sliced")
        return self.items[index]

    def __delitem__(self, index: Any) -> Any:
        self._changes += 1
        self.items.pop(index)

    def __setitem__(self, index: Any, item: Any) -> Any:
        self.items[index] = item


replaces(collections.deque)(Deque)


def _rise(heap: Any, place: Any, item: Any, top: Any = 0) -> Any:
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _sink(heap: Any, top: Any, item: Any) -> Any:
    """Sinks the hole to a leaf and raises the item from there, which leaves the list as `heapq` does."""
    hole = top
    while (child := 2 * hole + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[hole], hole = heap[child], child
    _rise(heap, hole, item, top)


@replaces(heapq.heappush)
def _heappush(heap: Any, item: Any) -> Any:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


@replaces(heapq.heappop)
def _heappop(heap: Any) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if heap else last


@replaces(heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    first = heap[0]
    _sink(heap, 0, item)
    return first


@replaces(heapq.heapify)
def _heapify(heap: Any) -> Any:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


@replaces(heapq.nsmallest)
def _nsmallest(n: Any, items: Any, key: Any = None) -> Any:
    return sorted(items, key=key)[: max(n, 0)]


@replaces(heapq.nlargest)
def _nlargest(n: Any, items: Any, key: Any = None) -> Any:
    return sorted(items, key=key, reverse=True)[: max(n, 0)]
