import re

import numba
import numpy as np

from upslope.jit.compiling import helper, inline, use_widest_vectors


def test_wide_loops_stay_in_a_function_of_their_own_whoever_calls_it_first():
    @helper
    def double(x):
        use_widest_vectors()
        for i in range(len(x)):
            x[i] *= 2

    through = inline(lambda x: double(x))
    outer, x = numba.njit(lambda x: through(x)), np.ones(3)
    outer(x)
    assert x.tolist() == [2, 2, 2]
    assert re.search(r"call .*@_ZN\w*double", outer.inspect_llvm(outer.signatures[0]))
