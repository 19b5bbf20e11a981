"""The client has one method for each operation of the API, named by its `operationId`.

An operation's required fields are parameters of its method. The rest are keywords, listed in `shapes`.
"""

from recalld_client.flows import Deferring
from recalld_client.operations.audit import AuditOperations
from recalld_client.operations.integrations import IntegrationOperations
from recalld_client.operations.learning import LearningOperations
from recalld_client.operations.memory import MemoryOperations
from recalld_client.operations.provisioning import ProvisioningOperations
from recalld_client.operations.reviews import ReviewOperations
from recalld_client.wire import Wire


class Operations(
    MemoryOperations,
    LearningOperations,
    AuditOperations,
    IntegrationOperations,
    ProvisioningOperations,
    ReviewOperations,
):
    pass


class Flows(Operations, Deferring):
    """This class offers the operations as flows, from which larger flows are built."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
