"""Standard errors and intervals for the coefficients of a linear model.

With H the summed Hessian, P the ridge penalty's and M the variance of the summed gradient, the
covariance is (H + P)^-1 M (H + P)^-1. The classical M is the dispersion times H. The robust one is
the sum of the rows' squared gradients (White's HC0), which holds even if the variance is misjudged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from starhull._runtime import InputError, listing
from starhull.inference._columns import CentredColumns, invert
from starhull.inference._derivatives import derivatives_at
from starhull.inference._diagnosis import collinear_groups, separating_columns
from starhull.inference._table import Coefficient, CoefficientTable
from starhull.losses import Logistic, Loss, Poisson, Softmax, Squared, has_log_link

MAX_COEFFICIENTS = 4_000  # The time grows as the cube of their number.
_OVERDISPERSED = 1.5


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedTerms:
    """A linear model, and the rows that it was fitted on.

    Attributes
    ----------
    loss : Loss
        Of scores.
    coefs, intercepts : ndarray of shapes (k, d) and (k,)
        `intercepts` is None for a model with none.
    ridge : ndarray of shape (d,)
        The second derivative of the penalty on each coefficient, beside the mean loss.
    can_be_zeroed : ndarray of shape (d,)
        Marks the coefficients that a lasso penalty or a sign constraint may hold at 0.
    classes : sequence of str
        With k > 1, what each score is of.
    scale, shift : float
        Turn a score into the target's units, if `y` was standardised.
    explains_weights : bool
        False if the weights are not the user's, but follow from an exposure.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None = None
    loss: Loss
    coefs: np.ndarray
    intercepts: np.ndarray | None
    ridge: np.ndarray
    can_be_zeroed: np.ndarray
    is_penalised: bool
    names: Sequence[str]
    classes: Sequence[str] = ()
    scale: float = 1.0
    shift: float = 0.0
    explains_weights: bool = True


def tabulate(fit: FittedTerms, confidence: float = 0.95, robust: bool = False) -> CoefficientTable:
    """With `robust`, intervals and p-values come from the robust errors."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence is a fraction such as 0.95, not {confidence!r}.")
    has_intercept, is_softmax = fit.intercepts is not None, fit.loss.multiclass
    names = ["intercept"] * has_intercept + list(fit.names)
    estimates = np.column_stack([fit.intercepts, fit.coefs]) if has_intercept else fit.coefs
    classes, notes = list(fit.classes), []
    if is_softmax:
        estimates = estimates[1:] - estimates[0]
        notes.append(f"Each class is compared with {classes.pop(0)!r}.")
    is_logit = isinstance(fit.loss, Logistic | Softmax)
    errors, degrees = np.full((2, *estimates.shape), np.nan), np.inf
    if fit.loss.task == "classification" and not is_logit:
        notes.append("This loss is no likelihood, so there are no errors. Use log_loss for them.")
    else:
        errors, degrees = _Errors(fit, estimates, names, notes).compute()
        notes.append(
            f"Intervals and p-values use the {'robust' if robust else 'classical'} errors."
        )
    estimates, errors = estimates * fit.scale, errors * fit.scale
    estimates[:, :has_intercept] += fit.shift
    terms = [f"{of}: {name}" for of in classes for name in names] if classes else names
    used, tail = errors[int(robust)].ravel(), (1 + confidence) / 2
    estimates = estimates.ravel()
    with np.errstate(all="ignore"):
        reach = used * (stdtrit(degrees, tail) if isfinite(degrees) else ndtri(tail))
        z = -np.abs(estimates / used)
        bounds = estimates - reach, estimates + reach
        p_values = 2 * (stdtr(degrees, z) if isfinite(degrees) else ndtr(z))
        ratios = np.exp([estimates, *bounds]) if is_logit or has_log_link(fit.loss) else []
    figures = np.array([estimates, *errors.reshape(2, -1), *bounds, p_values, *ratios]).T.tolist()
    rows = (
        Coefficient(term, first, *(value if isfinite(value) else None for value in rest))
        for term, (first, *rest) in zip(terms, figures, strict=True)
    )
    return CoefficientTable(tuple(rows), tuple(notes), float(confidence))


class _Errors:
    """Works on the rows that have weight, and the columns that some score uses."""

    def __init__(
        self, fit: FittedTerms, estimates: np.ndarray, names: list[str], notes: list[str]
    ) -> None:
        self.fit, self.notes, self.shape = fit, notes, estimates.shape
        n_free = int(fit.intercepts is not None)
        is_held = (estimates == 0) & np.append(np.zeros(n_free, bool), fit.can_be_zeroed)
        self.kept = np.flatnonzero(~is_held.all(axis=0))
        self.is_active, self.n_held = ~is_held[:, self.kept].ravel(), int(is_held.sum())
        if len(self.is_active) > MAX_COEFFICIENTS:
            raise InputError(
                f"Errors can be computed for at most {MAX_COEFFICIENTS:,} coefficients, and this "
                f"model has {len(self.is_active):,}. Use fewer columns, or a stronger lasso."
            )
        weights = np.ones(len(fit.y)) if fit.weights is None else fit.weights
        rows = slice(None) if weights.all() else np.flatnonzero(weights)
        features = self.kept[n_free:] - n_free
        X = fit.X[rows] if len(features) == fit.X.shape[1] else fit.X[rows][:, features]
        self.columns, self.y, self.weights = (
            CentredColumns(X, bool(n_free)),
            fit.y[rows],
            weights[rows],
        )
        self.offset = np.zeros((len(self.y), len(estimates)))
        if fit.offset is not None:
            self.offset += fit.offset[rows, None]
        used = estimates[:, self.kept]
        self.scores = X @ used[:, n_free:].T + used[:, :n_free].sum(axis=1) + self.offset
        self.ridge = np.append(np.zeros(n_free), fit.ridge[features]) * self.weights.sum()
        self.names = [names[position] for position in self.kept]

    def compute(self) -> tuple[np.ndarray, float]:
        """The classical and robust errors, and the degrees of freedom of a t interval, if any."""
        fit, columns, w, k = self.fit, self.columns, self.weights[:, None, None], self.shape[0]
        gradient, observed, expected = derivatives_at(fit.loss, self.scores, self.y, self.weights)
        active = np.ix_(self.is_active, self.is_active)
        # The scores of all k + 1 classes are penalised, and they sum to 0.
        penalty = np.kron(np.eye(k) - fit.loss.multiclass / (k + 1), np.diag(self.ridge))[active]
        information = columns.gram(w * expected)[active]
        hessian = information if observed is expected else columns.gram(w * observed)[active]
        scatter = columns.gram(w**2 * gradient[:, :, None] * gradient[:, None])[active]
        classical, robust = (invert(matrix + penalty)[0] for matrix in (information, hessian))
        degrees = len(self.y) - float(np.sum(classical * information))
        dispersion = self._dispersion(gradient, expected, degrees)
        change = sparse.kron(sparse.eye_array(k), columns.to_original(), "csr")[:, self.is_active]
        variances = [
            np.sum((half := change @ inverse) @ middle * half, axis=1)
            for inverse, middle in ((classical, dispersion * information), (robust, scatter))
        ]
        found = np.where(self.is_active, np.sqrt(np.clip(variances, 0, None)), np.nan)
        errors = np.full((2, *self.shape), np.nan)
        is_known = self._diagnose() & (degrees >= 1)
        errors[:, :, self.kept] = np.where(is_known, found.reshape(2, k, -1), np.nan)
        self.notes.extend(self._caveats())
        return errors, degrees if isinstance(fit.loss, Squared) else np.inf

    def _dispersion(self, gradient: np.ndarray, expected: np.ndarray, degrees: float) -> float:
        """Pearson's estimate, except where the distribution fixes it at 1."""
        loss = self.fit.loss
        if degrees < 1:
            self.notes.append("The model has as many coefficients as rows, so there are no errors.")
        if loss.task == "classification" or degrees < 1:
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

    def _diagnose(self) -> np.ndarray:
        """Notes collinearity and separation, and marks the columns whose errors mean something."""
        fit, columns, names = self.fit, self.columns, np.array(self.names, dtype=object)
        is_known = np.ones(len(names), bool)
        if len(names) > len(self.y):
            self.notes.append("There are more columns than rows, so the penalty decides much.")
            return is_known
        _, null_space, scales = invert(columns.gram(self.weights[:, None, None]))
        for group in collinear_groups(null_space):
            named = [
                name
                for at, name in zip(group, names[group], strict=True)
                if at or not columns.has_intercept
            ]
            if len(named) == 1:
                fault = f"{named[0]!r} is the same in every row"
            else:
                fault = f"{listing(named)} are collinear: one follows from the others"
            self.notes.append(
                f"{fault}, so only the penalty decides such estimates."
                if fit.is_penalised
                else f"{fault}, so such estimates are arbitrary and have no errors. Leave one out."
            )
            is_known[group] = fit.is_penalised
        if columns.has_intercept and null_space.size and not fit.is_penalised:
            row = columns.to_original()[[0]].toarray()[0] / scales
            is_known[0] = np.abs(row @ null_space).max() < 1e-6 * np.linalg.norm(row)
        if not fit.loss.attains_minimum:
            is_separating, n_rows = separating_columns(
                columns, fit.loss, self.y, self.weights, self.offset
            )
            if n_rows:
                self.notes.append(self._separation(list(names[is_separating]), n_rows))
                is_known &= fit.is_penalised | (~is_separating & (n_rows < len(self.y) / 2))
        return is_known

    def _separation(self, names: list[str], n_rows: int) -> str:
        what = "the class" if self.fit.loss.task == "classification" else "a target of 0"
        effect = (
            "Only the penalty keeps such estimates finite."
            if self.fit.is_penalised
            else "Such estimates grow without limit, and have no errors. Merge rare categories, or "
            "use a penalty."
        )
        found = f"Separation: {listing(names)} can predict {what} perfectly in {n_rows:,} rows."
        return f"{found} {effect}"

    def _caveats(self) -> Iterator[str]:
        if self.fit.is_penalised:
            yield (
                "The fit is penalised. Errors show how much the shrunken estimates would vary "
                "between samples, at this penalty. They leave out the bias towards 0, so intervals "
                "cover the true effects less often than they say, and p-values are no valid test."
            )
        if self.n_held:
            yield (
                f"The {self.n_held:,} estimates that are held at exactly 0 have no errors. The "
                "others' errors ignore that the same rows chose which those are."
            )
        if self.fit.explains_weights and np.ptp(self.weights):
            yield (
                "A row of weight w counts as one observation with 1/w of the variance, such as "
                "the mean of w cases. For sampling weights, use the robust errors."
            )
        yield "All errors take the rows as independent."
