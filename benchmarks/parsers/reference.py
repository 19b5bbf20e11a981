"""Reference renderings of files, by LibreOffice and Poppler. Both must be installed."""

import subprocess
from collections.abc import Sequence
from glob import escape
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

_SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
# A printed sheet clips long cells, so each sheet is saved as UTF-8 text with its values as they are shown.
_SHEETS_AS_SHOWN = "csv:Text - txt - csv (StarCalc):9,34,76,1,,1033,false,true,true,false,false,-1"
_BATCH = 20
_NO_LINKS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop></item></oor:items>"""


def render(files: Sequence[Path], work: Path) -> None:
    """Write `work/NAME.txt` for each file that has none yet. It is empty if the file could not be opened."""
    (work / "profile/user").mkdir(parents=True, exist_ok=True)
    (work / "profile/user/registrymodifications.xcu").write_text(_NO_LINKS)
    waiting = [file for file in files if not (work / f"{file.name}.txt").exists()]
    for suffix in sorted({file.suffix for file in waiting}):
        alike, converted = [file for file in waiting if file.suffix == suffix], work / suffix[1:]
        converted.mkdir(exist_ok=True)
        for start in range(0, len(alike), _BATCH):
            batch = alike[start : start + _BATCH]
            if suffix != ".pdf":
                _convert([_without_links(file, converted) for file in batch], converted)
            for file in batch:
                (work / f"{file.name}.txt").write_text(_text(file, converted))


def _without_links(file: Path, folder: Path) -> Path:
    """LibreOffice would try to fetch a web page's pictures and styles, so it is given a copy without them."""
    if file.suffix not in (".html", ".htm"):
        return file
    page = LexborHTMLParser(file.read_bytes())
    page.strip_tags(["img", "link", "script", "noscript", "iframe", "object", "embed", "video", "input"])
    page.strip_tags(["meta", "style", "svg"])
    for node in page.css("[background], [style*='url(']"):
        for name in {"background", "style"} & set(node.attributes):
            del node.attrs[name]
    (copy := folder / file.name).write_text(page.html or "", encoding="utf-8-sig")
    return copy


def _convert(files: Sequence[Path], folder: Path) -> None:
    profile = f"-env:UserInstallation={(folder.parent / 'profile').resolve().as_uri()}"
    target = _SHEETS_AS_SHOWN if files[0].suffix in _SHEETS else "pdf"
    command = ["soffice", profile, "--headless", "--convert-to", target, "--outdir", str(folder)]
    subprocess.run([*command, *files], capture_output=True, check=False)


def _text(file: Path, converted: Path) -> str:
    if file.suffix in _SHEETS:
        sheets = sorted(converted.glob(f"{escape(file.stem)}-*.csv"))
        return "\n".join(sheet.read_text(errors="replace") for sheet in sheets)
    printed = file if file.suffix == ".pdf" else converted / f"{file.stem}.pdf"
    poppler = subprocess.run(["pdftotext", printed, "-"], capture_output=True, check=False)
    return poppler.stdout.decode(errors="replace")
