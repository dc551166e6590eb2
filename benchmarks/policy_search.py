"""Episodes to a fixed return: policy search against tuned REINFORCE and PPO. See docs/policy-search.md.

With no arguments it runs LQR. CartPole needs Gymnasium and stable-baselines3, and takes several minutes.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from timing import ROOT, print_table

sys.path.insert(0, str(ROOT))

from benchmarks.policy_search_reinforce import CompiledCartPole, reinforce
from examples.policy_search_tasks import (
    TASKS,
    TUNED,
    CartPole,
    Run,
    Task,
    needed,
    over_seeds,
    search,
    summary,
)

REPORTED_SEEDS = range(20)
FIRST_TUNING_SEED = 100
Settings = dict[str, Any]


def ppo(task: CartPole, seed: int, budget: int, **settings: Any) -> Run:
    from benchmarks.policy_search_ppo import train_ppo

    return train_ppo(task, seed, budget, **settings)


def grid(**choices: tuple[Any, ...]) -> list[Settings]:
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


@dataclass(frozen=True)
class Entrant:
    name: str
    method: Callable[..., Run]
    budget: int
    settings: Settings
    """The best of `candidates`, as `--tune` finds it."""
    candidates: list[Settings]
    tuning_seeds: int


PPO_CANDIDATES: list[Settings] = [
    {},
    {"learning_rate": 0.003},
    *(
        {"learning_rate": 0.003, "environments": environments, "steps_per_update": steps}
        for environments, steps in ((1, 32), (1, 128), (2, 64), (2, 128))
    ),
    {"learning_rate": 0.003, "environments": 1},
    {"learning_rate": 0.003, "environments": 2, "gae_lambda": 0.95},
    {"learning_rate": 0.01, "environments": 2, "steps_per_update": 128},
    {"learning_rate": 0.01, "environments": 2, "clip_range": 0.4},
    {"learning_rate": 0.02, "environments": 2, "hidden": 0},
    {"learning_rate": 0.03, "environments": 1, "steps_per_update": 64, "hidden": 0},
]

ENTRANTS = {
    "lqr": [
        Entrant(
            'Search, `baseline="steps"`',
            search,
            200,
            TUNED["LQR", "steps"],
            grid(baseline=("steps",), batch=(1, 2), max_kl=(2, 4, 8), critic_gamma=(0.7, 0.9)),
            10,
        ),
        Entrant(
            'Search, `baseline="episodes"`',
            search,
            400,
            TUNED["LQR", "episodes"],
            grid(baseline=("episodes",), batch=(4, 8, 12), max_kl=(1, 2, 4)),
            8,
        ),
        Entrant(
            "REINFORCE, plain steps",
            reinforce,
            4000,
            {"rule": "plain", "rate": 5e-5, "batch": 8},
            grid(rule=("plain",), rate=(5e-5, 1e-4, 2e-4, 4e-4), batch=(8, 16, 32)),
            6,
        ),
        Entrant(
            "REINFORCE, best step rule",
            reinforce,
            1000,
            {"rule": "normalised", "rate": 0.22, "batch": 12},
            grid(rule=("normalised",), rate=(0.1, 0.15, 0.22, 0.3, 0.4), batch=(4, 8, 12, 16, 24))
            + grid(rule=("adam",), rate=(0.03, 0.06), batch=(8,)),
            8,
        ),
    ],
    "cartpole": [
        Entrant(
            'Search, `baseline="steps"`',
            search,
            100,
            TUNED["CartPole", "steps"],
            grid(baseline=("steps",), batch=(1,), max_kl=(4, 8, 16, 32), critic_gamma=(0.9, 0.95)),
            6,
        ),
        Entrant(
            'Search, `baseline="episodes"`',
            search,
            200,
            TUNED["CartPole", "episodes"],
            grid(baseline=("episodes",), batch=(3, 6), max_kl=(4, 16))
            + grid(baseline=("episodes",), batch=(3,), max_kl=(64,)),
            5,
        ),
        Entrant(
            "REINFORCE, plain steps",
            reinforce,
            800,
            {"rule": "plain", "rate": 0.02, "batch": 4},
            grid(rule=("plain",), rate=(0.005, 0.01, 0.02, 0.05, 0.1), batch=(2, 4, 8, 16)),
            40,
        ),
        Entrant(
            "REINFORCE, best step rule",
            reinforce,
            400,
            {"rule": "normalised", "rate": 6, "batch": 2},
            grid(rule=("normalised",), rate=(1, 2, 3, 4, 6, 9), batch=(2, 3, 4, 8))
            + grid(rule=("adam",), rate=(0.3, 0.6, 1, 2), batch=(2, 4, 8)),
            40,
        ),
        Entrant("PPO, RL Zoo's settings", ppo, 500, {}, [], 0),
        Entrant(
            "PPO, tuned",
            ppo,
            500,
            {"learning_rate": 0.003, "environments": 2, "steps_per_update": 128},
            PPO_CANDIDATES,
            3,
        ),
    ],
}


def tuning_rows(task: Task, entrant: Entrant, cache: Path | None) -> list[tuple[object, ...]]:
    """Rank the candidates by the geometric mean of the episodes needed; a miss counts as twice the budget."""
    if entrant.method is reinforce and isinstance(task, CartPole):
        task = CompiledCartPole()
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + entrant.tuning_seeds)
    rows = []
    for settings in entrant.candidates:
        runs = over_seeds(entrant.method, task, seeds, entrant.budget, settings, cache)
        typical = np.exp(np.log(np.minimum(needed(runs), 2 * entrant.budget)).mean())
        rows.append((settings, round(typical, 1), *summary(runs, entrant.budget)))
    return sorted(rows, key=lambda row: row[1])


def result_rows(task: Task, entrants: list[Entrant], cache: Path | None) -> Iterator[tuple[object, ...]]:
    """Yield each entrant's figures, and for a rival its median as a multiple of each search's."""
    searches = []
    for entrant in entrants:
        runs = over_seeds(entrant.method, task, REPORTED_SEEDS, entrant.budget, entrant.settings, cache)
        counts, ratios = needed(runs), ["", ""]
        if entrant.method is search:
            searches.append(counts)
        else:
            ratios = [ratio(counts, ours) for ours in searches]
        yield entrant.name, *summary(runs, entrant.budget), *ratios


def ratio(theirs: Any, ours: Any) -> str:
    """Return the ratio of two medians, with a 90% bootstrap interval over seeds."""
    rng = np.random.default_rng(0)
    above, below = (np.median(rng.choice(counts, (10_000, len(counts))), axis=1) for counts in (theirs, ours))
    with np.errstate(invalid="ignore"):
        low, high = np.nanquantile(above / below, [0.05, 0.95], method="inverted_cdf")
    return f"{np.median(theirs) / np.median(ours):.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=ENTRANTS, default="lqr")
    parser.add_argument("--tune", action="store_true", help="rank each method's candidate settings instead")
    parser.add_argument(
        "--cache", type=Path, help="a folder for finished runs; empty it when the code changes"
    )
    options = parser.parse_args()
    task, entrants = TASKS[options.task](), ENTRANTS[options.task]
    columns = ["Median episodes", "Quartiles", "Seeds that met the target"]
    if not options.tune:
        header = [task.name, *columns, "÷ steps", "÷ episodes"]
        print_table(header, result_rows(task, entrants, options.cache))
        return
    for entrant in entrants:
        if entrant.candidates:
            print_table([entrant.name, "Geometric mean", *columns], tuning_rows(task, entrant, options.cache))


if __name__ == "__main__":
    main()
