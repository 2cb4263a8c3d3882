"""The default candidates: few, and from families that make different mistakes."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

from starhull.estimators import (
    LinearClassifier,
    LinearRegressor,
    NeuralClassifier,
    NeuralRegressor,
    StarGLMClassifier,
)

# The categories of a column beyond its most frequent ones share an encoding with missing values.
_MAX_CATEGORIES = 50
# Holds a forest to about 400,000 nodes however long the table is.
_MAX_LEAVES = 2000


def default_portfolio(
    X: np.ndarray, is_categorical: list[bool], *, classify: bool, loss: str, n_train: int, seed: int
) -> list[tuple[str, Any]]:
    """Named pipelines over numbers, category codes and NaN.

    `X` gives only the frequent categories. `n_train` is the fewest rows that any fit will see.
    """
    numeric = [index for index, flag in enumerate(is_categorical) if not flag]
    categorical = [index for index, flag in enumerate(is_categorical) if flag]
    categories = [_frequent_codes(X[:, index]) for index in categorical]
    smooth_loss = "poisson" if loss == "poisson" else "squared_error"

    def columns(*numeric_steps: Any) -> ColumnTransformer:
        fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(categories=categories, handle_unknown="ignore", sparse_output=False)
        parts = [
            ("numbers", make_pipeline(fill, *numeric_steps), numeric),
            ("categories", one_hot, categorical),
        ]
        return ColumnTransformer([part for part in parts if part[2]], sparse_threshold=0)

    def ranks() -> QuantileTransformer:
        # Ranks lie in [0, 1], so no outlier can stretch a knot or a distance.
        return QuantileTransformer(n_quantiles=min(100, n_train), random_state=seed)

    def boosting(leaves: int, rounds: int) -> Any:
        settings: dict[str, Any] = {
            "learning_rate": 0.05,
            "max_iter": rounds,
            "max_leaf_nodes": leaves,
            "min_samples_leaf": max(1, min(20, n_train // 10)),
            "l2_regularization": 1.0,
            "max_features": 0.5,
            # Its inner split fails on a class with one row.
            "early_stopping": False,
            "random_state": seed,
        }
        if classify:
            return make_pipeline(columns(), HistGradientBoostingClassifier(**settings))
        own_loss = loss if loss in ("absolute_error", "poisson") else "squared_error"
        return make_pipeline(columns(), HistGradientBoostingRegressor(loss=own_loss, **settings))

    def extra_trees(leaf_rows: int) -> Any:
        forest = (ExtraTreesClassifier if classify else ExtraTreesRegressor)(
            max_features=0.5,
            min_samples_leaf=leaf_rows,
            max_leaf_nodes=_MAX_LEAVES,
            random_state=seed,
        )
        if loss == "poisson":
            forest.set_params(criterion="poisson")
        # The trees work in float32, which cannot tell raw timestamps apart.
        return make_pipeline(columns(StandardScaler()), forest)

    def linear(*features: Any) -> Any:
        # Each fit picks its own penalty, by leaving out rows of its training fold.
        model = LinearClassifier(tol=1e-6) if classify else LinearRegressor(smooth_loss, tol=1e-6)
        return make_pipeline(*features, model)

    def spline(knots: int) -> Any:
        return linear(columns(ranks(), SplineTransformer(n_knots=knots, degree=2)))

    def kernel(sharpness: float) -> Any:
        landmarks = Nystroem(
            gamma=sharpness / X.shape[1], n_components=min(300, n_train), random_state=seed
        )
        return linear(columns(ranks(), StandardScaler()), landmarks)

    def clipped() -> ColumnTransformer:
        # Clipping to the range seen in training stops a far outlier from being extrapolated.
        return columns(MinMaxScaler(clip=True), StandardScaler())

    network = NeuralClassifier() if classify else NeuralRegressor(loss=smooth_loss)
    star_glm = ("star_glm", make_pipeline(clipped(), StarGLMClassifier(random_state=seed)))
    return [
        ("linear", linear(clipped())),
        *([star_glm] if classify else []),
        ("spline", spline(knots=6)),
        ("spline_smooth", spline(knots=3)),
        ("kernel", kernel(sharpness=0.5)),
        ("kernel_smooth", kernel(sharpness=0.1)),
        ("network", make_pipeline(clipped(), network.set_params(random_state=seed))),
        ("boosting_shallow", boosting(leaves=5, rounds=200)),
        ("boosting_deep", boosting(leaves=24, rounds=200)),
        ("extra_trees", extra_trees(leaf_rows=1)),
        ("extra_trees_smooth", extra_trees(leaf_rows=5)),
    ]


def _frequent_codes(column: np.ndarray) -> np.ndarray:
    counts = np.bincount(column[~np.isnan(column)].astype(np.intp), minlength=1)
    return np.sort(np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]).astype(np.float64)
