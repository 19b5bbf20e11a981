"""Read the conversations in a ChatGPT or Claude data export.

Editing a message or asking for another answer starts a branch. Only the branch that was kept is read.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recalld_core.errors import Invalid
from transfer.chats.read import Records

Message = Mapping[str, Any]

_CHATGPT_SPEECH = ("text", "multimodal_text")
"""The other types of content are reasoning, tool calls and their results, and the user's settings."""
# ChatGPT's pages turn these marks into links and cards.
_CHATGPT_CITATION = re.compile(r" ?\ue200(?:file)?cite\ue202[^\ue200\ue201]*\ue201| ?【\d+(?::\d+)?†[^】]*】")
_CHATGPT_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_CHATGPT_OTHER_MARK = re.compile(r"\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]")
_CLAUDE_ROLES = {"human": "user", "assistant": "assistant"}
_CLAUDE_SPEECH = ("text", "voice_note")
# Claude writes its reasoning, and a notice for each tool call, into the text of some replies.
_CLAUDE_ASIDE = re.compile(
    r"<antThinking>(?:(?!<antThinking>).)*?</antThinking>"
    r"|```\n(?:This block is not supported on your current device yet"
    r"|Viewing artifacts created via the Analysis Tool [^\n]*)\.\n```\n?",
    re.DOTALL,
)
_MOST_ACCOUNTS_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which conversations of an export to read."""

    account: str | None = None
    """The export of a Claude team holds the conversations of every member's account."""
    do_not_remember: bool = False
    """Whether to read those that ChatGPT was told not to remember."""


def is_conversation(value: object) -> bool:
    return isinstance(value, dict) and ("mapping" in value or "chat_messages" in value)


def conversation_records(
    conversations: Sequence[Any], *, selection: Selection, tell: Callable[[str], None]
) -> Records:
    """Return a record for each message that has text. Each conversation becomes a session."""
    turns: list[dict[str, Any]] = []
    accounts, unremembered = Counter[str](), 0
    for number, conversation in enumerate(conversations, 1):
        try:
            if account := (conversation.get("account") or {}).get("uuid"):
                accounts[str(account)] += 1
            if selection.account not in (None, account):
                continue
            if conversation.get("is_do_not_remember") is True and not selection.do_not_remember:
                unremembered += 1
                continue
            read = _chatgpt_turns if "mapping" in conversation else _claude_turns
            turns += (turn for turn in read(conversation) if turn["content"].strip())
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"It lacks {error}." if isinstance(error, KeyError) else "A field has the wrong form."
            raise Invalid(f"Conversation {number} is not as ChatGPT or Claude writes it. {cause}") from None
    _check_account(selection.account, accounts)
    if unremembered:
        tell(
            f'Left out {unremembered:,} of {len(conversations):,} conversations, marked "do not remember" in '
            "ChatGPT. To import them too, give --include-do-not-remember."
        )
    return dict(enumerate(turns, 1))


def _check_account(chosen: str | None, accounts: Counter[str]) -> None:
    """Refuse to make several people's conversations the memory of one."""
    busiest = ", ".join(f"{key} ({count:,})" for key, count in accounts.most_common(_MOST_ACCOUNTS_NAMED))
    known = f"The accounts with the most conversations are {busiest}." if accounts else "It names no account."
    if chosen is None and len(accounts) > 1:
        raise Invalid(
            f"It holds the conversations of {len(accounts):,} accounts. "
            f"Import each for its own user, with --account ID. {known}"
        )
    if chosen is not None and chosen not in accounts:
        raise Invalid(f"It has no conversation of the account {chosen}. {known}")


def _chatgpt_turns(conversation: Message) -> Iterator[dict[str, Any]]:
    nodes, said_at = conversation["mapping"], conversation["create_time"]
    if not (last := conversation.get("current_node")):
        times = {key: (node.get("message") or {}).get("create_time") or 0 for key, node in nodes.items()}
        last = max(reversed(times), key=times.__getitem__, default=None)
    for key in _branch({key: node.get("parent") for key, node in nodes.items()}, last=last):
        if message := nodes[key].get("message"):
            said_at = message.get("create_time") or said_at
            if _was_shown(message):
                yield {
                    "session_id": conversation.get("conversation_id") or conversation["id"],
                    "external_id": key,
                    "role": message["author"]["role"],
                    "content": _chatgpt_text(message["content"].get("parts") or ()),
                    "occurred_at": said_at,
                }


def _was_shown(message: Message) -> bool:
    return (
        message["author"]["role"].lower() in ("user", "assistant")
        and message.get("recipient") in (None, "all")
        and message["content"]["content_type"] in _CHATGPT_SPEECH
        and not (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
    )


def _chatgpt_text(parts: Sequence[str | Message | None]) -> str:
    """Join the written parts and the transcripts. A picture or a sound has no text."""
    texts = (part if isinstance(part, str) else part.get("text") for part in parts if part)
    text = _CHATGPT_CITATION.sub("", "\n".join(filter(None, texts)))
    return _CHATGPT_OTHER_MARK.sub("", _CHATGPT_ENTITY.sub(r"\1", text))


def _claude_turns(conversation: Message) -> Iterator[dict[str, Any]]:
    messages = {message["uuid"]: message for message in conversation["chat_messages"]}
    parents = {key: message.get("parent_message_uuid") for key, message in messages.items()}
    kept = list(messages)
    # An older export names no parents, and so shows no branches.
    if any(parents.values()):
        latest = max(reversed(messages), key=lambda key: messages[key]["created_at"])
        kept = _branch(parents, last=conversation.get("current_leaf_message_uuid") or latest)
    for key in kept:
        message = messages[key]
        # `text` also holds the reasoning and a placeholder for each tool call, so the blocks are preferred.
        blocks = message.get("content") or [{"type": "text", "text": message["text"]}]
        text = "\n\n".join(block["text"] for block in blocks if block["type"] in _CLAUDE_SPEECH)
        if message["sender"] == "assistant" and _CLAUDE_ASIDE.search(text):
            text = _CLAUDE_ASIDE.sub("", text).strip()
        yield {
            "session_id": conversation["uuid"],
            "external_id": key,
            "role": _CLAUDE_ROLES.get(message["sender"], message["sender"]),
            "content": text,
            "occurred_at": message["created_at"],
        }


def _branch(parents: Mapping[str, str | None], *, last: str | None) -> list[str]:
    """Return the ids of the messages that lead to the last one, the earliest first."""
    if last is not None and last not in parents:
        raise KeyError(last)
    branch: dict[str, None] = {}
    while last is not None and last in parents:
        if last in branch:
            raise ValueError("A message is its own ancestor.")
        branch[last] = None
        last = parents[last]
    return list(reversed(branch))
