"""Further inputs for each kind of misreading, from real producers where one can write them.

Chromium and LibreOffice printed `produced/newsletter.html`, and a page followed by a picture (`scan`).
LibreOffice printed `produced/handbook.fodt` and saved it as a Word file. It also saved `safety` and `rooms`.
"""

from email.message import EmailMessage

import pytest

from tests.recall.parsers.samples import excel, saved, word
from tests.recall.parsers.test_meaning import PRODUCED, at, drawn, lines_of, read

KILN = "Members may book the kiln for two firings in each month, and must clean the shelves afterwards."
GLAZE = "The glaze room stays locked on Sundays, so ask the warden for the key before the weekend."
NEWSLETTERS = ["newsletter-chromium.pdf", "newsletter-libreoffice.pdf"]


def produced(name):
    return read(name, (PRODUCED / name).read_bytes())


def flowing(name):
    return " ".join(produced(name).text.split())


@pytest.mark.parametrize("name", ["newsletter-chromium.pdf", "handbook-libreoffice.pdf", "handbook.docx"])
def test_two_columns_are_read_one_after_the_other(name):
    assert f"{KILN} {GLAZE}" in flowing(name)


@pytest.mark.parametrize("name", NEWSLETTERS)
def test_codes_and_compounds_keep_their_hyphens_and_a_split_word_is_joined(name):
    for words in ("part KLN-R40 for", "a kiln-dried frame", "is permitted."):
        assert words in flowing(name)


@pytest.mark.parametrize("name", NEWSLETTERS)
def test_a_value_beside_an_empty_cell_of_a_pdf_table_has_its_column_name(name):
    assert flowing(name).endswith("Item: Clay; Bought: 80.00 Item: Bowls; Sold: 45.00")


def test_the_fields_of_a_libreoffice_form_follow_their_labels():
    assert "Member: Ines Varga Locker: LK-0419" in flowing("handbook-libreoffice.pdf")


@pytest.mark.parametrize("name", ["handbook-libreoffice.pdf", "handbook.docx"])
def test_a_header_and_footer_are_stored_once_and_equations_keep_their_meaning(name):
    text = flowing(name)

    assert (text.count("Handbook HB-207"), text.count("Valid until 4 May 2028")) == (1, 1)
    assert "Thefeeis((w+3)/12)Theareais3.14r²" in text.replace(" ", "")


def test_an_underlined_word_above_another_line_is_no_fraction():
    page = at(40, 700, "Pay") + at(62, 700, "now") + at(40, 688, "or") + at(62, 688, "later")

    assert lines_of("a.pdf", drawn(f"{page} 62 698 22 0.5 re f")) == ["Pay now", "or later"]


@pytest.mark.parametrize("name", ["scan-chromium.pdf", "scan-libreoffice.pdf"])
def test_a_printed_picture_of_a_page_is_reported(name):
    [warning] = produced(name).warnings

    assert "page 2" in warning


def test_a_libreoffice_deck_has_its_table_and_notes():
    assert flowing("safety.pptx") == (
        "Kiln safety Stage: Drying; Hours: 6 Stage: Firing; Hours: 9 Notes: Never open a hot kiln."
    )


def test_a_second_table_of_words_in_a_libreoffice_sheet_has_its_own_names():
    assert "Warden: Tomas Supplier: Potterton; Material: Stoneware" in flowing("rooms.xlsx")


@pytest.mark.parametrize(
    ("second", "line"),
    [
        ("Supplier,Material", "Supplier: Potterton; Material: Stoneware"),
        ("KILN,CLAY", "KILN: Potterton; CLAY: Stoneware"),
        ("ROOM,Clay", "ROOM: Potterton; Clay: Stoneware"),
        ("Drying,Petra", "ROOM: Potterton; WARDEN: Stoneware"),
    ],
)
def test_words_after_one_empty_row_start_a_table_only_if_they_look_like_names(second, line):
    content = f"ROOM,WARDEN\nGlazing,Ines\nThrowing,Tomas\n\n{second}\nPotterton,Stoneware"

    assert lines_of("a.csv", content)[-1] == line


@pytest.mark.parametrize("attribute", ['id="menu"', 'class="sidebar"'])
def test_a_menu_of_dishes_is_kept_and_a_menu_of_links_is_not(attribute):
    links = '<div class="menu"><a href="/">Home</a> <a href="/a">About</a></div>'
    page = f"{links}<div {attribute}><ul><li>Plum tart contains almonds</li></ul></div><p>Open daily.</p>"

    assert lines_of("a.html", page) == ["Plum tart contains almonds", "Open daily."]


@pytest.mark.parametrize(("charset", "transfer"), [("koi8-r", "base64"), ("cp1251", "quoted-printable")])
def test_an_email_in_a_code_page_is_decoded(charset, transfer):
    message = EmailMessage()
    message["Subject"] = "Доставка"
    message.set_content("<p>Печь привезут в пятницу.</p>", subtype="html", charset=charset, cte=transfer)

    text = read("a.eml", message.as_bytes()).text

    assert "Доставка" in text
    assert text.endswith("Печь привезут в пятницу.")


@pytest.mark.parametrize(
    ("note", "encoding"),
    [("Zażółć gęślą jaźń przed wysyłką zamówienia", "cp1250"), ("注文は金曜日に発送されます", "cp932")],
)
def test_a_table_in_a_code_page_is_decoded(note, encoding):
    assert lines_of("a.csv", f"Id,Note\n1,{note}\n".encode(encoding)) == [f"Id: 1; Note: {note}"]


def test_unsaved_formulas_are_counted_over_all_sheets():
    workbook = excel(A=[["Item", "Count"], ["Nut", "=1+1"]], B=[["Item", "Count"], ["Pin", "=A!B2"]])

    assert read("a.xlsx", saved(workbook)).warnings[0].startswith("2 formulas have no saved value.")


@pytest.mark.parametrize(
    ("font", "typed", "width", "shown"),
    [
        ("BAAAAA+OpenSymbol", "m", 576, "µ"),
        ("BAAAAA+OpenSymbol", "\uf0a8", 891, "☐"),
        ("BAAAAA+OpenSymbol", "\uf0fe", 891, "☑"),
        ("BAAAAA+OpenSymbol", "q", 521, "θ"),
        ("BCDEEE+Wingdings-Regular", "\uf0fc", 786, "✓"),
        ("Wingdings2", "R", 891, "☑"),
        ("SymbolMT", "µ", 576, "µ"),
        ("SegoeUISymbol", "m", 861, "m"),
    ],
)
def test_a_symbol_font_in_a_pdf_gives_the_sign_that_it_draws(font, typed, width, shown):
    letters = f"1 beginbfchar <41> <{ord(typed):04x}> endbfchar"
    second = (
        f"/F2 << /Type /Font /Subtype /TrueType /BaseFont /{font} /FirstChar 65 /LastChar 65 "
        f"/Widths [{width}] /ToUnicode 6 0 R >>"
    )
    content = drawn("BT /F1 10 Tf 40 700 Td (Take 5 ) Tj /F2 10 Tf (A) Tj /F1 10 Tf (g daily) Tj ET")
    content = content.replace(b"/F1 3 0 R", f"/F1 3 0 R {second}".encode())
    content = content.replace(b"null", f"<< /Length {len(letters)} >>\nstream\n{letters}\nendstream".encode())

    assert lines_of("a.pdf", content) == [f"Take 5 {shown}g daily"]


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (
            [["Name", "Ana Roy", "Date", "3 May 2026"], ["Department", "Sales", "Phone", "555 0101"]],
            ["Name: Ana Roy; Date: 3 May 2026", "Department: Sales; Phone: 555 0101"],
        ),
        (
            [["Boat:", "Tern", "Berth:", "North"], ["Flag:", "", "Hull:", "Oak"]],
            ["Boat: Tern; Berth: North", "Flag:; Hull: Oak"],
        ),
        (
            [["Boat", "Berth", "Flag", "Hull"], ["Tern", "North", "Malta", "Oak"]],
            ["Boat: Tern; Berth: North; Flag: Malta; Hull: Oak"],
        ),
        (
            [["Old name", "Type", "New name", "Note"], ["phone", "text", "contact", "kept"]],
            ["Old name: phone; Type: text; New name: contact; Note: kept"],
        ),
    ],
)
def test_a_form_with_two_fields_to_a_line_is_told_from_a_table_with_a_header(rows, lines):
    assert lines_of("a.docx", saved(word(rows))) == lines


def test_an_icon_in_a_cell_is_stored_as_its_label_and_reported_if_it_has_none():
    page = (
        "<table><tr><th>Feature<th>Free<th>Pro"
        "<tr><td>Backups<td><img alt=No><img alt=Old hidden><td><i aria-label=Yes></i>"
        "<tr><td>Support<td><img src=a.png><td>Daily <img alt=clock></table>"
    )

    assert lines_of("a.html", page) == [
        "Feature: Backups; Free: No; Pro: Yes",
        "Feature: Support; Pro: Daily",
    ]
    assert "picture" in read("a.html", page).warnings[-1].lower()
