"""Check the vector indexes of large scopes."""

from collections.abc import Iterator

from memory_project.cli.database import OWNER_URL, Database
from memory_project.cli.doctor import Finding, error, ok, warning
from recall.indexing.ann import indexes


def findings(database: Database) -> Iterator[Finding]:
    if not database.owner_url:
        yield ok("indexes", f"They were not examined, since that needs {OWNER_URL}.")
        return
    examined = indexes.examine()
    faults = [
        error("indexes", f"{name} is damaged: {fault}.", fix="Run `recalld reindex`.")
        for name, fault in examined.items()
        if fault
    ]
    faults += [
        warning(
            "indexes",
            f"{name} is an HNSW index, which vacuum can damage before pgvector 0.8.4.",
            fix="Unset RECALLD_VECTOR_INDEX and run `recalld migrate`, or update pgvector.",
        )
        for name in sorted(indexes.at_risk())
    ]
    yield from faults or [ok("indexes", f"Large scopes have {len(examined)}, and none is damaged.")]
