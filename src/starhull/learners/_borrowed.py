"""Learners that wrap an estimator, and so have one stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from starhull.convert import Request, convert
from starhull.estimators import StarGLMClassifier
from starhull.graph import Link, chain
from starhull.learners._codes import profile_columns, side_by_side
from starhull.learners._lesson import Learner, Lesson, Size, Stage, apply
from starhull.losses import Poisson

_MOST_FOREST_CELLS = 400_000
_MOST_LEAF_VALUES = 3_000_000
_MOST_GLM_CELLS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class ExtraTrees(Learner):
    """scikit-learn's, on numbers whose outliers are drawn in, and indicators of categories."""

    n_trees: int
    leaf_rows: int
    column_share: float

    def start_seconds(self, size: Size) -> float:
        cells = min(size.n_rows * max(20, size.n_columns), _MOST_FOREST_CELLS)
        return self.n_trees * (2e-3 + 3e-7 * cells * self.column_share * (1 + size.n_scores / 8))

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        lesson = lesson.at_most(max(1000, _MOST_FOREST_CELLS // max(20, lesson.X.shape[1])), rng)
        encode = side_by_side([p.place(0.7) for p in profile_columns(lesson, 200)])
        most_leaves = _MOST_LEAF_VALUES // (self.n_trees * max(10, lesson.n_classes))
        forest = (ExtraTreesClassifier if lesson.n_classes else ExtraTreesRegressor)(
            self.n_trees,
            max_features=self.column_share,
            min_samples_leaf=max(self.leaf_rows, len(lesson.y) // (2 * most_leaves)),
            random_state=int(rng.integers(2**31)),
        )
        features = apply(encode, lesson.X)
        forest.fit(features, lesson.y, lesson.weights)
        method = "predict_proba" if lesson.n_classes else "predict"
        trees = convert(forest, Request(method, features[:1], has_text=False))
        scores = Link("log") if lesson.loss == Poisson() else chain()
        link = chain() if lesson.n_classes else chain(scores, lesson.link)
        yield Stage.of(chain(encode, trees, link), watched)


@dataclass(frozen=True)
class StarGLM(Learner):
    """A mixture of two logistic models, which a few wrong labels cannot drag."""

    def start_seconds(self, size: Size) -> float:
        cells = min(size.n_rows, 20_000) * size.n_features * size.n_scores
        return 0.1 + 3e-6 * min(cells, _MOST_GLM_CELLS)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        lesson = lesson.at_most(20_000, rng)
        encode = side_by_side([profile.place(0.0) for profile in profile_columns(lesson, 100)])
        width = encode.output_width(lesson.X.shape[1])
        lesson = lesson.at_most(_MOST_GLM_CELLS // (width * lesson.n_scores), rng)
        features = apply(encode, lesson.X)
        model = StarGLMClassifier(random_state=int(rng.integers(2**31)))
        model.fit(features, lesson.y, lesson.weights)
        mixed = convert(model, Request("predict_proba", features[:1], has_text=False))
        yield Stage.of(chain(encode, mixed), watched)
