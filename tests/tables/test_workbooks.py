import datetime as dt
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest
import xlsxwriter

from starhull import InputError
from tests.tables.fitting import copied, encode, read

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def cell(value, address):
    if value is None:
        return f'<c r="{address}" s="1"/>'
    if isinstance(value, dt.datetime | dt.time):
        if isinstance(value, dt.time):
            value = dt.datetime.combine(dt.date(1899, 12, 30), value)
        days = (value - dt.datetime(1899, 12, 30)) / dt.timedelta(1)
        return f'<c r="{address}" s="1"><v>{days}</v></c>'
    if isinstance(value, bool):
        return f'<c r="{address}" t="b"><v>{value:d}</v></c>'
    if not isinstance(value, str):
        return f'<c r="{address}"><v>{value}</v></c>'
    if value.startswith("#"):
        return f'<c r="{address}" t="e"><f>1/0</f><v>{value}</v></c>'
    return f'<c r="{address}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'


def sheet_xml(rows):
    return "".join(
        f'<row r="{number}">'
        + "".join(cell(value, f"{chr(65 + j)}{number}") for j, value in enumerate(row))
        + "</row>"
        for number, row in enumerate(rows, start=1)
    )


def write_workbook(path, sheets):
    """Each sheet is a list of rows, or XML. The one named Hidden is hidden."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        entries = links = ""
        for i, (name, rows) in enumerate(sheets.items()):
            state = "hidden" if name == "Hidden" else "visible"
            entries += f'<sheet name="{name}" state="{state}" sheetId="{i + 1}" r:id="r{i}"/>'
            links += (
                f'<Relationship Id="r{i}" Type="{LINKS}/worksheet" Target="worksheets/{i}.xml"/>'
            )
            archive.writestr(
                f"xl/worksheets/{i}.xml",
                f'<worksheet {MAIN}><dimension ref="A1:XFD1048576"/><sheetData>'
                f"{rows if isinstance(rows, str) else sheet_xml(rows)}</sheetData></worksheet>",
            )
        entries = f"<sheets>{entries}</sheets>"
        root = f'<Relationship Id="r" Type="{LINKS}/officeDocument" Target="xl/workbook.xml"/>'
        for member, xml in {
            "_rels/.rels": f"<Relationships>{root}</Relationships>",
            "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
            "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{LINKS}">{entries}</workbook>',
            "xl/styles.xml": '<styleSheet><cellXfs><xf/><xf numFmtId="22"/></cellXfs></styleSheet>',
        }.items():
            archive.writestr(member, xml)
    return path


@pytest.fixture
def workbook(tmp_path):
    return lambda **sheets: write_workbook(tmp_path / "book.xlsx", sheets)


BODY = """\
0.12345678901234566,1.5e-12,1.234,TRUE,2024-02-01,1,08:00:00,01
,2,,FALSE,2024-03-05 18:30,NA,00:00:00,1
-3,4,2.5,,,2.5 kg,,b
"""
CLEAN = "x,x,2024,member,day,mixed,shift,y\n" + BODY * 3
HEADER = ["x", "x", 2024, "member", "day", "mixed", "shift", "y"]
ROWS = [
    [0.12345678901234566, 1.5e-12, 1.234, True, dt.datetime(2024, 2, 1), 1, dt.time(8), "01"],
    ["#DIV/0!", "2", "n/a", False, dt.datetime(2024, 3, 5, 18, 30), "NA", dt.time(0), 1],
    [-3, 4, 2.5, None, "#N/A", "2.5 kg", None, "b"],
] * 3
SAME = {
    "clean": [HEADER, *ROWS],
    "title": [["Sales"], [dt.datetime(2024, 1, 1)], [], HEADER, *ROWS],
    "blank rows": [[], HEADER, [], ROWS[0], [None] * 9, *ROWS[1:], [None]],
    "margin": [[], *([None, *row] for row in [HEADER, *ROWS])],
    "totals": [HEADER, *ROWS, [], ["Total", 18, 11.202, None, None, None, None, 6]],
    "footnote": [
        HEADER,
        *ROWS,
        ["Total", 18, 11.202, None, None, None, None, 6],
        ["Mean", 2],
        [],
        ["Source: us"],
    ],
}


@pytest.mark.parametrize("rows", SAME.values(), ids=SAME)
def test_a_sheet_reads_as_its_clean_csv(workbook, saved, rows):
    expected = read(saved(CLEAN), task="classification")
    data = read(workbook(Data=rows), task="classification")
    assert data.schema.classes == ["01", "1", "b"]
    assert data.schema.features == expected.schema.features
    np.testing.assert_array_equal(data.X, expected.X)
    np.testing.assert_array_equal(data.y, expected.y)


def test_a_model_of_the_csv_predicts_the_sheet(workbook, saved):
    expected = read(saved(CLEAN), task="classification")
    path = workbook(Data=SAME["title"])
    np.testing.assert_array_equal(encode(expected.schema, path), expected.X)
    assert copied(path, "day")["day"] == ["2024-02-01", "2024-03-05 18:30:00", None] * 3


def test_decimal_commas_in_text_leave_numbers_alone(workbook):
    rows = [["a", "b", "c", "y"], [1.234, "1,5", "1.234", "u"]]
    rows += [
        [2, "2.001", "5", "v"],
        [3, "3,5", "6", "v"],
        [3, "4,5", "6", "v"],
        [3, "5,5", "6", "u"],
    ]
    X = read(workbook(Data=rows)).X
    assert X[:2].tolist() == [[1.234, 1.5, 1234], [2, 2001, 5]]
    with pytest.raises(InputError, match=r"'1\.2340' in row 6 under the header 'b'"):
        read(workbook(Data=[*rows, [4, 1.234, "7", "u"]]))


def test_choosing_a_sheet(workbook):
    assert copied(workbook(Empty=[[None]], Hidden=[["h"]], Data=[["a"], [1]]), "a") == {"a": ["1"]}
    path = workbook(Empty=[], Jan=[["a"], [1]], Feb=[["b"], [2]], Hidden=[["h"]])
    assert copied(path, "b", sheet="feb") == {"b": ["2"]}
    assert copied(path, "h", sheet="Hidden") == {"h": []}
    for sheet, message in [
        (None, "sheets 'Jan', 'Feb'. Name one with `sheet`"),
        ("Mar", "no sheet 'Mar'.* 'Jan', 'Feb'"),
        ("Empty", "no header"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, sheet=sheet)


@pytest.mark.parametrize(
    ("far", "message"),
    [
        (f'<row r="1048576">{cell(1, "ZZ1048576")}</row>', "row 1,048,576 and column 702"),
        (f'<row r="3">{cell(1, "XFD3")}</row>', "column 16,384"),
        (f'<row r="999999">{"<c/>" * 99}<c><v>1</v></c></row>', "row 999,999 and column 100"),
        (f'<row r="3">{cell("#SPILL!", "A3")}</row>', "#SPILL!.* Correct it"),
    ],
    ids=["far cell", "wide", "no addresses", "unknown error"],
)
def test_bad_sheets(workbook, far, message):
    with pytest.raises(InputError, match=message):
        read(workbook(Data=sheet_xml([["a"], [1]]) + far))


def test_formats_far_from_the_table_take_no_room(workbook):
    far = f'<row r="1048576">{cell(None, "XFD1048576")}</row>'
    assert copied(workbook(Data=sheet_xml([["a"], [1]]) + far), "a") == {"a": ["1"]}


def test_the_unpacked_size_is_limited(workbook):
    with zipfile.ZipFile(path := workbook(Data=[["a"], [1]]), "a") as archive:
        archive.writestr("xl/media/large.bin", b"")
        archive.getinfo("xl/media/large.bin").file_size = 501 * 10**6
    with pytest.raises(InputError, match="unpacks to 501 MB; the limit for a workbook is 500 MB"):
        read(path)


def test_damage_gives_a_message(workbook, saved):
    sound = workbook(Data=SAME["clean"]).read_bytes()
    for damaged in (sound[:-30], sound[:99] + b"??" + sound[101:]):
        with pytest.raises(InputError, match="damaged workbook"):
            read(saved(damaged))


@pytest.mark.parametrize(
    ("start", "kind"),
    [(b"\xd0\xcf\x11\xe0", r"\.xls"), (b"<HTML>", "web page"), (b'[{"a": 1}]', "JSON")],
    ids=["xls", "html", "json"],
)
def test_other_formats_are_named(saved, start, kind):
    with pytest.raises(InputError, match=f"{kind}.* Save the table as CSV"):
        read(saved(start))


def test_other_archives_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(InputError, match="no xlsx workbook"):
        read(tmp_path / "book.ods")


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_and_durations_are_not_dates(tmp_path, date_1904):
    cells = [
        ("hh:mm", 14.5 / 24, "14:30:00"),
        (20, 0, "00:00:00"),
        ("h:mm", 1, "24:00:00"),
        ("[$-409]h:mm\\ AM/PM;@", 0.75, "18:00:00"),
        ("[h]:mm", 1.25, "30:00:00"),
        (46, 100.1, "2402:24:00"),
        ("[Red][mm]", -0.25, "-06:00:00"),
        ('d "days" h:mm', 2.5, "60:00:00"),
        ("mm:ss.00", 0.0001, "00:00:08.640"),
        ("hh:mm", dt.datetime(2024, 3, 5, 18, 30), "2024-03-05 18:30:00"),
        ("m/d h:mm", dt.datetime(1904, 1, 2, 6), "1904-01-02 06:00:00"),
        ("yyyy-mm-dd", dt.datetime(1905, 1, 2), "1905-01-02"),
        ('0.00 "hours"', 1.25, "1.25"),
    ]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        for row, (code, value, _) in enumerate(cells, start=1):
            sheet.write(row, 0, value, book.add_format({"num_format": code}))
    assert copied(tmp_path / "book.xlsx", "x")["x"] == [text for *_, text in cells]
