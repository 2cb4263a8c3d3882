"""The guarded ridge star: penalties chosen on held-out rows, and a partner only if it helps."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from starhull.solvers.glm._lbfgs import BatchObjective, Minima, minimize
from starhull.solvers.glm._sample import NO_FLOOR, GlmSample, StarFit

_MIN_SUMMED_GAIN = 0.05  # A held-out loss counts as improved only if its sum falls by this,
_MIN_MEAN_GAIN = 5e-5  # and its mean by this.
_PATH_TOL = 0.02  # Fits on the path are solved to this share of the least gain.
_PATH_ITER = 100
_TRIAL_ITER = 15  # Iterations for every start; only each fold's best then continues.
_PATIENCE = 2  # Penalties without a gain, after which a search ends.
_SMALL_ALPHA = 1e-3  # A penalty that is small beside the curvature of a standardised column.
# On nearly separable data, larger coefficients look better until a rare row is misclassified, and
# the folds may hold no such row. So each decade of C past _MAX_FREE_C adds this to the summed loss.
_COST_PER_DECADE = 2.0
_MAX_FREE_C = 30
_WORST_FRACTION = 0.1  # One start for the partner is a fit to this share of worst-predicted rows.
_WORST_ITER = 10  # That fit can be rough.


class Folds(NamedTuple):
    """Row weights of shape (folds, rows): each training fold sums to 1, and so does all of `test`.

    `variances` weigh the squared deviations in the variance of a held-out mean. `train_share` is
    the part of the sample that a training fold holds.
    """

    train: np.ndarray
    test: np.ndarray
    variances: np.ndarray
    train_share: float


class _FirstMembers:
    """The first member for each row of `weights`: a ridge fit, refined under the floor."""

    convex: np.ndarray
    likelihoods: np.ndarray

    def __init__(
        self,
        sample: GlmSample,
        weights: np.ndarray,
        alpha: float,
        previous: "_FirstMembers | None",
        tol: float,
        max_iter: int,
    ) -> None:
        self.sample, self.weights, self.alpha = sample, weights, alpha
        self._tol, self._max_iter = tol, max_iter
        self._ridge = alpha * np.tile(sample.columns.is_penalised, sample.shape[0])
        starts, error_rate = np.zeros((len(weights), len(self._ridge))), 0.5
        if previous is not None:
            is_same = len(previous.weights) == len(weights)
            starts += previous.convex if is_same else previous.convex.mean(axis=0)
            error_rate = 1 - np.vdot(previous.weights, previous.likelihoods) / len(previous.weights)
        # Under the logit, the mean of p (1 - p) is about half the error rate.
        self._diagonal = 1 / (sample.spectrum * error_rate * sample.chance + self._ridge)
        self.convex = self._descend(starts, weights, NO_FLOOR, max_iter).points
        self.fit = self._descend(self.convex, weights, sample.floor, max_iter)
        self.likelihoods = sample.likelihoods(self.fit.points)

    def _descend(
        self, starts: np.ndarray, weights: np.ndarray, floor: float, max_iter: int
    ) -> Minima:
        def objective(runs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            losses, gradients, _ = self.sample.losses(points, weights, runs, floor=floor)
            shrinkage = points * self._ridge
            return losses + np.vecdot(points, shrinkage) / 2, gradients + shrinkage

        return minimize(objective, starts, self._diagonal, self._tol, max_iter)

    def _fit_worst_rows(self) -> np.ndarray:
        worst = np.zeros(self.weights.shape)
        for shares, weights, likelihoods in zip(worst, self.weights, self.likelihoods, strict=True):
            order = np.argsort(likelihoods)
            cumulative = np.minimum(weights[order].cumsum() / _WORST_FRACTION, 1)
            shares[order] = np.diff(cumulative, prepend=0)
        return self._descend(np.zeros(self.convex.shape), worst, NO_FLOOR, _WORST_ITER).points

    def _mixture_objective(self, groups: np.ndarray) -> BatchObjective:
        """Of (W2, logit t): the mixture's loss + (alpha / 2) ((1 - t) |W1|^2 + t |W2|^2)."""
        sample, first_penalties = self.sample, self.fit.points**2 @ self._ridge / 2

        def objective(runs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            folds, partners, t = groups[runs], points[:, :-1], expit(points[:, -1])
            losses, by_partner, d_mix = sample.losses(
                partners,
                self.weights,
                folds,
                floor=sample.floor,
                partners=self.likelihoods,
                mixes=t,
            )
            shrinkage, gradients = partners * self._ridge, np.empty(points.shape)
            extra = np.vecdot(partners, shrinkage) / 2 - first_penalties[folds]
            gradients[:, :-1] = by_partner + t[:, None] * shrinkage
            gradients[:, -1] = (d_mix + extra) * t * (1 - t)
            return losses + first_penalties[folds] + t * extra, gradients

        return objective

    def find_partners(self, known: list[np.ndarray], trial_iter: int) -> Minima:
        """The best (W2, logit t) for each fold, from four fixed starts and the `known` ones."""
        first, folds = self.fit.points, np.arange(len(self.weights))
        fixed = (0 * first, 0.2), (-first, 0.1), (3 * first, 0.5), (self._fit_worst_rows(), 0.1)
        starts = np.vstack([np.insert(w, w.shape[1], logit(t), axis=1) for w, t in fixed] + known)
        trials = self.refine_partners(starts, trial_iter)
        best = trials.values.reshape(-1, len(folds)).argmin(0) * len(folds) + folds
        return self.refine_partners(trials.points[best], self._max_iter)

    def refine_partners(self, starts: np.ndarray, max_iter: int) -> Minima:
        """Optimise partners from these starts, of which start i belongs to fold i mod n_folds."""
        objective = self._mixture_objective(np.arange(len(starts)) % len(self.weights))
        return minimize(objective, starts, np.append(5 * self._diagonal, 50.0), self._tol, max_iter)

    def mix(self, partners: np.ndarray) -> np.ndarray:
        t = expit(partners[:, -1:])
        return (1 - t) * self.likelihoods + t * self.sample.likelihoods(partners[:, :-1])


class _PathPoint(NamedTuple):
    """A step of the path. `loss` is its held-out loss, plus the cost of a large C."""

    loss: float
    step: int
    firsts: _FirstMembers
    partners: np.ndarray | None = None


def _penalties(sample: GlmSample, count: float) -> np.ndarray:
    """1 / (C n) for C in half decades from 0.01 to 1000.

    The path starts lower for many columns, and for heavy weights, which may not be true counts.
    """
    lowest = min(-4, np.floor(2 * np.log10(0.3 / sample.columns.width)))
    lowest -= np.floor(2 * np.log10(count / len(sample.labels)))
    return 1 / (count * 10 ** (np.arange(lowest, 7) / 2))


def _min_gain(count: float) -> float:
    return max(_MIN_SUMMED_GAIN / count, _MIN_MEAN_GAIN)


def _search_path(sample: GlmSample, folds: Folds, count: float) -> tuple[_PathPoint, _PathPoint]:
    """The best penalty for one model and for two. A search ends once its loss stops improving."""
    alphas, path = _penalties(sample, count), list[_FirstMembers]()
    min_gain = _min_gain(count)
    tol = _PATH_TOL * min_gain

    def firsts_at(step: int) -> _FirstMembers:
        if step == len(path):
            previous = path[-1] if path else None
            alpha = alphas[step] / folds.train_share  # The same C, on fewer rows.
            path.append(_FirstMembers(sample, folds.train, alpha, previous, tol, _PATH_ITER))
        return path[step]

    def search(first_step: int, with_partner: bool) -> _PathPoint:
        choices, known, n_no_change = list[_PathPoint](), list[np.ndarray](), 0
        is_settled = False
        for step in range(first_step, len(alphas)):
            firsts = firsts_at(step)
            if is_settled:
                known, is_settled = [firsts.refine_partners(known[0], _PATH_ITER).points], False
            elif with_partner:
                partners = firsts.find_partners(known, _TRIAL_ITER)
                # Under a small penalty useful partners move little, so skip the new starts once.
                all_improve = np.all(partners.values < firsts.fit.values - min_gain)
                known = [partners.points]
                is_settled = bool(all_improve and firsts.alpha < 4 * _SMALL_ALPHA)
            likelihoods = firsts.mix(*known) if known else firsts.likelihoods
            cost = _COST_PER_DECADE * max(0, -np.log10(alphas[step] * count * _MAX_FREE_C))
            loss = cost / count - np.vdot(folds.test, np.log(likelihoods))
            improves = not choices or loss < min(choices).loss - min_gain
            n_no_change = 0 if improves else n_no_change + 1
            choices.append(_PathPoint(loss, step, firsts, *known))
            # A partner may need large coefficients, and show no gain under a strong penalty.
            if n_no_change >= _PATIENCE and alphas[step] < 1.01 * max(1 / count, _SMALL_ALPHA):
                break
        return min(choices)

    single = search(0, with_partner=False)
    return single, search(max(0, single.step - 2), with_partner=True)


def fit_ridge_star(
    sample: GlmSample, folds: Folds, count: float, tol: float, max_iter: int
) -> StarFit:
    """Two members if their paired held-out gain exceeds its standard error, otherwise one."""
    single, star = _search_path(sample, folds, count)
    assert star.partners is not None
    gains = np.log(star.firsts.mix(star.partners) / single.firsts.likelihoods)
    gain = float(np.vdot(folds.test, gains))
    error = float(np.sqrt(np.vdot(folds.variances, (gains - gain) ** 2)))
    keeps_partner = gain > error + _min_gain(count)
    chosen = (star if keeps_partner else single).firsts
    alpha = float(chosen.alpha * folds.train_share)
    final = _FirstMembers(sample, sample.weights[None], alpha, chosen, tol, max_iter)
    fits, members, mix_weight = [final.fit], [final.fit.points[0]], 0.0
    if keeps_partner:
        pair = final.find_partners([star.partners], min(max_iter, _PATH_ITER))
        if pair.values[0] < final.fit.values[0] - 100 * tol:
            members, mix_weight = [*members, pair.points[0, :-1]], float(expit(pair.points[0, -1]))
        fits.append(pair)
    return sample.star(
        members,
        mix_weight,
        converged=all(fit.converged[0] for fit in fits),
        n_iter=max(fit.n_iter for fit in fits),
        alpha=alpha,
        gain=gain,
        gain_error=error,
    )
