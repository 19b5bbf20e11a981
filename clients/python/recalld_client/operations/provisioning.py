"""These operations cover tenants, keys, members and user tokens. Those on tenants need a system key."""

from typing import Literal, Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Wire, segment

MemberRole = Literal["owner", "operator", "auditor"]


class ProvisioningOperations:
    _wire: Wire

    @operation
    def create_tenant(
        self, name: str, **options: Unpack[shapes.CreateTenantOptions]
    ) -> Flow[shapes.CreatedTenant]:
        """Create a tenant. `api_key` is its first owner key, or None if an earlier answer was lost."""
        return self._wire.call("POST", "/v1/tenants", {"name": name, **options})

    @listing
    def list_tenants(self, **options: Unpack[shapes.ListTenantsOptions]) -> Pages[shapes.Tenant]:
        return Cursor(self._wire, "/v1/tenants", options)

    @operation
    def get_tenant(self, id: Id) -> Flow[shapes.Tenant]:
        return self._wire.call("GET", f"/v1/tenants/{segment(id)}")

    @operation
    def get_tenant_usage(self, id: Id) -> Flow[shapes.TenantUsage]:
        return self._wire.call("GET", f"/v1/tenants/{segment(id)}/usage")

    @operation
    def limit_tenant(self, id: Id, **options: Unpack[shapes.LimitTenantOptions]) -> Flow[shapes.Tenant]:
        return self._wire.call("PATCH", f"/v1/tenants/{segment(id)}", options)

    @operation
    def delete_tenant(self, id: Id) -> Flow[None]:
        """Delete a tenant with its memory and keys, for good."""
        return self._wire.call("DELETE", f"/v1/tenants/{segment(id)}")

    @operation
    def create_key(self, name: str, **options: Unpack[shapes.CreateKeyOptions]) -> Flow[shapes.CreatedKey]:
        """Create a key. The answer's `api_key` is its secret, or None if a first answer was lost."""
        return self._wire.call("POST", "/v1/keys", {"name": name, **options})

    @listing
    def list_keys(self, **options: Unpack[shapes.ListKeysOptions]) -> Pages[shapes.Key]:
        return Cursor(self._wire, "/v1/keys", options)

    @operation
    def get_key(self, id: Id) -> Flow[shapes.Key]:
        return self._wire.call("GET", f"/v1/keys/{segment(id)}")

    @operation
    def revoke_key(self, id: Id) -> Flow[None]:
        return self._wire.call("DELETE", f"/v1/keys/{segment(id)}")

    @operation
    def create_user_token(
        self, user_id: str | int, **options: Unpack[shapes.CreateUserTokenOptions]
    ) -> Flow[shapes.UserToken]:
        """Issue a short-lived token with which a browser reads, corrects and forgets one user's memory."""
        return self._wire.call("POST", "/v1/user-tokens", {"user_id": user_id, **options})

    @operation
    def invite_member(
        self, name: str, role: MemberRole, **options: Unpack[shapes.InviteMemberOptions]
    ) -> Flow[shapes.InvitedMember]:
        """Make a `link` with which one person becomes a member."""
        return self._wire.call("POST", "/v1/members", {"name": name, "role": role, **options})

    @listing
    def list_members(self, **options: Unpack[shapes.ListMembersOptions]) -> Pages[shapes.Member]:
        """List the members and the open invitations."""
        return Cursor(self._wire, "/v1/members", options)

    @operation
    def change_member(self, id: Id, **options: Unpack[shapes.ChangeMemberOptions]) -> Flow[shapes.Member]:
        return self._wire.call("PATCH", f"/v1/members/{segment(id)}", options)

    @operation
    def remove_member(self, id: Id) -> Flow[None]:
        """Remove a member, or withdraw an invitation."""
        return self._wire.call("DELETE", f"/v1/members/{segment(id)}")
