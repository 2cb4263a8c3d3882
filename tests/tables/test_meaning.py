"""A value means the same at fit and at predict, alone or in a batch, and in any container."""

import datetime as dt
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from sklearn.linear_model import Ridge

import starhull
from starhull import InputError, StarhullWarning
from tests.tables import fitting
from tests.tables.fitting import copied, encode, read_feature as fitted

NEW_YORK = "America/New_York"


def read(data, cells):
    source = pd.DataFrame({"x": cells}) if isinstance(cells, list | pd.Index) else cells
    return encode(data.schema, source)


def of_first_release(schema):
    features = [replace(f, takes_ticks=True, takes_any_zone=True) for f in schema.features]
    return replace(schema, features=features)


def day(text):
    return (pd.Timestamp(text) - pd.Timestamp(0)) / pd.Timedelta(days=1)


def test_a_number_object_is_never_parsed_as_text():
    data = fitted(["0,5", "1,25", "3"])
    assert read(data, [Decimal("1.234")]).tolist() == [[1.234]]
    assert read(data, [Decimal("1.234"), 2.345, "1.234"]).tolist() == [[1.234], [2.345], [1234]]
    assert read(data, pl.DataFrame({"x": [Decimal("1.234")]})).tolist() == [[1.234]]


def test_a_sign_may_be_left_out_where_the_scale_is_plain():
    dollars, shares = fitted(["$5", "$7", "9"]), fitted(["5%", "12%"])
    assert read(dollars, ["$6", "6", ""])[:2].tolist() == [[6], [6]]
    assert read(shares, ["6%", "0", "250%"]).tolist() == [[0.06], [0], [2.5]]
    assert read(shares, ["0.06"]).tolist() == [[0.06]]
    assert read(fitted([0.05, 0.12]), ["6%"]).tolist() == [[0.06]]
    for cells in (["6%", "6"], ["6%", "0.06"], [0.06, 6.0]):
        with pytest.raises(InputError, match=r"in row 2 .* write 5% or 0\.05"):
            read(shares, cells)


def test_another_row_does_not_change_the_decimal_mark():
    with pytest.raises(InputError, match=r"'0.5' in row 2 .* decimal='\.'"):
        read(fitted(["0,5", "1,25"]), ["1.234", "0.5"])
    assert read(fitted(["$1,200.50", "$3"]), ["$1,234"]).tolist() == [[1234]]
    late = fitted([*map(str, range(600)), "0,5"])
    assert read(late, ["1,234", "1.234"]).tolist() == [[1.234], [1234]]


@pytest.mark.parametrize(
    ("training", "cells", "remedy"),
    [
        ([1, 2], ["1,234", "0,5"], "decimal="),
        (["2024-01-13", "2024-01-14"], ["01/02/2024", "13/02/2024"], "date_order="),
    ],
)
def test_what_the_fit_left_open_is_not_guessed_from_the_batch(training, cells, remedy):
    with pytest.raises(InputError, match=f"row 1 .*{remedy}"):
        read(fitted(training), cells)


def test_the_time_of_day_is_local():
    data = fitted(pd.date_range("2024-01-01", periods=99, freq="h", tz=NEW_YORK))
    summer = pd.DatetimeIndex(["2024-07-01 09:00"], tz=NEW_YORK)
    for cells in (summer, summer.tz_convert("UTC"), ["2024-07-01 09:00"], ["2024-07-01T13:00Z"]):
        assert read(data, cells)[0, 1] == 9
    changes = pd.date_range("2024-03-09", "2024-11-05", freq="67min", tz=NEW_YORK)
    np.testing.assert_allclose(read(data, changes)[:, 1], changes.hour + changes.minute / 60)


def test_a_zone_that_can_mean_two_things_is_told():
    hours = pd.date_range("2024-01-01", periods=99, freq="h")
    with pytest.raises(InputError, match="has a time zone, but the fitted times had none"):
        read(fitted(hours), hours.tz_localize(NEW_YORK))
    rows = encode(of_first_release(fitted(hours).schema), {"x": ["2024-01-09 09:00-05:00"]})
    assert rows[0, 1] == 14
    data = fitted(hours.tz_localize(NEW_YORK).astype(str))
    assert read(data, ["2024-01-09 09:00-05:00", "2024-01-09 09:00"])[:, 1].tolist() == [9, 9]
    with pytest.warns(StarhullWarning, match="not at the fitted offset"):
        assert read(data, ["2024-07-01 09:00-04:00"])[0, 1] == 9


def test_short_years_take_the_fitted_century():
    births = [f"15/06/{year}" for year in range(1945, 2000)]
    assert read(fitted(births), ["15/06/55"])[0, 0] == day("1955-06-15")
    short = fitted([text[:6] + text[8:] for text in births])
    assert short.X[0, 0] == read(short, ["15/06/45"])[0, 0] == day("1945-06-15")
    assert "read as 1945 to 1999" in short.notes
    with pytest.raises(InputError, match="leaves its century open"):
        read(fitted(["15/06/1910", "15/06/2020"]), ["15/06/15"])


def test_a_year_that_may_come_first_is_refused():
    with pytest.raises(InputError, match="could start or end with its year"):
        read(fitted(["2024-01-13", "2024-01-14"]), ["24/01/13"])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-10 10:00 PM", "2024-01-10 22:00"),
        ("1/13/2024 10:00:00.000", "2024-01-13 10:00"),
        ("Jan 5, 2024, 12:30 am", "2024-01-05 00:30"),
        ("2024/1/5", "2024-01-05"),
        ("2024.01.05 7:05", "2024-01-05 07:05"),
        ("2024-01-05 10:00:00 UTC", "2024-01-05 10:00"),
    ],
)
def test_dates_with_one_reading(cell, expected):
    assert read(fitted(["2024-01-13", "2024-01-14"]), [cell])[0, 0] == pytest.approx(day(expected))


def test_durations_keep_their_length_in_any_unit(tmp_path):
    def written(hours, unit):
        frame = pd.DataFrame({"x": pd.to_timedelta(hours, "h").as_unit(unit), "y": hours})
        frame.to_parquet(tmp_path / f"{unit}.parquet")
        return tmp_path / f"{unit}.parquet"

    data = fitting.read(written([1, 2, 3, 4, 5], "ns"))
    texts = [["30:00:00"], ["1 days 06:00:00"], ["1 day, 6:00:00"], ["PT30H"]]
    for cells in (written([30], "us"), written([30], "s"), *texts):
        assert read(data, cells).tolist() == [[30 * 3600]]
    with pytest.raises(InputError, match="is not a time or a duration"):
        read(data, [30])
    numbers, path = fitted([1, 2]).schema, written([1], "s")
    with pytest.raises(InputError, match=r"'01:00:00' in row 1 .* is not a number"):
        encode(numbers, path)
    rows = encode(of_first_release(numbers), path)
    assert rows.tolist() == [[3600]]


def test_another_unit_is_refused():
    data = fitted(["71.3 kg", "80kg", "n/a"])
    assert read(data, ["60 kg", "61"]).tolist() == [[60], [61]]
    with pytest.raises(InputError, match=r"'150 lb' in row 1 .* not a number of kg"):
        read(data, ["150 lb"])


def test_headers_and_totals(saved):
    data = fitted([1, 2])
    assert read(data, saved("X\n5\n")).tolist() == [[5]]
    with pytest.raises(InputError, match="both named 'x'"):
        read(data, pd.DataFrame([[1, 2]], columns=["x", "x"]))
    with pytest.raises(InputError, match="totals in row 3 under the header"):
        read(data, saved("shop,x\na,1\nb,2\nTotal,3\n"))


def random_frame(rng, n):
    minutes = pd.to_timedelta(rng.integers(10**6, size=n), "min")
    return pd.DataFrame(
        {
            "kg": rng.integers(1000, 9999, n) / 1000,
            "born": pd.Timestamp("1945-01-01") + pd.to_timedelta(rng.integers(20_000, size=n), "D"),
            "seen": (pd.Timestamp("2023-01-01", tz="UTC") + minutes).tz_convert(NEW_YORK),
            "took": pd.to_timedelta(rng.integers(3000, size=n), "min"),
            "opens": [dt.time(hour, 30) for hour in rng.integers(24, size=n)],
            "store": pd.Categorical(rng.integers(5, size=n)),
            "member": rng.random(n) < 0.5,
            "town": rng.choice(["Ely", "NA", "Rye"], n),
        }
    )


def containers(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "pandas.parquet")
    polars = pl.from_pandas(frame.astype({"store": int}))
    polars.write_parquet(folder / "polars.parquet")
    local = frame.assign(seen=frame["seen"].dt.tz_localize(None))
    shown = {"born": "yyyy-mm-dd", "seen": "yyyy-mm-dd hh:mm", "opens": "hh:mm", "took": "[h]:mm"}
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for column, name in enumerate(local):
            style = book.add_format({"num_format": shown.get(name, "General")})
            sheet.write_column(0, column, [name, *local[name].tolist()], style)
    paths = [folder / name for name in ("t.csv", "pandas.parquet", "polars.parquet", "t.xlsx")]
    return [*paths, polars, local, frame.astype(object), frame.astype(str), frame.convert_dtypes()]


@pytest.mark.parametrize("seed", range(2))
def test_a_prediction_depends_on_its_row_alone(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, 60)
    y = frame["kg"] + frame["seen"].dt.hour + frame["took"].dt.seconds / 1e4 + frame["member"]
    model = starhull.fit_table(frame.assign(y=y), target="y", estimators=[("ridge", Ridge())])
    assert all(column.role != "left out" for column in model.schema.columns)
    model.save(tmp_path / "model")
    model, frame = starhull.load(tmp_path / "model"), random_frame(rng, 12)
    expected = model.predict(frame)["prediction"].to_numpy()
    for rows in (rng.permutation(12), rng.choice(12, 1)):
        for source in containers(frame.iloc[rows], tmp_path):
            predicted = model.predict(source)["prediction"]
            np.testing.assert_allclose(predicted, expected[rows], rtol=1e-9, err_msg=str(source))


def read_or_none(data, cells):
    try:
        return read(data, cells)
    except InputError:
        return None


def test_no_cell_changes_the_reading_of_another():
    rng = np.random.default_rng(0)
    numbers = ["1.234", "1,234", "0.5", "0,5", "1.234,5", "7", Decimal("1.234"), 2.5, None]
    dates = ["01/02/1980", "01/13/1980", "13/01/1980", "02/03/55", "1980-02-03T10:00+02:00", None]
    trainings = [["0,5", "2"], ["0.5", "2"], ["13/1/1950", "14/1/1990"], ["1/13/2020", "1/2/2021"]]
    for training, pool in zip(trainings, [numbers, numbers, dates, dates], strict=True):
        data = fitted(training)
        alone = [read_or_none(data, [cell]) for cell in pool]
        for rows in rng.integers(len(pool), size=(20, 3)):
            together = read_or_none(data, [pool[row] for row in rows])
            if any(alone[row] is None for row in rows):
                assert together is None
            else:
                np.testing.assert_array_equal(together, np.concatenate([alone[r] for r in rows]))


def test_a_wide_file_may_quote_its_cells(saved):
    names = [f"x{column}" for column in range(500)]
    cells = {'"Ely, east"': "Ely, east", '""': None, '"a ""b"""': 'a "b"', '"a\nb"': "a\nb"}
    cells |= {" a ": " a ", "": None, "NA": "NA", "\u00e9": "\u00e9", "#": "#"}
    path = saved("\n".join(map(",".join, [names, *([cell] * 500 for cell in cells)])))
    assert copied(path, *names) == {name: [*cells.values()] for name in names}


def test_a_winter_in_london_is_not_silently_taken_for_utc():
    data = fitted(["2024-01-10 09:00:00+00:00", "2024-01-11 10:00:00+00:00"])
    assert read(data, ["2024-07-10 09:00-04:00"])[0, 0] == day("2024-07-10 13:00")
    with pytest.warns(StarhullWarning, match=r"not at the fitted offset from UTC, \+00:00"):
        assert read(data, ["2024-07-10 09:00+01:00"])[0, 0] == day("2024-07-10 08:00")


def test_names_of_summer_time_keep_the_clock_time():
    data = fitted(["2024-01-10 09:00 EST", "2024-07-10 09:00 EDT"])
    assert read(data, ["5 Sept 2024 12:00 EDT"])[0, 0] == day("2024-09-05 12:00")


def test_a_short_year_far_from_the_fitted_ones_in_both_centuries_is_told():
    data = fitted(["13/03/1945", "14/03/1999"])
    assert read(data, ["15/06/05"])[0, 0] == day("2005-06-15")
    with pytest.raises(InputError, match="leaves its century open"):
        read(data, ["15/06/25"])


@pytest.mark.parametrize("cells", [["3G", "4G", "5G"], ["2008-09", "2009-10", "2010-11"]])
def test_codes_that_look_like_quantities_or_months_are_categories(cells):
    assert fitted(cells).schema.features[0].categories == cells


def test_durations_keep_their_nanoseconds_and_may_be_whole_iso_days():
    spans = pd.to_timedelta([50, 1_250, -50], unit="ns")
    data = fitted(spans)
    assert read(data, spans)[:, 0] == pytest.approx([5e-8, 1.25e-6, -5e-8])
    assert read(data, ["P2D"]).tolist() == [[172_800]]


@pytest.mark.parametrize(
    ("training", "cells"),
    [
        (pd.to_timedelta([24, 30], unit="h"), ["1 days", "30:00:00"]),
        (["-1 day -06:00:00", "07:30:00"], pd.to_timedelta([-30, 7.5], unit="h")),
        ([r"b'K\xc3\xb6ln'", "b'Ulm'"], ["K\xf6ln".encode(), b"Ulm"]),
        (np.array([0.1, 0.2], np.float32), ["0.1", "0.2"]),
        (pd.cut([1, 4], [0, 3, 6]), ["(0.0, 3.0]", "(3.0, 6.0]"]),
        ([r"K\xC3\xB6ln", "Ulm"], ["K\xf6ln", "Ulm"]),
    ],
)
def test_a_category_matches_however_its_container_writes_it(training, cells):
    assert read(fitted(pd.Categorical(training)), cells).tolist() == [[0], [1]]


@pytest.mark.parametrize(
    "cells",
    [
        pd.period_range("2022-01", periods=2, freq="Q"),
        pd.cut([1, 4], [0, 3, 6]),
        pd.Categorical(np.array([0.1, 0.2], np.float32)),
    ],
)
def test_types_of_pandas_mean_the_same_when_arrow_holds_them(cells):
    data, frame = fitted(cells), pd.DataFrame({"x": cells})
    in_arrow = pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype)
    assert read(data, in_arrow).tolist() == read(data, frame).tolist()


def test_bytes_in_parquet_are_the_text_that_they_hold(tmp_path):
    towns, path = ["K\xf6ln", "Ulm"], tmp_path / "towns.parquet"
    pl.DataFrame({"x": [town.encode() for town in towns] * 3, "y": [0.5, 1] * 3}).write_parquet(
        path
    )
    data = fitting.read(path, task="regression")
    assert data.schema.features[0].categories == towns


@pytest.mark.parametrize("frequency", ["D", "s", "Q"])
def test_a_model_of_counted_periods_still_reads_them_from_parquet(frequency, tmp_path):
    periods = pd.period_range("2020-01-01", periods=3, freq=frequency)
    pd.DataFrame({"x": periods}).to_parquet(tmp_path / "t.parquet")
    schema = fitted([1.5, 2.5]).schema
    rows = encode(of_first_release(schema), tmp_path / "t.parquet")
    assert rows[:, 0].tolist() == periods.asi8.tolist()
