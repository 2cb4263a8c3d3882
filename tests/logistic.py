"""scikit-learn 1.10 renamed the penalty of LogisticRegression, and warns of the old name."""

from sklearn.linear_model import LogisticRegression

_HAS_ALPHA = "alpha" in LogisticRegression().get_params()


def logistic_regression(C, **options):
    penalty = {"alpha": 1 / C} if _HAS_ALPHA else {"C": C}
    return LogisticRegression(**penalty, **options)
