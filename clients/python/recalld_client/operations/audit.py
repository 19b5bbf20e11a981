"""Erasure."""

from typing import Any

from recalld_client.flows import Flow, operation
from recalld_client.wire import Wire


class AuditOperations:
    _wire: Wire

    @operation
    def erase(self, /, **options: Any) -> Flow[Any]:
        """Erase a user, a case or a source for good."""
        return self._wire.call("POST", "/v1/erasures", options)
