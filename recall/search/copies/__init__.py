"""Searching a copy of small scopes that each process keeps in memory. It holds no text.

Every recall asks Postgres which scopes it sees and what has changed in them.
"""

from recall.search.copies.searching import Copied, copied

__all__ = ["Copied", "copied"]
