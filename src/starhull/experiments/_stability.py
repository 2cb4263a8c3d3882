"""Penalised logistic regression on few rows: stability, the gap, and the bounds on both."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from starhull.estimators import LinearClassifier
from starhull.experiments._outcome import Check, Curve, Outcome, Panel
from starhull.experiments._sphere import unit_rows
from starhull.theory import measure_stability, stability_bound

_N_ROWS = 40
_STANDARD_ERRORS = 4


def run(penalties: Sequence[float] = (0.001, 0.003, 0.01, 0.03, 0.1), runs: int = 150) -> Outcome:
    rng = np.random.default_rng(0)
    X = unit_rows(20_000, 20, rng)
    y = rng.random(len(X)) < expit(6 * X[:, 0])
    learners = [LinearClassifier(alpha=2 * lam, fit_intercept=False) for lam in penalties]
    found = [
        measure_stability(learner, X, y, "log_loss", n_rows=_N_ROWS, n_trials=runs)
        for learner in learners
    ]
    rises = np.array([each.replace_one for each in found])
    gaps = np.array([each.gap for each in found])
    errors = np.hypot(
        [each.replace_one_error for each in found], [each.gap_error for each in found]
    )
    training = np.array([each.training_risk for each in found])
    bounds = {
        "Lipschitz": [stability_bound(lam, _N_ROWS, lipschitz=1) for lam in penalties],
        "smooth": [
            stability_bound(lam, _N_ROWS, smoothness=1 / 4, training_risk=risk)
            for lam, risk in zip(penalties, training, strict=True)
        ],
    }
    checks = [
        Check(
            "Replace-one stability equals the generalisation gap, at every penalty",
            "largest difference, in standard errors",
            (abs(rises - gaps) / errors).max(),
            high=_STANDARD_ERRORS,
        ),
        *(
            Check(
                f"The gap is within the bound for a {kind} loss",
                "largest gap / bound",
                (gaps / bound).max(),
                high=1,
            )
            for kind, bound in bounds.items()
        ),
        Check(
            "A larger penalty narrows the gap",
            "largest change in the gap",
            np.diff(gaps).max(),
            high=0,
        ),
        Check(
            "A larger penalty fits the sample less well",
            "smallest change in training risk",
            np.diff(training).min(),
            low=0,
        ),
    ]
    stability = Panel(
        title="Stability is the gap",
        x=penalties,
        curves=[
            Curve("replace-one stability", rises),
            Curve("generalisation gap", gaps),
            *(Curve(f"{kind} bound", bound, is_theory=True) for kind, bound in bounds.items()),
        ],
        x_label="Penalty lambda",
        y_label="Log loss",
    )
    tradeoff = Panel(
        title="Fitting against stability",
        x=penalties,
        curves=[
            Curve("training risk", training),
            Curve("generalisation gap", gaps),
            Curve("their sum, the true risk", training + gaps),
        ],
        x_label="Penalty lambda",
        y_label="Log loss",
        y_scale="linear",
    )
    return Outcome(checks, [stability, tradeoff])
