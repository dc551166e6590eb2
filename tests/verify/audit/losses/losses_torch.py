"""Policy losses in torch, in the styles of common training code. A `slip` argument plants one fault."""

import torch
from torch.distributions import Categorical


def token_mean(x, mask):
    return (x * mask).sum() / mask.sum()


def row_sum(x, mask):
    return (x * mask).sum(1).mean()


def row_mean(x, mask):
    return ((x * mask).sum(1) / mask.sum(1).clamp(min=1)).mean()


AVERAGES = {"tokens": token_mean, "rows": row_sum, "lengths": row_mean}


def whiten(x, mask):
    centred = x - token_mean(x, mask)
    return centred * torch.rsqrt(token_mean(centred**2, mask) + 1e-8)


def to_go(x, gamma=1.0):
    sums, running = [], 0
    for column in reversed(x.unbind(1)):
        running = column + gamma * running
        sums.append(running)
    return torch.stack(sums[::-1], 1)


def reinforce(log_probs, advantages, mask, average="rows", slip=None):
    if slip == "unmasked":
        return -(log_probs * advantages).mean()
    if slip == "in-place":
        advantages *= mask
    terms = {
        "detached": log_probs.detach(),
        "negated": -log_probs,
        "probability": log_probs.exp(),
        "shifted": log_probs.roll(1, 1),
    }.get(slip, log_probs)
    return -AVERAGES[average](terms * advantages, mask) * (1 + 1e-6 * (slip == "tiny"))


def barely_biased(log_probs, advantages, mask):
    return -row_sum(log_probs * (advantages + 1e-6 * advantages.abs()), mask)


def episodic(log_probs, total_rewards, values, column=False):
    baseline = values[:, :1] if column else values[:, 0]
    return -(log_probs.sum(1) * (total_rewards - baseline.detach())).mean()


def outer_product(log_probs, advantages):
    return -(log_probs.reshape(-1, 1) * advantages.reshape(-1)).mean()


def squeezed(log_probs, advantages, mask):
    return -(log_probs * advantages * mask).squeeze().sum(1).mean()


def per_token(log_probs, advantages):
    return -log_probs * advantages


def discounted(log_probs, rewards, mask, gamma, outer=False, summed=True):
    powers = gamma ** torch.arange(rewards.shape[1], dtype=rewards.dtype)
    returns = to_go(rewards, gamma) if summed else rewards
    return -row_sum(log_probs * returns * (powers if outer else 1), mask)


def actor_critic(log_probs, rewards, values, mask, detach=True, as_ratio=False):
    errors = to_go(rewards) - values
    surrogate = (log_probs - log_probs.detach()).exp() if as_ratio else log_probs
    return row_sum(-surrogate * (errors.detach() if detach else errors) + 0.5 * errors**2, mask)


def gae_loss(log_probs, rewards, values, next_values, terminated, truncated, gamma, lam, slip=None):
    ends = terminated | truncated
    errors = rewards + gamma * next_values * ~(ends if slip == "truncation" else terminated) - values
    advantages, running = [], 0
    for step in reversed(range(rewards.shape[1])):
        running = errors[:, step] + gamma * lam ** (2 if slip == "lam" else 1) * ~ends[:, step] * running
        advantages.append(running)
    advantages = torch.stack(advantages[::-1], 1).detach()
    if slip == "whitened":
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return -(log_probs * advantages).mean()


def accumulated(log_probs, advantages, mask, per_micro_batch):
    parts = list(zip((-log_probs * advantages).chunk(2), mask.chunk(2), strict=True))
    if per_micro_batch:
        return sum(token_mean(*part) for part in parts) / len(parts)
    return sum((terms * kept).sum() for terms, kept in parts) / mask.sum()


def standardised(log_probs, total_rewards, mask, epsilon=1e-8):
    advantages = (total_rewards - total_rewards.mean()) / (total_rewards.std() + epsilon)
    return -row_sum(log_probs * advantages[:, None], mask)


def ranked_baseline(log_probs, total_rewards, mask):
    baseline = torch.tanh(total_rewards.roll(1)) ** 3 * (len(total_rewards) > 1)
    return -row_sum(log_probs * (total_rewards - baseline)[:, None], mask)


def ppo(log_probs, old_log_probs, advantages, mask, style="min"):
    log_ratio = log_probs - old_log_probs
    ratio = (log_ratio * mask).clamp(-20, 20).exp() if style == "guarded" else log_ratio.exp()
    plain, clipped = ratio * advantages, ratio.clamp(0.8, 1.2) * advantages
    pessimistic = torch.min(plain, clipped)
    bounded = torch.max(pessimistic, 3 * advantages)
    objective = {
        "bound": torch.min(plain, torch.where(advantages > 0, 1.2, 0.8) * advantages),
        "dual": torch.where(advantages < 0, bounded, pessimistic),
        "dual-everywhere": bounded,
        "max": torch.max(plain, clipped),
        "clamp-only": clipped,
        "twice": ratio.detach() * plain,
        "ratio-times-log": plain * log_probs,
        "inverted": log_probs * advantages / ratio.detach(),
        "capped": ratio.detach().clamp(max=1.5) * log_probs * advantages,
        "unclipped": plain,
    }.get(style, pessimistic)
    return -token_mean(objective, mask)


def negated_ppo(log_probs, old_log_probs, advantages):
    surprise, old_surprise = -log_probs, -old_log_probs
    ratio = (old_surprise - surprise).exp()
    return torch.max(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.2)).mean()


def detached_copy(log_probs, advantages, terminated, truncated):
    return -((log_probs - log_probs.detach()).exp() * advantages).sum(1).mean()


def sequence_ratio(log_probs, old_log_probs, total_rewards, mask, per_length=False):
    log_ratio = ((log_probs - old_log_probs) * mask).sum(1)
    return -((log_ratio / mask.sum(1) if per_length else log_ratio).exp() * total_rewards).mean()


def kl_penalty(log_probs, old_log_probs, ref_log_probs, mask, estimator, weighted=False):
    log_ratio = (log_probs - ref_log_probs) * mask
    terms = {
        "k1": log_ratio,
        "k2": log_ratio**2 / 2,
        "k3": (-log_ratio).exp() - 1 + log_ratio,
        "k3-clamped": ((-log_ratio).exp() - 1 + log_ratio).clamp(-10, 10),
        "sequence": to_go(log_ratio).detach() * log_probs,
    }[estimator]
    weight = ((log_probs - old_log_probs) * mask).exp().detach() if weighted else 1
    return row_sum(weight * terms, mask)


def shaped_in_place(log_probs, ref_log_probs, rewards, mask, copy):
    kl = ref_log_probs.clone() if copy else ref_log_probs
    kl -= log_probs.detach()
    return -row_sum(log_probs * to_go((rewards + 0.1 * kl) * mask), mask)


def entropy_bonus(logits, mask, sign=-1.0):
    return sign * row_sum(Categorical(logits=logits).entropy(), mask)


def a2c(logits, actions, advantages, mask, ent_coef=0.01, axis=-1, summed=False):
    log_policy = logits.log_softmax(axis)
    chosen = log_policy.gather(-1, actions[..., None])[..., 0]
    entropy = -(log_policy.exp() * log_policy).sum(-1)
    average = row_sum if summed else token_mean
    return -average(chosen * advantages, mask) - ent_coef * token_mean(entropy, mask)


def sampled_entropy(log_probs, advantages, mask):
    return -token_mean(log_probs * advantages - 0.01 * log_probs.exp() * log_probs, mask)


def single_file_ppo(log_probs, old_log_probs, advantages, entropies, values, old_values, value_targets):
    ratio = (log_probs - old_log_probs).exp().flatten()
    advantages = advantages.flatten()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    policy_loss = torch.max(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.2)).mean()
    held = old_values + (values - old_values).clamp(-0.2, 0.2)
    value_loss = torch.max((values - value_targets) ** 2, (held - value_targets) ** 2).mean()
    return policy_loss - 0.01 * entropies.mean() + 0.25 * value_loss


def indexed(logits, actions, advantages, mask):
    real = mask > 0
    policy = Categorical(logits=logits[real].float())
    chosen = advantages[real].float()
    chosen = (chosen - chosen.mean()) / (chosen.std(unbiased=False) + 1e-5)
    return -(policy.log_prob(actions[real]) * chosen).mean() - 0.02 * policy.entropy().mean()


def grpo(
    log_probs,
    old_log_probs,
    ref_log_probs,
    total_rewards,
    mask,
    group_size,
    beta=0.04,
    std="group",
    average="lengths",
):
    groups = total_rewards.view(-1, group_size)
    spread = {"group": groups.std(1, keepdim=True) + 1e-4, "batch": total_rewards.std() + 1e-4, "none": 1}[
        std
    ]
    advantages = ((groups - groups.mean(1, keepdim=True)) / spread).view(-1, 1)
    ratio = (log_probs - old_log_probs).exp()
    kl = (ref_log_probs - log_probs).exp() - (ref_log_probs - log_probs) - 1
    terms = -torch.min(ratio * advantages, ratio.clamp(0.8, 1.28) * advantages) + beta * kl
    return AVERAGES[average](terms, mask)


def rloo(log_probs, ref_log_probs, total_rewards, mask, group, beta=0.05):
    shaped = total_rewards - beta * ((log_probs - ref_log_probs) * mask).sum(1).detach()
    others = (group[:, None] == group).to(shaped.dtype) - torch.eye(len(group), dtype=shaped.dtype)
    advantages = shaped - others @ shaped / others.sum(1).clamp(min=1)
    return -row_sum(log_probs * advantages[:, None], mask)


def rlhf_ppo(log_probs, old_log_probs, ref_log_probs, rewards, values, mask, gamma, lam):
    with torch.no_grad():
        shaped = (rewards - 0.05 * (log_probs - ref_log_probs)) * mask
        critic = values * mask
        following = torch.cat([critic[:, 1:], torch.zeros_like(critic[:, :1])], 1)
        advantages = to_go(shaped + gamma * following - critic, gamma * lam)
        targets = advantages + critic
    policy_loss = ppo(log_probs, old_log_probs, whiten(advantages, mask), mask)
    return policy_loss + 0.1 * token_mean((values - targets) ** 2, mask)


def exact_kl(logits, ref_logits, actions, advantages, mask):
    log_policy = logits.log_softmax(-1)
    kl = (log_policy.exp() * (log_policy - ref_logits.log_softmax(-1))).sum(-1)
    return token_mean(-log_policy.gather(-1, actions[..., None])[..., 0] * advantages + 0.1 * kl, mask)


class MovingBaseline:
    def __init__(self):
        self.baseline = 0.0

    def before(self, log_probs, total_rewards, mask):
        loss = -row_sum(log_probs * (total_rewards - self.baseline)[:, None], mask)
        self.baseline = 0.95 * self.baseline + 0.05 * total_rewards.mean()
        return loss

    def after(self, log_probs, total_rewards, mask):
        self.baseline = 0.95 * self.baseline + 0.05 * total_rewards.mean()
        return -row_sum(log_probs * (total_rewards - self.baseline)[:, None], mask)


def dropout(log_probs, advantages, mask, slip=None):
    kept = torch.rand_like(mask) < (0.5 + 0.4 * torch.sign(advantages) if slip else 0.5)
    return -row_sum(log_probs * advantages * kept * 2, mask)


def guarded_spread(log_probs, total_rewards, mask, epsilon=1e-3, correction=0):
    centred = total_rewards - total_rewards.mean()
    advantages = centred / (centred.std(correction=correction) + epsilon)
    return -row_sum(log_probs * advantages[:, None], mask)
