"""Define what each step of a run is given. A step commits its work and the run's bookmark together."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from recall.models import Run
from tenants.models import Tenant


@dataclass(frozen=True, kw_only=True)
class Step:
    run: Run
    tenant: Tenant
    since: datetime

    def next_rows(self, rows: QuerySet[Any], *columns: str, by: str, limit: int) -> list[tuple[Any, ...]]:
        """Return the run's next rows as (time, id, *columns), ordered by `by`, and move the bookmark."""
        rows = rows.filter(**{f"{by}__gte": self.since, f"{by}__lte": self.run.cutoff})
        if self.run.bookmark:
            at, last_id = datetime.fromisoformat(self.run.bookmark[0]), UUID(self.run.bookmark[1])
            rows = rows.filter(Q(**{f"{by}__gt": at}) | Q(id__gt=last_id), **{f"{by}__gte": at})
        found = list(rows.order_by(by, "id").values_list(by, "id", *columns)[:limit])
        self.run.bookmark = [found[-1][0].isoformat(), str(found[-1][1])] if len(found) == limit else None
        return found

    def count(self, **more: int) -> None:
        for name, number in more.items():
            self.run.counts[name] = self.run.counts.get(name, 0) + number
