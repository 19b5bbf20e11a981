"""Add memory to the messages of the anthropic SDK.

llm = with_memory(Anthropic(), memory.conversation(user_id="u1"))
"""

from recalld_client.wrapper import with_memory

__all__ = ["with_memory"]
