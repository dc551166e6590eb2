"""rlax alone."""

import math

import numpy as np
import pytest

from tests.verify.audit.libraries.alone.claims import confirms, is_finite

pytestmark = pytest.mark.libraries


@confirms("rlax", "returns|advantage", "integer-rewards")
def test_rlax_refuses_integer_rewards():
    import rlax

    rewards, ones = np.array([1, 2]), np.ones(2)
    for call in (
        lambda: rlax.lambda_returns(rewards, ones, ones),
        lambda: rlax.discounted_returns(rewards, ones, 0.0),
        lambda: rlax.n_step_bootstrapped_returns(rewards, ones, ones, 3),
        lambda: rlax.truncated_generalized_advantage_estimation(rewards, ones, 0.5, np.ones(3)),
        lambda: rlax.vtrace_td_error_and_advantage(ones, ones, rewards, ones, ones),
    ):
        with pytest.raises(AssertionError):
            call()


@confirms("rlax", "_loss", "scaled", "nan-padding", "extreme-ratio")
def test_rlax_losses_divide_by_the_length_and_pass_on_nan_and_overflow():
    import jax
    import rlax

    logits, actions, first = np.zeros((4, 2)), np.zeros(4, int), np.array([1.0, 0, 0, 0])
    assert rlax.policy_gradient_loss(logits, actions, first, first) == pytest.approx(math.log(2) / 4)
    assert rlax.entropy_loss(logits, first) == pytest.approx(-math.log(2) / 4)
    assert rlax.clipped_surrogate_pg_loss(np.ones(4), first, 0.2) == pytest.approx(-1 / 4)
    assert not is_finite(rlax.policy_gradient_loss(logits, actions, np.where(first, 1, np.nan), first))
    gradient = jax.grad(lambda x: rlax.clipped_surrogate_pg_loss(jax.numpy.exp(x), np.ones(1), 0.2))
    assert not is_finite(gradient(np.float32([100])))
