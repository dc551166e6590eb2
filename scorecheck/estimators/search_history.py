"""The episodes that a policy search has seen, and what they say about any other policy."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorecheck.estimators._arrays import Flags, Floats
from scorecheck.estimators.importance import effective_sample_size, mixture_log_probs, self_normalised_value
from scorecheck.estimators.policies import Policy
from scorecheck.estimators.rollouts import Episodes

# Scores are formed this many steps at a time, so that memory does not grow as steps times parameters.
BLOCK = 4096


class Steps(NamedTuple):
    """N real steps without padding, episode after episode."""

    states: Floats
    actions: NDArray[Any]
    rewards: Floats
    next_states: Floats
    terminated: Flags
    time: NDArray[np.intp]
    sampler_log_probs: Floats


class History:
    """Past episodes, read as one sample from the mixture of the policies that drew them.

    Args:
        policy: the family of every sampler.
        memory: the oldest batches are forgotten while more than this many episodes are held.
    """

    def __init__(self, policy: Policy, memory: int | None = None) -> None:
        self.policy = policy
        self.memory = memory
        self._samplers: list[Floats] = []
        self._counts: list[int] = []
        self._by_sampler = np.empty((0, 0))  # [K, B], each episode's log-probability under each sampler

    def add(self, params: Floats, episodes: Episodes) -> None:
        """Remember episodes that the policy drew with `params`."""
        real = episodes.mask
        states, actions = episodes.states[real], episodes.actions[real]
        rows, time = np.nonzero(real)
        steps = Steps(
            states,
            actions,
            episodes.rewards[real],
            episodes.next_states[real],
            episodes.terminated[real],
            time,
            self.policy.log_probs(params, states, actions),
        )
        if self._samplers:
            self._by_sampler = np.vstack([self._by_sampler, self.log_probs(params)])
            steps = Steps(*map(np.concatenate, zip(self.steps, steps, strict=True)))
        self._samplers.append(params)
        self._counts.append(len(real))
        columns = np.array(
            [np.bincount(rows, self.policy.log_probs(p, states, actions)) for p in self._samplers]
        )
        self._by_sampler = np.hstack([self._by_sampler.reshape(len(columns), -1), columns])
        while self.memory is not None and sum(self._counts) > self.memory:
            del self._samplers[0]
            forgotten = self._counts.pop(0)
            self._by_sampler = self._by_sampler[1:, forgotten:]
            first_kept = np.flatnonzero(steps.time == 0)[forgotten]
            steps = Steps._make(column[first_kept:] for column in steps)
        self.steps: Steps = steps
        self.starts = np.flatnonzero(steps.time == 0)
        self.episode_of = np.cumsum(steps.time == 0) - 1
        self.returns = np.add.reduceat(steps.rewards, self.starts)
        self.mixture = mixture_log_probs(self._by_sampler, self._counts)

    def log_probs(self, params: Floats) -> Floats:
        """Return each episode's Σ_t log π(a_t | s_t) [B]."""
        each_step = self.policy.log_probs(params, self.steps.states, self.steps.actions)
        return np.add.reduceat(each_step, self.starts)

    def score_blocks(self, params: Floats, first: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the steps from `first` on, each with its scores [n, P]."""
        for start in range(first, len(self.episode_of), BLOCK):
            block = slice(start, start + BLOCK)
            yield (
                block,
                self.policy.grad_log_probs(params, self.steps.states[block], self.steps.actions[block]),
            )

    def scores(self, params: Floats) -> Floats:
        """Return each episode's score [B, P]."""
        totals = np.zeros((len(self.starts), len(params)))
        for block, scores in self.score_blocks(params):
            owners = self.episode_of[block]
            firsts = np.flatnonzero(np.diff(owners, prepend=-1))
            totals[owners[firsts]] += np.add.reduceat(scores, firsts)
        return totals

    def shares(self, params: Floats) -> Floats:
        """Return the episodes' importance weights [B], divided by their sum."""
        log_weights = self.log_probs(params) - self.mixture
        weights: Floats = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        return weights

    def effective_size(self, params: Floats) -> float:
        """Return how many of its own episodes the history is worth to the policy."""
        return float(effective_sample_size(self.log_probs(params), self.mixture))

    def value(self, params: Floats, baseline: Floats) -> float:
        """Return Û(θ) = Σ_i w_i (R_i - bᵀ s_i) / Σ_i w_i."""
        adjusted = self.returns - self.scores(params) @ baseline
        return float(self_normalised_value(self.log_probs(params), self.mixture, adjusted))

    def fisher(self, params: Floats) -> Floats:
        """Return the importance-sampled Fisher matrix [P, P] of an episode."""
        weights = self.shares(params)[self.episode_of]
        fisher = np.zeros((len(params), len(params)))
        for block, scores in self.score_blocks(params):
            weighted = scores * np.sqrt(weights[block, None])
            fisher += weighted.T @ weighted
        return fisher
