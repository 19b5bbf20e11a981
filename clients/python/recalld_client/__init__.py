"""The client of recalld, a memory service for products built on language models.

with Recalld("http://127.0.0.1:8000", api_key=key) as memory:
    chat = memory.conversation(user_id="u1")
    chat.record({"role": "user", "content": "I am allergic to peanuts."})
    print(chat.recall("What can't I eat?")["context"])
"""

from recalld_client.client import AsyncRecalld, Recalld
from recalld_client.conversation import AsyncConversation, Conversation
from recalld_client.errors import (
    ApiError,
    Conflict,
    Forbidden,
    Invalid,
    Misconfigured,
    NotFound,
    NotQueued,
    RateLimited,
    RecalldError,
    ServerError,
    TooLarge,
    Unauthorized,
    Unreachable,
)
from recalld_client.recorder import Unrecorded

__all__ = [
    "ApiError",
    "AsyncConversation",
    "AsyncRecalld",
    "Conflict",
    "Conversation",
    "Forbidden",
    "Invalid",
    "Misconfigured",
    "NotFound",
    "NotQueued",
    "RateLimited",
    "Recalld",
    "RecalldError",
    "ServerError",
    "TooLarge",
    "Unauthorized",
    "Unreachable",
    "Unrecorded",
]
