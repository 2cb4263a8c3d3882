"""Gradient methods: one loop, with small parts."""
