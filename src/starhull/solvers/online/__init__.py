"""Stochastic gradient methods for linear models, compiled, on rows that may arrive in chunks."""
