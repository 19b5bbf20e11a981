"""Run all the doctor's checks in order. Import this module only after Django is set up."""

from collections.abc import Iterator

from memory_project.cli.database import Database
from memory_project.cli.doctor import Finding, large, risks, schema, server, work


def findings(database: Database) -> Iterator[Finding]:
    yield from server.findings(database)
    yield from risks.findings()
    yield (migrations := schema.migrations())
    if migrations.level != "ok":
        return  # The remaining checks need the tables to be current.
    yield schema.roles()
    yield from schema.policies()
    yield from large.findings(database)
    yield from work.embedders()
    yield from work.schedules()
    yield work.worker()
    yield from work.jobs()
