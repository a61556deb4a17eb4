"""Compiles an ordinary Gymnasium class, as it is. The passes, in order:

    census       which objects exist once `__init__` has run, and by what names
    source       each function's syntax tree, and which variables are live where
    translate/   `reset` and `step` as LLVM IR, with every call inlined; `library/` is the Python and NumPy they may use
    machine      that IR as machine code, cached on disk
    memory       the instance's constants and state, laid out as the code expects
    comparison   both forms, stepped from the same states with the same draws

`types` and `facts` hold what translation infers, and `heap` is the memory manager of the running code.
"""
