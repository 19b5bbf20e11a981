import random
from itertools import pairwise

import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recall.chunking import Span, cut
from recall.embedders import DEFAULT_EMBEDDER, get_embedder

VOCABULARY = """refund invoice client policy payment window account review month days notice plan team order
the a of within after before must may is are reimbursement unsubscribing late early written"""
WORDS = VOCABULARY.split()
FAMILY, FLAG, ACCENTED = "👨‍👩‍👧‍👦", "🇩🇪", "e\u0301"


@pytest.fixture(scope="module")
def tokenizer():
    return get_embedder(DEFAULT_EMBEDDER).tokenizer


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(6, 20))).capitalize() + "."


def paragraphs(rng, count):
    return [" ".join(sentence(rng) for _ in range(rng.randint(2, 7))) for _ in range(count)]


def chunks_of(text, tokenizer, **options):
    return [text[span.start : span.end] for span in cut(text, tokenizer=tokenizer, **options)]


def assert_well_cut(text, spans, *, size=512):
    covered = 0
    for span in spans:
        chunk = text[span.start : span.end]
        assert chunk
        assert chunk == chunk.strip()
        assert len(chunk) <= size * 10
        assert not text[covered : span.start].strip()
        covered = span.end
    assert not text[covered:].strip()
    assert all(a.start < b.start and a.end < b.end for a, b in pairwise(spans))


def test_a_short_text_is_one_chunk_whatever_came_before(tokenizer):
    text = "  Refunds take five days. Ask the team.\n"
    assert cut(text, tokenizer=tokenizer, keep=["Refunds take five days."]) == [Span(2, len(text) - 1)]


@pytest.mark.parametrize("blank", ["", " ", "\n\t\u3000" * 9000])
def test_a_blank_text_has_no_chunks(tokenizer, blank):
    assert cut(blank, tokenizer=tokenizer) == []


def test_an_overlap_as_large_as_the_chunk_is_refused(tokenizer):
    with pytest.raises(ValueError, match="overlap"):
        cut("text", tokenizer=tokenizer, size=64, overlap=64)


def test_prose_is_cut_near_full_size_at_sentence_ends_with_overlap(tokenizer):
    text = "\n\n".join(paragraphs(random.Random(1), 100))
    spans = cut(text, tokenizer=tokenizer)
    assert_well_cut(text, spans)
    for span, following in pairwise(spans):
        assert 430 <= tokenizer.count(text[span.start : span.end]) <= 512
        assert text[span.end - 1] == "."
        assert 50 <= tokenizer.count(text[following.start : span.end]) <= 64


def test_the_end_of_a_paragraph_is_preferred_to_a_later_sentence(tokenizer):
    first = "The plan is late. " * 95 + "So ends the paragraph."
    assert chunks_of(first + "\n\n" + "The order is early. " * 50, tokenizer)[0] == first


def test_special_markers_are_counted_as_ordinary_text(tokenizer):
    assert tokenizer.count("[SEP]") == tokenizer.count("[ sep ]")
    assert chunks_of("It ends with <|endoftext|>", tokenizer) == ["It ends with <|endoftext|>"]


@pytest.mark.parametrize("unit", ["x", "ü", ACCENTED, "記憶", "한국어", FAMILY, FLAG, "a" + FLAG * 40, "क्षि"])
def test_a_text_without_spaces_is_cut_between_characters(tokenizer, unit):
    text = unit * (12_000 // len(unit))
    between = {match.start() for match in regex.finditer(r"\X", text)} | {len(text)} if unit != FLAG else None
    spans = cut(text, tokenizer=tokenizer)
    assert_well_cut(text, spans)
    assert {edge for span in spans for edge in (span.start, span.end)} <= (
        between or set(range(0, 12_001, 2))
    )
    assert all(b.start < a.end for a, b in pairwise(spans))


def test_a_blank_wider_than_a_chunk_is_left_out(tokenizer):
    assert chunks_of("before" + " " * 50_000 + "after", tokenizer) == ["before", "after"]


@pytest.mark.parametrize("unit", ["same ", "The same line again.\n", "x", "記"])
def test_a_repetitive_text_keeps_its_chunks_and_their_number(tokenizer, unit):
    text = unit * (40_000 // len(unit))
    old = chunks_of(text, tokenizer)
    assert chunks_of(text, tokenizer, keep=old) == old
    edited = text[:20_000] + " changed " + text[20_000:]
    spans = cut(edited, tokenizer=tokenizer, keep=old)
    assert_well_cut(edited, spans)
    assert len(spans) <= len(old) + 2


def test_changing_one_paragraph_of_fifty_pages_makes_at_most_three_new_chunks(tokenizer):
    rng = random.Random(2)
    parts = paragraphs(rng, 400)
    old = chunks_of("\n\n".join(parts), tokenizer)
    assert len(old) > 50
    for place in (0, 133, 399):
        edited = [*parts[:place], *paragraphs(rng, 1), *parts[place + 1 :]]
        assert 1 <= len(set(chunks_of("\n\n".join(edited), tokenizer, keep=old)) - set(old)) <= 3


def test_a_section_that_moved_keeps_its_chunks(tokenizer):
    parts = paragraphs(random.Random(3), 200)
    old = chunks_of("\n\n".join(parts), tokenizer)
    new = chunks_of("\n\n".join(parts[100:] + parts[:100]), tokenizer, keep=old)
    assert len(set(new) - set(old)) <= 5


def test_old_chunks_larger_than_the_size_now_in_force_are_not_kept(tokenizer):
    text = "\n\n".join(paragraphs(random.Random(4), 30))
    new = chunks_of(text, tokenizer, size=128, overlap=16, keep=chunks_of(text, tokenizer))
    assert max(map(tokenizer.count, new)) <= 128


@pytest.mark.parametrize("change", ["append", "insert", "delete"])
def test_many_small_edits_do_not_shred_a_document(tokenizer, change):
    rng = random.Random(5)
    parts = [sentence(rng) for _ in range(160)]
    chunks = []
    for _ in range(80):
        if change == "delete":
            del parts[rng.randrange(len(parts))]
        else:
            parts.insert(len(parts) if change == "append" else rng.randrange(len(parts)), sentence(rng))
        chunks = chunks_of(" ".join(parts), tokenizer, keep=chunks)
    assert min(map(tokenizer.count, chunks[:-1])) >= 240
    assert chunks_of(" ".join(parts), tokenizer, keep=chunks) == chunks


PIECES = [
    *WORDS[:6],
    " ",
    " ",
    ". ",
    "\n",
    "\r\n\r\n",
    " " * 400,
    "x" * 150,
    "記憶。",
    FAMILY,
    FLAG,
    ACCENTED,
    "\u200b",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=120).map("".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(head=texts, old=texts, new=texts, tail=texts, size=st.integers(2, 48), share=st.floats(0, 0.9))
@example(head="", old="", new="refund", tail="refundinvoice", size=2, share=0.5)
def test_any_text_and_any_edit_of_it_is_covered_in_order(tokenizer, head, old, new, tail, size, share):
    options = {"size": size, "overlap": int(size * share)}
    before, after = head + old + tail, head + new + tail
    assert_well_cut(before, cut(before, tokenizer=tokenizer, **options), size=size)
    keep = chunks_of(before, tokenizer, **options)
    assert_well_cut(after, cut(after, tokenizer=tokenizer, keep=keep, **options), size=size)
