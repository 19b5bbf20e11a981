"""Webhooks, which send the events of a tenant's ledger to its product."""
