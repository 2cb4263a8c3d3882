"""The star algorithm on arrays of predictions."""

from starhull.aggregation._frontier import frontier
from starhull.aggregation._star import star

__all__ = ["frontier", "star"]
