"""Generalised advantage estimation on packed rows, with a common bug and without it.

scorecheck audit examples/audit/gae.py:gae_buggy
scorecheck audit examples/audit/gae.py:gae
"""

import numpy as np


def gae_buggy(rewards, values, next_values, terminated, truncated, gamma, lam):
    done = terminated | truncated
    deltas = rewards + gamma * next_values * ~done - values
    return accumulate(deltas, gamma * lam * ~done)


def gae(rewards, values, next_values, terminated, truncated, gamma, lam):
    done = terminated | truncated
    deltas = rewards + gamma * next_values * ~terminated - values
    return accumulate(deltas, gamma * lam * ~done)


def accumulate(deltas, decays):
    advantages = np.zeros(deltas.shape)
    running = 0.0
    for t in reversed(range(deltas.shape[1])):
        running = advantages[:, t] = deltas[:, t] + decays[:, t] * running
    return advantages
