import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorecheck import estimators as e

FUNCTIONS = [e.rloo, e.dr_grpo, e.grpo]
LABELLINGS = [int, lambda g: g - 2, lambda g: 10**12 + g, lambda g: f"prompt {g}", float]


@given(
    st.lists(st.tuples(st.floats(-9, 9, width=16), st.integers(0, 3)), min_size=1),
    st.sampled_from(LABELLINGS),
)
def test_group_advantages_equal_their_definitions_under_any_labels(rows, label):
    expected = []
    for i, (reward, group) in enumerate(rows):
        others = [r for k, (r, g) in enumerate(rows) if g == group and k != i]
        centred = reward - statistics.mean([reward, *others])
        spread = statistics.stdev([reward, *others]) if others else 0
        expected.append((reward - statistics.mean(others or [0]), centred, centred / (spread + 1e-6)))
    rewards, groups = [r for r, _ in rows], [label(g) for _, g in rows]
    np.testing.assert_allclose(np.transpose([f(rewards, groups) for f in FUNCTIONS]), expected, atol=1e-9)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_last_axis_is_a_group_in_either_memory_order(function):
    rewards = np.random.default_rng(0).normal(size=(2, 3, 4))
    expected = function(rewards.ravel(), np.arange(24) // 4).reshape(rewards.shape)
    assert np.array_equal(function(rewards), expected)
    assert np.array_equal(function(np.asfortranarray(rewards)), expected)


@pytest.mark.parametrize("function", [*FUNCTIONS, lambda rewards: e.grpo(rewards, epsilon=0)])
@pytest.mark.parametrize("reward", [0.35, 0.99, 10.1, 1e30])
def test_tied_float32_rewards_get_exactly_0(function, reward):
    assert not function(np.full((2, 7), reward, np.float32)).any()


def test_a_large_offset_does_not_swamp_the_spread():
    np.testing.assert_allclose(e.grpo(1e12 + np.array([0, 1, 2]), epsilon=0), [-1, 0, 1])
