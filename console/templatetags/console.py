"""The console's templates use these tags and filters."""

import json
import re
import secrets
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.core.serializers.json import DjangoJSONEncoder
from django.template import Context
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from console.wording import in_words
from recall.retrieval.answers import local_time

register = template.Library()
register.filter(in_words)

TONES = {
    "good": (
        "active",
        "ready",
        "done",
        "current",
        "open",
        "helpful",
        "follow_up",
        "right",
        "added",
        "delivered",
    ),
    "warn": ("pending", "queued", "running", "stale", "rephrase", "abandoned", "outdated", "replaced"),
    "bad": ("failed", "blocked", "unhelpful", "correction", "wrong", "erased"),
}
TONE_OF = {word: tone for tone, words in TONES.items() for word in words}

TIMES = "\N{MULTIPLICATION SIGN}{:.2f}"
ADJUSTMENTS = {
    "neighbours": ("nearby turns", 0, "+{:.2f}"),
    "substance": ("says little", 1, TIMES),
    "speaker": ("speaker named", 0, "+{:.0%}"),
    "date": ("date named", 0, "+{:.0%}"),
    "recency": ("age", 1, TIMES),
    "usage": ("usage", 1, TIMES),
    "gave_way": ("gave way", 0, "\N{MINUS SIGN}{:.2f}"),
}
SMALLEST_SHOWN = 0.005


@register.simple_tag(takes_context=True)
def at(context: Context, screen: str, *ids: object) -> str:
    """Return the address of a screen of the current tenant."""
    return reverse(f"console:{screen}", args=[context["tenant"].name, *ids])


@register.simple_tag(takes_context=True)
def command(context: Context, name: str, **values: object) -> str:
    """Render a form's hidden fields: its command, a token that makes it act only once, and `values`."""
    fields = {
        "csrfmiddlewaretoken": context["csrf_token"],
        "do": name,
        "once": secrets.token_hex(16),
        **values,
    }
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields.items())


@register.simple_tag(takes_context=True)
def who(context: Context, label: str) -> str:
    return str(context["names"].of(label))


@register.filter
def when(moment: datetime | None, shown: str = "both") -> str:
    """Render a moment in the member's zone, with UTC as its tooltip.

    `shown` can limit the text to the "day" or the "time".
    """
    if not moment:
        return ""
    moment = moment.astimezone(UTC)
    local = local_time(moment, timezone.get_current_timezone_name())
    day, time = f"{local.day} {local:%b %Y}", f"{local:%H:%M %Z}"
    text = {"both": f"{day}, {time}", "day": day, "time": time}[shown]
    exact = f"{moment.day} {moment:%b %Y}, {moment:%H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


@register.filter
def badge(word: str) -> str:
    return format_html('<span class="badge {}">{}</span>', TONE_OF.get(word, ""), str(word).replace("_", " "))


@register.filter
def spaced(name: str) -> str:
    """Turn a code such as `below_floor` into words. A sentence stays as it is, as it may name a setting."""
    return str(name).replace("_", " ") if re.fullmatch(r"[a-z0-9_.]+", str(name)) else str(name)


@register.filter
def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


@register.filter
def percent(share: float | None, digits: int = 0) -> str:
    return "" if share is None else f"{share:.{digits}%}"


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, cls=DjangoJSONEncoder)


@register.filter
def is_web_address(origin: str) -> bool:
    """Return whether an origin is safe to link to.

    A caller supplies it, so it may start with `javascript:`.
    """
    try:
        return urlsplit(origin).scheme in ("http", "https")
    except ValueError:
        return False


@register.filter
def heading(source: Any) -> str:
    """Return the heading to show for a version or for a result."""
    if source.role:
        return str(source.title or source.speaker or source.role.capitalize())
    return str(source.title or source.external_id or "Untitled")


@register.filter
def svg(length: float) -> str:
    return f"{length:.2f}%"


@register.simple_tag
def meter(label: str, value: float, kind: str = "", floor: float | None = None) -> str:
    """Render a labelled bar for a value from 0 to 1. It is SVG, because inline styles are not allowed."""
    tick = format_html('<line x1="{0}" x2="{0}" y2="6"/>', svg(100 * floor)) if floor else ""
    return format_html(
        '<div class="meter {}"><span>{}</span><svg class="bar" aria-hidden="true">'
        '<rect width="{}" height="6"/>{}</svg><span>{}</span></div>',
        *(kind, label, svg(100 * min(1, max(0, value))), tick, f"{value:.2f}"),
    )


@register.filter
def adjustments(parts: dict[str, float]) -> list[str]:
    """Describe in words the parts of a score that moved it away from the plain match."""
    return [
        f"{name} {shown.format(parts[part])}"
        for part, (name, neutral, shown) in ADJUSTMENTS.items()
        if abs(parts.get(part, neutral) - neutral) >= SMALLEST_SHOWN
    ]


@register.filter
def gave(signals: list[Any], actor: str) -> list[str]:
    """Return the kinds of signal that this actor gave."""
    return [signal.kind for signal in signals if signal.actor == actor]


@register.filter
def since_replaced(hits: list[Any]) -> int:
    return sum(given.replaced for given in hits)


@register.filter
def tone(word: str) -> str:
    return TONE_OF.get(word, "")
