"""A vector in a few bits a dimension. The count of bits that differ ranks nearly as the cosine does."""

import math

CUT = 0.8
"""In standard deviations of a unit vector's components. Chosen with benchmarks/large."""
SIGNS_SUFFICE_FROM = 1024
"""Dimensions. Three bits for each would also outgrow an entry of a B-tree."""


def sketch(vector: str, *, dimensions: int) -> str:
    """SQL for the sketch of a `halfvec`: whether each component is over -CUT, over 0 and over CUT.

    It does not depend on the data, so it holds nothing to erase and never goes stale. An index serves only a
    query that has the very same expression.
    """
    bits = f"binary_quantize({vector})"
    if dimensions >= SIGNS_SUFFICE_FROM:
        return f"({bits}::bit({dimensions}))"
    cut = f"array_fill({CUT / math.sqrt(dimensions):.4f}::real, ARRAY[{dimensions}])::halfvec"
    below, above = (f"binary_quantize({vector} {sign} {cut})" for sign in "+-")
    return f"(({below} || {bits} || {above})::bit({3 * dimensions}))"
