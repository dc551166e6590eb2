"""Fisher products and natural steps in JAX."""

import jax
import jax.numpy as jnp


def kl_product(policy, params, vector, stop=True):
    def kl(point):
        new = jax.nn.log_softmax(policy(point))
        old = jax.lax.stop_gradient(new) if stop else new
        return jnp.mean(jnp.sum(jnp.exp(old) * (old - new), -1))

    return jax.jvp(jax.grad(kl), (params,), (vector,))[1]


def solved(policy, params, vector):
    return jax.scipy.sparse.linalg.cg(lambda v: kl_product(policy, params, v), vector, maxiter=10)[0]


def gauss_newton(policy, params, vector, log_std_weight=2.0):
    (mean, log_std), (d_mean, d_log_std) = jax.jvp(lambda p: tuple(policy(p)), (params,), (vector,))
    _, pull_back = jax.vjp(lambda p: tuple(policy(p)), params)
    return pull_back((d_mean * jnp.exp(-2 * log_std), log_std_weight * d_log_std))[0] / len(mean)
