"""A mixture of two generalized linear models under the floored log loss."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from starhull._runtime import NONNEGATIVE, InputError, number, one_of, warn, whole_number
from starhull.estimators._checks import SCALE, UnsolvedWarning, check_each, either, read_labels
from starhull.losses import CLogLog, Link, Logit, Probit
from starhull.solvers import CERTIFIED_GAP, MAX_BOUND_WIDTH, MIN_FLOOR, StarFit, fit_star_glm

_MAX_SIZE = 1e50  # Squares of products of such numbers stay finite.
_NAMED_LINKS = {"logit": Logit(), "probit": Probit(), "cloglog": CLogLog()}


@dataclass(eq=False, repr=False)
class StarGLMClassifier(ClassifierMixin, BaseEstimator):
    """A mixture of two generalized linear models: the best one, and its best partner.

    Each member predicts (1 - floor) link(W x + b) + floor / n_classes, and the mixture averages
    those probabilities. The first member minimises the log loss; the second, with its weight,
    minimises the mixture's. Both problems are non-convex, so they are searched from many starts.

    With `radius` this is the estimator of Vijaykumar (2021), whose bound on the excess risk
    assumes that both minima are global. Without it, both members get a ridge penalty chosen on
    held-out rows, and the second is kept only if it gains more than one standard error there.
    That default takes columns of any scale. The theorem does not cover it.

    Parameters
    ----------
    link : "logit", "probit", "cloglog" or starhull.links.Link
        Of the named links, only "logit" takes more than two classes.
    radius : float, optional
        Bounds the Frobenius norm of each member, intercepts included, on the columns as given.
    floor : float, optional
        1 / n by default. n is the sum of the weights, or the number of rows if that is larger.
    fit_intercept : bool
    solver : "search" or "branch_and_bound"
        Branch and bound goes on to prove both minima global, within 1e-4. It needs `radius`, two
        classes, and at most 3 coefficients including the intercept.
    cv : int, splitter or list of splits, optional
        How the ridge star holds rows out. By default five shuffled, stratified folds, drawn up to
        four times on small samples.
    tol : float
        A descent stops when its next step promises less than this in mean loss. That is an
        estimate of the distance to a local minimum, not a bound.
    max_iter : int
        Passes over the rows in one descent.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.
    random_state : int, RandomState or None
        Draws the starts with `radius`, otherwise the folds.

    Attributes
    ----------
    coefs_, intercepts_ : ndarray of shape (n_members, n_scores, n_features), (n_members, n_scores)
        One or two members; one score for two classes, otherwise one per class.
    weights_ : ndarray of shape (n_members,)
        Positive, and summing to 1.
    classes_ : ndarray
    link_ : starhull.links.Link
    floor_ : float
    certified_ : bool
        Whether both minima are proven global within 1e-4. Only branch and bound proves it.
    gaps_ : ndarray of shape (2,)
        Bounds on how far each step's mean loss is above its global minimum, up to rounding.
        Infinite without branch and bound.
    alpha_ : float or None
        The ridge star's penalty, on standardised columns.
    gain_, gain_error_ : float or None
        The ridge star's held-out gain over one model, and its standard error. The same rows chose
        the penalties, so the gain is optimistic.
    converged_ : bool
        Whether the final descents met `tol`. If not, `fit` warns.
    n_iter_ : int

    Examples
    --------
    No single logistic model can say "the ends, but not the middle":

    >>> X = np.linspace(-3, 4, 200)[:, None]
    >>> model = StarGLMClassifier().fit(X, abs(X[:, 0]) > 2)
    >>> len(model.weights_), model.certified_
    (2, False)
    >>> paper = StarGLMClassifier(radius=10, solver="branch_and_bound").fit(X, abs(X[:, 0]) > 2)
    >>> paper.floor_, paper.certified_
    (0.005, True)
    """

    _auto_request_sample_weight = True  # As scikit-learn's own do, from version 1.10.

    link: str | Link = "logit"
    _: KW_ONLY
    radius: float | None = None
    floor: float | None = None
    fit_intercept: bool = True
    solver: str = "search"
    cv: Any = None
    tol: float = 1e-10
    max_iter: int = 2000
    n_jobs: int | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = getattr(self.link, "multiclass", self.link == "logit")
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse `X`. Weights count as repeats, and a row of weight 0 as absent."""
        check_each(
            self,
            radius=either(SCALE, None),
            floor=either(number("from 1e-15 to under 1", lambda p: MIN_FLOOR <= p < 1), None),
            solver=one_of("search", "branch_and_bound"),
            tol=NONNEGATIVE,
            max_iter=whole_number(1),
        )
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        classes, labels, weights = read_labels(y, sample_weight, None)
        weights = np.ones(len(y)) if weights is None else weights
        link = _read_link(self.link, len(classes))
        self._check_size(X, weights, link, len(classes))
        splits = None
        if self.cv is not None and self.radius is None:
            splits = list(check_cv(self.cv, labels, classifier=True).split(X, labels))
        fit = fit_star_glm(
            X,
            labels,
            weights,
            link,
            np.random.default_rng(check_random_state(self.random_state).randint(2**31)),
            radius=self.radius,
            floor=self.floor,
            fit_intercept=bool(self.fit_intercept),
            certify=self.solver == "branch_and_bound",
            splits=splits,
            tol=self.tol,
            max_iter=self.max_iter,
            n_jobs=self.n_jobs,
        )
        self.coefs_, self.intercepts_, self.weights_ = fit.coefs, fit.intercepts, fit.weights
        self.classes_, self.link_, self.floor_, self.alpha_ = classes, link, fit.floor, fit.alpha
        self.gain_, self.gain_error_ = fit.gain, fit.gain_error
        self.gaps_, self.certified_ = np.array(fit.gaps), bool(max(fit.gaps) <= CERTIFIED_GAP)
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        self._warn_if_unsolved(fit)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, which is at least `floor_` / n_classes."""
        check_is_fitted(self, "coefs_")
        X = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        members = zip(self.weights_, self.coefs_, self.intercepts_, strict=True)
        is_binary, mixed = len(self.classes_) == 2, np.zeros((X.shape[0], len(self.classes_)))
        for weight, coefficients, intercepts in members:
            scores = X @ coefficients.T + intercepts
            with np.errstate(over="ignore"):
                p = self.link_.probability(scores[:, 0] if is_binary else scores)
            mixed += weight * (np.column_stack([1 - p, p]) if is_binary else p)
        return (1 - self.floor_) * mixed + self.floor_ / len(self.classes_)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's probability."""
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores that the link maps to the mixed probabilities: (n,), or (n, n_classes)."""
        probabilities = self.predict_proba(X)
        return self.link_.score(probabilities[:, 1] if len(self.classes_) == 2 else probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def _check_size(self, X: Any, weights: np.ndarray, link: Link, n_classes: int) -> None:
        if weights.max() > _MAX_SIZE:
            raise InputError(f"sample_weight must be under {_MAX_SIZE}: rescale it.")
        if self.radius is not None and max(self.radius, X.max(), -X.min()) > _MAX_SIZE:
            raise InputError(f"With a radius, it and X must be under {_MAX_SIZE}: rescale them.")
        if self.solver != "branch_and_bound":
            return
        width = X.shape[1] + bool(self.fit_intercept)
        for is_missing, need in (
            (self.radius is None, "a radius"),
            (n_classes > 2, f"two classes, not {n_classes}"),
            (width > MAX_BOUND_WIDTH, f"at most {MAX_BOUND_WIDTH} coefficients, not {width}"),
            (link.inflection is None, "a link that declares its `inflection`"),
        ):
            if is_missing:
                raise InputError(f"Branch and bound needs {need}. Otherwise use solver='search'.")

    def _warn_if_unsolved(self, fit: StarFit) -> None:
        if self.solver == "branch_and_bound" and not self.certified_:
            problem = (
                f"is not certified: branch and bound ran out of boxes at a gap of "
                f"{max(fit.gaps):.3g}. Use a smaller radius, or fewer rows or columns"
            )
        elif not fit.converged:
            problem = f"did not reach tol={self.tol:g}. Raise max_iter or tol"
            problem += "" if self.radius is None else ", or bring the columns to one scale"
        else:
            return
        warn(f"{type(self).__name__} {problem}.", UnsolvedWarning)


def _read_link(argument: Any, n_classes: int) -> Link:
    """The link, once it is seen to fit the classes and to agree with itself."""
    link = _NAMED_LINKS.get(argument) if isinstance(argument, str) else argument
    if not isinstance(link, Link):
        raise InputError(
            f"link must be one of {', '.join(_NAMED_LINKS)}, or an instance of a subclass of "
            f"starhull.links.Link; got {argument!r}."
        )
    if n_classes > 2 and not link.multiclass:
        raise InputError(
            f"Only binary classification is supported by the link {type(link).__name__}, and y "
            f"holds {n_classes} classes: use link='logit'."
        )
    if link not in _NAMED_LINKS.values():
        _check_link(link, n_classes)
    return link


def _check_link(link: Link, n_classes: int) -> None:
    def require(holds: Any, what: str) -> None:
        if not holds:
            raise InputError(f"In the link {type(link).__name__}, {what}: correct that method.")

    scores, move = np.random.default_rng(0).uniform(-1, 1, (2, 8, n_classes))
    if n_classes == 2:
        scores, move = scores[:, 0], move[:, 0]
    p, derivative = link.probability(scores), link.derivative(scores)
    is_total = n_classes == 2 or np.allclose(np.sum(p, axis=-1), 1)
    require(
        np.shape(p) == scores.shape and np.all((p >= 0) & (p <= 1)) and is_total,
        "`probability` does not return probabilities in the shape of its scores",
    )
    rise = (link.probability(scores + 1e-6 * move) - link.probability(scores - 1e-6 * move)) / 2e-6
    require(
        np.shape(derivative) == scores.shape + scores.shape[1:]
        and np.allclose(
            derivative * move if n_classes == 2 else np.vecdot(derivative, move[:, None]),
            rise,
            atol=1e-5,
        ),
        "`derivative` is not the derivative of `probability`",
    )
    require(
        np.allclose(link.probability(link.score(p)), p, atol=1e-6),
        "`score` is not a right inverse of `probability`",
    )
