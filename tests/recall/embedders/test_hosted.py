import logging
import threading
import time
import traceback
from email.utils import formatdate

import numpy as np
import pytest
import tiktoken

from harness.provider import (
    FORBIDDEN_WORD,
    HANG_UP_WORD,
    KEY,
    NOT_A_NUMBER_WORD,
    SERVER_ERROR_WORD,
    vector_of,
)
from recall.chunking import cut
from recall.embedders import (
    EmbedderMisconfigured,
    EmbedderUnavailable,
    PassageText,
    TextRejected,
    get_embedder,
    vocabulary,
)
from recall.embedders.endpoint import retry_after
from recall.embedders.tokens import EstimatingTokenizer

OPENAI, MISTRAL, SELF_HOSTED = (
    "openai/text-embedding-3-small",
    "mistral/mistral-embed",
    "compatible/self-hosted",
)


def notes(count, words=""):
    return [PassageText(f"note number{index} {words}".strip()) for index in range(count)]


@pytest.mark.parametrize(
    ("embedder_id", "model", "size"),
    [
        (OPENAI, "text-embedding-3-small", 1536),
        (OPENAI + "?dimensions=256", "text-embedding-3-small", 256),
        (MISTRAL, "mistral-embed", 1024),
        (MISTRAL + "?dimensions=64", "mistral-embed", 64),
        (SELF_HOSTED, "self-hosted", 384),
        ("openai/self-hosted", "self-hosted", 384),
    ],
)
def test_each_passage_gets_its_own_unit_vector_though_replies_come_out_of_order(
    provider, embedder_id, model, size
):
    passages = [*notes(4), PassageText("ends with <|endoftext|>", speaker="Ana")]
    result = get_embedder(embedder_id).attempt_passages(passages)
    for passage, rows in zip(passages, result.vectors(), strict=True):
        sent = vector_of(passage.spoken, model=model, dimensions=size)
        np.testing.assert_allclose(rows, [sent / np.linalg.norm(sent)], atol=1e-6)
    assert len(provider.requests) == 1
    assert result.tokens == provider.tokens


def test_requests_stay_within_the_providers_count_and_tokens(provider):
    get_embedder(OPENAI + "?dimensions=8").embed_passages(notes(2100))
    assert len(provider.requests) == 17
    provider.requests.clear()
    get_embedder(MISTRAL).embed_passages(notes(60, "the cat ate " * 200))
    assert len(provider.texts) == 60  # nothing was refused and sent again
    assert len(provider.requests) <= 4


def test_a_batch_that_is_refused_for_its_size_is_split(provider):
    assert len(get_embedder(SELF_HOSTED).embed_passages(notes(32))) == 32


def test_a_chunk_longer_than_a_small_model_reads_is_sent_in_windows_with_its_prefix(provider):
    text = "Nothing here matters. " * 110 + "The code is zebra."
    (rows,) = get_embedder(SELF_HOSTED + "?passage_prefix=doc:+").embed_passages([PassageText(text)])
    assert len(rows) >= 3
    assert all(sent.startswith("doc: ") for sent in provider.texts)
    assert provider.texts[-1].endswith("The code is zebra.")


@pytest.mark.parametrize("spoiled", [SERVER_ERROR_WORD, FORBIDDEN_WORD, NOT_A_NUMBER_WORD, HANG_UP_WORD, " "])
def test_one_text_that_always_fails_costs_no_other_its_vector(provider, spoiled):
    passages = notes(12)
    passages[7] = PassageText(spoiled)
    outcomes = get_embedder(OPENAI).attempt_passages(passages).outcomes
    assert [isinstance(outcome, np.ndarray) for outcome in outcomes] == [index != 7 for index in range(12)]
    assert isinstance(outcomes[7], TextRejected)
    assert spoiled == " " or spoiled not in str(outcomes[7])


def test_a_text_too_long_for_the_server_names_the_option_to_lower(provider):
    with pytest.raises(TextRejected, match="window"):
        get_embedder(SELF_HOSTED + "?window=4000").embed_passages([PassageText("word " * 1000)])


@pytest.mark.parametrize(
    "fault", ["429", "500", "503", "cut", "hang_up", "html", "missing", "slow", "trickle"]
)
def test_an_outage_is_blamed_on_no_text_and_is_not_retried_here(provider, fault):
    provider.fault, provider.slow_seconds = fault, 1
    outcomes = get_embedder(OPENAI).attempt_passages(notes(8), seconds=0.4).outcomes
    assert all(isinstance(outcome, EmbedderUnavailable) for outcome in outcomes)
    assert provider.texts.count("note number0") == 1


def test_a_text_that_meets_a_few_passing_errors_is_not_blamed(provider):
    provider.script.extend(["500", "none"] * 4)
    assert len(get_embedder(OPENAI).embed_passages(notes(1))) == 1


def test_batches_shrink_until_a_slow_server_can_finish_one(provider, monkeypatch):
    monkeypatch.setenv("RECALLD_EMBEDDER_BATCH", "8")
    provider.seconds_a_text = 0.1
    embedder = get_embedder(SELF_HOSTED)
    embedder.attempt_passages(notes(8), seconds=0.3)
    provider.seconds_a_text = 0
    embedder.embed_passages(notes(8))
    assert [len(request.body["input"]) for request in provider.requests] == [8, 4, 4]


def test_nothing_is_sent_during_a_pause_that_the_provider_asked_for(provider):
    provider.script.append("429")
    provider.retry_after = "30"
    for _ in range(2):
        with pytest.raises(EmbedderUnavailable) as outage:
            get_embedder(OPENAI).embed_query("anything")
        assert 20 < outage.value.retry_after <= 30
    assert len(provider.requests) == 1


def test_retry_after_is_read_in_each_of_its_forms():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) == pytest.approx(60, abs=5)
    assert retry_after({"retry-after": "1e9"}) == 900
    assert [retry_after({"retry-after": value}) for value in ("soon", "", "-1", "nan")] == [None] * 4


def test_a_provider_known_to_be_down_is_sent_no_queries_until_it_is_back(provider):
    embedder = get_embedder(OPENAI)
    provider.fault = "503"
    for _ in range(10):
        with pytest.raises(EmbedderUnavailable):
            embedder.embed_query("a question")
    assert provider.texts.count("a question") == 3
    provider.fault = None
    for _ in range(200):
        if isinstance(embedder.attempt_query("a question").outcomes[0], np.ndarray):
            return
        time.sleep(0.05)
    pytest.fail("The breaker never closed.")


@pytest.mark.parametrize(
    ("embedder_id", "environment", "fault", "setting"),
    [
        (OPENAI, {"OPENAI_API_KEY": KEY + "x"}, None, "OPENAI_API_KEY"),
        (OPENAI, {"OPENAI_API_KEY": KEY + "\nx"}, None, "OPENAI_API_KEY"),
        (MISTRAL, {"MISTRAL_API_KEY": KEY + "x"}, None, "MISTRAL_API_KEY"),
        (OPENAI, {}, "quota", "OPENAI_API_KEY"),
        ("openai/no-such-model", {}, None, "RECALLD_EMBEDDER"),
        (OPENAI, {}, "size", "1537 dimensions where 1536.*RECALLD_EMBEDDER"),
        (SELF_HOSTED + "?dimensions=384", {}, None, "RECALLD_EMBEDDER.*dimensions"),
        (SELF_HOSTED, {"RECALLD_EMBEDDER_URL": ""}, None, "RECALLD_EMBEDDER_URL"),
        (SELF_HOSTED, {"RECALLD_EMBEDDER_URL": "127.0.0.1"}, None, "RECALLD_EMBEDDER_URL"),
        (OPENAI, {"RECALLD_EMBEDDER_BATCH": "0"}, None, "RECALLD_EMBEDDER_BATCH"),
    ],
)
def test_a_wrong_setting_is_named_and_the_key_is_not(
    provider, monkeypatch, caplog, embedder_id, environment, fault, setting
):
    caplog.set_level(logging.DEBUG)
    provider.fault = fault
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(EmbedderMisconfigured, match=setting) as error:
        get_embedder(embedder_id).embed_passages(notes(2))
    assert KEY not in "".join(traceback.format_exception(error.value)) + caplog.text


def test_what_is_meant_for_openai_goes_to_no_other_server(provider, monkeypatch):
    monkeypatch.delenv("RECALLD_EMBEDDER_KEY")
    monkeypatch.setenv("OPENAI_ORG_ID", "private-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private-token\nAuthorization: private-auth")
    get_embedder(SELF_HOSTED).attempt_query("anything")
    headers = str(provider.requests[0].headers)
    assert KEY not in headers
    assert "private" not in headers


def test_a_vocabulary_download_that_hangs_is_left_behind(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: release.wait())
    assert isinstance(vocabulary.openai_tokenizer(may_download=True, seconds=0.01), EstimatingTokenizer)
    release.set()


def test_tiktoken_offsets_hold_when_a_character_takes_several_tokens():
    a_token_a_byte = tiktoken.Encoding(
        "bytes",
        pat_str=r"\s*\S+|\s+",
        mergeable_ranks={bytes([byte]): byte for byte in range(256)},
        special_tokens={"<|endoftext|>": 256},
    )
    tokenizer = vocabulary.TiktokenTokenizer(a_token_a_byte)
    assert tokenizer.spans("aü記").tolist() == [[0, 1], [1, 2], [1, 2], [2, 3], [2, 3], [2, 3]]
    assert tokenizer.count("<|endoftext|>") == 13
    text = "記憶😀" * 100
    spans = cut(text, tokenizer=tokenizer, size=64, overlap=8)
    assert all(50 <= tokenizer.count(text[span.start : span.end]) <= 64 for span in spans[:-1])
    assert spans[-1].end == len(text)
