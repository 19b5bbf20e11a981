"""Register the ledger's tables for export."""

from recalld_core.exports import ExportTable, leave_out, register
from recalld_core.models import IdempotencyRecord, LedgerEntry, LedgerHead

register(ExportTable(900, "ledger", LedgerEntry), ExportTable(910, "ledger_head", LedgerHead))
leave_out(IdempotencyRecord, reason="These records belong to API keys, which are not exported.")
