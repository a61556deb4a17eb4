"""The ways a call can fail that are not a fault in upslope."""

from __future__ import annotations

import contextlib
import difflib
import importlib.util
from collections.abc import Iterable, Iterator


class UsageError(ValueError):
    """The input cannot work as given. The command line prints the message and exits with 2."""


class EndlessEpisodeError(UsageError):
    """An episode went on for so long that it has no return to give."""

    @classmethod
    def after(cls, steps: int) -> EndlessEpisodeError:
        return cls(
            f"an episode was still going after {steps:,} steps, so it has no return. Give the environment a time limit"
            " with --max-episode-steps"
        )


class RunError(RuntimeError):
    """A run that started could not go on. The command line prints the message and exits with 1."""


class DivergedError(RunError):
    """The weights, or numbers computed from them, are no longer finite."""


@contextlib.contextmanager
def of_compiled_code() -> Iterator[None]:
    """Mark what is raised inside as something that the Python form of an environment might not raise."""
    try:
        yield
    except Exception as error:
        vars(error)["of_compiled_code"] = True
        raise


def is_of_compiled_code(error: Exception) -> bool:
    return "of_compiled_code" in vars(error) and not isinstance(error, DivergedError)


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    known = list(known)
    nearest = [each for each in known if each != word and each.lower() == word.lower()]
    nearest = nearest or difflib.get_close_matches(word, known, n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


class MissingExtraError(UsageError, ImportError):
    """An optional dependency is not installed."""


def missing_extra(need: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f'{need} needs the {extra} extra. In upslope\'s folder: pip install ".[{extra}]"')


def require(module: str, need: str, extra: str) -> None:
    """Name the extra to install if `module` is absent. This does not import it."""
    try:
        found = importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        found = False
    if not found:
        raise missing_extra(need, extra)
