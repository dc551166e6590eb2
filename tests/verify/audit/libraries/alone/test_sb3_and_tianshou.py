"""stable-baselines3 and Tianshou alone: the gradient in the bias of a fair two-action policy."""

import numpy as np
import pytest

from tests.verify.audit.libraries.alone.claims import FAIR, confirms, is_finite

pytestmark = pytest.mark.libraries


def sb3_gradient(name, advantages, old_log_prob):
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    extra = {"n_epochs": 1, "batch_size": max(2, len(advantages))} if name == "PPO" else {}
    model = getattr(stable_baselines3, name)(
        "MlpPolicy", "CartPole-v1", n_steps=8, max_grad_norm=1e9, **extra
    )
    model.set_logger(Logger(None, []))
    buffer = model.rollout_buffer
    buffer.advantages[:, 0], buffer.log_probs[:], buffer.actions[4:], buffer.full = (
        advantages,
        old_log_prob,
        1,
        True,
    )
    buffer.actions[:] = 0 if len(set(advantages)) == 1 else buffer.actions
    model.train()
    return model.policy.action_net.bias.grad


def tianshou_gradient(name, advantages, old_log_prob):
    import gymnasium
    import torch
    from tianshou import algorithm
    from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
    from tianshou.data import Batch
    from tianshou.utils.net.common import Net
    from tianshou.utils.net.discrete import DiscreteCritic

    actor, count = Net(state_shape=1, action_shape=2), len(advantages)
    bias = torch.nn.init.zeros_(list(actor.parameters())[-1])
    extra = (
        {}
        if name == "Reinforce"
        else {"critic": DiscreteCritic(preprocess_net=Net(state_shape=1, action_shape=2))}
    )
    policy = DiscreteActorPolicy(actor=actor, action_space=gymnasium.spaces.Discrete(2))
    learner = getattr(algorithm, name)(policy=policy, optim=algorithm.optim.AdamOptimizerFactory(), **extra)
    weights = torch.tensor(advantages, dtype=torch.float32)
    actions = (torch.arange(count) >= 4).long() * (len(set(advantages)) > 1)
    batch = Batch(obs=torch.zeros(count, 1), act=actions, adv=weights, returns=weights, info={})
    batch.logp_old = torch.full((count,), old_log_prob)
    learner._update_with_batch(batch, None, 1)
    return bias.grad


FIRST = [1.0] + [0.0] * 7


@confirms("stable-baselines3", "A2C", "scaled")
@confirms("tianshou", "A2C|Reinforce", "scaled")
@pytest.mark.parametrize(
    ("gradient", "name"),
    [(sb3_gradient, "A2C"), (tianshou_gradient, "A2C"), (tianshou_gradient, "Reinforce")],
)
def test_an_update_averages_over_steps(gradient, name):
    assert gradient(name, FIRST, FAIR)[0].item() == pytest.approx(-0.5 / 8)


@confirms("stable-baselines3", "PPO", "whitened", "rounding-residue", "extreme-ratio")
@confirms("tianshou", "PPO", "whitened", "rounding-residue", "extreme-ratio")
@pytest.mark.parametrize("gradient", [sb3_gradient, tianshou_gradient])
def test_ppo_whitens_advantages_even_where_their_spread_is_round_off_and_its_ratio_overflows(gradient):
    tenfold = gradient("PPO", [10 * weight for weight in FIRST], FAIR)
    assert tenfold.tolist() == pytest.approx(gradient("PPO", FIRST, FAIR).tolist(), rel=1e-4)
    assert max(abs(gradient("PPO", [tied] * 8, FAIR)[0]) for tied in (0.35, 0.99, 10.1)) > 0.1
    assert not is_finite(gradient("PPO", FIRST, -100.0))


@confirms("tianshou", "PPO", "single-sample-statistic")
def test_tianshous_ppo_gives_nan_on_one_sample():
    assert not is_finite(tianshou_gradient("PPO", [1.0], FAIR))


@confirms("tianshou", "v_s=None", "biased", "wrong-weight")
def test_tianshou_without_values_subtracts_a_baseline_that_depends_on_the_action():
    from tianshou.algorithm import Algorithm
    from tianshou.data import Batch, ReplayBuffer

    buffer = ReplayBuffer(1)
    buffer.add(Batch(obs=0, act=0, rew=1.0, terminated=False, truncated=True, obs_next=1, info={}))
    batch, indices = buffer.sample(0)

    def advantage(v_s):
        return Algorithm.compute_episodic_return(batch, buffer, indices, np.array([10.0]), v_s, 0.5)[1].item()

    assert (advantage(np.zeros(1)), advantage(None)) == (1 + 0.5 * 10, 1 + 0.5 * 10 - 10)
