"""Keeping large scopes quick to search: their counts, labels and indexes. docs/large-memories.md explains."""
