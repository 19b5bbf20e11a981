import json
import re
import uuid

import pytest
from django.urls import URLResolver, get_resolver, resolve

from tenants.keys import revoke_key
from tenants.models import ApiKey
from tenants.roles import Actor
from tests.fixtures import Api, problem, token_of
from tests.tenants.routes import OPEN_TO_ALL, ROLES, ROUTES, THINGS

THING = re.compile(r"\{(\w+)\}")


def name_of(route):
    return f"{route.method} {route.path}"


def send(route, *, caller, owner):
    request = THING.sub(lambda name: str(THINGS[name[1]](owner)), json.dumps([route.path, route.body]))
    path, body = json.loads(request)
    return caller.request(route.method, path, json=body)


def served(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from served(pattern.url_patterns, f"{prefix}{pattern.pattern}")
        else:
            yield f"{prefix}{pattern.pattern}", pattern.callback


def test_the_table_holds_every_route():
    tabled = {
        (route.method, resolve(THING.sub(str(uuid.uuid4()), route.path).partition("?")[0]).route)
        for route in ROUTES
    }
    offered = {
        (method.upper(), path)
        for path, view in served(get_resolver().url_patterns)
        if path.startswith("v1/") and f"/{path}" not in OPEN_TO_ALL
        for method in ("get", "post", "put", "patch", "delete")
        if hasattr(view.view_class, method)
    }

    assert tabled == offered


@pytest.mark.parametrize("route", ROUTES, ids=name_of)
def test_each_role_gets_its_status_and_no_key_gets_401(route, owner, system):
    callers = [*(Api(owner.tenant, role) for role in ROLES), system, token_of(owner, "u1")]

    statuses = tuple(send(route, caller=caller, owner=owner).status_code for caller in callers)

    assert statuses == (*route.statuses, route.system, route.token)
    del callers[0].headers["Authorization"]
    problem(send(route, caller=callers[0], owner=owner), 401)


@pytest.mark.parametrize(
    "route", [route for route in ROUTES if THING.search(route.path) and route.system == 403], ids=name_of
)
def test_another_tenants_id_is_not_found(route, owner, outsider):
    problem(send(route, caller=outsider, owner=owner), 404)


@pytest.mark.parametrize("path", OPEN_TO_ALL)
def test_health_and_the_api_description_need_no_key(app, path):
    del app.headers["Authorization"]

    assert app.get(path).status_code == 200


def test_a_revoked_key_stops_working_at_once(app):
    app.read("/v1/stats")

    revoke_key(actor=Actor.system(app.tenant), key=app.key)

    refused = app.get("/v1/stats")
    assert "revoked" in problem(refused, 401)["detail"]
    assert refused.headers["WWW-Authenticate"] == "Bearer"


def test_a_keys_secret_is_not_stored(app):
    secret = app.headers["Authorization"].removeprefix("Bearer ")

    assert secret not in str(ApiKey.objects.values().get(id=app.key.id))
