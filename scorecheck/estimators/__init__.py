"""Vectorised policy-gradient estimators.

Each is a pure function of NumPy arrays or CPU tensors, and names the derivation that justifies it. Defaults
are unbiased, and a biased estimator says so. Numba is loaded by the first call that needs it.
"""

from scorecheck.estimators.differences import finite_difference_gradient
from scorecheck.estimators.gradients import gpomdp, optimal_baseline, reinforce, reward_to_go_gradient
from scorecheck.estimators.groups import dr_grpo, grpo, leave_one_out, rloo
from scorecheck.estimators.importance import (
    effective_sample_size,
    generalised_baseline,
    generalised_baseline_value,
    importance_sampled_gradient,
    importance_sampled_value,
    importance_weights,
    mixture_log_probs,
    per_decision_value,
    self_normalised_value,
)
from scorecheck.estimators.kl import kl_k1, kl_k2, kl_k3
from scorecheck.estimators.natural import fisher_matrix, fisher_vector_product, natural_gradient, natural_step
from scorecheck.estimators.policies import (
    GaussianPolicy,
    LogisticPolicy,
    Policy,
    SoftmaxPolicy,
    Spaces,
    linear_policy,
)
from scorecheck.estimators.returns import discounted_returns, gae, td_lambda, vtrace
from scorecheck.estimators.rollouts import LQR, Episodes, TabularWorld, World, rollout
from scorecheck.estimators.rollouts_gymnasium import GymnasiumWorld
from scorecheck.estimators.search import SearchResult, policy_search

__all__ = [
    "LQR",
    "Episodes",
    "GaussianPolicy",
    "GymnasiumWorld",
    "LogisticPolicy",
    "Policy",
    "SearchResult",
    "SoftmaxPolicy",
    "Spaces",
    "TabularWorld",
    "World",
    "discounted_returns",
    "dr_grpo",
    "effective_sample_size",
    "finite_difference_gradient",
    "fisher_matrix",
    "fisher_vector_product",
    "gae",
    "generalised_baseline",
    "generalised_baseline_value",
    "gpomdp",
    "grpo",
    "importance_sampled_gradient",
    "importance_sampled_value",
    "importance_weights",
    "kl_k1",
    "kl_k2",
    "kl_k3",
    "leave_one_out",
    "linear_policy",
    "mixture_log_probs",
    "natural_gradient",
    "natural_step",
    "optimal_baseline",
    "per_decision_value",
    "policy_search",
    "reinforce",
    "reward_to_go_gradient",
    "rloo",
    "rollout",
    "self_normalised_value",
    "td_lambda",
    "vtrace",
]
