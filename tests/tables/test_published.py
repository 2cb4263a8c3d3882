"""Tables as they are published: marks for missing, comments, row names, totals and logs."""

import datetime as dt
import gzip
import json
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import starhull
from starhull import InputError, StarhullWarning
from starhull.cli import main
from tests.tables import fitting
from tests.tables.test_workbooks import sheet_xml, write_workbook


def fit(table, target="y", **options):
    line = [("line", make_pipeline(SimpleImputer(), LinearRegression()))]
    options = {"estimators": line, "n_jobs": 1, "independent": "time" not in options} | options
    return starhull.fit_table(table, target, **options)


def read(table, **options):
    """The names of the features, their matrix and the target."""
    data = fitting.read(table, task="regression", **options)
    return data.names, data.X, data.y


def line(count=40):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 9, (2, count)).round(2)
    return pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + 0.5})


def find_missing_codes(values):
    data = fitting.read({"x": values, "z": range(len(values)), "y": np.arange(len(values)) / 2})
    return [float(code) for code in data.schema.features[0].missing_codes or ()]


def test_codes_for_missing_are_told_from_real_values():
    rng = np.random.default_rng(0)
    skewed, degrees = rng.lognormal(3, 1, 500), rng.normal(5, 12, 500)
    ages, is_coded = rng.integers(18, 70, 500) * 1.0, rng.random(500) < 0.1
    for values, code in [
        (skewed, -1),
        (skewed, 99999),
        (degrees, -99),
        (degrees, -200),
        (degrees, np.float32(999.9)),
        (ages, -9),
        (ages, 99),
        (ages % 2, 9),
    ]:
        assert find_missing_codes(np.where(is_coded, code, values)) == pytest.approx([code])
    assert find_missing_codes(np.r_[ages, [998] * 5, [999] * 9, [-1] * 9]) == [-1, 998, 999]
    for real in (
        np.where(is_coded, 0, 100 + skewed),
        np.where(is_coded, 1000, skewed),
        np.minimum(skewed, 99),
        np.maximum(degrees, -9),
        rng.poisson(3, 500) - 1.0,
        rng.choice([-1.0, 0, 1], 500),
        rng.choice([19.0, 29, 49, 999], 500),
        np.r_[ages, 99],
        np.full(9, np.nan),
    ):
        assert find_missing_codes(real) == []


MARKED = (
    pd.DataFrame(
        {"x": [1.5, -999.9, 3, 4, 5], "n": [1, 2, -200, 4, 5], "y": [1.5, 2.5, 3.5, -200, 5.5]}
    )
    .iloc[[*range(5)] * 2]
    .reset_index(drop=True)
)


def test_marks_are_blank_in_every_format(saved, tmp_path):
    MARKED.to_parquet(tmp_path / "t.parquet")
    write_workbook(tmp_path / "t.xlsx", {"Data": [list(MARKED), *MARKED.to_numpy().tolist()]})
    for table in (
        saved(MARKED.to_csv(index=False)),
        saved(MARKED.to_csv(index=False, sep=";", decimal=","), "commas.csv"),
        tmp_path / "t.parquet",
        tmp_path / "t.xlsx",
        MARKED,
        MARKED.astype({"x": "float32", "n": "Int16"}),
        MARKED.astype(object).map(lambda cell: "gap" if cell == -200 else cell).astype(object),
        MARKED.astype(str),
        pl.from_pandas(MARKED).cast({"x": pl.Decimal(9, 2)}),
        MARKED.to_dict("records"),
    ):
        _, X, y = read(table, missing=[-200, "-999.9", "gap"])
        np.testing.assert_array_equal(X, [[1.5, 1], [np.nan, 2], [3, np.nan], [5, 5]] * 2)
        assert y == [1.5, 2.5, 3.5, 5.5] * 2


def test_marks_in_a_long_file_among_categories_and_among_dates(saved):
    rows = [f"{i % 7}.5,{'ab'[i % 2]},2024-01-{1 + i % 9:02},{i}" for i in range(3000)]
    path = saved("\n".join(["x,c,day,y", *rows, "9.00,?,1900-01-01 00:00:00,0", "x,a,x,0"]))
    frame = pd.read_csv(path, na_values="x", parse_dates=["day"], date_format="ISO8601")
    for table in (path, frame):
        _, X, _ = read(table, missing=["9", "?", "x", "1900-01-01"])
        assert np.isnan(X[-3:, :3]).tolist() == [[False] * 3, [True] * 3, [True, False, True]]


def test_a_mark_is_not_a_number_under_the_other_decimal_mark(saved):
    assert read(saved("x;y\n" + "9.000;1,5\n9,0;2,5\n1.000,5;3\n" * 2), missing=9)[1][0] == 9000


def test_a_model_keeps_its_marks(tmp_path):
    table = line().assign(id=range(980, 1020))
    table.loc[::5, "x"], table.loc[1::7, "y"] = 999, 999
    fit(table, missing=999, drop=["id"]).save(tmp_path / "m.starhull")
    model, blank = starhull.load(tmp_path / "m.starhull"), table.replace({999: np.nan})
    expected = fit(blank, drop=["id"]).predict(blank)["prediction"]
    table.to_csv(tmp_path / "t.csv", index=False)
    predicted = model.predict(tmp_path / "t.csv", keep=["id"])
    np.testing.assert_allclose(predicted["prediction"], expected)
    assert "999" in predicted["id"]
    np.testing.assert_allclose(model.explain(table)["prediction"], expected)
    for cell, options in [(999, {}), (999.0, {}), ("999.0", {}), ("gap", {"missing": "gap"})]:
        answer = model.predict_one({"x": cell, "z": table["z"][0]}, **options)
        assert answer["prediction"] == pytest.approx(expected[0])
    fresh = table.assign(z=table["z"] + 0.001)
    assert model.evaluate(fresh).loss == model.evaluate(fresh.replace({999: np.nan})).loss


def test_the_command_takes_marks_and_a_header(saved, tmp_path):
    table = line()
    table.loc[::5, "y"] = -200
    path = saved("a,b,c\n1,2,3\n" + table.to_csv(index=False))
    options = ["--target", "y", "--header", "3", "--missing", "-200", "--missing", "?"]
    assert not main(["fit", str(path), *options, "-o", str(tmp_path / "m.starhull")])
    assert starhull.load(tmp_path / "m.starhull").summary.n_rows == 32


BODY = "a,1.5,10\nb,2.5,20\na,4,30\nb,5,40\na,6,50\n"
X_OF_BODY = [1.5, 2.5, 4, 5, 6]
Y_OF_BODY = [10, 20, 30, 40, 50]
ABOVE = {
    "a comma": "# Station 5, Ely\n# Version 2\ntown,x,y\n",
    "as wide as the table": "# Ely, Rye, Hay\n\n# 1, 2, 3\ntown,x,y\n",
    "wider": "# a, b, c, d, e, f, g\ntown,x,y\n",
    "other kinds": "// a, b\n% c, d\n; e, f\n-- g, h\n! i, j\n/* k, l */\ntown,x,y\n",
    "other delimiters": "# a; b\n# c\td\n" * 90 + "town,x,y\n",
    "a stray quote": '# sizes,"inches\ntown,x,y\n',
    "quoted": '"# Ely, Rye"\n"A title\nof two lines"\ntown,x,y\n',
    "under a title": "Sales\n# by town, 2024\ntown,x,y\n",
    "padded": "# Ely, Rye,\n#,,\ntown,x,y\n",
    "a header with #": "#town,x,y\n",
    "a header with #, under a comment": "# Ely, Rye, Hay\n# town,x,y\n",
}


@pytest.mark.parametrize("head", ABOVE.values(), ids=ABOVE)
def test_comments_are_skipped(saved, head):
    for text in (head + BODY, (head + BODY).replace("\n", "\r\n")):
        names, X, y = read(saved(text))
        assert (names[1], X[:, 1].tolist(), y) == ("x", X_OF_BODY, Y_OF_BODY)


def test_rows_may_start_as_comments_do(saved):
    assert read(saved("#,x,y\n#1,1.5,10\n#2,2.5,20\n3,4,30\n#4,5,40\n5,6,50\n"))[2] == Y_OF_BODY
    assert read(saved("#rgb,x,y\n" + "#f00,1,10\n#0f0,2,20\n" * 20_000))[2][:2] == [10, 20]


def test_a_header_that_is_open_is_asked_for(saved):
    path = saved("#from,to\nEly,Rye\nHay,Wye\n")
    with pytest.raises(InputError, match=r"could be line 1, .* or line 2\. .*`header`"):
        read(path)
    assert fitting.copied(path, "#from", "to", header=1)["to"] == ["Rye", "Wye"]
    assert fitting.copied(path, "Ely", "Rye", header=2)["Rye"] == ["Wye"]


def test_the_header_can_be_named(saved, tmp_path):
    text = 'site;from;to\n"Ely;2020;2024\n\ntown,x,y\n' + BODY
    rows = [["site", "from", "to"], ["Ely", 2020, 2024], [], ["town", "x", "y"], ["a", 1, 10]]
    write_workbook(tmp_path / "t.xlsx", {"Data": [*rows, *(["b", n, 10 * n] for n in range(2, 6))]})
    for path in (saved(text), saved(gzip.compress(text.encode()), "t.gz"), tmp_path / "t.xlsx"):
        assert read(path, header=4)[2] == Y_OF_BODY
        for number in (3, 99):
            with pytest.raises(InputError, match=f"has nothing on (line|row) {number}"):
                read(path, header=number)
    with pytest.raises(InputError, match=r"no column 'y'.*`header`"):
        read(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="from 1, not 0"):
        read(saved(text), header=0)
    with pytest.raises(InputError, match=r"Line 10 .* on line 4"):
        read(saved(text + "1,2\n"), header=4)


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"1" 1.5 10\n"2" 2.5 20\n"3" 4 30\n"4" 5 40\n"5" 6 50\n',
        '"x"\t"y"\n"Mazda RX4"\t1.5\t10\n"Fiat 128"\t2.5\t20\n"Valiant"\t4\t30\n'
        '"Ka"\t5\t40\n"Up"\t6\t50\n',
        "# From R, 2024\nx,y\n7,1.5,10\n3,2.5,20\n9,4,30\n1,5,40\n2,6,50\n",
        "x;y\nr1;1,5;10\nr2;2,5;20\nr3;4;30\nr4;5;40\nr5;6;50\n",
    ],
)
def test_row_names_are_no_feature(saved, text):
    names, X, y = read(saved(text))
    assert (names, X[:, 0].tolist(), y) == (["x"], X_OF_BODY, Y_OF_BODY)


def test_row_names_beside_words_or_one_column(saved):
    path = saved("a,b\nAl,p,u\nBo,q,u\nCy,p,v\n")
    assert fitting.copied(path, "a", "b") == {"a": [*"pqp"], "b": [*"uuv"]}
    assert fitting.copied(saved('"x"\n"1"\t5\n"2"\t6\n'), "x") == {"x": ["5", "6"]}


@pytest.mark.parametrize("rows", ["1,2,3\n", "1,2,3\n1,4,5\n2,6,7\n", "A, B,3\nC, D,4\nE, F,5\n"])
def test_other_extra_cells_are_not_row_names(saved, rows):
    with pytest.raises(InputError, match=r"Line 2|no column"):
        read(saved("x,y\n" + rows))


def test_a_delimiter_at_the_end_of_each_row_is_no_row_name(saved):
    assert read(saved("x,y\n1,2,\n3,4,\n5,6,\n7,8,\n9,10,\n"))[2] == [2, 4, 6, 8, 10]


def sales(n_shops=5):
    rng = np.random.default_rng(0)
    regions = np.repeat(["North", "South", "East", "West"], n_shops)
    staff, brand = rng.integers(1, 30, len(regions)), rng.choice(["Total", "Esso"], len(regions))
    table = {"region": regions, "shop": [f"s{i % n_shops}" for i in range(len(regions))]}
    return pd.DataFrame(
        table | {"brand": brand, "staff": staff, "y": staff + rng.uniform(0, 60, len(staff))}
    )


def with_subtotals(table, label, is_above=False):
    parts = []
    for region, rows in table.groupby("region", sort=False):
        labels = {name: text.format(region) for name, text in label.items()}
        total = pd.DataFrame([labels | {"y": rows["y"].sum().round(1)}])
        parts += [total, rows] if is_above else [rows, total]
    return pd.concat(parts, ignore_index=True)[list(table)]


@pytest.mark.parametrize(
    "label",
    [
        {"region": "Total"},
        {"region": "{} Total"},
        {"region": "Total for {}"},
        {"region": "{}", "shop": "Subtotal"},
        {"shop": "TOTAL:"},
    ],
    ids=str,
)
def test_subtotals_are_left_out(saved, label):
    table = sales()
    grand = pd.DataFrame([{"region": "Grand Total", "y": table["y"].sum()}, {"region": "A note"}])
    below, above = (with_subtotals(table, label, is_above) for is_above in (False, True))
    for given in (below, above, pd.concat([below, grand]), saved(below.to_csv(index=False))):
        assert read(given)[2] == pytest.approx(table["y"].tolist())


def test_subtotals_of_long_or_shuffled_tables(saved):
    table = sales(1500).assign(y=lambda t: t["y"].round(1))
    totalled = with_subtotals(table, {"region": "Total"})
    assert len(read(saved(totalled.to_csv(index=False)))[2]) == len(table)
    assert len(read(totalled.sort_values("y"))[2]) == len(table)


def test_a_total_closes_a_table_that_has_a_category_of_that_name():
    table = sales()[["brand", "staff", "y"]]
    closing = pd.DataFrame([{"brand": "Total", "y": table["y"].sum()}])
    assert read(pd.concat([table, closing]))[2] == table["y"].tolist()


def test_a_category_named_total_stays():
    rng = np.random.default_rng(0)
    for kind in (rng.choice(["Total", "Subtotal", "None"], 60), ["Low", "Half", "Total"] * 20):
        numbers = {"flag": rng.integers(2, size=60), "code": [1, 2, 3] * 20, "year": 2024}
        table = pd.DataFrame({"kind": kind, **numbers, "y": rng.poisson(1, 60) + 0.5})
        assert len(read(table)[2]) == 60
        assert len(fit(table).predict(table)) == 60


def test_totals_are_not_scored_or_predicted():
    table = sales(10)
    totalled = with_subtotals(table, {"shop": "Total"})
    model = fit(totalled.assign(y=2 * totalled["y"]), drop=["region", "shop"])
    assert model.evaluate(totalled).loss == model.evaluate(table).loss
    with pytest.raises(InputError, match=r"totals in rows 11, 22, 33, 44 .* delete"):
        model.predict(totalled)
    estimator = starhull.TableRegressor(n_jobs=1).fit(totalled[["shop", "brand"]], totalled["y"])
    assert estimator.model_.summary.n_rows == len(table)


@pytest.mark.parametrize(
    ("log", "inside", "kind"),
    [
        ("_delta_log/0.json", "year=2024", "Delta Lake"),
        (".hoodie/hoodie.properties", "year=2024", "Hudi"),
        ("europe/.hoodie_partition_metadata", "europe", "Hudi"),
        ("metadata/v1.metadata.json", "data/year=2024", "Iceberg"),
        ("_spark_metadata/0", "year=2024/day=1", "Spark"),
    ],
)
def test_a_folder_with_a_log_of_live_files_is_refused(tmp_path, log, inside, kind):
    root = tmp_path / "table"
    for folder in (root / inside, (root / log).parent):
        folder.mkdir(parents=True, exist_ok=True)
    (root / log).write_text(json.dumps({}))
    line().to_parquet(root / inside / "part-0.parquet")
    for folder in (tmp_path, root, root / inside, (root / inside).parent):
        with pytest.raises(InputError, match=f"{kind}.*pass the frame"):
            fit(folder)


def test_only_folders_inside_a_table_are_partitions(tmp_path):
    root = tmp_path / "x=2020" / "town=Hay" / "z=1"
    table = line(6).assign(town=["St Ives", "St Ives", "a/b", "a/b", None, None], n=[1, 2] * 3)
    table.to_parquet(root, partition_cols=["town", "n"])
    cells = pd.DataFrame(fitting.copied(root, *table))
    pd.testing.assert_frame_equal(
        *(t.sort_values("x", ignore_index=True).fillna("") for t in (cells, table)),
        check_dtype=False,
    )


def test_zones_need_no_database_of_the_system():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        days = pl.datetime_range(dt.date(2024, 7, 1), dt.date(2024, 7, 20), eager=True)
        model = fit(
            pl.DataFrame({"day": days.dt.replace_time_zone("Europe/Paris"), "y": range(20)})
        )
        assert model.predict_one({"day": "2024-07-02 22:00 UTC"})["prediction"] == pytest.approx(2)
        assert model.predict_one({"day": "2024-07-03 07:00 Asia/Tokyo"})[
            "prediction"
        ] == pytest.approx(2)
    finally:
        zoneinfo.reset_tzpath()


@pytest.mark.parametrize("value", ["", "<v/>", "<v></v>"])
def test_a_formula_with_no_value_is_refused(tmp_path, value):
    table, path = line(), tmp_path / "t.xlsx"
    xml = sheet_xml([["Sales"], list(table), *table.to_numpy().tolist()])
    saved_cell = f'<c r="B5"><v>{table["z"][2]}</v></c>'
    write_workbook(path, {"Data": xml.replace(saved_cell, f'<c r="B5"><f>A5*2</f>{value}</c>')})
    for job in (fit, fit(table).predict):
        with pytest.raises(InputError, match="no saved value, in 'B5'"):
            job(path)
    assert len(fit(path, drop=["z"]).predict(path)["prediction"]) == 40
    empty_text = '<c r="B5" t="str"><f>""</f><v></v></c>'
    write_workbook(path, {"Data": xml.replace(saved_cell, empty_text)})
    assert np.isnan(read(path)[1][2, 1])


def test_the_zero_that_xlsxwriter_saves_is_no_value(tmp_path):
    def workbook(cell, *values):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            sheet = book.add_worksheet()
            rows = [["x", "y"], [1, 2.5], [2, 4.5], [3, 1.5], [4, 3], [5, 5], ["Total"]]
            for row, cells in enumerate(rows):
                sheet.write_row(row, 0, cells)
            sheet.write_formula(cell, "=SUM(B2:B2)", None, *values)
        return tmp_path / "t.xlsx"

    with pytest.raises(InputError, match="no saved value, in 'B3'"):
        read(workbook("B3"))
    assert read(workbook("B3", 7))[2] == [2.5, 7, 1.5, 3, 5]
    assert read(workbook("B7"))[2] == [2.5, 4.5, 1.5, 3, 5]


def test_a_repeated_header_is_read_only_if_it_is_clear_which_is_meant():
    table = line()
    model, expected = fit(table), table["y"].to_numpy()
    joined = pd.concat([table, table["x"]], axis=1)
    np.testing.assert_allclose(model.predict(joined)["prediction"], expected)
    clashing = pd.concat([table, table["x"] + 1], axis=1)
    with pytest.raises(InputError, match="columns 1 and 4 both named 'x', which differ in row 1"):
        model.predict(clashing)
    as_fitted = fit(clashing, drop=["x.1"]).predict(clashing)
    np.testing.assert_allclose(as_fitted["prediction"], expected)


def test_a_record_with_a_misspelt_key_is_refused():
    model = fit(line())
    with pytest.raises(InputError, match="Record 2 has 'zz' but no 'z'"):
        model.predict([{"x": 1, "z": 2}, {"x": 1, "zz": 2}])
    with pytest.warns(StarhullWarning, match="no 'z'"):
        omitted = model.predict([{"x": 1, "z": 2, "id": 1}, {"x": 1, "id": 2}, {"x": 1, "z": None}])
    assert omitted["prediction"][1] == omitted["prediction"][2]


def test_a_wrong_keyword_names_the_method(tmp_path):
    table = line()
    model = fit(table)
    for name, given in [
        ("predict", [table]),
        ("predict_one", [{"x": 1, "z": 2}]),
        ("evaluate", [table]),
        ("explain", [table]),
        ("calibrate", [table]),
        ("monitor", [table, tmp_path / "state.json"]),
    ]:
        with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected .* 'colour'"):
            getattr(model, name)(*given, colour="x")


def test_options_take_headers_that_are_numbers():
    table = pd.DataFrame(line().assign(w=1, junk=range(40)).to_numpy())
    model = starhull.fit_table(table, 2, increasing=[1], drop=4, weight=np.int64(3), n_jobs=1)
    assert [feature.name for feature in model.schema.features] == ["0", "1"]
    assert list(model.predict(table, keep=[4])) == [4, "prediction"]
    X = table[[0, 1]].to_numpy()
    predicted = starhull.TableRegressor(decreasing=[1], n_jobs=1).fit(X, table[2]).predict
    assert predicted([[5, 9]]) <= predicted([[5, 1]])
    exposed = starhull.TableRegressor(exposure=1, n_jobs=1).fit(abs(X) + 1, abs(table[2]))
    assert exposed.predict([[5, 6]]) == pytest.approx(3 * exposed.predict([[5, 2]]))
