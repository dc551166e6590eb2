"""Policy losses in JAX."""

import jax
import jax.numpy as jnp


def ppo(log_probs, old_log_probs, advantages, entropies, ent_coef=0.01):
    ratio = jnp.exp(log_probs - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    surrogate = jnp.minimum(ratio * advantages, jnp.clip(ratio, 0.8, 1.2) * advantages)
    return -surrogate.mean() - ent_coef * entropies.mean()


def actor_critic(logits, actions, rewards, values, mask, stop=True):
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), actions[..., None], -1)[..., 0]
    errors = jnp.cumsum(rewards[:, ::-1], 1)[:, ::-1] - values
    advantages = jax.lax.stop_gradient(errors) if stop else errors
    return jnp.sum((0.5 * errors**2 - chosen * advantages) * mask) / len(mask)


def grouped(log_probs, total_rewards, mask, group):
    count = int(group.max()) + 1
    means = jax.ops.segment_sum(total_rewards, group, count) * count / len(group)
    return -jnp.mean(jnp.sum(log_probs * mask, 1) * (total_rewards - means[group]))


def time_major(log_probs, advantages, mask):
    return -jnp.mean(jnp.sum(log_probs * advantages * mask, 0))
