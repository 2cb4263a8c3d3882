"""Populations of a few cells, in which every risk is known exactly."""

from dataclasses import dataclass

import numpy as np

import starhull
from starhull import losses


@dataclass
class World:
    """Atom a has probability `shares[a]`, target `y[a]` and a row of `predictions`."""

    shares: np.ndarray
    y: np.ndarray
    predictions: np.ndarray
    loss: losses.Loss
    target_range: tuple | None = None

    def draw(self, rng, n):
        atoms = rng.choice(len(self.y), n, p=self.shares)
        return self.predictions[atoms], self.y[atoms]

    def star(self, predictions, y, **options):
        return starhull.star(predictions, y, self.loss, target_range=self.target_range, **options)

    def truth(self, mix):
        """The mixture's true excess and gain."""
        clipped = self.predictions.clip(*(self.target_range or (-np.inf, np.inf)))
        risks = np.array([self.shares @ self.loss.value(p, self.y) for p in clipped.T])
        risk = self.shares @ self.loss.value(mix.combine(self.predictions), self.y)
        return risk - risks.min(), risks[mix.best] - risk


def coins(errors, loss=None):
    """50 cells with a biased coin each; candidate c misses each bias by +- errors[c]."""
    bias = np.linspace(0.2, 0.8, 50)
    signs = np.random.default_rng(0).choice([-1, 1], (50, len(errors)))
    predictions = np.tile(bias[:, None] + signs * errors, (2, 1))
    shares, y = np.r_[1 - bias, bias] / 50, np.repeat([0, 1], 50)
    if loss is None:
        return World(shares, y, predictions, losses.Squared(), (0, 1))
    return World(shares, y, predictions, loss)


def rare_disaster(chance):
    """Candidate 0 is slightly better, except on a rare row where it is as wrong as can be."""
    predictions = np.array([[0.999, 0.99, 0.98], [0.001, 0.01, 0.005], [0.0, 0.9, 0.5]])
    shares = np.array([0.5, 0.5 - chance, chance])
    return World(shares, np.array([1, 0, 1]), predictions, losses.Log())


def wild_partner(chance):
    """The partner cancels the winner's error, but on a rare row predicts far out of range."""
    predictions = np.array([[0.25, 0.0], [0.62, 0.37], [0.1, 1e6]])
    shares = np.array([0.5, 0.5 - chance, chance])
    return World(shares, np.array([0.13, 0.5, 0.0]), predictions, losses.Squared(), (0, 1))
