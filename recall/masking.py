"""Find card numbers, keys and passwords in a turn, and mask them.

A turn is stored as it was written. It is masked where it is recalled and where it is embedded. Masking
keeps the text's length, so a chunk's offsets still point to the right place.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from detect_secrets.plugins import (
    aws,
    azure_storage_key,
    basic_auth,
    discord,
    github_token,
    gitlab_token,
    jwt,
    mailchimp,
    npm,
    openai,
    pypi_token,
    sendgrid,
    slack,
    square_oauth,
    stripe,
    telegram_token,
    twilio,
)
from stdnum import luhn

MASK = "*"
CARD_DIGITS_SHOWN = 4
_SHORTEST_SECRET = 13

Span = tuple[int, int]

_DETECTORS = (
    aws.AWSKeyDetector,
    azure_storage_key.AzureStorageKeyDetector,
    discord.DiscordBotTokenDetector,
    github_token.GitHubTokenDetector,
    gitlab_token.GitLabTokenDetector,
    jwt.JwtTokenDetector,
    mailchimp.MailchimpDetector,
    npm.NpmDetector,
    openai.OpenAIDetector,
    pypi_token.PypiTokenDetector,
    sendgrid.SendGridDetector,
    slack.SlackDetector,
    square_oauth.SquareOAuthDetector,
    stripe.StripeDetector,
    telegram_token.TelegramBotTokenDetector,
    twilio.TwilioKeyDetector,
)
# These are the formats that detect-secrets lacks: newer OpenAI keys, Anthropic's, Stripe's test keys,
# GitHub's fine-grained tokens, Google's, Hugging Face's, Groq's, and recalld's own.
_OTHER_KEYS = re.compile(
    r"\b(?:sk-|[rs]k_test_|whsec_|github_pat_|AIza|hf_|gsk_|rcd_)(?=[\w-]*[A-Z\d])[\w-]{20,}", re.ASCII
)
_KEY_RULES = (*(rule for detector in _DETECTORS for rule in detector().denylist), _OTHER_KEYS)
_PASSWORD_IN_URL = basic_auth.BasicAuthDetector().denylist[0]
# Some rules take quadratic time, so they see only the start of each long word.
_LONG_WORD = re.compile(r"(?P<start>[\w!#$%*+./:=@^~-]{16,300}+)[\w!#$%*+./:=@^~-]*+", re.ASCII)
_REST_OF_KEY = re.compile(r"[\w\-./+=]*(?<!\.)", re.ASCII)

_PRIVATE_KEY = re.compile(
    r"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-{0,5}+(?P<body>"
    r"(?:(?!END [A-Z0-9 ]{0,20}PRIVATE KEY|BEGIN ).)*?(?=-{0,5}END [A-Z0-9 ]{0,20}PRIVATE KEY)"
    r"|(?:(?:\s|\\n)*+[A-Za-z0-9+/=]{16,}+)++)",  # A key that was cut short has no END line.
    re.DOTALL,
)
_NAMED_SECRET = re.compile(
    r"""(?: (?:api|access|secret|private|auth)[ _-]?(?:key|token) | secret | bearer
          | (?P<password> password | passwd | passphrase ) )
        ["']? (?: \s+is\b )? [\s:=]{1,5} ["'`]? (?P<value> [!#-&(-_a-~]{6,500} )""",
    re.VERBOSE,
)
"""This reads text in lower case, which is several times quicker than ignoring case."""
_SHORTEST_NAMED_KEY = 16
_CALL = re.compile(r"\w++(?:\.\w++)++\(")

_CARD = re.compile(
    r"""(?<![\w.-]) (?= [456] | 3[04-8] | 2[2-7] )
        (?: \d{13,19} | \d{4} (?P<gap>[ .\u00a0-]) (?: \d{6}(?P=gap)\d{4,5} | (?:\d{4}(?P=gap)){2}\d{4} ) )
        (?! \w | -\w )""",
    re.VERBOSE | re.ASCII,
)
# One number in ten passes the check digit by chance, so the words before the number decide.
_OTHER_NUMBER = re.compile(
    r"""\b(?: order | invoice | tracking | parcel | ticket | booking | ref | reference | serial | imei )
        (?: [\s:#.=_"'-]++ | number | num | no | id | code | is | was )*+ $""",
    re.VERBOSE | re.IGNORECASE,
)
_CARD_WORD = re.compile(r"\b(?:card|visa|mastercard|amex|credit|debit|cc)\b", re.IGNORECASE)


def mask(text: str) -> str:
    """Return the text with each character of a secret replaced by an asterisk."""
    if len(text) < _SHORTEST_SECRET:
        return text
    spans = sorted((*_keys(text), *_private_keys(text), *_named_secrets(text), *_cards(text)))
    pieces, done = [], 0
    for start, end in spans:
        if end > done:
            start = max(start, done)
            pieces += [text[done:start], MASK * (end - start)]
            done = end
    return "".join([*pieces, text[done:]])


def mask_json(value: Any, mask: Callable[[str], str] = mask) -> Any:
    """Mask every string inside a JSON value."""
    match value:
        case str():
            return mask(value)
        case dict():
            return {key: mask_json(item, mask) for key, item in value.items()}
        case list():
            return [mask_json(item, mask) for item in value]
    return value


def _keys(text: str) -> Iterator[Span]:
    words = list(_LONG_WORD.finditer(text))
    # Code has hundreds of long words and seldom a key, so each rule first tries all of them at once.
    together = "\n".join([word["start"] for word in words])
    rules = [rule for rule in _KEY_RULES if rule.search(together)] if words else []
    for word in words:
        if found := _PASSWORD_IN_URL.search(text, *word.span("start")):
            yield found.span(1)
        for rule in rules:
            for found in rule.finditer(text, *word.span("start")):
                # Some rules stop once they are sure, before the key's end.
                rest = _REST_OF_KEY.match(text, found.end())
                yield found.start(), rest.end() if rest else found.end()


def _private_keys(text: str) -> Iterator[Span]:
    return (found.span("body") for found in _PRIVATE_KEY.finditer(text))


def _named_secrets(text: str) -> Iterator[Span]:
    """Find values such as the one in "my password is hunter2".

    Plain words, numbers and code are not secrets.
    """
    for found in _NAMED_SECRET.finditer(text.replace("\u0130", "I").lower()):  # Only that letter would grow.
        value = found["value"].rstrip(".,;:?)")
        is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
        if is_mixed and not _CALL.match(value) and (found["password"] or len(value) >= _SHORTEST_NAMED_KEY):
            yield found.start("value"), found.start("value") + len(value)


def _cards(text: str) -> Iterator[Span]:
    for found in _CARD.finditer(text):
        start, end = found.span()
        before = text[max(0, start - 60) : start]
        is_other_number = _OTHER_NUMBER.search(before) and not _CARD_WORD.search(before)
        if luhn.is_valid(re.sub(r"\D", "", found[0])) and not is_other_number:
            yield start, end - CARD_DIGITS_SHOWN
