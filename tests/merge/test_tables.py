import re
import resource
import zipfile
from datetime import date, datetime

import jinja2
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


def fields(rows):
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
    assert fields(rows(content)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_not_guessed(rows, encoding):
    with pytest.raises(InvalidMail, match=f"--encoding {encoding}"):
        rows(CLEAN.encode(encoding))
    assert fields(rows(None, encoding=encoding)) == EXPECTED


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
    (1500, "0.00E+00", "1.50E+03"),
    (0.00099999, "##0.0E+0", "1.0E-3"),
    (20351234, "00000\\-0000", "02035-1234"),
    (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
    (5551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "555-1234"),
    (2125551234, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(212) 555-1234"),
    (-1234, "[>=100000]##\\,##\\,##0;##,##0", "-1,234"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
    (-5, '0.00 "Dr";0.00 "Cr"', "5.00 Cr"),
    (-0.001, "0.00", "0.00"),
    (1, '"yes";"yes";"no"', "yes"),
    (7, ";;;", ""),
    (1234567, '0.0,,"M"', "1.2M"),
    (1.5, "# ?/?", "1 1/2"),
    (0.3125, "# ??/16", "5/16"),
    (2.5, 'General" kg"', "2.5 kg"),
    ("A7", '"No. "@', "No. A7"),
    (32.25 / 24, "[h]:mm", "32:15"),
    (-1.5 / 24, "[h]:mm", "-1:30"),
    (90.5 / 86400, "mm:ss.0", "01:30.5"),
    (13.5 / 24, "h:mm AM/PM", "1:30 PM"),
    (0, "[$-409]h:mm\\ AM/PM;@", "12:00 AM"),
    (datetime(2027, 3, 4, 9, 5), "hh:mm", "09:05"),
    (date(2027, 3, 4), "d mmm yy", "2027-03-04"),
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


@pytest.mark.parametrize(
    "code", ["[DBNum1]0", "[$-2000000]0", "0.0.0", "0 kr", "[>100]0.0;0;0.00", "0.00 USD", "0 days", 'd "days" h:mm']
)
def test_a_format_that_cannot_be_followed_spoils_only_the_mail_that_uses_it(site, rows, code):
    book = openpyxl.Workbook()
    book.active.append(["Email", "Amount"])
    book.active.append(["a@example.org", 12])
    book.active["B2"].number_format = code
    book.save(site.home / "people.xlsx")
    (row,) = rows(None, "people.xlsx")
    assert jinja2.Template("{{ email }}").render(row.values) == "a@example.org"
    with pytest.raises(jinja2.UndefinedError, match=re.escape(f"number format {code} under 'Amount'")):
        jinja2.Template("{{ amount }}").render(row.values)


@pytest.mark.parametrize("code", ["d/m", "dddd", "mmm-yy", "d.m. h:mm", '[$-407]d"."mmmm', "yyyy-mm-dd hh:mm:ss.000"])
def test_a_date_is_read_whatever_its_format(site, rows, code):
    book = openpyxl.Workbook()
    book.active.append(["Email", "Due"])
    book.active.append(["a@example.org", datetime(2027, 3, 4, 9, 30)])
    book.active["B2"].number_format = code
    book.save(site.home / "people.xlsx")
    assert [row.values["due"] for row in rows(None, "people.xlsx")] == ["2027-03-04 09:30"]


def test_a_phone_number_formatted_as_a_duration_is_refused_with_its_row(site, rows):
    book = openpyxl.Workbook()
    for cells in (["Email", "Hours"], ["a@example.org", 1], ["b@example.org", 5551234567]):
        book.active.append(cells)
    book.active["B3"].number_format = "[h]:mm"
    book.save(site.home / "people.xlsx")
    with pytest.raises(InvalidMail, match="row 3 has a number that is too large"):
        rows(None, "people.xlsx")


def raw_workbook(site, cells, string, sheets=1):
    """One that no library would write: `cells` is the sheet's XML, and `string` its only shared string."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    workbook(site, **{f"s{number}": {} for number in range(sheets - 1)})
    with zipfile.ZipFile(site.home / "people.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    header = '<row r="1"><c r="A1" t="inlineStr"><is><t>Email</t></is></c></row>'
    for number in range(1, sheets + 1):
        parts[f"xl/worksheets/sheet{number}.xml"] = (
            f"<worksheet {main}><sheetData>{header}{cells}</sheetData></worksheet>"
        )
    parts["xl/sharedStrings.xml"] = f"<sst {main}><si><t>{string}</t></si></sst>"
    with zipfile.ZipFile(site.home / "people.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("cell", "count", "sheets", "words"),
    [
        ('<row r="{0}"><c r="A{0}" t="s"><v>0</v></c></row>', 100_000, 1, "MB of text"),
        ("<row><c t='s'><v>0</v></c></row>", 100_000, 1, "MB of text"),
        ('<row r="{0}"><c t="s" r="A{0}"><v>0</v></c></row>', 7_000, 12, "MB of text"),
        ('<row><c t="s" r="XFD1048576"><v>0</v></c></row>', 1, 1, "reaches to XFD1048576"),
        ('<row><c r="S1000000"><v>0</v></c></row>', 1, 12, "reaches to S1000000"),
    ],
)
def test_a_small_workbook_that_would_fill_the_memory_is_refused(site, cell, count, sheets, words):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    raw_workbook(site, "".join(cell.format(row) for row in range(2, count + 2)), "x" * 30_000, sheets)
    arguments = ["merge", "people.xlsx", "--template", "welcome", "--dry-run"]
    assert words in site.run(*arguments, status=2, preexec_fn=limit_memory).stderr


def test_shared_strings_and_cells_that_do_not_name_their_place_are_read(site, rows):
    raw_workbook(site, '<row><c t="s"><v>0</v></c></row>' * 2, "a@example.org")
    assert [(row.number, row.to) for row in rows(None, "people.xlsx")] == [(2, "a@example.org"), (3, "a@example.org")]
