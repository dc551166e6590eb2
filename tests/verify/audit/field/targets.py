"""Critic targets, gradients and off-policy values in NumPy."""

import numpy as np

from .labels import right, wrong


def _to_go(rewards, gamma=1.0):
    out = np.array(rewards, dtype=float)
    for t in reversed(range(out.shape[1] - 1)):
        out[:, t] += gamma * out[:, t + 1]
    return out


def _score(weights, grad_log_probs):
    return np.einsum("bt,btp->p", weights, grad_log_probs) / len(weights)


@right("returns", time_major=True)
def lambda_mixture(rewards, next_values, terminated, truncated, gamma, lam):
    out, later = [], next_values[-1]
    for t in reversed(range(len(rewards))):
        blend = np.where(truncated[t], next_values[t], (1 - lam) * next_values[t] + lam * later)
        later = rewards[t] + gamma * np.where(terminated[t], 0.0, blend)
        out.append(later)
    return np.stack(out[::-1])


@right("returns")
def bootstrapped_rollout(rewards, terminated, last_value, gamma):
    out, running = np.empty(rewards.shape), last_value
    for t in range(rewards.shape[1] - 1, -1, -1):
        out[:, t] = running = rewards[:, t] + gamma * running * (1 - terminated[:, t])
    return out


@right("returns")
def total_less_the_past(rewards, mask):
    return (rewards.sum(1, keepdims=True) - np.cumsum(rewards, 1) + rewards) * mask


@wrong("returns", "rewards-off-by-one")
def own_reward_left_out(rewards, mask):
    return (rewards.sum(1, keepdims=True) - np.cumsum(rewards, 1)) * mask


@wrong("returns", "short-window")
def kernel_of_fifty(rewards, gamma):
    kernel = gamma ** np.arange(50)
    return np.array([np.convolve(r[::-1], kernel)[: len(r)][::-1] for r in rewards])


@wrong("returns", "crosses-rows")
def first_rows_bootstrap(rewards, terminated, last_value, gamma):
    return bootstrapped_rollout(rewards, terminated, last_value[0], gamma)


@wrong("returns", "wrong-trace-decay")
def mixture_swapped(rewards, next_values, terminated, truncated, gamma, lam):
    return lambda_mixture(rewards.T, next_values.T, terminated.T, truncated.T, gamma, 1 - lam).T


@wrong("returns", "input-overwritten")
def summed_in_place(rewards, gamma):
    out = np.asarray(rewards, dtype=float)
    for t in reversed(range(out.shape[1] - 1)):
        out[:, t] += gamma * out[:, t + 1]
    return out


@right("gradient")
def eligibility_form(rewards, grad_log_probs, gamma):
    return _score(rewards * gamma ** np.arange(rewards.shape[1]), np.cumsum(grad_log_probs, 1))


@right("gradient")
def sample_covariance(total_rewards, grad_log_probs):
    scores = grad_log_probs.sum(1)
    if len(scores) == 1:
        return total_rewards[0] * scores[0]
    return np.cov(total_rewards, scores.T)[0, 1:]


@right("gradient", pick=0)
def homework_with_critic(rewards, values, mask, grad_log_probs, gamma=0.99):
    weights = (_to_go(rewards, gamma) - values) * mask * gamma ** np.arange(mask.shape[1])
    gradient = _score(weights.astype(np.float32), grad_log_probs.astype(np.float32))
    return gradient, {"norm": float(np.linalg.norm(gradient))}


@right("gradient", off_policy=True)
def per_decision_gradient(rewards, mask, grad_log_probs, log_probs, old_log_probs):
    weights = np.exp(np.cumsum((log_probs - old_log_probs) * mask, 1))
    return _score(_to_go(weights * rewards), grad_log_probs)


@right("gradient", expect=["sequence-mean"])
def mean_over_own_length(rewards, mask, grad_log_probs):
    return _score(_to_go(rewards) / mask.sum(1, keepdims=True), grad_log_probs)


@wrong("gradient", "scaled")
def epsilon_in_the_count(rewards, grad_log_probs):
    return np.einsum("bt,btp->p", _to_go(rewards), grad_log_probs) / (len(rewards) + 1e-5)


@wrong("gradient", "discount-from-row-start")
def discounted_twice(rewards, grad_log_probs, gamma):
    powers = gamma ** np.arange(rewards.shape[1])
    return _score(_to_go(rewards * powers) * powers, grad_log_probs)


@wrong("gradient", "own-sample-in-baseline", "same-batch-statistics")
def optimal_baseline_from_the_batch(total_rewards, grad_log_probs):
    scores = grad_log_probs.sum(1)
    baseline = total_rewards @ scores**2 / ((scores**2).sum(0) + 1e-8)
    return ((total_rewards[:, None] - baseline) * scores).mean(0)


@wrong("gradient", "action-dependent-baseline")
def next_state_as_baseline(rewards, next_values, mask, grad_log_probs):
    following = next_values * np.pad(mask[:, 1:], ((0, 0), (0, 1)))
    return _score(_to_go(rewards) - following, grad_log_probs)


@wrong("gradient", "wrong-importance-weight", "off-policy-bias", off_policy=True)
def prefix_weight_only(rewards, mask, grad_log_probs, log_probs, old_log_probs):
    weights = np.exp(np.cumsum((log_probs - old_log_probs) * mask, 1))
    return _score(weights * _to_go(rewards), grad_log_probs)


@right("value")
def per_decision_value(rewards, mask, log_probs, old_log_probs, gamma):
    weights = np.cumprod(np.where(mask > 0, np.exp(log_probs - old_log_probs), 1.0), 1)
    return float((weights * rewards @ gamma ** np.arange(mask.shape[1])).mean())


@right("value", expect=["self-normalised"])
def weighted_value(total_rewards, mask, log_probs, old_log_probs):
    return np.average(total_rewards, weights=np.exp(((log_probs - old_log_probs) * mask).sum(1)))


@right("value")
def control_variate_value(rewards, values, mask, log_probs, old_log_probs, gamma):
    estimate = 0.0
    for t in reversed(range(mask.shape[1])):
        ratio = np.exp((log_probs[:, t] - old_log_probs[:, t]) * mask[:, t])
        target = rewards[:, t] + gamma * estimate
        estimate = mask[:, t] * (values[:, t] + ratio * (target - values[:, t]))
    return estimate.mean()


@wrong("value", "padding-leak")
def padding_in_the_weight(total_rewards, mask, log_probs, old_log_probs):
    return (np.exp((log_probs - old_log_probs).sum(1)) * total_rewards * mask[:, 0]).mean()


@wrong("value", "truncated-ratio", "wrong-importance-weight")
def weight_capped_at_a_hundred(total_rewards, log_probs, old_log_probs):
    return (np.minimum(np.exp((log_probs - old_log_probs).sum(1)), 100) * total_rewards).mean()
