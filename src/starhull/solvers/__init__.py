"""Optimisers for linear models, the star GLM and networks."""
