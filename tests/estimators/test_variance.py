"""What baselines do to variance, by enumeration. test_known_answers.py has what they do not."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorecheck import estimators as e
from scorecheck.verify import strategies
from tests.estimators.exact import Bandit, exact_moments, moments

single_rows = partial(strategies.enumerations, max_size=1, max_batches=60)
constants = st.integers(-40, 40).map(lambda quarters: quarters / 4)


def population(batches):
    """Every episode's score and return, and the factor that makes a sum of squares an expectation."""
    returns = (batches["rewards"] * batches["discounts"]).sum(axis=(1, 2))
    return batches["grad_log_probs"].sum(axis=(1, 2)), returns, np.sqrt(batches.probability)


def best_constant(batches):
    """The baseline that `optimal_baseline` gives one more episode when the others are the population."""
    scores, returns, root = population(batches)
    return e.optimal_baseline(np.pad(scores * root[:, None], [(0, 1), (0, 0)]), np.pad(returns, (0, 1)))[-1]


def best_vector(batches, power=1.0):
    scores, returns, root = population(batches)
    return e.generalised_baseline(scores, power * np.log(batches["ratio"][:, 0]), -np.log(root), returns)


def gradient_variance(batches, baseline):
    return exact_moments(partial(e.reinforce, baseline=baseline), batches)[1]


def value_variance(batches, vector):
    scores, returns, _ = population(batches)
    return moments(batches["ratio"][:, 0] * (returns - scores @ vector), batches.probability)[1]


@given(single_rows(), constants)
def test_optimal_baseline_beats_every_constant_by_enumeration(batches, constant):
    best = best_constant(batches)
    for rival in (constant, best + 0.01, best - 0.01):
        assert np.all(gradient_variance(batches, best) <= gradient_variance(batches, rival) + 1e-9)


@given(single_rows(layouts=strategies.layouts(off_policy=True)), st.data())
def test_generalised_optimum_beats_none_and_every_vector_by_enumeration(batches, data):
    best = best_vector(batches)
    rival = np.array([data.draw(constants) for _ in best])
    for other in (0 * best, rival, best + rival / 100, best - rival / 100):
        assert value_variance(batches, best) <= value_variance(batches, other) + 1e-9


def test_the_mean_return_and_weights_of_w_are_not_optimal_by_enumeration():
    table = [[[(1.0, None, reward)] for reward in (1, 2, 4)]]
    world = strategies.world(table, [1.0], [[0, 1, 0]], [[[0], [1], [3]]])
    batches = strategies.every_batch(world, strategies.Layout(width=1), 1)
    mean_return = batches.probability @ population(batches)[1]
    assert gradient_variance(batches, best_constant(batches)) < 0.99 * gradient_variance(batches, mean_return)
    batches = strategies.every_batch(world, strategies.Layout(width=1, off_policy=True), 1)
    best, twin = best_vector(batches), best_vector(batches, power=0.5)
    assert value_variance(batches, best) < 0.99 * value_variance(batches, twin)


@pytest.mark.parametrize("baseline", ["leave-one-out", "optimal"])
def test_fitted_baseline_removes_an_offset_of_the_rewards_by_enumeration(baseline):
    near, far = Bandit.coin(0.25, (1, 3)), Bandit.coin(0.25, (101, 103))
    estimator = partial(e.reinforce, baseline=baseline)
    plain = far.moments(partial(e.reinforce, baseline=None), 4)[1]
    assert far.moments(estimator, 4)[1] == pytest.approx(near.moments(estimator, 4)[1])
    assert far.moments(estimator, 4)[1] < plain / 1000


def test_fitted_control_variate_removes_most_variance_by_enumeration():
    def variance(estimator):
        return Bandit.coin(0.5, (-1, 3)).moments(lambda s, r: estimator(s, np.zeros(8), r), 8)[1]

    plain = variance(lambda s, logs, r: e.importance_sampled_value(logs, logs, r))
    assert variance(lambda s, logs, r: e.generalised_baseline_value(s, logs, logs, r)) < plain / 10


def test_fitted_control_variate_is_unmoved_by_units_and_by_an_offset_on_policy():
    rng = np.random.default_rng(0)
    scores, returns, logs = rng.normal(size=(20, 3)), rng.normal(size=20), np.zeros(20)
    moved = e.generalised_baseline_value(scores * [1e-6, 1, 1e6], logs, logs, returns + 100)
    assert moved - 100 == pytest.approx(e.generalised_baseline_value(scores, logs, logs, returns))
