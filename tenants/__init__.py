"""Tenants, who may act in them, their isolation, their ledgers and their jobs."""
