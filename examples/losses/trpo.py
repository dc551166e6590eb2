"""TRPO's Fisher-vector product for a Gaussian policy, as the Hessian of a KL."""

import torch
from torch.distributions import Normal, kl_divergence


def fisher_product(policy, params, vector, damping=0.1):
    params = params.clone().requires_grad_()
    mean, log_std = policy(params)
    old = Normal(mean.detach(), log_std.detach().exp())
    kl = kl_divergence(old, Normal(mean, log_std.exp())).sum(-1).mean()
    (gradient,) = torch.autograd.grad(kl, params, create_graph=True)
    return torch.autograd.grad(gradient @ vector, params)[0] + damping * vector
