"""The Python and NumPy that compiled classes may use, written in the Python that translation understands.

Nothing here runs as Python, apart from each stand-in's `of` and what is marked `folded`. It is translated in place of
the calls that it replaces. A test such as `isinstance(x, list)` or `axis is None` is settled during translation.
"""

from upslope.compiler.library import (
    builtins,
    creation,
    dates,
    dicts,
    distributions,
    episode,
    frame_arithmetic,
    frames,
    generators,
    housekeeping,
    indexing,
    iterators,
    ivp,
    labels,
    mersenne_twister,
    queues,
    reductions,
    scalars,
    scientific,
    searching,
    sequences,
    sets,
    shaping,
    spaces,
)

__all__ = [
    "builtins",
    "creation",
    "dates",
    "dicts",
    "distributions",
    "episode",
    "frame_arithmetic",
    "frames",
    "generators",
    "housekeeping",
    "indexing",
    "iterators",
    "ivp",
    "labels",
    "mersenne_twister",
    "queues",
    "reductions",
    "scalars",
    "scientific",
    "searching",
    "sequences",
    "sets",
    "shaping",
    "spaces",
]
