"""Requests go through the whole Django application, in this process."""

import statistics
import time

import click
from django.test import Client

from benchmarks.audit.tenants import POPULAR, RARE
from recall.models import Hit, Receipt, Source
from recalld_core.db.isolation import in_tenant
from recalld_core.listing import cursor_for
from recalld_core.models import LedgerEntry
from tenants.keys import create_key
from tenants.models import Tenant
from tenants.roles import Actor


def compare(*names: str, rounds: int) -> None:
    sides = [_side(Tenant.objects.get(name=name)) for name in names]
    click.echo(f"{'median ms':<36}{''.join(f'{name:>8}' for name in names)}   ratio")
    for label in sides[0][1]:
        times = [[_time(client, paths[label]) for client, paths in sides] for _ in range(rounds + 1)]
        medians = [statistics.median(column) for column in zip(*times[1:], strict=True)]
        click.echo(f"{label:<36}{''.join(f'{ms:8.1f}' for ms in medians)}{medians[-1] / medians[0]:8.2f}")


def _side(tenant: Tenant) -> tuple[Client, dict[str, str]]:
    _, secret = create_key(actor=Actor.system(tenant), name="benchmark", role="auditor")
    with in_tenant(tenant.id):
        popular, rare = (Source.objects.get(external_id=name).id for name in (POPULAR, RARE))
        late_hit = Hit.objects.filter(source_id=popular).order_by("-receipt_id")[150]
        published = LedgerEntry.objects.filter(action="version.published").latest("sequence").at
        late = Receipt.objects.order_by("-at")[500].at
    cursor = cursor_for(
        ("receipt_id", "version_id", "via"), [late_hit.receipt_id, late_hit.version_id, "direct"]
    )
    paths = {
        "exposure, popular source": f"/v1/sources/{popular}/exposure",
        "exposure, popular, a late page": f"/v1/sources/{popular}/exposure?cursor={cursor}",
        "exposure, one version": f"/v1/sources/{popular}/exposure?version=1",
        "exposure, rare source": f"/v1/sources/{rare}/exposure",
        "history at a time": f"/v1/history?at={late:%FT%T.%f}",
        "changes since a time": f"/v1/history/changes?since={published:%FT%T.%f}",
        "receipts before a time": f"/v1/recalls?until={late:%FT%T.%f}",
        "receipts of a user": "/v1/recalls?user_id=user-7",
        "answers": "/v1/answers",
    }
    return Client(headers={"Authorization": f"Bearer {secret}"}), paths


def _time(client: Client, path: str) -> float:
    started = time.perf_counter()
    response = client.get(path)
    elapsed = 1000 * (time.perf_counter() - started)
    if len(response.json()["results"]) != 100:
        raise click.ClickException(f"{path} did not give a full page.")
    return elapsed
