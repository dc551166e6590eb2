"""Each adverse finding on a library, shown with the library alone: nothing of scorecheck is imported.

`CONFIRMED` lists what these tests show, and test_libraries.py holds the audits to it.
"""

import itertools
import math
import re
from functools import cache

import numpy as np
import pytest

pytestmark = pytest.mark.libraries

CONFIRMED = []


def confirms(library, pattern, *codes):
    """Record that a test shows these codes, practices or verdicts for the targets that match."""
    CONFIRMED.extend((library, re.compile(pattern), code) for code in codes)
    return lambda test: test


def each(library, names, pattern, *codes):
    """Run a test for each name, and record what it shows for each."""
    for name in names.split():
        confirms(library, pattern.format(name), *codes)
    return pytest.mark.parametrize("name", names.split())


def is_finite(*tensors):
    return all(bool(np.isfinite(np.asarray(tensor.tolist())).all()) for tensor in tensors)


# rlax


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


# TorchRL


@confirms("torchrl", "^vec_(generalized|td_lambda)", "zero-lam")
@confirms("torchrl", "^vec_|reward2go", "zero-gamma")
def test_torchrls_vectorised_estimators_raise_where_the_trace_is_zero():
    import torch
    from torchrl.objectives.value import functional

    ones, done = torch.ones(1, 3, 1), torch.zeros(1, 3, 1, dtype=torch.bool)
    assert is_finite(functional.generalized_advantage_estimate(0.9, 0.0, ones, ones, ones, done)[0])
    for call in (
        lambda: functional.vec_generalized_advantage_estimate(0.9, 0.0, ones, ones, ones, done),
        lambda: functional.vec_generalized_advantage_estimate(0.0, 0.9, ones, ones, ones, done),
        lambda: functional.vec_td_lambda_return_estimate(0.9, 0.0, ones, ones, done),
        lambda: functional.vec_td_lambda_return_estimate(0.0, 0.9, ones, ones, done),
        lambda: functional.vec_td1_return_estimate(0.0, ones, ones, done),
        lambda: functional.reward2go(ones, done, 0.0),
    ):
        with pytest.raises(IndexError):
            call()


@confirms("torchrl", "reward2go", "integer-rewards")
def test_torchrls_reward2go_is_wrong_on_integer_rewards():
    import torch
    from torchrl.objectives.value.functional import reward2go

    rewards, done = torch.tensor([[1], [2]]), torch.tensor([[False], [True]])
    assert (reward2go(rewards.float(), done, 0.5)[0].item(), reward2go(rewards, done, 0.5)[0].item()) == (
        2,
        1,
    )


@confirms("torchrl", "PPOLoss", "extreme-ratio")
@confirms("torchrl", "KLPEN", "off-policy-bias")
@each("torchrl", "PPOLoss ClipPPOLoss KLPENPPOLoss A2CLoss ReinforceLoss", "^{}", "scaled")
def test_torchrls_losses_average_over_steps_and_those_with_a_ratio_overflow(name):
    import torch
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule
    from torchrl import modules, objectives

    layer = torch.nn.Linear(1, 2)
    torch.nn.init.zeros_(layer.bias)
    actor = modules.ProbabilisticActor(
        TensorDictModule(layer, ["observation"], ["logits"]),
        in_keys=["logits"],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    loss = getattr(objectives, name)(actor, modules.ValueOperator(torch.nn.Linear(1, 1)))

    def gradient(old_log_prob, old_logit=0.0):
        data = {"observation": torch.zeros(4, 1), "action": torch.zeros(4, dtype=torch.long)}
        data |= {
            "advantage": torch.eye(4)[:, :1],
            "value_target": torch.zeros(4, 1),
            "logits": torch.tensor([[0, old_logit]] * 4),
        }
        terms = loss(TensorDict({**data, "action_log_prob": torch.full((4,), old_log_prob)}, [4]))
        return torch.autograd.grad(terms.get("loss_objective", terms.get("loss_actor")), layer.bias)[0]

    assert gradient(-math.log(2))[0].item() == pytest.approx(-0.5 / 4)
    assert gradient(-math.log(2), 1.0).equal(gradient(-math.log(2))) == ("KLPEN" not in name)
    assert is_finite(gradient(-100.0)) == ("PPO" not in name)


# stable-baselines3 and Tianshou: the gradient in the bias of a fair two-action policy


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


FAIR, FIRST = -math.log(2), [1.0] + [0.0] * 7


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


# verl, on two fair coins: the first stops the response or goes on, and the second picks its last token

MASKS = np.array([[1.0, 0], [1, 1], [1, 1]])
REWARDS = np.array([[1.0, 0], [0, 0], [0, 3]])
ADVANTAGES = np.array([[-0.25, 0], [0.25, -1.5], [0.25, 1.5]])
SCORES = np.array([[-0.5, 0], [0.5, -0.5], [0.5, 0.5]])
CHANCES = np.array([0.5, 0.25, 0.25])
GRADIENT = CHANCES @ (SCORES * REWARDS.sum(1, keepdims=True))


def mean_over_truth(weights, size=3):
    """Each component of the mean of weights · scores over all batches, as a multiple of the gradient's."""
    batches = map(list, itertools.product(range(3), repeat=size))
    return sum(CHANCES[rows].prod() * (weights(rows) * SCORES[rows]).mean(0) for rows in batches) / GRADIENT


def verl_advantages(name, rewards, mask=None, **changes):
    import inspect

    import torch
    from verl.trainer.config import AlgoConfig
    from verl.trainer.ppo.core_algos import get_adv_estimator_fn

    rewards = torch.as_tensor(rewards)
    mask = torch.ones(rewards.shape) if mask is None else torch.as_tensor(mask)
    inputs = {"index": np.zeros(len(rewards)), "config": AlgoConfig(), "gamma": 1.0, "lam": 1.0}
    inputs |= {"values": 0 * mask, "old_log_probs": FAIR * mask, "sum_pi_squared": 0.5 * mask}
    inputs |= {"reward_baselines": torch.full((len(rewards),), 0.5), **changes}
    function = get_adv_estimator_fn(name)
    taken = {key: value for key, value in inputs.items() if key in inspect.signature(function).parameters}
    return function(token_level_rewards=rewards, response_mask=mask, **taken)[0].numpy()


def verl_loss(name, log_probs, old_log_probs, advantages, mask, mode="token-mean"):
    """The loss's gradient in the log-probabilities, or NaN if the loss is not finite."""
    import torch
    from verl.trainer.ppo.core_algos import get_policy_loss_fn
    from verl.workers.config import ActorConfig, PolicyLossConfig

    config = ActorConfig(
        strategy="fsdp", rollout_n=1, use_dynamic_bsz=True, policy_loss=PolicyLossConfig(dro_beta=0.1)
    )
    new, old, advantages, mask = (
        torch.tensor(x, dtype=torch.float32) for x in (log_probs, old_log_probs, advantages, mask)
    )
    loss = get_policy_loss_fn(name)(old, new.requires_grad_(), advantages, mask, mode, config)[0]
    return torch.autograd.grad(loss, new)[0].numpy() + 0 * loss.item()


def verl_loss_over_truth(name, mode="token-mean"):
    def weights(rows):
        fair = FAIR * MASKS[rows]
        return -len(rows) * verl_loss(name, fair, fair, ADVANTAGES[rows], MASKS[rows], mode)

    return mean_over_truth(weights)


ESTIMATOR, LOSS = r"adv_estimator={}\)", "loss_mode={},"
GROUP_STD, WHITENING = (
    "grpo grpo_vectorized gdpo",
    "gae gdpo reinforce_plus_plus reinforce_plus_plus_baseline",
)
OWN_STATISTICS = "opo optimal_token_baseline tir_optimal_token_baseline"


@confirms("verl", "estimator=(opo|.*token_baseline|gpg)", "same-batch-statistics")
@each("verl", f"{GROUP_STD} {WHITENING} {OWN_STATISTICS} grpo_passk gpg", ESTIMATOR, "biased")
def test_a_verl_estimator_is_biased_in_direction_by_enumeration(name):
    first, second = mean_over_truth(lambda rows: verl_advantages(name, REWARDS[rows], MASKS[rows]), size=4)
    assert abs(first / second - 1) > 0.01


@confirms("verl", "norm_adv_by_std_in_grpo=False", "scaled", "own-sample-in-baseline")
@pytest.mark.parametrize(("name", "scale"), [("rloo", 1), ("remax", 1), ("grpo", 2 / 3)])
def test_a_verl_estimator_without_a_spread_keeps_the_direction_by_enumeration(name, scale):
    def weights(rows):
        return verl_advantages(name, REWARDS[rows], MASKS[rows], norm_adv_by_std_in_grpo=False)

    assert mean_over_truth(weights) == pytest.approx(scale)


@confirms("verl", "output=returns", "batch-of-one")
@each("verl", WHITENING, ESTIMATOR, "whitened", "batch-of-one")
def test_a_verl_estimator_whitens_and_so_refuses_a_single_token(name):
    advantages = verl_advantages(name, REWARDS, MASKS)[MASKS == 1]
    assert (advantages.mean(), advantages.std(ddof=1)) == pytest.approx((0, 1), abs=1e-4)
    with pytest.raises(ValueError):
        verl_advantages(name, [[1.0]])


@each("verl", GROUP_STD, ESTIMATOR, "group-std")
def test_a_verl_estimator_gives_a_tenfold_group_the_same_advantages(name):
    advantages = verl_advantages(name, [[0.0], [1], [0], [10]], index=np.array([0, 0, 1, 1]))
    assert advantages[1] == pytest.approx(advantages[3], rel=1e-4)


@confirms("verl", "estimator=(grpo|grpo_vectorized)\\)", "rounding-residue")
def test_verls_grpo_gives_equal_float32_rewards_advantages_far_from_zero():
    def size(name, reward, dtype=np.float32):
        return abs(verl_advantages(name, np.full((8, 1), reward, dtype))).max()

    assert (size("grpo", 0.99), size("grpo", 10.1)) == pytest.approx((0.106, 0.47), rel=0.02)
    assert size("grpo_vectorized", 0.35, np.float64) > 0.01


@confirms("verl", "grpo_passk", "nonlinear")
def test_verls_pass_at_k_rewards_the_best_response_alone():
    assert (verl_advantages("grpo_passk", [[1.0], [2], [4]]) != 0).ravel().tolist() == [False, False, True]


@confirms("verl", "grpo_passk", "batch-of-one")
def test_verls_estimators_disagree_on_a_group_of_one():
    assert [verl_advantages(name, [[2.0]]).item() for name in ("rloo", "rloo_vectorized")] == [2, 0]
    with pytest.raises(ValueError):
        verl_advantages("grpo_passk", [[2.0]])


@each(
    "verl",
    "grpo gdpo grpo_passk reinforce_plus_plus_baseline rloo gpg",
    "estimator={}[,)]",
    "integer-rewards",
)
def test_a_verl_estimator_refuses_integer_rewards(name):
    with pytest.raises(RuntimeError):
        verl_advantages(name, [[1], [2]])


@each("verl", "opo reinforce_plus_plus", ESTIMATOR, "integer-rewards")
def test_a_verl_estimator_rounds_where_rewards_are_integers(name):
    from verl.trainer.config import AlgoConfig

    rewards, config = np.array([[1, 1], [0, 3]]), AlgoConfig(gamma=0.5)
    exact = verl_advantages(name, rewards.astype(float), config=config)
    assert verl_advantages(name, rewards, config=config) != pytest.approx(exact, abs=0.01)


@confirms("verl", "estimator=gae", "nan-padding")
def test_verls_gae_spreads_nan_from_padding():
    import torch

    assert not is_finite(
        verl_advantages("gae", REWARDS, MASKS, values=torch.tensor(np.where(MASKS, 0, np.nan)))
    )


@each("verl", "vanilla dppo_tv dppo_kl gspo gpg kl_cov dro cispo bypass_mode", LOSS, "token-mean")
def test_a_verl_loss_divides_by_the_batchs_tokens(name):
    weights = -verl_loss(name, FAIR * MASKS, FAIR * MASKS, ADVANTAGES, MASKS)
    assert weights == pytest.approx(ADVANTAGES / MASKS.sum())


@confirms("verl", "sapo|seq-mean-token-mean", "sequence-mean")
@confirms("verl", "seq-mean-token-sum-norm", "scaled")
@pytest.mark.parametrize(
    ("name", "mode", "lengths"),
    [
        ("vanilla", "seq-mean-token-mean", MASKS.sum(1, keepdims=True)),
        ("sapo", "token-mean", MASKS.sum(1, keepdims=True)),
        ("vanilla", "seq-mean-token-sum-norm", 2),
    ],
)
def test_a_verl_loss_divides_each_row_by_a_length(name, mode, lengths):
    weights = -verl_loss(name, FAIR * MASKS, FAIR * MASKS, ADVANTAGES, MASKS, mode)
    assert weights == pytest.approx(ADVANTAGES / lengths / len(MASKS), rel=1e-5)


@confirms("verl", "geo_mean", "biased")
@pytest.mark.parametrize(("name", "mode"), [("vanilla", "token-mean"), ("sapo", ""), ("geo_mean", "")])
def test_a_verl_loss_is_biased_in_direction_by_enumeration(name, mode):
    first, second = verl_loss_over_truth(name, mode)
    assert abs(first / second - 1) > 0.01


@confirms("verl", "geo_mean", "nonlinear")
def test_verls_geo_mean_gives_each_token_the_rows_mean_advantage_unless_its_own_is_zero():
    fair = np.full((1, 3), FAIR)
    weights = -verl_loss("geo_mean", fair, fair, [[0.0, 3, 6]], np.ones((1, 3)))
    assert weights[0] == pytest.approx([0, 1, 1])


@confirms("verl", "clip_cov", "biased")
def test_verls_clip_cov_drops_a_token_that_is_on_policy():
    log_probs = [[-0.1, -3.0, -1.55]]
    weights = verl_loss("clip_cov", log_probs, log_probs, [[3.0, 1.0, 0.5]], np.ones((1, 3)))
    assert (weights == 0).tolist() == [[True, False, False]]


@each("verl", "dppo_tv dppo_kl sapo kl_cov dro gpg", LOSS, "off-policy-bias", "stale-samples")
def test_a_verl_loss_does_not_weigh_an_old_sample_by_its_ratio(name):
    weight = -verl_loss(name, [[math.log(0.8)]], [[math.log(0.2)]], [[1.0]], [[1.0]]).item()
    assert weight != pytest.approx(4, rel=0.01)


@each("verl", "vanilla dppo_tv dppo_kl gspo sapo gpg clip_cov kl_cov geo_mean dro cispo", LOSS, "nan-padding")
def test_a_verl_loss_spreads_nan_from_padding(name):
    padded = np.where(MASKS, FAIR, np.nan)
    assert not is_finite(verl_loss(name, padded, padded, padded, MASKS, "seq-mean-token-sum"))


@each("verl", "clip_cov kl_cov", LOSS, "mask-after-exp", "extreme-ratio")
def test_a_verl_loss_without_a_clamp_overflows_even_in_padding(name):
    for mask in ([[1.0, 1.0]], [[1.0, 0.0]]):
        assert not is_finite(verl_loss(name, [[-1.0, -1.0]], [[-1.0, -101.0]], [[1.0, 1.0]], mask))


@confirms("verl", "type=k1", "biased", "k1-as-loss")
@confirms("verl", r"type=k3\)", "biased", "kl-direction", "-token_forward_kl")
@confirms("verl", "^kl_penalty", "nan-padding")
@pytest.mark.parametrize(("name", "expected"), [("k1", 0), ("k2", 0.16 * math.log(4)), ("k3", 0.8 - 0.5)])
def test_verls_kl_losses_have_no_gradient_the_reverse_kls_and_the_forward_kls(name, expected):
    import torch
    from verl.trainer.ppo.core_algos import agg_loss, kl_penalty

    logit = torch.tensor(math.log(4), requires_grad=True)
    chances = torch.stack([logit.sigmoid(), 1 - logit.sigmoid()])
    (chances.detach() @ kl_penalty(chances.log(), torch.full((2,), FAIR), name)).backward()
    assert logit.grad.item() == pytest.approx(expected, abs=1e-6)
    terms = kl_penalty(torch.tensor([[FAIR, math.nan]]), torch.zeros(1, 2), name)
    assert not is_finite(agg_loss(terms, torch.tensor([[1.0, 0]]), "seq-mean-token-sum"))


# TRL, with its own sampling and the model's own log-probabilities


@pytest.fixture(scope="module")
def trl_batch(tmp_path_factory):
    import datasets
    import tokenizers
    import transformers
    import trl

    folder = str(tmp_path_factory.mktemp("model"))
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0, "end": 1, "a": 2}, "a"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", eos_token="end")
    config = transformers.Qwen2Config(
        vocab_size=3,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        num_key_value_heads=1,
    )
    transformers.set_seed(0)
    transformers.Qwen2ForCausalLM(config).save_pretrained(folder)

    @cache
    def build(name, **options):
        options |= {"num_generations": 2, "max_completion_length": 6, "use_cpu": True, "bf16": False}
        trainer = getattr(trl, f"{name}Trainer")(
            folder,
            lambda prompts, **_: [0.0, 1.0, 0.0, 10.0] * 2,
            getattr(trl, f"{name}Config")(folder, report_to="none", **options),
            datasets.Dataset.from_dict({"prompt": ["a"]}),
            processing_class=tokenizer,
        )
        trainer.model.train()
        trainer.current_gradient_accumulation_steps = 1
        return trainer, trainer._generate_and_score_completions([{"prompt": "a"}] * 8)

    return build


DR_GRPO = {"loss_type": "dr_grpo", "scale_rewards": "none"}


@confirms("trl", "^GRPOTrainer$", "group-std", "token-mean")
@confirms("trl", "dr_grpo", "scaled", "own-sample-in-baseline")
def test_trls_grpo_divides_by_group_spread_and_tokens_and_dr_grpo_by_constants(trl_batch):
    for options, advantages in (({}, [-(0.5**0.5), 0.5**0.5] * 4), (DR_GRPO, [-0.5, 0.5, -5, 5] * 2)):
        trainer, batch = trl_batch("GRPO", **options)
        lengths = batch["completion_mask"].sum(1).numpy()
        assert batch["advantages"].tolist() == pytest.approx(advantages, rel=1e-3)
        total = -(batch["advantages"].numpy() @ lengths) / (8 * 6 if options else lengths.sum())
        assert total != 0 and trainer._compute_loss(trainer.model, batch).item() == pytest.approx(
            total, rel=1e-4
        )


@confirms("trl", "GRPOTrainer", "nan-padding", "mask-after-exp", "extreme-ratio")
@pytest.mark.parametrize(("in_padding", "old"), [(True, math.nan), (True, -200.0), (False, -200.0)])
def test_trls_grpo_loss_is_not_finite_after_nan_or_overflow_even_in_padding(trl_batch, in_padding, old):
    import torch

    trainer, batch = trl_batch("GRPO", **DR_GRPO)
    old_log_probs = torch.where((batch["completion_mask"] == 0) == in_padding, old, -1.0)
    assert not is_finite(
        trainer._compute_loss(trainer.model, {**batch, "old_per_token_logps": old_log_probs})
    )


@confirms("trl", "RLOOTrainer", "nan-padding", "extreme-ratio", "off-policy-bias")
def test_trls_rloo_loss_clips_and_overflows_on_old_samples_and_spreads_nan_from_padding(
    trl_batch, monkeypatch
):
    import torch

    trainer, batch = trl_batch("RLOO")

    def loss(log_ratio):
        stale = {
            "old_logps": batch["old_logps"] - log_ratio,
            "advantages": torch.full((8,), math.copysign(1, 50 - log_ratio)),
        }
        return trainer._compute_loss(trainer.model, batch | stale)

    assert loss(1.0).item() == pytest.approx(-1.2)
    assert not is_finite(loss(100.0))
    padded = torch.where(batch["completion_mask"] == 0, math.nan, -1.0)
    monkeypatch.setattr(
        trainer, "_get_per_token_logps_and_entropies", lambda *_, **__: (padded, padded, None)
    )
    assert not is_finite(loss(0.0))
