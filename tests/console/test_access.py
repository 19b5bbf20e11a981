"""One table of screen, role and status, which covers every address and every command."""

import pytest
from django.test import Client
from django.urls import reverse

from console import urls
from console.urls import SCREENS
from recalld_core.db.isolation import in_tenant
from recalld_core.models import LedgerHead
from tests.console.members import Seat
from tests.fixtures import new_tenant

EVERYONE, STAFF, AUDIT, OWNER = "owner operator auditor", "owner operator", "owner auditor", "owner"

# Who gets a 200 from each screen, and who may use each of its commands. Any other member gets a 403.
TABLE = {
    "overview": (EVERYONE, {}),
    "cases": (EVERYONE, {}),
    "case": (EVERYONE, {"note": STAFF, "correct": STAFF, "thumb": STAFF}),
    "related": (EVERYONE, {"thumb": STAFF}),
    "people": (EVERYONE, {}),
    "person": (EVERYONE, {**dict.fromkeys(("correct", "remove", "forget", "merge"), STAFF), "export": OWNER}),
    "conversations": (EVERYONE, {"correct": STAFF, "thumb": STAFF}),
    "inspector": (EVERYONE, {}),
    "sources": (EVERYONE, {"upload": STAFF, "retry": OWNER}),
    "source": (EVERYONE, dict.fromkeys(("pin", "withdraw", "restore", "upload"), STAFF)),
    "exposure": (EVERYONE, {}),
    "feeds": (EVERYONE, {"create": STAFF}),
    "feed": (EVERYONE, {"fetch": STAFF, "pause": STAFF, "resume": STAFF, "remove": STAFF}),
    "reviews": (EVERYONE, {"start": STAFF}),
    "review": (EVERYONE, {"judge": STAFF, "undo": STAFF, "compare": STAFF, "sign_off": STAFF}),
    "learning": (EVERYONE, {"activate": OWNER, "roll_back": OWNER, "score": OWNER}),
    "gaps": (EVERYONE, {}),
    "expiring": (EVERYONE, {}),
    "history": (EVERYONE, {}),
    "recall-then": (EVERYONE, {}),
    "changes": (EVERYONE, {}),
    "answers": (EVERYONE, {}),
    "receipts": (EVERYONE, {}),
    "receipt": (EVERYONE, {"thumb": STAFF}),
    "forgettings": (EVERYONE, {"undo": STAFF}),
    "ledger": (AUDIT, {"verify": AUDIT, "checkpoint": AUDIT}),
    "erasure": (AUDIT, {"erase": OWNER}),
    "erasure-receipt": (AUDIT, {}),
    "holds": (AUDIT, {"place": OWNER, "release": OWNER}),
    "policy": (AUDIT, {"save": OWNER}),
    "keys": (OWNER, {"create": OWNER, "revoke": OWNER}),
    "members": (OWNER, {"invite": OWNER, "withdraw": OWNER, "change_role": OWNER, "remove": OWNER}),
    "sign-in-settings": (OWNER, {"save": OWNER, "remove": OWNER, "require": OWNER}),
    "webhooks": (OWNER, {"create": OWNER}),
    "webhook": (OWNER, dict.fromkeys(("replay", "pause", "resume", "replace_secret", "remove"), OWNER)),
    "embedder": (OWNER, dict.fromkeys(("move", "cancel", "retry", "skip", "abandon"), OWNER)),
    "jobs": (OWNER, {"retry": OWNER}),
    "export": (OWNER, {"download": OWNER}),
}
# What someone who has not signed in gets from the addresses outside any tenant.
OUTSIDE = {
    **dict.fromkeys(("home", "password", "account", "second-factor"), 302),
    **dict.fromkeys(("join", "provider", "callback"), 404),
    **dict.fromkeys(("sign-out", "clock"), 405),
    "sign-in": 200,
}


@pytest.fixture(scope="module")
def seats(furnished):
    tenant = furnished.api.tenant
    return {"owner": furnished.owner, **{role: Seat(tenant, role) for role in ("operator", "auditor")}}


@pytest.fixture(scope="module")
def stranger(database):
    return Seat(new_tenant(), "owner")


def test_the_table_covers_every_address_and_command():
    built = {name: set(screen.commands()) for name, (_, screen) in SCREENS.items()}
    assert built == {name: set(commands) for name, (_, commands) in TABLE.items()}
    assert {getattr(pattern, "name", None) for pattern in urls.urlpatterns} == {*OUTSIDE, None}


@pytest.mark.parametrize("screen", TABLE)
def test_a_screen_opens_for_its_roles_only(screen, furnished, seats, stranger):
    url = furnished.url(screen)
    statuses = {role: seat.get(url).status_code for role, seat in seats.items()}
    assert statuses == {role: 200 if role in TABLE[screen][0] else 403 for role in seats}
    assert stranger.get(url).status_code == 404
    assert Client().get(url).url.startswith("/admin/sign-in/?next=")


@pytest.mark.parametrize("screen", [name for name, (route, _) in SCREENS.items() if "<" in route])
def test_another_tenants_id_is_not_found_in_ones_own(screen, furnished, stranger):
    url = furnished.url(screen).replace(furnished.api.tenant.name, stranger.tenant.name)
    assert stranger.get(url).status_code == 404


def test_a_command_is_refused_to_the_other_roles_and_changes_nothing(furnished, seats, stranger):
    def head():
        with in_tenant(furnished.api.tenant.id):
            return LedgerHead.objects.get().hash

    before = head()
    for screen, (_, commands) in TABLE.items():
        for name, roles in commands.items():
            url = furnished.url(screen)
            assert stranger.do(name, url).status_code == 404
            for role, seat in seats.items():
                assert seat.actor.may(SCREENS[screen][1].commands()[name].needs) == (role in roles)
                if role not in roles:
                    assert seat.do(name, url).status_code == 403, (screen, name, role)
    assert head() == before


def test_an_auditor_is_offered_no_form_that_changes_anything(furnished, seats):
    pages = "".join(
        seats["auditor"].get(furnished.url(screen)).text for screen in TABLE if screen != "policy"
    )
    offered = {name for _, commands in TABLE.values() for name in commands if f'"do" value="{name}"' in pages}
    assert offered == {"verify", "checkpoint"}


@pytest.mark.parametrize(("name", "status"), OUTSIDE.items())
def test_outside_a_tenant_only_signing_in_is_open(name, status, database):
    url = reverse(f"console:{name}", args=["unknown"] if name in ("join", "callback") else [])
    assert Client().get(url).status_code == status


def test_an_instance_administrator_sees_a_tenants_memory_only_as_its_member(furnished):
    administrator = Seat(new_tenant(), "owner")
    administrator.member.is_staff = administrator.member.is_superuser = True
    administrator.member.save()
    assert administrator.get("/admin/system/").status_code == 200
    assert administrator.get(furnished.url("cases")).status_code == 404


def test_a_form_from_another_site_is_refused(boss):
    boss.handler.enforce_csrf_checks = True
    assert boss.do("create", boss.url("keys"), name="x", role="owner").status_code == 403
    assert not boss.tenant.keys.exists()
