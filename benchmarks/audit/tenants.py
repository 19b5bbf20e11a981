"""Tenants with a long past, made by bulk inserts: real digests and entries, but no vectors or postings.

Every tenth source is an answer. A tenth of the recalls return the popular source, 150 return the rare one
however many there are, and the other hits fall at random.
"""

import json
import random
from collections.abc import Sequence
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

from django.utils import timezone

from audit.ledger import seal
from recall.api.recall import PartsSerializer
from recall.digests import HIT_FIELDS, chunks_digest, receipt_digest, version_digest
from recall.models import Chunk, Citation, EndUser, Hit, Passage, Receipt, Source, Version
from recall.models.scopes import ScopeKey
from recall.retrieval.results import CURRENT_RENDERER
from recall.sources.scopes import Owners
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.roles import owner_connection
from recalld_core.db.sql import insert_rows
from recalld_core.digests import new_salt, sha256
from tenants.models import Tenant
from tenants.tenants import create_tenant

BATCH = 1_000
USERS = [ScopeKey(user_id=f"user-{n}") for n in range(50)]
POPULAR, RARE = "source-1", "source-2"
RARE_HITS = 150
SENTENCE = "A refund for order {} is paid within thirty days of the day on which the goods come back. "


def fill(name: str, *, sources: int, receipts: int) -> None:
    tenant = Tenant.objects.filter(name=name).first() or create_tenant(name=name)
    with in_tenant(tenant.id):
        made_sources, made_receipts = Source.objects.count(), Receipt.objects.count()
    for start in range(made_sources, sources, BATCH):
        with in_tenant(tenant.id):
            _add_sources(range(start, start + BATCH))
    with in_tenant(tenant.id):
        columns = ("id", "version_id", "version__source_id", "version__role")
        chunks = list(Chunk.objects.order_by("id").values_list(*columns)) if receipts else []
        cited = list(Citation.objects.order_by("id").values_list("receipt_id", flat=True))
    for start in range(made_receipts, receipts, BATCH):
        with in_tenant(tenant.id):
            _add_receipts(range(start, start + BATCH), of=receipts, chunks=chunks, cited=cited, tenant=tenant)
    with owner_connection().cursor() as cursor:
        cursor.execute("ANALYZE")
        seal(tenant.id)
        cursor.execute("VACUUM ANALYZE")


def _add_sources(numbers: range) -> None:
    parties = Owners.of(USERS[:1])
    scope, now, chunks = parties.scopes(USERS[:1])[USERS[0]], timezone.now(), []
    with ledger.new_page() as page:
        for n in numbers:
            text, is_answer = SENTENCE.format(n) * 4, n % 10 == 0
            named: dict[str, Any] = {"collection": "default", "external_id": f"source-{n}"}
            source = Source(
                kind="turn" if is_answer else "document", home=parties.home(USERS[0]), latest=1, **named
            )
            version = Version(source=source, number=1, scope=scope, text=text, length=len(text), **named)
            version.sha256, version.salt, version.actor = sha256(text), new_salt(), "system"
            version.occurred_at, version.accepted_at, version.valid_from = now, now, page.at
            version.status, version.chunk_count = Version.Status.READY, 1
            if is_answer:
                version.role, version.turn = "assistant", {"content": text, "recall_ids": [str(new_id())]}
            passage = Passage(
                source=source, scope=scope, digest=sha256(text), text=text, length=70, live=True
            )
            chunks.append(chunk := Chunk(version=version, passage=passage, start=0, end=len(text)))
            ids: dict[str, Any] = {"actor": "system", "source": source.id, "version": version.id}
            page.append(ledger.Action.VERSION_ACCEPTED, number=1, digest=version_digest(version), **ids)
            page.append(ledger.Action.VERSION_PUBLISHED, chunks=chunks_digest(version, [chunk]), **ids)
    versions = [chunk.version for chunk in chunks]
    Source.objects.bulk_create(version.source for version in versions)
    Version.objects.bulk_create(versions)
    Passage.objects.bulk_create(chunk.passage for chunk in chunks)
    Chunk.objects.bulk_create(chunks)
    Citation.objects.bulk_create(
        Citation(version=v, receipt_id=v.turn["recall_ids"][0]) for v in versions if v.turn
    )


def _add_receipts(
    numbers: range, *, of: int, chunks: Sequence[Any], cited: Sequence[Any], tenant: Tenant
) -> None:
    chance, users = random.Random(numbers.start), list(Owners.of(USERS).users.values())
    parts = {name: chance.random() if n < 3 else 1.0 for n, name in enumerate(PartsSerializer().fields)}
    receipts, rows, policy, others = [], [], asdict(tenant.policy), chunks[3:]
    for n in numbers:
        returned = chance.sample(others, 5)
        if n % 10 == 0:
            returned[0] = chunks[1]
        if n % (of // RARE_HITS) == 0:
            returned[1] = chunks[2]
        receipt = _receipt(chance.choice(users), embedder=tenant.embedder, policy=policy)
        receipt.id = cited[n] if n < len(cited) else receipt.id
        hits: list[Any] = [
            SimpleNamespace(
                **dict(zip(("chunk_id", "version_id", "source_id"), ids, strict=True)),
                rank=rank,
                similarity=chance.random(),
                score=chance.random(),
                parts=parts,
                basis="current" if role else "",
            )
            for rank, (*ids, role) in enumerate(returned)
        ]
        receipt.digest = receipt_digest(receipt, hits)
        receipts.append(receipt)
        for hit in hits:
            hit.parts = json.dumps(parts)
            rows.append((new_id(), receipt.id, *(getattr(hit, name) for name in HIT_FIELDS)))
    Receipt.objects.bulk_create(receipts)
    insert_rows(Hit, ("id", "receipt_id", *HIT_FIELDS), rows)


def _receipt(user: EndUser, *, embedder: str, policy: dict[str, Any]) -> Receipt:
    return Receipt(
        at=timezone.now(),
        actor="system",
        purpose="live",
        user=user,
        query="when do I get my refund?",
        request={},
        learn=True,
        embedder=embedder,
        policy=policy,
        renderer=CURRENT_RENDERER,
        milliseconds=10,
        salt=new_salt(),
    )
