import math
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recall.ranking import Candidate, Miss, Rules, Step, Turn, bm25, read, score, select
from recall.ranking.candidates import stated_terms

NOW = datetime(2024, 5, 10, tzinfo=UTC)
RULES = {"top_k": 5, "floor": 0.3, "knee": 0.5, "now": NOW, "recent": timedelta(90), "recency_penalty": 0.15}


def document(meaning, **fields):
    fields = {"similarity": meaning, "occurred_at": NOW, **fields}
    return Candidate(passage_id=uuid4(), chunk_id=uuid4(), meaning=meaning, **fields)


def turn(meaning, *, text="It is so.", length=20, speaker="", beside=(), **fields):
    said = Turn(
        stated=stated_terms(text, length=length),
        asks=stated_terms(text, length=length) < length,
        speaker=speaker,
        beside=tuple(each.passage_id for each in beside),
    )
    return document(meaning, turn=said, **fields)


def rank(candidates, query="anything", **changes):
    reading, rules = read(query, speakers=["Ana", "Ben"], today=NOW.date()), Rules(**RULES | changes)
    return select(score(candidates, reading, rules), reading, rules)


def hits(candidates, **options):
    return [hit.candidate for hit in rank(candidates, **options).hits]


def total(candidate, *others, **options):
    found = rank([candidate, *others], threshold=-1, top_k=100, **options).hits
    return pytest.approx(next(hit.total for hit in found if hit.candidate is candidate))


def test_keywords_fill_their_share_of_what_meaning_leaves_open():
    assert total(document(0.4, keywords=0.5)) == 0.7
    assert total(document(0.4, keywords=0.5, identified=True)) == 0.85


def test_a_term_that_nothing_holds_still_takes_its_share_of_the_query():
    [refund] = bm25.weigh(["refund", "zebra"], frequencies={"refund": 1}, passages=9).terms
    assert refund.weight == pytest.approx(math.log(10 / 1.5) / (math.log(10 / 1.5) + math.log(10 / 0.5)))


def test_a_code_identifies_a_passage_only_while_few_hold_it():
    weighted = bm25.weigh(
        ["e404", "2024", "rare"], frequencies={"e404": 3, "2024": 4, "rare": 1}, passages=9
    ).terms
    assert [each.term for each in weighted if each.identifies] == ["e404"]


def test_a_turn_moves_halfway_to_a_better_neighbour_and_never_down():
    better, worse = turn(0.4), turn(0.0)
    assert total(turn(0.2, beside=[better, worse]), better, worse) == 0.3
    assert total(turn(0.2, beside=[worse]), worse) == 0.2


@pytest.mark.parametrize("text", ["Did you go?", "去了吗\uff1f"])
def test_a_turn_that_only_asks_is_cut_unless_it_is_the_very_thing_asked_for(text):
    assert total(turn(0.4, text=text)) == 0.4 * 0.65
    assert total(turn(1.0, text=text)) == 1.0


def test_a_turn_that_says_enough_is_not_cut_for_also_asking():
    assert (
        total(turn(0.4, text="I moved to Lyon last year and work at the library there. Any tips?", length=30))
        == 0.4
    )


def test_a_named_speaker_and_a_named_date_each_add_half():
    said = turn(0.2, speaker="Ana")
    assert total(said, query="what did Ana say?") == 0.3
    assert total(said, query="what did Ana buy on 9 May?") == 0.4
    assert total(said, query="what did Ana tell Ben?") == 0.2
    assert total(document(0.2), query="on 9 May") == 0.2


def test_a_chunk_older_than_the_limit_loses_its_share_unless_it_is_recalled_often():
    old = NOW - timedelta(90, seconds=1)
    assert total(document(0.8, occurred_at=NOW - timedelta(90))) == 0.8
    assert total(document(0.8, occurred_at=old)) == 0.68
    assert total(document(0.8, occurred_at=old, recalled_often=True, usage=1.05)) == 0.84


def test_talk_about_a_policy_does_not_bury_the_policy():
    policy, talk = document(0.6), [turn(0.9 - n / 100) for n in range(10)]
    assert hits([policy, *talk]) == [talk[0], policy, *talk[1:4]]
    assert hits([policy, *talk], steps=frozenset(Step) - {Step.GIVE_WAY}) == talk[:5]


def test_a_sure_turn_keeps_the_last_place_among_better_documents():
    documents, sure, unsure = [document(0.9 - n / 100) for n in range(10)], turn(0.5), turn(0.49)
    assert hits([*documents, sure]) == [*documents[:4], sure]
    assert hits([*documents, unsure]) == documents[:5]
    assert hits([*documents, sure], top_k=2) == documents[:2]


def test_a_turn_under_the_threshold_is_owed_no_place():
    documents = [document(0.9 - n / 100) for n in range(10)]
    assert hits([*documents, turn(0.6)], threshold=0.7) == documents[:5]
    assert hits([turn(0.6)], threshold=0.7) == []


def test_the_floor_judges_the_answer_as_a_whole_and_then_each_result():
    sure, worded, weak = document(0.3), document(0.1, keywords=0.3), document(0.1)
    assert hits([sure, worded, weak]) == [worded, sure]
    assert weak not in hits([document(0.9), weak], floor=0.0)
    reasons = [reason for _, reason in rank([document(0.29, keywords=0.9), weak]).misses]
    assert reasons == [Miss.OFF_TOPIC, Miss.BELOW_FLOOR]
    assert [reason.published for reason in reasons] == [Miss.BELOW_FLOOR] * 2


def test_a_name_or_a_code_passes_the_floor_but_not_a_threshold():
    assert hits([turn(0.1, speaker="Ana")], query="and Ana?")
    assert hits([document(0.1, identified=True)])
    assert not hits([turn(0.1, identified=True)], query="and Ana?", threshold=0.2)


shares = st.floats(0, 1)
candidates = st.builds(document, shares, keywords=shares) | st.builds(turn, shares, keywords=shares)


@given(
    st.lists(candidates, max_size=15), st.lists(shares, min_size=2, max_size=2).map(sorted), st.integers(1, 6)
)
def test_raising_the_threshold_only_ever_removes_weaker_matches(found, thresholds, top_k):
    low, high = (rank(found, threshold=each, top_k=top_k).hits for each in thresholds)
    kept = [hit for hit in low if hit.candidate.similarity >= thresholds[1]]
    assert [hit for hit in high if hit in low] == kept
    assert all(hit.candidate.similarity >= thresholds[1] for hit in high)
    assert [hit.total for hit in high] == sorted((hit.total for hit in high), reverse=True)
