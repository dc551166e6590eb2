"""REINFORCE with the optimal baseline, as a rival in benchmarks/policy_search.py."""

import math
from collections.abc import Callable

import numba
import numpy as np

from examples.policy_search_tasks import Array, CartPole, Run, Task, trial_rng
from scorecheck.estimators.gradients import reinforce as reinforce_gradient
from scorecheck.estimators.rollouts import rollout


def reinforce(task: Task, seed: int, budget: int, *, rule: str, rate: float, batch: int) -> Run:
    """Climb until the target is met, by "plain" steps, "normalised" steps of one length, or "adam"."""
    rng, trials = np.random.default_rng(seed), trial_rng(seed)
    params, direction = np.zeros(task.policy.size), _direction(rule)
    for drawn in range(batch, budget + 1, batch):
        try:
            with np.errstate(over="raise", invalid="raise"):
                scores, returns = _scores_and_returns(task, params, batch, rng)
                params = params + rate * direction(reinforce_gradient(scores, returns, baseline="optimal"))
                if not np.isfinite(params).all():
                    break
                if task.solved(params, trials):
                    return Run(drawn)
        except FloatingPointError:
            break  # too large a rate has made the regulator diverge
    return Run()


def _direction(rule: str) -> Callable[[Array], Array]:
    if rule == "plain":
        return lambda gradient: gradient
    if rule == "normalised":
        return lambda gradient: gradient / (np.linalg.norm(gradient) + 1e-8)
    mean, square, count = 0.0, 0.0, 0

    def adam(gradient: Array) -> Array:
        nonlocal mean, square, count
        mean, square, count = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2, count + 1
        return mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)

    return adam


def _scores_and_returns(
    task: Task, params: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    if isinstance(task, CompiledCartPole):
        return simulate(params, count, rng, np.inf)
    episodes = rollout(task.world, task.policy, params, count, rng=rng)
    scores = task.policy.grad_log_probs(params, episodes.states, episodes.actions, episodes.mask)
    return scores.sum(axis=1), episodes.total_rewards


class CompiledCartPole(CartPole):
    """CartPole in Numba, so that REINFORCE can be tuned on a wide grid. Never used for results."""

    name = "compiled CartPole"

    def solved(self, params: Array, rng: np.random.Generator) -> bool:
        slack = (self.world.horizon - self.target) * self.trials
        return bool(simulate(params, self.trials, rng, slack)[1].mean() >= self.target)


@numba.njit
def simulate(params: Array, count: int, rng: np.random.Generator, slack: float) -> tuple[Array, Array]:
    """Return each episode's score and return. Once more than `slack` reward is lost, the rest are left 0."""
    scores, returns = np.zeros((count, 4)), np.zeros(count)
    for row in range(count):
        state = rng.uniform(-0.05, 0.05, 4)
        while returns[row] < 500 and abs(state[0]) <= 2.4 and abs(state[2]) <= math.radians(12):
            position, speed, angle, spin = state
            logit = params[0] * position + params[1] * speed + params[2] * angle + params[3] * spin
            chance = 1 / (1 + np.exp(-logit))
            right = rng.random() < chance
            for j in range(4):
                scores[row, j] += (right - chance) * state[j]
            sin, cos = math.sin(angle), math.cos(angle)
            push = ((10 if right else -10) + 0.05 * spin**2 * sin) / 1.1
            turning = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
            for j, change in enumerate((speed, push - 0.05 * turning * cos / 1.1, spin, turning)):
                state[j] += 0.02 * change
            returns[row] += 1
        slack -= 500 - returns[row]
        if slack < 0:
            break
    return scores, returns
