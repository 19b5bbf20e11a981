"""The same cast in every test: a tenant's owner, its app, a member, and an outsider from another tenant."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from threading import Barrier
from unittest.mock import patch

import httpx
import pytest
import time_machine
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.test import override_settings

from recalld_core import jobs, outbound
from tenants.keys import create_key
from tenants.members import add_member
from tenants.models import Member, Membership, Tenant
from tenants.roles import Actor
from tenants.system import create_system_key
from tenants.tenants import create_tenant

APPLICATION = get_wsgi_application()


class Api(httpx.Client):
    """The API over WSGI, with a new key. The short methods expect success and give the JSON."""

    def __init__(self, tenant, role="owner", *, secret=None, **grants):
        self.tenant = tenant
        if secret is None:
            self.key, secret = create_key(actor=Actor.system(tenant), name="test", role=role, **grants)
        super().__init__(
            transport=httpx.WSGITransport(APPLICATION),
            base_url="http://localhost",
            headers={"Authorization": f"Bearer {secret}"},
        )

    def build_request(self, method, url, **options):
        # httpx would refuse NaN and lone surrogates, which real clients send.
        if (body := options.pop("json", None)) is not None:
            options["content"] = json.dumps(body)
            options["headers"] = {"Content-Type": "application/json", **(options.get("headers") or {})}
        return super().build_request(method, url, **options)

    def ok(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def read(self, path, **params):
        return self.ok("GET", path, **params)

    def listed(self, path, **params):
        """Every page of a list."""
        page = self.read(path, **params)
        return page["results"] + (self.listed(page["next"]) if page["next"] else [])

    def add(self, text, **fields):
        return self.ok("POST", "/v1/sources", {"text": text, **fields})

    def add_all(self, sources):
        return self.ok("POST", "/v1/sources/batch", {"sources": sources})["results"]

    def say(self, *turns, **fields):
        """A string is a user's turn."""
        turns = [{"role": "user", "content": turn} if isinstance(turn, str) else turn for turn in turns]
        return self.ok("POST", "/v1/turns", {"turns": turns, **fields})["results"]

    def recall(self, query, **fields):
        return self.ok("POST", "/v1/recall", {"query": query, **fields})

    def texts(self, query, **fields):
        return [result["text"] for result in self.recall(query, **fields)["results"]]

    def everything(self, **fields):
        """The texts that a recall with these fields may see."""
        return set(self.texts("anything at all", threshold=-1, top_k=100, **fields))


def token_of(api, user_id, **options):
    """The API with a new user token."""
    return Api(api.tenant, secret=api.ok("POST", "/v1/user-tokens", {"user_id": user_id, **options})["token"])


def problem(response, status):
    """The body of an error, checked against the API's conventions."""
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    assert body["code"]
    assert body["detail"]
    return body


def new_tenant(**options):
    return create_tenant(name=f"t{uuid.uuid4().hex}", **options)


def new_member(tenant, role):
    """The actor of a new member."""
    account = Member.objects.create(username=uuid.uuid4().hex, password="!")  # hashing one is slow
    add_member(actor=Actor.system(tenant), username=account.username, role=role)
    return Actor.of_member(Membership.objects.get(tenant=tenant, member=account))


def run_jobs(tenant):
    """Do here what a worker would, until none of the tenant's jobs is due."""
    while jobs.run_next(tenant=tenant):
        pass


def at_once(count, action):
    """`action(n)` for each n, in threads that start together, each with its own connection."""
    start = Barrier(count)

    def run(number):
        try:
            start.wait()
            return action(number)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def limited(**limits):
    """For the limits that are read on each request."""
    return override_settings(LIMITS=replace(settings.LIMITS, **limits))


@pytest.fixture(scope="session", autouse=True)
def open_access(django_db_blocker):
    """Let threads and commands reach the database too. pytest-django's `db` would wrap or flush each test."""
    with django_db_blocker.unblock():
        yield


@pytest.fixture(scope="session", autouse=True)
def no_outside_hosts():
    """Only this machine's own names resolve, so that no origin, feed or webhook of a test leaves it."""
    with patch.object(outbound, "resolve", lambda host: ["127.0.0.1"] * (host in ("127.0.0.1", "localhost"))):
        yield


@pytest.fixture(scope="session")
def django_db_setup(open_access):
    """Migrate the run's own database. pytest-django would make another, owned by the service's role."""
    call_command("migrate", verbosity=0)


@pytest.fixture(scope="session")
def database(django_db_setup):
    """A migrated database, with no transaction around the test."""


@pytest.fixture
def clock():
    """The clock stands still, on a Monday, until a test shifts it."""
    with time_machine.travel(datetime(2030, 1, 7, 9, tzinfo=UTC), tick=False) as traveller:
        yield traveller


@pytest.fixture
def tenant(database) -> Tenant:
    return new_tenant()


@pytest.fixture
def owner(tenant):
    return Api(tenant)


@pytest.fixture
def app(tenant):
    return Api(tenant, "app")


@pytest.fixture
def operator(tenant):
    return new_member(tenant, "operator")


@pytest.fixture
def outsider(database):
    return Api(new_tenant())


@pytest.fixture
def system(database):
    return Api(None, secret=create_system_key(name="test")[1])
