"""Compiles an ordinary Gymnasium class, as it is. The passes, in order:

    object_graph   which objects exist once `__init__` has run, and by what names
    source         each function's syntax tree, and which variables are live where
    translate/     `reset` and `step` as LLVM IR, every call inlined; `library/` is the Python and NumPy they may use
    codegen        that IR as machine code, cached on disk
    layout         the instance's constants and state, laid out as the code expects

`purity` lists all that translation may run as Python, and `hooks` lets it look at objects without running their code.
`types` and `facts` hold what translation infers, and `heap` is the memory manager of the running code.
`upslope.envs.native` runs the result, and compares it with the Python form.
"""
