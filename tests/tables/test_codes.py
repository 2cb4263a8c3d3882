"""Codes for missing and other wrong cells: at fit, under a holdout, at predict and in exports."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import starhull
from starhull import InputError
from starhull.cli import main
from tests.model.runtimes import run
from tests.tables.fitting import read

N = 200
RNG = np.random.default_rng(0)
X, Z = RNG.uniform(0, 10, N).round(2), RNG.uniform(0, 5, N).round(2)
TABLE = pd.DataFrame({"x": X, "z": Z, "y": (10 * X + 3 * Z + RNG.normal(20, 1, N)).round(2)})
DAYS = pd.date_range("2021-01-13", periods=N, freq="3D").strftime("%Y-%m-%d")
IS_HIGH = X > 5
EIGHTH = np.arange(0, N, 8)
TREE = DecisionTreeRegressor(max_depth=2, random_state=0)


def fit(table, **options):
    return starhull.fit_table(table, "y", family="linear", **options)


def with_cells(name, rows, cell, table=TABLE):
    changed = table.astype({name: object})
    changed.loc[rows, name] = cell
    return changed


def predict(model, x, **options):
    """`predict_one` and `predict` must agree."""
    one = model.predict_one({"x": x, "z": 2}, **options)["prediction"]
    assert model.predict([{"x": x, "z": 2}], **options)["prediction"][0] == pytest.approx(one)
    return one


def assert_refused(model, x, words):
    with pytest.raises(InputError, match=words):
        model.predict_one({"x": x, "z": 2})
    with pytest.raises(InputError, match=words):
        model.predict(pd.DataFrame({"x": [x], "z": 2}))


def codes_of(model, name="x"):
    return next(f.missing_codes for f in model.schema.features if f.name == name)


@pytest.fixture(scope="module")
def held():
    """The rows that a holdout of 0.4 keeps back."""
    fitted = read(TABLE.assign(y=np.arange(N)), holdout=0.4).y
    return np.setdiff1d(np.arange(N), fitted)


def test_a_holdout_does_not_hide_a_doubtful_target(held):
    labels = TABLE.assign(y=np.where(IS_HIGH, "a", "b"))
    for table in (with_cells("y", held[:3], -9), with_cells("y", held[:2], "NA", labels)):
        with pytest.raises(InputError, match="missing="):
            fit(table, holdout=0.4)


@pytest.mark.parametrize("cell", ["<0.4", "ND", np.inf, -9, "$5"])
def test_held_out_rows_show_how_a_column_is_read(cell, held):
    table = with_cells("x", held[:3], cell)
    whole, model = fit(table), fit(table, holdout=0.4)
    assert model.schema.columns == whole.schema.columns
    assert (model.summary.n_rows, model.held_out.certificate.n) == (120, 80)
    assert np.isfinite(predict(model, cell))


def test_a_held_out_date_shows_the_order_but_a_held_out_name_is_not_learnt(held):
    dates = ["01/02/2020", "03/04/2020", "05/06/2020", "07/08/2020"] * 50
    table = TABLE.assign(day=dates, town=np.where(IS_HIGH, "Ely", "Rye"), rare=0)
    table.loc[held[:3], ["day", "town", "rare"]] = ["06/25/2020", "7", 1]
    features = {f.name: f for f in fit(table, holdout=0.4).schema.features if not f.part}
    assert features["day"].date_order == "mdy"
    assert features["town"].categories == ["Ely", "Rye"]
    assert "rare" not in features


@pytest.fixture(scope="module")
def plain():
    return fit(TABLE)


@pytest.mark.parametrize("code", [-9999, 9999, "-99", 9.96921e36, -1e20, np.float32(999.9)])
def test_a_far_code_is_refused_unless_it_is_named_or_real(plain, code):
    assert_refused(plain, code, "code for missing.* missing=''.* missing='")
    assert predict(plain, code, missing=str(code)) == predict(plain, None)
    assert np.isfinite(predict(plain, code, missing=""))


def test_ordinary_extrapolation_is_predicted(plain):
    for x in (-9, -1, 9.99, 20, 1000, -500, 1e9):
        assert np.isfinite(predict(plain, x))


def test_huge_values_among_large_ones_are_real():
    sizes = np.r_[10 ** X[2:], 4e22, 1.6e27]
    model = starhull.fit_table(TABLE.assign(x=sizes), "y", estimators=[("tree", TREE)])
    assert codes_of(model) is None
    assert np.isfinite(predict(model, 1e35))


def test_an_empty_mark_keeps_a_features_values():
    floored = np.where(X < 1, -1, X.round())
    table = TABLE.assign(x=floored, y=TABLE.y + floored)
    assert any("If it is real, pass missing=''" in note for note in fit(table).summary.notes)
    kept = fit(table, missing="")
    assert predict(kept, -9999) < predict(kept, -1) < predict(kept, 0) < predict(kept, 1)
    centred = RNG.choice([-6, -2, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6], N)
    assert codes_of(fit(TABLE.assign(x=centred))) is None


@pytest.mark.parametrize(
    ("rows", "code"),
    [(EIGHTH, 9.96921e36), (EIGHTH, float(np.float32(9.96921e36))), (EIGHTH, 1e20), ([3], -9999)],
)
def test_huge_and_lone_codes_are_found(rows, code):
    model = fit(with_cells("x", rows, code))
    assert predict(model, code) == predict(model, None)
    assert predict(model, 9) - predict(model, 1) == pytest.approx(80, abs=5)
    with pytest.raises(InputError, match="missing target") as error:
        fit(table := with_cells("y", rows, code))
    mark = str(error.value).split("missing='")[1].split("'")[0]
    assert fit(table, missing=mark).summary.n_rows == N - len(rows)


@pytest.mark.parametrize("code", ["9999-12-31", "1900-01-01"])
def test_a_date_can_be_a_code(code, tmp_path):
    dated = TABLE.assign(x=DAYS, y=np.arange(N) + Z)
    assert_refused(fit(dated, independent=True), code, "code for missing")
    coded = with_cells("x", EIGHTH, code, dated)
    with pytest.raises(InputError, match=r"missing time.* missing=''"):
        fit(coded, time="x")
    fit(with_cells("x", [1, 2], None, coded), independent=True).save(tmp_path / "m.starhull")
    model = starhull.load(tmp_path / "m.starhull")
    assert model.schema.features[1].categories == ["none", code]
    assert predict(model, DAYS[150]) - predict(model, DAYS[50]) == pytest.approx(100, abs=15)
    assert 0 < predict(model, code) < N


@pytest.mark.parametrize("role", ["exposure", "weight"])
def test_a_code_is_no_exposure_or_weight(role):
    table = with_cells("w", [5], 9999, TABLE.assign(w=1.0, y=TABLE.y.round()))
    with pytest.raises(InputError, match=f"row 6 .* missing {role}"):
        starhull.fit_table(table, "y", **{role: "w"})


@pytest.mark.parametrize("labels", [("yes", "no"), (1, 0)])
@pytest.mark.parametrize("mark", [".a", "-9"])
def test_a_mark_is_no_third_class(labels, mark):
    table = with_cells("y", EIGHTH, mark, TABLE.assign(y=np.where(Z > 2, *labels)))
    with pytest.raises(InputError, match=f"missing='{mark}'"):
        fit(table)


def test_wrong_signs_are_refused(plain):
    weights = fit(TABLE.assign(x=[f"{x} kg" for x in X]))
    for cell in ("5%", "$5"):
        assert_refused(weights, cell, "fitted numbers had none")
    with pytest.raises(InputError, match=r"row 2 .* other cells have a \$"):
        plain.predict({"x": ["$5", "\u00a5750"], "z": [2, 2]})


@pytest.mark.parametrize("words", [("Yes", "No"), ("y", "n"), (True, False), (1, 0)])
def test_every_way_to_write_yes_and_no_matches(words):
    model = fit(TABLE.assign(x=np.where(IS_HIGH, *words)))
    yes, no = (predict(model, word) for word in words)
    assert [predict(model, cell) for cell in ("YES", "y", True, "true", 1, "1.0")] == [yes] * 6
    assert [predict(model, cell) for cell in ("no", "N", False, "FALSE", 0, 0.0)] == [no] * 6
    if words[0] is True:
        assert_refused(model, 2, "is not true or false")
        assert_refused(model, "maybe", "is not true or false")


def test_a_number_is_no_new_category_among_words():
    model = fit(TABLE.assign(x=np.where(IS_HIGH, "Male", "Female")))
    assert_refused(model, 2, "is a number, unlike the fitted 'Female', 'Male'")
    ids = fit(TABLE.assign(x=[f"A{row % 40}" for row in range(N)]), independent=True)
    with pytest.warns(starhull.StarhullWarning, match="unseen"):
        predict(ids, 17)


def test_a_limit_that_training_lacked_is_refused():
    assert_refused(fit(with_cells("x", X < 1.3, "<1.3")), ">10", "is not a number")


@pytest.mark.parametrize("form", ["onnx", "c"])
def test_exports_refuse_the_same_cells(form, tmp_path):
    table = with_cells("x", EIGHTH, 1e20).assign(
        rate=[f"{z / 5:.2f}%" for z in Z[::-1]],
        day=np.where(np.arange(N) % 7, DAYS, "9999-12-31"),
        owns=Z > 2,
        pays=np.where(IS_HIGH, "Yes", "No"),
    )
    model = fit(table, independent=True)
    usual = {"x": 1e3, "z": -1.0, "rate": 0.005, "day": 19000.0, "owns": 1.0, "pays": "false"}
    good = [{}, {"x": 1e20}, {"day": 2932896.0}, {"owns": np.nan}]
    bad = [{"x": -9999}, {"z": 1e20}, {"rate": 0.5}, {"day": -25567.0}, {"owns": 0.5}]
    bad += [{"pays": "2"}, dict.fromkeys(usual, np.nan) | {"pays": ""}]
    cells = pd.DataFrame([usual | cell for cell in good + bad])
    model.export(path := tmp_path / f"m.{form}")
    given = run(path, {name: cells[name].to_numpy() for name in cells})["prediction"]
    days = (cells.day.to_numpy() * 86400).astype("m8[s]") + np.datetime64(0, "s")
    records = cells.assign(day=days.astype("M8[D]").astype(str)).to_dict("records")
    expected = [model.predict_one(record)["prediction"] for record in records[: len(good)]]
    np.testing.assert_allclose(given, expected + [np.nan] * len(bad))
    for record in records[len(good) :]:
        with pytest.raises(InputError):
            model.predict_one(record)


def test_the_remedy_can_be_typed(tmp_path, capsys):
    labels = TABLE.assign(y=np.where(Z + RNG.normal(size=N) > 2, "a", "b"))
    with_cells("y", EIGHTH, "--", labels).to_csv(path := tmp_path / "t.csv", index=False)
    command = ["fit", str(path), "--target", "y", "--family", "linear", "-o", f"{path}.starhull"]
    assert main(command) == 1
    remedy = capsys.readouterr().err.split("pass ")[1].split(". If")[0]
    assert main(command + shlex.split(remedy)) == 0


@pytest.mark.parametrize("name", ["y", "z"])
def test_a_column_with_the_other_decimal_mark_is_refused(name):
    table = TABLE.astype(str).apply(lambda c: c if c.name == name else c.str.replace(".", ","))
    with pytest.raises(InputError, match=f"'{name}' has the decimal mark '.'.* decimal=','"):
        fit(table, decimal=",")


@pytest.mark.parametrize("header", ["X", "...1", "Obs"])
def test_row_numbers_are_no_feature(header):
    numbered = pd.concat([pd.DataFrame({header: np.arange(1, N + 1)}), TABLE], axis=1)
    assert [feature.name for feature in fit(numbered).schema.features] == ["x", "z"]
