import json
import subprocess
import sys

import numpy as np
import pytest

from recall.embedders import (
    DEFAULT_EMBEDDER,
    EmbedderMisconfigured,
    EmbedderUnavailable,
    PassageText,
    get_embedder,
    is_offered_to_tenants,
    registry,
    resolve_embedder_id,
)
from recall.embedders.model_files import find_model
from recall.embedders.names import EmbedderName
from recall.embedders.providers.local import pool

FILLER = "The committee met again and discussed the seating plan for the annual dinner. "


@pytest.fixture(scope="module")
def embedder():
    return get_embedder(DEFAULT_EMBEDDER)


@pytest.fixture
def folder(tmp_path):
    """The default model, laid out as an export of someone's own."""
    files = find_model(EmbedderName.parse(DEFAULT_EMBEDDER))
    (tmp_path / "model.onnx").symlink_to(files.folder / files.model.file)
    (tmp_path / "tokenizer.json").symlink_to(files.folder / "tokenizer.json")
    return tmp_path


def test_other_words_for_the_same_thing_are_closest(embedder):
    texts = ["The kitchen is closed on Fridays for cleaning and repairs.", "Payment chasing", "Cats purr."]
    rows = np.concatenate(embedder.embed_passages([PassageText(text) for text in texts]))
    cosines = rows @ embedder.embed_query("client invoice delays")
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    assert list(cosines > embedder.floor) == [False, True, False]


def test_the_last_sentence_of_a_full_chunk_counts(embedder):
    text = FILLER * 35 + "The spare key to the boathouse is under the blue flowerpot."
    assert 480 < embedder.tokenizer.count(text) <= 512
    (rows,) = embedder.embed_passages([PassageText(text)])
    cosines = rows @ embedder.embed_query("where is the boathouse key kept?")
    assert cosines[0] < embedder.floor < cosines[-1]


def test_the_end_of_a_query_longer_than_the_model_reads_counts(embedder):
    topic = "The boathouse key is kept under the flowerpot. "
    target = embedder.embed_query(topic)
    assert embedder.embed_query(FILLER * 20) @ target < embedder.floor
    assert embedder.embed_query(FILLER * 20 + topic * 15) @ target > embedder.floor


def test_a_folder_is_run_as_its_own_settings_say_unless_an_option_overrides_them(embedder, folder):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (folder / "sentence_bert_config.json").write_text(
        json.dumps({"max_seq_length": 64}), encoding="utf-8-sig"
    )
    (folder / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "ask: "}}))
    published, overridden = (
        get_embedder(f"local/{folder}"),
        get_embedder(f"local/{folder}?pooling=mean&floor=0.6"),
    )
    expected = embedder.embed_query("ask: refunds")
    assert overridden.embed_query("refunds") @ expected > 0.999
    assert published.embed_query("refunds") @ expected < 0.9
    assert (published.model.window, published.floor, overridden.floor) == (60, 0, 0.6)


@pytest.mark.parametrize(
    ("pooling", "vector"), [("mean", [4, 3]), ("cls", [1, 2]), ("last", [3, 1]), ("max", [3, 2])]
)
def test_padding_is_left_out_of_every_pooling(pooling, vector):
    states = np.array([[[1, 2], [3, 1], [9, 9]]], dtype=np.float32)
    assert pool(states, np.array([[1, 1, 0]]), pooling).tolist() == [vector]


@pytest.mark.parametrize("file", ["model.onnx", "tokenizer.json", "sentence_bert_config.json"])
def test_a_damaged_folder_names_the_setting(folder, file):
    (folder / file).unlink(missing_ok=True)
    (folder / file).write_text("not what it should be")
    with pytest.raises(EmbedderMisconfigured, match="RECALLD_EMBEDDER"):
        get_embedder(f"local/{folder}")


@pytest.mark.parametrize(
    "setting",
    [
        "",
        "sk-secret",
        "openai/",
        "cohere/x",
        "openai/x?pooling=cls",
        "local/x?floor=nan",
        "local/x?window=1",
        "a/\0",
    ],
)
def test_an_invalid_id_names_the_setting_without_echoing_it(setting):
    with pytest.raises(EmbedderMisconfigured, match="RECALLD_EMBEDDER") as error:
        resolve_embedder_id(setting)
    assert "sk-secret" not in str(error.value)


def test_one_embedder_has_one_id_however_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve_embedder_id(" local/./m?window=64&query_prefix=q: &floor=.5") == resolve_embedder_id(
        f"local/{tmp_path}/m/?floor=0.50&query_prefix=q%3A+&window=64"
    )


def test_auto_prefers_the_local_model_even_when_keys_are_set(provider):
    assert resolve_embedder_id("auto") == DEFAULT_EMBEDDER
    assert provider.requests == []


def test_auto_goes_by_the_keys_when_the_local_model_does_not_load(provider, monkeypatch):
    def offline(embedder_id):
        raise EmbedderUnavailable

    monkeypatch.setattr(registry, "get_embedder", offline)
    assert resolve_embedder_id("auto") == "openai/text-embedding-3-small"
    monkeypatch.delenv("OPENAI_API_KEY")
    assert resolve_embedder_id("auto") == "mistral/mistral-embed"
    monkeypatch.delenv("MISTRAL_API_KEY")
    with pytest.raises(EmbedderMisconfigured, match="OPENAI_API_KEY"):
        resolve_embedder_id("auto")


def test_a_tenant_cannot_choose_a_folder_or_a_strangers_model_unless_it_is_offered(monkeypatch):
    ids = [DEFAULT_EMBEDDER, "openai/text-embedding-3-small", "local//srv/model", "local/someone/model"]
    assert [is_offered_to_tenants(each) for each in ids] == [True, True, False, False]
    monkeypatch.setenv("RECALLD_EMBEDDER_CHOICES", "local//srv/*, local/all-*")
    assert [is_offered_to_tenants(each) for each in ids] == [True, False, True, False]


def test_importing_the_package_loads_no_providers_library():
    script = "import sys, recall.embedders; sys.exit(bool({'openai', 'onnxruntime'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
