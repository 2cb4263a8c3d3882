"""A table in, a model out."""

from starhull.tabular._fit import fit_table

__all__ = ["fit_table"]
