"""The context, joined to the passes that it leads back to and to the library."""

from __future__ import annotations

from upslope.compiler.library import builtins, dicts, indexing, iterators, sequences, table_functions
from upslope.compiler.translate import calls, expressions, state, statements
from upslope.compiler.translate.context import Context, Routines


class Translator(Context):
    evaluate, run, call, inside = expressions.evaluate, statements.run, calls.call, state.inside
    routines = Routines(
        table=dicts.Table,
        view=dicts.View,
        keys=dicts.Keys,
        drained=iterators.drained,
        listed=sequences.listed,
        search=sequences.search,
        item_of_text=sequences.item_of_text,
        take=indexing.take,
        put=indexing.put,
        member_of=builtins.member_of,
        deepcopy=builtins.deepcopy,
        on_table=table_functions.applied,
    )
