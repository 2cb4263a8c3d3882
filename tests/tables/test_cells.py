"""A cell is read as what it means, or refused, by `fit_table`, `predict` and `predict_one`."""

import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import starhull
from starhull import InputError, StarhullWarning
from starhull.cli import main
from tests.tables.fitting import encode

N = 200
RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(0, 4, N).round(2)
DAYS = pd.date_range("2021-01-01", periods=N)
SHUFFLED = RNG.permutation(N)
LINEAR = {"estimators": None, "family": "linear"}


def fit(cells, y=AMOUNTS, **options):
    table = pd.DataFrame({"x": cells, "y": y})
    options = {"estimators": [("ridge", Ridge(1e-6))], "independent": True} | options
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):  # x gives y away.
        return starhull.fit_table(table, "y", task="regression", **options)


def predict(model, cells, **options):
    """Both ways, which must agree."""
    batch = model.predict([{"x": cell} for cell in cells], **options)["prediction"]
    for cell, expected in zip(cells, batch, strict=True):
        assert model.predict_one({"x": cell}, **options)["prediction"] == pytest.approx(expected)
    return pytest.approx(batch.tolist(), abs=0.05)


def assert_refused(model, cell, words):
    with pytest.raises(InputError, match=words) as in_batch:
        model.predict([{"x": cell}])
    with pytest.raises(InputError) as alone:
        model.predict_one({"x": cell})
    assert str(alone.value) == str(in_batch.value)


def features(model, cells, **options):
    return encode(model.schema, {"x": cells}, **options)


def reloaded(model, folder):
    model.save(folder / "model.starhull")
    return starhull.load(folder / "model.starhull")


@pytest.mark.parametrize("unit", ["", " mg"])
def test_limits_and_words_among_numbers(unit, tmp_path):
    cells, y = np.array([f"{amount}{unit}" for amount in AMOUNTS], object), AMOUNTS.copy()
    for is_so, cell, target in (
        (AMOUNTS < 0.4, f"<0.4{unit}", -0.5),
        (AMOUNTS > 3.5, f"\u2265 3.5{unit}", 4.5),
        (SHUFFLED < 40, "ND", 0.25),
        (SHUFFLED < 20, "trace", 3.25),
    ):
        cells[is_so], y[is_so] = cell, target
    model = reloaded(fit(cells, y, **LINEAR), tmp_path)
    given = [1.234, f"2.5{unit}", f"<0.4{unit}", "<= 0.4", ">3.5", "ND", "nd", "Trace"]
    assert predict(model, given) == [1.234, 2.5, -0.5, -0.5, 4.5, 0.25, 0.25, 3.25]
    reasons = model.explain([{"x": cell} for cell in given])
    assert (reasons["baseline"] + reasons["x"]).tolist() == predict(model, given)
    assert_refused(model, "lost", "'lost' in row 1 .* is not a number.* missing='lost'")


def test_a_rare_word_in_a_short_scale_is_no_error():
    model = fit(np.where(SHUFFLED < 2, "other", SHUFFLED % 4), 1.0 * (SHUFFLED % 4))
    assert predict(model, [3, "1"]) == [3, 1]


def test_a_monotone_column_takes_a_limit_for_its_number():
    cells = np.where(AMOUNTS < 0.4, "<0.4", AMOUNTS.astype(str))
    model = fit(cells, increasing=["x"], **LINEAR)
    assert features(model, ["<0.4", "2"]).tolist() == [[0.4], [2]]


def test_a_word_among_dates():
    model = fit(
        np.where(SHUFFLED < 60, "ongoing", DAYS.astype(str)), 1.0 * (SHUFFLED < 60), **LINEAR
    )
    assert predict(model, ["ongoing", "2021-03-04"]) == [1, 0]


@pytest.mark.parametrize(("mark", "share"), [(":", 0.3), ("..", 0.6), ("*", 0.6), ("n.d.", 0.3)])
def test_marks_for_missing_leave_a_column_numbers(mark, share):
    is_blank = int(share * N) > SHUFFLED
    model = fit(
        np.where(is_blank, mark, AMOUNTS.astype(str)), np.where(is_blank, 4.5, AMOUNTS), **LINEAR
    )
    predicted = model.predict({"x": [mark, "1.111", 3.333]})["prediction"]
    assert predicted == pytest.approx([4.5, 1.111, 3.333], abs=0.05)


@pytest.mark.parametrize("code", [-200, 999.9, np.inf])
def test_a_code_for_missing_is_a_blank_of_its_own(code, tmp_path):
    kinds = [SHUFFLED < 30, SHUFFLED < 60]
    cells = np.select(kinds, [code, np.nan], AMOUNTS)
    model = reloaded(fit(cells, np.select(kinds, [4.5, -0.5], AMOUNTS), **LINEAR), tmp_path)
    assert predict(model, [code, str(code), 1.5]) == [4.5, 4.5, 1.5]
    rows = features(model, np.array([code, np.nan], np.float32))
    np.testing.assert_array_equal(rows, [[np.nan, 1], [np.nan, 0]])


@pytest.mark.parametrize("cell", ["-200", "ND"])
def test_an_estimator_that_takes_no_blanks_gets_none_from_a_code_or_a_word(cell):
    model = fit(np.where(SHUFFLED < 30, cell, AMOUNTS), np.where(SHUFFLED < 30, 4.5, AMOUNTS))
    assert predict(model, [cell, 1.5]) == [4.5, 1.5]


def test_the_marks_of_a_fit_hold_for_later_tables(tmp_path):
    table = pd.DataFrame(
        {"x": np.where(SHUFFLED < 1, "lost", AMOUNTS), "z": SHUFFLED, "y": AMOUNTS}
    )
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        model = starhull.fit_table(table, "y", family="linear", missing=["lost", "2"])
    model = reloaded(model, tmp_path)
    records = [{"x": cell, "z": 5} for cell in (None, "lost", 2, "2")]
    alone = [model.predict_one(record)["prediction"] for record in records]
    assert [*alone, *model.predict(records)["prediction"]] == pytest.approx([alone[0]] * 8)


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        ("{}%", "{}", "another scale"),
        ("${}", "\u00a5{}", "another scale"),
        ("${}", "{}%", "another scale"),
        ("{} kg", "{} lb", "different units"),
        ("{}", "{}*", "is not a number"),
        ("{}", "{} or so", "is not a number"),
    ],
)
def test_a_column_on_two_scales_is_refused(one, other, words):
    with pytest.raises(InputError, match=words):
        fit([(one if row % 4 else other).format(x) for row, x in enumerate(AMOUNTS)])


@pytest.mark.parametrize(
    ("form", "good", "bad", "words"),
    [
        ("{}%", ["2%", 0.02, "0.02"], [2, "2", 0.5, "$2"], "has no %|another sign"),
        ("${}", ["$2", "2", 2], ["\u20ac2", "2%"], r"another sign than the fitted \$"),
        ("{} kg", ["2 kg", 2], ["2 lb", "<2 kg"], "not a number of kg"),
        ("{}", ["2", "$2"], ["2%"], "has a %"),
        ("{}", ["2.0"], ["2,5"], "decimal comma.* decimal=','"),
        ("{}", [2], [np.inf, "-inf", "1e999"], "is infinite.* missing="),
        ("{}", [2], ["two", "<2", pd.Timedelta("2s")], "is not a number"),
    ],
)
def test_a_number_on_another_scale_is_refused(form, good, bad, words):
    model = fit([form.format(amount) for amount in AMOUNTS])
    assert [predict(model, [cell]) for cell in good] == [[2]] * len(good)
    for cell in bad:
        assert_refused(model, cell, words)


def test_dates_in_another_order_or_zone_are_refused():
    model = fit(DAYS.strftime("%m/%d/%Y"), np.arange(N))
    assert predict(model, ["01/02/2021", "2021-01-02", "2021-01-02T00:00Z"]) == [1, 1, 1]
    assert predict(model, ["13/01/2021", "02/01/2021"], date_order="dmy") == [12, 1]
    assert_refused(model, "13/01/2021", "only be day first.* date_order='dmy'")
    assert_refused(model, "2021-01-02 09:00+09:00", "has a time zone")
    assert_refused(model, "2021-02-30", "is not a date")


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d %H:%M", "%y-%b-%d"])
def test_a_year_that_may_come_first_is_asked_for(form, tmp_path):
    with pytest.raises(InputError, match=r"could start or end with its year.* date_order='ymd'"):
        fit(DAYS.strftime(form))
    model = reloaded(fit(DAYS.strftime(form), np.arange(N), date_order="ymd"), tmp_path)
    assert predict(model, [DAYS[12].strftime(form), "2021-01-13"]) == [12, 12]
    assert_refused(model, "01/02/2021", "day first or month first")


@pytest.mark.parametrize(
    ("start", "form"),
    [
        ("1995", "%y-%m-%d"),
        ("2021", "%d/%m/%y"),
        ("2021", "%m/%d/%y"),
        ("2021", "%d-%b-%y"),
        ("2009", "%Y %b"),
        ("2009", "%Y-%B"),
        ("2009", "%YM%m"),
        ("2009", "%b. %Y"),
        ("2024", "%G W%V"),
    ],
)
def test_dates_with_one_sensible_reading_need_no_option(start, form):
    days = pd.date_range(
        start, periods=N, freq="D" if "%d" in form else "7D" if "W" in form else "MS"
    )
    model = fit(days.strftime(form), time="x", independent=False)
    expected = (days - pd.Timestamp(0)).days
    assert features(model, days.strftime(form))[:, 0].tolist() == expected.tolist()


def test_times_at_another_offset_all_give_the_same_warning():
    model = fit([f"{day:%Y-%m-%d} 09:00-05:00" for day in DAYS])
    with pytest.warns(StarhullWarning, match="not at the fitted offset") as caught:
        predict(model, [f"2021-07-0{day} 09:00-04:00" for day in (1, 2, 3)])
    assert len({str(warning.message) for warning in caught}) == 1


def test_a_category_matches_in_any_spelling_that_only_it_fits():
    names = np.array(["Yes", "New York", "K\u00f6ln", "Rye", "RYE"])
    model = fit(names[SHUFFLED % 5], SHUFFLED % 5, **LINEAR)
    decomposed = unicodedata.normalize("NFD", "K\u00d6LN")
    given = ["yes", "\uff39\uff25\uff33", "new\u00a0 york", "NewYork", decomposed, "RYE"]
    assert predict(model, given) == [0, 0, 1, 1, 2, 4]
    with pytest.warns(StarhullWarning, match="1 in 'x'"):
        predict(model, ["rye"])


def test_names_seen_once_warn_only_beyond_their_share_in_training():
    cells = np.array([*["North", "South"] * 98, "north", "East", "West", "North"])
    model = fit(cells, **LINEAR)
    assert model.schema.features[0].unnamed_share == 2 / N
    model.predict({"x": cells})
    with pytest.warns(StarhullWarning, match="seen only once there.*: 1 in 'x'"):
        predict(model, ["East"])


def test_an_ordered_level_that_training_lacked_keeps_its_place():
    grades = np.array([*"ABDEF"])[SHUFFLED % 5]
    cells = pd.Categorical(grades, [*"ABCDEFG"], ordered=True)
    model = fit(cells, cells.codes, increasing=["x"], **LINEAR)
    assert predict(model, [*"BCFG"]) == [1, 2, 5, 6]
    longer = pd.DataFrame({"x": pd.Categorical([*"H0"], [*"0ABCDEFGH"], ordered=True)})
    assert model.predict(longer)["prediction"].tolist() == predict(model, [*"GA"])
    assert_refused(model, "H", "has no place in the order")


def test_a_record_of_blanks_is_refused():
    model = fit(AMOUNTS)
    for cell in (None, "", "NA", np.nan):
        with pytest.raises(InputError, match="Every cell of the record is blank"):
            model.predict_one({"x": cell})


def test_one_error_lists_the_bad_cells_and_no_file_is_left(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"x": AMOUNTS.astype(str), "day": DAYS[SHUFFLED], "y": RNG.random(N)})
    starhull.fit_table(table, "y", estimators=[("ridge", Ridge())]).save("m.starhull")
    table = pd.concat([table.astype(str)] * 1350, ignore_index=True)  # More than one batch.
    table.loc[[5000, 269_000], "x"], table.loc[269_999, "day"] = ["lost", "gone"], "soon"
    table.to_csv("new.csv", index=False)
    assert main(["predict", "m.starhull", "new.csv", "-o", "p.csv"]) == 1
    error = " ".join(capsys.readouterr().err.split())
    for words in ("'lost' in row 5,001", "'gone' in row 269,001", "'soon' in row 270,000"):
        assert words in error
    assert "--missing lost" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.starhull", "new.csv"]
    marks = [word for mark in ("lost", "gone", "soon") for word in ("--missing", mark)]
    assert main(["predict", "m.starhull", "new.csv", "-o", "p.csv", *marks]) == 0
