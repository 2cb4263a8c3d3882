"""Standard errors and intervals for the coefficients of a linear model.

With H the summed Hessian and M the variance of the summed gradient, the covariance is H^-1 M H^-1.
The classical M is the dispersion times H. The robust one is measured on the residuals. A penalty
biases the estimates by an unknown amount, so all of this is taken at the fit with no penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from starhull._runtime import CONFIDENCE, if_finite, listing
from starhull.losses import Logistic, Loss, Poisson, Softmax, Squared, Target, has_log_link
from starhull.solvers.inference._diagnosis import (
    Unpenalised,
    centred_design,
    collinear_groups,
    derivatives_at,
    fit_unpenalised,
    invert,
    root_of_inverse,
    summed_hessian,
)
from starhull.solvers.inference._sandwich import Sandwich, stretches_of
from starhull.solvers.inference._table import Coefficient, CoefficientTable

MAX_COEFFICIENTS = 4_000  # The time grows as the cube of their number.
_OVERDISPERSED = 1.5  # Counts whose variance is off by this factor get a note.


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedTerms:
    """A linear model, and the rows that it was fitted on.

    Attributes
    ----------
    loss : Loss
        Of scores.
    coefs, intercepts : ndarray of shapes (k, d) and (k,)
        `intercepts` is None for a model with none.
    is_penalised : bool
        Whether a penalty or a constraint may hold the estimates back.
    scale, shift : float
        Turn a score into the target's units, if `target.y` was standardised.
    """

    X: Any
    target: Target
    loss: Loss
    coefs: np.ndarray
    intercepts: np.ndarray | None
    is_penalised: bool
    names: Sequence[str]
    scale: float = 1.0
    shift: float = 0.0


class _Uncertainty(NamedTuple):
    """For each coefficient. Its interval is `centre`, plus or minus Student's t times `width`."""

    classical: np.ndarray
    robust: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    degrees: np.ndarray


def tabulate(
    fit: FittedTerms, confidence: float = 0.95, robust: bool | None = None
) -> CoefficientTable:
    """`robust` says which errors the intervals and p-values use. By default, those that hold."""
    CONFIDENCE.require(confidence=confidence)
    has_intercept, is_softmax = fit.intercepts is not None, fit.loss.multiclass
    names = ["intercept"] * has_intercept + list(fit.names)
    estimates = fit.coefs if fit.intercepts is None else np.c_[fit.intercepts, fit.coefs]
    target, notes = fit.target, []
    classes = [] if target.classes is None or len(estimates) == 1 else [*map(str, target.classes)]
    if is_softmax:
        estimates = estimates[1:] - estimates[0]
        notes.append(f"Each class is compared with {classes.pop(0)!r}.")
    is_logit = isinstance(fit.loss, Logistic | Softmax)
    if robust is None:  # Only a class's variance follows from its mean.
        is_plain = target.groups is target.time is None and (target.weights == 1).all()
        robust = not (is_logit and is_plain)
    errors = _Uncertainty(*np.full((5, estimates.size), np.nan))
    if reason := _why_no_errors(fit, estimates, is_logit):
        notes.append(reason)
    else:
        with np.errstate(all="ignore"):
            errors = _Errors(fit, estimates, notes).compute(robust)
    terms = [f"{of}: {name}" for of in classes for name in names] if classes else names
    shifts = fit.shift * (np.arange(estimates.size) % len(names) < has_intercept)
    estimates, centres = (
        values.ravel() * fit.scale + shifts for values in (estimates, errors.centre)
    )
    with np.errstate(all="ignore"):
        widths = errors.width * fit.scale
        reach = widths * stdtrit(errors.degrees, (1 + confidence) / 2)
        bounds = np.minimum(centres - reach, estimates), np.maximum(centres + reach, estimates)
        p_values = 2 * stdtr(errors.degrees, -np.abs(centres / widths))
        ratios = list(np.exp([estimates, *bounds])) if is_logit or has_log_link(fit.loss) else []
    both = errors.classical * fit.scale, errors.robust * fit.scale
    figures = np.array([estimates, *both, *bounds, p_values, *ratios]).T.tolist()
    lines: list[list[Any]] = [[first, *map(if_finite, rest)] for first, *rest in figures]
    rows = (Coefficient(term, *line) for term, line in zip(terms, lines, strict=True))
    return CoefficientTable(tuple(rows), tuple(notes), float(confidence))


def _why_no_errors(fit: FittedTerms, estimates: np.ndarray, is_logit: bool) -> str | None:
    if fit.loss.task == "classification" and not is_logit:
        return "This loss is no likelihood, so there are no errors. Use log_loss for them."
    if estimates.size > MAX_COEFFICIENTS:
        return f"There are no errors for over {MAX_COEFFICIENTS:,} coefficients. Use fewer columns."
    if estimates.shape[1] >= np.count_nonzero(fit.target.weights):
        return (
            "There are no errors, since the rows are no more than the columns. Use fewer columns."
        )
    return None


class _Errors:
    """Works on the rows that have weight."""

    def __init__(self, fit: FittedTerms, estimates: np.ndarray, notes: list[str]) -> None:
        self.fit, self.estimates, self.notes = fit, estimates, notes
        X, target = fit.X, fit.target
        if not target.weights.all():
            rows = np.flatnonzero(target.weights)
            X, target = X[rows], target.take(rows)
        self.design = design = centred_design(X, fit.intercepts is not None)
        self.y, self.weights, self.groups = target.y, target.weights, target.groups
        self.offset = (
            np.zeros((len(self.y), 1)) if target.offset is None else target.offset[:, None]
        )
        time = target.time
        self.stretches = None if time is None or time.min() == time.max() else stretches_of(time)
        # From the design's coefficients, whose intercept is last, to the table's.
        to_table = sparse.eye_array(design.width, k=-design.intercept, format="lil")
        if design.intercept:
            to_table[0] = np.append(-design.shift, 1.0)
        self.to_table = to_table.tocsr()

    def compute(self, robust: bool) -> _Uncertainty:
        fit, design, k = self.fit, self.design, len(self.estimates)
        w, intercepts = self.weights[:, None, None], self.estimates[:, 0]
        coefs = design.from_original(self.estimates[:, -design.n_features :].T, intercepts).T
        refit = Unpenalised(coefs, np.zeros(design.width, bool), 0)
        if fit.is_penalised or not fit.loss.attains_minimum:
            refit = fit_unpenalised(design, fit.loss, self.y, self.weights, self.offset, coefs)
        coefs = refit.coefs if fit.is_penalised else coefs
        scores = design.times(coefs.T) + self.offset
        gradient, observed, expected = derivatives_at(fit.loss, scores, self.y, self.weights)
        change = sparse.kron(sparse.eye_array(k), self.to_table, "csr")
        root = root_of_inverse(summed_hessian(design, w * expected))[0]
        half, degrees = change @ root, len(self.y) - root.shape[1] / k
        influence = expected_influence = half @ root.T
        if not np.array_equal(observed, expected):
            influence = change @ invert(summed_hessian(design, w * observed))[0]
        variances = Sandwich(
            design=design,
            gradient=w[:, 0] * gradient,
            information=w * expected,
            weights=self.weights / self.weights.mean(),
            influence=influence,
            expected_influence=expected_influence,
            root=root,
        ).variances(self.groups, self.stretches)
        is_known = np.tile(self._diagnose(refit), k) & half.any(axis=1)
        classical = variances.plain
        if self.groups is self.stretches is None:
            classical = self._dispersion(gradient, expected, degrees) * np.sum(half**2, axis=1)
        self._explain(robust)
        squares = classical, variances.plain, variances.corrected if robust else classical
        classical, plain, width = np.where(is_known, np.sqrt(squares), np.nan)
        of_t = np.full(len(width), degrees if isinstance(fit.loss, Squared) else np.inf)
        centre = change @ coefs.ravel()
        return _Uncertainty(classical, plain, centre, width, variances.degrees if robust else of_t)

    def _dispersion(self, gradient: np.ndarray, expected: np.ndarray, degrees: float) -> float:
        """Pearson's estimate, except where the distribution fixes it at 1."""
        loss = self.fit.loss
        if loss.task == "classification":
            return 1.0
        squares = gradient[:, 0] ** 2 / expected[:, 0, 0].clip(1e-300)
        pearson = float(self.weights @ squares / degrees)
        if not isinstance(loss, Poisson):
            return pearson
        if not 1 / _OVERDISPERSED < pearson < _OVERDISPERSED:
            self.notes.append(
                f"The targets' variance is {pearson:.3g} times what Poisson counts would have, so "
                "trust the robust errors and not the classical ones."
            )
        return 1.0

    def _diagnose(self, refit: Unpenalised) -> np.ndarray:
        """Notes collinearity and separation, and marks the columns whose errors mean something."""
        design, names = self.design, np.array(self.fit.names, dtype=object)
        is_known = np.ones(design.width, bool)
        _, null_space, scales = invert(design.gram(self.weights))
        for group in collinear_groups(null_space):
            named = list(names[group[group < design.n_features]])
            if len(named) == 1:
                fault = f"{named[0]!r} is the same in every row"
            else:
                fault = f"{listing(named)} are collinear: one follows from the others"
            effect = "set by the penalty alone" if self.fit.is_penalised else "arbitrary"
            self.notes.append(
                f"{fault}, so such estimates are {effect} and have no errors. Leave one out."
            )
            is_known[group] = False
        if design.intercept and null_space.size:
            row = self.to_table[[0]].toarray()[0] / scales
            is_known[-1] = np.abs(row @ null_space).max() < 1e-6 * np.linalg.norm(row)
        if refit.n_separated:
            named = list(names[refit.is_separating[: design.n_features]])
            self.notes.append(self._separation(named, refit.n_separated))
            is_known &= ~refit.is_separating & (refit.n_separated < len(self.y) / 2)
        return np.roll(is_known, design.intercept)

    def _separation(self, names: list[str], n_rows: int) -> str:
        what = "the class" if self.fit.loss.task == "classification" else "a target of 0"
        effect = (
            "Only the penalty keeps such estimates finite, and they have no errors."
            if self.fit.is_penalised
            else "Such estimates grow without limit, and have no errors. Merge rare categories, or "
            "use a penalty."
        )
        cause = f"Separation: {listing(names)} can predict {what} perfectly in {n_rows:,} rows."
        return f"{cause} {effect}"

    def _explain(self, robust: bool) -> None:
        if self.fit.is_penalised:
            self.notes.append(
                "The fit is penalised or constrained, which biases its estimates. So errors, "
                "intervals and p-values are those of the free fit, and each interval is stretched "
                "to hold its estimate."
            )
        units = [
            f"the {len(np.unique(codes)):,} {words}"
            for codes, words in ((self.groups, "groups"), (self.stretches, "stretches of time"))
            if codes is not None
        ]
        if len(units) == 2:
            self.notes.append(f"Errors allow for dependence within {' and within '.join(units)}.")
        else:
            self.notes.append(
                f"All errors take {units[0] if units else 'the rows'} as independent."
            )
        if not units and np.ptp(self.weights):
            self.notes.append(
                "The classical errors take a row of weight w as the mean of w cases. The robust "
                "ones hold for any weights."
            )
        self.notes.append(
            "Intervals and p-values use the robust errors, widened where little data decides them."
            if robust
            else "Intervals and p-values use the classical errors."
        )
