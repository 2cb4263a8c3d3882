"""Tables as agencies and statistics packages write them: flags, currencies, margins and footers."""

import numpy as np
import pandas as pd
import pytest

from starhull import InputError
from tests.tables.test_published import fit, line, read, sales, with_subtotals

TABLE = line(200)
WHOLE = np.random.default_rng(0).integers(1, 250, (200, 4))


def written(write):
    return TABLE.assign(x=[write(row, value) for row, value in enumerate(TABLE["x"])])


MEASUREMENTS = {
    "stars": lambda i, v: f"{v}{'*' * (i % 5 < 3)}",
    "stars on counts": lambda i, v: f"{v * 100:.0f}{'*' * (i % 5 < 4)}",
    "flags": lambda i, v: f"{v}{' (p)' * (i % 5 < 3)}",
    "errors": lambda i, v: f"{v} \u00b1 0.{i}",
    "errors in ASCII": lambda i, v: f"{v - 5:.2f} +/- 0.{i}",
    "intervals": lambda i, v: f"{v} ({v - 1:.1f}-{v + 1:.1f})",
    "thousands and millions": lambda i, v: f"${v * 100:.0f}K" if i % 9 else f"${v}M",
    "Fortran": lambda i, v: f"{v / 100:.3E}".replace("E", "D"),
    "formulas": lambda i, v: f'="{v}"',
    "a word": lambda i, v: f"approx. {v}",
    "groups": lambda i, v: f"{v * 1e4:,.0f} (est)",
}


@pytest.mark.parametrize("write", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_measurements_that_cannot_be_read_are_refused(write):
    for table in (written(write), written(write)[:18], pd.concat([written(write)] * 5)):
        with pytest.raises(InputError, match=r"header 'x' seems .* categorical='x' .* drop='x'"):
            read(table)


def test_they_may_be_declared_names_or_dropped():
    table = pd.concat([written(MEASUREMENTS["stars"])] * 2)
    assert fit(table, categorical=["x"]).schema.features[0].categories
    assert [feature.name for feature in fit(table, drop=["x"]).schema.features] == ["z"]


@pytest.mark.parametrize(
    "form",
    [
        *["{}.{}.{}", "v{}.{}", "Version {}.{}", "{}.{}rc{}", "{}.{}-beta", "arXiv:{}.{}"],
        *["{}.{}.{}.{}", "192.168.1{:02}.{}", "E{}.{}", "A-{}.{}", "INV {}{}", "rs{}{}", "#{}"],
        *["{}.{}-{}.{}", "{}.{} to {}.{}", "${}.{} - ${}.{}", "({},{}]", "{}.{}, -{}.{}"],
        *["{} High St.", "555.1{:02}.{:04}", "{}A", "[{}{},]"],
    ],
)
def test_codes_and_ranges_are_no_measurements(form):
    cells = [form.format(*numbers[:3] % 100, numbers[3]) for numbers in WHOLE]
    assert "z" in read(TABLE.assign(x=cells))[0]


def test_versions_and_diagnoses_are_categories():
    versions = [f"Firefox {90 + a % 10}.{b % 4}" for a, b, *_ in WHOLE]
    diagnoses = [f"{'V' * int(a % 5 == 0)}{a % 30 + 10}.{b % 2}" for a, b, *_ in WHOLE]
    for cells in (versions, diagnoses):
        assert fit(TABLE.assign(x=cells)).schema.features[0].categories


@pytest.mark.parametrize("sign", ["USD ", "CHF\u00a0", "EUR", "US$", "R$ ", "kr ", "Rs. ", "Rs."])
def test_a_currency_may_be_in_letters(saved, sign):
    table = written(lambda i, v: f"{'-' * (i % 2)}{sign}{v}")
    expected = TABLE["x"] * np.resize([1, -1], 200)
    with_commas = table.to_csv(index=False, sep=";").replace(".", ",").replace("Rs,", "Rs.")
    for given in (table, saved(with_commas)):
        assert read(given)[1][:, 0].tolist() == expected.tolist()
    model = fit(table)
    assert model.predict_one({"x": f"{sign}2.5", "z": 1}) == model.predict_one({"x": 2.5, "z": 1})
    for predict, given in [(model.predict_one, "GBP 2.5"), (model.predict, ["$2.5"])]:
        with pytest.raises(InputError, match="another sign"):
            predict({"x": given, "z": 1 if isinstance(given, str) else [1]})
    with pytest.raises(InputError, match="another scale"):
        read(table.assign(x=table["x"].mask(table.index == 7, "GBP 2.5")))


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("{:%d%b%Y}", "3D"),
        ("{:%d%b%y}", "3D"),
        ("{:%d%b%Y:%H:%M:%S}", "31h"),
        ("{:%d%b%Y %H:%M:%S}", "31h"),
        ("{0.year}m{0.month}", "MS"),
        ("{:%Y-M%m}", "MS"),
    ],
)
def test_the_dates_of_sas_and_stata(form, step):
    days = pd.date_range("2005-01-01", periods=200, freq=step)
    for case in (str.upper, str.lower):
        table = TABLE.assign(x=[case(form.format(day)) for day in days])
        np.testing.assert_array_equal(read(table)[1], read(TABLE.assign(x=days))[1])
    assert fit(table, time="x").summary.n_rows == 200


@pytest.mark.parametrize("label", ["All", "Both sexes", "_T", "Ensemble", "\u5408\u8a08", None])
def test_sums_are_totals_under_any_label(saved, label):
    table = sales(8).assign(y=lambda t: t["y"].round(1))
    totalled = with_subtotals(table, {"region": "{}"} | ({"shop": label} if label else {}))
    totalled = totalled.fillna({"brand": "Esso", "staff": 5})
    world = pd.DataFrame([{"region": "World", "shop": "s0", "y": table["y"].sum()}])
    for given in (totalled, pd.concat([totalled, world]), saved(totalled.to_csv(index=False))):
        assert read(given)[2] == table["y"].tolist()


def test_one_row_may_sum_the_table():
    table = TABLE.assign(state=[f"s{row}" for row in range(200)], y=WHOLE[:, 0] + 20)
    nation = pd.DataFrame([{"state": "United States", "y": table["y"].sum() + 3}])
    for given in (pd.concat([table, nation]), pd.concat([nation, table])):
        assert read(given)[2] == table["y"].tolist()
    with pytest.raises(InputError, match="totals in row 201"):
        fit(table).predict(pd.concat([table, nation.assign(x=table["x"].sum())]))


def cube(label, n_years=10):
    levels = {"year": range(n_years), "area": "NSEW", "sex": "MF", "age": "abc"}
    table = pd.MultiIndex.from_product(map(list, levels.values()), names=levels).to_frame(False)
    table["y"] = np.random.default_rng(0).integers(30, 200, len(table))
    totals = table.groupby(["year", "area", "age"], as_index=False)["y"].sum().assign(sex=label)
    return pd.concat([table, totals], ignore_index=True)


@pytest.mark.parametrize("label", ["Total", "Persons"])
@pytest.mark.parametrize("n_years", [10, 100])
def test_margins_may_be_rounded_or_suppressed(label, n_years):
    table = cube(label, n_years)
    table["y"] = (table["y"] + np.resize([1, 0, -1, -1, 1], len(table))).astype(object)
    table.loc[5::50, "y"] = ":"
    for order in (["year", "area", "sex", "age"], ["sex", "age", "year", "area"]):
        ordered = table.sort_values(order)
        assert read(ordered)[2] == [y for y in ordered["y"][ordered["sex"] != label] if y != ":"]


@pytest.mark.parametrize("label", ["Total", "All"])
def test_totals_far_from_both_ends(saved, label):
    table = sales(900).drop(columns="brand").assign(y=lambda t: t["y"].round(1))
    totalled = with_subtotals(table, {"region": "{}", "shop": label})[:-1]
    assert read(saved(totalled.to_csv(index=False)))[2] == table["y"].tolist()


@pytest.mark.parametrize("label", ["Total", "All persons"])
def test_totals_that_do_not_add_up_are_refused(label):
    table = cube(label)
    table["y"] = table["y"].mask(table["sex"] == label, table["y"] * 1.1)
    with pytest.raises(InputError, match=f"'{label}' in row 241 .* only near the sums"):
        read(table)
    assert len(read(table.replace(label, "Couples"))[2]) == len(table)


def test_large_rows_that_are_no_sums_stay():
    rng = np.random.default_rng(0)
    for count in np.resize([12, 20, 50], 60):
        sizes = np.sort(rng.lognormal(5, 2, (count, 3)).round() + 1, axis=0)
        table = pd.DataFrame(sizes, columns=["x", "z", "y"])
        assert len(read(table.assign(firm=[f"f{row}" for row in range(count)]))[2]) == count


CSV = line(5).to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        CSV + "\nSource: ONS\nNote: provisional, may change, or not, at all\n",
        CSV + "# end of file",
        CSV + "\n(5 rows affected)\n\n",
        CSV + '"Figures are rounded,so they may not add up"\n',
        CSV.replace("\n", "\n# sensor reset\n", 2),
        CSV.replace("\n", "\n# a, b, c, d, e\n", 1),
    ],
)
def test_footers_and_remarks_are_skipped(saved, text):
    for each in (text, text.replace("\n", "\r\n")):
        assert read(saved(each))[2] == pytest.approx(line(5)["y"].tolist())


@pytest.mark.parametrize("end", ["1.5\n", "New York,2\n", "#f00,1\n", "Part two\n1,2,3\n"])
def test_a_short_row_is_no_footer(saved, end):
    for footer in ("", "Source: ONS\n"):
        with pytest.raises(InputError, match=r"Line 8 .* does not have the 3 cells"):
            read(saved(CSV.replace("\n", "\n# reset\n", 1) + end + footer))


def test_the_remedy_fits_the_layout(saved):
    path = saved("-BEGIN HEADER-\nNASA/POWER, daily\nParameters: x, z, y\n-END HEADER-\n" + CSV)
    with pytest.raises(InputError, match="name it with `header`"):
        read(path)
    with pytest.raises(InputError, match="Spaces do not separate cells"):
        read(saved("x y\n1 1.5 10\n2 2.5 20\n3 4 30\n"))


def test_row_names_beside_an_empty_last_column(saved):
    y = [10, 20, 30, 40, 50]
    quoted = "".join(f'"{row}",{row}.5,{row}0,\n' for row in range(1, 6))
    assert read(saved('"x","y","e"\n' + quoted))[2] == y
    for names in ("12345", "abcde"):
        rows = "".join(f"{name},{row}.5,{row}0,\n" for row, name in enumerate(names, 1))
        with pytest.raises(InputError, match="Add ',' to the start of the header"):
            read(saved("x,y,e\n" + rows))
        for header in (",x,y,e\n", "town,x,y,\n", "id,x,y\n"):
            assert read(saved(header + rows))[2] == y
