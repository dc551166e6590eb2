"""Agreement with installed libraries, wherever they compute the same thing."""

import numpy as np
import pytest

from scorecheck import estimators as e

pytestmark = pytest.mark.libraries

GAMMA, LAM = 0.9, 0.8
rng = np.random.default_rng(0)
rewards, ratios = rng.normal(size=(6, 37)).astype("f"), rng.lognormal(0, 0.5, (6, 37)).astype("f")
critic = rng.normal(size=(6, 38)).astype("f")
values, following = critic[:, :-1].copy(), critic[:, 1:].copy()
terminated, truncated = rng.random((2, 6, 37)) < 0.1
never = np.zeros_like(terminated)
# After a truncation, the true successor is not the next state in the row.
next_values = np.where(truncated, following + 1, following)


def assert_agree(ours, theirs):
    np.testing.assert_allclose(ours, np.asarray(theirs).reshape(ours.shape), atol=2e-5, rtol=1e-5)


def test_scans_agree_with_rlax_which_has_no_truncation():
    import jax
    import rlax

    discounts, flags = (GAMMA * ~terminated).astype("f"), (terminated, never)
    gae = jax.vmap(lambda r, d, v: rlax.truncated_generalized_advantage_estimation(r, d, np.float32(LAM), v))
    assert_agree(
        e.gae(rewards, values, following, *flags, gamma=GAMMA, lam=LAM), gae(rewards, discounts, critic)
    )
    assert_agree(
        e.td_lambda(rewards, following, *flags, gamma=GAMMA, lam=LAM),
        jax.vmap(lambda *arrays: rlax.lambda_returns(*arrays, LAM))(rewards, discounts, following),
    )
    assert_agree(
        e.discounted_returns(rewards, terminated, gamma=GAMMA),
        jax.vmap(rlax.discounted_returns)(rewards, discounts, 0 * following),
    )
    assert_agree(
        e.vtrace(rewards, values, following, *flags, ratios, gamma=GAMMA, lam=LAM, max_ratio=1.5) - values,
        jax.vmap(lambda *arrays: rlax.vtrace(*arrays, LAM, 1.5))(
            values, following, rewards, discounts, ratios
        ),
    )


def test_scans_agree_with_torchrl():
    import torch
    from torchrl.objectives.value import functional

    r, v, v_next, done, ended, log_ratios = (
        torch.from_numpy(array)[..., None]
        for array in (rewards, values, next_values, terminated | truncated, terminated, np.log(ratios))
    )
    arrays = rewards, values, next_values, terminated, truncated
    for gae in (functional.generalized_advantage_estimate, functional.vec_generalized_advantage_estimate):
        assert_agree(e.gae(*arrays, gamma=GAMMA, lam=LAM), gae(GAMMA, LAM, v, v_next, r, done, ended)[0])
    assert_agree(
        e.td_lambda(rewards, next_values, terminated, truncated, gamma=GAMMA, lam=LAM),
        functional.td_lambda_return_estimate(GAMMA, LAM, v_next, r, done, ended),
    )
    assert_agree(
        e.discounted_returns(rewards, terminated | truncated, gamma=GAMMA),
        functional.reward2go(r, done, GAMMA),
    )
    assert_agree(
        e.vtrace(*arrays, ratios, gamma=GAMMA, max_ratio=1.5, max_trace=1.2),
        functional.vtrace_advantage_estimate(GAMMA, log_ratios, 0 * r, v, v_next, r, done, ended, 1.5, 1.2)[
            1
        ],
    )


def test_gae_and_td_lambda_agree_with_stable_baselines3():
    import torch
    from gymnasium.spaces import Discrete
    from stable_baselines3.common.buffers import RolloutBuffer

    ends = terminated | truncated
    buffer = RolloutBuffer(37, Discrete(1), Discrete(1), "cpu", gae_lambda=LAM, gamma=GAMMA, n_envs=6)
    # Its collector adds a truncation's bootstrap to the reward.
    buffer.rewards[:] = (rewards + GAMMA * next_values * (truncated & ~terminated)).T
    buffer.values[:], buffer.episode_starts[1:] = values.T, ends.T[:-1]
    buffer.compute_returns_and_advantage(torch.from_numpy(critic[:, -1]), ends[:, -1])
    later = next_values, terminated, truncated
    assert_agree(e.gae(rewards, values, *later, gamma=GAMMA, lam=LAM), buffer.advantages.T)
    assert_agree(e.td_lambda(rewards, *later, gamma=GAMMA, lam=LAM), buffer.returns.T)


def test_group_advantages_and_kl_agree_with_verl():
    import torch
    from verl.trainer.ppo import core_algos

    totals, group = rewards[0, :12], np.array(list("abcabcabcaab"), object)
    inputs = torch.from_numpy(totals[:, None].copy()), torch.ones(12, 1), group
    assert_agree(e.rloo(totals, group), core_algos.compute_rloo_vectorized_outcome_advantage(*inputs)[0])
    for ours, by_std in ((e.grpo, True), (e.dr_grpo, False)):
        theirs, _ = core_algos.compute_grpo_vectorized_outcome_advantage(
            *inputs, norm_adv_by_std_in_grpo=by_std
        )
        assert_agree(ours(totals, group), theirs)
    new, reference = np.log(ratios[:3]) / 2, np.log(ratios[3:]) / 2
    for ours, name in ((e.kl_k1, "k1"), (e.kl_k2, "k2"), (e.kl_k3, "k3")):
        assert_agree(
            ours(new, reference), core_algos.kl_penalty(torch.tensor(new), torch.tensor(reference), name)
        )


def test_torch_and_jax_arrays_are_read_in_either_memory_order():
    import jax.numpy as jnp
    import torch

    arrays = rewards, values, next_values, terminated, truncated
    for convert in (jnp.asarray, torch.tensor, lambda array: torch.tensor(array.T.copy()).T):
        result = e.gae(*map(convert, arrays), gamma=GAMMA, lam=LAM)
        assert result.dtype == np.float32
        assert_agree(result, e.gae(*arrays, gamma=GAMMA, lam=LAM))


def test_a_tensor_that_cannot_be_exported_is_refused_by_name():
    import torch

    for tensor in (torch.ones(2, 2, requires_grad=True), torch.ones(2, 2, dtype=torch.bfloat16)):
        with pytest.raises(TypeError, match="rewards cannot be read"):
            e.discounted_returns(tensor, gamma=GAMMA)
