from datetime import date, datetime

import openpyxl
import pytest

from mailq import InvalidMail
from mailq.merge.table import Table

CLEAN = 'First Name,Email,Amount\nZoë,zoe@example.org,"12,50"\nBo,bo@example.org,007\n'
SEMICOLONS = "First Name;Email;Amount\nZoë;zoe@example.org;12,50\nBo;bo@example.org;007\n"
EXPECTED = [("zoe@example.org", "Zoë", "12,50"), ("bo@example.org", "Bo", "007")]


@pytest.fixture
def rows(site):
    def rows(content, name="people.csv", **options):
        path = site.home / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Table(path, **options))

    return rows


def dedup_bytes(rows):
    return [(row.to, row.values["first_name"], row.values["amount"]) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", " | "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("First Name,Email,Amount", "FIRST NAME, E-Mail ,amount"),
        CLEAN.replace("First Name,Email", "FirstName,Email Address"),
        CLEAN.replace("Email", "Work e-mail"),
        "Customers, March, by email\nExported by bo@example.org;;\nEmail;;\n;;\n" + SEMICOLONS,
        "Customers, March, all, by email\n" + CLEAN,
        "\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Bo,", "First Name,Email,Amount\nBo,"),
        CLEAN.replace("bo@example.org", "\u00a0bo@example.org "),
    ],
)
def test_csv_as_spreadsheets_save_it(rows, content):
    assert dedup_bytes(rows(content)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_not_guessed(rows, encoding):
    with pytest.raises(InvalidMail, match=f"--encoding {encoding}"):
        rows(CLEAN.encode(encoding))
    assert dedup_bytes(rows(None, encoding=encoding)) == EXPECTED


def test_rows_have_the_numbers_that_a_spreadsheet_shows(rows):
    found = rows('Title\n\nEmail,Note\na@example.org,"two\nlines"\n\nb@example.org,x,extra\n')
    assert [(row.number, bool(row.fault)) for row in found] == [(4, False), (6, True)]


def test_the_address_column_can_be_chosen(rows):
    content = "Email,Billing Email,Address\na@example.org,b@example.org,1 High St\n"
    assert rows(content)[0].to == "a@example.org"
    assert rows(content, to_column="billing email")[0].to == "b@example.org"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "it is empty"),
        ("Ann,a@example.org\n", "no header row"),
        ("Name;Contact\nAnn;a@example.org\n", "'Name', 'Contact'.*--to-column"),
        ("Home Email,Work Email\na@example.org,b@example.org\n", "could be in 'Home Email' and 'Work Email'"),
        ("Email,Name,NAME\na@example.org,a,b\n", "'Name' and 'NAME' are both name"),
        ('Email,Name\na@example.org,"Ann\nb@example.org,Bo\n', "row 2 is not valid CSV"),
        pytest.param("Email\n" + "a" * 2_000_000, "line of over 1 MB", id="endless line"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_cause(rows, content, words):
    with pytest.raises(InvalidMail, match=words):
        rows(content)


def test_json_lines_keep_their_types(rows):
    content = '\ufeff{"E-mail": "a@example.org", "Items": [1], "price": 12.50, "note": null}\r\n\n[1]\n{"x": 1}\n{oops'
    good, *bad = rows(content, "people.jsonl")
    assert (good.to, good.values["items"], good.values["note"]) == ("a@example.org", [1], "")
    assert str(good.values["price"]) == "12.50"
    assert [row.number for row in bad if row.fault] == [3, 4, 5]


def workbook(site, **sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for place, value in cells.items():
            sheet[place] = value
    book.save(site.home / "people.xlsx")


def test_a_workbook_s_cells_read_as_text(site, rows):
    values = ["a@example.org", 1042, 0.1 + 0.2, date(2027, 3, 4), datetime(2027, 3, 4, 9, 30), True, None]
    titles = ["Email", "No", "Sum", "Day", "At", "Paid", "Note"]
    cells = {
        f"{c}{n}": value for n, line in ((5, titles), (7, values)) for c, value in zip("CDEFGHI", line, strict=True)
    }
    workbook(site, notes={"A1": "Read me"}, people={"C3": "Customers", **cells})
    (row,) = rows(None, "people.xlsx")
    assert row.number == 7
    assert list(row.values.values()) == ["a@example.org", "1042", "0.3", "2027-03-04", "2027-03-04 09:30", "TRUE", ""]


def test_one_of_several_sheets_must_be_chosen(site, rows):
    workbook(site, **{name: {"A1": "Email", "A2": f"{name}@example.org"} for name in ("old", "new")})
    with pytest.raises(InvalidMail, match="choose with --sheet"):
        rows(None, "people.xlsx")
    assert rows(None, "people.xlsx", sheet="NEW")[0].to == "new@example.org"


def test_a_broken_or_boundless_workbook_is_refused(site, rows):
    with pytest.raises(InvalidMail, match="not a readable workbook"):
        rows(CLEAN, "people.xlsx")
    workbook(site, people={"A1": "Email", "XFD1048576": "stray"})
    with pytest.raises(InvalidMail, match="reaches to XFD1048576"):
        rows(None, "people.xlsx")


FORMATS = [
    (1250.5, '"$"#,##0.00', "$1,250.50"),
    (12.5, "0.00", "12.50"),
    (2.675, "0.00", "2.68"),
    (-12.5, "#,##0.00\\ [$€-407]", "-12.50 €"),
    (-12.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(12.50)"),
    (-12.5, "[$£-809]0.00;[Red][$£-809]0.00", "-£12.50"),
    (0.2, "0%", "20%"),
    (123, "00000", "00123"),
    (1.5, '0.0# "kg"', "1.5 kg"),
    (1500, "0.00E+00", "1500"),
    (4915112345678, "General", "4915112345678"),
]


def test_a_workbook_s_numbers_read_as_their_cells_show_them(site, rows):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["C2"] = "Email", "Amount"
    for row, (number, code, _) in enumerate(FORMATS, 3):
        book.active.cell(row, 2, "a@example.org")
        book.active.cell(row, 3, number).number_format = code
    book.save(site.home / "people.xlsx")
    assert [row.values["amount"] for row in rows(None, "people.xlsx")] == [text for _, _, text in FORMATS]
