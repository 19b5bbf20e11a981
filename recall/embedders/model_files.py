"""Find a local model's files, in a folder or on the Hugging Face hub, and read how to run the model."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import httpx2
import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from recall.embedders.base import Model
from recall.embedders.errors import EmbedderMisconfigured, EmbedderUnavailable
from recall.embedders.names import EmbedderName


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalModel(Model):
    file: str = "onnx/model.onnx"
    pooling: str = "mean"
    limit: int = 256
    """The model reads at most this many tokens, including the special tokens."""


@dataclass(frozen=True, slots=True)
class ModelFiles:
    folder: Path
    model: LocalModel


DEFAULT_NAME, DEFAULT_REPOSITORY = "all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
# The key is the last part of the model's name. `python -m benchmarks.embedder_scale` measures the floors and
# knees.
KNOWN = {
    "all-MiniLM-L6-v2": LocalModel(floor=0.30, knee=0.5),
    "paraphrase-multilingual-MiniLM-L12-v2": LocalModel(floor=0.36, knee=0.55, limit=128),
    "e5-small-v2": LocalModel(
        floor=0.78, knee=0.84, limit=512, query_prefix="query: ", passage_prefix="passage: "
    ),
}
_POOLING, _LENGTH, _PROMPTS = (
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
_POOLING_MODES = {"cls": "cls_token", "mean": "mean_tokens", "max": "max_tokens", "last": "lasttoken"}


def find_model(name: EmbedderName) -> ModelFiles:
    known = KNOWN.get(Path(name.model).name, LocalModel())
    if name.model == DEFAULT_NAME:
        model = name.applied_to(replace(known, file="onnx/model_quantized.onnx"))
        return ModelFiles(_download(DEFAULT_REPOSITORY, weights=model.file, extras=()), model)
    if name.is_folder:
        folder = Path(name.model)
        if not (folder / known.file).exists():
            known = replace(known, file="model.onnx")
    else:
        repository = name.model if "/" in name.model else f"sentence-transformers/{name.model}"
        weights = name.applied_to(known).file
        folder = _download(
            repository, weights=weights, extras=(_POOLING, _LENGTH, _PROMPTS, f"{weights}_data")
        )
    try:
        return ModelFiles(folder, name.applied_to(_as_published(folder, known)))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise EmbedderMisconfigured(
            f"RECALLD_EMBEDDER: cannot read the settings in {folder}: {error}"
        ) from error


def _as_published(folder: Path, model: LocalModel) -> LocalModel:
    """Return the model with the settings from the sentence-transformers files in its folder."""
    pooling, prompts = _read(folder / _POOLING), _read(folder / _PROMPTS).get("prompts") or {}
    chosen = (
        short
        for short, long in _POOLING_MODES.items()
        if pooling.get(f"pooling_mode_{long}") or pooling.get("pooling_mode") in (short, long)
    )
    return replace(
        model,
        pooling=next(chosen, model.pooling),
        limit=int(_read(folder / _LENGTH).get("max_seq_length") or model.limit),
        query_prefix=prompts.get("query") or model.query_prefix,
        passage_prefix=prompts.get("document") or prompts.get("passage") or model.passage_prefix,
    )


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _download(repository: str, *, weights: str, extras: tuple[str, ...]) -> Path:
    """Download a model and return its folder. The tokenizer is fetched last, so it marks a full download."""
    try:
        cached = [
            huggingface_hub.try_to_load_from_cache(repository, file) for file in (weights, "tokenizer.json")
        ]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[-1])).parent
        huggingface_hub.hf_hub_download(repository, weights)
        for extra in extras:
            _download_if_published(repository, extra)
        return Path(huggingface_hub.hf_hub_download(repository, "tokenizer.json")).parent
    except (HFValidationError, OSError, httpx2.HTTPError) as error:
        if _is_refusal(error) or isinstance(error, HFValidationError):
            raise EmbedderMisconfigured(
                f"RECALLD_EMBEDDER: the hub offers no {repository} with {weights} and tokenizer.json. "
                "Check the name, or give the ONNX file's path as ?file=."
            ) from None
        raise EmbedderUnavailable(
            f"{repository} is not in the model cache and could not be downloaded. With no network, "
            "run `recalld model fetch` elsewhere and copy the cache to HF_HOME."
        ) from error


def _download_if_published(repository: str, file: str) -> None:
    try:
        huggingface_hub.hf_hub_download(repository, file)
    except OSError as error:
        if not _is_refusal(error):
            raise


def _is_refusal(error: Exception) -> bool:
    """Return whether the hub refused. Its client reports some refusals as a cache miss with another cause."""
    answer = error.__cause__ if isinstance(error.__cause__, HfHubHTTPError) else error
    return isinstance(answer, HfHubHTTPError) and answer.response.status_code in (401, 403, 404)
