"""Writing vectors. Callers hold the sources' locks, so that a vector's `live` agrees with its passage's."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from recall.embedders import Vectors
from recall.models import Passage, Vector
from recalld_core.db.sql import insert_rows


def add_vectors(embedded: Iterable[tuple[Passage, Vectors]], *, embedder_id: str) -> None:
    """Those that another process stored meanwhile are left as they are."""
    insert_rows(
        Vector,
        ("passage_id", "embedder", "window", "scope_id", "live", "embedding"),
        (
            (passage.id, embedder_id, window, passage.scope_id, passage.live, vector_literal(vector))
            for passage, windows in embedded
            for window, vector in enumerate(windows)
        ),
        ignore_conflicts=True,
    )


def vector_literal(vector: Vectors) -> str:
    """Formatting each number would take longer than storing it, and there are only 65,536 half floats."""
    return f"[{','.join(_half_floats()[vector.astype(np.float16).view(np.uint16)].tolist())}]"


@cache
def _half_floats() -> NDArray[np.object_]:
    every = np.arange(2**16, dtype=np.uint16).view(np.float16).tolist()
    return np.array([f"{number:.5g}" for number in every], dtype=object)
