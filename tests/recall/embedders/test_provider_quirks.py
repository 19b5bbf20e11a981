"""Providers that depart from OpenAI's own behaviour, played by the loopback server."""

import re

import pytest

from harness import provider as loopback
from harness.service import CHECKOUT
from tests.fixtures import Api, new_tenant

TEXTS = [f"topic{number} " * 20 + "ends" for number in range(8)]
TOO_LARGE = "Request too large for the model on tokens per min (TPM). The input tokens must be reduced."


@pytest.fixture
def hosted(provider, database):
    return Api(new_tenant(embedder="openai/text-embedding-3-small"))


def statuses(api, texts):
    return [result["status"] for result in api.add_all([{"text": text} for text in texts])]


def change_replies(monkeypatch, change):
    """Let `change` edit the list of embeddings in each reply, which it gets in the order of the texts."""
    embed = loopback._embed

    def changed(*arguments):
        reply = embed(*arguments)
        reply["data"].sort(key=lambda item: item["index"])
        change(reply["data"])
        return reply

    monkeypatch.setattr(loopback, "_embed", changed)


def omit_every_index(items):
    for item in items:
        del item["index"]


def null_every_index(items):
    for item in items:
        item["index"] = None


def omit_index_zero(items):
    del items[0]["index"]


def omit_index_zero_and_reverse(items):
    omit_index_zero(items)
    items.reverse()


@pytest.mark.parametrize(
    "change", [omit_every_index, null_every_index, omit_index_zero, omit_index_zero_and_reverse]
)
def test_a_reply_that_omits_index_gives_each_text_its_own_vector(hosted, monkeypatch, change):
    change_replies(monkeypatch, change)

    assert statuses(hosted, TEXTS) == ["ready"] * len(TEXTS)
    for text in (TEXTS[0], TEXTS[5]):
        best = hosted.recall(text)["results"][0]
        assert (best["text"], best["similarity"]) == (text, pytest.approx(1, abs=0.01))


def test_a_reply_whose_order_cannot_be_known_is_not_guessed_at(hosted, monkeypatch):
    change_replies(monkeypatch, lambda items: omit_every_index(items[1:3]))

    assert statuses(hosted, TEXTS) == ["pending"] * len(TEXTS)


def refuse_over(monkeypatch, *, characters, message):
    """Answer 429 to any larger request. Returns the list that collects the refused requests."""
    embed, refused = loopback._embed, []

    def limited(provider, request, fault):
        if len("".join(request.body["input"])) > characters:
            refused.append(request)
            raise loopback.Failure(429, "rate_limit_exceeded", message)
        return embed(provider, request, fault)

    monkeypatch.setattr(loopback, "_embed", limited)
    return refused


def test_a_request_that_is_too_large_for_the_rate_limit_is_split_and_later_ones_are_smaller(
    hosted, monkeypatch
):
    refused = refuse_over(monkeypatch, characters=400, message=TOO_LARGE)

    assert statuses(hosted, TEXTS) == ["ready"] * len(TEXTS)
    refused.clear()
    assert statuses(hosted, [text.replace("topic", "theme") for text in TEXTS]) == ["ready"] * len(TEXTS)
    assert refused == []


def test_one_text_that_is_too_large_for_the_rate_limit_fails_alone(hosted, monkeypatch):
    refuse_over(monkeypatch, characters=100, message=TOO_LARGE)

    assert statuses(hosted, [TEXTS[0], "A short note."]) == ["failed", "ready"]


def test_an_ordinary_rate_limit_is_waited_out_and_fails_no_text(hosted, monkeypatch):
    refused = refuse_over(monkeypatch, characters=100, message="Too many tokens, please wait.")

    assert statuses(hosted, TEXTS) == ["pending"] * len(TEXTS)
    assert len(refused) == 1


@pytest.mark.parametrize("ending", ["", "/", "/embeddings"])
def test_an_azure_address_keeps_its_api_version(provider, database, monkeypatch, ending):
    deployment = provider.url.removesuffix("/v1") + "/openai/deployments/small"
    monkeypatch.setenv("OPENAI_BASE_URL", f"{deployment}{ending}?api-version=2024-10-21")
    answer, paths = loopback._Handler.do_POST, set()
    monkeypatch.setattr(loopback._Handler, "do_POST", lambda self: (paths.add(self.path), answer(self)))

    Api(new_tenant(embedder="openai/text-embedding-3-small")).add("Refunds take five days.")

    assert paths == {"/openai/deployments/small/embeddings?api-version=2024-10-21"}
    assert provider.requests[0].headers["api-key"] == loopback.KEY


def test_the_dockerfile_installs_psql_in_the_image_that_runs():
    last_stage = (CHECKOUT / "Dockerfile").read_text().rpartition("\nFROM ")[2]

    assert re.search(r"apt-get install .*\bpostgresql-client\b", last_stage)
