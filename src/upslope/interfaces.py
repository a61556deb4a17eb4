"""The records and protocols through which the layers talk.

Shapes use T for steps, N for environments or their agents, D for observation features, L for logits, A for
action parts, R for requirements and C for the hidden state, of width 0 in a network that has none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from upslope.kernels.figures import Gauges
    from upslope.objectives import Objective

Array: TypeAlias = "NDArray[Any]"
Metrics: TypeAlias = dict[str, float]
State: TypeAlias = dict[str, Any]  # what a checkpoint keeps of one part: arrays, JSON values and other states

# How a step ended. FILLER is no step at all: a vector environment spent it on a reset, or the agent was away.
RUNNING, TERMINATED, TRUNCATED, FILLER = range(4)
AWAY = 4  # an agent left its game with no flag, and may come back. No algorithm sees this: see workers.absences

# A policy's head, which says what its network's outputs are: see kernels.distributions.
PLAIN, SQUASHED, Q_VALUES = "plain", "squashed", "q-values"


class Rollout(NamedTuple):
    """T steps of N environments under one set of weights."""

    obs: Array  # (T, N, D), not normalised
    masks: Array  # (T, N, L), or (T, N, 0) where every action is always allowed
    actions: Array  # (T, N, A): category indices, then Gaussian samples before rescaling
    log_probs: Array  # (T, N)
    rewards: Array  # (T, N)
    outcomes: Array  # (T, N)
    values: Array  # (T + 1, N, 1); the last row is of where the next rollout starts
    final_values: Array  # (T, N, 1): where TRUNCATED, the value of the true final observation
    final_obs: Array  # (T, N, D): where TRUNCATED, that observation; (T, N, 0) unless the job asks for it
    final_masks: Array  # (T, N, L): the mask that came with it; (T, N, 0) without either
    hidden_states: Array  # (T, N, C): from before each step
    endings: Array  # (T, N): where rows are agents, the outcome of each one's whole game; else (T, 0)
    signals: Array  # (T, N, R): each step's own value of what a requirement is about
    figures: Array  # (T, N, R): the requirement's figure, for the episode up to that step
    next_obs: Array  # (N, D): where the next rollout starts
    next_hidden_state: Array  # (N, C)
    restarted: Array  # (N,): the episode that the last rollout left off in was lost, and a new one began


# Where each field has its N, along which workers' rollouts are joined.
ENV_AXES = dict.fromkeys(Rollout._fields, 1) | dict.fromkeys(("next_obs", "next_hidden_state", "restarted"), 0)


class Batch(NamedTuple):
    """A rollout as T * N rows to learn from."""

    obs: Array
    masks: Array
    actions: Array
    log_probs: Array
    advantages: Array
    targets: Array


class Sequences(NamedTuple):
    """How a batch's rows follow one another, for a recurrent network."""

    hidden_states: Array  # (rows, C)
    previous: Array  # the row before each in its episode, or -1 where the batch has none


class SetLayout(NamedTuple):
    """Where a set of rows lies in a flat observation, and its logits among a network's outputs."""

    start: int
    rows: int
    width: int
    flags: int  # the start of the observation's own mask over the rows, or -1. Each flag joins its row.
    others: Array  # the places of all else that is observed
    first: int  # the logit of row 0
    pointed: int  # how many rows have one


class Members(NamedTuple):
    """Perturbed policies, `weights + scales[i] * eps(noise[i])`, and the episodes that each must play."""

    noise: Array  # (members,)
    scales: Array  # (members,)
    episodes: Array  # (members, episodes each): the key that each episode is reset with


class Scores(NamedTuple):
    """What members achieved, in the order they were asked."""

    returns: Array  # (members, episodes each)
    lengths: Array  # (members, episodes each)
    capped: Array  # (members, episodes each): upslope ended the episode, not the environment
    travel: Array  # (members, episodes each): of the continuous actions, in ranges; 0 if they have none
    figures: Array  # (members, episodes each, R)
    moments: Array  # (members, 2, D): sum and sum of squares of (observation - the normaliser's mean)


class Rollouts(NamedTuple):
    """A job for workers: keep environments going, and answer `Workers.collect`."""

    n_envs: int
    n_steps: int
    persistence: float = 0.0  # of the noise on actions
    final_obs: bool = False  # whether to keep those of truncated episodes, in place of any values


class Episodes(NamedTuple):
    """A job for workers: play members from reset to end, and answer `Workers.score`."""

    members: int  # the most that are asked for at once
    observing: bool  # whether to gather the moments of the observations


Job: TypeAlias = Rollouts | Episodes


class Needs(NamedTuple):
    """What an algorithm asks of a run."""

    job: Job
    learner: bool = False  # something to differentiate the network
    critic: bool = False
    log_std: float | None = None  # to give continuous actions at the start; None keeps a trained policy's
    centered: bool = False  # values have an offset that is kept fitted, and a new network's outputs are all zero
    head: str = PLAIN
    warmup_steps: int = 0  # in which nothing is learned
    sample_efficient: bool = False  # it is for expensive steps, so a run also reports those spent on evaluation
    eval_share: float | None = None  # of the run's steps, that evaluation should keep to
    preserves_imitation: bool = True  # whether its first updates leave the result of imitation intact
    constrained: bool = False  # whether it can train under requirements


class Envs(Protocol):
    """N environments stepped from Python, with auto-reset hidden."""

    obs: Array  # (N, D)
    replayable: bool  # whether each episode is reset by its own key, and can be stepped alone

    @property
    def gauges(self) -> Gauges | None:
        """Where there are requirements."""

    @property
    def masks(self) -> Array:
        """(N, L), or (N, 0) until a mask is first offered, which may be at any step."""

    @property
    def infos(self) -> list[Metrics]:
        """For each environment, the numbers in the last info of its last finished episode."""

    def reset(self, episodes: list[int]) -> None:
        """Start the episode with each key, one in each environment."""

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        """Take one step, and say if any outcome is not RUNNING. `obs` and `masks` then hold the true final ones."""

    def restart(self) -> None:
        """Start the next episode wherever one has ended."""

    def single(self, index: int) -> Envs:
        """One of the environments on its own, over the same memory. Only if `replayable`."""

    def close(self) -> None: ...


class Actor(Protocol):
    """Weights as one flat float32 vector, and what they compute from contiguous raw observation rows."""

    weights: Any  # an array, or a tensor on a device
    joint: bool  # whether one pass gives both outputs and values
    hidden_state_size: int

    def outputs(self, obs: Array, out: Array, values: Array | None = None, hidden_state: Array | None = None) -> None:
        """Write logits and means, and `values` too if the network is joint. A recurrent one advances `hidden_state`."""

    def values(self, obs: Array, out: Array, hidden_state: Array | None = None) -> None:
        """This leaves `hidden_state` as it is."""

    def twin(self) -> Actor:
        """The same network and normaliser over a copy of the weights."""

    def perturb(self, keys: Array, scales: Array) -> None:
        """Add noise to the weights that decide the greedy action."""


class Network(Actor, Protocol):
    """An actor in the host's memory, which is what a policy keeps."""

    weights: Array
    actor_size: int  # the first weights, which decide the greedy action
    log_std_span: slice
    has_critic: bool
    recurrent: int  # the width of its GRU, or 0. The actor's state comes first in the hidden state.

    def tensors(self) -> dict[str, Array]:
        """Named views of everything that a file must hold."""

    def describe(self) -> dict[str, Any]: ...


class Workers(Protocol):
    """Whatever plays the current policy: this process or many."""

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        """The rollout that begins at each environment's step `start`, and its episodes' last infos."""

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        """Each member's whole episodes, and their last infos."""


class Learner(Protocol):
    """The part of an engine that differentiates."""

    def optimizer(self, settings: Any, total_steps: int) -> Any:
        """A new optimizer over the weights that this differentiates, wherever they lie."""

    def load(self, batch: Batch, sequences: Sequences | None = None) -> None:
        """Take the batch to learn from. Call this again whenever its contents change."""

    def gradient(self, rows: Array, objective: Objective, update: int) -> tuple[Array, Metrics]:
        """The gradient of the loss over `rows`, valid until the next call, and the loss's parts.

        A recurrent state is carried through each stretch of `rows` that follow one another.
        `update` counts the steps taken so far, and keys whatever the network draws, such as dropout.
        """


class Iteration(NamedTuple):
    steps: int
    returns: list[float]  # of the episodes that ended
    lengths: list[float]
    infos: list[Metrics]
    metrics: Metrics
    collect_seconds: float
