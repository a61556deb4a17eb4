import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import utils
from toys import KINDS, lively

from upslope import UsageError

BOX = spaces.Box(-1, 1, (3,))


@pytest.mark.parametrize("space", [*KINDS.values(), spaces.Tuple([BOX, BOX])], ids=[*KINDS, "tuple"])
def test_a_batch_gives_what_predict_gives(space):
    policy, rng = lively(space, space), np.random.default_rng(0)
    space.seed(0)
    each = [space.sample() for _ in range(9)]
    batched = utils.concatenate(space, each, utils.create_empty_array(space, 9))
    sizes = policy._core.actions.sizes
    masks = np.hstack([rng.permuted(np.tile(np.arange(n) > 0, (9, 1)), axis=1) for n in sizes]) if len(sizes) else None
    for observations, given in [(each, None), (batched, masks)]:
        actions = policy.predict_batch(observations, given)
        assert utils.batch_space(space, 9).contains(actions)
        for row, action in enumerate(utils.iterate(utils.batch_space(space, 9), actions)):
            np.testing.assert_equal(action, policy.predict(each[row], None if given is None else given[row]))


def test_large_and_empty_batches():
    policy, obs = lively(BOX, BOX), np.random.default_rng(0).uniform(-1, 1, (2500, 3))
    assert np.array_equal(policy.predict_batch(obs)[::499], [policy.predict(row) for row in obs[::499]])
    assert policy.predict_batch([]).shape == policy.predict_batch(obs[:0]).shape == (0, 3)


def test_what_is_no_batch():
    policy, obs = lively(BOX, spaces.Discrete(2)), np.zeros((4, 3))
    for arguments, said in [
        ((obs[0],), "row 0 of the batch: this observation does not fit"),
        ((np.vstack([obs, [0, np.nan, 0]]),), r"row 4 of the batch: observation\[1\] is nan"),
        ((obs, [[1, 1]]), "1 masks for 4 observations"),
        ((3,), "no batch of observations"),
    ]:
        with pytest.raises(UsageError, match=said):
            policy.predict_batch(*arguments)
    with pytest.raises(UsageError, match="has memory"):
        lively(BOX, BOX, frame_stack=2).predict_batch(obs)
