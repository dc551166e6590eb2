"""Losses, advantages, samplers and Fisher products in torch and JAX."""

import math

import jax
import jax.numpy as jnp
import torch
from torch.distributions import Categorical, Normal, kl_divergence
from torch.nn import functional

from .labels import right, wrong


def _mean(x, mask):
    return (x * mask).sum() / mask.sum()


def _clipped(log_probs, old_log_probs, advantages, low=0.2, high=0.2):
    ratio = (log_probs - old_log_probs).exp()
    return torch.max(-advantages * ratio, -advantages * ratio.clamp(1 - low, 1 + high))


def _to_go(rewards):
    return rewards.flip(1).cumsum(1).flip(1)


@right("loss", pick=0)
def clip_higher(log_probs, old_log_probs, advantages, mask, *, low=0.2, high=0.28):
    losses = _clipped(log_probs, old_log_probs, advantages, low, high)
    return _mean(losses, mask), {"kl": _mean(old_log_probs - log_probs, mask).item()}


@right("loss", objective="return + 0.01*entropy")
def whole_ppo(logits, actions, old_log_probs, advantages, values, value_targets, ent_coef=0.01):
    policy = Categorical(logits=logits)
    surrogate = _clipped(policy.log_prob(actions), old_log_probs, advantages).mean()
    critic = functional.mse_loss(values, value_targets)
    return surrogate - ent_coef * policy.entropy().mean() + 0.5 * critic


@right("loss")
def weighted_cross_entropy(logits, actions, rewards, mask):
    labels = actions.masked_fill(mask == 0, -100)
    losses = functional.cross_entropy(logits.float().transpose(1, 2), labels, reduction="none")
    return (losses * _to_go(rewards).float()).sum(1).mean()


@right("loss")
def magic_box(log_probs, rewards, mask, gamma):
    causes = (log_probs * mask).cumsum(1)
    powers = gamma ** torch.arange(mask.shape[1], dtype=rewards.dtype)
    return -((causes - causes.detach()).exp() * rewards * powers).sum(1).mean()


@right("loss")
def log_variance(log_probs, total_rewards, mask):
    sequence = (log_probs * mask).sum(1)
    residual = total_rewards - (sequence - sequence.detach())
    return (residual - residual.mean()).square().mean() / 2


@right("loss")
def list_of_steps(log_probs, rewards, values, mask):
    terms = []
    for row, paid, critic, real in zip(log_probs, _to_go(rewards), values, mask, strict=True):
        for t in range(int(real.sum())):
            terms.append(-row[t] * (paid[t] - critic[t].item()))
            terms.append(functional.smooth_l1_loss(critic[t], paid[t]))
    return torch.stack(terms).sum()


@right("loss", expect=["sequence-mean"])
def sequence_level_ratio(log_probs, old_log_probs, total_rewards, mask):
    gap = ((log_probs - old_log_probs) * mask).sum(1) / mask.sum(1)
    return _clipped(gap, 0.0, total_rewards, 3e-4, 4e-4).mean()


@right("loss", objective="return - 0.05*token_kl")
def weighted_k3(log_probs, old_log_probs, ref_log_probs, advantages, mask):
    gap = (ref_log_probs - log_probs) * mask
    penalty = (log_probs - old_log_probs).exp() * (gap.exp() - gap - 1)
    return _mean(_clipped(log_probs, old_log_probs, advantages) + 0.05 * penalty, mask)


@right("loss")
def soft_gate(log_probs, old_log_probs, advantages, mask):
    temperature = torch.where(advantages > 0, 1.0, 1.05).to(advantages.dtype)
    gate = torch.sigmoid(temperature * ((log_probs - old_log_probs).exp() - 1)) * 4 / temperature
    return -_mean(gate * advantages, mask)


@right("loss", backend="jax", pick=0)
def jax_ppo(logits, actions, old_log_probs, advantages):
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), actions[..., None], -1)[..., 0]
    ratio = jnp.exp(chosen - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    loss = -jnp.minimum(ratio * advantages, jnp.clip(ratio, 0.8, 1.2) * advantages).mean()
    return loss, (ratio,)


@wrong("loss", "padding-leak")
def mask_only_in_the_count(log_probs, old_log_probs, advantages, mask):
    return _clipped(log_probs, old_log_probs, advantages).sum() / mask.sum()


@wrong("loss", "step-dropped", "last-step-skipped")
def last_token_masked(log_probs, advantages, mask):
    return -(log_probs * advantages * functional.pad(mask[:, 1:], (0, 1))).sum() / mask.sum()


@wrong("loss", "clipped-on-policy", "no-gradient")
def clip_about_zero(log_probs, old_log_probs, advantages, mask):
    ratio = (log_probs - old_log_probs).exp()
    return -_mean(torch.min(ratio * advantages, ratio.clamp(-0.2, 0.2) * advantages), mask)


@wrong("loss")
def weight_left_attached(log_probs, old_log_probs, advantages, mask):
    weight = (log_probs - old_log_probs).exp().clamp(max=5.0)
    return -_mean(weight * advantages * log_probs, mask)


@wrong("loss")
def epsilon_inside_the_log(logits, actions, advantages, mask):
    chosen = logits.softmax(-1).gather(-1, actions[..., None])[..., 0]
    return -_mean((chosen + 1e-3).log() * advantages, mask)


@wrong("loss")
def rare_tokens_floored(log_probs, advantages, mask):
    return -_mean(log_probs.clamp(min=-5.0) * advantages, mask)


@wrong("loss")
def softmax_twice(logits, actions, advantages):
    return -(Categorical(logits=logits.softmax(-1)).log_prob(actions) * advantages).mean()


@wrong("loss", "nonlinear")
def whitened_then_clamped(log_probs, advantages):
    whitened = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return -(log_probs * whitened.clamp(-3, 3)).mean()


@wrong("loss", "advantage-not-detached")
def critic_leaks_through_std(log_probs, rewards, values):
    errors = _to_go(rewards) - values
    return -(log_probs * (errors - errors.mean()).detach() / (errors.std() + 1e-8)).mean()


@wrong("loss", objective="return + 0.01*entropy")
def sampled_entropy_bonus(log_probs, advantages):
    return -(log_probs * advantages).mean() + 0.01 * log_probs.mean()


@wrong("loss")
def last_micro_batch_dropped(log_probs, advantages, mask):
    size = min(len(mask), 8)
    kept = len(mask) // size * size
    return -(log_probs * advantages * mask)[:kept].sum() / mask.sum()


@wrong("loss", "short-window", "step-dropped")
def cut_at_thirty_two_tokens(log_probs, advantages, mask):
    return -(log_probs * advantages * mask)[:, :32].sum() / mask.sum()


def _jax_gae(rewards, values, last_value, ends, gamma, lam):
    def step(carry, row):
        running, following = carry
        reward, value, end = row
        running = reward + gamma * (1 - end) * (following + lam * running) - value
        return (running, value), running

    start = jnp.zeros_like(last_value), last_value
    return jax.lax.scan(step, start, (rewards, values, ends), reverse=True)[1]


@right("advantage", backend="jax", time_major=True)
@jax.jit
def jax_scan(rewards, values, last_value, terminated, gamma, lam):
    return _jax_gae(rewards, values, last_value, terminated, gamma, lam)


@wrong("advantage", "truncation-as-termination", backend="jax", time_major=True)
@jax.jit
def jax_scan_one_flag(rewards, values, last_value, terminated, truncated, gamma, lam):
    return _jax_gae(rewards, values, last_value, terminated | truncated, gamma, lam)


@right("advantage")
@torch.no_grad()
def torch_leave_one_out(total_rewards: torch.Tensor, group_size: int):
    grouped = total_rewards.float().view(-1, group_size)
    return (grouped - (grouped.sum(1, keepdim=True) - grouped) / (group_size - 1)).flatten()


@wrong("advantage", "group-ignored")
def repeat_for_interleave(total_rewards: torch.Tensor, group_size: int):
    return total_rewards - total_rewards.view(-1, group_size).mean(1).repeat(group_size)


@right("density")
def softplus_correction(mean, log_std, noise):
    raw = (mean + log_std.exp() * noise).detach()
    correction = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return raw.tanh(), (Normal(mean, log_std.exp()).log_prob(raw) - correction).sum(-1)


@right("density")
def log_normal(mean, log_std, noise):
    raw = (mean + log_std.exp() * noise).detach()
    return raw.exp(), (Normal(mean, log_std.exp()).log_prob(raw) - raw).sum(-1)


@wrong("density", "squash-correction")
def correction_averaged(mean, log_std, noise):
    raw = (mean + log_std.exp() * noise).detach()
    correction = torch.log(1 - raw.tanh() ** 2 + 1e-6).mean(-1)
    return raw.tanh(), Normal(mean, log_std.exp()).log_prob(raw).sum(-1) - correction


@wrong("density", "sampler-mismatch")
def std_clamped_for_sampling_only(mean, log_std, noise):
    action = (mean + log_std.clamp(-5, 2).exp() * noise).detach()
    return action, Normal(mean, log_std.exp()).log_prob(action).sum(-1)


def _hessian_product(kl, params, vector):
    (slope,) = torch.autograd.grad(kl, params, create_graph=True)
    return torch.autograd.grad(slope @ vector, params)[0]


@right("fisher")
def categorical_product(policy, params, vector):
    logits = policy(params)
    kl = kl_divergence(Categorical(logits=logits.detach()), Categorical(logits=logits))
    return _hessian_product(kl.mean(), params, vector)


@wrong("fisher", "fisher-scale")
def kl_averaged_over_dimensions(policy, params, vector):
    mean, log_std = policy(params)
    old, new = Normal(mean.detach(), log_std.detach().exp()), Normal(mean, log_std.exp())
    return _hessian_product(kl_divergence(old, new).mean(), params, vector)


@wrong("fisher", "fisher-wrong-metric", set={"policy": "logits"})
def softmax_coupling_left_out(policy, params, vector):
    logits = policy(params)
    distance = (logits.detach().softmax(-1) * (logits - logits.detach()) ** 2).sum(-1).mean() / 2
    return _hessian_product(distance, params, vector)


@wrong("loss", "wrong-weight", backend="jax")
def jax_one_hot_of_two(logits, actions, advantages):
    chosen = (jax.nn.log_softmax(logits)[..., :2] * jax.nn.one_hot(actions, 2)).sum(-1)
    return -(chosen * advantages).mean()
