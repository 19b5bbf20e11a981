import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from audit import diffs
from tests.console.members import words
from tests.fixtures import limited

texts = st.lists(st.sampled_from(["a", "bb", " ", "\n", ".", "é", "\r\n"]), max_size=40).map("".join)


def upload(seat, name, content, **fields):
    return seat.do("upload", seat.url("sources"), file=SimpleUploadedFile(name, content), **fields)


def test_a_file_of_the_same_name_is_the_next_version_with_its_changes_marked(app, clerk):
    upload(clerk, "refunds.txt", b"Refunds take 30 days.")
    assert "Stored as version 2" in words(upload(clerk, "refunds.txt", b"Refunds take 14 days."))
    [source] = app.listed("/v1/sources")
    assert (
        "Refunds take <del>30</del><ins>14</ins> days." in clerk.open("source", source["id"], changes=1).text
    )
    assert "Refunds take 30 days." in clerk.read("source", source["id"], version=1)


def test_a_bad_file_is_refused_beside_its_field_and_the_rest_is_kept(app, clerk):
    response = upload(clerk, "broken.pdf", b"not a PDF", title="Price list")
    assert 'id="id_file_error">broken.pdf' in response.text
    assert 'value="Price list"' in response.text
    with limited(file_bytes=10):
        assert "the limit is 10" in words(upload(clerk, "long.txt", b"x" * 11))
    assert app.listed("/v1/sources") == []


def test_a_source_is_pinned_withdrawn_and_restored(app, clerk):
    source_id = app.add("Refunds take 30 days.")["id"]
    url = clerk.url("source", source_id)
    for pinned in (True, False):
        clerk.do("pin", url, pinned=str(pinned).lower())
        assert app.read(f"/v1/sources/{source_id}")["pinned"] is pinned
    clerk.do("withdraw", url)
    assert app.everything() == set()
    clerk.do("restore", url)
    assert app.everything() == {"Refunds take 30 days."}


def test_the_overview_tells_of_a_backlog(app, clerk):
    app.add("Refunds take 30 days.", wait=False)
    assert "1 write is pending" in clerk.read("overview")


@given(texts, texts)
def test_a_difference_holds_both_texts_whole(old, new):
    pieces = diffs.by_word(old, new)
    assert "".join(piece.text for piece in pieces if piece.kind != "added") == old
    assert "".join(piece.text for piece in pieces if piece.kind != "removed") == new


def test_one_changed_word_in_a_long_text_is_shown_with_a_little_around_it():
    filler = "Some words that stay.\n" * 20_000
    shown = diffs.abridged(diffs.by_word(f"{filler}old\n{filler}", f"{filler}new\n{filler}"))
    assert [piece.kind for piece in shown] == ["skipped", "same", "removed", "added", "same", "skipped"]


def test_an_upload_takes_an_encoding_and_its_page_shows_the_warnings(app, clerk):
    page = upload(clerk, "a.html", "<p><s>Нет</s> Да</p>".encode("cp866"), encoding="cp866")

    assert "Crossed-out text was left out." in words(page)
    assert app.everything() == {"Да"}


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({}, "everyone"),
        ({"audience": "staff"}, "staff only"),
        ({"audience": "staff", "user_id": "ana"}, "ana staff only"),
    ],
)
def test_a_source_says_plainly_who_sees_it(owner, clerk, fields, label):
    page = clerk.read("source", owner.add("Refunds take 14 days.", **fields)["id"])
    assert page.partition("Seen by")[2].strip().startswith(label)
