"""The functions of `starhull.plots`, which says what a `source` can be."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from starhull.report._axes import find_fonts
from starhull.report._column_plots import draw_importance
from starhull.report._cost_plot import draw_costs
from starhull.report._error_plots import draw_calibration, draw_residuals, draw_segment
from starhull.report._report_data import read_report_data


def segment(
    source: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the loss of every blend from the winner to its partner, and mark the one that ships.

    With more than two members, the segment runs from the best member to the blend of the others.

    Parameters
    ----------
    source : table model, evaluation, star estimator or Mixture
    X, y, sample_weight : optional
        Rows to score: a table for a table model, `X` and `y` for an estimator, and the candidates'
        predictions and `y` for a Mixture.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from starhull import star
    >>> held_out, y = {"low": [0.0, 1.0], "high": [4.0, 5.0]}, [1.0, 2.0]
    >>> mix = star(held_out, y, loss="squared_error")
    >>> segment(mix, held_out, y, ax=Figure().add_subplot()).get_xlabel()
    'Weight on high'
    """
    return _draw(ax, draw_segment, read_report_data(source, X, y, sample_weight))


def costs(source: Any, *, ax: Axes | None = None) -> Axes:
    """Plot held-out loss against prediction cost, for each candidate and for the mixture.

    A line joins the best mixtures of at most 1, 2, 3, 5 and any number of members. It needs the
    held-out predictions, so a loaded model and an evaluation have none.

    Parameters
    ----------
    source : table model, evaluation, or star estimator with `keep_predictions=True`
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.linear_model import Ridge
    >>> from starhull import StarRegressor
    >>> model = StarRegressor([("ridge", Ridge())], keep_predictions=True)
    >>> model = model.fit([[x] for x in range(20)], range(20))
    >>> costs(model, ax=Figure().add_subplot()).get_xlabel()
    'Microseconds to predict a row'
    """
    return _draw(ax, draw_costs, read_report_data(source))


def calibration(
    source: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot how often a class came true against its predicted probability, in up to ten bins.

    For two classes that is the second class; for more, each row's likeliest. Bars are 95% Wilson
    intervals, which take rows as independent. The arguments are those of `segment`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from starhull import star
    >>> held_out, y = {"model": [0.2, 0.4, 0.7, 0.9]}, ["no", "no", "yes", "yes"]
    >>> calibration(star(held_out, y), held_out, y, ax=Figure().add_subplot()).get_xlabel()
    'Predicted chance of target = yes'
    """
    return _draw(ax, draw_calibration, read_report_data(source, X, y, sample_weight))


def residuals(
    source: Any, X: Any = None, y: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Plot the errors of a regression against its predictions, with their mean in up to ten bins.

    At most 800 rows are drawn; the means are of all. The arguments are those of `segment`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from starhull import star
    >>> held_out, y = {"model": [1.0, 2.0, 4.0]}, [1.0, 2.0, 3.0]
    >>> mix = star(held_out, y, loss="squared_error")
    >>> residuals(mix, held_out, y, ax=Figure().add_subplot()).get_ylabel()
    'Actual minus predicted'
    """
    return _draw(ax, draw_residuals, read_report_data(source, X, y, sample_weight))


def importance(source: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot how much the loss rises when each column of the table is shuffled, for the top twelve.

    It takes at most about five seconds: a slow model gets fewer rows, and a wide table is searched
    in blocks. Without fresh rows it uses rows of the fit, and the axis says so.

    Parameters
    ----------
    source : table model or evaluation
    X : path or data frame, optional
        A table of fresh rows.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from matplotlib.figure import Figure
    >>> from sklearn.linear_model import Ridge
    >>> table = pd.DataFrame({"x": range(60), "y": [x / 4 + x % 5 for x in range(60)]})
    >>> model = starhull.fit_table(table[:40], target="y", estimators=[("ridge", Ridge())])
    >>> importance(model, table[40:], ax=Figure().add_subplot()).get_xlabel()
    'Rise in squared error when shuffled'
    """
    data = read_report_data(source, X)
    measured = data.importance()
    ax = _draw(ax, draw_importance, data, measured)
    if data.diagnostics.test is None:
        ax.xaxis.label.set_text(f"{ax.get_xlabel()}, on fitted rows")
    if measured.ran_out:
        ax.set_title("Time ran out, so columns may be missing", size="small")
    return ax


def _draw(ax: Axes | None, draw: Callable[..., str], *arguments: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    draw(ax, *arguments)
    find_fonts([*ax.texts, ax.xaxis.label, ax.yaxis.label])
    return ax
