"""Compare the words and numbers that readers store with a rendering by LibreOffice or Poppler.

    python benchmarks/parsers/read.py recalld WORK/now FOLDER/*
    python -m benchmarks.parsers.agreement FOLDER WORK now

A file's agreement is the share of distinct words and numbers that both texts have (the Dice coefficient).
Repeats do not count, because a stored table repeats its column names and a printed page repeats its header.
A refused file scores 0. A file whose reference has no text is left out.
"""

import re
import unicodedata
from pathlib import Path
from statistics import mean

import click

from benchmarks.parsers.reference import render

_WORD = re.compile(r"\d+(?:[.,]\d+)*%?|[^\W\d_]+")


def words(file: Path) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFKC", file.read_text()).casefold()))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("readers", nargs=-1)
@click.option("--worst", default=10, help="How many of the first reader's worst files to list.")
def main(folder: Path, work: Path, readers: tuple[str, ...], worst: int) -> None:
    files = sorted(folder.iterdir())
    render(files, work / "reference")
    if not readers:
        return
    expected = {file: found for file in files if (found := words(work / "reference" / f"{file.name}.txt"))}
    stored = {(name, file): words(work / name / f"{file.name}.txt") for name in readers for file in expected}
    scores = {
        (name, file): 2 * len(found & expected[file]) / (len(found) + len(expected[file]))
        for (name, file), found in stored.items()
    }
    click.echo(f"| Format | Files | {' | '.join(readers)} |")
    for suffix in [*sorted({file.suffix for file in expected}), "All"]:
        alike = [file for file in expected if suffix in (file.suffix, "All")]
        shares = (f"{mean(scores[name, file] for file in alike):.1%}" for name in readers)
        click.echo(f"| {suffix} | {len(alike)} | {' | '.join(shares)} |")
    for file in sorted(expected, key=lambda file: scores[readers[0], file])[:worst]:
        found = stored[readers[0], file]
        click.echo(f"\n{file.name}: {', '.join(f'{name} {scores[name, file]:.0%}' for name in readers)}")
        for label, differing in (("missing", expected[file] - found), ("extra", found - expected[file])):
            click.echo(f"  {len(differing)} {label}: {' '.join(sorted(differing)[:12])[:200]}")


if __name__ == "__main__":
    main()
