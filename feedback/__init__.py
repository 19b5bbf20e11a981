"""Signals, weekly scoring, expiry and knowledge gaps."""
