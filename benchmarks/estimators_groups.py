"""Race the group advantages against verl's vectorised ones.

Responses are one token long, so that verl spends next to nothing on summing and spreading its rewards. Both
sides get torch tensors. Labels are integers, or the UUID strings that verl's trainer uses.
"""

import itertools
import uuid
from functools import partial

import numpy as np
import torch
from estimators_race import FLOAT_TYPES, contest, report
from verl.trainer.ppo import core_algos

from scorecheck import estimators

SHAPES = ((8, 4), (128, 8), (1024, 16), (16384, 16))
PAIRS = {
    estimators.rloo: core_algos.compute_rloo_vectorized_outcome_advantage,
    estimators.grpo: core_algos.compute_grpo_vectorized_outcome_advantage,
    estimators.dr_grpo: partial(
        core_algos.compute_grpo_vectorized_outcome_advantage, norm_adv_by_std_in_grpo=False
    ),
}


def first_column(function, *arguments):
    return function(*arguments)[0][:, 0]


def results(labelling):
    rng = np.random.default_rng(0)
    for (prompts, size), dtype in itertools.product(
        SHAPES[: 4 if labelling == "integer" else 3], FLOAT_TYPES
    ):
        rewards = torch.from_numpy(rng.normal(size=prompts * size).astype(dtype))
        names = np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(prompts)], object)
        group = (np.arange(prompts) if labelling == "integer" else names).repeat(size)
        tokens = rewards[:, None], torch.ones_like(rewards)[:, None]
        for ours, theirs in PAIRS.items():
            times = contest(
                {"ours": partial(ours, rewards, group)},
                {"verl": partial(first_column, theirs, *tokens, group)},
            )
            yield (ours.__name__, (prompts, size), dtype.__name__), *times


if __name__ == "__main__":
    for labelling in ("integer", "string"):
        header = ("Advantage", "Prompts, group size", "Type", "verl", "Ours")
        report(f"Group advantages against verl, {labelling} labels", header, results(labelling))
