"""What every estimator promises about its arguments."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

from scorecheck import estimators as e

MODULES = ("returns", "groups", "kl", "gradients", "importance", "natural", "differences")
PUBLIC = {
    name: function
    for name in e.__all__
    if (function := getattr(e, name)).__module__.rpartition(".")[2] in MODULES
}
ON_BATCHES = sorted(PUBLIC.keys() - {"finite_difference_gradient", "natural_step", "mixture_log_probs"})
every_estimator = pytest.mark.parametrize("name", ON_BATCHES)


def arguments(name, dtype=np.float64, horizon=5):
    rng = np.random.default_rng(0)
    shape = 4, horizon
    mask = np.arange(horizon) < np.array([[horizon], [horizon - 1], [2], [1]])
    log_probs = -rng.random(shape)
    numbers = {
        **{key: rng.normal(size=shape) for key in ("rewards", "values", "next_values")},
        **{key: log_probs + rng.normal(0, 0.01, shape) for key in ("old_log_probs", "ref_log_probs")},
        "log_probs": log_probs,
        "ratios": rng.lognormal(0, 0.3, shape),
        "grad_log_probs": rng.normal(size=(*shape, 3)),
        "total_rewards": rng.normal(size=4),
        "vector": rng.normal(size=3),
    }
    others = {key: rng.random(shape) < 0.2 for key in ("terminated", "truncated", "episode_ends")}
    others |= {"mask": mask, "group": np.array([0, 1, 1, 0]), "gamma": 0.9, "lam": 0.8}
    everything = {key: value.astype(dtype) for key, value in numbers.items()} | others
    return {key: everything[key] for key in inspect.signature(PUBLIC[name]).parameters if key in everything}


def arrays_among(given):
    return {key: value for key, value in given.items() if isinstance(value, np.ndarray)}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_names_a_derivation(name):
    assert re.search(r"`scorecheck\s+derive\s+[a-z]", PUBLIC[name].__doc__)


@every_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arguments_are_unchanged_and_the_result_is_new_and_of_their_type(name, dtype):
    given = arguments(name, dtype)
    result = PUBLIC[name](**given)
    assert result.dtype == dtype
    for key, original in arrays_among(arguments(name, dtype)).items():
        assert np.array_equal(given[key], original) and not np.shares_memory(given[key], result)


def test_a_given_fisher_matrix_and_mixture_are_unchanged():
    matrix, vector = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, 2.0])
    e.natural_step(matrix, vector, max_kl=1, damping=1)
    e.mixture_log_probs(matrix, vector)
    e.finite_difference_gradient(lambda point: point.fill(0) or 0, vector)
    assert (matrix.tolist(), vector.tolist()) == ([[2, 1], [1, 3]], [1, 2])


@every_estimator
def test_integer_rewards_give_what_the_same_floats_give(name):
    given = arguments(name)
    whole = {key: (3 * value).astype(np.int8) for key, value in given.items() if "rewards" in key}
    result = PUBLIC[name](**given | whole)
    assert result.dtype == np.float64
    assert np.array_equal(result, PUBLIC[name](**given | {key: 1.0 * value for key, value in whole.items()}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in ON_BATCHES if "mask" in arguments(name)])
@pytest.mark.parametrize("junk", [np.nan, -np.inf, 1e300])
def test_junk_in_padding_changes_nothing(name, junk):
    given = arguments(name)
    clean, mask = PUBLIC[name](**given), given.pop("mask")
    for array in arrays_among(given).values():
        if array.ndim > 1:
            array[~mask] = junk
    assert np.array_equal(PUBLIC[name](**given, mask=mask.astype(float)), clean)


@pytest.mark.filterwarnings("error")
@every_estimator
def test_results_are_finite_at_a_horizon_of_10000_with_tied_rewards(name):
    given = arguments(name, np.float32, 10_000)
    assert np.isfinite(PUBLIC[name](**given)).all()
    tied = {key: np.full_like(value, 0.99) for key, value in given.items() if "rewards" in key}
    assert np.isfinite(PUBLIC[name](**given | tied)).all()


def test_relative_weights_stay_finite_where_absolute_ones_are_refused():
    new, old = np.zeros((2, 10_000)), np.full((2, 10_000), -1.0)
    assert e.effective_sample_size(new, old) == 2
    assert e.self_normalised_value(new, old, [1, 3]) == 2
    with pytest.raises(ValueError, match="by 10000 over one episode"):
        e.importance_sampled_value(new, old, [1, 3])


@every_estimator
def test_a_shape_that_would_broadcast_is_refused_by_name(name):
    given = arguments(name)
    arrays = arrays_among(given)
    for key, array in arrays.items():
        shrunk = [array[:1], array[None, None]] + [array[:, :1] for _ in range(array.ndim > 1)]
        for wrong in shrunk:
            with pytest.raises(ValueError, match=rf"\b{key}\b"):
                PUBLIC[name](**given | {key: wrong})


class Exported:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@every_estimator
def test_dlpack_exporters_are_read_as_arrays(name):
    given = arguments(name)
    exported = {key: Exported(value) for key, value in arrays_among(given).items()}
    assert np.array_equal(PUBLIC[name](**given | exported), PUBLIC[name](**given))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gae", {"gamma": 1.5}, "gamma must be from 0 to 1"),
        ("gae", {"lam": np.nan}, "lam must be from 0 to 1"),
        ("gae", {"gamma": np.full((4, 5), 0.9)}, "gamma has shape"),
        ("gae", {"gamma": "0.9"}, "gamma must hold real numbers"),
        ("gae", {"terminated": np.full((4, 5), 0.99)}, "terminated must hold booleans"),
        ("gae", {"truncated": None}, "truncated has shape"),
        ("gae", {"values": np.ones((4, 5), complex)}, "values must hold real numbers"),
        ("gae", {"rewards": [[1, 2], [3]]}, "rewards cannot be read"),
        ("gae", {"rewards": np.ma.ones((4, 5))}, "rewards is a masked array"),
        ("reinforce", {"baseline": "mean"}, "baseline must be"),
        ("reinforce", {"baseline": np.ones(4)}, "baseline has shape"),
        ("reinforce", {"rewards": np.ones(4)}, "gamma cannot discount"),
        ("reinforce", {"grad_log_probs": np.ones((0, 5, 3))}, "grad_log_probs .* B ≥ 1"),
        ("grpo", {"epsilon": -1.0}, "epsilon must be"),
        ("grpo", {"group": [0, 0, np.nan, np.nan]}, "group must not hold NaN"),
        ("natural_gradient", {"max_kl": -0.1}, "max_kl must be"),
        ("natural_gradient", {"damping": np.inf}, "damping must be"),
        ("generalised_baseline_value", {"folds": 1}, "folds must be"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PUBLIC[name](**arguments(name) | change)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: e.natural_step(np.eye(3), [1, 2]), "fisher has shape"),
        (lambda: e.natural_step([[1, 2], [2, 1]], [1, 2]), "positive semi-definite"),
        (lambda: e.natural_step([[1, 1], [0, 1]], [1, 2]), "symmetric"),
        (lambda: e.natural_step(np.negative, [1, 2]), "positive semi-definite"),
        (lambda: e.natural_step(np.exp, [1, 2]), "must be linear"),
        (lambda: e.natural_step(np.sum, [1, 2]), "fisher's product has shape"),
        (lambda: e.mixture_log_probs(np.zeros((2, 3)), [1, 1, 1]), "counts has shape"),
        (lambda: e.mixture_log_probs(np.zeros((2, 3)), [0, 0]), "counts must be"),
        (lambda: e.finite_difference_gradient(np.exp, [1, 2]), "objective's value has shape"),
        (lambda: e.finite_difference_gradient(np.sum, [1], step=0), "cannot move params"),
    ],
)
def test_a_bad_matrix_count_or_objective_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_numba_loads_on_first_use_and_a_later_process_reuses_its_work():
    e.gae(**arguments("gae"))
    source = """
import sys, numpy as np, scorecheck.estimators as e
assert not {"numba", "scipy"} & sys.modules.keys()
e.gae(*np.zeros((3, 1, 1)), [[0]], [[0]], gamma=1, lam=1)
from scorecheck.estimators._kernels.returns import gae
assert gae.stats.cache_hits and not gae.stats.cache_misses
"""
    subprocess.run([sys.executable, "-c", source], check=True)
