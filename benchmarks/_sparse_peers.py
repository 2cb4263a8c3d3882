"""Other libraries' L1 solvers, each through its own fastest way to follow a path.

A peer maps (family, X, y, alphas, tolerance) to a list of (coefficients, intercept). X is in
Fortran order or CSC. The logistic family has no intercept: celer fits none, and liblinear would
penalise it.
"""

import numpy as np
from celer import celer_path
from glum import GeneralizedLinearRegressor, TweedieDistribution
from scipy import sparse
from skglm import datafits, penalties, solvers
from skglm.utils.jit_compilation import compiled_clone
from sklearn.linear_model import LogisticRegression, lasso_path

MANY = 100_000


class SkglmTweedie(datafits.BaseDatafit):
    """skglm has no Tweedie loss, but takes a user's. This is for the power 1.5."""

    def __init__(self):
        pass

    def get_spec(self):
        pass

    def params_to_dict(self):
        return {}

    def initialize(self, X, y):
        pass

    def initialize_sparse(self, X_data, X_indptr, X_indices, y):
        pass

    def value(self, y, w, Xw):
        root = np.exp(Xw / 2)
        return 2 * np.mean(root + y / root)

    def raw_grad(self, y, Xw):
        root = np.exp(Xw / 2)
        return (root - y / root) / len(y)

    def raw_hessian(self, y, Xw):
        root = np.exp(Xw / 2)
        return (root + y / root) / (2 * len(y))


def _centred(path):
    """A lasso path without an intercept gets one as in the library's own estimator."""

    def solve(family, X, y, alphas, tol):
        means, extra = np.asarray(X.mean(axis=0)).ravel(), {}
        if sparse.issparse(X):
            extra = {"X_offset": means, "X_scale": np.ones(len(means))}
        else:
            X = X - means
        coefs = path(X, y - y.mean(), alphas=alphas, tol=tol, **extra)[1]
        return [(coef, y.mean() - means @ coef) for coef in coefs.T]

    return solve


def sklearn(precompute):
    return _centred(
        lambda X, y, **options: lasso_path(
            X, y, precompute=precompute, copy_X=False, max_iter=MANY, **options
        )
    )


def celer(family, X, y, alphas, tol):
    options = {"prune": True, "max_iter": 1000}
    if family == "lasso":
        solve = _centred(lambda X, y, **more: celer_path(X, y, "lasso", **options, **more))
        return solve(family, X, y, alphas, tol)
    path = celer_path(
        X, 2 * y - 1, "logreg", alphas=alphas * len(y), tol=tol, use_PN=True, **options
    )
    return [(coef, 0.0) for coef in path[1].T]


def liblinear(family, X, y, alphas, tol):
    model = LogisticRegression(l1_ratio=1, solver="liblinear", tol=tol, fit_intercept=False)
    model.set_params(max_iter=MANY, random_state=0)
    return [(model.set_params(C=1 / (len(y) * a)).fit(X, y).coef_[0], 0.0) for a in alphas]


def glum(family, X, y, alphas, tol):
    kind = {"lasso": "normal", "logistic": "binomial", "tweedie": TweedieDistribution(1.5)}[family]
    model = GeneralizedLinearRegressor(
        family=kind,
        alpha=list(alphas),
        alpha_search=True,
        l1_ratio=1,
        gradient_tol=tol,
        fit_intercept=family != "logistic",
    ).fit(X, y)
    return list(zip(model.coef_path_, model.intercept_path_ + 0 * alphas, strict=True))


def skglm(kind):
    def solve(family, X, y, alphas, tol):
        has_intercept, d = family != "logistic", X.shape[1]
        loss = {"lasso": datafits.Quadratic, "logistic": datafits.Logistic}.get(
            family, SkglmTweedie
        )
        solver = kind(tol=tol, max_iter=1000, fit_intercept=has_intercept)
        datafit, penalty = compiled_clone(loss()), compiled_clone(penalties.L1(1.0))
        y = y if has_intercept else 2 * y - 1
        w, scores, fits = np.zeros(d + has_intercept), np.zeros(len(y)), []
        for alpha in alphas:
            penalty.alpha = alpha
            w = solver._solve(X, y, datafit, penalty, w, scores)[0]  # It updates the scores too.
            fits.append((w[:d].copy(), w[d:].sum()))
        return fits

    return solve


PEERS = {
    "lasso": {
        "scikit-learn, Gram": sklearn(precompute=True),
        "skglm": skglm(solvers.AndersonCD),
        "celer": celer,
        "scikit-learn": sklearn(precompute=False),
        "glum": glum,
    },
    "logistic": {
        "skglm": skglm(solvers.ProxNewton),
        "celer": celer,
        "liblinear": liblinear,
        "glum": glum,
        "skglm, coordinates": skglm(solvers.AndersonCD),
    },
    "tweedie": {"skglm": skglm(solvers.ProxNewton), "glum": glum},
}
