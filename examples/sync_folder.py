"""Keep a collection the same as a folder. It sends only what changed, so it suits a nightly job.

    python examples/sync_folder.py FOLDER COLLECTION [--force] [--follow-links]

It reads RECALLD_URL and RECALLD_API_KEY. A file that is refused is named, and the exit status is then 1.
--force allows a run that withdraws most of the collection. --follow-links reads links that lead out of the
folder or to hidden files, which are otherwise skipped.
"""

import argparse
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from recalld_client import Conflict, Invalid, Recalld, RecalldError, TooLarge

SUFFIXES = {".txt", ".md", ".html", ".htm", ".pdf", ".docx", ".csv", ".xlsx"}
HIDDEN = (".", "~$")


def documents(root: Path) -> Iterator[Path]:
    def stop(error: OSError) -> NoReturn:
        raise error  # the files of a folder that cannot be read must not be taken for deleted

    for folder, subfolders, names in os.walk(root, onerror=stop):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        paths = (Path(folder, name) for name in names if not name.startswith(HIDDEN))
        yield from (path for path in paths if path.suffix.lower() in SUFFIXES)


def is_visible_in(root: Path, path: Path) -> bool:
    """Whether the path, with every link followed, is inside the folder and is not hidden."""
    folder, target = Path(os.path.realpath(root)), Path(os.path.realpath(path))
    return target.is_relative_to(folder) and not any(
        part.startswith(HIDDEN) for part in target.relative_to(folder).parts
    )


def sync(memory: Recalld, root: Path, collection: str, *, force: bool, follow_links: bool) -> bool:
    files = {}
    for path in documents(root):
        if follow_links or is_visible_in(root, path):
            files[path.relative_to(root).as_posix()] = path
        else:
            print(f"{path}: This link was skipped. --follow-links reads it.", file=sys.stderr)
    manifest = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}

    # The dry run raises if this is the wrong folder. The prune itself comes last, so that a renamed file
    # can be recalled throughout.
    differences = memory.sync_sources(collection, manifest, prune=True, force=force, dry_run=True)
    wanted, refused = differences["missing"] + differences["changed"], []
    for name in wanted:
        try:
            memory.upload_source(files[name], external_id=name, collection=collection)
        except (Invalid, TooLarge, Conflict) as error:
            print(f"{name}: {error}", file=sys.stderr)
            refused.append(manifest[name])
    if refused:  # a file that was refused under its new name stays under its old one
        for source in memory.list_sources(collection=collection):
            if source["external_id"] and source["sha256"] in refused:
                manifest.setdefault(source["external_id"], source["sha256"])
    withdrawn = memory.sync_sources(collection, manifest, prune=True, force=True)["withdrawn"]
    print(f"{len(wanted) - len(refused)} sent, {len(withdrawn)} withdrawn, {len(refused)} refused.")
    return not refused


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="FOLDER")
    parser.add_argument("collection", metavar="COLLECTION")
    parser.add_argument("--force", action="store_true")
    parser.add_argument("--follow-links", action="store_true")
    options = vars(parser.parse_args())
    try:
        with Recalld() as client:
            sys.exit(0 if sync(client, **options) else 1)
    except (RecalldError, OSError) as error:
        sys.exit(str(error))
