"""The stored text is what a person sees, and what is left out is said.

`produced/rules.html` was printed by Chromium, and saved as a Word file and printed by LibreOffice.
LibreOffice also saved both `stock` workbooks.
"""

import io
from email.message import EmailMessage
from pathlib import Path

import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml
from PIL import Image, ImageDraw

from recall.parsers import HAS_OCR, UnreadableFile, parse, parser_version
from recall.parsers.child import Reader
from recalld_core.limits import Limits
from tests.recall.parsers.samples import excel, saved, word

PRODUCED = Path(__file__).parent / "produced"


def read(name, content):
    return parse(content if isinstance(content, bytes) else content.encode(), name=name)


def lines_of(name, content):
    return [line for line in read(name, content).text.splitlines() if line]


def drawn(*pages, annotations="", form=""):
    """Make a PDF from each page's drawing commands."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {form} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for page in pages:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Annots [{annotations and '6 0 R'}] "
            f"/Resources << /Font << /F1 3 0 R >> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(page)} >>\nstream\n{page}\nendstream",
        ]
    body = "".join(
        f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate([*objects, annotations or "null"], 1)
    )
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def at(x, y, text):
    return f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET "


@pytest.mark.parametrize("name", ["rules.html", "rules.docx", "rules-chromium.pdf", "rules-libreoffice.pdf"])
def test_one_page_says_the_same_whichever_program_saved_it(name):
    content = (PRODUCED / name).read_bytes()

    assert lines_of(name, content) == [
        "Harbour rules",
        "Boats may moor overnight. The fee is 25 euros.",
        "The winch lasts 10⁵ turns. Test for CO₂ daily. A berth costs $90² a week.",
        "1. Pay on arrival.",
        "2. Leave by noon.",
        "Berth: North; Summer / Day: 12; Summer / Week: 70; Winter / Week: 40",
        "Berth: South; Summer / Week: 90; Winter / Day: 9; Winter / Week: 55",
        "The owner is below.",
        "Owner: Mira Holt",
        "Vessel: Blue Tern",
        "Length: 9 m",
    ]
    assert read(name, content).warnings == ("Crossed-out text was left out.",)


@pytest.mark.parametrize("name", ["stock.xlsx", "stock.xls"])
def test_a_sheet_has_its_formats_units_and_second_table_but_no_hidden_column(name):
    content = (PRODUCED / name).read_bytes()

    assert lines_of(name, content) == [
        "Part: Rope; Share: 12.5%; Mass (kg): 2; Due: 01.03.2026",
        "Part: Chain; Share: 50.0%; Mass (kg): 40; Due: 02.03.2026",
        "Depot: North; Keeper: Ana",
        "Depot: South",
    ]
    assert read(name, content).warnings == ("Crossed-out text was left out.", "1 hidden column was left out.")


def test_filtered_rows_are_kept_and_formulas_with_no_value_are_counted():
    workbook = excel(A=[["Item", "Count"], ["Nut", 1], ["Bolt", 2], ["All", "=B2+B3"]])
    workbook["A"].auto_filter.ref = "A1:B4"
    workbook["A"].row_dimensions[3].hidden = True

    document = read("a.xlsx", saved(workbook))

    assert "Item: Bolt; Count: 2" in document.text
    assert document.warnings[0].startswith("1 formula has no saved value.")


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (
            "Hall,Day,,Night,\n,Low,High,Low,High\nA,1,2,3,4",
            ["Hall: A; Day / Low: 1; Day / High: 2; Night / Low: 3; Night / High: 4"],
        ),
        ("Part,Mass\n,kg\nRope,2", ["Part: Rope; Mass (kg): 2"]),
        ("Part,Mass\nRope,2\n\nPort,Fee\nOslo,9", ["Part: Rope; Mass: 2", "Port: Oslo; Fee: 9"]),
        (
            "Part,Mass\nRope,2\n\nNail,n/a\nPin,9",
            ["Part: Rope; Mass: 2", "Part: Nail; Mass: n/a", "Part: Pin; Mass: 9"],
        ),
        ("Part,Mass,,Port,Fee\nRope,2,,Oslo,9", ["Part: Rope; Mass: 2", "Port: Oslo; Fee: 9"]),
        ("Holder,Ana Roy\nAge,34\nTown,Oslo", ["Holder: Ana Roy", "Age: 34", "Town: Oslo"]),
        ("Land,2025,2026\nPeru,4,5", ["Land: Peru; 2025: 4; 2026: 5"]),
        ("Rope,2,red\nPin,9,blue", ["Rope; 2; red", "Pin; 9; blue"]),
        (
            'Name\tNote\nA\t"Big" one\nB\t"open\nC\t12"',
            ['Name: A; Note: "Big" one', 'Name: B; Note: "open', 'Name: C; Note: 12"'],
        ),
        ("Answer\nYes, daily\nNo\nMaybe", ["Answer: Yes, daily", "Answer: No", "Answer: Maybe"]),
    ],
    ids=[
        "two rows",
        "units",
        "second",
        "gap",
        "beside",
        "pairs",
        "years",
        "no header",
        "quotes",
        "one column",
    ],
)
def test_each_value_of_a_table_has_its_own_name_and_no_other(content, lines):
    assert lines_of("a.csv", content) == lines


def test_every_row_of_a_markdown_table_has_the_column_names():
    content = "# Fees\n\n| Port | Fee |\n|---|--:|\n| Oslo | 9 |\n| A\\|B | |\n\nEnd.\n"

    assert read("a.md", content).text == "# Fees\n\nPort: Oslo; Fee: 9\n\nPort: A|B\n\nEnd.\n"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (
            "<style>p .x{display:none} #y{display:inline}</style><p>A <i class=x>B</i> <i class=x id=y>C</i>",
            "A C",
        ),
        ("<style>@media print{p{display:none}}</style><p>A</p><div hidden>B</div>", "A"),
        ("<button aria-controls=a>Why</button><div id=a hidden>So.</div>", "Why\n\nSo."),
        ("<div class=faq><h3>Why</h3><p style='display:none'>So.</p></div>", "Why\n\nSo."),
        (
            "<div class=menu><a href=/>Home</a></div><main>A</main><div id=sidebar>Open at 9</div>",
            "A\n\nOpen at 9",
        ),
        ("<ol type=a start=2><li><p>B<li value=5>E</ol>", "b. B\n\ne. E"),
        ("5 <font face=Symbol>m</font>g on the 1<sup>st</sup>", "5 µg on the 1st"),
        ("<math><mn>3</mn><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "3(1/x²)"),
    ],
)
def test_a_web_page_follows_its_styles_and_keeps_folded_answers(page, text):
    assert read("a.html", page).text == text


def test_word_text_inherits_its_look_and_keeps_symbols_equations_and_margins():
    document = word("Give 5 ")
    document.styles.add_style("Gone", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Aside", WD_STYLE_TYPE.CHARACTER).base_style = document.styles["Gone"]
    paragraph = document.paragraphs[0]
    paragraph.add_run("or 50 ", style="Aside")
    paragraph._p.append(
        parse_xml(f'<w:r {nsdecls("w")}><w:sym w:font="Symbol" w:char="F06D"/><w:t>g per </w:t></w:r>')
    )
    fraction = "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{fraction}</m:oMath>"))
    for text in ("Shake.", "Pour."):
        document.add_paragraph(text, style="List Number")
    for section in (document.sections[0], document.add_section()):
        section.header.is_linked_to_previous = False
        section.header.paragraphs[0].text = "Form 7"

    assert lines_of("a.docx", saved(document)) == [
        "Form 7",
        "Give 5 µg per ((a+b)/2)",
        "1. Shake.",
        "2. Pour.",
    ]


def test_a_pdf_keeps_real_hyphens_and_stores_its_header_once():
    lines = ("Ask for part KB-", "7X at the self-", "service desk in the morn-", "ing.")
    header = at(40, 770, "Desk guide")
    first = header + "".join(at(40, 700 - 12 * n, line) for n, line in enumerate(lines))

    assert lines_of("a.pdf", drawn(first, header + at(40, 700, "End."))) == [
        "Desk guide",
        "Ask for part KB-7X at the self-service desk in the morning.",
        "End.",
    ]


def test_columns_that_are_drawn_row_by_row_are_read_one_at_a_time():
    left = ["The ferry leaves the quay at", "nine and comes back when the", "tide has turned at dusk."]
    right = ["Tickets are sold on board by", "the mate, who takes cards but", "has no change for notes."]
    page = "".join(at(40, 700 - 12 * n, left[n]) + at(300, 700 - 12 * n, right[n]) for n in range(3))

    assert lines_of("a.pdf", drawn(page)) == left + right


def test_a_filled_field_follows_its_label():
    field = "<< /Type /Annot /Subtype /Widget /FT /Tx /T (a) /V (Blue Tern) /Rect [120 696 300 712] >>"
    page = at(40, 700, "Vessel:") + at(40, 650, "Sign below.")

    content = drawn(page, annotations=field, form="/AcroForm << /Fields [6 0 R] >>")

    assert lines_of("a.pdf", content) == ["Vessel: Blue Tern", "Sign below."]


def test_a_scanned_page_is_named_even_if_it_has_a_typed_number():
    scan = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID ee> EI Q " + at(300, 30, "2")

    (warning,) = read("a.pdf", drawn(at(40, 700, "Typed."), scan)).warnings

    assert "page 2" in warning


def test_a_picture_is_read_only_with_the_ocr_extra():
    picture = Image.new("RGB", (600, 120), "white")
    ImageDraw.Draw(picture).text((20, 30), "Gate code 4821", fill="black", font_size=40)
    picture.save(content := io.BytesIO(), "png")

    with Reader(Limits()) as reader:
        if HAS_OCR:
            assert reader.read(content.getvalue(), name="a.png").text == "Gate code 4821"
        else:
            with pytest.raises(UnreadableFile, match="ocr extra"):
                reader.read(content.getvalue(), name="a.png")


def test_a_deck_has_a_page_for_each_shown_slide_with_its_table_and_notes():
    deck = pptx.Presentation()
    hidden, slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    hidden.shapes.title.text, slide.shapes.title.text = "Old fees", "Fees"
    hidden.element.set("show", "0")
    table = slide.shapes.add_table(2, 2, 0, 0, 99, 99).table
    for cell, text in zip(table.iter_cells(), ("Port", "Fee", "Oslo", "9"), strict=True):
        cell.text = text
    slide.notes_slide.notes_text_frame.text = "Cash only."

    document = read("a.pptx", saved(deck))

    assert document.text == "Fees\n\nPort: Oslo; Fee: 9\n\nNotes: Cash only."
    assert (document.outline, document.warnings) == (((0, 2, "Fees"),), ("1 hidden slide was left out.",))


def mail(subject, body):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body, cte="quoted-printable")
    return message


def test_an_email_has_its_forwarded_message_and_attachments():
    message = mail("Café", "Dogs are not allowed.")
    message.add_alternative("<p>Dogs are <s>not</s> allowed.", subtype="html")
    message.add_attachment(mail("Earlier", "Zoë asked."))
    message.add_attachment(saved(word("Fees rise.")), "application", "octet-stream", filename="a.docx")
    message.add_attachment(b"MZ", "application", "octet-stream", filename="b.exe")

    assert lines_of("a.eml", bytes(message)) == [
        *("Subject: Café", "Dogs are allowed.", "Subject: Earlier", "Zoë asked."),
        *("Attachment: a.docx", "Fees rise."),
    ]
    assert "b.exe was not read" in read("a.eml", bytes(message)).warnings[-1]


def test_a_mailbox_has_a_section_for_each_message():
    content = "From a Mon\nSubject: One\n\n>From here.\n\nFrom b Tue\nSubject: Two\n\nBye.\n"

    assert lines_of("a.mbox", content) == ["Subject: One", "From here.", "Subject: Two", "Bye."]
    assert [section.heading for section in read("a.mbox", content).outline] == ["One", "Two"]


def test_json_has_a_line_for_each_record():
    content = '{"shop": "A", "items": [{"name": "Tea", "price": 2.50}, {"name": "Jam"}]}'

    assert lines_of("a.json", content) == ["shop: A", "items.name: Tea; items.price: 2.50", "items.name: Jam"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("返品は十四日以内に受け付けます。", "cp932"),
        ("Возврат принимается в течение двух недель.", "cp1251"),
        ("Zwrot pieniędzy następuje w ciągu dwóch tygodni.", "cp1250"),
        ("İade işlemi on dört gün içinde yapılır, teşekkürler.", "cp1254"),  # noqa: RUF001
        ("Name,Price\n£40,12\nTeam,40\n", "cp1252"),
    ],
)
def test_a_legacy_encoding_is_detected(text, encoding):
    assert read("a.txt", text.encode(encoding)).text == text


def test_the_child_process_takes_an_encoding_and_returns_warnings():
    with Reader(Limits()) as reader:
        assert reader.read(b"\xa340", name="a.txt", encoding="cp1250").text == "Ł40"
        assert reader.read(b"A <s>B</s>", name="a.html").warnings == ("Crossed-out text was left out.",)
        for encoding, cause in (("utf-8", "not text in the encoding utf-8"), ("rot13", "no encoding named")):
            with pytest.raises(UnreadableFile, match=cause):
                reader.read(b"\xa340", name="a.txt", encoding=encoding)


def test_every_format_of_the_first_release_has_a_newer_parser():
    assert all(
        parser_version(f"A.{end}") > 1 for end in ("txt", "md", "HTML", "pdf", "docx", "csv", "xlsx", "jsonl")
    )


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ([["Tenant", "Mira Holt"], ["Rent", "900 euros"]], ["Tenant: Mira Holt", "Rent: 900 euros"]),
        ([["Fruit", "Kilos"], ["Fig", "3"]], ["Fruit: Fig; Kilos: 3"]),
        (
            [["Name", "Ana", "Date", "1 May"], ["Town", "Oslo", "Ref", "X-1"]],
            ["Name: Ana; Date: 1 May", "Town: Oslo; Ref: X-1"],
        ),
    ],
)
def test_a_plain_word_table_has_a_header_only_if_its_first_row_names_the_rest(rows, lines):
    assert lines_of("a.docx", saved(word(rows))) == lines
