"""Whole training losses in torch, as language-model and control trainers compose them."""

import torch
from torch.nn import functional

from .frameworks import _clipped, _mean, _to_go
from .labels import right, wrong


def _group_advantages(total_rewards, group_size):
    grouped = total_rewards.view(-1, group_size)
    centred = grouped - grouped.mean(1, keepdim=True)
    return (centred / (grouped.std(1, keepdim=True) + 1e-4)).view(-1, 1)


def _whiten(x, mask):
    centred = x - _mean(x, mask)
    return centred * torch.rsqrt(_mean(centred**2, mask) + 1e-8)


@right("loss", expect=["group-std", "sequence-mean"], objective="return - 0.04*token_forward_kl")
def grpo(log_probs, ref_log_probs, total_rewards, mask, group_size, beta=0.04):
    gap = ref_log_probs - log_probs
    surrogate = _clipped(log_probs, log_probs.detach(), _group_advantages(total_rewards, group_size))
    return (((surrogate + beta * (gap.exp() - gap - 1)) * mask).sum(1) / mask.sum(1)).mean()


@right("loss")
def constant_normaliser(log_probs, old_log_probs, total_rewards, mask, group_size, longest=1024):
    grouped = total_rewards.view(-1, group_size)
    centred = (grouped - grouped.mean(1, keepdim=True)).view(-1, 1)
    return (_clipped(log_probs, old_log_probs, centred) * mask).sum() / (len(mask) * longest)


@right("loss", objective="return - 0.05*kl")
def leave_one_out_with_kl(log_probs, old_log_probs, ref_log_probs, total_rewards, mask, group_size):
    paid = (total_rewards - 0.05 * ((old_log_probs - ref_log_probs) * mask).sum(1)).view(-1, group_size)
    centred = (paid - (paid.sum(1, keepdim=True) - paid) / (group_size - 1)).flatten()
    return _clipped((log_probs * mask).sum(1), (old_log_probs * mask).sum(1), centred).mean()


@right("loss", objective="return - 0.05*kl")
def whitened_returns_with_kl(log_probs, old_log_probs, ref_log_probs, rewards, mask):
    shaped = (rewards - 0.05 * (old_log_probs - ref_log_probs)) * mask
    return _mean(_clipped(log_probs, old_log_probs, _whiten(_to_go(shaped), mask)), mask)


@right("loss")
def dual_clip(log_probs, old_log_probs, advantages, mask):
    losses = _clipped((log_probs - old_log_probs).clamp(-20, 20), 0.0, advantages)
    losses = torch.where(advantages < 0, torch.min(-3 * advantages, losses), losses)
    return torch.where(mask.bool(), losses, 0).sum() / (mask.sum() + 1e-8)


@right("loss")
def accumulated_micro_batches(log_probs, advantages, mask):
    pieces = zip(log_probs.split(2), advantages.split(2), mask.split(2), strict=True)
    return sum(-(p * a * m).sum() / mask.sum() for p, a, m in pieces)


@right("loss", objective="return + 0.01*entropy")
def actor_critic_with_gae(logits, actions, rewards, values, last_value, terminated, gamma, lam):
    log_policy = logits.log_softmax(-1)
    running, following, columns = 0, last_value, []
    with torch.no_grad():
        for t in reversed(range(rewards.shape[1])):
            alive = gamma * (1 - terminated[:, t].to(values.dtype))
            running = rewards[:, t] + alive * (following + lam * running) - values[:, t]
            following = values[:, t]
            columns.append(running)
    advantages = torch.stack(columns[::-1], 1)
    chosen = log_policy.gather(-1, actions[..., None])[..., 0]
    entropy = -(log_policy.exp() * log_policy).sum(-1).mean()
    critic = functional.mse_loss(values, advantages + values.detach())
    return -(chosen * advantages).mean() - 0.01 * entropy + 0.5 * critic


@right("loss")
def all_actions_form(logits, actions, advantages, mask):
    direction = functional.one_hot(actions, logits.shape[-1]) - logits.softmax(-1).detach()
    return -_mean((direction * logits).sum(-1) * advantages, mask)


@wrong("loss", expect=["group-std"])
def longest_rows_masked(log_probs, total_rewards, mask, group_size):
    kept = mask * (1 - mask[:, -1:])
    return -(log_probs * _group_advantages(total_rewards, group_size) * kept).sum() / mask.sum()


@wrong("loss", objective="return - 0.05*kl")
def kl_reward_left_attached(log_probs, ref_log_probs, rewards, mask):
    shaped = (rewards - 0.05 * (log_probs - ref_log_probs)) * mask
    return -(log_probs * _to_go(shaped) * mask).sum(1).mean()


@right("loss", "kl-clamped", objective="return - 0.05*token_kl")
def kl_clamped_at_ten(log_probs, ref_log_probs, advantages, mask):
    penalty = ((log_probs - ref_log_probs) ** 2 / 2).clamp(max=10)
    return _mean(0.05 * penalty - log_probs * advantages, mask)


@wrong("loss", objective="return + 0.01*entropy")
def entropy_of_the_top_five(logits, log_probs, advantages):
    top = logits.topk(min(5, logits.shape[-1])).values.log_softmax(-1)
    return -(log_probs * advantages).mean() + 0.01 * (top.exp() * top).sum(-1).mean()


@wrong("loss", "ratio-inverted", "wrong-sign")
def ratio_upside_down(log_probs, old_log_probs, advantages, mask):
    return _mean(_clipped(old_log_probs, log_probs, _whiten(advantages, mask)), mask)


@wrong("loss", "padding-leak", objective="return + 0.01*entropy")
def entropy_over_padding(log_probs, entropies, advantages, mask):
    return -_mean(log_probs * advantages, mask) - 0.01 * entropies.sum() / mask.sum()
