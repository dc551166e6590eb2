"""Fisher products and natural steps in NumPy. A `slip` argument plants one fault."""

import numpy as np


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def jacobian(function, params, step=1e-5):
    columns = [(function(params + h) - function(params - h)) / (2 * step) for h in step * np.eye(len(params))]
    return np.stack(columns, -1)


def categorical_matrix(policy, params, slip=None):
    p = softmax(policy(params))
    scores = jacobian(lambda x: np.log(softmax(policy(x))), params)
    matrix = np.einsum("sa,sai,saj->ij", np.ones_like(p) if slip == "unweighted" else p, scores, scores)
    matrix = matrix if slip == "summed" else matrix / len(p)
    return np.diag(np.diag(matrix)) if slip == "diagonal" else matrix


def product(policy, params, vector, slip=None, damping=0.0):
    return categorical_matrix(policy, params, slip) @ vector + damping * vector


def sized_step(policy, params, vector, max_kl=0.01, factor=2.0):
    step = np.linalg.solve(categorical_matrix(policy, params), vector)
    return step * np.sqrt(factor * max_kl / (step @ vector))


def conjugate_gradients(policy, params, vector, iterations=10, copy=True, residual_tol=1e-20):
    matrix = categorical_matrix(policy, params)
    x, residual, direction = np.zeros_like(vector), vector.copy() if copy else vector, vector.copy()
    for _ in range(iterations):
        before, image = residual @ residual, matrix @ direction
        if before < residual_tol:
            break
        x += before / (direction @ image) * direction
        residual -= before / (direction @ image) * image
        direction = residual + (residual @ residual) / before * direction
    return x


def softmax_product(params, vector, centred=True):
    p = softmax(params)
    return p * vector - (p * (p @ vector) if centred else 0)


def softmax_step(policy, params, vector):
    p = softmax(policy(params))
    return np.linalg.pinv(np.diag(p) - np.outer(p, p), 1e-10) @ vector


def gaussian_step(policy, params, vector, log_std_weight=0.5):
    mean, log_std = policy(params)
    for_mean, for_log_std = vector[: len(mean)], vector[len(mean) :]
    return np.concatenate([np.exp(2 * log_std) * for_mean, log_std_weight * for_log_std])


def from_probabilities(policy, params, vector):
    p, slopes = policy(params), jacobian(policy, params)
    return np.einsum("sa,sai,saj,j->i", 1 / p, slopes, slopes, vector) / len(p)
