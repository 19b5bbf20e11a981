import os

import click
import pytest

from memory_project.cli.database import open_database
from memory_project.cli.postgres.provisioning import connect

pytestmark = pytest.mark.usefixtures("data_dir")


def role_of(url):
    with connect(url) as connection:
        query = "SELECT rolname, rolsuper OR rolbypassrls OR rolcreaterole FROM pg_roles WHERE rolname = user"
        return connection.execute(query).fetchone()


def test_one_privileged_url_gets_a_database_and_a_plain_role_of_its_own(
    outside_postgres, monkeypatch, data_dir
):
    monkeypatch.setenv("DATABASE_URL", outside_postgres("single"))

    with open_database():
        service_url = os.environ["DATABASE_URL"]
        assert os.environ["RECALLD_OWNER_DATABASE_URL"] == outside_postgres("single")
    with open_database(with_owner=False):
        assert os.environ["DATABASE_URL"] == service_url
        assert os.environ["RECALLD_OWNER_DATABASE_URL"] == ""

    assert role_of(service_url) == ("single_service", False)
    assert not (data_dir / "postgres").exists()


def test_given_both_urls_the_service_role_is_made_with_the_password_in_its_url(outside_postgres, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", outside_postgres("both", "app:it%27s%20secret"))
    monkeypatch.setenv("RECALLD_OWNER_DATABASE_URL", outside_postgres("both"))

    with open_database():
        assert role_of(os.environ["DATABASE_URL"]) == ("app", False)


def test_the_role_follows_a_change_of_the_owners_password(outside_postgres, monkeypatch):
    with connect(outside_postgres("postgres")) as admin:
        admin.execute("CREATE ROLE rotating SUPERUSER LOGIN")
        for password in ("first", "second"):
            admin.execute(f"ALTER ROLE rotating PASSWORD '{password}'")
            monkeypatch.setenv("DATABASE_URL", outside_postgres("rotated", f"rotating:{password}"))
            with open_database() as database:
                assert role_of(database.service_url) == ("rotated_service", False)


@pytest.mark.parametrize("made", ["by_hand", "from_another_url"])
def test_a_privileged_url_does_not_lock_a_running_service_out(outside_postgres, monkeypatch, made):
    with connect(outside_postgres("postgres")) as admin:
        admin.execute(f"CREATE ROLE visitor_{made} SUPERUSER LOGIN PASSWORD 'other'")
    given = outside_postgres(made, f"{made}_service:chosen") if made == "by_hand" else ""
    monkeypatch.setenv("DATABASE_URL", given)
    monkeypatch.setenv("RECALLD_OWNER_DATABASE_URL", outside_postgres(made))
    with open_database() as service:
        pass
    monkeypatch.setenv("DATABASE_URL", "")
    monkeypatch.setenv("RECALLD_OWNER_DATABASE_URL", outside_postgres(made, f"visitor_{made}:other"))

    with pytest.raises(click.ClickException, match="as the service has them"), open_database():
        pass

    assert role_of(service.service_url) == (f"{made}_service", False)


def test_an_owner_who_cannot_add_pgvector_is_told_what_to_ask_for(outside_postgres, monkeypatch):
    with connect(outside_postgres("postgres")) as admin:
        admin.execute("CREATE ROLE modest LOGIN CREATEROLE CREATEDB PASSWORD 'secret'")
    monkeypatch.setenv("DATABASE_URL", outside_postgres("modest", "modest:secret"))

    with pytest.raises(click.ClickException, match="CREATE EXTENSION vector"), open_database():
        pass


@pytest.mark.parametrize(
    ("login", "cause"),
    [("admin:hunter2", "password authentication failed"), ("admin:hunter2%zz", "not a valid URL")],
)
def test_a_url_that_does_not_work_is_explained_without_its_password(
    outside_postgres, monkeypatch, login, cause
):
    monkeypatch.setenv("DATABASE_URL", outside_postgres("postgres", login))

    with pytest.raises(click.ClickException, match=f"DATABASE_URL.*{cause}") as refusal, open_database():
        pass

    assert "hunter2" not in refusal.value.message
