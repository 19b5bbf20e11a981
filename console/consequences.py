"""Say what a change of settings would do beyond the setting itself, before it is saved."""

from collections.abc import Iterator
from datetime import timedelta

from django.template.defaultfilters import pluralize
from django.utils import timezone

from feedback.expiry import unused
from recall.models import Receipt
from tenants.policy import Policy


def consequences(before: Policy, after: Policy) -> Iterator[str]:
    """Yield a warning for each change that deletes, hides or discloses something. Call it in `in_tenant`."""
    now, days = timezone.now(), after.receipt_retention_days
    if days is not None and (before.receipt_retention_days is None or days < before.receipt_retention_days):
        old = Receipt.objects.filter(at__lt=now - timedelta(days=days)).count()
        yield (
            f"Each day, the receipts older than {days:,} day{pluralize(days)} will be deleted for good, "
            "and with them the history of who was given what. Only a legal hold keeps one. "
            f"{old:,} receipt{pluralize(old, ' is,s are')} that old now."
        )
    if after.threshold is not None and after.threshold != before.threshold:
        yield (
            "A threshold overrides the floor. Every recall that gives no threshold of its own will leave out "
            f"what has a similarity under {after.threshold:g}, however well its keywords match."
        )
    elif after.threshold is not None and after.floor != before.floor:
        yield f"The threshold of {after.threshold:g} overrides the floor in recalls, until you clear it."
    if _expiry_of(after) != _expiry_of(before):
        spared = unused(at=now, policy=after).exclude(id__in=unused(at=now, policy=before).values("id"))
        if count := spared.count():
            yield f"{count:,} more chunk{pluralize(count)} will be archived within a day, and not recalled."
    if after.chat_model and after.chat_model != before.chat_model:
        yield f"Your users' conversations will be sent to the language model {after.chat_model}."


def _expiry_of(policy: Policy) -> tuple[object, ...]:
    return policy.expiry_enabled, policy.expiry_days, policy.expiry_score, policy.usage_half_life_days
