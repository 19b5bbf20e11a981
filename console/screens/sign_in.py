"""These screens sign members in through their company's provider, and let an owner set that up."""

from dataclasses import asdict
from secrets import compare_digest
from typing import Any

from django import forms
from django.contrib import messages
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme

from console import invitations
from console.forms import Checked, Form, line
from console.models import IdentityProvider
from console.screen import Context, Screen, command, refusal
from console.signin import identities, oidc, sessions
from recalld_core.api.fields import Text
from recalld_core.errors import Conflict, Forbidden, NotFound, Problem
from tenants.models import Member
from tenants.roles import Permission

_ATTEMPT = "attempt"


def next_page(request: HttpRequest) -> str:
    wanted = request.GET.get("next", "")
    return wanted if url_has_allowed_host_and_scheme(wanted, None) else reverse("console:home")


def callback_url(request: HttpRequest, tenant_name: str) -> str:
    """Each tenant has its own, so that one tenant's provider cannot obtain a code that another's issued."""
    return request.build_absolute_uri(reverse("console:callback", args=[tenant_name]))


def leave_for(provider: IdentityProvider, request: HttpRequest, **purpose: str) -> HttpResponse:
    """Send the browser to the provider. The security policy bars a form from redirecting to another site."""
    attempt = oidc.Attempt(
        provider_id=str(provider.id), redirect_uri=callback_url(request, provider.tenant.name)
    )
    url = iri_to_uri(oidc.authorization_url(provider, attempt))
    request.session[_ATTEMPT] = {"attempt": asdict(attempt), "next": next_page(request), **purpose}
    response = render(request, "console/accounts/leaving.html", {"url": url})
    response["Refresh"] = f"0; url={url}"
    return response


def provider_of(tenant_name: str) -> IdentityProvider:
    providers = IdentityProvider.objects.select_related("tenant")
    if provider := tenant_name.isprintable() and providers.filter(tenant__name=tenant_name).first():
        return provider
    raise NotFound("No tenant of that name has a company sign-in. Check the name, or use your password.")


def start(request: HttpRequest) -> HttpResponse:
    try:
        return leave_for(provider_of(request.GET.get("tenant", "").strip()), request)
    except Problem as problem:
        return refusal(request, problem)


def callback(request: HttpRequest, tenant: str) -> HttpResponse:
    begun = request.session.pop(_ATTEMPT, None)
    try:
        provider = provider_of(tenant)
        claims = oidc.claims_for(request.GET.get("code", ""), provider, _answered(request, provider, begun))
        if "linking" in begun:
            if not isinstance(request.user, Member) or str(request.user.id) != begun["linking"]:
                raise Forbidden("You have signed out since you began to link this account.")
            identities.link(provider, claims, request.user)
            messages.success(request, f"You can now sign in to {tenant} through your company.")
            return redirect("console:account")
        if "invitation" in begun:
            identity = identities.join(provider, claims, invitations.by_digest(begun["invitation"]))
        else:
            identity = identities.recognise(provider, claims)
    except Problem as problem:
        return refusal(request, problem)
    except IntegrityError:
        return refusal(request, Conflict("Someone has just taken that account. Please try again."))
    sessions.sign_in(request, identity.member, through=identity)
    return redirect(begun["next"])


def _answered(request: HttpRequest, provider: IdentityProvider, begun: dict[str, Any] | None) -> oidc.Attempt:
    """Return the attempt that this request answers. It must have begun in this browser, at this provider."""
    attempt = oidc.Attempt(**begun["attempt"]) if begun else None
    state = request.GET.get("state", "").encode()
    if error := request.GET.get("error"):
        raise Forbidden(f"Your provider did not sign you in: {error:.100}.")
    if not (
        attempt and attempt.provider_id == str(provider.id) and compare_digest(attempt.state.encode(), state)
    ):
        raise Forbidden(
            "This sign-in was not begun in this browser, or was used already. Please start again."
        )
    return attempt


class ProviderForm(Form):
    issuer = Checked(Text(most=500), label="Issuer", help_text="Such as https://login.example.com.")
    client_id = line("Client ID")
    client_secret = Checked(
        Text(most=2000),
        label="Client secret",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is never shown again. Leave it blank to keep the present one.",
    )


class SecondFactorForm(Form):
    required = forms.BooleanField(label="Require a second factor", required=False)


class SignInSettings(Screen):
    template = "console/settings/sign_in.html"
    section = "policy"
    needs = Permission.MANAGE

    def read(self) -> Context:
        tenant = self.actor.tenant
        provider = IdentityProvider.objects.filter(tenant=tenant).first()
        named = {"issuer": provider.issuer, "client_id": provider.client_id} if provider else {}
        start_url = reverse("console:provider", query={"tenant": tenant.name})
        return {
            "provider": provider,
            "callback_url": callback_url(self.request, tenant.name),
            "start_url": self.request.build_absolute_uri(start_url),
            "forms": {
                "save": ProviderForm(initial=named),
                "require": SecondFactorForm(initial={"required": tenant.requires_second_factor}),
            },
        }

    @command(ProviderForm, Permission.MANAGE)
    def save(self, **details: Any) -> HttpResponse:
        identities.set_provider(actor=self.actor, **details)
        return self.done("The provider is saved. Link your own account to try it.")

    @command(Form, Permission.MANAGE)
    def remove(self) -> HttpResponse:
        identities.remove_provider(actor=self.actor)
        return self.done("The provider is removed, and its sessions have ended.")

    @command(SecondFactorForm, Permission.MANAGE)
    def require(self, required: bool) -> HttpResponse:
        identities.require_second_factor(actor=self.actor, required=required)
        return self.done(f"A second factor is now {'required' if required else 'optional'}.")
