"""`ingest` and the example of a folder sync read only their folder, and lose nothing by accident."""

import shutil
import subprocess
import sys
from datetime import timedelta
from uuid import UUID

import pytest

from harness.service import CHECKOUT
from recall.sources.lifecycle import withdraw
from tests.clients.conftest import url  # noqa: F401
from tests.clients.loopback import secret_of
from tests.feedback.scoring_runs import finish
from tests.memory_project.cli.running import recalld
from tests.memory_project.cli.test_ingest import folder_of, ingest, stored

pytestmark = pytest.mark.usefixtures("chosen_tenant")

HR = {"README.md": "About HR.", "leave.md": "Leave is 25 days."}
IT = {"README.md": "About IT.", "vpn.md": "Use the VPN."}
ARTICLES = {f"old/{number}.md": f"Article {number}." for number in range(11)}


def in_use(owner):
    return stored(owner, state="active")


@pytest.fixture(params=["ingest", "example"])
def mirror(request, owner, monkeypatch):
    """Make the collection match a folder, by either program. Returns the exit status and standard error."""

    def by_ingest(folder, *options, status=0):
        return recalld("ingest", folder, "--prune", *options, status=status).stderr

    def by_example(folder, *options, status=0):
        monkeypatch.setenv("RECALLD_URL", request.getfixturevalue("url"))
        monkeypatch.setenv("RECALLD_API_KEY", secret_of(owner))
        command = [sys.executable, CHECKOUT / "examples" / "sync_folder.py", folder, "default", *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr

    return by_ingest if request.param == "ingest" else by_example


@pytest.fixture
def linked(tmp_path):
    """A folder with one page, a link to it, and links that lead where they should not."""
    files = ("docs/page.md", "docs/.env", "docs/.private/pay.md", "outside/pay.md", "docs-old/pay.md")
    docs = folder_of(tmp_path, {name: f"The text of {name}" for name in files}) / "docs"
    targets = {
        "alias.md": "page.md",
        "env.txt": ".env",
        "private.md": ".private/pay.md",
        "out.md": "../outside/pay.md",
        "chain.md": "out.md",
        "neighbour.md": tmp_path / "docs-old/pay.md",
        "folder": "../outside",
        "through.md": "folder/pay.md",
    }
    for name, target in targets.items():
        (docs / name).symlink_to(target)
    return docs


def test_no_link_is_followed_out_of_the_folder_or_to_a_hidden_file(linked, owner, mirror):
    said = mirror(linked)

    assert set(in_use(owner)) == {"page.md", "alias.md"}
    for name in ("env.txt", "private.md", "out.md", "--follow-links"):
        assert name in said


def test_links_are_followed_when_asked_and_a_later_prune_withdraws_what_they_gave(linked, owner, mirror):
    mirror(linked, "--follow-links")
    assert in_use(owner)["out.md"] == "The text of outside/pay.md"

    mirror(linked)

    assert set(in_use(owner)) == {"page.md", "alias.md"}


def test_a_folder_may_itself_be_a_link_or_lie_in_a_hidden_one(tmp_path, owner, mirror):
    (tmp_path / "current").symlink_to(folder_of(tmp_path / ".releases/1", HR))

    mirror(tmp_path / "current")

    assert in_use(owner) == HR


def test_a_link_that_a_wildcard_names_is_not_followed_to_a_hidden_file(linked, owner):
    recalld("ingest", linked / "env.txt", linked / "private.md", linked / "page.md", status=1)

    assert set(in_use(owner)) == {"page.md"}


def test_the_wrong_folder_changes_nothing_without_force(tmp_path, owner, mirror):
    mirror(folder_of(tmp_path / "right", ARTICLES))
    others = {f"{number}.md": f"Other {number}." for number in range(12)}

    assert "--force" in mirror(folder_of(tmp_path / "wrong", others), status=1)

    assert in_use(owner) == ARTICLES
    mirror(tmp_path / "wrong", "--force")
    assert in_use(owner) == others


def test_a_renamed_folder_syncs_without_force_and_keeps_a_withdrawal(tmp_path, owner, operator, mirror):
    mirror(folder_of(tmp_path, {**ARTICLES, "old/wrong.md": "Wrong."}))
    withdraw(actor=operator, source_id=UUID(stored(owner, "id")["old/wrong.md"]))
    (tmp_path / "old").rename(tmp_path / "new")

    mirror(tmp_path)

    assert in_use(owner) == {name.replace("old", "new"): text for name, text in ARTICLES.items()}


def test_a_file_that_fails_under_its_new_name_stays_under_its_old_one(tmp_path, owner, mirror):
    mirror(folder_of(tmp_path, {"old.md": "Alpha."}))
    owner.add("Private.", external_id="taken.md", user_id="u1")
    (tmp_path / "old.md").rename(tmp_path / "taken.md")

    mirror(tmp_path, status=1)

    assert in_use(owner)["old.md"] == "Alpha."


def as_the_first_release_did(owner, files):
    """It stored each file under its path, and kept no record of the folder."""
    owner.add_all([{"external_id": name, "text": text} for name, text in files.items()])


@pytest.fixture(params=["recorded", "from the first release"])
def hr(request, tmp_path, owner):
    folder = folder_of(tmp_path / "hr", HR)
    if request.param == "recorded":
        ingest(folder)
    else:
        as_the_first_release_did(owner, HR)
    return folder


@pytest.mark.parametrize("first_is_deleted", [False, True])
def test_a_second_folder_does_not_replace_a_file_of_the_first(hr, tmp_path, owner, first_is_deleted):
    it = folder_of(tmp_path / "it", IT)
    if first_is_deleted:
        shutil.rmtree(hr)

    for arguments in ([it], [it, "--prune"], [it / "README.md"], [it, "--dry-run"]):
        said = recalld("ingest", *arguments, status=1).stderr
        assert "README.md" in said
        assert "--replace" in said

    assert in_use(owner) == {**IT, **HR}
    assert ingest(it, "--replace") == {"changed": 1, "unchanged": 1}
    assert in_use(owner) == {**HR, **IT}


@pytest.mark.parametrize("moved", [False, True])
def test_a_folder_still_syncs_under_its_ids_whether_or_not_it_was_moved(hr, tmp_path, owner, moved):
    ids = stored(owner, "id")
    folder = hr.rename(tmp_path / "people") if moved else hr

    assert ingest(folder_of(folder, {"README.md": "Revised.", "new.md": "New."})) == {
        "added": 1,
        "changed": 1,
        "unchanged": 1,
    }
    assert ingest(folder_of(folder, {"leave.md": "Leave is 30 days."}) / "leave.md") == {"changed": 1}
    assert stored(owner, "id").items() >= ids.items()


def test_one_name_in_common_does_not_make_a_folder_the_same_as_an_unrecorded_one(tmp_path, owner):
    as_the_first_release_did(owner, {"README.md": "About HR."})

    assert ingest(folder_of(tmp_path, IT), status=1) == {"added": 1, "failed": 1}
    assert in_use(owner)["README.md"] == "About HR."


def test_a_file_that_two_folders_have_alike_stays_with_the_first(tmp_path, owner):
    first, second = (folder_of(tmp_path / name, {"README.md": "To do."}) for name in ("hr", "it"))
    ingest(first)
    ingest(second)

    assert ingest(folder_of(second, {"README.md": "About IT."}), status=1) == {"failed": 1}
    assert ingest(folder_of(first, {"README.md": "About HR."})) == {"changed": 1}


@pytest.mark.parametrize(("options", "archived"), [([], 0), (["--prune"], 0), (["--dry-run"], 2)])
def test_ingest_restarts_the_days_of_unchanged_files(tmp_path, owner, clock, options, archived):
    ingest(folder_of(tmp_path, HR))
    clock.shift(timedelta(days=100))
    ingest(tmp_path, *options)
    clock.shift(timedelta(days=100))

    assert finish(owner, "expiry")["counts"]["passages"] == archived
    assert ingest(tmp_path) == {"unchanged": 2}
    assert in_use(owner) == HR
