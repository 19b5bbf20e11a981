"""Measurements of the service. Each module says how to run it."""
