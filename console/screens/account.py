"""These screens hold a member's own time zone, second factor and linked accounts."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django_otp.plugins.otp_totp.models import default_key

from console.forms import Checked, Form
from console.models import IdentityProvider
from console.screen import SHOWS_UTC, memberships_of, refusal
from console.screens.sign_in import leave_for, next_page, provider_of
from console.signin import second_factor, sessions
from recalld_core.api.fields import Text, time_zones
from recalld_core.errors import Forbidden, Invalid, Problem
from tenants.models import Member

_OFFERED_KEY = "offered_key"


class TimeZoneForm(Form):
    time_zone = forms.ChoiceField(
        label="Time zone",
        choices=lambda: [("", "Each tenant's own"), *((name, name) for name in sorted(time_zones()))],
        required=False,
    )


class CodeForm(Form):
    code = Checked(
        Text(most=20),
        label="Code",
        widget=forms.TextInput({"autocomplete": "one-time-code", "autofocus": True}),
    )


@login_required
def account(request: HttpRequest) -> HttpResponse:
    member, action = _member(request), request.POST.get("do")
    form = TimeZoneForm(request.POST if action == "zone" else None, initial={"time_zone": member.time_zone})
    try:
        if form.is_valid():
            Member.objects.filter(id=member.id).update(**form.cleaned_data)
            messages.success(request, "Your time zone is saved.")
            return redirect("console:account")
        if action in ("link", "codes", "off"):
            return _change_sign_in(request, action)
    except Problem as problem:
        return refusal(request, problem)
    providers = IdentityProvider.objects.filter(
        tenant__in=[each.tenant_id for each in memberships_of(request)]
    )
    context = {
        "form": form,
        "second_factor": second_factor.is_on(member),
        "codes_left": second_factor.recovery_codes_left(member),
        "providers": providers.select_related("tenant").order_by("tenant__name"),
        "linked": set(member.identities.values_list("provider_id", flat=True)),
        "through_provider": sessions.only_tenant(request),
    }
    return render(request, "console/accounts/account.html", context, status=400 if form.errors else 200)


@login_required
def code(request: HttpRequest) -> HttpResponse:
    """Ask for a code. A member who has no authenticator app yet sets one up here."""
    member, form = _member(request), CodeForm(request.POST or None)
    context: dict[str, Any] = {"form": form}
    try:
        if second_factor.is_on(member):
            if form.is_valid():
                sessions.accept_code(request, second_factor.verify(member, form.cleaned_data["code"]))
                return redirect(next_page(request))
        else:
            _require_own_say(request)
            key = request.session.setdefault(_OFFERED_KEY, default_key())
            context["offer"] = second_factor.offer(member, key=key)
            if form.is_valid():
                sessions.accept_code(request, second_factor.turn_on(member, key=key, **form.cleaned_data))
                del request.session[_OFFERED_KEY]
                return _new_recovery_codes(request)
    except Invalid as problem:
        form.refuse(problem)
    except Problem as problem:
        return refusal(request, problem)
    return render(request, "console/accounts/code.html", context, status=400 if form.errors else 200)


@require_POST
@login_required
def switch_clock(request: HttpRequest) -> HttpResponse:
    request.session[SHOWS_UTC] = not request.session.get(SHOWS_UTC)
    return redirect(next_page(request))


def _change_sign_in(request: HttpRequest, action: str) -> HttpResponse:
    member = _member(request)
    _require_own_say(request)
    if second_factor.is_on(member) and not sessions.has_given_code(request):
        return sessions.ask_for_code(request)
    if action == "link":
        if sessions.only_tenant(request):
            raise Forbidden("Sign in with your password to link an account.")
        return leave_for(provider_of(request.POST.get("tenant", "")), request, linking=str(member.id))
    if action == "codes" and second_factor.is_on(member):
        return _new_recovery_codes(request)
    second_factor.turn_off(member)
    messages.success(request, "Your second factor is off.")
    return redirect("console:account")


def _new_recovery_codes(request: HttpRequest) -> HttpResponse:
    codes = "\n".join(second_factor.new_recovery_codes(_member(request)))
    onward = next_page(request) if "next" in request.GET else None
    return render(request, "console/accounts/recovery_codes.html", {"codes": codes, "next": onward})


def _require_own_say(request: HttpRequest) -> None:
    """An account with a password may belong to other tenants, so one tenant's provider cannot change it."""
    if sessions.only_tenant(request) and _member(request).has_usable_password():
        raise Forbidden("Your account has a password. Sign in with it to set up or change a second factor.")


def _member(request: HttpRequest) -> Member:
    assert isinstance(request.user, Member)
    return request.user
