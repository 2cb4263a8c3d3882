import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from starhull import InputError
from tests.tables.fitting import copied, read

CLEAN = "town,size,y\n" + "Köln,1.5,10.5\nRye,,20\nKöln,-3.25,30\n" * 2
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", ", "),
    "title": "Sales\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title with a comma": "Sales, by town\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("Rye", "\n,,\nRye") + "\n\n",
    "lines of spaces": "  \n" + CLEAN.replace("Rye", " \t \nRye") + " \n  ",
    "lines of spaces on Windows": CLEAN.replace("\n", "\r\n \r\n"),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,-3.5,121\n",
    "NA": CLEAN.replace(",,", ",N/A,"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


def assert_clean(table, **options):
    data = read(table, **options)
    assert [(f.name, f.categories) for f in data.schema.features] == [
        ("town", ["Köln", "Rye"]),
        ("size", None),
    ]
    np.testing.assert_array_equal(data.X, [[0, 1.5], [1, np.nan], [0, -3.25]] * 2)
    assert data.y == [10.5, 20, 30] * 2


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ways_to_save_one_table(saved, text):
    assert_clean(saved(text))


def test_frames_and_parquet(saved, tmp_path):
    path = saved(CLEAN)
    pl.read_csv(path).write_parquet(tmp_path / "table.parquet")
    for source in (
        tmp_path / "table.parquet",
        pl.read_csv(path),
        pl.read_csv(path, schema_overrides={"town": pl.Categorical}),
        pd.read_csv(path),
        pd.read_csv(path).convert_dtypes(),
        pd.read_csv(path, dtype_backend="pyarrow"),
        pd.read_csv(path).astype(object),
        pd.read_csv(path, dtype={"town": "category"}).set_axis([7, 3, 5, 1, 9, 2]),
        pd.read_csv(path)[::-1].copy()[::-1],
    ):
        assert_clean(source)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(saved, encoding):
    path = saved(CLEAN, encoding=encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*`encoding`"):
        read(path)
    assert_clean(path, encoding=encoding)


def test_wrong_encoding_late_in_the_file(saved):
    path = saved("x,y\n" + f"{'a' * 100},1\n" * 12_000 + "ö,2\n", encoding="cp1252")
    with pytest.raises(InputError, match="`encoding`"):
        read(path)


@pytest.mark.parametrize("name", ["g[1].csv", "g?.csv", "it's.csv", "g1.csv.gz", "*"])
def test_a_path_is_not_a_pattern(saved, name):
    saved("town,size,y\nWrong,1,2\n", name="g1.csv")
    assert_clean(saved(CLEAN, name=name))


@pytest.mark.parametrize("cells", [["0.25", "0.5"], ["0,25", "0,5"], ["0.25", None, "1"]])
def test_one_column(saved, cells):
    path = saved("pred\n" + "".join(f"{cell or ''}\n" for cell in cells))
    assert copied(path, "pred") == {"pred": cells}


def test_headers_stay_text(saved, tmp_path):
    names = ['a"; DROP TABLE cells; --', "rowid", "c0", "x", "X", "y"]
    frame = pl.DataFrame({name: [1.5, 2.0, float(3 + i)] * 2 for i, name in enumerate(names)})
    frame.write_parquet(tmp_path / "t.parquet")
    for source in (frame, frame.to_pandas(), saved(frame.write_csv()), tmp_path / "t.parquet"):
        data = read(source)
        assert [feature.name for feature in data.schema.features] == names[:-1]
        assert data.X[2].tolist() == [3, 4, 5, 6, 7]


def test_repeated_and_blank_headers(saved, tmp_path):
    rows = np.random.default_rng(0).random((6, 5))
    table = pd.DataFrame(rows, columns=["x", "x", "", "x.1", "y"])
    parquet.write_table(pa.table(list(rows.T), list(table)), tmp_path / "t.parquet")
    for source in (table, saved(table.to_csv(index=False)), tmp_path / "t.parquet"):
        data = read(source)
        assert data.names == ["x", "x.2", "column 3", "x.1"]
        assert "repeats the header 'x'" in data.notes
        np.testing.assert_array_equal(data.X, rows[:, :4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,z\n1,2\n", "no column 'y'. Its header has 'x', 'z'"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "Line 4 .* 2 cells"),
        ("x,y\n1,2\n  \n3,4\n5,6,7\n", "Line 5 .* 2 cells"),
        ('x,y\n1,2\n  \n"3,4\n5,6\n', "quote"),
        ('x,y\n1,2\n"3,4\n5,6\n', "quote"),
        ("x,y\ncm,kg\n1.5,2.5\n3.5,4.5\n5.5,6.5\n", "'cm' in row 1 .* units"),
        ("x,y\n-,$\n1,2\n2,4\n3,6\n4,8\n", r"'\$' in row 1 .* units"),
        ("x,y\n1,2\n1,3\n", "no column to predict 'y' from .*the same in every row"),
        (",".join(map(str, range(10_001))), "limit is 10,000"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 cut short", "Cannot read"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_only_a_likely_header_is_suggested(saved):
    path = saved("Wind,Sale Price\n1,2\n")
    with pytest.raises(InputError, match="Is it 'Sale Price'"):
        read(path, "sale_price")
    with pytest.raises(InputError, match="Its header has"):
        read(path, "island")


def test_bad_arguments(saved, tmp_path):
    for source, options, message in [
        (tmp_path / "absent.csv", {}, "No such file"),
        (tmp_path, {}, "folder"),
        ([[1, 2]], {}, "each is a dict"),
        (saved(CLEAN), {"encoding": "klingon"}, "`encoding` must be a known encoding.*'klingon'"),
        (saved(CLEAN), {"decimal": ";"}, "`decimal`"),
        (saved(CLEAN), {"date_order": "day"}, "`date_order`"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source, **options)


def test_files_need_no_heavy_library(saved, tmp_path):
    path = saved("t,day,n,y\n" + "a,2024-01-13,1,1\nb,2024-01-14,NA,0\n" * 60)
    frame = pl.read_csv(path, try_parse_dates=True)
    (tmp_path / "parts/k=1").mkdir(parents=True)
    frame.write_parquet(tmp_path / "parts/k=1/t.parquet")
    frame.write_excel(tmp_path / "t.xlsx")
    read(path).model.save(tmp_path / "m.starhull")
    script = """
import sys
from starhull.cli import main
for path in sys.argv[1:]:
    assert not main(["predict", "m.starhull", path, "--keep", "day", "-o", "p.csv"])
print(sorted({"pandas", "polars", "numba", "scipy", "narwhals"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, path, "parts", "t.xlsx"]
    assert subprocess.check_output(command, text=True, cwd=tmp_path).strip() == "[]"
