"""Fisher products and natural steps in torch, in the styles of common TRPO code."""

import torch
from torch.distributions import Categorical, Normal, kl_divergence


def hessian_times(scalar, params, vector):
    (gradient,) = torch.autograd.grad(scalar, params, create_graph=True)
    return torch.autograd.grad(gradient @ vector, params)[0]


def categorical(policy, params, vector, order="old-new", damping=0.0):
    params = params.clone().requires_grad_()
    logits = policy(params)
    new, old = Categorical(logits=logits), Categorical(logits=logits if order == "both" else logits.detach())
    kl = kl_divergence(new, old) if order == "new-old" else kl_divergence(old, new)
    return hessian_times(kl.mean(), params, vector) + damping * vector


def gaussian_kl(old, new):
    (mean0, log_std0), (mean1, log_std1) = old, new
    spread = (log_std0.exp() ** 2 + (mean0 - mean1) ** 2) / (2 * log_std1.exp() ** 2 + 1e-8)
    return log_std1 - log_std0 + spread - 0.5


def gaussian(policy, params, vector, slip=None):
    mean, log_std = policy(params)
    old = (mean.detach() + (2 if slip == "away" else 0), log_std.detach())
    kl = gaussian_kl(old, (mean, log_std.detach() if slip == "means-only" else log_std))
    return hessian_times(kl.mean() if slip == "averaged" else kl.sum(-1).mean(), params, vector)


def with_old_policy(policy, params, old_params, vector, at_old):
    point = (old_params if at_old else params).clone().requires_grad_()
    return hessian_times(gaussian_kl(policy(old_params), policy(point)).sum(-1).mean(), point, vector)


def distributions(policy, params, vector):
    point = params.detach().requires_grad_()
    kl = kl_divergence(policy(params.detach()), policy(point))
    return hessian_times(kl.reshape(len(kl), -1).sum(-1).mean(), point, vector)


def natural_step(policy, params, vector, with_log_std=True):
    def kl(point):
        mean, log_std = policy(point)
        old = Normal(mean.detach(), log_std.detach().exp())
        return kl_divergence(old, Normal(mean, log_std.exp() if with_log_std else old.scale)).sum(-1).mean()

    return torch.linalg.pinv(torch.autograd.functional.hessian(kl, params), rtol=1e-8) @ vector


def squared_log_ratio(policy, params, vector, factor=0.5):
    params = params.clone().requires_grad_()
    log_probs = policy(params).log_softmax(-1)
    terms = log_probs.detach().exp() * factor * (log_probs - log_probs.detach()) ** 2
    return hessian_times(terms.sum(-1).mean(), params, vector)


def entropy_hessian(policy, params, vector):
    params = params.clone().requires_grad_()
    return hessian_times(-Categorical(logits=policy(params)).entropy().mean(), params, vector)


def either_family(policy, params, vector, with_log_std=True):
    if isinstance(policy(params), tuple):
        return gaussian(policy, params.requires_grad_(), vector, None if with_log_std else "means-only")
    return categorical(policy, params, vector)


def state_by_state(policy, params, vector):
    params = params.clone().requires_grad_()
    kls = [
        kl_divergence(Categorical(logits=row.detach()), Categorical(logits=row)).sum()
        for row in policy(params)
    ]
    return hessian_times(sum(kls) / len(kls), params, vector)
