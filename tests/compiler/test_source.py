import ast
import types

import numpy as np

from upslope.compiler import source
from upslope.compiler.object_graph import ObjectGraph


def test_lambdas_on_one_line_are_told_apart():
    first, second = lambda x: x + 1, lambda x: x * 2
    assert [ast.unparse(source.definition(one).body) for one in (first, second)] == ["x + 1", "x * 2"]


def test_a_variable_is_live_where_a_later_turn_may_read_it():
    def example(items):
        last = 0
        for item in items:
            doubled = 2 * item
            if doubled > last:
                last = doubled
        return items

    node = source.definition(example)
    assert source.scope(node).head[node.body[1]] == {"items", "last"}


def test_the_census_gives_each_object_its_shortest_name():
    rows = [np.zeros(2)]
    object_graph = ObjectGraph(types.SimpleNamespace(deep={"rows": rows}, first=rows[0], rate=0.5))
    object_graph.add(rows, "ROWS", shared=True)
    names = {entry.name: entry.shared for entry in object_graph.entries.values()}
    assert names == {"self": False, "self.deep": False, "self.first": True, "self.deep['rows']": True}
