"""How a past query that found a passage counts for a new one."""

# Chosen on Banking77: see benchmarks/learning.
LEAST_COSINE = 0.7
DISCOUNT = 0.08

DRAWN_IN = 12
"""The passages whose past queries are most like the new one. Each is a candidate, with its cues."""


def with_cue(cosine: float, *, best_cue: float | None) -> float:
    return cosine if best_cue is None or best_cue < LEAST_COSINE else max(cosine, best_cue - DISCOUNT)
