"""Show what changed between two texts: line by line for the API, and word by word for the screens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from typing import Literal

# Matching takes quadratic time, so a changed stretch beyond these sizes is shown as replaced whole.
MAX_UNIFIED_LINES = 2_000
MAX_MATCHED_TOKENS = 3_000
CONTEXT_LINES = 3
AROUND_CHARS = 160
LONGEST_PIECE = 20_000

_WORD = re.compile(r"\w+|\s+|.")


@dataclass(frozen=True)
class Piece:
    kind: Literal["same", "removed", "added", "skipped"]
    text: str = ""


def by_line(before: str, after: str) -> str:
    """Return the lines that differ, marked `-` and `+`, among a few unchanged lines, marked with a space."""
    old, new = before.splitlines(), after.splitlines()
    head, tail = _common_ends(old, new)
    if max(len(old), len(new)) - head - tail > MAX_UNIFIED_LINES:
        removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
        return "\n".join([*(f"-{line}" for line in removed), *(f"+{line}" for line in added)])
    head, tail = max(head - CONTEXT_LINES, 0), max(tail - CONTEXT_LINES, 0)
    lines = unified_diff(old[head : len(old) - tail], new[head : len(new) - tail], n=CONTEXT_LINES)
    # The hunk headers are dropped, because they would count lines from where the texts were trimmed.
    return "\n".join("..." if line.startswith("@@") else line for line in list(lines)[3:])


def by_word(old: str, new: str) -> list[Piece]:
    pieces: list[Piece] = []
    for old_lines, new_lines in _stretches(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        if old_lines == new_lines:
            pieces.append(Piece("same", old_lines))
            continue
        for was, now in _joined(_stretches(_WORD.findall(old_lines), _WORD.findall(new_lines))):
            pieces += [Piece("same", was)] if was == now else [Piece("removed", was), Piece("added", now)]
    return _merged([piece for piece in pieces if piece.text])


def abridged(pieces: Sequence[Piece]) -> list[Piece]:
    """Shorten a diff to its changes, with a little of the unchanged text around each change."""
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
    """Cut both texts into pairs of stretches, where each pair is either equal or changed."""
    head, tail = _common_ends(old, new)
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    yield "".join(old[:head]), "".join(new[:head])
    if max(len(was), len(now)) > MAX_MATCHED_TOKENS:
        yield "".join(was), "".join(now)
    else:
        for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes():
            yield "".join(was[old_start:old_end]), "".join(now[new_start:new_end])
    yield "".join(old[len(old) - tail :]), "".join(new[len(new) - tail :])


def _common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """Count the tokens that both lists start with, and the further tokens that both end with."""
    head = _common_start(old, new)
    return head, _common_start(old[head:][::-1], new[head:][::-1])


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (was, now) in enumerate(zip(old, new, strict=False)) if was != now)
    return next(differing, min(len(old), len(new)))


def _joined(pairs: Iterator[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join changes that have only a space between them, because they read better as one change."""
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
