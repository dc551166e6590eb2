"""Policy search after Tang and Abbeel: improve the importance-sampled return of all past episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import Floats, as_number
from scorecheck.estimators.importance import generalised_baseline
from scorecheck.estimators.natural import natural_step
from scorecheck.estimators.policies import Policy, Seed, as_count, as_params
from scorecheck.estimators.rollouts import World, rollout
from scorecheck.estimators.search_baseline import fit_to_steps
from scorecheck.estimators.search_history import History

# Each update solves dense systems of about this size.
MAX_PARAMETERS = 2000
# The Fisher matrix is damped by this share of its mean diagonal. Natural steps on a few episodes otherwise
# run along the directions that those episodes did not explore.
DAMPING = 0.3
# Steps shrink so that the search settles: the KL allowed is halved after this many updates.
HALF_LIFE = 20
STEP_LENGTHS = (1, 1 / 2, 1 / 4, 1 / 8)
# The share of the KL allowed along the noisier of two directions.
SECOND_CHOICE = 0.1


@dataclass(frozen=True)
class SearchResult:
    """The state of a search after an update.

    Attributes:
        params: [P], the latest parameters.
        returns: [B], the return of every episode drawn so far, in order.
        effective_size: how many of its own episodes the remembered ones are worth to the latest policy.
    """

    params: Floats
    returns: Floats
    effective_size: float


def policy_search(
    world: World,
    policy: Policy,
    params: ArrayLike | None = None,
    *,
    episodes: int,
    batch: int = 4,
    keep_ess: float = 0.2,
    max_kl: float = 1.0,
    baseline: Literal["episodes", "steps"] | None = "episodes",
    critic_gamma: float = 0.9,
    memory: int | None = None,
    rng: Seed = None,
    callback: Callable[[SearchResult], bool | None] | None = None,
) -> SearchResult:
    """Return parameters with a high undiscounted return, from few episodes.

    After each batch, take a natural step that raises

    Û(θ) = Σ_i w_i (R_i - bᵀ s_i) / Σ_i w_i, with w_i = P_θ(τ_i) / q(τ_i) and s_i = ∇ log P_θ(τ_i)

    and keeps enough of the effective sample size. The sum is over all past episodes, q is the mixture of the
    policies that drew them, and b is the generalised baseline (`scorecheck derive
    mixture-importance-sampling generalised-baseline importance-sampling-gradient`).

    Û is biased: it is self-normalised, and b, θ and the samplers are all chosen on the episodes that it
    averages. Judge the result on fresh episodes. The search is local, and an update reads every remembered
    step, so time grows as the square of `episodes` unless `memory` is set.

    Args:
        world, policy: as in `rollout`, with at most 2,000 parameters.
        params: [P], where to start; zeros if not given.
        episodes: how many to draw in all.
        batch: how many to draw between updates.
        keep_ess: a step must keep this share of the effective sample size.
        max_kl: the longest step, as a KL between distributions of episodes; it shrinks as updates go by.
            On a few episodes the effective sample size alone is no bound, since it is never below 1.
        baseline: fit b to whole "episodes", or use None. "steps" fits it with a quadratic critic, and needs
            far fewer episodes if states are fully observed and rewards soon follow their cause. Otherwise
            the critic's bias can lead it to a worse policy.
        critic_gamma: that critic's discount, below 1.
        memory: remember only the latest batches, of this many episodes in all.
        rng: a generator or a seed.
        callback: called after each update; the search stops if it returns True.
    """
    episodes, batch = as_count("episodes", episodes), as_count("batch", batch)
    if policy.size > MAX_PARAMETERS:
        raise ValueError(f"policy has {policy.size} parameters; policy_search takes at most {MAX_PARAMETERS}")
    start = as_params(np.zeros(policy.size) if params is None else params, policy.size)
    history = History(policy, None if memory is None else as_count("memory", memory, least=max(batch, 2)))
    climber = _Climber(history, world.horizon, keep_ess, max_kl, baseline, critic_gamma)
    current: Floats = start.astype(np.float64)
    rng, returns = np.random.default_rng(rng), np.empty(0)
    while True:
        drawn = rollout(world, policy, current, min(batch, episodes - len(returns)), rng=rng)
        history.add(current, drawn)
        current = climber.update(current)
        returns = np.concatenate([returns, drawn.total_rewards])
        result = SearchResult(
            current.astype(start.dtype), returns.astype(start.dtype), history.effective_size(current)
        )
        if (callback is not None and callback(result)) or len(returns) == episodes:
            return result


class _Climber:
    """The update's checked settings, and the little that it carries from one batch to the next."""

    def __init__(
        self,
        history: History,
        horizon: int,
        keep_ess: float,
        max_kl: float,
        baseline: str | None,
        gamma: float,
    ) -> None:
        self.history, self.horizon, self.baseline = history, horizon, baseline
        self.keep_ess = as_number("keep_ess", keep_ess, 1.0)
        self.max_kl = as_number("max_kl", max_kl)
        self.gamma = as_number("critic_gamma", gamma, 1.0)
        if not 0 < self.max_kl < np.inf:
            raise ValueError(f"max_kl must be positive and finite, not {max_kl}")
        if self.gamma == 1:
            raise ValueError("critic_gamma must be below 1; the return that is optimised is never discounted")
        if not isinstance(baseline, str | None) or baseline not in ("episodes", "steps", None):
            raise ValueError(f'baseline must be "episodes", "steps" or None, not {baseline!r}')
        self.information: list[float] = []  # the Fisher matrix's mean diagonal per step, at each update

    def update(self, params: Floats) -> Floats:
        """Return the first candidate that raises Û within the bound, or `params` if none does."""
        history = self.history
        # Equal returns favour no policy, and a step of full length would follow their round-off.
        if np.ptp(history.returns) <= 1e-12 * np.abs(history.returns).max():
            return params
        shares, scores, fisher = history.shares(params), history.scores(params), history.fisher(params)
        baseline = self._fit(params, shares, scores)
        adjusted = history.returns - scores @ baseline
        value = float(shares @ adjusted)
        # ∇Û has a part that b explains, F b, since the mean Hessian of log P is -F, and a part from the
        # residuals. A fit to steps leaves mostly noise in the second, so the first is tried alone.
        explained = fisher @ baseline
        gradient = explained + (shares * (adjusted - value)) @ scores
        radius = self.max_kl / (1 + len(self.information) / HALF_LIFE)
        directions = [(gradient, radius)]
        if self.baseline == "steps":
            directions = [(explained, radius), (gradient, radius * SECOND_CHOICE)]
        damping, least_size = self._damping(fisher, shares), self.keep_ess * history.effective_size(params)
        for direction, kl in directions:
            step = natural_step(fisher, direction, max_kl=kl, damping=damping)
            for length in STEP_LENGTHS:
                candidate = params + length * step
                if (
                    history.effective_size(candidate) >= least_size
                    and history.value(candidate, baseline) > value
                ):
                    return candidate
        return params

    def _fit(self, params: Floats, shares: Floats, scores: Floats) -> Floats:
        history = self.history
        if self.baseline == "steps":
            return fit_to_steps(history, params, horizon=self.horizon, gamma=self.gamma)
        if self.baseline == "episodes":
            centred = history.returns - shares @ history.returns
            return generalised_baseline(scores, history.log_probs(params), history.mixture, centred)
        return np.zeros_like(params)

    def _damping(self, fisher: Floats, shares: Floats) -> float:
        """Return a damping that outlasts F: as a policy grows certain F vanishes, and steps would explode."""
        length = float(shares[self.history.episode_of].sum())
        self.information.append(float(fisher.diagonal().mean()) / length)
        return DAMPING * length * max(self.information[-1], float(np.mean(self.information)))
