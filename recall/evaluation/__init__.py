"""Measuring recall on a tenant's own questions."""
