"""Two tasks with fixed targets, and one way of counting the episodes that any method needs to reach them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from scipy.optimize import minimize

from scorecheck.estimators import (
    LQR,
    GaussianPolicy,
    GymnasiumWorld,
    LogisticPolicy,
    SearchResult,
    policy_search,
)

Array = NDArray[Any]

# Chosen by `python benchmarks/policy_search.py TASK --tune`, on other seeds than 0 to 19.
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("LQR", "episodes"): {"baseline": "episodes", "batch": 4, "max_kl": 2},
    ("LQR", "steps"): {"baseline": "steps", "batch": 1, "max_kl": 8, "critic_gamma": 0.7},
    ("CartPole", "episodes"): {"baseline": "episodes", "batch": 3, "max_kl": 64},
    ("CartPole", "steps"): {"baseline": "steps", "batch": 1, "max_kl": 32, "critic_gamma": 0.9},
}


class Regulator:
    """Three coupled, slightly unstable states. The target is a cost within 5% of the best linear policy's."""

    name = "LQR"

    def __init__(self) -> None:
        identity = np.eye(3)
        dynamics = 1.01 * identity + 0.01 * (np.eye(3, k=1) + np.eye(3, k=-1))
        self.world = LQR(dynamics, identity, identity, identity, horizon=20, noise=0.1)
        self.policy = GaussianPolicy(3, 3, std=0.5)
        self.target = 1.05 * minimize(self.cost, -identity.ravel() / 2).fun

    def cost(self, params: Array) -> float:
        """Return minus the expected return, exactly, from the covariance of the state at each step."""
        world, gain, variance = self.world, params.reshape(3, 3), self.policy.std**2
        closed_loop = world.dynamics + world.control @ gain
        weights = world.state_cost + gain.T @ world.action_cost @ gain
        injected = variance * world.control @ world.control.T + world.noise**2 * np.eye(3)
        covariance, total = world.spread**2 * np.eye(3), world.horizon * variance * world.action_cost.trace()
        for _ in range(world.horizon):
            total += np.vdot(weights, covariance)
            covariance = closed_loop @ covariance @ closed_loop.T + injected
        return float(total)

    def solved(self, params: Array, rng: np.random.Generator) -> bool:
        return self.cost(params) <= self.target


class CartPole:
    """Gymnasium's CartPole-v1. The target is its own threshold: a mean return of 475 over 100 episodes."""

    name = "CartPole"
    target, trials = 475, 100

    def __init__(self) -> None:
        self.world = GymnasiumWorld("CartPole-v1", vectorised=True)
        self.policy = LogisticPolicy(4)

    def balances(self, log_odds: Callable[[Array], Array], rng: np.random.Generator) -> bool:
        """Try a stochastic policy on fresh episodes, and stop as soon as the target is out of reach.

        Args:
            log_odds: maps [B, 4] states to the [B] log-odds of pushing right.
            rng: for these episodes, which no method learns from.
        """
        import gymnasium

        env = gymnasium.make_vec("CartPole-v1", self.trials, vectorization_mode="vector_entry_point")
        states, _ = env.reset(seed=int(rng.integers(2**32)))
        standing, horizon = np.ones(self.trials, dtype=bool), self.world.horizon
        best_possible = horizon * self.trials
        for step in range(1, horizon):
            actions = (log_odds(states) > rng.logistic(size=self.trials)).astype(np.int64)
            states, _, fell, _, _ = env.step(actions)
            best_possible -= (horizon - step) * np.count_nonzero(fell & standing)
            standing &= ~fell
            if best_possible < self.target * self.trials:
                return False
        return True

    def solved(self, params: Array, rng: np.random.Generator) -> bool:
        return self.balances(lambda states: states @ params, rng)


Task = Regulator | CartPole
TASKS = {"lqr": Regulator, "cartpole": CartPole}


@dataclass
class Run:
    """One seed of one method."""

    needed: int | None = None
    """Episodes drawn when the policy first met the target."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Episodes drawn and the exact cost, after each update, where that was asked for."""


def trial_rng(seed: int) -> np.random.Generator:
    """Return the stream for trials, apart from the one that the method learns from."""
    return np.random.default_rng([seed, 1])


def search(task: Task, seed: int, budget: int, *, curve: bool = False, **settings: Any) -> Run:
    """Run `policy_search` until it meets the target, or with `curve` to the end of the budget."""
    run, rng = Run(), trial_rng(seed)

    def after_update(state: SearchResult) -> bool:
        if run.needed is None and task.solved(state.params, rng):
            run.needed = len(state.returns)
        if curve:
            run.curve.append((len(state.returns), task.cost(state.params)))
        return run.needed is not None and not curve

    policy_search(task.world, task.policy, episodes=budget, rng=seed, callback=after_update, **settings)
    return run


def over_seeds(
    method: Callable[..., Run],
    task: Task,
    seeds: range,
    budget: int,
    settings: dict[str, Any],
    cache: Path | None,
) -> list[Run]:
    """Return a run for each seed, under a progress bar. Runs found in `cache` are not repeated."""
    label = " ".join([task.name, method.__name__, *(f"{key}={settings[key]}" for key in sorted(settings))])
    runs = []
    console = Console(stderr=True)
    for seed in track(seeds, label, console=console, transient=True, disable=not console.is_terminal):
        saved = cache and cache / f"{label} budget={budget} seed={seed}.json"
        if saved and saved.exists():
            runs.append(Run(**json.loads(saved.read_text())))
            continue
        runs.append(method(task, seed, budget, **settings))
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(json.dumps(asdict(runs[-1])))
    return runs


def needed(runs: Sequence[Run]) -> Array:
    """Return the episodes that each run needed, in rising order, with infinity for a miss."""
    return np.sort([np.inf if run.needed is None else run.needed for run in runs])


def summary(runs: Sequence[Run], budget: int) -> tuple[str, str, str]:
    """Return the median of the episodes needed, their quartiles, and how many runs met the target."""
    counts = needed(runs)
    low, high = np.quantile(counts, [0.25, 0.75], method="inverted_cdf")

    def shown(count: float) -> str:
        return f"{count:g}" if np.isfinite(count) else f"over {budget}"

    reached = f"{np.isfinite(counts).sum()} of {len(runs)} within {budget}"
    quartiles = f"{shown(low)} to {shown(high)}" if np.isfinite(low) else shown(low)
    return shown(np.median(counts)), quartiles, reached
