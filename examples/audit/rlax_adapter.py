"""rlax's λ-returns as advantages, on rows that pack several episodes.

scorecheck audit examples/audit/rlax_adapter.py:advantages
scorecheck audit examples/audit/rlax_adapter.py:advantages_buggy
"""

import jax
import rlax


def advantages(rewards, values, next_values, terminated, truncated, gamma, lam):
    # A termination stops the bootstrap. A truncation only stops the trace.
    discounts, lambdas = gamma * ~terminated, lam * ~truncated
    return jax.vmap(rlax.lambda_returns)(rewards, discounts, next_values, lambdas) - values


def advantages_buggy(rewards, values, next_values, terminated, truncated, gamma, lam):
    return advantages(rewards, values, next_values, terminated | truncated, truncated, gamma, lam)
