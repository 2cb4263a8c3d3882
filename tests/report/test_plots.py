import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from starhull import InputError, StarClassifier, StarRegressor, plots, star
from starhull.report import _cost_plot
from tests.logistic import logistic_regression

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
Y = X[:, 0] + np.sign(X[:, 1]) + RANDOM.normal(size=200) / 2
WEIGHTS = RANDOM.integers(0, 4, 200)
NOISY = {f"m{index}": Y + RANDOM.normal(size=200) for index in range(5)}


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def regressor():
    candidates = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]
    costs = {"ridge": 1, "tree": 20}
    return StarRegressor(candidates, costs=costs, keep_predictions=True).fit(X, Y)


def drawn(ax, label):
    [line] = [line for line in ax.lines if line.get_label().startswith(label)]
    return line.get_xydata()


@pytest.mark.parametrize("size", [2, 5])
def test_a_segment_runs_from_the_winner_through_the_mixture(ax, size):
    mix = star(NOISY, Y, "squared_error", WEIGHTS, size)
    assert plots.segment(mix, NOISY, Y, sample_weight=WEIGHTS, ax=ax) is ax
    curve, [shipped] = ax.lines[0].get_xydata(), drawn(ax, "Shipped")
    assert curve[0] == pytest.approx(
        [0, mean_squared_error(Y, NOISY[mix.best], sample_weight=WEIGHTS)]
    )
    assert shipped == pytest.approx([1 - mix.weights[mix.members.index(mix.best)], mix.risk])
    assert curve[:, 1].min() == pytest.approx(mix.risk)


def test_a_classifier_is_plotted_from_new_rows_and_its_own_labels(ax):
    labels = np.where(Y > 0, "up", "down")
    tree = DecisionTreeClassifier(min_samples_leaf=15, random_state=0)
    model = StarClassifier([("line", logistic_regression(C=0.05)), ("tree", tree)]).fit(X, labels)
    plots.segment(model, X, labels, ax=ax)
    expected = log_loss(labels, model.predict_proba(X))
    assert drawn(ax, "Shipped")[0, 1] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(InputError, match="keep_predictions=True"):
        plots.calibration(model, ax=ax)
    with pytest.raises(InputError, match="'flat', which is not in classes"):
        plots.calibration(model, X, ["flat"] * 200, ax=ax)


def test_costs_show_each_candidate_and_the_frontier(ax, regressor):
    plots.costs(regressor, ax=ax)
    expected = np.array([(point.cost, point.risk) for point in regressor.frontier()])
    assert drawn(ax, "Best of") == pytest.approx(expected)
    assert drawn(ax, "Candidates").T.tolist() == [[1, 20], regressor.mixture_.risks.tolist()]
    assert [text.get_text() for text in ax.texts] == [
        "1",
        "2, 3, 5, any",
        *regressor.mixture_.members,
    ]


def test_a_frontier_chosen_on_a_sample_is_scored_on_every_row(ax, regressor, monkeypatch):
    monkeypatch.setattr(_cost_plot, "_MAX_FRONTIER_CELLS", 0)
    monkeypatch.setattr(_cost_plot, "_MIN_FRONTIER_ROWS", 50)
    losses = drawn(plots.costs(regressor, ax=ax), "Best of")[:, 1]
    assert losses[0] in [pytest.approx(risk) for risk in regressor.mixture_.risks]
    assert regressor.mixture_.risk < losses[1] < 1.2 * regressor.mixture_.risk


def test_calibration_gives_weighted_frequencies(ax):
    p, y = {"m": [0.2] * 60 + [0.9] * 60}, [0, 1] * 30 + [1, 1, 0] * 20
    plots.calibration(star(p, y), p, y, sample_weight=[3, 1] * 30 + [1] * 60, ax=ax)
    assert drawn(ax, "The model") == pytest.approx(np.array([[0.2, 0.25], [0.9, 2 / 3]]))
    # Wilson's limits for 40 of 60.
    assert ax.collections[0].get_segments()[1][:, 1] == pytest.approx([0.5406, 0.7727], abs=1e-4)


def test_calibration_of_many_classes_is_of_the_likeliest(ax):
    p, y = {"m": np.tile([0.1, 0.6, 0.3], (40, 1))}, [*"abbb" * 9, *"cccb"]
    plots.calibration(star(p, y), p, y, ax=ax)
    assert drawn(ax, "The model") == pytest.approx(np.array([[0.6, 28 / 40]]))


def test_residuals_are_actual_minus_predicted(ax):
    y = np.arange(5000.0)
    low = {"m": y - 2}
    plots.residuals(star(low, y, "squared_error"), low, y, ax=ax)
    assert set(drawn(ax, "800 of 5,000 rows")[:, 1]) == {2}
    assert drawn(ax, "Mean")[:, 1] == pytest.approx([2] * 10)


@pytest.mark.parametrize(
    ("low", "high", "tick"),
    [(1900, 2020, "1950"), (0, 500_000, "200k"), (0, 3e9, "2B"), (202001, 202012, "202005")],
)
def test_ticks_are_shortened_only_where_they_are_large_and_round(ax, low, high, tick):
    y = np.linspace(low, high, 50)
    plots.residuals(star({"m": y}, y, "squared_error"), {"m": y}, y, ax=ax)
    assert tick in [label.get_text() for label in ax.get_xticklabels()]


def test_names_are_drawn_as_text_with_no_warning(ax):
    names = {r"$\oops{$": NOISY["m0"], "価格 कीमत \U0010fffd": NOISY["m1"]}
    plots.segment(star(names, Y, "squared_error"), names, Y, ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    texts = " ".join(text.get_text() for text in ax.texts)
    assert r"$\oops{$" in texts
    assert r"\U0010fffd" in texts


def test_a_plot_without_axes_makes_its_own(regressor):
    from matplotlib import pyplot

    figure = plots.residuals(regressor).figure
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_what_cannot_be_plotted_says_why(ax, regressor):
    one = star(NOISY, Y, "squared_error", max_models=1)
    for message, plot, *arguments in [
        ("only one member", plots.segment, one, NOISY, Y),
        ("both the predictions and y", plots.segment, one),
        ("same length", plots.residuals, one, NOISY, Y[1:]),
        ("plot the residuals", plots.calibration, regressor),
        ("permutation_importance", plots.importance, regressor),
        ("not Ridge", plots.costs, Ridge()),
    ]:
        with pytest.raises(InputError, match=message):
            plot(*arguments, ax=ax)
