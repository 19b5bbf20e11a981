"""Recognise a notice that a site serves with the status 200 in place of its pages, such as "back soon".

The rule knows no wording and no language: addresses that used to say different things now say the same.
"""

import re
from typing import Any

from recalld_core.digests import sha256

NOTICE = "Other addresses of the site now give the same text, as during maintenance or behind a sign-in."
EDIT_KEEPS = 0.9
"""A text that keeps this share of the former text's words is an edit, and cannot be a notice."""

_WORD = re.compile(r"\w+")
_TIME_OR_ID = re.compile(r"\b\d\d?:\d\d(?::\d\d)?|\b[0-9a-f][0-9a-f-]{14,}[0-9a-f]\b", re.IGNORECASE)


def is_edit(before: str, now: str) -> bool:
    words = set(_WORD.findall(before))
    return len(words.intersection(_WORD.findall(now))) >= EDIT_KEEPS * len(words)


def _fingerprint(text: str) -> str:
    """Digest a text without what a notice varies in: the time of day, and the id of the request."""
    return sha256(" ".join(_TIME_OR_ID.sub(" ", text).split()))[:16]


class Sightings:
    """The new texts that a job has seen, as digests in its `params`, so that they outlast a slice."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._seen: dict[str, dict[str, str]] = params.setdefault("sightings", {})

    def add(self, key: str, *, before: str, now: str) -> list[str]:
        """Note a page's new text. If that is a notice, return the keys of all the pages that gave it.

        Pages that were already alike, such as two addresses of one article, may change together.
        """
        alike = self._seen.setdefault(_fingerprint(now), {})
        alike[key] = _fingerprint(before)
        return list(alike) if len(set(alike.values())) > 1 else []
