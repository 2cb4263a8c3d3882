"""scikit-learn 1.10 renamed or dropped arguments of the logistic models, and warns of them."""

from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

_HAS_ALPHA = "alpha" in LogisticRegression().get_params()


def logistic_regression(C, **options):
    penalty = {"alpha": 1 / C} if _HAS_ALPHA else {"C": C}
    return LogisticRegression(**penalty, **options)


def logistic_regression_cv(**options):
    return LogisticRegressionCV(**options, **{} if _HAS_ALPHA else {"use_legacy_attributes": False})
