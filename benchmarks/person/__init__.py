"""Measure how well a default recall remembers a person."""
