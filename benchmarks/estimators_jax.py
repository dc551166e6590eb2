"""Race the estimators against rlax and jitted JAX. Run with no arguments, or name some of the races.

Peers get every favour: their inputs are already on their device and in their own form (rlax's discounts are
precomputed), compilation is excluded, and the faster of their layouts or formulations counts. Each peer's
answer is compared with ours before it is timed.
"""

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import rlax
from estimators_race import FLOAT_TYPES, contest, report

from scorecheck import estimators

jax.config.update("jax_enable_x64", True)

GAMMA, LAM = 0.99, 0.95
SCAN_SHAPES = ((8, 32), (1, 2048), (64, 256), (4096, 24), (256, 1024), (1024, 2048))
SCORE_SHAPES = ((16, 20, 4), (128, 100, 16), (512, 1, 64), (1024, 50, 64), (256, 8, 256))


def on_device(function, *arrays):
    jitted, inputs = jax.jit(function), [jnp.asarray(array) for array in arrays]
    return lambda: jitted(*inputs).block_until_ready()


def scan_cases(rng, shape, dtype):
    """Yield each scan's name, our function and its arrays, and rlax's function of one row and its arrays."""
    rewards = rng.normal(size=shape).astype(dtype)
    critic = rng.normal(size=(shape[0], shape[1] + 1)).astype(dtype)
    values, next_values = critic[:, :-1], critic[:, 1:]
    terminated, truncated = rng.random(shape) < 0.02, np.zeros(shape, bool)
    ratios = rng.lognormal(0, 0.3, shape).astype(dtype)
    discounts = (GAMMA * ~terminated).astype(dtype)
    yield (
        "gae",
        lambda *arrays: estimators.gae(*arrays, gamma=GAMMA, lam=LAM),
        (rewards, values, next_values, terminated, truncated),
        lambda r, d, v: rlax.truncated_generalized_advantage_estimation(r, d, LAM, v),
        (rewards, discounts, critic),
    )
    yield (
        "td_lambda",
        lambda *arrays: estimators.td_lambda(*arrays, gamma=GAMMA, lam=LAM),
        (rewards, next_values, terminated, truncated),
        lambda r, d, v: rlax.lambda_returns(r, d, v, LAM),
        (rewards, discounts, next_values),
    )
    yield (
        "discounted_returns",
        lambda *arrays: estimators.discounted_returns(*arrays, gamma=GAMMA),
        (rewards, terminated),
        lambda r, d: rlax.discounted_returns(r, d, jnp.zeros((), dtype)),
        (rewards, discounts),
    )
    yield (
        "vtrace",
        lambda *arrays: estimators.vtrace(*arrays, gamma=GAMMA, max_ratio=1.0),
        (rewards, values, next_values, terminated, truncated, ratios),
        lambda v, *others: v + rlax.vtrace(v, *others, stop_target_gradients=False),
        (values, next_values, rewards, discounts, ratios),
    )


def bound(function, arrays, order):
    copies = [np.array(array, order=order) for array in arrays]
    return lambda: function(*copies)


def scans():
    def results():
        for shape, dtype in itertools.product(SCAN_SHAPES, FLOAT_TYPES):
            for name, function, arrays, peer, inputs in scan_cases(np.random.default_rng(0), shape, dtype):
                ours = {order: bound(function, arrays, order) for order in "CF"}
                theirs = {
                    "batch-major peer": on_device(jax.vmap(peer), *inputs),
                    "time-major peer": on_device(jax.vmap(peer, 1, 1), *(array.T for array in inputs)),
                }
                yield (name, shape, dtype.__name__), *contest(ours, theirs)

    header = ("Scan", "B, T", "Type", "rlax", "Ours, batch-major", "Ours, time-major")
    report("Scans against rlax under jit and vmap", header, results())


def jax_optimal_baseline(scores, rewards, time_axis):
    scores, returns = scores.sum(time_axis), rewards.sum(time_axis)[:, None]
    squares = scores**2
    weighted = squares * returns
    baselines = (weighted.sum(0) - weighted) / (squares.sum(0) - squares)
    return (scores * (returns - baselines)).mean(0)


def jax_natural_gradient(solve):
    def natural_gradient(scores, rewards, time_axis):
        returns, steps = rewards.sum(time_axis), scores.reshape(-1, scores.shape[-1])
        gradient = (returns - returns.mean()) @ scores.sum(time_axis) / (len(returns) - 1)
        return solve(steps.T @ steps / len(returns), gradient)

    return natural_gradient


def gradient_race(title, function, peer, *, singular=False):
    def results():
        for shape, dtype in itertools.product(SCORE_SHAPES, FLOAT_TYPES):
            rng = np.random.default_rng(0)
            scores = rng.normal(size=shape)
            if singular:
                scores -= scores.mean(axis=2, keepdims=True)
            arrays = scores.astype(dtype), rng.normal(size=shape[:2]).astype(dtype)
            swapped = [np.ascontiguousarray(array.swapaxes(0, 1)) for array in arrays]
            ours = {
                "batch-major": bound(function, arrays, "K"),
                "time-major": bound(function, [array.swapaxes(0, 1) for array in swapped], "K"),
            }
            theirs = {
                "batch-major peer": on_device(lambda s, r: peer(s, r, 1), *arrays),
                "time-major peer": on_device(lambda s, r: peer(s, r, 0), *swapped),
            }
            yield (shape, dtype.__name__), *contest(ours, theirs)

    report(title, ("B, T, P", "Type", "JAX", "Ours, batch-major", "Ours, time-major"), results())


def optimal():
    gradient_race(
        "The optimal-baseline gradient against jitted JAX",
        lambda scores, rewards: estimators.reinforce(scores, rewards, baseline="optimal"),
        jax_optimal_baseline,
    )


def natural():
    pseudo_inverse = jax_natural_gradient(lambda fisher, g: jnp.linalg.pinv(fisher, hermitian=True) @ g)
    gradient_race(
        "The natural gradient with a singular Fisher matrix, against a pseudo-inverse in jitted JAX",
        estimators.natural_gradient,
        pseudo_inverse,
        singular=True,
    )
    gradient_race(
        "The natural gradient against a Cholesky solve in jitted JAX, which needs an invertible matrix",
        estimators.natural_gradient,
        jax_natural_gradient(lambda fisher, g: jax.scipy.linalg.solve(fisher, g, assume_a="pos")),
    )


RACES = {"scans": scans, "optimal": optimal, "natural": natural}

if __name__ == "__main__":
    for name in sys.argv[1:] or RACES:
        RACES[name]()
