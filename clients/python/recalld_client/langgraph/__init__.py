"""Add memory to LangGraph. This package needs the `langgraph` extra."""

from recalld_client.langgraph.calls import MemoryMiddleware, with_memory
from recalld_client.langgraph.store import RecalldStore

__all__ = ["MemoryMiddleware", "RecalldStore", "with_memory"]
