"""What changed between two texts, word by word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

MOST_COMPARED = 3_000
"""Matching takes quadratic time. A stretch with more lines or words than this is shown as replaced whole."""
AROUND_CHARS = 160
LONGEST_PIECE = 20_000

_WORD = re.compile(r"\w+|\s+|.")


@dataclass(frozen=True)
class Piece:
    kind: Literal["same", "removed", "added", "skipped"]
    text: str = ""


def compare(old: str, new: str) -> list[Piece]:
    pieces: list[Piece] = []
    for old_lines, new_lines in _stretches(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        if old_lines == new_lines:
            pieces.append(Piece("same", old_lines))
            continue
        for was, now in _joined(_stretches(_WORD.findall(old_lines), _WORD.findall(new_lines))):
            pieces += [Piece("same", was)] if was == now else [Piece("removed", was), Piece("added", now)]
    return _merged([piece for piece in pieces if piece.text])


def abridged(pieces: Sequence[Piece]) -> list[Piece]:
    """The changes, with a little of the text around each."""
    shown = []
    for place, piece in enumerate(pieces):
        keep = AROUND_CHARS if piece.kind == "same" else LONGEST_PIECE
        if len(piece.text) <= 3 * keep:
            shown.append(piece)
            continue
        changed = piece.kind != "same"
        if place or changed:
            shown.append(Piece(piece.kind, piece.text[:keep].rsplit(" ", 1)[0]))
        shown.append(Piece("skipped"))
        if place < len(pieces) - 1 or changed:
            shown.append(Piece(piece.kind, piece.text[-keep:].split(" ", 1)[-1]))
    return shown


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Both texts, cut into pairs that are either equal or changed."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    yield "".join(old[:head]), "".join(new[:head])
    if max(len(was), len(now)) > MOST_COMPARED:
        yield "".join(was), "".join(now)
    else:
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes():
            yield "".join(was[old_start:old_end]), "".join(now[new_start:new_end])
    yield "".join(old[len(old) - tail :]), "".join(new[len(new) - tail :])


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (place for place, (was, now) in enumerate(zip(old, new, strict=False)) if was != now)
    return next(differing, min(len(old), len(new)))


def _joined(pairs: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
    """Changes with only a space between them read better as one."""
    joined: list[tuple[str, str]] = []
    for was, now in pairs:
        if was != now and len(joined) > 1 and joined[-1] == (" ", " ") and joined[-2][0] != joined[-2][1]:
            joined[-2:] = [(f"{joined[-2][0]} {was}", f"{joined[-2][1]} {now}")]
        else:
            joined.append((was, now))
    return joined


def _merged(pieces: Sequence[Piece]) -> list[Piece]:
    merged: list[Piece] = []
    for piece in pieces:
        if merged and merged[-1].kind == piece.kind:
            merged[-1] = Piece(piece.kind, merged[-1].text + piece.text)
        else:
            merged.append(piece)
    return merged
