"""The monthly coherence review."""
