"""GRPO's loss, with a KL penalty estimated by k3."""

import torch


def loss(log_probs, old_log_probs, ref_log_probs, total_rewards, mask, group_size, beta=0.04):
    groups = total_rewards.view(-1, group_size)
    advantages = (groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-4)
    advantages = advantages.view(-1, 1)
    ratio = (log_probs - old_log_probs).exp()
    surrogate = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    gap = ref_log_probs - log_probs
    k3 = gap.exp() - gap - 1
    return ((beta * k3 - surrogate) * mask).sum() / mask.sum()
