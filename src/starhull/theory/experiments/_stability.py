"""Penalised logistic regression on few rows: stability, the gap, and the bounds on both."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from scipy.special import expit
from scipy.stats import uniform_direction

from starhull.estimators import LinearClassifier
from starhull.theory._stability import measure_stability, stability_bound
from starhull.theory.experiments._outcome import Outcome

_N_ROWS = 40
_STANDARD_ERRORS = 4


def run(penalties: Sequence[float] = (0.001, 0.003, 0.01, 0.03, 0.1), runs: int = 150) -> Outcome:
    rng = np.random.default_rng(0)
    X = uniform_direction(dim=20).rvs(20_000, random_state=rng)
    y = rng.random(len(X)) < expit(6 * X[:, 0])
    estimators = [LinearClassifier(alpha=2 * lam, fit_intercept=False) for lam in penalties]
    results = [
        measure_stability(estimator, X, y, "log_loss", n_rows=_N_ROWS, n_trials=runs)
        for estimator in estimators
    ]
    rises, rise_errors, gaps, gap_errors, training = np.transpose(
        [astuple(each) for each in results]
    )
    bounds = {
        "Lipschitz": [stability_bound(lam, _N_ROWS, lipschitz=1) for lam in penalties],
        "smooth": [
            stability_bound(lam, _N_ROWS, smoothness=1 / 4, training_risk=risk)
            for lam, risk in zip(penalties, training, strict=True)
        ],
    }
    outcome, z_score = Outcome(), (abs(rises - gaps) / np.hypot(rise_errors, gap_errors)).max()
    claim = "Replace-one stability equals the generalisation gap, at every penalty"
    outcome.check(claim, "largest difference, in standard errors", z_score, high=_STANDARD_ERRORS)
    for kind, bound in bounds.items():
        claim = f"The gap is within the bound for a {kind} loss"
        outcome.check(claim, "largest gap / bound", (gaps / bound).max(), high=1)
    claim = "A larger penalty narrows the gap"
    outcome.check(claim, "largest change in the gap", np.diff(gaps).max(), high=0)
    claim = "A larger penalty fits the sample less well"
    outcome.check(claim, "smallest change in training risk", np.diff(training).min(), low=0)

    axes, gap = ("Penalty lambda", "Log loss", penalties), {"generalisation gap": gaps}
    theory = {f"{kind} bound": bound for kind, bound in bounds.items()}
    outcome.plot("Stability is the gap", *axes, {"replace-one stability": rises, **gap}, theory)
    curves = {"training risk": training, **gap, "their sum, the true risk": training + gaps}
    outcome.plot("Fitting against stability", *axes, curves, y_scale="linear")
    return outcome
