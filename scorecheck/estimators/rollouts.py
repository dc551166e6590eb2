"""Batches of episodes from a policy, and two worlds that need only NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scorecheck.estimators._arrays import Flags, Floats, as_flags, as_floats, as_number, wrong_shape
from scorecheck.estimators.policies import Policy, Seed, Spaces, as_count, as_params

Step: TypeAlias = Callable[[NDArray[Any]], tuple[Floats, Floats, Flags, Flags]]
"""Takes [B] actions, and returns the next states [B, D], rewards [B], terminated [B] and truncated [B].

Rows whose episode has ended are given the action 0, and what is returned for them is ignored.
"""


class World(Protocol):
    """What `rollout` asks of an environment."""

    spaces: Spaces
    horizon: int
    """Episodes are truncated after this many steps."""
    width: int | None
    """The most episodes that it can run at once, if there is a limit."""

    def start(self, episodes: int, rng: np.random.Generator) -> tuple[Floats, Step]:
        """Begin new episodes; return their first states [B, D], and the function that advances them."""


@dataclass(frozen=True)
class Episodes:
    """One episode to a row, padded with 0 to the length T of the longest.

    Attributes:
        states: [B, T, D].
        actions: [B, T] or [B, T, A], as the policy drew them.
        rewards: [B, T].
        next_states: [B, T, D], each step's true successor.
        terminated, truncated: [B, T]; at least one is set on an episode's last step.
        mask: [B, T], true on real steps.
    """

    states: Floats
    actions: NDArray[Any]
    rewards: Floats
    next_states: Floats
    terminated: Flags
    truncated: Flags
    mask: Flags

    @property
    def total_rewards(self) -> Floats:
        """Each episode's undiscounted return [B]."""
        totals: Floats = self.rewards.sum(axis=1)
        return totals


def rollout(world: World, policy: Policy, params: ArrayLike, episodes: int, *, rng: Seed = None) -> Episodes:
    """Return independent episodes of a policy, stepped side by side. Floats have the type of `params`.

    Args:
        world: a `TabularWorld`, an `LQR`, a `GymnasiumWorld`, or any other `World`.
        policy: with the same `spaces` as the world.
        params: [P].
        episodes: B.
        rng: a generator or a seed, which decides the world's randomness and the policy's.
    """
    if policy.spaces != world.spaces:
        raise ValueError(f"policy is for {policy.spaces}, but world has {world.spaces}")
    params, episodes = as_params(params, policy.size), as_count("episodes", episodes)
    rng, width = np.random.default_rng(rng), world.width or episodes
    sizes = [min(width, episodes - first) for first in range(0, episodes, width)]
    return _joined([_side_by_side(world, policy, params, size, rng) for size in sizes])


def _side_by_side(
    world: World, policy: Policy, params: Floats, episodes: int, rng: np.random.Generator
) -> Episodes:
    first_states, step = world.start(episodes, rng)
    states, live = np.array(first_states, params.dtype), np.ones(episodes, np.bool_)
    steps = []
    for time in range(1, world.horizon + 1):
        drawn = policy.sample(params, states[live], rng=rng)
        actions = np.zeros((episodes, *drawn.shape[1:]), drawn.dtype)
        actions[live] = drawn
        observed, earned, terminated, truncated = step(actions)
        # Copies, since an environment may reuse its buffers.
        next_states, rewards = np.array(observed, params.dtype), np.array(earned, params.dtype)
        terminated, truncated = live & terminated, live & (truncated | (time == world.horizon))
        steps.append((states, actions, rewards, next_states, terminated, truncated, live))
        states, live = next_states, live & ~(terminated | truncated)
        if not live.any():
            break
    batch = Episodes(*(np.array(column).swapaxes(0, 1).copy() for column in zip(*steps, strict=True)))
    for name in ("states", "rewards", "next_states"):
        array = getattr(batch, name)
        array[~batch.mask] = 0
        if not np.isfinite(array).all():
            time = np.nonzero(~np.isfinite(array))[1].min()
            raise FloatingPointError(
                f"the world's {name} are not finite at step {time}; did the policy diverge?"
            )
    return batch


def _joined(batches: Sequence[Episodes]) -> Episodes:
    if len(batches) == 1:
        return batches[0]
    longest = max(batch.mask.shape[1] for batch in batches)

    def padded(array: NDArray[Any]) -> NDArray[Any]:
        return np.pad(array, [(0, 0), (0, longest - array.shape[1])] + [(0, 0)] * (array.ndim - 2))

    names = (field.name for field in fields(Episodes))
    return Episodes(*(np.concatenate([padded(getattr(batch, name)) for batch in batches]) for name in names))


class TabularWorld:
    """A finite Markov decision process, whose states the policy sees one-hot.

    Args:
        transitions: [S, A, S], P(s' | s, a).
        rewards: [S, A].
        initial: [S], the distribution of the first state.
        horizon: episodes are truncated after this many steps.
        terminal: [S] flags; entering such a state terminates the episode.
    """

    width: int | None = None

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        initial: ArrayLike,
        *,
        horizon: int,
        terminal: ArrayLike | None = None,
    ) -> None:
        self.rewards = _table("rewards", rewards, "[S, A]")
        states, actions = self.rewards.shape
        self.transitions = _distributions("transitions", transitions, (states, actions, states))
        self.initial = _distributions("initial", initial, (states,))
        self.terminal = as_flags(
            "terminal", np.zeros(states) if terminal is None else terminal, (states,)
        ).copy()
        self.horizon = as_count("horizon", horizon)
        self.spaces = Spaces(states, actions, discrete=True)

    def start(self, episodes: int, rng: np.random.Generator) -> tuple[Floats, Step]:
        def enter(probabilities: Floats) -> NDArray[np.bool_]:
            one_hot: NDArray[np.bool_] = rng.multinomial(1, probabilities, size=episodes) == 1
            return one_hot

        current = enter(self.initial)

        def step(actions: NDArray[Any]) -> tuple[Floats, Floats, Flags, Flags]:
            nonlocal current
            taken = current.argmax(axis=1), actions
            current = enter(self.transitions[taken])
            return current * 1.0, self.rewards[taken], current @ self.terminal, np.zeros(episodes, np.bool_)

        return current * 1.0, step


class LQR:
    """Linear dynamics with quadratic costs.

    s' = A s + B a + noise · ε, with reward -(sᵀ Q s + aᵀ R a), and a first state of spread · ε

    Each ε is a fresh standard normal vector.

    Args:
        dynamics: A [D, D].
        control: B [D, A].
        state_cost: Q [D, D].
        action_cost: R [A, A].
        horizon: episodes are truncated after this many steps.
        noise, spread: standard deviations.
    """

    width: int | None = None

    def __init__(
        self,
        dynamics: ArrayLike,
        control: ArrayLike,
        state_cost: ArrayLike,
        action_cost: ArrayLike,
        *,
        horizon: int,
        noise: float = 0.0,
        spread: float = 1.0,
    ) -> None:
        self.control = _table("control", control, "[D, A]")
        inputs, actions = self.control.shape
        self.dynamics = _finite("dynamics", dynamics, (inputs, inputs))
        self.state_cost = _finite("state_cost", state_cost, (inputs, inputs))
        self.action_cost = _finite("action_cost", action_cost, (actions, actions))
        self.horizon = as_count("horizon", horizon)
        self.noise, self.spread = as_number("noise", noise), as_number("spread", spread)
        self.spaces = Spaces(inputs, actions, discrete=False)

    def start(self, episodes: int, rng: np.random.Generator) -> tuple[Floats, Step]:
        states = self.spread * rng.standard_normal((episodes, self.spaces.inputs))
        never = np.zeros(episodes, np.bool_)

        def step(actions: NDArray[Any]) -> tuple[Floats, Floats, Flags, Flags]:
            nonlocal states
            costs = np.vecdot(states @ self.state_cost, states) + np.vecdot(
                actions @ self.action_cost, actions
            )
            disturbance = self.noise * rng.standard_normal(states.shape)
            states = states @ self.dynamics.T + actions @ self.control.T + disturbance
            return states, -costs, never, never

        return states, step


def _finite(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Return a float64 copy, so that a world does not change with the caller's arrays."""
    (array,) = as_floats((name,), value)
    if array.shape != shape:
        raise wrong_shape(name, array, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array.astype(np.float64)


def _table(name: str, value: ArrayLike, axes: str) -> Floats:
    """Return the matrix whose shape gives a world its sizes."""
    (array,) = as_floats((name,), value)
    if array.ndim != 2 or not array.size:
        raise wrong_shape(name, array, axes)
    return _finite(name, array, array.shape)


def _distributions(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = _finite(name, value, shape)
    totals = array.sum(axis=-1, keepdims=True)
    if array.min() < 0 or not np.allclose(totals, 1):
        raise ValueError(f"{name} must hold probabilities that sum to 1 over its last axis")
    array /= totals
    return array
