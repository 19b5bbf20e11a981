"""Define the base class of every screen of a tenant.

A GET reads and renders in one snapshot. A POST goes to the screen's own address and names one of its
commands, so that a refused form comes back on the screen from which it was sent.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import IntegrityError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.views import View
from psycopg.errors import ForeignKeyViolation

from console.demo import TENANT as DEMO_TENANT
from console.erased import erasure_of, merge_of
from console.forms import Form
from console.frame import Names, menu_for
from console.signin import sessions
from recalld_core.api.problems import RETRY_SECONDS
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid, NotFound, Problem, Unavailable
from recalld_core.idempotency import Idempotency, once
from tenants.models import Membership
from tenants.roles import Actor, Permission

SHOWS_UTC = "shows_utc"
"""This key of the session is set while a member has switched the screens to UTC."""

Context = dict[str, Any]
_Form = TypeVar("_Form", bound=Form)
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Command:
    form: type[Form]
    needs: Permission
    run: Callable[..., HttpResponseBase]


def command(form: type[Form], needs: Permission) -> Callable[[Callable[..., HttpResponseBase]], Command]:
    """Make a method a command that a form can post to. The method receives the form's cleaned fields."""
    return lambda run: Command(form, needs, run)


class Screen(View):
    template: ClassVar[str]
    section: ClassVar[str]
    """This names the menu entry under which the screen belongs."""
    needs: ClassVar[Permission] = Permission.READ

    actor: Actor
    memberships: list[Membership]

    def prepare(self) -> None:
        """Do the work that must happen outside the transaction, such as a recall, which embeds."""

    def read(self) -> Context:
        """Return the template's context. This method and the template both run inside `in_tenant`."""
        return {}

    @classmethod
    def commands(cls) -> dict[str, Command]:
        return {name: value for name in dir(cls) if isinstance(value := getattr(cls, name), Command)}

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return self._admit(request, kwargs["tenant"])
        except (OperationalError, InterfaceError):
            return database_away(request)

    def _admit(self, request: HttpRequest, tenant_name: str) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        self.memberships = memberships_of(request)
        mine = next((each for each in self.memberships if each.tenant.name == tenant_name), None)
        if mine is None:
            return refusal(request, NotFound("There is no such tenant, or you are not one of its members."))
        self.actor = Actor.of_member(mine)
        if mine.tenant.requires_second_factor and not sessions.has_given_code(request):
            return sessions.ask_for_code(request)
        zone = request.user.time_zone or mine.tenant.policy.time_zone
        with timezone.override("UTC" if request.session.get(SHOWS_UTC) else zone):
            try:
                self.actor.require(self.needs)
                return super().dispatch(request)
            except Problem as problem:
                return refusal(request, self._explained(problem), self._frame())

    def _explained(self, problem: Problem) -> Problem:
        """Tell a link to what has been erased or merged from a wrong address."""
        if not isinstance(problem, NotFound) or "id" not in self.kwargs:
            return problem
        with in_tenant(self.actor.tenant.id):
            return erasure_of(self.kwargs["id"]) or merge_of(self.kwargs["id"]) or problem

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self.show()

    def post(self, request: HttpRequest) -> HttpResponseBase:
        name = request.POST.get("do", "")
        chosen = self.commands().get(name)
        if chosen is None:
            raise Invalid("This screen cannot do that.")
        self.actor.require(chosen.needs)
        form, status = chosen.form(request.POST, request.FILES), Invalid.status
        if form.is_valid():
            try:
                return self._run(chosen, form.cleaned_data)
            except Forbidden:
                raise
            except Problem as problem:
                form.refuse(problem)
                status = problem.status
        return self.show(status=status, refused={name: form})

    def show(self, *, status: int = 200, refused: Mapping[str, Form] | None = None) -> HttpResponse:
        self.prepare()
        with in_tenant(self.actor.tenant.id, snapshot=True):
            context = self._frame() | self.read()
            blank = {name: chosen.form() for name, chosen in self.commands().items()}
            context["forms"] = {**blank, **context.get("forms", {}), **(refused or {})}
            context["refused"] = refused or {}
            return render(self.request, self.template, context, status=status)

    def asked(self, form: type[_Form]) -> _Form:
        """Bind a form to the query string. An invalid field shows its error, and is not in `cleaned_data`."""
        filled = form(self.request.GET, auto_id="ask_%s")
        filled.full_clean()
        return filled

    def url(self, screen: str, *ids: object) -> str:
        return reverse(f"console:{screen}", args=[self.actor.tenant.name, *ids])

    def here(self, **changes: object) -> str:
        """Return this page's address with some query parameters changed. A value of None removes one."""
        query = {**self.request.GET.dict(), **changes}
        return f"{self.request.path}?{urlencode({name: value for name, value in query.items() if value})}"

    def done(self, message: str = "", *, to: str | None = None) -> HttpResponse:
        if message:
            messages.success(self.request, message)
        return HttpResponseRedirect(to or self.request.get_full_path())

    @property
    def idempotency(self) -> Idempotency:
        """Return an idempotency key under which the same form, sent twice unchanged, is one request."""
        fields = sorted(self.request.POST.lists())
        files = [
            (file.name, file.size) for name in self.request.FILES for file in self.request.FILES.getlist(name)
        ]
        sent = json.dumps([self.request.get_full_path(), fields, files])
        return Idempotency.of(key=sent, request="")

    def once(self, work: Callable[[], _Result]) -> _Result:
        """Run `work` only once for this form. Use it for an action that takes no idempotency key itself."""
        with in_tenant(self.actor.tenant.id):
            return once(self.actor, self.idempotency, work)

    def _run(self, chosen: Command, fields: Mapping[str, Any]) -> HttpResponseBase:
        try:
            return chosen.run(self, **fields)
        except IntegrityError as error:
            if isinstance(error.__cause__, ForeignKeyViolation):
                raise Conflict("Something that this refers to has just been erased.") from None
            raise

    def _frame(self) -> Context:
        return {
            "tenant": self.actor.tenant,
            "me": self.actor.label,
            "role": self.actor.role,
            "zone": timezone.get_current_timezone_name(),
            "memberships": self.memberships,
            "menu": menu_for(self.actor),
            "section": self.section,
            "may": {permission.name.lower(): self.actor.may(permission) for permission in Permission},
            "names": Names(self.actor.tenant),
            "made_up": self.actor.tenant.name == DEMO_TENANT,
        }


def memberships_of(request: HttpRequest) -> list[Membership]:
    theirs = Membership.objects.filter(member__id=str(request.user.pk))
    if tenant_id := sessions.only_tenant(request):
        theirs = theirs.filter(tenant__id=tenant_id)
    return list(theirs.select_related("tenant").order_by("tenant__name"))


def database_away(request: HttpRequest) -> HttpResponse:
    return refusal(request, Unavailable("The database is not available. Reload this page shortly."))


def refusal(request: HttpRequest, problem: Problem, frame: Context | None = None) -> HttpResponse:
    context = {**(frame or {}), "problem": problem, "base": f"console/{'frame' if frame else 'plain'}.html"}
    response = render(request, "console/refusal.html", context, status=problem.status)
    if isinstance(problem, Unavailable):
        response["Retry-After"] = RETRY_SECONDS
    return response
