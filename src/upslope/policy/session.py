"""Acting through one episode."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING, Any

import numpy as np

from upslope.errors import UsageError
from upslope.interfaces import Array
from upslope.jit.compiling import steady
from upslope.kernels import distributions, keys
from upslope.settings.fields import integer

if TYPE_CHECKING:
    from upslope.policy.core import PolicyCore

_greedy = steady(distributions.greedy)


class Session:
    """One episode's memory. Sessions are independent, so each thread or each plant can have its own.

    `predict` and `sample` take a step; a call that raises leaves the memory as it was.
    """

    def __init__(self, policy: PolicyCore) -> None:
        self._policy = policy
        self.reset()

    def reset(self) -> None:
        """Forget everything, for a new episode."""
        self._last: tuple[Array, Array] | None = None  # the network's inputs, and the controls that it chose
        self._hidden_state: Array | None = None

    def predict(self, obs: Any, mask: Any = None) -> Any:
        """The most likely action among those that `mask` allows."""
        return self._act(obs, mask, None)

    def sample(self, obs: Any, mask: Any = None, *, seed: int | None = None) -> Any:
        """An action drawn as in training. The same `seed` gives the same draw."""
        return self._act(obs, mask, keys.spawn(secrets.randbits(63) if seed is None else integer(0)(seed), 1))

    def value(self, obs: Any, mask: Any = None) -> float:
        """The critic's estimate of the discounted return, in the environment's own reward units. It takes no step.

        For SAC and DQN it is that of the greedy action, among those that `mask` allows.
        """
        policy = self._policy.sized_for(obs, mask)
        network, normalizer, value = policy.network, policy.normalizer, np.empty((1, 1), np.float32)
        if not policy.samples:
            raise UsageError("this policy has no value estimate: evolution strategies train no critic")
        row = policy.inputs_after(self._last, obs)
        if network.has_critic:
            network.values(row, value, self._hidden_state_copy())
        else:
            value[0, 0] = self._greedy_value(row, obs, mask)
        return normalizer.value_offset.item() + float(value[0, 0]) * normalizer.reward_scale

    def _greedy_value(self, row: Array, obs: Any, mask: Any) -> float:
        policy, outputs = self._policy, np.empty((1, self._policy.actions.n_outputs), np.float32)
        policy.network.outputs(row, outputs)
        if policy.critics:
            return policy.critics.value(policy.normalizer.norm, row[0], np.tanh(outputs[0, : policy.actions.size]))
        masks = policy.mask_row(obs, mask)
        return float((outputs[masks] if masks.size else outputs).max())

    def _hidden_state_copy(self) -> Array | None:
        if self._hidden_state is not None:
            return self._hidden_state.copy()
        return np.zeros((1, size), np.float32) if (size := self._policy.network.hidden_state_size) else None

    def _act(self, obs: Any, mask: Any, key: Array | None) -> Any:
        policy = self._policy.sized_for(obs, mask)
        row, masks, hidden_state = (
            policy.inputs_after(self._last, obs),
            policy.mask_row(obs, mask),
            self._hidden_state_copy(),
        )
        outputs, controls = np.empty((1, policy.actions.n_outputs), np.float32), np.empty((1, policy.actions.size))
        # The critic's memory keeps pace, for `value`.
        value = np.empty((1, 1), np.float32) if hidden_state is not None and policy.network.has_critic else None
        policy.network.outputs(row, outputs, value, hidden_state)
        if key is None:
            finite = _greedy(policy.heads, outputs, masks, controls)
        else:
            unused = np.empty(controls.shape, np.float32), np.empty(1, np.float32)
            finite = distributions.sample(policy.heads, outputs, masks, key, 0, *unused, controls)
        if not finite:
            raise UsageError("the policy's output for this observation is not finite")
        if policy.rate_limit:
            last = self._last[1] if self._last else policy.actions.rest()
            controls = controls.clip(last - policy.limited_steps, last + policy.limited_steps)
        self._last, self._hidden_state = (row, controls), hidden_state
        return policy.decode(controls[0])
