import numpy as np
import pandas as pd
import polars as pl
import pytest

from starhull import InputError
from tests.tables.fitting import encode, read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2.5 ", "-1e3", "NA", "inf"], [1, 2.5, -1000, np.nan, np.nan]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000", "1\u00a0000,5"], [1234.5, 2000, 1000.5]),
        (["$1,200.50", "($3.00)", "\u22124 $"], [1200.5, -3, -4]),
        (["1.5-", "2"], [-1.5, 2]),
        (["\u0e3f5", "\u0e3f7"], [5, 7]),
        ([" True", "\u00a0false"], [1, 0]),
        (["true", "FALSE", ""], [1, 0, np.nan]),
        (["1970-01-02", "1970-01-03T13:00:00+01:00", "n/a"], [1, 2 + 13 / 24, np.nan]),
        (["13/01/1970", "01.02.1970 12:00"], [12, 31.5]),
        (["1/13/70", "1/2/1970 6:00 PM"], [12, 1.75]),
        (["2-Jan-70", "February 1, 1970"], [1, 31]),
    ],
)
def test_numbers_and_dates(column, cells, values):
    data = column(cells)
    assert data.schema.features[0].categories is None
    np.testing.assert_array_equal(data.X[:, 0], values)


@pytest.mark.parametrize(
    "cells",
    [["007", "010", "7"], ["DE", "NA", "None"], ["1.2.10", "1.3.11"], ["2024_01", "2024_02"]],
)
def test_text_is_kept_as_typed(column, cells):
    assert column(cells).schema.features[0].categories == cells


def test_ambiguous_cells_need_an_option(column):
    dates = ["01/02/1970", "03/01/1970"]
    with pytest.raises(InputError, match=r"'01/02/1970' in row 1 .*date_order='dmy'"):
        column(dates)
    assert column(dates, date_order="dmy").X.tolist() == [[31], [2]]
    assert column(dates, date_order="mdy").X.tolist() == [[1], [59]]
    with pytest.raises(InputError, match=r"'1,234' in row 2 .*decimal="):
        column(["5", "1,234"])
    assert column(["5", "1,234"], decimal=",").X[1, 0] == 1.234
    assert column(["5", "1,234"], decimal=".").X[1, 0] == 1234


def test_types_come_from_whole_columns(column):
    cells = [f"{row}.25" for row in range(29_999)]
    assert np.isnan(column([*cells, "n/a"]).X[-1, 0])
    with pytest.raises(InputError, match="'1,5' in row 30,000 under the header 'x'"):
        column([*cells, "1,5"])


def test_counts_with_an_open_end_become_categories_with_a_note(column):
    data = column(["0", "1", "2", "3+"] * 5)
    assert data.schema.features[0].categories == ["0", "1", "2", "3+"]
    assert "row 4 is not" in data.notes


def test_every_column_has_a_reading():
    rows = range(1000)
    frame = pl.DataFrame(
        {
            "PassengerId": rows,
            "paid": rows,
            "name": [f"name {row}" for row in rows],
            "one": ["a"] * 1000,
            "none": [None] * 1000,
            "flag": [1, None] * 500,
            "shop": [f"s{min(row, 300)}" for row in rows],
            "secret": rows,
            "y": [0.5 * row for row in rows],
        }
    )
    data = read(frame, drop=["secret"])
    assert [(column.role, column.reading) for column in data.schema.columns] == [
        ("left out", "an identifier: named like one, and different in every row"),
        ("feature", "numbers"),
        ("left out", "an identifier: 1,000 values in 1,000 cells"),
        ("left out", "the same in every row"),
        ("left out", "empty"),
        ("feature", "numbers (500 missing)"),
        ("feature", "301 categories, of which 300 too rare to be named"),
        ("left out", "dropped on request"),
        ("target", "numbers"),
    ]
    assert data.schema.features[2].categories[int(encode(data.schema, frame[-1])[0, 2])] == "s300"


@pytest.mark.parametrize(
    ("labels", "task", "classes", "y", "note"),
    [
        ("1.0 0.0 NA 1.0", None, ["0.0", "1.0"], [1, 0, 1], "Left out 5 of 20 rows"),
        ("01 02 3", None, ["01", "02", "3"], [0, 1, 2], "leading zeros"),
        ("US EU None", None, ["EU", "None", "US"], [2, 0, 1], "multiclass"),
        ("yes Yes", "classification", ["Yes", "yes"], [1, 0], None),
        ("\u00e9 e\u0301 a", None, ["a", "\u00e9"], [1, 1, 0], "binary"),
        ("TRUE FALSE", None, ["FALSE", "TRUE"], [1, 0], "binary"),
        ("10 9 8 " * 3, None, ["8", "9", "10"], [2, 1, 0] * 3, "3 whole numbers"),
        ("10 9 8 " * 3, "regression", None, [10, 9, 8] * 3, None),
        ("1.5 2 ? 4", None, None, [1.5, 2, 4], "3 different numbers"),
        ("1.1 1.10 2", "classification", ["1.1", "1.10", "2"], [0, 1, 2], None),
    ],
)
def test_targets(saved, labels, task, classes, y, note):
    text = "x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels.split() * 5))
    data = read(saved(text), task=task)
    assert (data.schema.classes, data.y, len(data.X)) == (classes, y * 5, 5 * len(y))
    assert note in data.notes if note else "The task is" not in data.notes


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("labels", [[False, True], [2, 10], [0.5, 1.0], ["1", "2"]])
def test_labels_of_frames_keep_their_type(library, labels):
    frame = library.DataFrame({"x": range(10), "y": labels[::-1] * 5})
    assert repr(read(frame).schema.classes) == repr(labels)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "a"], {}, "same value"),
        ([None, None], {}, "is empty"),
        (["a", "b"], {"task": "regression"}, "'a' in row 1"),
        ([f"2024-01-{day}" for day in range(1, 21)], {}, "20 values in 20 rows"),
        (["a", "b"], {"task": "ranking"}, "`task`"),
        (["a", "b"], {"drop": ["y"]}, "is the target"),
        (["a", "b"], {"drop": ["xx"]}, "no column 'xx'. Is it 'x'"),
        ([f"a{row}" for row in range(1001)], {}, "limit is 1,000"),
    ],
)
def test_bad_targets(labels, options, message):
    frame = pl.DataFrame({"x": range(len(labels)), "y": labels})
    with pytest.raises(InputError, match=message):
        read(frame, **options)


def test_a_wide_table_keeps_its_rows_and_columns_in_order(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 510)).round(3)
    frame = pd.DataFrame(values).add_prefix("x").assign(town=["Ely", "Rye"] * 15, y=range(30))
    frame.to_csv(tmp_path / "wide.csv", index=False)
    data = read(tmp_path / "wide.csv")
    np.testing.assert_array_equal(data.X, np.column_stack([values, [0, 1] * 15]))


def test_among_semicolons_a_point_before_three_digits_is_ambiguous(saved):
    path = saved("km;preis\n" + "125.325;15.143\n950;869\n1.000;2.500\n" * 2)
    with pytest.raises(InputError, match="decimal=','"):
        read(path, "preis")
    assert read(path, "preis", decimal=",").y == [15143, 869, 2500] * 2


def test_rare_classes_are_named():
    frame = pl.DataFrame({"x": range(12), "y": ["a", "b"] * 5 + ["c"] * 2})
    assert "about them: 'c'." in read(frame).notes


def test_a_row_with_no_target_shows_the_order_of_dates():
    frame = pd.DataFrame({"x": [f"{day:02}/01/1970" for day in range(1, 14)], "y": range(13)})
    data = read(frame.assign(y=frame["y"].where(frame["y"] < 12)))
    assert data.X[:, 0].tolist() == list(range(12))


def test_a_row_with_no_target_cannot_spoil_a_column():
    frame = pd.DataFrame({"x": [*(f"{row}.5 kg" for row in range(12)), "see note"]})
    data = read(frame.assign(y=[*range(12), None]))
    assert (data.schema.features[0].unit, data.X[-1, 0]) == ("kg", 11.5)


def test_a_holdout_keeps_the_note_on_numbers_that_were_taken_as_text():
    frame = pd.DataFrame({"x": ["0", "1", "2", "3+"] * 20, "y": np.arange(80) / 2})
    assert "row 4 is not" in read(frame, holdout=0.25).notes
