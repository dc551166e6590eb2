"""Fitting the generalised baseline to single steps.

On-policy, the b of least variance is F⁻¹ ∇U, which is also the least-squares fit of bᵀ ∇ log π(a | s) to the
advantages (`scorecheck derive generalised-baseline compatible-approximation`). A fit to whole
episodes has one equation for each episode. A fit to advantages has one for each step.
"""

import numpy as np

from scorecheck.estimators._arrays import Floats
from scorecheck.estimators.search_history import History

# Up to this many inputs the critic has every product of two; beyond it, only squares.
MAX_INPUTS_WITH_PRODUCTS = 16
# Older episodes visit states that the policy has left behind, so only the later half is fitted.
MIN_EPISODES = 6
MAX_LOG_RATIO = 2.0
RIDGE = 1e-5


def fit_to_steps(history: History, params: Floats, *, horizon: int, gamma: float) -> Floats:
    """Return b [P], fitted together with a quadratic critic V by least-squares temporal differences.

    r + γ V(s', t + 1) - V(s, t) ≈ bᵀ ∇ log π(a | s), with V(s, t) = (1 - γ^(H - t)) vᵀ φ(s)

    The factor takes V to 0 at the horizon H. Steps are weighted by their capped policy ratios. The discount,
    the cap and the critic's errors all bias b as a natural gradient, but any b is a valid baseline.
    """
    steps, episodes = history.steps, len(history.starts)
    first = history.starts[max(0, episodes - max(MIN_EPISODES, episodes // 2))]
    centre = steps.states[first:].mean(axis=0)
    width = _features(centre[None]).shape[1] + len(params)
    system, target, scale = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for block, scores in history.score_blocks(params, first):
        states, left = steps.states[block], horizon - steps.time[block, None]
        now = _features(states - centre) * (1 - gamma**left)
        later = _features(steps.next_states[block] - centre) * (1 - gamma ** (left - 1))
        later[steps.terminated[block]] = 0
        log_ratios = (
            history.policy.log_probs(params, states, steps.actions[block]) - steps.sampler_log_probs[block]
        )
        weights = np.exp(np.minimum(log_ratios, MAX_LOG_RATIO))
        instruments = np.hstack([now, scores])
        weighted = instruments.T * weights
        system += weighted @ np.hstack([now - gamma * later, scores])
        target += weighted @ steps.rewards[block]
        scale += weights @ instruments**2
    # Each column is scaled to length 1, so that the ridge does not depend on the units of the state.
    lengths = np.sqrt(np.where(scale > 0, scale, 1))
    system = system / lengths / lengths[:, None] + RIDGE * np.eye(width)
    solution: Floats = np.linalg.solve(system, target / lengths) / lengths
    return solution[-len(params) :]


def _features(states: Floats) -> Floats:
    with_one = np.column_stack([states, np.ones(len(states))])
    if states.shape[1] > MAX_INPUTS_WITH_PRODUCTS:
        return np.hstack([with_one, states**2])
    rows, columns = np.triu_indices(with_one.shape[1])
    products: Floats = with_one[:, rows] * with_one[:, columns]
    return products
