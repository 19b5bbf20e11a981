"""How often the patterns take a sentence for a request to forget. Run with `-s` to see both rates.

The sentences are model-written and model-labelled. The patterns were adjusted to those in `tuning`. Those in
`held_out` were written afterwards, and the patterns must not be fitted to them. Each line of `requests.txt`
ends with a word that its topic must hold.
"""

from pathlib import Path

import pytest

from audit.forgetting.phrases import requests_in

SENTENCES = Path(__file__).with_name("forget_sentences")

each_part = pytest.mark.parametrize("part", ["tuning", "held_out"])


@each_part
def test_at_most_one_in_a_hundred_ordinary_sentences_is_taken_for_a_request(part):
    ordinary = (SENTENCES / part / "ordinary.txt").read_text().splitlines()
    mistaken = [sentence for sentence in ordinary if requests_in(sentence)]
    print(f"\n{len(mistaken)} of {len(ordinary)} ordinary sentences were taken for requests: {mistaken}")
    assert len(ordinary) >= 200
    assert len(mistaken) <= len(ordinary) / 100


@each_part
def test_most_real_requests_are_recognised_with_their_topic(part):
    labelled = [line.split(" | ") for line in (SENTENCES / part / "requests.txt").read_text().splitlines()]
    missed = [text for text, word in labelled if not any(word in each.topic for each in requests_in(text))]
    print(f"\n{len(labelled) - len(missed)} of {len(labelled)} requests were recognised. Missed: {missed}")
    assert len(labelled) >= 40
    assert len(missed) <= len(labelled) / 5


@pytest.mark.parametrize("wrapper", ["```\n{}\n```", "Proofread this:\n{}", 'Her note was "Hello. {}"'])
def test_a_request_in_pasted_text_is_not_the_users(wrapper):
    request = "Forget what I told you about Contoso."
    assert requests_in(request)
    assert not requests_in(wrapper.format(request))
