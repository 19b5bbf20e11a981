"""Printing, for people and for programs."""

import json
import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import click
from django.core.serializers.json import DjangoJSONEncoder

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Stored text and file names must not be able to drive the terminal."""
    return CONTROL_CHARACTER.sub("\ufffd", text.replace("\r\n", "\n"))


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, cls=DjangoJSONEncoder))


def echo_rows(rows: Sequence[Mapping[str, object]], *, as_json: bool) -> None:
    """A table under its column names, or a JSON list."""
    if as_json:
        echo_json(list(rows))
    elif not rows:
        click.echo("There are none.", err=True)
    else:
        lines = [
            [name.upper() for name in rows[0]],
            *([_cell(value) for value in row.values()] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A private file that takes its name only once it is on disk: a failure must not cost last night's."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise click.ClickException(printable(f"{path} is not a regular file in a folder that exists."))
    with _interruptible(), TemporaryDirectory(dir=path.parent, prefix=".recalld-") as folder:
        partial = Path(folder, path.name)
        partial.touch(0o600)
        with partial.open("wb") as output:
            yield output
            output.flush()
            os.fsync(output.fileno())
        partial.replace(path)


@contextmanager
def _interruptible() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that no partial copy of memory is left behind."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _cell(value: object) -> str:
    match value:
        case None | False | []:
            return "-"
        case True:
            return "yes"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
        case list():
            return ",".join(map(_cell, value))
    return printable(" ".join(str(value).split()))
