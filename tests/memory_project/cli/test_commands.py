import subprocess
import sys
import uuid

import pytest
from django.test import override_settings

from harness.service import environment_for
from memory_project.cli import main
from tenants.models import Member, Tenant
from tests.memory_project.cli.running import recalld, recalld_json

pytestmark = pytest.mark.usefixtures("chosen_tenant")


def status_with(api, secret):
    return api.get("/v1/stats", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_listing_the_commands_loads_neither_django_nor_a_database(tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "memory_project", "--help"],
        env=environment_for(tmp_path / "data"),
        capture_output=True,
        text=True,
    )

    assert "Run everything" in result.stdout
    assert "django" not in result.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_explains_itself_without_a_database(name, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "not a URL")

    usage, _, summary, *_ = recalld(name, "--help").stdout.splitlines()

    assert f" {name} " in usage
    assert summary.strip()


def test_a_tenant_is_created_with_a_working_key_and_deleted_only_when_confirmed(owner):
    name = uuid.uuid4().hex
    created = recalld_json("tenant", "create", name)

    assert created.keys() == {"tenant_id", "api_key"}
    assert name in recalld("tenant", "list").stdout
    assert "already a tenant" in recalld("tenant", "create", name, status=1).stderr
    recalld("tenant", "delete", name, typed="n\n", status=1)
    assert status_with(owner, created["api_key"]) == 200
    recalld("tenant", "delete", name, "--yes")
    assert not Tenant.objects.filter(name=name).exists()


def test_clearing_a_tenant_leaves_its_keys_and_other_tenants(tenant, owner, outsider):
    owner.add("Ours.")
    outsider.add("Theirs.")

    recalld("tenant", "clear", tenant.name, typed="y\n")

    assert (owner.everything(), outsider.everything()) == (set(), {"Theirs."})


def test_among_several_tenants_none_is_guessed(outsider, monkeypatch):
    monkeypatch.delenv("RECALLD_TENANT")

    assert "Name a tenant with --tenant" in recalld("key", "list", status=1).stderr
    assert "no tenant named 'typo'" in recalld("key", "list", "--tenant", "typo", status=1).stderr


def test_a_key_works_until_revoked_and_is_never_listed_in_full(owner):
    secret = recalld_json("key", "create", "shop", "--audience", "staff")["api_key"]
    assert status_with(owner, secret) == 200
    listed = recalld("key", "list").stdout
    assert "staff" in listed
    assert secret not in listed

    recalld("key", "revoke", secret)

    assert status_with(owner, secret) == 401


def test_a_name_that_two_keys_have_revokes_neither(owner):
    secrets = [recalld_json("key", "create", "twin")["api_key"] for _ in range(2)]

    assert "2 keys in use match" in recalld("key", "revoke", "twin", status=1).stderr
    assert [status_with(owner, secret) for secret in secrets] == [200, 200]


@override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"])  # for speed
def test_a_member_is_added_given_a_new_password_and_removed():
    name = uuid.uuid4().hex
    first = recalld_json("member", "create", name, "--role", "auditor")["password"]
    assert Member.objects.get(username=name).check_password(first)
    assert [(row["username"], row["role"]) for row in recalld_json("member", "list")] == [(name, "auditor")]

    second = recalld("member", "reset-password", name).stdout.split()[-1]
    assert Member.objects.get(username=name).check_password(second)
    assert not Member.objects.get(username=name).check_password(first)

    recalld("member", "revoke", name)
    assert recalld_json("member", "list") == []


def test_asking_sees_private_text_only_for_its_user_and_says_why_it_found_nothing(owner):
    owner.add("Ana prefers a window seat.", user_id="ana")

    assert "needs --user" in recalld("ask", "which", "seat?").stderr
    answer = recalld_json("ask", "Which seat does Ana like?", "--user", "ana")
    assert [result["text"] for result in answer["results"]] == ["Ana prefers a window seat."]


def test_stored_text_cannot_drive_the_terminal(owner):
    owner.add("The door code \x1b]0;title\x07 is 4711.")

    assert "\ufffd]0;title\ufffd is 4711" in recalld("ask", "door code").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", " "], "query: It may not be blank."),
        (["ask", "x", "--top-k", "0"], "top_k:"),
        (["ask", "x", "--threshold", "nan"], "threshold:"),
        (["ask", "x", "--filters", '{"a": {"near": 1}}'], "filters:"),
        (["tenant", "create", "two words"], "name:"),
        (["key", "create", "caf\udce9"], "is not valid text"),
        (["member", "create", "no spaces"], "username:"),
        (["member", "reset-password", "nobody-at-all"], "no member named"),
        (["ingest", ".", "--collection", " "], "collection:"),
    ],
)
def test_a_mistake_is_one_line_that_names_its_cause(arguments, cause):
    [line] = recalld(*arguments, status=1).stderr.splitlines()

    assert cause in line
