"""What a fit would ship from any set of stored candidates, without fitting anything.

It follows the library's rules with a grid of weights, which is quick enough to try thousands of
sets. It ignores the race's early stops. What ships is a tuple of candidates' names, each with its
weight.
"""

from functools import cache
from pathlib import Path

import numpy as np
from _cases import error

from starhull.fitting._portfolio import FAMILIES_IN_BAG
from starhull.fitting.selection._bagging import MAX_PARTS

_WEIGHTS = np.arange(1, 10, dtype=np.float32)[:, None] / 10


class Replay:
    """One stored case. `fits` has the arrays of each candidate, by name."""

    def __init__(self, folder):
        self.table = Path(folder).name.rpartition("-")[0]
        self.fits = {path.stem: dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))}
        case = self.fits.pop("case")
        self.kind, self.n_rows = str(case["kind"]), int(case["n_rows"])
        self._y, self._y_test, self._n_folds = case["y"], case["y_test"], len(case["fold_sizes"])
        self.is_encoded = self.fits["linear"]["encoders"] != "()"
        self._fold = {n: self._summary(fit["out_of_fold"], self._y) for n, fit in self.fits.items()}
        self._pair, self.risk, self.test_loss = map(cache, (self._pair, self.risk, self.test_loss))

    def star(self, names, bag_size=MAX_PARTS):
        """The winner and its best partner, either of which may be the bag."""
        names = [name for name in names if name in self.fits]
        bag = self.average([n for n in names if n.startswith(FAMILIES_IN_BAG)], bag_size)
        members = [((name, 1.0),) for name in names] + [bag] * bool(bag)
        winner = min(members, key=self.risk)
        return min(self._pair(winner, member) for member in members)[1]

    def average(self, names, size, repeats=False):
        """Greedy selection of equal parts. With `repeats` it is Caruana's, as in AutoGluon."""
        parts, best = [], ()
        for _ in range(size if repeats else min(size, len(names))):
            options = (_equal([*parts, name]) for name in names if repeats or name not in parts)
            chosen = min(options, key=self.risk)
            if not best or self.risk(chosen) < self.risk(best):
                best = chosen
            elif not repeats:
                break
            parts = [name for name, _ in chosen]
        return best

    def risk(self, shipped):
        """The out-of-fold RMSE or log loss."""
        return float(self._loss(self._mixed(shipped)))

    def test_loss(self, shipped):
        return float(self._loss(self._summary(self._predict(shipped), self._y_test)))

    def test_error(self, shipped, source="test"):
        return error(self.kind, self._predict(shipped, source), self._y_test)

    def seconds(self, names, shipped=()):
        """To cross-validate these and to refit what ships. Candidates share their encodings."""
        fits = [self.fits[name] for name in names if name in self.fits]
        shared = sum(
            max(fit["shared_seconds"] for fit in self.fits.values() if fit["encoders"] == key)
            for key in {str(fit["encoders"]) for fit in fits}
        )
        folds = self._n_folds * (shared + sum(fit["fold_seconds"] for fit in fits))
        return folds + shared + sum(self.fits[name]["refit_seconds"] for name in dict(shipped))

    def _pair(self, winner, partner):
        first, second = self._mixed(winner), self._mixed(partner)
        losses = self._loss(first + _WEIGHTS * (second - first))
        if winner == partner or losses.min() >= self.risk(winner):
            return self.risk(winner), winner
        share = _WEIGHTS[losses.argmin()].item()
        shares = ((winner, 1 - share), (partner, share))
        return losses.min(), tuple((n, s * weight) for member, s in shares for n, weight in member)

    def _mixed(self, shipped):
        return sum(weight * self._fold[name] for name, weight in shipped)

    def _predict(self, shipped, source="test"):
        """From the refits or, with the source "test_by_fold", from the folds' models."""
        total = sum(weight * self.fits[name][source] for name, weight in shipped)
        return total if source == "test" else total.mean(axis=0)

    def _summary(self, prediction, y):
        """All that the loss needs, in a form that can be mixed: errors, or true classes' shares."""
        if self.kind == "regression":
            return (prediction - y).astype(np.float32)
        if self.kind == "binary":
            return np.where(y == 1, prediction, 1 - prediction)
        return prediction[np.arange(len(y)), y]

    def _loss(self, summary):
        if self.kind == "regression":
            return np.sqrt(np.mean(summary**2, axis=-1))
        return -np.mean(np.log(np.maximum(summary, 1e-7)), axis=-1)


def _equal(names):
    return tuple((name, 1 / len(names)) for name in sorted(names))
