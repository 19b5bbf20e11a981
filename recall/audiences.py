"""Audiences of text that was made from other text.

An answer that drew on two audiences is for those who have both. Its audience is their names, joined.
"""

from collections.abc import Iterable

STAFF = "staff"
JOINER = " & "


def names_in(audience: str | None) -> frozenset[str]:
    """Return the audiences that a reader must have, all of them, to see a source with this audience."""
    return frozenset(audience.split(JOINER)) if audience else frozenset()


def joined(names: Iterable[str]) -> str | None:
    return JOINER.join(sorted(set(names))) or None
