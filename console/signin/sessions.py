"""Limit what a session may open, according to how it was signed in.

A session that still owes a code opens nothing. A provider's session opens only that provider's tenant.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.signals import user_logged_in
from django.contrib.auth.views import redirect_to_login
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_otp import DEVICE_ID_SESSION_KEY
from django_otp import login as otp_login
from django_otp.models import Device

from console.models import Identity
from console.signin import second_factor
from tenants.models import Member

PROVIDER_SESSION = timedelta(hours=12)
"""A person whom the company has removed from its provider loses access within this time."""
_OWES_CODE, _IDENTITY, _ONLY_TENANT = "owes_code", "identity", "only_tenant"


@receiver(user_logged_in)
def _begin(request: HttpRequest, user: Member, **details: Any) -> None:
    """Start each sign-in afresh, at the system admin's form too. Django keeps the same member's session."""
    for key in (_IDENTITY, _ONLY_TENANT, DEVICE_ID_SESSION_KEY):
        request.session.pop(key, None)
    request.session[_OWES_CODE] = second_factor.is_on(user)


def sign_in(request: HttpRequest, member: Member, *, through: Identity | None = None) -> None:
    auth.login(request, member, backend=settings.AUTHENTICATION_BACKENDS[-1])
    if through:
        request.session.update({_IDENTITY: str(through.id), _ONLY_TENANT: str(through.provider.tenant_id)})
        request.session.set_expiry(PROVIDER_SESSION)


def accept_code(request: HttpRequest, device: Device) -> None:
    request.session.cycle_key()
    request.session[_OWES_CODE] = False
    otp_login(request, device)


def has_given_code(request: HttpRequest) -> bool:
    return getattr(request.user, "otp_device", None) is not None


def only_tenant(request: HttpRequest) -> str | None:
    """Return the id of the one tenant that a provider's session opens, or None for a password's session."""
    return request.session.get(_ONLY_TENANT)


def ask_for_code(request: HttpRequest) -> HttpResponse:
    return redirect_to_login(request.get_full_path(), reverse("console:second-factor"))


def detour(request: HttpRequest, *, screen: str) -> HttpResponse | None:
    """Return the response that must come in place of `screen`, if this session may not open it."""
    if screen in ("console:sign-in", "console:sign-out", "console:provider", "console:callback"):
        return None
    if (identity_id := request.session.get(_IDENTITY)) and not Identity.objects.filter(
        id=identity_id
    ).exists():
        auth.logout(request)
        return redirect("console:sign-in")
    if request.session.get(_OWES_CODE) and screen != "console:second-factor":
        return ask_for_code(request)
    if identity_id and (not screen.startswith("console:") or screen == "console:password"):
        return redirect_to_login(request.get_full_path())
    return None
