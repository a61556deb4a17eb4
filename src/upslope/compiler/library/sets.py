"""Sets. They keep their members in the order that they came, which is not Python's."""

from __future__ import annotations

from typing import Any

from upslope.compiler.library.hashing import Index
from upslope.compiler.registry import replaces, stands_for
from upslope.compiler.translate import functions, iteration


class Members(Index):
    """What a set and a frozenset share."""

    def __init__(self, items: Any = ()) -> None:
        Index.__init__(self)
        for item in functions.in_any_order(items):
            if item not in self:
                self.enter(item)

    @classmethod
    def of(cls, original: Any) -> Any:
        own = cls.__new__(cls)
        Index.__init__(own)
        own.fill(reversed(list(original)))  # not Python's order, so that the comparison finds code that depends on it
        return own

    def walk(self) -> Any:
        return Index.__iter__(self)

    def __iter__(self) -> Any:
        functions.by_design(iteration.SET_ORDER)
        return self.walk()

    def copy(self) -> Any:
        return _alike(self, self)

    def union(self, other: Any) -> Any:
        return _alike(self, [*self.members, *functions.in_any_order(other)])

    def intersection(self, other: Any) -> Any:
        return _alike(self, (item for item in other if item in self))

    def difference(self, other: Any) -> Any:
        unwanted = Set(other)
        return _alike(self, (item for item in self if item not in unwanted))

    def issubset(self, other: Any) -> Any:
        return len(self.intersection(other)) == len(self)

    def issuperset(self, other: Any) -> Any:
        return all(item in self for item in other)

    def symmetric_difference(self, other: Any) -> Any:
        return self.difference(other).union(Set(other).difference(self))

    def isdisjoint(self, other: Any) -> Any:
        return not any(item in self for item in other)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, (set, frozenset)) and len(self) == len(other) and self.issubset(other)

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self.issubset(other)

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and self.issuperset(other)

    __or__: Any = union
    __and__: Any = intersection
    __sub__: Any = difference
    __xor__: Any = symmetric_difference
    __le__, __ge__ = issubset, issuperset


def _alike(own: Any, items: Any) -> Any:
    return Set(items) if isinstance(own, set) else FrozenSet(items)


@stands_for(frozenset)
class FrozenSet(Members):
    pass


@stands_for(set)
class Set(Members):
    def add(self, item: Any) -> Any:
        if item not in self:
            self.enter(item)

    def update(self, items: Any) -> Any:
        for item in functions.in_any_order(items):
            self.add(item)

    def discard(self, item: Any) -> Any:
        place = self.place(item)
        if place >= 0:
            self.drop(place)

    def remove(self, item: Any) -> Any:
        if item not in self:
            raise KeyError("the item is not in the set")
        self.discard(item)

    def clear(self) -> Any:
        self.members.clear()
        self.rebuild(8)

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Any:  # type: ignore[misc]
        for item in [*functions.in_any_order(other)]:
            self.discard(item)
        return self

    def __iand__(self, other: Any) -> Any:  # type: ignore[misc]
        return self.__isub__(self - other)

    def __ixor__(self, other: Any) -> Any:  # type: ignore[misc]
        shared = self & other
        self.update(other)
        return self.__isub__(shared)


replaces(set)(Set)
replaces(frozenset)(FrozenSet)
