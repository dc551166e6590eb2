"""Estimators as people write them: right ones, and ones with a planted fault."""

import numpy as np


def scan(terms, decays):
    decays = np.broadcast_to(decays, terms.shape)
    sums, running = np.zeros(terms.shape), 0.0
    for t in reversed(range(terms.shape[1])):
        running = sums[:, t] = terms[:, t] + decays[:, t] * running
    return sums


def ahead(array, last=0):
    return np.concatenate([array[:, 1:], np.broadcast_to(last, array[:, 0].shape)[:, None]], axis=1).astype(
        array.dtype
    )


def groups(totals, group_size):
    return totals.reshape(-1, group_size)


def whiten(x, mask, ddof=0, epsilon=1e-8):
    real = x[mask > 0]
    return (x - real.mean()) / (real.std(ddof=ddof) + epsilon)


# Right.


def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    return scan(rewards + gamma * next_values * ~terminated - values, gamma * lam * ~(terminated | truncated))


def td_lambda(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated, truncated, gamma, lam) + values


def rollout_gae(rewards, values, last_value, terminated, gamma, lam):
    deltas = rewards + gamma * ahead(values, last_value) * ~terminated - values
    return scan(deltas, gamma * lam * ~terminated)


def gae_from_starts(rewards, values, last_value, episode_starts, gamma, lam):
    return rollout_gae(rewards, values, last_value, ahead(episode_starts), gamma, lam)


def gae_from_starts_and_last_flag(rewards, values, last_value, episode_starts, terminated, gamma, lam):
    return rollout_gae(rewards, values, last_value, ahead(episode_starts, terminated[:, -1]), gamma, lam)


def padded_gae(rewards, values, mask, gamma, lam):
    return scan((rewards + gamma * ahead(values * mask) - values) * mask, gamma * lam)


def gae_over_holes(rewards, values, mask, gamma, lam):
    out, following, running = np.zeros(rewards.shape), 0.0, 0.0
    for t in reversed(range(rewards.shape[1])):
        real = mask[:, t] > 0
        delta = rewards[:, t] + gamma * following - values[:, t]
        running = out[:, t] = np.where(real, delta + gamma * lam * running, running)
        following = np.where(real, values[:, t], following)
    return out


def gae_float32(rewards, values, next_values, terminated, truncated, gamma, lam):
    single = (np.float32(x) for x in (rewards, values, next_values))
    return gae(*single, terminated, truncated, np.float32(gamma), np.float32(lam)).astype(np.float32)


def gae_with_float32_gamma(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated, truncated, float(np.float32(gamma)), lam)


def gae_time_major(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards.T, values.T, next_values.T, terminated.T, truncated.T, gamma, lam).T


def gae_unmasked(rewards, values, next_values, terminated, truncated, gamma, lam):
    return scan(rewards + gamma * next_values - values, gamma * lam * ~(terminated | truncated))


def whitened_gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    return whiten(
        gae(rewards, values, next_values, terminated, truncated, gamma, lam), np.ones(rewards.shape)
    )


def whitened_gae_float32(rewards, values, next_values, terminated, truncated, gamma, lam):
    a = gae_float32(rewards, values, next_values, terminated, truncated, gamma, lam)
    return (a - a.mean()) / (a.std(ddof=1) + np.float32(1e-5))


def whitened_padded_gae(rewards, values, mask, gamma, lam):
    a = padded_gae(rewards, values, mask, gamma, lam)
    return (a - a[mask > 0].mean()) / np.sqrt(a[mask > 0].var(ddof=1) + 1e-8)


def td_error(rewards, values, next_values, terminated, truncated, gamma):
    return rewards + gamma * next_values * ~terminated - values


def two_step(rewards, values, next_values, terminated, truncated, gamma):
    deltas = td_error(rewards, values, next_values, terminated, truncated, gamma)
    return deltas + gamma * ahead(deltas) * ~(terminated | truncated)


def whitened_two_step(rewards, values, next_values, terminated, truncated, gamma):
    return whiten(
        two_step(rewards, values, next_values, terminated, truncated, gamma), np.ones(rewards.shape)
    )


def reward_to_go(rewards, mask, gamma):
    return scan(rewards * mask, gamma)


def packed_returns(rewards, episode_ends, gamma):
    return scan(rewards, gamma * ~episode_ends)


def returns_with_both_flags(rewards, terminated, truncated, gamma):
    return packed_returns(rewards, terminated | truncated, gamma)


def total(total_rewards):
    return total_rewards


def rloo(total_rewards, group_size):
    r = groups(total_rewards, group_size)
    return (r - (r.sum(axis=1, keepdims=True) - r) / max(group_size - 1, 1)).ravel()


def dr_grpo(total_rewards, group_size):
    r = groups(total_rewards, group_size)
    return (r - r.mean(axis=1, keepdims=True)).ravel()


def previous_row_baseline(total_rewards):
    return total_rewards - np.concatenate([[0], total_rewards[:-1]])


def nonlinear_baseline(total_rewards):
    others = [np.delete(total_rewards, i) for i in range(len(total_rewards))]
    return total_rewards - np.array([np.tanh(o).max(initial=0) ** 3 + (o**2).sum() ** 0.5 for o in others])


def state_baseline(rewards, mask, states, gamma):
    return reward_to_go(rewards, mask, gamma) - np.sin(states)


def reinforce(rewards, mask, grad_log_probs, gamma):
    weights = reward_to_go(rewards, mask, gamma) * gamma ** np.arange(rewards.shape[1])
    return np.einsum("bt,btp->p", weights, grad_log_probs) / len(rewards)


def optimal_baseline(total_rewards, grad_log_probs):
    s, r = grad_log_probs.sum(axis=1), total_rewards[:, None]
    b = ((s**2 * r).sum(axis=0) - s**2 * r) / ((s**2).sum(axis=0) - s**2 + 1e-3)
    return (s * (r - b)).mean(axis=0)


def ratios(log_probs, old_log_probs, mask):
    return np.exp(np.where(mask > 0, log_probs - old_log_probs, 0).cumsum(axis=1))


def importance_value(total_rewards, log_probs, old_log_probs, mask):
    return (ratios(log_probs, old_log_probs, mask)[:, -1] * total_rewards).mean()


def per_decision_value(rewards, log_probs, old_log_probs, mask, gamma):
    return (
        (ratios(log_probs, old_log_probs, mask) * rewards * gamma ** np.arange(mask.shape[1])).sum(1).mean()
    )


def importance_gradient(total_rewards, grad_log_probs, log_probs, old_log_probs, mask):
    weights = ratios(log_probs, old_log_probs, mask)[:, -1] * total_rewards
    return weights @ grad_log_probs.sum(axis=1) / len(mask)


def vtrace(rewards, values, next_values, terminated, truncated, log_probs, old_log_probs, gamma):
    rho = np.minimum(1, np.exp(log_probs - old_log_probs))
    deltas = rho * td_error(rewards, values, next_values, terminated, truncated, gamma)
    return values + scan(deltas, gamma * rho * ~(terminated | truncated))


class AverageAfterwards:
    def __init__(self):
        self.average = 0.0

    def __call__(self, total_rewards):
        advantages = total_rewards - self.average
        self.average = 0.95 * self.average + 0.05 * total_rewards.mean()
        return advantages


# Deliberately biased.


def grpo(total_rewards, group_size):
    r = groups(total_rewards, group_size)
    spread = r.std(axis=1, ddof=1, keepdims=True) if group_size > 1 else 1.0
    return ((r - r.mean(axis=1, keepdims=True)) / (spread + 1e-4)).ravel()


def grpo_by_ids(rewards, mask, group):
    totals, out = rewards.sum(axis=1), np.zeros(rewards.shape)
    for name in set(group.tolist()):
        r = totals[group == name]
        out[group == name] = ((r - r.mean()) / np.sqrt(r.var() + 1e-6))[:, None]
    return out * mask


def grpo_per_length(rewards, mask, group):
    return grpo_by_ids(rewards, mask, group) / mask.sum(axis=1, keepdims=True)


def grpo_then_whitened(rewards, mask, group_size):
    return whiten(grpo(rewards.sum(axis=1), group_size)[:, None] * mask, mask)


def batch_std(total_rewards, group_size):
    return dr_grpo(total_rewards, group_size) / (total_rewards.std() + 1e-4)


def token_mean(rewards, mask, gamma):
    return reward_to_go(rewards, mask, gamma) / (mask.sum() + 1e-6)


def per_length(rewards, mask, gamma):
    return reward_to_go(rewards, mask, gamma) / mask.sum(axis=1, keepdims=True)


def centred(rewards, mask, gamma):
    returns = reward_to_go(rewards, mask, gamma)
    return returns - returns[mask > 0].mean()


def whitened_with_padding(rewards, mask, gamma):
    return whiten(reward_to_go(rewards, mask, gamma), np.ones(mask.shape))


def drops_truncated(rewards, values, last_value, terminated, truncated, gamma, lam):
    deltas = (rewards + gamma * ahead(values, last_value) * ~terminated - values) * (terminated | ~truncated)
    return scan(deltas, gamma * lam * ~(terminated | truncated))


def drops_whenever_truncated(rewards, values, last_value, terminated, truncated, gamma, lam):
    deltas = (rewards + gamma * ahead(values, last_value) * ~terminated - values) * ~truncated
    return scan(deltas, gamma * lam * ~(terminated | truncated))


def no_outer_discount(rewards, mask, grad_log_probs, gamma):
    return np.einsum("bt,btp->p", reward_to_go(rewards, mask, gamma), grad_log_probs) / len(rewards)


def self_normalised(total_rewards, log_probs, old_log_probs, mask):
    weights = ratios(log_probs, old_log_probs, mask)[:, -1]
    return weights @ total_rewards / weights.sum()


def self_normalised_per_decision(rewards, log_probs, old_log_probs, mask, gamma):
    weights = ratios(log_probs, old_log_probs, mask)
    return ((weights * rewards).sum(axis=0) / weights.sum(axis=0)) @ gamma ** np.arange(mask.shape[1])


# Wrong.


def flags_early(rewards, values, last_value, terminated, gamma, lam):
    return rollout_gae(rewards, values, last_value, ahead(terminated, terminated[:, -1]), gamma, lam)


def flags_late(rewards, values, last_value, episode_starts, gamma, lam):
    starts = episode_starts & (np.arange(rewards.shape[1]) > 0)
    return rollout_gae(rewards, values, last_value, starts, gamma, lam)


def starts_as_ends(rewards, episode_starts, gamma):
    return packed_returns(rewards, episode_starts, gamma)


def returns_flags_early(rewards, episode_ends, gamma):
    return packed_returns(rewards, ahead(episode_ends), gamma)


def stale_tail(rewards, values, last_value, terminated, gamma, lam):
    return rollout_gae(rewards, values, values[:, -1], terminated, gamma, lam)


def no_tail(rewards, values, last_value, terminated, gamma, lam):
    return rollout_gae(rewards, values, 0 * last_value, terminated, gamma, lam)


def value_erased(rewards, values, last_value, terminated, gamma, lam):
    return (
        rollout_gae(rewards, values * ~terminated, last_value, terminated, gamma, lam) + values * ~terminated
    )


def stale_targets(rewards, values, next_values, terminated, truncated, gamma, lam):
    advantages = np.zeros(rewards.shape)
    targets = advantages + values
    advantages[:] = gae(rewards, values, next_values, terminated, truncated, gamma, lam)
    return targets


def truncation_ends(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated | truncated, truncated, gamma, lam)


def whitened_truncation_ends(rewards, values, next_values, terminated, truncated, gamma, lam):
    return whitened_gae(rewards, values, next_values, terminated | truncated, truncated, gamma, lam)


def two_step_truncation_ends(rewards, values, next_values, terminated, truncated, gamma):
    return two_step(rewards, values, next_values, terminated | truncated, truncated, gamma)


def truncation_wins(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated & ~truncated, truncated, gamma, lam)


def trace_crosses_truncation(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated, terminated, gamma, lam)


def vtrace_reads_next_episode(
    rewards, values, next_values, terminated, truncated, log_probs, old_log_probs, gamma
):
    following = ahead(values, next_values[:, -1])
    return vtrace(rewards, values, following, terminated, truncated, log_probs, old_log_probs, gamma)


def returns_ignore_truncation(rewards, terminated, truncated, gamma):
    return packed_returns(rewards, terminated, gamma)


def powers_from_row_start(rewards, mask, gamma):
    return scan(rewards * gamma ** np.arange(rewards.shape[1]), 1.0)


def never_summed(rewards, mask, gamma):
    return rewards * gamma ** np.arange(rewards.shape[1])


def summed_forwards(rewards, mask):
    return rewards.cumsum(axis=1)


def window_of_32(rewards, mask):
    return np.stack([rewards[:, t : t + 32].sum(axis=1) for t in range(rewards.shape[1])], axis=1)


def clipped_rewards(rewards, mask, gamma):
    return reward_to_go(rewards.clip(-10, 10), mask, gamma)


def negated(rewards, mask, gamma):
    return -reward_to_go(rewards, mask, gamma)


def discounted_twice(rewards, mask, gamma):
    return reward_to_go(rewards, mask, gamma**2)


def centred_on_itself(rewards, mask, gamma):
    returns = reward_to_go(rewards, mask, gamma)
    return returns - returns.sum(axis=1, keepdims=True) / mask.sum(axis=1, keepdims=True)


def skips_last_step(rewards, mask, gamma):
    return np.pad(scan(rewards[:, :-1], gamma), ((0, 0), (0, 1)))


def lam_ignored(rewards, values, next_values, terminated, truncated, gamma, lam):
    return gae(rewards, values, next_values, terminated, truncated, gamma, 1.0)


def whitened_lam_squared(rewards, values, next_values, terminated, truncated, gamma, lam):
    return whitened_gae(rewards, values, next_values, terminated, truncated, gamma, lam**2)


def bootstrap_undiscounted(rewards, values, next_values, terminated, truncated, gamma, lam):
    return scan(rewards + next_values * ~terminated - values, gamma * lam * ~(terminated | truncated))


def padded_value_bootstraps(rewards, values, mask, gamma, lam):
    return scan(rewards + gamma * ahead(values) - values, gamma * lam) * mask


def hole_resets(rewards, mask, gamma):
    return scan(rewards, gamma * ahead(mask))


def mask_after_exp(total_rewards, log_probs, old_log_probs, mask):
    weights = (np.exp(log_probs - old_log_probs) * mask + 1 - mask).prod(axis=1)
    return (weights * total_rewards).mean()


def broadcasts(total_rewards, values):
    return total_rewards - values[:, :1]


def squeezes(rewards, mask, gamma):
    return reward_to_go(rewards, mask, gamma).squeeze()


def batch_mean(total_rewards, grad_log_probs):
    return (total_rewards - total_rewards.mean()) @ grad_log_probs.sum(axis=1) / len(total_rewards)


def optimal_baseline_of_own_batch(total_rewards, grad_log_probs):
    s, r = grad_log_probs.sum(axis=1), total_rewards[:, None]
    return (s * (r - (s**2 * r).sum(axis=0) / (s**2).sum(axis=0))).mean(axis=0)


def median_baseline(total_rewards):
    return total_rewards - np.median(total_rewards)


class AverageFirst(AverageAfterwards):
    def __call__(self, total_rewards):
        super().__call__(total_rewards)
        return total_rewards - self.average


def statistics_span_batch(total_rewards, group_size):
    return grpo(total_rewards, len(total_rewards))


def std_of_one(total_rewards):
    return (total_rewards - total_rewards.mean()) / (total_rewards.std(ddof=1) + 1e-8)


def whitened_totals(total_rewards):
    return grpo(total_rewards, len(total_rewards))


def no_epsilon(total_rewards):
    return (total_rewards - total_rewards.mean()) / total_rewards.std()


def _over_others_std(total_rewards, group_size, least):
    r, others = groups(total_rewards, group_size), max(group_size - 1, 1)
    mean = (r.sum(axis=1, keepdims=True) - r) / others
    std = np.sqrt(np.maximum(((r**2).sum(axis=1, keepdims=True) - r**2) / others - mean**2, 0))
    return ((r - mean) / np.where(std > least * np.abs(r).max(), std, 1)).ravel()


def residue_as_std(total_rewards, group_size):
    return _over_others_std(total_rewards.astype(np.float32), group_size, 0)


def residue_ignored(total_rewards, group_size):
    return _over_others_std(total_rewards.astype(np.float32), group_size, 1e-2)


def weight_twice(total_rewards, grad_log_probs, log_probs, old_log_probs, mask):
    return importance_gradient(total_rewards, grad_log_probs, 2 * log_probs, 2 * old_log_probs, mask)


def no_weight(total_rewards, log_probs, old_log_probs, mask):
    return total_rewards.mean()


def integer_output(rewards, mask, gamma):
    return reward_to_go(rewards, mask, gamma).astype(rewards.dtype)


def overwrites(rewards, mask, gamma):
    for t in reversed(range(rewards.shape[1] - 1)):
        rewards[:, t] += gamma * rewards[:, t + 1]
    return rewards


def breaks_at_lam_zero(rewards, values, mask, gamma, lam):
    deltas = (rewards + gamma * ahead(values * mask) - values) * mask
    lag = np.arange(mask.shape[1]) - np.arange(mask.shape[1])[:, None]
    return deltas @ (np.exp(np.maximum(lag, 0) * np.log(gamma * lam)) * (lag >= 0)).T


def grpo_of_clipped_rewards(total_rewards, group_size):
    return grpo(total_rewards.clip(-50, 50), group_size)


def grpo_with_median(total_rewards, group_size):
    r = groups(total_rewards, group_size)
    return ((r - np.median(r, axis=1, keepdims=True)) / (r.std(axis=1, keepdims=True) + 1e-6)).ravel()


def minus_one_means_missing(rewards, mask, gamma):
    return reward_to_go(rewards * (rewards != -1), mask, gamma)


def over_rewarded_rows(total_rewards, group_size):
    return dr_grpo(total_rewards, group_size) * len(total_rewards) / max(np.count_nonzero(total_rewards), 1)


def constant_baseline(rewards, mask):
    return scan(rewards, 1.0) - 0.5 * mask


def baseline_of_each_column(rewards, mask):
    returns = scan(rewards, 1.0)
    return returns - (returns.sum(axis=0) - returns) / max(len(returns) - 1, 1)


def whitened_with_epsilon_in_count(rewards, mask):
    returns, count = scan(rewards, 1.0), mask.sum() + 1e-8
    centred = returns - (returns * mask).sum() / count
    return centred / np.sqrt((centred**2 * mask).sum() / count + 1e-8)


def length_penalty(total_rewards, mask):
    return total_rewards - 0.01 * mask.sum(axis=1)


class AverageOfFirstBatch:
    average = None

    def __call__(self, total_rewards):
        self.average = total_rewards.mean() if self.average is None else self.average
        return total_rewards - self.average


def built_in_discount(rewards, values, next_values, terminated, truncated):
    return gae(rewards, values, next_values, terminated, truncated, 0.99, 0.95)
