from feedback.models.credits import Credit, QueryVector
from feedback.models.gaps import Gap, GapQuery
from feedback.models.signals import Signal

__all__ = ["Credit", "Gap", "GapQuery", "QueryVector", "Signal"]
