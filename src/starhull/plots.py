"""The report's plots, as functions that return matplotlib axes.

Each takes a `source`, and draws on `ax` or else on a new pyplot figure.

- A model that `fit_table` has just returned is plotted from the rows of its fit.
- Any table model with a table as `X`, or the evaluation that it returns, from those fresh rows.
- A star estimator with `X` and `y` from those rows; alone, if it has `keep_predictions=True`, from
  its held-out predictions.
- A `Mixture`, with the candidates' predictions as `X` and with `y`, from those.
"""

from starhull.report import calibration, costs, importance, residuals, segment

__all__ = ["calibration", "costs", "importance", "residuals", "segment"]
