"""The Python and NumPy that compiled classes may use, written in the Python that translation understands.

Nothing here runs as Python, apart from each stand-in's `of` and what is marked `folded`. It is translated in place of
the calls that it replaces. A test such as `isinstance(x, list)` or `axis is None` is settled during translation.
"""

from upslope.envs.native.classes.library import (
    builtins,
    episode,
    frame_arithmetic,
    frames,
    generators,
    indexing,
    labels,
    making,
    queues,
    reducing,
    scalars,
    scientific,
    searching,
    sequences,
    sets,
    shaping,
    spaces,
    tables,
    twisters,
)

__all__ = [
    "builtins",
    "episode",
    "frame_arithmetic",
    "frames",
    "generators",
    "indexing",
    "labels",
    "making",
    "queues",
    "reducing",
    "scalars",
    "scientific",
    "searching",
    "sequences",
    "sets",
    "shaping",
    "spaces",
    "tables",
    "twisters",
]
