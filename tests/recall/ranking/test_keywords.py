import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recall.keywords import LANGUAGES, MAX_TERM_LENGTH, is_identifier, terms


def english(text):
    return terms(text, language="english")


def test_words_are_stemmed_and_counted_without_stop_words():
    assert english("The invoices and an invoice") == {"invoic": 2}


@pytest.mark.parametrize("text", ["what is it?", "?!... --", "🙂❤️👍🏽", ""])
def test_stop_words_punctuation_and_emoji_make_no_terms(text):
    assert not english(text)


@pytest.mark.parametrize(
    ("written", "typed"),
    [("Crème brûlée", "creme brulee"), ("Straße", "STRASSE"), ("Łódź", "lodz"), ("ﬁ\u00adnance", "finance")],
)
def test_accents_case_and_ligatures_make_no_difference(written, typed):
    assert english(written) == english(typed)


def test_a_mark_that_makes_another_word_is_kept():
    assert terms("काम कम", language="none") == {"काम": 1, "कम": 1}


def test_the_language_chooses_the_stemmer():
    assert terms("Häuser", language="german") == terms("Haus", language="german")
    assert terms("invoices", language="none") == {"invoices": 1}


def test_an_unknown_language_is_refused_by_name():
    with pytest.raises(ValueError, match="klingon"):
        terms("anything", language="klingon")


@pytest.mark.parametrize(
    ("query", "sentence"),
    [
        ("退款", "我们会在七天内处理退款申请"),
        ("猫", "我的猫病了"),
        ("コード", "エラーコードE404"),
        ("เงิน", "ขอคืนเงินได้"),
    ],
)
def test_a_short_word_is_found_in_a_sentence_without_spaces(query, sentence):
    assert set() < english(query).keys() <= english(sentence).keys()


@pytest.mark.parametrize(
    "code", ["ORD-2024-0012", "0x80070057", "ERR_CONN_RESET", "ana.ruiz+b@example.com", "INV/24/7"]
)
def test_an_identifier_is_one_whole_term(code):
    assert code.lower() in english(f"It was ({code}).")
    assert is_identifier(code.lower())


def test_an_identifier_is_found_inside_an_address():
    assert "ord-77" in english("https://example.com/orders/ORD-77")


def test_two_long_terms_with_one_beginning_stay_apart():
    assert english("x" * 5000 + "1") != english("x" * 5000 + "2")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters(exclude_categories=())), st.integers(1, 80), st.sampled_from(LANGUAGES))
def test_every_term_can_be_stored(text, repeats, language):
    for term in terms(text * repeats, language=language):
        assert 0 < len(term) <= MAX_TERM_LENGTH
        assert b"\0" not in term.encode()
