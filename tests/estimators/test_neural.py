import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

import starhull
from starhull import InputError, NeuralClassifier, NeuralRegressor, losses

RNG = np.random.default_rng(0)
X, X_TEST = RNG.normal(size=(2, 600, 3))
NOISE = RNG.normal(size=600)


def truth(rows):
    """No linear model explains any of this."""
    return rows[:, 0] * rows[:, 1] + abs(rows[:, 2])


Y, Y_TEST = truth(X) + 0.2 * NOISE, truth(X_TEST)
TARGETS = {
    "regression": (NeuralRegressor, Y),
    "binary": (NeuralClassifier, np.where(Y > 0.7, "yes", "no")),
    "multiclass": (NeuralClassifier, np.digitize(Y, [0.3, 1.2]) * 10),
}
every_task = pytest.mark.parametrize(("kind", "y"), TARGETS.values(), ids=TARGETS)
REPEATED_ROWS = {
    f"check_sample_weight_equivalence_on_{layout}_data": "Repeated rows are held out separately."
    for layout in ("dense", "sparse")
}


def respond(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@estimator_checks.parametrize_with_checks(
    [NeuralClassifier(), NeuralRegressor()], expected_failed_checks=lambda _: REPEATED_ROWS
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adagrad", "rmsprop", "adam"])
def test_every_optimizer_learns_an_interaction(optimizer):
    assert NeuralRegressor(optimizer=optimizer).fit(X, Y).score(X_TEST, Y_TEST) > 0.93


@every_task
@pytest.mark.parametrize("max_models", [1, 2, 4])
def test_the_shipped_model_has_the_risk_that_the_star_found(kind, y, max_models):
    weights = np.arange(len(y)) % 4
    model = kind(max_models=max_models).fit(X, y, weights)
    mixture, rows = model.mixture_, model.held_out_rows_
    targets = y if kind is NeuralRegressor else np.searchsorted(model.classes_, y)
    values = mixture.loss.value(respond(model, X[rows]), targets[rows])
    assert np.average(values, weights=weights[rows]) == pytest.approx(mixture.risk, rel=1e-4)
    assert len(mixture.members) <= max_models
    assert mixture.risk <= mixture.risks.min()
    assert mixture.risk < 0.5 * mixture.risks[mixture.names.index("constant")]


def test_only_the_members_are_kept():
    model = NeuralRegressor(n_restarts=6).fit(X, Y)
    n_weights = 4 * 48 + 49 * 48 + 49
    assert (len(model.mixture_.names), len(model.mixture_.members)) == (61, 2)
    assert len(pickle.dumps(model)) < 3 * 8 * n_weights


def test_held_out_rows_are_not_trained_on():
    def fit(rows):
        with pytest.warns(ConvergenceWarning, match="max_iter=3"):
            return NeuralRegressor(max_iter=3, n_restarts=1, max_models=1).fit(rows, Y)

    first, moved = fit(X), X.copy()
    moved[first.held_out_rows_] *= 1.01
    assert first.n_iter_ == 3
    np.testing.assert_array_equal(fit(moved).predict(X_TEST), first.predict(X_TEST))


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e14, 1.7e18), (1e100, 0)])
def test_units_and_offsets_do_not_matter(scale, offset):
    def raw(rows):
        return np.column_stack([rows * [scale, 1, 1] + [offset, 0, 0], np.full(len(rows), offset)])

    model = NeuralRegressor().fit(raw(X), Y * scale + offset)
    assert model.score(raw(X_TEST), Y_TEST * scale + offset) > 0.95


def test_a_wild_cell_does_not_silence_its_column():
    wild = X.copy()
    wild[:3, 0] = 1e9
    assert NeuralRegressor().fit(wild, Y).score(X_TEST, Y_TEST) > 0.85


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(loss):
    wild = np.where(np.arange(len(Y)) % 25 == 0, 1e6, Y)
    assert NeuralRegressor(loss=loss).fit(X, wild).score(X_TEST, Y_TEST) > 0.9


def test_the_quantile_loss_finds_its_quantile():
    model = NeuralRegressor(loss=losses.Quantile(0.9)).fit(X, 1000 * (X[:, 0] + NOISE))
    assert np.mean(model.predict(X_TEST) / 1000 - X_TEST[:, 0]) == pytest.approx(1.28, abs=0.25)


def test_a_loss_of_the_users_own_trains_in_the_targets_units():
    class MeanPlusTen(losses.Squared):
        def value(self, prediction, y):
            return super().value(prediction, y + 10)

        def gradient(self, prediction, y):
            return super().gradient(prediction, y + 10)

    model = NeuralRegressor(loss=MeanPlusTen()).fit(X, 50 * Y)
    assert np.mean(model.predict(X) - 50 * Y) == pytest.approx(10, abs=2)


def test_the_poisson_loss_predicts_means():
    counts = np.random.default_rng(1).poisson(200 * np.exp(np.sin(2 * X[:, 0])))
    model = NeuralRegressor(loss="poisson").fit(X, counts)
    assert model.score(X_TEST, 200 * np.exp(np.sin(2 * X_TEST[:, 0]))) > 0.95


@every_task
def test_weight_zero_is_deletion_and_the_weights_unit_is_free(kind, y):
    weights = np.arange(len(y)) % 3.0
    kept = weights > 0
    spoiled = np.where(kept[:, None], X, 1e9)
    np.testing.assert_array_equal(
        respond(kind().fit(spoiled, y, weights), X_TEST),
        respond(kind().fit(X[kept], y[kept], 1024 * weights[kept]), X_TEST),
    )


def test_weights_shift_the_probabilities():
    rows, y = X[:, :1], NOISE > 0
    weights = np.where(y & (rows[:, 0] > 0), 9.0, 1.0)
    chances = NeuralClassifier().fit(rows, y, weights).predict_proba([[-1], [1]])[:, 1]
    np.testing.assert_allclose(chances, [0.5, 0.9], atol=0.1)


def test_noise_gets_about_the_constant():
    assert NeuralRegressor().fit(X, NOISE).predict(X_TEST).std() < 0.2


def test_a_constant_target_is_predicted_exactly():
    assert set(NeuralRegressor().fit(X, np.full(len(X), 0.1)).predict(X_TEST)) == {0.1}


@pytest.mark.parametrize("y", [[0, 0, 1], [0, 1, 1, 2], [0] * 30 + [1] * 28 + [2, 3]])
def test_tiny_data_and_rare_classes(y):
    model = NeuralClassifier().fit(X[: len(y)], y)
    assert model.predict_proba(X_TEST).shape == (len(X_TEST), len(set(y)))
    assert model.predict_proba(X_TEST).min() > 0
    assert set(np.delete(y, model.held_out_rows_)) == set(y)


def test_held_out_rows_are_stratified_and_capped():
    y = np.arange(30_000) % 10 == 0
    model = NeuralClassifier(1, n_restarts=1, batch_size=5000, validation_fraction=0.5, patience=1)
    held_out = model.fit(np.zeros((len(y), 1)), y).held_out_rows_
    assert (len(set(held_out)), y[held_out].sum()) == (10_000, 1_000)


@every_task
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 1e3), ("adam", 10), ("momentum", 1e30)])
def test_divergence_warns_and_leaves_a_usable_model(kind, y, optimizer, rate):
    with pytest.warns(ConvergenceWarning, match="diverged in 3 of 3 .* learning_rate"):
        model = kind(optimizer=optimizer, learning_rate=rate).fit(X, y)
    assert np.isfinite(respond(model, X_TEST)).all()


def test_the_seed_decides_the_fit_and_sparse_rows_equal_dense():
    def fit(rows, seed):
        return NeuralRegressor(8, random_state=seed).fit(rows, Y).predict(rows)

    np.testing.assert_array_equal(fit(X, 1), fit(sparse.csr_array(X), 1))
    assert not np.allclose(fit(X, 1), fit(X, 2))


@pytest.mark.parametrize(
    ("model", "rows", "y", "message"),
    [
        (NeuralRegressor(hidden=(8, 0)), X, Y, "`hidden` must be"),
        (NeuralRegressor(hidden="wide"), X, Y, "`hidden` must be"),
        (NeuralRegressor(optimizer="lbfgs"), X, Y, "Unknown optimizer"),
        (NeuralRegressor(learning_rate="constant"), X, Y, "`learning_rate` must be"),
        (NeuralRegressor(batch_size=0), X, Y, "`batch_size` must be"),
        (NeuralRegressor(penalty=-1), X, Y, "`penalty` must be"),
        (NeuralRegressor(validation_fraction=1), X, Y, "`validation_fraction` must be"),
        (NeuralRegressor(max_models=0), X, Y, "`max_models` must be a whole number"),
        (NeuralRegressor(loss=losses.Log()), X, Y, "needs a regression loss"),
        (NeuralRegressor(loss="poisson"), X, Y, "outside the domain"),
        (NeuralRegressor(loss="poisson"), X, 0 * Y, "0 in every row"),
        (NeuralRegressor(), X, 1e200 * Y, "overflows"),
        (NeuralRegressor(), sparse.csr_array((600, 50_000)), Y, "TruncatedSVD"),
        (NeuralClassifier(), X[:2], [0, 1], "rows of some class"),
        (NeuralClassifier(), X[:2], [1, 1], "one class"),
    ],
)
def test_bad_input_names_its_cause(model, rows, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(rows, y)


@every_task
def test_a_saved_network_predicts_with_numpy_alone(kind, y, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = kind().fit(frame, y)
    starhull.save(model, tmp_path / "net.starhull", frame)
    loaded = starhull.load(tmp_path / "net.starhull")
    np.testing.assert_allclose(respond(loaded, frame[list("cab")]), respond(model, frame))
    script = (
        "import starhull, sys; starhull.load('net.starhull').predict([[1.0, 2.0, 3.0]]);"
        "assert not {'numba', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
