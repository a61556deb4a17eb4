"""Rollouts from any network in any environment, one step at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from upslope.engines.compiled.acting import act
from upslope.envs.multi_agent.rows import AgentRows
from upslope.errors import DivergedError
from upslope.interfaces import FILLER, RUNNING, TRUNCATED, Array, Envs, Metrics, Rollout
from upslope.jit.binding import bound
from upslope.jit.compiling import steady
from upslope.kernels.distributions import sample
from upslope.kernels.keys import delay
from upslope.kernels.mlp import workspace
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import MlpNetwork

NOT_FINITE = "the policy's outputs are not finite"


def with_masks(rollout: Rollout, width: int) -> Rollout:
    """The rollout itself if its masks are that wide. Otherwise it had none, and every action was allowed."""
    if rollout.masks.shape[2] == width:
        return rollout
    shape, final_width = rollout.outcomes.shape, width * bool(rollout.final_obs.size)
    return rollout._replace(masks=np.ones((*shape, width), bool), final_masks=np.ones((*shape, final_width), bool))


class Collector:
    """Fills one reused rollout from environments that have been reset. `keys` drive each one's actions."""

    def __init__(
        self,
        policy: PolicyCore,
        envs: Envs,
        n_steps: int,
        keys: Array,
        persistence: float = 0.0,
        final_obs: bool = False,
    ) -> None:
        self.policy, self.envs, self.keys = policy, envs, keys
        self.heads = policy.heads._replace(persistence=persistence)
        count, f32 = len(keys), np.float32
        required = len(envs.gauges.sources) if envs.gauges else 0
        self._packing = None if final_obs else policy.packing  # a replay buffer packs for itself
        width, dtype = (self._packing.width, np.uint8) if self._packing else (envs.obs.shape[1], envs.obs.dtype)
        self.rollout = Rollout(
            obs=np.zeros((n_steps, count, width), dtype),
            masks=np.ones((n_steps, *envs.masks.shape), bool),
            actions=np.zeros((n_steps, count, policy.actions.size), f32),
            log_probs=np.zeros((n_steps, count), f32),
            rewards=np.zeros((n_steps, count)),
            outcomes=np.zeros((n_steps, count), np.int8),
            values=np.zeros((n_steps + 1, count, 1), f32),
            final_values=np.zeros((n_steps, count, 1), f32),
            final_obs=np.zeros((n_steps, count, envs.obs.shape[1] * final_obs), envs.obs.dtype),
            final_masks=np.ones((n_steps, count, envs.masks.shape[1] * final_obs), bool),
            hidden_states=np.zeros((n_steps, count, policy.actor.hidden_state_size), f32),
            endings=np.zeros((n_steps, count * isinstance(envs, AgentRows)), np.int8),
            signals=np.zeros((n_steps, count, required)),
            figures=np.zeros((n_steps, count, required)),
            next_obs=envs.obs,
            next_hidden_state=np.zeros((count, policy.actor.hidden_state_size), f32),
            restarted=np.zeros(count, bool),
        )
        self.outputs = np.zeros((count, policy.actions.n_outputs), f32)
        self.controls = np.zeros((count, policy.actions.size))
        self._all_obs = self.rollout.obs.reshape(n_steps * count, -1)
        self._all_values = self.rollout.values[:-1].reshape(-1, 1)
        self._steps = list(zip(self.rollout.rewards, self.rollout.outcomes, strict=True))
        self._sample = steady(sample)
        self._masks: Array | None = None  # those that `_act` reads
        self._act: Callable[[int, int], bool]

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        infos = self.play(start)
        if self.rollout.final_obs.size:
            return self.rollout, infos
        if not self.policy.actor.joint:  # one large batch is faster than a small one at each step
            self.policy.actor.values(self._all_obs, self._all_values)
        self.policy.actor.values(self.envs.obs, self.rollout.values[-1], self.rollout.next_hidden_state)
        return self.rollout, infos

    def play(self, start: int) -> list[Metrics]:
        envs, rollout, network = self.envs, self.rollout, self.policy.actor
        controls, hidden_state = self.controls, rollout.next_hidden_state
        infos: list[Metrics] = []
        if envs.masks is not self._masks:
            rollout = self._follow_masks()
        masks, gauges = envs.masks, envs.gauges
        act_at, step, has_agents = self._act, envs.step, isinstance(envs, AgentRows)
        for t, (rewards, outcomes) in enumerate(self._steps):
            if not act_at(t, start + t):
                raise DivergedError(NOT_FINITE)
            eventful = step(controls, rewards, outcomes)
            if envs.masks is not masks:
                masks, rollout, act_at = envs.masks, self._follow_masks(), self._act
            if gauges:
                rollout.signals[t], rollout.figures[t] = gauges.signals, gauges.figures
            if has_agents:
                rollout.endings[t] = cast(AgentRows, envs).endings
            if eventful:
                for n, outcome in enumerate(outcomes.tolist()):
                    if outcome == TRUNCATED and rollout.final_obs.size:
                        rollout.final_obs[t, n], rollout.final_masks[t, n] = envs.obs[n], masks[n]
                    elif outcome == TRUNCATED:
                        network.values(envs.obs[n : n + 1], rollout.final_values[t, n : n + 1], hidden_state[n : n + 1])
                    if outcome == FILLER and not envs.replayable:  # so that every auto-reset mode draws the same
                        delay(self.keys[n : n + 1])
                    elif outcome not in (RUNNING, FILLER) and envs.infos[n]:
                        infos.append(envs.infos[n])
                if hidden_state.size:
                    hidden_state[outcomes != RUNNING] = 0
                envs.restart()
                if envs.masks is not masks:
                    masks, rollout, act_at = envs.masks, self._follow_masks(), self._act
        return infos

    def _act_in_python(self, t: int, step: int) -> bool:
        """Keep what is seen at `t`, and draw the controls. Says whether they are finite."""
        envs, rollout, hidden_state = self.envs, self.rollout, self.rollout.next_hidden_state
        if self._packing:
            self._packing.pack(envs.obs, rollout.obs[t])
        else:
            rollout.obs[t] = envs.obs
        if envs.masks.size:
            rollout.masks[t] = envs.masks
        if hidden_state.size:
            rollout.hidden_states[t] = hidden_state
        self.policy.actor.outputs(envs.obs, self.outputs, rollout.values[t], hidden_state)
        drawn = rollout.actions[t], rollout.log_probs[t], self.controls
        return self._sample(self.heads, self.outputs, envs.masks, self.keys, step, *drawn)

    def _follow_masks(self) -> Rollout:
        """Make room for the environments' present masks, and act on those from now on."""
        self._masks, network = self.envs.masks, self.policy.actor
        self.rollout, self._act = with_masks(self.rollout, self._masks.shape[1]), self._act_in_python
        if type(network) is MlpNetwork:
            buffers = self._masks, self.keys, workspace(network.mlp), self.outputs, self.controls
            self._act = bound(act, network.mlp, self.heads, self.rollout, *buffers)
        return self.rollout
