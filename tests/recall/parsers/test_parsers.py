from datetime import date, datetime

import pytest
from docx.oxml.ns import nsdecls
from docx.oxml.parser import parse_xml
from hypothesis import given
from hypothesis import strategies as st

from recall.parsers import UnreadableFile, parse
from recall.parsers.child import Reader
from recalld_core.limits import Limits
from tests.recall.parsers.samples import encrypted_pdf, excel, pdf, saved, word, zip_of_zeros

PLANS = "Plan: Café; Price: 12\n\nPlan: Team, large; Price: 40"
CLEAN = {
    "note.txt": "Zoë\u2019s refund is £40.\nIt is paid in 14 days.\n",
    "note.md": "# Café\n\nZoë\u2019s refund is £40.\n\n## Parking\n\nNorth side.\n",
    "page.html": '<meta charset="utf-8">\n<h1>Café</h1>\n<p>Zoë\u2019s refund\nis £40.</p>\n',
    "plans.csv": 'Plan,Price\nCafé,12\n"Team, large",40\n',
    "faq.jsonl": '{"q": "Café open?"}\n{"q": "£40?"}\n',
}


def text_of(name, content):
    return parse(content if isinstance(content, bytes) else content.encode(), name=name).text


def sections_of(name, content):
    """(page or heading, text) for each section."""
    document = parse(content if isinstance(content, bytes) else content.encode(), name=name)
    ends = [section.start for section in document.outline[1:]] + [None]
    return [
        (section.page or section.heading, document.text[section.start : end].strip())
        for section, end in zip(document.outline, ends, strict=True)
    ]


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_file_as_people_save_it_reads_as_the_clean_one(name, encoding, ending):
    content = CLEAN[name].replace("\n", ending).encode(encoding)

    assert parse(content, name=name.upper()) == parse(CLEAN[name].encode(), name=name)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN["plans.csv"],
        "Plan;Price\nCafé;12\nTeam, large;40",
        "Plan\tPrice\nCafé\t12\nTeam, large\t40",
        f"```csv\n{CLEAN['plans.csv']}```\n",
        "sep=;\nPlan;Price\nCafé;12\nTeam, large;40",
        "\n;\nPlan;Price\n\nCafé;12\n;\nTeam, large;40\n;\n",
        "Our plans, by price\n\nPlan;Price\nCafé;12\nTeam, large;40",
        "Our plans;\nPlan;Price\nCafé;12\nTeam, large;40",
        ";Plan ;Price;\n; Café;12;\n;Team, large;40;",
    ],
)
def test_a_table_keeps_each_value_with_its_columns_name(content):
    assert text_of("plans.csv", content) == PLANS


def test_a_title_above_the_header_becomes_the_heading():
    content = "Price list\nExported,today\nPlan,Price,Seats\nBasic,12,1\nTeam,40,\n"

    assert sections_of("plans.csv", content) == [
        ("Price list / Exported; today", "Plan: Basic; Price: 12; Seats: 1\n\nPlan: Team; Price: 40")
    ]


def test_no_value_is_lost_for_want_of_a_name():
    assert text_of("t.csv", ",a,b\nx,1,2\ny,3,4,extra") == "x; a: 1; b: 2\n\ny; a: 3; b: 4; extra"
    assert text_of("t.csv", "Question\nWhy?\nWhen, then?\nHow?").count("Question: ") == 3


def test_each_visible_sheet_is_a_section_with_values_as_they_are_shown():
    workbook = excel(
        Plans=[["Our plans"], [], ["Plan", "Price"], ["Café", 12], [], ["Team, large", 40.0]],
        Log=[
            ["Team", "When", "Share"],
            ["A", date(2026, 3, 1), 0.1 + 0.2],
            [None, datetime.fromisoformat("2026-01-01T09:00"), True],
        ],
        Salaries=[["Name", "Pay"], ["Ana", 1]],
    )
    workbook["Log"].merge_cells("A2:A3")
    workbook["Salaries"].sheet_state = "hidden"

    assert sections_of("plans.xlsx", saved(workbook)) == [
        ("Plans / Our plans", f"Our plans\n\n{PLANS}"),
        ("Log", "Team: A; When: 2026-03-01; Share: 0.3\n\nTeam: A; When: 2026-01-01 9:00:00; Share: TRUE"),
    ]


def test_markdown_is_kept_as_written_and_divided_at_its_real_headings():
    front, code = "---\ntitle: Help\n---\n\n", "# Help\n\n## The *first* step\n\n```\n# a comment\n```\n\n"
    content = front + code + "Parking\n---\nNorth side.\n"

    assert text_of("a.md", content) == content
    assert sections_of("a.md", content) == [
        ("The first step", code.strip()),
        ("Parking", "Parking\n---\nNorth side."),
    ]


@given(st.text("#-=`> a\n\0", max_size=40).filter(lambda text: text.replace("\0", "").strip()))
def test_any_markdown_comes_back_whole(content):
    assert text_of("a.md", content).strip() == content.replace("\0", "").strip()


def test_a_web_page_loses_its_navigation_and_scripts():
    page = """<title>Site</title><style>p {}</style><header><a>Sign in</a></header><nav><nav>Home</nav></nav>
        <div class="breadcrumbs">Help &gt; Money</div><script>track()</script><!-- note -->
        <article><header><h1>Re<b>funds</b></h1></header><p>Paid in <i>14</i>
        days &amp; no<br>later.</p><ul><li>One<li>Two</ul>
        <h2>Plans</h2><table><tr><th>Plan<th>Price<tr><td>Café<td>12<tr><td><p>Team,<p>large<td>40</table>
        </article><aside><a href="/more">Related</a></aside><footer>Imprint</footer>"""

    assert sections_of("a.html", page) == [
        ("Refunds", "Refunds\n\nPaid in 14 days & no\nlater.\n\nOne\n\nTwo"),
        ("Plans", f"Plans\n\n{PLANS}"),
    ]


def test_a_web_pages_spanning_cells_old_encodings_and_unclosed_tags_are_read():
    spans = "<table><tr><th>Team<th>Name<tr><td rowspan=2>A<td>Ana<tr><td>Bo</table>"

    assert text_of("a.htm", spans) == "Team: A; Name: Ana\n\nTeam: A; Name: Bo"
    assert text_of("a.htm", "<table><tr><th>Size<td>4<tr><th>Mass<td>2</table>") == "Size: 4\n\nMass: 2"
    assert text_of("a.htm", '<meta charset="windows-1251"><p>Привет'.encode("cp1251")) == "Привет"
    assert text_of("a.htm", "<span>" * 3000 + "Deep") == "Deep"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<main hidden>Loading</main><main>Refunds</main>", "Refunds"),
        ("<main></main><article>Refunds</article>", "Refunds"),
        ("<h1>Our<br>refunds</h1><pre>one<br>two</pre>", "Our refunds\n\none\ntwo"),
        (
            "<table><tr><td>Monday<td>9 to 5<tr><td>Friday<td>9 to 1</table>",
            "Monday: 9 to 5\n\nFriday: 9 to 1",
        ),
    ],
    ids=["hidden main", "empty main", "line breaks", "no header"],
)
def test_a_web_page_reads_as_a_browser_shows_it(page, text):
    assert text_of("a.html", page) == text


def test_a_pdf_is_divided_into_its_pages():
    assert sections_of("a.pdf", pdf("One.", "", "Three.")) == [(1, "One."), (3, "Three.")]


def test_a_word_document_has_its_headings_tables_and_tracked_changes():
    document = word(
        "# Refunds", "Paid in ", "# Plans", [["Plan", "Price"], ["Café", "12"], ["Team, large", "40"]]
    )
    for change in ("del", "ins"):
        run = (
            "<w:r><w:delText>30 days.</w:delText></w:r>"
            if change == "del"
            else "<w:r><w:t>14 days.</w:t></w:r>"
        )
        document.paragraphs[1]._p.append(parse_xml(f"<w:{change} {nsdecls('w')}>{run}</w:{change}>"))

    assert sections_of("a.docx", saved(document)) == [
        ("Refunds", "Refunds\n\nPaid in 14 days."),
        ("Plans", f"Plans\n\n{PLANS}"),
    ]


def test_json_lines_name_each_value_by_its_path():
    content = '{"by": {"name": "Ana", "vip": true}, "tags": ["a", 2], "no": null}\n// A note\n"Plain"'

    assert text_of("a.jsonl", content) == "by.name: Ana; by.vip: true; tags: a; tags: 2\n\nPlain"


@pytest.fixture(scope="module")
def reader():
    with Reader(Limits(text_chars=1000)) as reader:
        yield reader


BAD_FILES = {
    "scan.pdf": (lambda: pdf(""), "scanned"),
    "locked.pdf": (encrypted_pdf, "encrypted"),
    "cut.pdf": (lambda: pdf("One.", "Two.")[:-200], "cut short"),
    "cut.docx": (lambda: saved(word("One."))[:-200], "cut short"),
    "cut.xlsx": (lambda: saved(excel(A=[["a"]]))[:-200], "cut short"),
    "cut.csv": (lambda: b'a,b\n1,"2\n3,4', "row 2 is never closed"),
    "cut.jsonl": (lambda: b'{"a": 1}\n\n{"a": "b', "Line 3 is not valid JSON"),
    "comma.json": (lambda: b'[\n{"a": 1}\n{"a": 2}\n]', "at line 3, column 1"),
    "locked.xlsx": (lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "encrypted"),
    "sheet.docx": (lambda: saved(excel(A=[["a"]])), "not a Word document"),
    "letter.xlsx": (lambda: saved(word("One.")), "not an Excel workbook"),
    "bomb.docx": (lambda: zip_of_zeros(201), "expands to 210,763,776 bytes"),
    "renamed.txt": (lambda: pdf("One."), "not text"),
    "blank.html": (lambda: b"<script>go()</script>", "holds no text"),
    "long.txt": (lambda: b"a" * 1001, "1,001 characters"),
    "song.mp3": (lambda: b"ID3", "cannot be read"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause_and_the_next_is_read(reader, name):
    make, cause = BAD_FILES[name]

    with pytest.raises(UnreadableFile, match=cause):
        reader.read(make(), name=name)
    assert reader.read(b"Fine.", name="next.txt").text == "Fine."


def test_a_file_that_takes_too_long_is_stopped():
    with Reader(Limits(parse_seconds=1)) as reader, pytest.raises(UnreadableFile, match="over 1 seconds"):
        reader.read(b"- a\n" * 2_000_000, name="endless.md")


def test_a_file_that_takes_too_much_memory_costs_only_itself():
    with Reader(Limits(parse_memory_bytes=200 * 2**20)) as reader:
        with pytest.raises(UnreadableFile, match="200 MB of memory"):
            reader.read(b"[" + b"[]," * 5_000_000 + b"[]]", name="lists.jsonl")
        assert reader.read(b"Fine.", name="next.txt").text == "Fine."
