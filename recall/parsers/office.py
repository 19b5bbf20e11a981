"""The zip archive of XML parts that a Word, Excel or PowerPoint file is."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from recall.parsers.document import OversizedFile, UnreadableFile

EXPANDED_BYTES = 200 * 1024 * 1024
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
RELATIONSHIP = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
_STRICT = re.compile(rb'(?<==")http://purl\.oclc\.org/ooxml/(\w+)/')
_SAFELY: dict[str, Any] = {
    "resolve_entities": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}


class Link(NamedTuple):
    kind: str
    part: str


class Package:
    def __init__(self, content: bytes) -> None:
        """Check the archive's directory. An archive that understates its sizes meets the cap on memory."""
        if content.startswith(COMPOUND_FILE):
            raise UnreadableFile(
                "It is encrypted, or in the format of Office 2003. Save it again, with no password."
            )
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        except zipfile.BadZipFile:
            raise UnreadableFile(
                "It is cut short or damaged, or it is not what its extension says."
            ) from None
        members = self._archive.infolist()
        if (size := sum(member.file_size for member in members)) > EXPANDED_BYTES:
            raise OversizedFile(f"It expands to {size:,} bytes, and the limit is {EXPANDED_BYTES:,}.")
        self._members = {member.filename.replace("\\", "/").lower(): member for member in members}
        self.links = cache(self._links)

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def read(self, part: str) -> bytes:
        """Return a part. Strict Open XML gets the usual namespaces, which is all that differs for text."""
        content = self._archive.read(self._members[part.lower()])
        return _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", content)

    def xml(self, part: str | None) -> Any:
        """Return a part's root, or an empty element if there is no such part."""
        if part is None or part not in self:
            return etree.Element("missing")
        return etree.fromstring(self.read(part), etree.XMLParser(**_SAFELY))

    def stream(self, part: str, *tags: str) -> Iterator[Any]:
        """Yield these elements of a part that may be too large to hold as a tree."""
        for _, element in etree.iterparse(io.BytesIO(self.read(part)), tag=tags, **_SAFELY):
            yield element
            element.clear()

    def main(self, root: str, description: str) -> tuple[str, Any]:
        """Return the main part's name and root element, or refuse a file of another kind."""
        part = self.linked("", "officeDocument")
        if part is None or local_name(element := self.xml(part)) != root:
            raise UnreadableFile(f"It is damaged, or not {description}.")
        return part, element

    def linked(self, part: str, kind: str) -> str | None:
        return next((link.part for link in self.links(part).values() if link.kind == kind), None)

    def _links(self, part: str) -> dict[str, Link]:
        """Return the parts that this one refers to, by id. Links to outside the file are never followed."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self.xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            target = posixpath.normpath(posixpath.join(folder, unquote(link.get("Target", "")))).lstrip("/")
            if link.get("TargetMode") != "External" and target in self:
                links[link.get("Id")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links


def local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def is_on(value: str | None) -> bool:
    return value in ("1", "true", "on")
