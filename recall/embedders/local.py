"""Sentence models run in this process, by ONNX Runtime."""

import os
from collections.abc import Sequence
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub
import numpy as np
import onnxruntime

from recall.embedders.base import Embedder, PassageText, Vectors, unit, windows
from recall.embedders.errors import EmbedderUnavailable
from recall.embedders.tokens import ModelTokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WINDOW, LIMIT = 128, 256
BATCH_TOKENS = 512


class LocalEmbedder(Embedder):
    tokenizer: ModelTokenizer

    def __init__(self, embedder_id: str) -> None:
        self.id, self.floor, self.knee = embedder_id, 0.30, 0.5
        self.tokenizer = ModelTokenizer(_fetch("tokenizer.json"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("RECALLD_EMBEDDER_THREADS", "1"))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            _fetch("onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )

    def embed_query(self, text: str) -> Vectors:
        parts = windows(text, tokenizer=self.tokenizer, size=LIMIT - 2)
        return unit(self._embed(parts).mean(axis=0))

    def embed_passages(self, passages: Sequence[PassageText]) -> list[Vectors]:
        if not passages:
            return []
        parts = [windows(passage.spoken, tokenizer=self.tokenizer, size=WINDOW) for passage in passages]
        vectors = self._embed([window for part in parts for window in part])
        return np.split(vectors, np.cumsum([len(part) for part in parts])[:-1])

    def _embed(self, texts: Sequence[str]) -> Vectors:
        rows = [self.tokenizer.ids(text, limit=LIMIT) for text in texts]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        vectors: list[Vectors] = []
        while len(vectors) < len(rows):
            batch = order[len(vectors) :][: max(1, BATCH_TOKENS // len(rows[order[len(vectors)]]))]
            vectors.extend(self._run([rows[index] for index in batch]))
        return np.stack(vectors)[np.argsort(order)]

    def _run(self, rows: Sequence[list[int]]) -> Vectors:
        ids = np.zeros((len(rows), len(rows[0])), dtype=np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, inputs)[0]
        return unit(np.einsum("btd,bt->bd", states, mask.astype(np.float32)))


def _fetch(filename: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, filename)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, filename))
    except OSError as error:
        raise EmbedderUnavailable(f"Could not download {filename} of {REPOSITORY}.") from error
