"""Tenants, and the members and API keys that may act in them."""
