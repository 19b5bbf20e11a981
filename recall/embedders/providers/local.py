"""The `local/` provider runs an ONNX sentence model in this process."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from recall.embedders.base import Embedded, Embedder, Outcome, Vectors, unit
from recall.embedders.cores import Cores
from recall.embedders.errors import EmbedderMisconfigured
from recall.embedders.model_files import ModelFiles, find_model
from recall.embedders.names import EmbedderName
from recall.embedders.tokens import ModelTokenizer

# On a CPU only short texts gain from batching. Larger batches are slower, and make an int8 model's vectors
# less precise.
BATCH_TOKENS = 128
SPIN_MICROSECONDS = 100


def load(name: EmbedderName) -> Embedder:
    files, cores = find_model(name), Cores()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores.threads_for_a_batch
    # Threads that spin between a run's steps save a fifth of its time. Unbounded, they would double it on a
    # busy machine.
    options.add_session_config_entry("session.intra_op.spin_duration_us", str(SPIN_MICROSECONDS))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        tokenizer = ModelTokenizer(files.folder / "tokenizer.json")
        session = onnxruntime.InferenceSession(
            files.folder / files.model.file, options, providers=["CPUExecutionProvider"]
        )
        embedder = LocalEmbedder(str(name), files=files, tokenizer=tokenizer, session=session, cores=cores)
        embedder.embed_query("Does it run?")
    except Exception as error:  # Neither library has a narrower base class for its errors.
        raise EmbedderMisconfigured(
            f"RECALLD_EMBEDDER: {files.folder} must hold tokenizer.json and a sentence model as "
            f"{files.model.file} (or as ?file= says). {error}"
        ) from error
    return embedder


class LocalEmbedder(Embedder):
    round_chars = 50_000

    def __init__(
        self,
        embedder_id: str,
        *,
        files: ModelFiles,
        tokenizer: ModelTokenizer,
        session: onnxruntime.InferenceSession,
        cores: Cores,
    ) -> None:
        model = files.model
        prefix = max(tokenizer.count(model.query_prefix), tokenizer.count(model.passage_prefix))
        room = model.limit - tokenizer.special_tokens - prefix
        fitted = replace(model, window=min(model.window, room), query_window=min(room, 512))
        super().__init__(embedder_id, model=fitted, tokenizer=tokenizer)
        self._ids, self._limit, self._pooling = tokenizer.ids, model.limit, model.pooling
        self._session, self._cores = session, cores
        self._inputs = {each.name for each in session.get_inputs()}
        outputs = [each.name for each in session.get_outputs()]
        # An ONNX export that does its own pooling also includes any layers that come after the pooling.
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def embed_windows(self, texts: Sequence[str], *, seconds: float) -> Embedded:
        rows = [self._ids(text, limit=self._limit) for text in texts]
        batches = list(_batches(rows))
        vectors = self._cores.map(self._run, [[rows[index] for index in batch] for batch in batches])
        found: dict[int, Outcome] = {}
        for batch, pooled in zip(batches, vectors, strict=True):
            found.update(zip(batch, map(unit, pooled), strict=True))
        return Embedded([found[index] for index in range(len(rows))], tokens=0)

    def _run(self, rows: Sequence[list[int]]) -> Vectors:
        ids = np.zeros((len(rows), len(rows[0])), dtype=np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        offered = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": mask.cumsum(axis=1) - 1,
        }
        inputs = {name: value for name, value in offered.items() if name in self._inputs}
        states = np.asarray(self._session.run([self._output], inputs)[0], dtype=np.float32)
        return states if states.ndim == 2 else pool(states, mask, self._pooling)


def pool(states: Vectors, mask: NDArray[np.int64], pooling: str) -> Vectors:
    """Combine the token vectors of each text into one vector, ignoring padding. It is not yet normalised."""
    match pooling:
        case "cls":
            pooled = states[:, 0]
        case "last":
            pooled = states[np.arange(len(states)), mask.sum(axis=1) - 1]
        case "max":
            pooled = np.where(mask[..., None], states, -np.inf).max(axis=1)
        case _:
            pooled = np.einsum("btd,bt->bd", states, mask.astype(np.float32))
    return np.asarray(pooled, dtype=np.float32)


def _batches(rows: Sequence[list[int]]) -> Iterator[list[int]]:
    """Yield batches of indexes into `rows`. They are sorted by length, so a batch needs almost no padding."""
    longest_first = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    start = 0
    while start < len(rows):
        end = start + max(1, BATCH_TOKENS // len(rows[longest_first[start]]))
        yield longest_first[start:end]
        start = end
