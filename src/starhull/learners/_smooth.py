"""Linear models of a table's columns, of their splines, and of a kernel. Penalties are stages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from starhull.estimators import LinearClassifier, LinearRegressor
from starhull.graph import Affine, Laplacian, Mix, Part, RadialBasis, Rescale, chain
from starhull.learners._codes import (
    Code,
    Profile,
    profile_columns,
    side_by_side,
    standard_targets,
    weighted_sum,
)
from starhull.learners._evidence import learn_metric, term_variances
from starhull.learners._lesson import Learner, Lesson, Size, Stage, apply
from starhull.losses import Squared

_MOST_CELLS = 25_000_000  # Of a matrix of features. Longer tables are sampled.
_MOST_ROWS = 100_000
_ROWS_FOR_TUNING = 20_000
_MOST_COLUMNS = 200
_TOLERANCE = 1e-4

Scorer = Callable[[np.ndarray, np.ndarray], Part]  # From weights and a bias to a model's scores.


@dataclass(frozen=True, kw_only=True)
class Linear(Learner):
    """Ridge or logistic regression of standardised numbers and indicators of categories."""

    patience: ClassVar[int] = 2

    def start_seconds(self, size: Size) -> float:
        return 0.02 + _solving_seconds(size, size.n_features)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        lesson = lesson.at_most(min(_MOST_ROWS, _MOST_CELLS // lesson.X.shape[1]), rng)
        codes = [profile.plain() for profile in profile_columns(lesson, lesson.X.shape[1])]
        lesson = lesson.at_most(_MOST_CELLS // _width(codes), rng)
        features = partial(apply, side_by_side(codes))
        strengths = 3000 * 0.3 ** np.arange(17)
        yield from _path(lesson, features, watched, partial(weighted_sum, codes), strengths)


@dataclass(frozen=True, kw_only=True)
class Additive(Learner):
    """A sum of one spline a column, each as smooth as its own evidence asks."""

    patience: ClassVar[int] = 1
    log_link: bool = False

    def start_seconds(self, size: Size) -> float:
        width = _spline_width(size)
        return 0.04 + 1e-6 * width**2 + _solving_seconds(size, width)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        lesson, codes = _tuned_splines(lesson, rng)
        features = partial(apply, side_by_side(codes))
        strengths = 4 * 0.4 ** np.arange(9)
        yield from _path(lesson, features, watched, partial(weighted_sum, codes), strengths)


def additive_scores(lesson: Lesson, rng: np.random.Generator) -> Part:
    """The scores of `Additive` at the penalty that the evidence gives."""
    lesson, codes = _tuned_splines(lesson, rng)
    return weighted_sum(codes, *next(_fits(lesson, apply(side_by_side(codes), lesson.X), [1.0])))


@dataclass(frozen=True, kw_only=True)
class Kernel(Learner):
    """Splines plus a kernel, which has learnt how much each column counts in a distance.

    The kernel is like Laplace's, or is the Gaussian if `is_smooth`. It is spanned by `n_landmarks`
    rows (the Nyström method). If not `on_splines`, the additive part is linear.
    """

    patience: ClassVar[int] = 1
    n_landmarks: int
    n_steps: int = 60
    batch_size: int = 256
    rank_share: float = 0.5
    is_smooth: bool = False
    on_splines: bool = True
    log_link: bool = False

    def start_seconds(self, size: Size) -> float:
        splines, landmarks = _spline_width(size), min(self.n_landmarks, size.n_rows)
        tuning = 1e-6 * splines**2 + 9e-8 * self.n_steps * min(self.batch_size, size.n_rows) ** 2
        return 0.1 + tuning + (1 + landmarks / 600) * _solving_seconds(size, landmarks + splines)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        lesson = lesson.at_most(_MOST_CELLS // (self.n_landmarks + 300), rng)
        sample = lesson.at_most(_ROWS_FOR_TUNING, rng)
        profiles = profile_columns(sample, _MOST_COLUMNS)
        if self.on_splines:
            additive, _ = _splines(sample, profiles)
        else:
            additive = _scaled([profile.plain() for profile in profiles], len(profiles) ** -0.5)
        place_codes = [profile.place(self.rank_share) for profile in profiles]
        places = apply(side_by_side(place_codes), sample.X)
        n_rows = len(places)
        metric = learn_metric(
            places,
            np.repeat(np.arange(len(profiles)), [code.width for code in place_codes]),
            _centred(apply(side_by_side(additive), sample.X)),
            standard_targets(sample),
            _gaussian if self.is_smooth else _laplacian,
            [rng.permutation(n_rows)[: self.batch_size] for _ in range(self.n_steps)],
        )

        landmarks = places[rng.permutation(n_rows)[: self.n_landmarks]] * metric.scales
        landmarks = np.unique(landmarks, axis=0)
        basis = RadialBasis(landmarks, 1.0) if self.is_smooth else Laplacian(landmarks)
        stretch = Rescale(metric.scales, np.zeros(len(metric.scales)))
        similarities = chain(side_by_side(place_codes), stretch, basis)
        root = cholesky(basis(landmarks) + 1e-7 * np.eye(len(landmarks)), lower=True)
        root *= np.sqrt(metric.noise / metric.kernel)
        additive = _scaled(additive, np.sqrt(metric.additive / metric.noise))

        def features(X: np.ndarray) -> np.ndarray:
            whitened = solve_triangular(
                root, apply(similarities, X).T, lower=True, overwrite_b=True
            )
            return np.hstack([whitened.T, apply(side_by_side(additive), X)])

        def scorer(weights: np.ndarray, bias: np.ndarray) -> Part:
            duals = solve_triangular(root, weights[: len(root)], lower=True, trans="T")
            own = chain(similarities, Affine(duals, 0 * bias))
            return Mix((own, weighted_sum(additive, weights[len(root) :], bias)), np.ones(2))

        yield from _path(lesson, features, watched, scorer, 5 * 0.45 ** np.arange(11))


def _gaussian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.exp(-squares)
    return values, -values


def _laplacian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances = np.sqrt(squares + Laplacian.ROUNDING)
    root = 4 / (4 + distances)
    values = np.square(np.square(root))
    return values, values * root / (-2 * distances)


def _tuned_splines(lesson: Lesson, rng: np.random.Generator) -> tuple[Lesson, list[Code]]:
    """As many rows as fit in memory, and splines whose best penalty is about one row's worth."""
    sample = lesson.at_most(_ROWS_FOR_TUNING, rng)
    codes, noise = _splines(sample, profile_columns(sample, _MOST_COLUMNS))
    return lesson.at_most(min(_MOST_ROWS, _MOST_CELLS // _width(codes)), rng), _scaled(
        codes, noise**-0.5
    )


def _splines(lesson: Lesson, profiles: list[Profile]) -> tuple[list[Code], float]:
    """Features whose coefficients have a prior variance of 1, and the variance of the noise."""
    room = 500 // max(1, sum(len(profile.ranks) > 6 for profile in profiles))
    sizes = min(4, max(1, room - 1)), min(12, max(0, room - 5))
    codes, kinds = zip(*(profile.terms(*sizes) for profile in profiles), strict=True)
    labels = np.concatenate([4 * column + own for column, own in enumerate(kinds)])
    distinct, terms = np.unique(labels, return_inverse=True)
    features = _centred(apply(side_by_side(codes), lesson.X))
    variances, noise = term_variances(features, standard_targets(lesson), terms, distinct % 4)
    scales = np.split(np.sqrt(variances[terms]), np.cumsum([code.width for code in codes])[:-1])
    return [code.times(np.diag(own)) for code, own in zip(codes, scales, strict=True)], noise


def _path(
    lesson: Lesson,
    features: Callable[[np.ndarray], np.ndarray],
    watched: np.ndarray,
    scorer: Scorer,
    strengths: np.ndarray,
) -> Iterator[Stage]:
    def build(weights: np.ndarray, bias: np.ndarray) -> Part:
        return chain(scorer(weights, bias), lesson.link)

    training = features(lesson.X)
    kept = features(watched) if len(watched) * training.shape[1] <= _MOST_CELLS else None
    for weights, bias in _fits(lesson, training, strengths.tolist()):
        if kept is None:
            yield Stage.of(build(weights, bias), watched)
        else:
            yield Stage(lesson.link(kept @ weights + bias), partial(build, weights, bias))


def _fits(
    lesson: Lesson, features: np.ndarray, strengths: list[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The weights and the bias at each penalty, which is given in rows."""
    options: dict[str, Any] = {"tol": _TOLERANCE, "warm_start": True, "n_jobs": 1}
    if lesson.n_classes:
        model = LinearClassifier(**options)
    else:
        model = LinearRegressor(
            "squared_error" if lesson.loss == Squared() else lesson.loss, **options
        )
    for strength in strengths:
        model.set_params(alpha=strength * lesson.curvature() / len(features))
        model.fit(features, lesson.y, lesson.weights)
        yield np.atleast_2d(model.coef_).T.copy(), np.atleast_1d(model.intercept_).copy()


def _spline_width(size: Size) -> int:
    return min(12 * size.n_columns, 500) + min(size.n_features - size.n_columns, 500)


def _solving_seconds(size: Size, width: int) -> float:
    cells = min(min(size.n_rows, _MOST_ROWS) * width, _MOST_CELLS)
    return 1e-7 * cells * (1 + size.n_scores / 4)


def _width(codes: list[Code]) -> int:
    return sum(code.width for code in codes)


def _scaled(codes: list[Code], factor: float) -> list[Code]:
    return [code.times(factor * np.eye(code.width)) for code in codes]


def _centred(features: np.ndarray) -> np.ndarray:
    features -= features.mean(axis=0)
    return features
