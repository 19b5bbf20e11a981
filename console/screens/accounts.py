"""These screens belong to no tenant. They sign members in, change passwords and accept invitations."""

import re
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import UserCreationForm
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy

from console import invitations
from console.models import IdentityProvider
from console.screen import memberships_of, refusal
from console.screens.sign_in import leave_for, provider_of
from console.signin import sessions
from recalld_core.errors import Conflict, Forbidden, NotFound, Problem
from tenants.models import Member


class SignIn(views.LoginView):
    template_name = "console/accounts/sign_in.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        wanted = re.match(r"/admin/t/([\w-]+)/", self.get_redirect_url())
        return super().get_context_data(
            has_providers=IdentityProvider.objects.exists(),
            tenant_name=wanted[1] if wanted else "",
            **context,
        )


class ChangePassword(views.PasswordChangeView):
    template_name = "console/accounts/password.html"
    success_url = reverse_lazy("console:home")

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password is changed, and your other sessions have ended.")
        return super().form_valid(form)


class AccountForm(UserCreationForm[Member]):
    class Meta:
        model = Member
        fields = ("username",)


@login_required
def home(request: HttpRequest) -> HttpResponse:
    memberships = memberships_of(request)
    if len(memberships) == 1:
        return redirect("console:overview", memberships[0].tenant.name)
    return render(request, "console/accounts/tenants.html", {"memberships": memberships})


def join(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        invitation = invitations.find_invitation(secret)
        form = AccountForm(request.POST or None)
        if request.POST.get("do") == "provider":
            return leave_for(provider_of(invitation.tenant.name), request, invitation=invitation.digest)
        if request.method == "POST" and request.user.is_authenticated:
            if sessions.only_tenant(request):
                raise Forbidden("A company's sign-in opens only its own tenant. Sign out to use this link.")
            invitations.accept(invitation, member=request.user)
        elif form.is_valid():
            member = form.save(commit=False)
            invitations.accept(invitation, member=member)
            sessions.sign_in(request, member)
        else:
            context = {"invitation": invitation, "form": form}
            return render(request, "console/accounts/join.html", context, status=400 if form.errors else 200)
    except Problem as problem:
        return refusal(request, problem)
    except IntegrityError:
        return refusal(request, Conflict("Someone has just taken that username. Go back and choose another."))
    messages.success(request, f"You are now an {invitation.role} of {invitation.tenant}.")
    return redirect("console:overview", invitation.tenant.name)


def locked_out(request: HttpRequest, *details: Any) -> HttpResponse:
    minutes = settings.AXES_COOLOFF_TIME.seconds // 60
    return render(request, "console/accounts/locked_out.html", {"minutes": minutes}, status=429)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = "Go back, reload the page and try again. Behind a proxy, RECALLD_PUBLIC_URL must be set."
    return refusal(request, Forbidden(f"This form is too old, or came from another site. {advice}"))


def nothing_here(request: HttpRequest) -> HttpResponse:
    if not request.path.endswith("/"):
        return redirect(request.get_full_path(force_append_slash=True))
    return refusal(request, NotFound("There is no screen at this address."))
