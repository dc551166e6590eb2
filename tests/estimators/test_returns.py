"""The scans against their definitions as sums, across every vector, block and thread boundary."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from scorecheck import estimators as e
from scorecheck.estimators._kernels import threads

GAMMA, LAM = 0.9, 0.8
SHAPES = [(1, 1), (1, 531), (3, 15), (15, 40), (16, 16), (17, 33), (531, 1), (531, 3)]


def steps(shape, dtype=float, order="C"):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3, *shape)).astype(dtype)
    return [np.array(array, order=order) for array in (*numbers, *(rng.random((2, *shape)) < 0.05))]


def summed(terms, decays, ends):
    """Σ_{k≥t} (Π_{t≤j<k} decay_j) term_k, over the rest of the episode."""
    decays, totals = np.where(ends, 0.0, decays), np.zeros(terms.shape)
    for t in range(terms.shape[1]):
        totals[:, t] = terms[:, t] + (np.cumprod(decays[:, t:-1], axis=1) * terms[:, t + 1 :]).sum(axis=1)
    return totals


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_scans_equal_their_definitions_as_sums(shape, dtype, order):
    rewards, values, next_values, terminated, truncated = arrays = steps(shape, dtype, order)
    ends, ratios = terminated | truncated, np.exp(values / 2)
    next_values[:, :-1] = np.where(ends[:, :-1], next_values[:, :-1], values[:, 1:])
    deltas = rewards + GAMMA * next_values.astype(float) * ~terminated - values
    advantages = summed(deltas, GAMMA * LAM, ends)
    pairs = [
        (e.discounted_returns(rewards, ends, gamma=GAMMA), summed(rewards, GAMMA, ends)),
        (e.gae(*arrays, gamma=GAMMA, lam=LAM), advantages),
        (e.td_lambda(rewards, next_values, terminated, truncated, gamma=GAMMA, lam=LAM), advantages + values),
        (
            e.vtrace(*arrays, ratios, gamma=GAMMA, lam=LAM, max_ratio=1.5, max_trace=1.2),
            values + summed(np.minimum(ratios, 1.5) * deltas, GAMMA * LAM * np.minimum(ratios, 1.2), ends),
        ),
    ]
    for result, definition in pairs:
        assert result.dtype == dtype and result.flags[order]
        np.testing.assert_allclose(result, definition, atol=200 * np.finfo(dtype).eps, rtol=0)


def test_gae_reads_mixed_strided_and_reversed_layouts_alike():
    rewards, values, next_values, terminated, truncated = arrays = steps((20, 35))
    mixed = (
        np.asfortranarray(rewards[::-1])[::-1],
        values.astype(">f8"),
        np.repeat(next_values, 2, axis=1)[:, ::2],
        terminated.astype(np.float32),
        truncated.astype(int).tolist(),
    )
    expected = e.gae(*arrays, gamma=GAMMA, lam=LAM)
    np.testing.assert_allclose(e.gae(*mixed, gamma=GAMMA, lam=LAM), expected, atol=1e-13)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e300])
def test_nothing_after_an_episodes_end_reaches_it(junk, order):
    rewards, values, next_values, _, _ = steps((40, 40), order=order)
    ratios, real = np.exp(values), np.tri(40, dtype=bool)
    terminated = np.diag(np.arange(40) % 2 == 0)
    flags = terminated, np.diag(np.arange(40) % 3 == 0) | np.eye(40, dtype=bool) & ~terminated

    def results():
        return np.array(
            [
                e.discounted_returns(rewards, flags[0] | flags[1], gamma=GAMMA),
                e.gae(rewards, values, next_values, *flags, gamma=GAMMA, lam=LAM),
                e.td_lambda(rewards, next_values, *flags, gamma=GAMMA, lam=LAM),
                e.vtrace(rewards, values, next_values, *flags, ratios, gamma=GAMMA),
            ]
        )[:, real]

    clean = results()
    rewards[~real] = values[~real] = ratios[~real] = next_values[~real | terminated] = junk
    assert np.array_equal(results(), clean)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0)])
def test_an_empty_batch_gives_an_empty_result(shape):
    assert e.gae(*steps(shape), gamma=GAMMA, lam=LAM).shape == shape


def test_float32_returns_match_the_geometric_series_at_a_horizon_of_10000():
    series = (1 - 0.999 ** np.arange(10_000, 0, -1)) / (1 - 0.999)
    np.testing.assert_allclose(e.discounted_returns(np.ones((1, 10_000), "f"), gamma=0.999)[0], series, 1e-4)


def advantages(order="C"):
    return e.gae(*steps((1601, 7), order=order), gamma=GAMMA, lam=LAM)


@pytest.fixture
def eager_threads(monkeypatch):
    monkeypatch.setattr(threads, "BYTES_PER_THREAD", 1)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)


@pytest.mark.parametrize("order", "CF")
def test_threads_and_concurrent_callers_give_the_same_bits_as_one_thread(order, request):
    alone = advantages(order)
    request.getfixturevalue("eager_threads")
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, alone) for result in pool.map(advantages, order * 12))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_scans_after_its_parent_has_used_threads(eager_threads):
    expected = advantages()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(advantages(), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
