"""Measure each estimator's peak memory, and what its first call in a process costs."""

import inspect
import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
from timing import duration, print_table

from scorecheck import estimators as e

SHAPES = ((512, 256, 1), (512, 64, 32), (16384, 1, 8), (64, 16, 1600), (64, 16, 2100))
FITTED = (e.reinforce, e.reward_to_go_gradient, e.gpomdp, e.importance_sampled_gradient)
CALLS = {
    **{
        function.__name__: function
        for function in (
            *(e.discounted_returns, e.gae, e.td_lambda, e.vtrace, e.leave_one_out, e.dr_grpo, e.grpo),
            *(e.kl_k1, e.kl_k2, e.kl_k3, *FITTED, e.optimal_baseline, e.importance_sampled_value),
            *(e.per_decision_value, e.self_normalised_value, e.effective_sample_size),
            *(e.generalised_baseline, e.generalised_baseline_value),
            *(e.fisher_matrix, e.fisher_vector_product, e.natural_gradient),
        )
    },
    **{f"{function.__name__}, optimal": partial(function, baseline="optimal") for function in FITTED},
}
FIRST_CALLS = {
    "gae": "e.gae(x, x, x, x > 1, x > 1, gamma=0.9, lam=0.9)",
    "grpo": "e.grpo(x)",
    "reinforce, optimal": "e.reinforce(x[..., None], x, baseline='optimal')",
    "natural_gradient": "e.natural_gradient(x[..., None], x)",
}


def inputs(shape, dtype):
    rng = np.random.default_rng(0)
    steps = rng.normal(0, 0.01, shape[:2]).astype(dtype)
    return {
        **dict.fromkeys(("rewards", "values", "next_values", "log_probs"), steps),
        **dict.fromkeys(("ratios", "old_log_probs", "ref_log_probs"), abs(steps)),
        **dict.fromkeys(("terminated", "truncated", "episode_ends"), steps > 0.02),
        "mask": steps < 0.02,
        "grad_log_probs": rng.normal(size=shape).astype(dtype),
        "total_rewards": steps.ravel(),
        "group": np.arange(steps.size) // 4,
        "vector": np.ones(shape[2], dtype),
        "gamma": 0.99,
        "lam": 0.95,
    }


def peak_ratio(function, available):
    """Return the most that a call allocates at once, its output included, over its inputs plus output.

    Numba and NumPy both report their allocations to tracemalloc.
    """
    arguments = {
        name: available[name] for name in inspect.signature(function).parameters if name in available
    }
    function(**arguments)
    tracemalloc.start()
    result = function(**arguments)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / sum(np.asarray(array).nbytes for array in (result, *arguments.values()))


def first_call(call, cache):
    source = (
        "import time, numpy as np; from scorecheck import estimators as e; x = np.eye(4); "
        f"start = time.perf_counter(); {call}; print(time.perf_counter() - start)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return duration(float(subprocess.check_output([sys.executable, "-c", source], env=environment)))


def first_calls():
    for name, call in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            yield name, first_call(call, cache), first_call(call, cache)


if __name__ == "__main__":
    cases = [inputs(*case) for case in itertools.product(SHAPES, (np.float32, np.float64))]
    print("### Peak allocation over inputs plus output, the worse of float32 and float64\n")
    ratios = {name: [peak_ratio(function, case) for case in cases] for name, function in CALLS.items()}
    print_table(
        ("Estimator", *(f"B, T, P = {shape}" for shape in SHAPES)),
        ((name, *(f"{r:.2f}" for r in np.reshape(row, (-1, 2)).max(axis=1))) for name, row in ratios.items()),
    )
    print(f"Largest: {max(map(max, ratios.values())):.2f}.\n\n### The first call in a process\n")
    print_table(("Estimator", "Compiling, once ever", "Loading Numba and the cached code"), first_calls())
