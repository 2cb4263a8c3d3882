"""Gradient methods: one loop, step rules and optimisers."""
