"""Bounds, computed from held-out rows, on how good a mixture is."""

from starhull.certificates._certificate import Certificate
from starhull.certificates._certify import certify

__all__ = ["Certificate", "certify"]
