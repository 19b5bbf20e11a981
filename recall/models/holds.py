"""The table of legal holds."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from recall.models.scopes import Case, EndUser
from recall.models.sources import Source
from recalld_core.db.models import TenantForeignKey, TenantModel


class Hold(TenantModel):
    """A legal hold on one user, case or source. What it covers is neither erased nor archived."""

    user = TenantForeignKey(EndUser, null=True, cascade=False, related_name="holds")
    case = TenantForeignKey(Case, null=True, cascade=False, related_name="holds")
    source = TenantForeignKey(Source, null=True, cascade=False, related_name="holds")
    reason = models.TextField(blank=True)
    actor = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta(TenantModel.Meta):
        constraints = [
            models.CheckConstraint(
                condition=Q(user=None, case=None, source__isnull=False)
                | Q(user=None, case__isnull=False, source=None)
                | Q(user__isnull=False, case=None, source=None),
                name="one_subject_a_hold",
            )
        ]
