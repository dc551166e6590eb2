"""The Fisher matrix and natural steps, against the singular value decomposition."""

from functools import partial

import numpy as np
import pytest

from scorecheck import estimators as e


def low_rank(count, width, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, rank)) @ np.linalg.qr(rng.normal(size=(width, rank)))[0].T


def assert_near(result, expected, tolerance):
    assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 5, 16, 17, 50, 129])
def test_fisher_matrix_and_product_equal_the_sum_of_outer_products(width, dtype):
    rng = np.random.default_rng(0)
    scores, mask = rng.normal(size=(9, 40, width)).astype(dtype), rng.random((9, 40)) < 0.8
    expected, vector = sum(np.outer(s, s) for s in scores[mask].astype(float)) / 9, scores[0, 0].copy()
    scores[~mask] = np.nan
    tolerance = 50 * np.finfo(dtype).eps
    assert_near(e.fisher_matrix(scores, mask), expected, tolerance)
    assert_near(e.fisher_vector_product(scores, vector, mask), expected @ vector, tolerance)
    assert not e.fisher_matrix(scores, mask & False).any()


@pytest.mark.parametrize("form", ["matrix", "product"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-9)])
@pytest.mark.parametrize(("width", "rank"), [(1, 1), (2, 1), (6, 6), (6, 5), (40, 3), (40, 25), (140, 139)])
@pytest.mark.parametrize("damping", [0.0, 0.3])
def test_natural_step_equals_the_pseudo_inverse_even_for_a_gradient_outside_the_range(
    width, rank, dtype, tolerance, form, damping
):
    scores, gradient = low_rank(400, width, rank), np.random.default_rng(1).normal(size=width)
    expected = np.linalg.pinv(scores.T @ scores / 400 + damping * np.eye(width), 1e-10) @ gradient
    scores = scores.astype(dtype)
    fisher = e.fisher_matrix(scores) if form == "matrix" else partial(e.fisher_vector_product, scores)
    step = e.natural_step(fisher, gradient.astype(dtype), damping=damping)
    assert step.dtype == dtype
    assert_near(step, expected, tolerance)


@pytest.mark.parametrize("matrix_free", [False, True, None])
@pytest.mark.parametrize("shape", [(50, 4), (5, 20), (5, 600)])
def test_natural_gradient_is_the_least_norm_regression_of_returns_on_scores(shape, matrix_free):
    scores, returns = low_rank(*shape, min(shape) - 1), np.random.default_rng(1).normal(size=shape[0])
    step = e.natural_gradient(scores, returns, baseline=None, matrix_free=matrix_free)
    assert_near(step, np.linalg.lstsq(scores, returns, rcond=1e-10)[0], 1e-9)


@pytest.mark.parametrize(("dtype", "spread"), [(np.float32, 1e4), (np.float64, 1e8)])
def test_a_parameter_in_small_units_is_not_mistaken_for_a_null_direction(dtype, spread):
    scores, returns = low_rank(60, 3, 3), np.random.default_rng(1).normal(size=60)
    units = np.array([1, spread**-0.5, 1 / spread])
    step = e.natural_gradient((scores * units).astype(dtype), returns.astype(dtype))
    assert_near(step * units, e.natural_gradient(scores, returns), 1e-3)


def test_a_step_sized_by_kl_travels_that_kl_under_a_softmax():
    policy = np.array([0.2, 0.3, 0.5])
    fisher, gradient = np.diag(policy) - np.outer(policy, policy), policy * ([1, 2, 4] - policy @ [1, 2, 4])
    for form in (fisher, fisher.dot):
        step = e.natural_step(form, gradient, max_kl=1e-8)
        moved = policy * np.exp(step) / (policy @ np.exp(step))
        assert policy @ np.log(policy / moved) == pytest.approx(1e-8, rel=1e-3)
        assert step / step[2] == pytest.approx(np.array([-4, -1, 5]) / 5)


@pytest.mark.parametrize("matrix_free", [False, True])
def test_no_signal_gives_no_step_and_nan_is_not_hidden(matrix_free):
    step = partial(e.natural_gradient, max_kl=0.01, matrix_free=matrix_free)
    assert not step(np.zeros((3, 2)), [1, 2, 3]).any()
    assert not step(np.eye(3), [2, 2, 2]).any()
    assert np.isnan(step([[np.nan, 1], [1, 2]], [1, 2])).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("states", "actions"), [(1, 2), (6, 3), (12, 10), (110, 5)])
def test_a_tabular_softmax_with_rare_actions_and_unseen_states_matches_least_squares(states, actions, dtype):
    rng = np.random.default_rng(2)
    policy, count = rng.dirichlet(np.ones(actions) / 2, states), 4 * states * actions
    seen = rng.integers(max(1, states - 1), size=count)
    taken = (policy[seen].cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)
    scores, returns = np.zeros((count, states, actions)), rng.normal(size=count)
    scores[np.arange(count), seen] = np.eye(actions)[taken] - policy[seen]
    scores = scores.reshape(count, -1)
    step = e.natural_gradient(scores.astype(dtype), returns.astype(dtype), baseline=None)
    # Fitted values, since the step is ill-determined along actions that hardly ever matter.
    assert_near(scores @ step, scores @ np.linalg.lstsq(scores, returns, rcond=1e-10)[0], 0.01)


@pytest.mark.parametrize("matrix_free", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-2), (np.float64, 1e-9)])
@pytest.mark.parametrize("seed", range(4))
def test_the_round_off_of_a_large_batch_is_not_inverted(seed, dtype, tolerance, matrix_free):
    rng = np.random.default_rng(seed)
    policy = rng.dirichlet(np.ones(5))
    scores, returns = np.eye(5)[rng.choice(5, 100_000, p=policy)] - policy, rng.normal(3, 1, 100_000)
    step = e.natural_gradient(
        scores.astype(dtype), returns.astype(dtype), baseline=None, matrix_free=matrix_free
    )
    assert_near(step, np.linalg.lstsq(scores, returns, rcond=1e-10)[0], tolerance)
