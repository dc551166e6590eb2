"""Computes what someone else's estimator estimates. Start at `api`; importing this package loads nothing."""
