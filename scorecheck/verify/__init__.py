"""Decides: proves and refutes claims, and audits functions. Knows no particular lecture or estimator."""
