"""Whole memories out and in: exports, old conversations and FFAI's files."""
