"""Samplers in NumPy. A `slip` argument plants one fault."""

import math

import numpy as np


def normal(x, mean, log_std):
    return -0.5 * ((x - mean) / np.exp(log_std)) ** 2 - log_std - 0.5 * math.log(2 * math.pi)


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def gaussian(mean, log_std, noise, slip=None):
    spread = {
        "variance": np.exp(2 * log_std),
        "half": np.exp(log_std / 2),
        "hot": 2 * np.exp(log_std),
        "clamped": np.exp(log_std.clip(-5, 2)),
    }
    if slip == "in-place":
        noise *= np.exp(log_std)
        action = mean + noise
    else:
        action = mean + spread.get(slip, np.exp(log_std)) * noise
    terms = normal(action, mean, log_std)
    terms = {
        "no-constant": terms + 0.5 * math.log(2 * math.pi),
        "no-log-std": terms + log_std,
        "negated": -terms,
    }.get(slip, terms)
    return action, {"unsummed": terms, "averaged": terms.mean(-1)}.get(slip, terms.sum(-1))


def one_at_a_time(mean, log_std, noise):
    action = mean + np.exp(log_std) * noise
    return action, float(normal(action, mean, log_std).sum())


def shared_log_std(mean, log_std, noise):
    action = mean + np.exp(log_std) * noise
    constant = 0.5 * mean.shape[-1] * math.log(2 * math.pi)
    return action, -0.5 * (noise**2).sum(-1) - log_std.sum() - constant


def correlated(mean, log_std, noise):
    mixing = np.array([[1.0, 0.6], [0.0, 0.5]])
    action = mean + np.exp(log_std) * (noise @ mixing)
    return action, normal(noise, 0, 0).sum(-1) - log_std.sum(-1) - math.log(0.5)


def clipped(mean, log_std, noise, scored="unclipped", low=0.0, high=np.inf):
    raw = mean + np.exp(log_std) * noise
    action = np.clip(raw, low, high)
    terms = normal(action if scored == "clipped" else raw, mean, log_std)
    if scored == "mass":
        below = np.vectorize(math.erfc)((mean - low) / np.exp(log_std) / math.sqrt(2)) / 2
        terms = np.where(raw < low, np.log(below), terms)
    return action, terms.sum(-1)


def squashed(mean, log_std, noise, limit=1.0, slip=None):
    raw = mean + np.exp(log_std) * noise
    y = np.tanh(raw)
    slope = {"no-scale": 1 - y**2, "twice": limit * (1 - np.tanh(y) ** 2), "none": np.ones_like(y)}
    correction = np.log(slope.get(slip, limit * (1 - y**2)) + 1e-6)
    total = {"added": -correction.sum(-1), "no-axis": correction.sum(), "averaged": correction.mean(-1)}
    return limit * y, normal(raw, mean, log_std).sum(-1) - total.get(slip, correction.sum(-1))


def three_limits(mean, log_std, noise):
    limits = np.array([0.4, 2.0, 10.0])
    raw = mean + np.exp(log_std) * noise
    y = 1 / (1 + np.exp(-raw))
    return limits * y, (normal(raw, mean, log_std) - np.log(limits * y * (1 - y))).sum(-1)


def own_generator(mean, log_std, noise):
    return gaussian(mean, log_std, np.random.default_rng().normal(size=noise.shape))


def gumbel_max(logits, noise, sampled_at=1.0, scored_at=1.0, normalise=True):
    action = (logits / sampled_at + noise).argmax(-1)
    scores = log_softmax(logits / scored_at) if normalise else logits
    return action, np.take_along_axis(scores, action[:, None], -1)[:, 0]


def inverse_cdf(logits, noise, sampled_at=1.0, explore=0.0):
    probabilities = (1 - explore) * np.exp(log_softmax(logits / sampled_at)) + explore / len(logits)
    action = int(np.searchsorted(np.cumsum(probabilities), float(noise)))
    return action, log_softmax(logits)[action]


def top_two(logits, noise, renormalise):
    kept = np.where(logits >= np.sort(logits, -1)[..., -2:-1], logits, -np.inf)
    action = (kept - np.log(-np.log(noise))).argmax(-1)
    return action, np.take_along_axis(log_softmax(kept if renormalise else logits), action[:, None], -1)
