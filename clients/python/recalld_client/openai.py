"""Add memory to the chat completions and the Responses API of the openai SDK.

llm = with_memory(OpenAI(), memory.conversation(user_id="u1"))
"""

from recalld_client.wrapper import with_memory

__all__ = ["with_memory"]
