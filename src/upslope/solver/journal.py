"""The record of a race: its journal, and each candidate's policy and config."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from upslope.evaluation import visited
from upslope.evaluation.scoring import Comparison, restored
from upslope.policy.core import PolicyCore
from upslope.search.journal_file import JournalFile
from upslope.settings.requirements import parse
from upslope.settings.search import BEST_CONFIG
from upslope.solver.probe import Probe
from upslope.solver.results import Candidate
from upslope.storage import run_folder
from upslope.storage.validation import conform, conform_each

CANDIDATES, COMMANDS = "candidates", "commands.txt"


class Result(NamedTuple):
    """How a race ended."""

    budget: float
    winner: str
    evaluation: Comparison | None
    still_improving: bool | None
    rounds: int  # that had been run by then
    steps: int
    stress: str = ""  # a line on the winner under delay and noise


class RaceState(NamedTuple):
    probe: Probe | None = None
    backend: tuple[str, str] | None = None  # and why
    rule: dict[str, Any] | None = None  # the tuned parameters as `values`, the `conclusion` and the `steps` taken
    began: float | None = None  # what had been spent when the race or extension that is under way began
    result: Result | None = None  # the last, which stands until an extension has finished


class RaceJournal(JournalFile):
    def __init__(self, path: Path | None, folder: run_folder.RunFolder | None = None) -> None:
        """With `folder`, which holds the lock, it can be written."""
        self.candidates: dict[str, Candidate] = {}
        self.state, self._folder, self._published = RaceState(), folder, ""
        self._policies: dict[str, PolicyCore] = {}
        super().__init__(path)

    def begin(self, about: dict[str, Any]) -> None:
        self._begin(about)
        if self._folder:
            with self._folder.writing():
                (self._folder.path / CANDIDATES).mkdir(exist_ok=True)

    def note(self, **changes: Any) -> None:
        self.state = state = self.state._replace(**changes)
        result = state.result and state.result._replace(evaluation=_plain(state.result.evaluation))
        self._set("race", state._asdict() | {"result": result and result._asdict()})

    def add(self, candidate: Candidate, policy: PolicyCore | None, config: str | None, seconds: float) -> None:
        """Its files come first, so that the journal names none that is not there."""
        if policy:
            self._policies[candidate.name] = policy
        if self._folder and policy:
            self._folder.save(policy, f"{CANDIDATES}/{candidate.name}.safetensors")
        if config:
            self.write(f"{CANDIDATES}/{candidate.name}.toml", config)
        self._append(candidate._asdict(), candidate.score, seconds)
        self.candidates[candidate.name] = candidate

    def write(self, name: str, text: str) -> None:
        if self._folder:
            self._folder.write(name, text.encode())

    def keep_observations(self, steps: visited.Visited | None) -> None:
        visited.save(self._folder, steps)

    def tick(self, seconds: float) -> None:
        """Note the time that was spent since the last candidate."""
        self._set("seconds", seconds)
        self.seconds = seconds

    def policy(self, name: str) -> PolicyCore:
        if name not in self._policies:
            assert self.path
            self._policies[name] = PolicyCore.load(self.path.parent / CANDIDATES / f"{name}.safetensors")
        return self._policies[name]

    def config_path(self, name: str) -> Path | None:
        path = self.path and self.path.parent / CANDIDATES / f"{name}.toml"
        return path if path and path.exists() else None

    def publish(self, name: str, otherwise: str, again: bool) -> None:
        """Make this the folder's policy. If it has no config, `otherwise` is one that names its simulator."""
        if self._folder and (again or name != self._published):
            self._published, config = name, self.config_path(name)
            self._folder.save(self.policy(name), run_folder.POLICY)
            self._folder.write(BEST_CONFIG, config.read_bytes() if config else otherwise.encode())

    def _load(self, attributes: dict[str, Any], records: list[dict[str, Any]]) -> None:
        if self.about["algorithm"] != "solve":
            self._refuse_kind()
        self.candidates = {candidate.name: candidate for candidate in map(_candidate, records)}
        self.seconds = max(self.seconds, float(attributes.get("seconds", 0)))
        probe, backend, rule, began, result = RaceState(**attributes.get("race", {}))
        conform(
            [probe or [0] * len(Probe._fields), backend or ["", ""], began or 0],
            [[0.0] * len(Probe._fields), ["", ""], 0.0],
            "its state",
        )
        if rule:
            conform([rule["values"], rule["conclusion"], rule["steps"]], [{}, "", 0], "its rule")
        self.state = RaceState(probe and Probe(*probe), backend, rule, began, result and _result(result))
        named = [each.start for each in self.candidates.values()] + [self.state.result and self.state.result.winner]
        if not {*named} <= {*self.candidates, None}:
            raise ValueError("it names a candidate that it does not hold")


def _candidate(stored: Any) -> Candidate:
    candidate = Candidate(**stored)
    numbers = [candidate.round, candidate.slot, candidate.seed, candidate.steps, candidate.spent]
    conform_each(numbers, 0, "a candidate's counts")
    conform_each([*candidate.returns, candidate.length, candidate.seconds, candidate.step_seconds], 0.0, "a candidate")
    if not re.fullmatch(r"[\w-]+", candidate.recipe):  # it is part of a file's name
        raise ValueError(f"no recipe is named {candidate.recipe!r:.60}")
    figures = tuple((parse(text).text, tuple(each)) for text, each in candidate.figures)
    conform_each([list(each) for _, each in figures], [0.0] * len(candidate.returns), "a candidate's figures")
    return candidate._replace(returns=tuple(candidate.returns), figures=figures)


def _plain(evaluation: Comparison | None) -> Any:
    return evaluation and asdict(evaluation)


def _result(stored: Any) -> Result:
    result = Result(**stored)
    conform([result.budget, result.rounds, result.steps, result.stress], [0.0, 0, 0, ""], "its result")
    if not (plain := stored["evaluation"]):
        return result
    against = {str(name): restored(other) for name, other in plain["against"].items()}
    own = restored({name: part for name, part in plain.items() if name not in ("name", "against")})
    if any(len(other.returns) != len(own.returns) for other in against.values()):
        raise ValueError("its evaluation is not of the same episodes for all")
    return result._replace(evaluation=Comparison(**vars(own), name=plain["name"], against=against))
