"""Keep a collection the same as a folder. It sends only what changed, so it suits a nightly job.

    python examples/sync_folder.py FOLDER COLLECTION

It reads RECALLD_URL and RECALLD_API_KEY. A file that is refused is named, and the exit status is then 1.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from recalld_client import Conflict, Invalid, Recalld, RecalldError, TooLarge

SUFFIXES = {".txt", ".md", ".html", ".htm", ".pdf", ".docx", ".csv", ".xlsx"}


def documents(root: Path) -> Iterator[Path]:
    def stop(error: OSError) -> NoReturn:
        raise error  # the files of a folder that cannot be read must not be taken for deleted

    for folder, subfolders, names in os.walk(root, onerror=stop):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        paths = (Path(folder, name) for name in names if not name.startswith((".", "~$")))
        yield from (path for path in paths if path.suffix.lower() in SUFFIXES)


def sync(memory: Recalld, root: Path, collection: str) -> bool:
    files = {path.relative_to(root).as_posix(): path for path in documents(root)}
    manifest = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    differences = memory.sync_sources(collection, manifest, prune=True)
    wanted, refused = differences["missing"] + differences["changed"], 0
    for name in wanted:
        try:
            memory.upload_source(files[name], external_id=name, collection=collection)
        except (Invalid, TooLarge, Conflict) as error:
            print(f"{name}: {error}", file=sys.stderr)
            refused += 1
    print(f"{len(wanted) - refused} sent, {len(differences['withdrawn'])} withdrawn, {refused} refused.")
    return not refused


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        with Recalld() as client:
            sys.exit(0 if sync(client, Path(sys.argv[1]), sys.argv[2]) else 1)
    except (RecalldError, OSError) as error:
        sys.exit(str(error))
