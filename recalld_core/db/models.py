"""The base classes of every tenant table.

`recalld_core.db.operations.Isolate` sets up the database's side.
"""

from typing import Any, ClassVar, Self, TypeVar
from uuid import UUID

from django.db import models
from django.db.models.lookups import Exact
from uuid_utils.compat import uuid7

from recalld_core.db.isolation import current_tenant

_Row = TypeVar("_Row", bound=models.Model)
_Set = TypeVar("_Set")
_Get = TypeVar("_Get")


def new_id() -> UUID:
    """Return a new id. Ids are ordered by time, so that indexes grow at one end and lists can page by id."""
    return uuid7()


class TenantManager(models.Manager[_Row]):
    def get_queryset(self) -> models.QuerySet[_Row]:
        return super().get_queryset().filter(tenant_id=current_tenant())


class TenantTable(models.Model):
    # This is not a foreign key: every receipt would lock the tenant's row, which Citus keeps on another node.
    tenant_id = models.UUIDField(default=current_tenant, editable=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    append_only: ClassVar[bool] = False
    """Whether the service's database role is denied UPDATE and DELETE."""

    class Meta:
        abstract = True
        base_manager_name = "objects"


class TenantModel(TenantTable):
    """A tenant table with an id.

    Django treats `id` as the primary key, but the real key is (tenant_id, id).
    """

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)

    class Meta(TenantTable.Meta):
        abstract = True


class TenantForeignKey(models.ForeignKey[_Set, _Get]):
    """A foreign key on (tenant_id, id), which adds the tenant to every join. It creates no index.

    The database deletes the row when its target is deleted. With `cascade=False`, it refuses to delete the
    target.
    """

    def __init__(self, to: type[models.Model] | str, *, cascade: bool = True, **options: Any) -> None:
        self.cascade = cascade
        super().__init__(to, on_delete=models.DO_NOTHING, db_constraint=False, db_index=False, **options)

    def deconstruct(self) -> Any:
        name, path, args, options = super().deconstruct()
        options = {k: v for k, v in options.items() if k not in ("on_delete", "db_constraint", "db_index")}
        return name, path, args, options if self.cascade else {**options, "cascade": False}

    def get_extra_restriction(self, alias: str | None, related_alias: str) -> Any:
        if alias is None:  # Django trimmed this subquery's join, and the outer query names the tenant.
            return None
        tenant: Any = self.model._meta.get_field("tenant_id")
        return Exact(tenant.get_col(alias), tenant.get_col(related_alias))
