"""Describing a fitted linear estimator to `inference`, which computes its standard errors."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from starhull._runtime import InputError
from starhull.estimators._penalties import read_factors, read_signs
from starhull.losses import Squared
from starhull.solvers import FittedTerms

if TYPE_CHECKING:
    from starhull.estimators._linear_model import LinearModel, TrainingData


def fitted_terms(model: "LinearModel", data: "TrainingData") -> FittedTerms:
    """Raises unless `data` gives the model's objective, as only its training rows would."""
    coefs, intercepts = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    n_features, factors, signs = model.n_features_in_, read_factors(model), read_signs(model)
    strengths = model.alpha_ * (np.ones(n_features) if factors is None else factors)
    l1, l2 = strengths * model.l1_ratio, strengths * (1 - model.l1_ratio)
    loss_scale = 0.5 if type(data.loss) is Squared else 1.0
    objective = loss_scale * _mean_loss(data, coefs, intercepts) if _fits(data, coefs) else np.nan
    objective += np.sum(l1 * np.abs(coefs) + l2 * coefs**2 / 2)
    if not np.isclose(objective, model.objective_, 1e-5, 1e-9 * data.y.var()):
        raise InputError(
            "These are not the rows and settings that the model was fitted with, or they have "
            "changed since. Pass the X, y, weights and offset that fit was given, or fit again."
        )
    is_held = signs is not None and ((signs != 0) & (coefs == 0)).any()
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(n_features)])
    return FittedTerms(
        X=data.X.tocsr() if sparse.issparse(data.X) else data.X,
        y=data.y,
        weights=data.weights,
        offset=data.offset,
        loss=data.loss,
        coefs=coefs,
        intercepts=intercepts if model.fit_intercept else None,
        is_penalised=bool(strengths.any() or is_held) or model.radius is not None,
        names=list(names),
        classes=[] if data.classes is None or len(coefs) == 1 else list(map(str, data.classes)),
    )


def _fits(data: "TrainingData", coefs: np.ndarray) -> bool:
    n_classes = 0 if data.classes is None else len(data.classes)
    return coefs.shape == (n_classes if n_classes > 2 else 1, data.X.shape[1])


def _mean_loss(data: "TrainingData", coefs: np.ndarray, intercepts: np.ndarray) -> float:
    scores = data.X @ coefs.T + intercepts
    if data.offset is not None:
        scores += data.offset[:, None]
    each = zip([scores] if data.loss.multiclass else scores.T, data.targets, strict=True)
    losses = sum(data.loss.value(own, y * 1) for own, y in each)
    return float(np.average(losses, weights=data.weights))
