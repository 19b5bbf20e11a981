"""Measure the quality of recall on a tenant's own questions."""
