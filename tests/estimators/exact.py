"""Exact truths from their definitions, and exact moments of an estimator by enumeration."""

import inspect
import itertools

import numpy as np


def expected_return(world, layout, shift=0.0):
    """U at the parameters θ + shift, by pushing the distribution of states forward."""
    odds = np.exp(world.logits + (world.features * shift).sum(axis=-1))
    moves = (odds / odds.sum(axis=1, keepdims=True))[..., None] * world.chance
    arrivals = (world.successor[..., None] == np.arange(len(moves))) & ~world.terminal[..., None]
    states, total = world.start, 0.0
    for t in range(layout.width):
        flow = states[:, None, None] * moves
        total = total + layout.gamma**t * (flow * world.reward).sum()
        states = np.einsum("sak,sakn->n", flow, arrivals)
    return total


def true_gradient(world, layout):
    """∇U by a complex step, which has no truncation error and uses no score."""
    steps = 1e-30j * np.eye(world.features.shape[-1])
    return np.array([expected_return(world, layout, step).imag * 1e30 for step in steps])


def outputs(estimator, batches):
    """The estimator on every batch, its arguments filled by name."""
    known = {*batches.rows.table, "gamma", "lam"}
    names = [name for name in inspect.signature(estimator).parameters if name in known]
    stack = batches.stack(names)
    settings = {name: stack.pop(name) for name in ("gamma", "lam") if name in stack}
    calls = (dict(zip(stack, arrays, strict=True)) for arrays in zip(*stack.values(), strict=True))
    return np.array([estimator(**arrays, **settings) for arrays in calls])


def moments(values, probability):
    mean = np.tensordot(probability, values, 1)
    return mean, np.tensordot(probability, (values - mean) ** 2, 1)


def exact_moments(estimator, batches):
    return moments(outputs(estimator, batches), batches.probability)


class Bandit:
    """A one-step problem given by each outcome's probability, score and reward."""

    def __init__(self, probability, scores, rewards):
        self.probability, self.scores, self.rewards = (
            np.array(values, float) for values in (probability, scores, rewards)
        )

    @classmethod
    def coin(cls, theta, rewards):
        """P(1) = θ, with θ itself as the parameter."""
        return cls([1 - theta, theta], [[-1 / (1 - theta)], [1 / theta]], rewards)

    def moments(self, estimator, size):
        """The mean and variance of `estimator(scores, rewards)` over every batch of this size."""
        picks = np.array(list(itertools.product(range(len(self.probability)), repeat=size)))
        values = np.array([estimator(self.scores[pick], self.rewards[pick]) for pick in picks])
        return moments(values, self.probability[picks].prod(axis=1))
