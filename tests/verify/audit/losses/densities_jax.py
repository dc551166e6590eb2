"""Samplers in JAX."""

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm


def gaussian(mean, log_std, noise, stop=True):
    action = mean + jnp.exp(log_std) * noise
    action = jax.lax.stop_gradient(action) if stop else action
    return action, norm.logpdf(action, mean, jnp.exp(log_std)).sum(-1)


def squashed(mean, log_std, noise, counted=2.0):
    raw = mean + jnp.exp(log_std) * noise
    correction = jnp.log(counted) + 2 * (jnp.log(2.0) - raw - jax.nn.softplus(-2 * raw))
    return 2 * jnp.tanh(raw), (norm.logpdf(raw, mean, jnp.exp(log_std)) - correction).sum(-1)


def categorical(logits, noise, temperature=1.0):
    action = jnp.argmax(logits / temperature + noise)
    return action, jax.nn.log_softmax(logits)[action]
