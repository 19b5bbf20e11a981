"""Register this app's tables for export."""

from distil.models import ChatUse, Conversation, Reading, Rejection
from recalld_core.exports import ExportTable, leave_out, register

register(ExportTable(66, "readings", Reading), ExportTable(68, "rejections", Rejection))
leave_out(Conversation, reason="This is a queue of work, which a `distil` job fills again.")
leave_out(ChatUse, reason="This usage belongs to the installation's account with a provider.")
