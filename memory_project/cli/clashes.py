"""Tell a changed file from another folder's file with the same name, since both would get the same id."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote_to_bytes
from uuid import UUID

from memory_project.cli.folders import File, sha256_of
from recall.models import Source, Version

UNRECORDED = ""
"""The folder of a document that `ingest` has no record of, such as one that was written through the API."""


class StoredFolders:
    """The documents of a collection, grouped by the folder that each one was ingested from."""

    def __init__(self, stored: Mapping[str, Version], folders: Mapping[UUID, str], *, files: int) -> None:
        """Load the collection's documents. `files` is the number of readable files in this run."""
        self._files = files
        self._folder_of: dict[str, str] = {}
        self._digests: dict[str, dict[str, str]] = defaultdict(dict)
        self._moved: dict[tuple[str, Path], bool] = {}
        for external_id, version in stored.items():
            # The id of a withdrawn document is free to use.
            if version.source.state != Source.State.WITHDRAWN:
                folder = self._folder_of[external_id] = folders.get(version.source_id, UNRECORDED)
                self._digests[folder][external_id] = version.sha256

    def clash(self, file: File, sha256: str) -> str | None:
        """Say why storing this file would replace another folder's document, or return None."""
        earlier = self._folder_of.get(file.external_id)
        if earlier is None or earlier == file.folder.as_uri():
            return None
        if self._digests[earlier][file.external_id] == sha256:
            return None
        if not self.is_held_elsewhere(file) and self._has_moved(earlier, to=file.folder):
            return None
        origin = _path(earlier) if earlier else "somewhere else"
        return (
            f"The id {file.external_id} belongs to a document from {origin}. Use another --collection, give "
            "the folder that holds them both, or add --replace if this file is its new version."
        )

    def is_held_elsewhere(self, file: File) -> bool:
        """Return whether this id's original folder still has a different file under that id."""
        if not (earlier := self._folder_of.get(file.external_id)) or earlier == file.folder.as_uri():
            return False
        original = _path(earlier) / file.external_id
        return _is_file(original) and os.path.realpath(original) != os.path.realpath(file.path)

    def _has_moved(self, earlier: str, *, to: Path) -> bool:
        """Return whether a folder is the earlier folder after a move, which needs most of the same file
        names.

        Unless one of the shared files is unchanged, they must also be most of the new folder's files.
        Documents with no recorded folder may come from several folders, so for them it is enough that half of
        those found here are unchanged.
        """
        if (earlier, to) not in self._moved:
            digests = self._digests[earlier]
            present = [name for name in digests if _is_file(to / name)]
            unchanged = sum(sha256_of(to / name) == digests[name] for name in present)
            has_most = 2 * len(present) > len(digests) and (unchanged > 0 or 2 * len(present) > self._files)
            is_a_part = earlier == UNRECORDED and 0 < len(present) <= 2 * unchanged
            self._moved[earlier, to] = has_most or is_a_part
        return self._moved[earlier, to]


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - pathlib's raises for a folder that may not be read


def _path(url: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(url.removeprefix("file://"))))
