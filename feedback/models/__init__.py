from feedback.models.credits import WITHDRAWN, Credit, QueryVector
from feedback.models.gaps import Gap, GapQuery
from feedback.models.signals import Signal

__all__ = ["WITHDRAWN", "Credit", "Gap", "GapQuery", "QueryVector", "Signal"]
