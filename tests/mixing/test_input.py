import gc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, log_loss

from starhull import InputError, StarhullWarning, certify, losses, star
from starhull.losses import PoissonDeviance
from tests.mixing.twins import make_problem

P, Y = make_problem(losses.Log(), 1, seed=0, m=4)
P3, Y3 = make_problem(losses.Log(), 3, seed=0, m=4)
NAMED = dict(zip("abcd", P.T, strict=True))


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_names_carry_through(form):
    by_index, mix = star(P, Y), star(form(NAMED), Y)
    assert mix.members == ["abcd"[index] for index in by_index.members]
    assert mix.best == "abcd"[by_index.best]
    expected = P[:, by_index.members] @ by_index.weights
    members_only = form({name: NAMED[name] for name in reversed(mix.members)})
    for new in (members_only, P, list(P.T)):
        np.testing.assert_allclose(mix.combine(new), expected)
    with pytest.raises(InputError, match=f"lack '{mix.best}'"):
        mix.combine(form({"z": Y}))
    with pytest.raises(InputError, match="3 candidates"):
        mix.combine(P[:, :3])


def test_named_losses_have_scikit_learns_values():
    assert star(P, Y).risks[0] == pytest.approx(log_loss(Y, P[:, 0]), rel=1e-3)
    for predictions, y in ((P, Y), (np.stack([1 - P, P], axis=2), Y), (P3, Y3)):
        expected = brier_score_loss(y, predictions[:, 0])
        assert star(predictions, y, "brier").risks[0] == pytest.approx(expected)


def test_labels_of_any_type_and_order():
    names = np.array(["ant", "bee", "cow"])
    reference = star(P3, Y3)
    assert star(P3, pd.Series(names[Y3], dtype="category")).classes.tolist() == names.tolist()
    assert star(P3[:, :, ::-1], names[Y3], classes=names[::-1]).risk == reference.risk
    for y in (Y.astype(bool), 2.0 * Y - 1, names[Y].tolist()):
        assert star(P, y).risk == star(P, Y).risk
    assert star(P3[Y3 < 2], Y3[Y3 < 2], classes=[0, 1, 2]).classes.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, int])
def test_the_floor_does_not_depend_on_the_dtype(dtype):
    expected = -(np.log(0.5e-6) + np.log1p(-0.5e-6)) / 2
    assert star(np.zeros((2, 1), dtype), [1, 0]).risk == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("loss", ["log_loss", "brier", "squared_error", "absolute_error", "hinge"])
@pytest.mark.parametrize("max_models", [2, 3, None])
def test_duplicates_give_one_member_the_first(loss, max_models):
    worse = np.abs(1 - Y - 0.1 * P[:, 0])
    mix = star([worse, P[:, 0], P[:, 0], P[:, 0].copy()], Y, loss, max_models=max_models)
    assert (mix.members, mix.weights.tolist()) == ([1], [1.0])


def test_tied_partners_go_to_the_lowest_index():
    assert star([[3.0], [-1.0], [3.0], [2.0]], [0.0], "squared_error").members == [1, 0]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("loss", ["log_loss", "brier", "hinge", "huber", "squared_error"])
@pytest.mark.parametrize("weights", [None, 1 + Y])
@pytest.mark.parametrize("max_models", [2, None])
def test_a_non_finite_candidate_is_left_out(bad, loss, weights, max_models):
    spoilt = P.copy()
    spoilt[Y.argmax(), 0] = bad
    with pytest.warns(StarhullWarning, match="Left out 1 of 4 candidates.*: 0"):
        mix = star(spoilt, Y, loss, weights, max_models)
    assert mix.risks[0] == np.inf
    assert mix.risk == pytest.approx(star(P[:, 1:], Y, loss, weights, max_models).risk)
    assert np.isfinite(mix.combine(spoilt)).all()


@pytest.mark.parametrize("weights", [None, 1 + Y3])
def test_nan_in_an_unobserved_class_counts(weights):
    spoilt = P3.copy()
    spoilt[5, 2, (Y3[5] + 1) % 3] = np.nan
    with pytest.warns(StarhullWarning, match=": 2"):
        star(spoilt, Y3, sample_weight=weights)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_target_range_clips_in_the_choice_and_in_combine(loss):
    wild = 3 * P - 1
    mix = star(wild, Y, loss, target_range=(0, 1))
    clipped = star(wild.clip(0, 1), Y, loss)
    assert (mix.members, mix.risk) == (clipped.members, pytest.approx(clipped.risk))
    np.testing.assert_allclose(mix.combine(wild), clipped.combine(wild.clip(0, 1)))


def test_a_large_offset_costs_no_accuracy():
    predictions, y = make_problem(losses.Squared(), 1, seed=0)
    near, far = (star(predictions + shift, y + shift, "squared_error") for shift in (0, 1e9))
    assert far.members == near.members
    np.testing.assert_allclose(far.weights, near.weights, atol=1e-6)


def test_integer_weights_equal_repeated_rows():
    counts = np.arange(len(Y)) % 4
    weighted, repeated = (
        star(P, Y, sample_weight=counts),
        star(P.repeat(counts, 0), Y.repeat(counts)),
    )
    np.testing.assert_allclose(weighted.weights, repeated.weights, atol=1e-6)
    np.testing.assert_allclose(weighted.risks, repeated.risks)


@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "huber"])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_the_matrix_is_not_copied(loss, form):
    predictions, y = make_problem(losses.Log(), 1, seed=0, n=10_000, m=600)
    predictions = form(predictions.astype(np.float32))
    star(predictions, y, loss, n_jobs=1)  # Compiling allocates too.
    tracemalloc.start()
    star(predictions, y, loss, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 600 * 4 / 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": P.T}, "rows first"),
        ({"predictions": P[:, 0]}, "must have shape"),
        ({"predictions": []}, "no candidates"),
        ({"predictions": [P[:, 0], P[1:, 0]]}, "same shape"),
        ({"predictions": {"a": ["x"] * len(Y)}}, "'a' must be an array of real numbers"),
        ({"predictions": P * np.nan}, "Every candidate"),
        ({"predictions": P * [1, 1, 2, 1]}, "Candidate 2 does not give probabilities"),
        ({"predictions": P - [0, 0.5, 0, 0], "loss": "brier"}, "Candidate 1 does not give"),
        ({"predictions": P * [1, 1, 2, 1], "sample_weight": 1 + Y}, "Candidate 2 does not give"),
        ({"predictions": P3 / 2, "y": Y3}, "sum to 1"),
        ({"predictions": P3 / 2, "y": Y3, "loss": "brier"}, "sum to 1"),
        ({"predictions": P3 / 2, "y": Y3, "sample_weight": 1 + Y}, "sum to 1"),
        ({"predictions": P3, "loss": "squared_error"}, "one number per row"),
        ({"y": Y3}, "3 distinct labels"),
        ({"y": np.where(Y, 1.0, np.nan)}, "missing labels"),
        ({"y": [None, *["a"] * (len(Y) - 1)]}, "missing labels"),
        ({"y": np.where(Y, 1.0, np.nan), "loss": "huber"}, "nan in row 0"),
        ({"y": Y - 1, "loss": "poisson"}, "outside the domain"),
        ({"loss": "huber", "target_range": (0, 0.5)}, "outside target_range"),
        ({"loss": "huber", "target_range": (1, 0)}, "low < high"),
        ({"target_range": (0, 1)}, "for regression"),
        ({"loss": losses.Softmax()}, "needs predictions of shape"),
        ({"loss": "accuracy"}, "Unknown loss"),
        ({"classes": ["a", "b"]}, "not in classes"),
        ({"classes": [0, 1, 2]}, "2 distinct labels"),
        ({"sample_weight": -Y}, "not be negative"),
        ({"sample_weight": 0 * Y}, "zero in every row"),
        ({"max_models": 0}, "max_models"),
        ({"q_penalty": 1}, "q_penalty"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        star(**{"predictions": P, "y": Y, **arguments})


@pytest.mark.parametrize("max_models", [2, 3, None])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "absolute_error"])
def test_the_input_is_freed_without_the_collector(loss, max_models, monkeypatch):
    """`blend` counts on it, to hold one batch of files at a time."""
    monkeypatch.setattr("starhull.mixing._sample._TASK_CELLS", 1000)  # As in a large job.
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    columns = {name: (y + 4 * rng.random(len(y))) / 5 for name in "abcd"}

    def use(columns):
        certify(star(columns, y, loss, max_models=max_models), columns, y, "fresh")

    use(columns)  # Compiling leaves cycles of its own.
    columns = {name: column.copy() for name, column in columns.items()}
    held = weakref.ref(columns["a"])
    gc.disable()
    try:
        use(columns)
        del columns
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("loss", [PoissonDeviance(), type("Own", (PoissonDeviance,), {})()])
def test_an_infinite_loss_on_a_row_of_no_weight_does_not_count(loss):
    mix = star({"a": [0, 1, 2], "b": [1, 5, 5]}, [3, 1, 2], loss, sample_weight=[0, 1, 1])
    assert (mix.members, mix.risk) == (["a"], 0)


def test_masked_values_are_never_read():
    predictions = np.ma.masked_equal([[0.0, 2.0], [1.0, 3.0], [9.0, 4.0]], 9)
    mix = star(predictions[:2], [1, 2], "squared_error")
    np.testing.assert_allclose(mix.combine(predictions), [1, 2, np.nan])
    with pytest.raises(InputError, match="y has masked values"):
        star(predictions[:2], np.ma.masked_equal([1, 2], 2), "squared_error")
