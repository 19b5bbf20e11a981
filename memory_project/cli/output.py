"""Print a command's results as text or JSON, and write its output files safely."""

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
    """Replace control characters, so that stored text and file names cannot control the terminal."""
    return CONTROL_CHARACTER.sub("\ufffd", text.replace("\r\n", "\n"))


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, cls=DjangoJSONEncoder))


def echo_rows(rows: Sequence[Mapping[str, object]], *, as_json: bool) -> None:
    """Print the rows as a table with column names, or as a JSON list."""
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
    """Yield a private file that gets its name only once it is complete, so that a failure leaves the old file
    intact.
    """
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
    """Treat SIGTERM like Ctrl-C during the block, so that a partly written file is cleaned up."""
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
