"""Optimisers for linear models. Each returns one `Solution`. Not part of the public interface."""
