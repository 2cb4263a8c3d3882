"""Proximal Newton steps on working sets, for an L1 penalty or sign constraints."""
