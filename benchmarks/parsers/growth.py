"""Measure how a parser's CPU time and memory grow when a file is ten times the usual size.

    python -m benchmarks.parsers.growth

Each file is parsed in a new process, after a small file has loaded the format's libraries. Time is the
least of three parses. Memory is the process's peak, which is what the cap applies to.
"""

import gc
import io
import json
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from recall.parsers import parse
from recall.parsers.child import COLLECT_AFTER

_SENTENCE = "Order {} is packed on a weekday and leaves the north depot within three days."


def _lines(count: int) -> list[str]:
    return [_SENTENCE.format(number) for number in range(count)]


def _each(template: str, opening: str = "") -> Callable[[int], bytes]:
    return lambda count: (opening + "".join(template.replace("@", line) for line in _lines(count))).encode()


def _office(kind: str, count: int) -> bytes:
    if kind == "xlsx":
        file = import_module("openpyxl").Workbook()
        for number, line in enumerate(_lines(count)):
            file.active.append([line, number, number / 7])
    elif kind == "docx":
        file = import_module("docx").Document()
        for line in _lines(count):
            file.add_paragraph(line)
    else:
        file = import_module("pptx").Presentation()
        for line in _lines(count // 50):
            file.slides.add_slide(file.slide_layouts[1]).shapes.title.text = line
    file.save(content := io.BytesIO())
    return content.getvalue()


def _xls(count: int) -> bytes:
    """This format needs LibreOffice to write it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.xlsx").write_bytes(_office("xlsx", count))
        subprocess.run(
            ["soffice", "--convert-to", "xls", "a.xlsx"], cwd=folder, capture_output=True, check=True
        )
        return Path(folder, "a.xls").read_bytes()


def _pdf(count: int) -> bytes:
    pdfium = import_module("pypdfium2")
    page = pdfium.PdfDocument(Path(__file__).parents[2] / "tests/parsers/produced/rules-chromium.pdf")
    (pdf := pdfium.PdfDocument.new()).import_pages(page, [0] * (count // 50))
    pdf.save(content := io.BytesIO())
    return content.getvalue()


_MAKERS: dict[str, Callable[[int], bytes]] = {
    "txt": _each("@\n"),
    "md": _each("## Order\n\n@\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"),
    "html": _each("<p class=a>@ <b>Yes</b></p>", "<style>.a b {display: none}</style>"),
    "csv": _each("@,12,North\n", "Note,Price,Depot\n"),
    "jsonl": _each('{"note": "@"}\n'),
    "json": lambda count: json.dumps({"orders": [{"note": line} for line in _lines(count)]}).encode(),
    "eml": _each("@\n", "Subject: Orders\n\n"),
    "mbox": lambda count: _each("From a\nSubject: Order\n\n@\n\n")(count // 10),
    "docx": lambda count: _office("docx", count),
    "xlsx": lambda count: _office("xlsx", count),
    "pptx": lambda count: _office("pptx", count),
    "xls": _xls,
    "pdf": _pdf,
}


def _cost(name: str, small: bytes, content: bytes) -> tuple[float, float]:
    gc.set_threshold(COLLECT_AFTER)
    parse(small, name=name)
    seconds = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        parse(content, name=name)
        seconds.append(time.process_time() - start)
    return min(seconds), int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main() -> None:
    print("| Format | CPU time | Ten times the size | Ratio | Peak memory | Ten times the size | Ratio |")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for suffix, make in _MAKERS.items():
            (fast, low), (slow, high) = (
                pool.apply(_cost, (f"a.{suffix}", make(50), make(n))) for n in (1000, 10_000)
            )
            times = f"{fast * 1000:.1f} ms | {slow * 1000:.1f} ms | {slow / fast:.1f}"
            print(f"| {suffix} | {times} | {low:.0f} MB | {high:.0f} MB | {high / low:.1f} |", flush=True)


if __name__ == "__main__":
    main()
