"""Reading a question like "and how much is that one?" with the exchanges before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recall.embedders import Vectors

WEIGHTS = (0.3, 0.3, 0.15, 0.15)
"""Of the messages before the query, latest first. Chosen on MTRAG-UN; more hurts on a new subject."""


@dataclass(frozen=True, kw_only=True)
class Said:
    vector: Vectors
    """The mean of the turn's windows."""
    messages: int = 1
    """2 for a question and its answer that were stored as one turn."""


def in_context(query: Vectors, earlier: Sequence[Said]) -> Vectors:
    """The query's vector, drawn towards what was said before it. `earlier` is latest first."""
    messages = [_unit(said.vector) for said in earlier for _ in range(said.messages)]
    return _unit(query + sum(weight * message for weight, message in zip(WEIGHTS, messages, strict=False)))


def _unit(vector: Vectors) -> Vectors:
    return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)
