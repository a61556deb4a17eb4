"""From syntax trees to LLVM IR, by running the code on values that stand for what it will hold.

What depends on constants alone is worked out on the spot, in Python. The rest leaves instructions behind.
`entry` starts it; `statements`, `expressions` and `calls` walk the tree; the other files are one kind of value each.
Imports point downward. A pass that must translate a call or an expression asks the context, which is a `Translator`.
"""
