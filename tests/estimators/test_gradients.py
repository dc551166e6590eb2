"""The gradient kernels against their definitions, written one episode at a time."""

import numpy as np
import pytest

from scorecheck import estimators as e
from scorecheck.estimators._kernels import threads

GAMMA = 0.9


def batch(shape):
    rng = np.random.default_rng(1)
    return rng.normal(size=shape), rng.normal(size=shape[:2]), rng.random(shape[:2]) < 0.8


def baselined(scores, signal, baseline):
    """Σ_i s_i (signal_i - b_i), with b_i fitted on the other rows."""
    total = 0
    for i in range(len(scores)):
        weights = np.delete(scores**2 if baseline == "optimal" else np.ones_like(scores), i, axis=0)
        fitted = np.delete(signal, i) @ weights / np.maximum(weights.sum(axis=0), 1e-300)
        total = total + scores[i] * (signal[i] - fitted)
    return total


@pytest.mark.parametrize("baseline", ["leave-one-out", "optimal"])
@pytest.mark.parametrize("shape", [(1, 3, 2), (6, 1, 3), (5, 70, 3), (4, 5, 130)])
def test_fitted_baselines_equal_their_definitions(shape, baseline):
    scores, rewards, mask = batch(shape)
    real, earned = scores * mask[..., None], rewards * mask * GAMMA ** np.arange(shape[1])
    times = range(shape[1])
    definitions = {
        e.reinforce: baselined(real.sum(axis=1), earned.sum(axis=1), baseline),
        e.reward_to_go_gradient: sum(
            baselined(real[mask[:, t], t], earned[mask[:, t], t:].sum(axis=1), baseline) for t in times
        ),
        e.gpomdp: sum(baselined(real[:, : t + 1].sum(axis=1), earned[:, t], baseline) for t in times),
    }
    for function, total in definitions.items():
        result = function(scores, rewards, mask, gamma=GAMMA, baseline=baseline)
        np.testing.assert_allclose(result, total / shape[0], atol=1e-11)


def test_a_critic_and_a_constant_are_subtracted_in_each_steps_own_units():
    scores, rewards, _ = batch((3, 4, 2))
    values, constant = rewards[::-1].copy(), np.array([2.0, -3.0])
    signal = (e.discounted_returns(rewards, gamma=GAMMA) - values)[..., None] - constant
    expected = np.einsum("t,btp,btp->p", GAMMA ** np.arange(4), scores, signal) / 3
    result = e.reward_to_go_gradient(scores, rewards, gamma=GAMMA, baseline=constant, values=values)
    np.testing.assert_allclose(result, expected)


@pytest.mark.parametrize("function", [e.reinforce, e.natural_gradient])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (0, 2, 1)])
@pytest.mark.parametrize("masked", [False, True])
def test_memory_order_and_threads_change_nothing(function, axes, masked, monkeypatch):
    scores, rewards, mask = batch((30, 11, 5))
    mask = mask if masked else None
    expected = function(scores, rewards, mask)
    monkeypatch.setattr(threads, "BYTES_PER_THREAD", 1)
    moved = scores.transpose(axes).copy().transpose(np.argsort(axes))
    np.testing.assert_allclose(function(moved, np.asfortranarray(rewards), mask), expected)


def test_a_dominant_score_leaves_its_own_baseline_exact():
    baselines = e.optimal_baseline([[1e12], [1.0], [2.0]], [7.0, 1.0, 6.0])
    np.testing.assert_allclose(baselines[:, 0], [5, 7, 7])


def test_the_central_differences_error_on_a_cubic_is_the_step_squared():
    assert e.finite_difference_gradient(lambda x: x[0] ** 3, [2], step=0.1) == pytest.approx([12.01])


def test_weights_and_effective_sample_size_match_a_worked_case():
    new, old = np.log([[0.5, 0.6], [0.1, 0.5]]), np.log([[0.25, 0.4], [0.2, 0.25]])
    assert e.importance_weights(new, old) == pytest.approx([3, 1])
    assert e.effective_sample_size(new, old.sum(axis=1)) == pytest.approx(16 / 10)
    assert e.self_normalised_value(new, old, [4, 8]) == pytest.approx(5)
    assert e.per_decision_value(new, old, [[1, 2], [4, 8]], gamma=0.5) == pytest.approx((2 + 3 + 2 + 4) / 2)


def test_impossible_episodes_have_no_weight():
    new, old = [-np.inf, -np.inf], [-1.0, -2.0]
    assert e.effective_sample_size(new, old) == e.self_normalised_value(new, old, [1, 2]) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_k3_is_never_negative_near_0(dtype):
    small = np.geomspace(1e-30, 1e-2, 20_000, dtype=dtype) * np.array([[1], [-1]], dtype)
    assert e.kl_k3(small, np.zeros_like(small)).min() >= 0
