"""Links: how the scores of a generalized linear model become probabilities."""

from starhull.losses import CLogLog, Link, Logit, Probit

__all__ = ["CLogLog", "Link", "Logit", "Probit"]
