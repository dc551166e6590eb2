"""Correct code that looks wrong, and wrong code that looks usual, in NumPy."""

import numpy as np

from .advantages import _scan
from .labels import right, wrong
from .targets import _score, _to_go


def _shifted(rewards, values, last_value, ends, gamma, lam):
    following = np.hstack([values[:, 1:], last_value[:, None]])
    return _scan(rewards + gamma * following * (1 - ends) - values, gamma * lam * (1 - ends))


@right("advantage")
def large_offset_in_float32(rewards, mask):
    return _to_go(rewards).astype(np.float32) * mask.astype(np.float32) - np.float32(100)


@right("advantage")
def reuses_its_buffer(rewards, _buffers={}):  # noqa: B006
    out = _buffers.setdefault(rewards.shape, np.empty(rewards.shape))
    out[:] = _to_go(rewards)
    return out


@right("advantage", expect=["group-std"])
def tied_groups_skipped(total_rewards, group):
    out = np.zeros(len(group))
    for key in np.unique(group):
        paid = total_rewards[group == key]
        if paid.max() > paid.min():
            out[group == key] = (paid - paid.mean()) / paid.std()
    return out


@right("advantage")
def group_centred_then_whitened(total_rewards, group_size):
    grouped = total_rewards.reshape(-1, group_size)
    centred = (grouped - grouped.mean(1, keepdims=True)).ravel()
    return (centred - centred.mean()) / (centred.std() + 1e-8)


@right("advantage")
def neighbour_as_baseline(total_rewards, group_size):
    grouped = total_rewards.reshape(-1, group_size)
    return (grouped - np.roll(grouped, 1, axis=1)).ravel().tolist()


@right("returns")
def by_fourier_transform(rewards, gamma):
    steps = rewards.shape[1]
    kernel = np.fft.rfft(gamma ** np.arange(steps), 2 * steps)
    spectrum = np.fft.rfft(rewards[:, ::-1], 2 * steps) * kernel
    return np.fft.irfft(spectrum, 2 * steps)[:, :steps][:, ::-1]


@right("returns", off_policy=True)
def per_decision_targets(rewards, mask, log_probs, old_log_probs, gamma):
    ratios = np.exp((log_probs - old_log_probs) * mask)
    return _scan(rewards * 1.0, gamma * np.pad(ratios[:, 1:], ((0, 0), (0, 1))))


@right("gradient")
def pairwise_differences(total_rewards, grad_log_probs, group_size):
    scores = grad_log_probs.sum(1).reshape(-1, group_size, grad_log_probs.shape[2])
    paid = total_rewards.reshape(-1, group_size)
    gaps = paid[:, :, None] - paid[:, None, :]
    return np.einsum("gij,gip->p", gaps, scores) / (paid.size * max(group_size - 1, 1))


@wrong("advantage")
def only_the_first_end_counts(rewards, values, last_value, terminated, gamma, lam):
    first = terminated & (np.cumsum(terminated, 1) == 1)
    return _shifted(rewards, values, last_value, first, gamma, lam)


@wrong("advantage")
def small_advantages_zeroed(rewards, mask):
    out = _to_go(rewards)
    return np.where(np.abs(out) < 1e-3, 0, out) * mask


@wrong("advantage", expect=["group-std"])
def third_group_uses_the_second_std(total_rewards, group_size):
    grouped = total_rewards.reshape(-1, group_size)
    spread = grouped.std(1, keepdims=True)[np.minimum(np.arange(len(grouped)), 1)]
    return ((grouped - grouped.mean(1, keepdims=True)) / (spread + 1e-6)).ravel()


@wrong("advantage")
def full_rows_lose_their_reward(total_rewards, mask):
    placed = np.zeros(mask.shape)
    placed[np.arange(len(mask)), np.maximum(mask.argmin(1) - 1, 0)] = total_rewards
    return _to_go(placed)


@wrong("returns")
def tail_cut_at_small_powers(rewards, gamma):
    steps = np.arange(rewards.shape[1])
    weights = np.triu(gamma ** np.abs(steps[None] - steps[:, None]))
    return rewards @ np.where(weights < 1e-3, 0, weights).T


@wrong("gradient")
def scores_clipped(rewards, grad_log_probs):
    return _score(_to_go(rewards), grad_log_probs.clip(-5, 5))
