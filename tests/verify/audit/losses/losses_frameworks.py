"""Torch losses with the habits of larger frameworks: loops over groups, metrics, time-major rollouts."""

from collections import defaultdict

import torch
from torch.nn import functional


def masked_mean(values, mask, axis=None):
    return (torch.where(mask.bool(), values, 0.0) * mask).sum(axis=axis) / (mask.sum(axis=axis) + 1e-8)


def masked_whiten(values, mask):
    centred = values - masked_mean(values, mask)
    variance = masked_mean(centred**2, mask) * mask.sum() / (mask.sum() - 1)
    return centred * torch.rsqrt(variance + 1e-8)


def grouped_by_dictionary(log_probs, old_log_probs, ref_log_probs, rewards, mask, group, kl_in="loss"):
    kl = log_probs - ref_log_probs
    scores = (rewards - (0.1 * kl.detach() * mask if kl_in != "loss" else 0)).sum(-1)
    members = defaultdict(list)
    for row, prompt in enumerate(group.tolist()):
        members[prompt].append(row)
    advantages = torch.zeros_like(scores)
    for rows in members.values():
        if len(rows) > 1:
            advantages[rows] = (scores[rows] - scores[rows].mean()) / (scores[rows].std() + 1e-6)
    ratio = (log_probs - old_log_probs).clamp(-20, 20).exp()
    losses = torch.maximum(-advantages[:, None] * ratio, -advantages[:, None] * ratio.clamp(0.8, 1.2))
    loss = masked_mean(losses + (0.001 * kl**2 / 2 if kl_in != "reward" else 0), mask)
    return loss, {"kl": masked_mean(kl, mask).item()}


def whitened_returns(log_probs, ref_log_probs, rewards, mask, sign=-1.0):
    shaped = (rewards + sign * 0.02 * (log_probs - ref_log_probs).detach()) * mask
    returns = shaped.flip(1).cumsum(1).flip(1)
    return -masked_mean(log_probs * masked_whiten(returns, mask), mask)


def n_step_a2c(logits, actions, rewards, values, last_value, terminated, gamma, bootstrap=True):
    running, returns = last_value * bootstrap, []
    for step in reversed(range(len(rewards))):
        running = rewards[step] + gamma * running * ~terminated[step]
        returns.append(running)
    errors = torch.stack(returns[::-1]).detach() - values
    surprise = functional.cross_entropy(logits.flatten(0, 1), actions.flatten(), reduction="none")
    return (surprise * errors.detach().flatten()).mean() + 0.5 * errors.pow(2).mean()


def impala(log_probs, old_log_probs, rewards, values, next_values, terminated, gamma):
    rho = (log_probs - old_log_probs).exp().clamp(max=1.0).detach()
    errors = (rho * (rewards + gamma * next_values * ~terminated - values)).detach()
    return -(log_probs * errors).sum() + 0.25 * ((values + errors).detach() - values).pow(2).sum()


def built_in_discount(log_probs, rewards):
    running, returns = 0, []
    for reward in reversed(rewards.unbind(1)):
        running = reward + 0.99 * running
        returns.insert(0, running)
    return -(log_probs * torch.stack(returns, 1)).sum(1).mean()


def whitened_by_episode(log_probs, rewards):
    returns = rewards.flip(1).cumsum(1).flip(1)
    returns = (returns - returns.mean(1, keepdim=True)) / (returns.std(1, keepdim=True) + 1e-8)
    return -(log_probs * returns).sum(1).mean()


def whitened_with_padding(log_probs, advantages, mask):
    return -masked_mean(log_probs * (advantages - advantages.mean()) / (advantages.std() + 1e-8), mask)


def clamped_advantages(log_probs, advantages, mask):
    return -masked_mean(log_probs * advantages.clamp(-5, 5), mask)


def tempered(logits, actions, advantages, mask, temperature=0.7):
    chosen = (logits / temperature).log_softmax(-1).gather(-1, actions[..., None])[..., 0]
    return -masked_mean(chosen * advantages, mask)


def ratio_weighted_k3(log_probs, old_log_probs, ref_log_probs, advantages, mask):
    ratio, gap = (log_probs - old_log_probs).exp(), ref_log_probs - log_probs
    return masked_mean(ratio * (0.04 * (gap.exp() - gap - 1) - advantages), mask)


def with_k1(log_probs, ref_log_probs, advantages, mask):
    return masked_mean(-log_probs * advantages + 0.05 * (log_probs - ref_log_probs), mask)


def fixed_budget(log_probs, ref_log_probs, entropies, total_rewards, mask, group_size):
    groups = total_rewards.float().view(-1, group_size)
    advantages = (groups - groups.mean(1, keepdim=True)).view(-1, 1) * group_size / max(group_size - 1, 1)
    terms = (
        -log_probs.float() * advantages + 0.01 * (log_probs - ref_log_probs).float() ** 2 - 0.003 * entropies
    )
    return (terms * mask).sum() / (len(mask) * 1024)


def soft_returns(log_probs, rewards, mask):
    soft = (rewards - 0.2 * log_probs.detach()) * mask
    return -(log_probs * soft.flip(1).cumsum(1).flip(1) * mask).sum(1).mean()


def in_bfloat16(log_probs, advantages, mask):
    return -(log_probs.bfloat16() * advantages.bfloat16() * mask.bfloat16()).float().sum(1).mean()


def shuffled(log_probs, advantages, mask):
    order = torch.randperm(len(mask))
    return -masked_mean(log_probs[order] * advantages[order], mask[order])


def operators_only(log_probs, advantages):
    return -(log_probs * advantages).mean()


class Logged(torch.nn.Module):
    running = 0.0

    def forward(self, log_probs, advantages, mask):
        loss = -masked_mean(log_probs * advantages, mask)
        self.running = 0.9 * self.running + 0.1 * loss.detach()
        return loss


def ppo_from_logits(logits, actions, old_log_probs, advantages):
    ratio = (torch.distributions.Categorical(logits=logits).log_prob(actions) - old_log_probs).exp()
    return -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()


def k3_penalty(log_probs, ref_log_probs, advantages, mask, upside_down=False):
    gap = log_probs - ref_log_probs if upside_down else ref_log_probs - log_probs
    return masked_mean(0.1 * (gap.exp() - gap - 1) - log_probs * advantages, mask)


def with_value_loss(log_probs, advantages, values, value_targets, column=False):
    predictions = values.reshape(-1, 1) if column else values.reshape(-1)
    return -(log_probs * advantages).mean() + ((predictions - value_targets.reshape(-1)) ** 2).mean()


def at_scale(log_probs, advantages, mask, floor=-torch.inf, longest=None, size=8, slip=None):
    terms = (-log_probs.clamp(min=floor) * advantages * mask)[:, :longest]
    if slip == "row-average":
        return -(masked_mean(advantages, mask, 1) * masked_mean(log_probs, mask, 1)).mean()
    if slip == "remainder":
        terms = terms[: max(len(terms) // size * size, min(len(terms), size))]
    if slip == "means":
        return sum(x.sum() / kept.sum() for x, kept in zip(terms.split(size), mask.split(size), strict=True))
    return terms.sum() / mask.sum()


def split_sample(log_probs, total_rewards):
    half = len(total_rewards) // 2
    return -(
        log_probs[half:].sum(1) * (total_rewards[half:] - total_rewards[:half].sum() / max(half, 1))
    ).mean()


def top_entropy(logits, log_probs, advantages, kept=1000):
    top = logits.topk(min(kept, logits.shape[-1])).values.log_softmax(-1)
    return -(log_probs * advantages).mean() + 0.01 * (top.exp() * top).sum(-1).mean()


def penalised_advantages(log_probs, old_log_probs, ref_log_probs, advantages):
    penalised = advantages - 0.1 * (log_probs - ref_log_probs).detach()
    ratio = (log_probs - old_log_probs).exp()
    return -torch.min(ratio * penalised, ratio.clamp(0.8, 1.2) * penalised).mean()
