from tenants.models.access import KEY_ROLES, MEMBER_ROLES, ApiKey, Member, Membership, Role
from tenants.models.base import TenantForeignKey, TenantModel, TenantTable, new_id
from tenants.models.deleted import DeletedTenant
from tenants.models.idempotency import IdempotencyRecord
from tenants.models.jobs import Job
from tenants.models.ledger import LedgerEntry, LedgerHead
from tenants.models.tenant import StorageTally, Tenant

__all__ = [
    "KEY_ROLES",
    "MEMBER_ROLES",
    "ApiKey",
    "DeletedTenant",
    "IdempotencyRecord",
    "Job",
    "LedgerEntry",
    "LedgerHead",
    "Member",
    "Membership",
    "Role",
    "StorageTally",
    "Tenant",
    "TenantForeignKey",
    "TenantModel",
    "TenantTable",
    "new_id",
]
