"""A tanh-squashed Gaussian with actions in (-2, 2), with and without its scale in the Jacobian."""

import numpy as np

LIMIT = 2.0


def forgets_limit(mean, log_std, noise):
    squashed = np.tanh(mean + np.exp(log_std) * noise)
    normal = -0.5 * noise**2 - log_std - 0.5 * np.log(2 * np.pi)
    return LIMIT * squashed, (normal - np.log(1 - squashed**2 + 1e-6)).sum(-1)


def sample(mean, log_std, noise):
    action, log_prob = forgets_limit(mean, log_std, noise)
    return action, log_prob - action.shape[-1] * np.log(LIMIT)
