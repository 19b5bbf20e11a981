import re
from pathlib import Path

import pytest

from recall.indexing.reembed import start_reembedding
from tenants.roles import Actor
from tests.memory_project.cli.running import recalld

OPENAI = "openai/text-embedding-3-small"
NOTE = "The cat ate all of the jam. " * 10


@pytest.fixture(autouse=True)
def chosen(provider, tenant, owner, monkeypatch):
    monkeypatch.setenv("RECALLD_TENANT", tenant.name)
    owner.add(NOTE)


def test_reembed_gives_its_estimate_and_sends_no_text_until_told_to(provider, owner):
    estimate = recalld("reembed", OPENAI, typed="n\n", status=1).stdout
    assert re.search(r"1 passages, about 80 tokens, sent to the provider", estimate)
    assert provider.texts == ["hello"]
    assert f"now uses {OPENAI}" in recalld("reembed", OPENAI, "--yes").stdout
    assert owner.recall("jam")["embedder"] == OPENAI


def test_reembed_cancels_the_move_under_way(tenant, owner):
    start_reembedding(actor=Actor.system(tenant), embedder=OPENAI)
    recalld("reembed", "--cancel")
    assert owner.read("/v1/stats")["next_embedder"] is None
    assert "No move" in recalld("reembed", status=1).stderr


def test_reembed_names_the_setting_that_is_wrong():
    assert "RECALLD_EMBEDDER" in recalld("reembed", "gpt", status=1).stderr


def test_retry_says_how_many_it_queued():
    assert recalld("retry").stdout.endswith(": 0\n")


def test_model_fetch_prints_the_folder_to_copy():
    assert Path(recalld("model", "fetch").stdout.strip(), "tokenizer.json").exists()
