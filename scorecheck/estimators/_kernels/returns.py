"""Each temporal-difference estimator as the coefficients (a, c) of x_t = a + c x_{t+1}.

Every input is loaded before any choice is made, so that the choices compile to selects and not branches.
"""

from typing import Any

from scorecheck.estimators._arrays import Flags, Floats
from scorecheck.estimators._kernels.compiler import lean
from scorecheck.estimators._kernels.scan import scan
from scorecheck.estimators._kernels.threads import over_rows as over_rows
from scorecheck.estimators._kernels.vectors import BLOCK, LANES

# Threads share rows in multiples of these, by whether the layout is time-major. Whole vectors make the
# round-off independent of the number of threads, and whole blocks keep each thread's reads long.
GRAINS = {False: LANES, True: BLOCK}


@lean
def _return_step(inputs: Any, i: int, last: bool, settings: Any) -> tuple[Any, Any]:
    rewards, episode_ends = inputs
    zero, gamma = settings
    return rewards[i], zero if last | episode_ends[i] else gamma


@lean
def _gae_step(inputs: Any, i: int, last: bool, settings: Any) -> tuple[Any, Any]:
    rewards, values, next_values, terminated, truncated = inputs
    zero, gamma, decay = settings
    bootstrap = next_values[i]
    delta = rewards[i] + gamma * (zero if terminated[i] else bootstrap) - values[i]
    return delta, zero if last | terminated[i] | truncated[i] else decay


@lean
def _td_lambda_step(inputs: Any, i: int, last: bool, settings: Any) -> tuple[Any, Any]:
    rewards, next_values, terminated, truncated = inputs
    zero, gamma, decay = settings
    bootstrap = next_values[i]
    onward = zero if last | terminated[i] | truncated[i] else decay
    return rewards[i] + (gamma - onward) * (zero if terminated[i] else bootstrap), onward


@lean
def _vtrace_step(inputs: Any, i: int, last: bool, settings: Any) -> tuple[Any, Any]:
    rewards, values, next_values, terminated, truncated, ratios = inputs
    zero, gamma, decay, max_ratio, max_trace = settings
    bootstrap, ratio = next_values[i], ratios[i]
    bootstrap = zero if terminated[i] else bootstrap
    weight = max_ratio if ratio > max_ratio else ratio
    trace = decay * (max_trace if ratio > max_trace else ratio)
    onward = zero if last | terminated[i] | truncated[i] else trace
    return values[i] + weight * (rewards[i] + gamma * bootstrap - values[i]) - onward * bootstrap, onward


# fmt: off
@lean
def discounted_returns(
    rewards: Floats, episode_ends: Flags, gamma: float,
    out: Floats, rows: int, time_major: bool, first: int, last: int,
) -> None:
    real = out.dtype.type
    inputs = rewards, episode_ends
    settings = real(0), real(gamma)
    scan(_return_step, inputs, settings, out, rows, time_major, first, last)


@lean
def gae(
    rewards: Floats, values: Floats, next_values: Floats, terminated: Flags, truncated: Flags,
    gamma: float, lam: float,
    out: Floats, rows: int, time_major: bool, first: int, last: int,
) -> None:
    real = out.dtype.type
    inputs = rewards, values, next_values, terminated, truncated
    settings = real(0), real(gamma), real(gamma * lam)
    scan(_gae_step, inputs, settings, out, rows, time_major, first, last)


@lean
def td_lambda(
    rewards: Floats, next_values: Floats, terminated: Flags, truncated: Flags, gamma: float, lam: float,
    out: Floats, rows: int, time_major: bool, first: int, last: int,
) -> None:
    real = out.dtype.type
    inputs = rewards, next_values, terminated, truncated
    settings = real(0), real(gamma), real(gamma * lam)
    scan(_td_lambda_step, inputs, settings, out, rows, time_major, first, last)


@lean
def vtrace(
    rewards: Floats, values: Floats, next_values: Floats, ratios: Floats, terminated: Flags, truncated: Flags,
    gamma: float, lam: float, max_ratio: float, max_trace: float,
    out: Floats, rows: int, time_major: bool, first: int, last: int,
) -> None:
    real = out.dtype.type
    inputs = rewards, values, next_values, terminated, truncated, ratios
    settings = real(0), real(gamma), real(gamma * lam), real(max_ratio), real(max_trace)
    scan(_vtrace_step, inputs, settings, out, rows, time_major, first, last)
# fmt: on
