"""Estimates of KL(π ‖ ref) from actions that π sampled, one for each action.

With x = log π(a) - log ref(a). The arguments have any one shape, and the result is 0 where `mask` is.
These are values: their gradients are not the gradient of the KL (`scorecheck derive kl-estimators`).
"""

import numpy as np
from numpy.typing import ArrayLike

from scorecheck.estimators._arrays import Floats, as_flags, as_floats, wrong_shape


def kl_k1(log_probs: ArrayLike, ref_log_probs: ArrayLike, mask: ArrayLike | None = None) -> Floats:
    """Return k1 = x: unbiased, and often negative (`scorecheck derive kl-estimators`)."""
    new, reference = as_floats(("log_probs", "ref_log_probs"), log_probs, ref_log_probs)
    if reference.shape != new.shape:
        raise wrong_shape("ref_log_probs", reference, f"{new.shape}, like log_probs")
    real = True if mask is None else as_flags("mask", mask, new.shape, "log_probs")
    return np.subtract(new, reference, out=np.zeros_like(new), where=real)


def kl_k2(log_probs: ArrayLike, ref_log_probs: ArrayLike, mask: ArrayLike | None = None) -> Floats:
    """Return k2 = x² / 2: biased, but right to second order in x (`scorecheck derive kl-estimators`)."""
    return kl_k1(log_probs, ref_log_probs, mask) ** 2 / 2


def kl_k3(log_probs: ArrayLike, ref_log_probs: ArrayLike, mask: ArrayLike | None = None) -> Floats:
    """Return k3 = exp(-x) - 1 + x: unbiased, and never negative (`scorecheck derive kl-estimators`).

    It needs π to be able to take every action that the reference can.
    """
    log_ratios = kl_k1(log_probs, ref_log_probs, mask)
    return np.expm1(-log_ratios) + log_ratios
