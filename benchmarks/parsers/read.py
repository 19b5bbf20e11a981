"""Write the text that one reader gets from each file: `python read.py READER OUTPUT FILE...`.

This script runs under any Python that has the reader. `recalld` is the checkout on `PYTHONPATH`, so an older
release can be measured too. A refused file gets an empty text.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def _reader(name: str) -> Callable[[Path], str]:
    if name == "markitdown":
        converter = import_module("markitdown").MarkItDown()
        return lambda file: converter.convert_local(file).text_content
    parsers = import_module("recall.parsers")
    return lambda file: parsers.parse(file.read_bytes(), name=file.name).text


def main(reader: str, output: str, *files: str) -> None:
    read = _reader(reader)
    Path(output).mkdir(parents=True, exist_ok=True)
    for file in map(Path, files):
        try:
            text = read(file)
        except Exception as error:
            print(f"{file.name}: {type(error).__name__}: {error}"[:200])
            text = ""
        Path(output, f"{file.name}.txt").write_text(text, errors="replace")


if __name__ == "__main__":
    main(*sys.argv[1:])
