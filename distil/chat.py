"""Ask the administrator's OpenAI-compatible endpoint for one reply, within the tenant's monthly budget.

A provider's own message is never passed on or chained as a cause, because it can quote the key or the text.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any

import httpx2
from django.conf import settings
from django.db.models import F
from django.utils import timezone

from distil.models import ChatUse
from recall.embedders import EmbedderError
from recall.embedders.endpoint import ProviderAddress, connect, retry_after
from recall.embedders.tokens import PiecewiseTokenizer
from recall.embedders.vocabulary import openai_tokenizer
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import insert_all
from recalld_core.errors import Conflict
from recalld_core.text import storable
from tenants.models import Tenant

if TYPE_CHECKING:  # Functions import it when they need it, which saves most processes 20 MB.
    import openai

ADDRESS = ProviderAddress(url_setting="RECALLD_CHAT_URL", key_setting="RECALLD_CHAT_KEY")
REPLY_TOKENS = 2000
LONGEST_REPLY_BYTES = 1_000_000

_TOO_LONG = re.compile(r"too (long|large|many tokens)|context.(length|size)", re.IGNORECASE)
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)


class ChatError(Exception):
    """The message names the cause, and holds neither a tenant's text nor the key."""


class Unavailable(ChatError):
    """The endpoint is out of order or set up wrongly, so the same request may succeed later."""

    def __init__(self, message: str, *, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Late(Unavailable):
    """The model may have read the whole request, so it is charged. A shorter request may be in time."""


class BadReply(ChatError):
    """The reply is malformed, empty or a refusal."""


class TooLong(BadReply):
    """The request or its reply did not fit, so a shorter request may succeed."""


class OverBudget(ChatError):
    pass


def require_model(tenant: Tenant) -> str:
    if not tenant.policy.chat_model:
        raise Conflict("This tenant has no language model. Set `chat_model` first.", code="no_chat_model")
    return tenant.policy.chat_model


def tokens_used() -> int:
    """Return the tokens that this month has cost so far. Call it inside `in_tenant`."""
    return ChatUse.objects.filter(month=_this_month()).values_list("tokens", flat=True).first() or 0


def ask(
    *,
    tenant: Tenant,
    instructions: str,
    data: Mapping[str, Any],
    spent: Counter[str],
    schema: Mapping[str, Any] | None = None,
    temperature: float = 0,
) -> str:
    """Return the model's reply, and add its cost to `spent`. Call it outside any transaction.

    Stored text goes only into `data`, which is sent as JSON so that no text can pass for a message of ours.
    """
    content = json.dumps(data, ensure_ascii=False)
    request: dict[str, Any] = {
        "model": require_model(tenant),
        "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": content}],
        "max_tokens": REPLY_TOKENS,
        "temperature": temperature,
    }
    if schema:
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    count = _tokenizer().count
    sent, month = count(instructions) + count(content), _this_month()
    # The most that the call can cost is charged first, so that a killed worker cannot overspend.
    _reserve(sent + REPLY_TOKENS, tenant=tenant, month=month)
    prompt = reply = 0
    try:
        text, ending = _read(_send(request))
        prompt, reply = sent, count(text)
    except Late:
        prompt = sent
        raise
    finally:
        spent.update(prompt_tokens=prompt, reply_tokens=reply)
        with in_tenant(tenant.id):
            unspent = sent + REPLY_TOKENS - prompt - reply
            ChatUse.objects.filter(month=month).update(tokens=F("tokens") - unspent)
    if ending == "length":
        raise TooLong("The model's reply was cut off.")
    if ending == "content_filter":
        raise BadReply("The model refused to reply.")
    if not (text := _THINKING.sub("", text).strip()):
        raise BadReply("The model's reply was empty.")
    return text


def _this_month() -> date:
    return timezone.now().date().replace(day=1)


@cache
def _tokenizer() -> PiecewiseTokenizer:
    # An installation with a model on its own network may not want any request to leave that network.
    return openai_tokenizer(may_download=ADDRESS.url.startswith("https://"))


def _reserve(tokens: int, *, tenant: Tenant, month: date) -> None:
    budget = tenant.policy.chat_monthly_tokens
    with in_tenant(tenant.id):
        insert_all([ChatUse(month=month)], ignore_conflicts=True)
        if ChatUse.objects.filter(month=month, tokens__lte=budget - tokens).update(
            tokens=F("tokens") + tokens
        ):
            return
    raise OverBudget(
        f"Paused at the monthly budget of {budget:,} tokens, until next month or until "
        "`chat_monthly_tokens` is raised."
    )


def _send(request: dict[str, Any]) -> bytes:
    import openai

    try:
        client, headers = connect(ADDRESS)
    except EmbedderError as error:
        raise Unavailable(str(error)) from None
    deadline = time.monotonic() + settings.CHAT_SECONDS
    with client:
        while True:
            try:
                return _post(client, request, headers=headers, deadline=deadline)
            except openai.APIStatusError as error:
                if error.status_code in (400, 422) and _adapt(request, complaint=error.response.text):
                    continue
                failure = _explain(error.response)
            except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
                failure = Late("The model did not answer within RECALLD_CHAT_SECONDS.")
            except (openai.APIConnectionError, httpx2.HTTPError):
                failure = Unavailable("The connection to the model failed (RECALLD_CHAT_URL).")
            raise failure


def _post(client: "openai.OpenAI", request: dict[str, Any], *, headers: Any, deadline: float) -> bytes:
    timeout, body = max(0.01, deadline - time.monotonic()), bytearray()
    create = client.chat.completions.with_streaming_response.create
    with create(**request, extra_headers=headers, timeout=timeout) as response:
        for part in response.iter_bytes():
            if time.monotonic() > deadline:  # A reply that trickles would never meet the timeout of a read.
                raise TimeoutError
            body += part
            if len(body) > LONGEST_REPLY_BYTES:
                raise BadReply("The model's reply was far longer than was asked for.")
    return bytes(body)


def _adapt(request: dict[str, Any], *, complaint: str) -> bool:
    """Leave out or rename an option that this server does not take, and return whether there was one."""
    if "max_tokens" in request and "max_completion_tokens" in complaint:
        request["max_completion_tokens"] = request.pop("max_tokens")
        return True
    for option, words in (("temperature", "temperature"), ("response_format", "response_format|json_schema")):
        if option in request and re.search(words, complaint):
            del request[option]
            return True
    return False


def _explain(response: httpx2.Response) -> ChatError:
    status = response.status_code
    if status in (401, 403):
        return Unavailable(f"The key was refused (HTTP {status}). Check RECALLD_CHAT_KEY.")
    if status in (404, 405):
        return Unavailable(
            f"There is no such model (HTTP {status}). Check `chat_model` and RECALLD_CHAT_URL."
        )
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(response.text)):
        return TooLong(f"The request was too long for the model (HTTP {status}).")
    if status in (400, 422):
        return BadReply(f"The model refused the request (HTTP {status}).")
    return Unavailable(f"The model's endpoint answered HTTP {status}.", wait=retry_after(response.headers))


def _read(body: bytes) -> tuple[str, object]:
    """Return the text of a reply, and the reason for which it ended."""
    try:
        choice = json.loads(body)["choices"][0]
        ending = "content_filter" if choice["message"].get("refusal") else choice.get("finish_reason")
        if isinstance(text := choice["message"].get("content") or "", str):
            return storable(text), ending
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise BadReply("The endpoint's reply is not a chat completion (RECALLD_CHAT_URL).")
