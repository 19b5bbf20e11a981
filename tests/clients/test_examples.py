"""The examples and the manual's snippets, run as they are written."""

import io
import json
import re
import runpy
import shutil
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connections

from feedback.models import Signal
from harness.service import CHECKOUT
from harness.sites import Site
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import TENANT_REMOVED
from tenants.models import Tenant
from tests.clients.loopback import secret_of
from tests.clients.snippets import snippets
from tests.fixtures import run_jobs

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


@pytest.fixture(autouse=True)
def environment(url, owner, model, monkeypatch):
    monkeypatch.setenv("RECALLD_URL", url)
    monkeypatch.setenv("RECALLD_API_KEY", secret_of(owner))
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments, typed=""):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = 0
        try:
            runpy.run_path(str(CHECKOUT / "examples" / name), run_name="__main__")
        except SystemExit as end:
            status = end.code
        return status, "".join(capsys.readouterr())

    return run


def signals(tenant):
    with in_tenant(tenant.id):
        return list(Signal.objects.values_list("kind", flat=True))


def run_python_of(page):
    names = {}
    for snippet in snippets(CHECKOUT / page, "python"):
        assert "://" not in snippet, "a snippet takes its addresses from the environment"
        exec(snippet, names)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/quickstart.md", ["Refunds are paid within 14 days", "blue kettle", "I see."]),
        (
            "docs/client.md",
            [
                "refunds.md 1",
                "<recalled id=",
                "['refunds.md']",
                "\nRefunds are paid within 14 days. 0",
                "['I am allergic to peanuts.', 'I am allergic to peanuts and sesame.']",
            ],
        ),
    ],
)
def test_a_pages_python_prints_what_the_page_says(page, printed, capsys):
    run_python_of(page)

    output = capsys.readouterr().out
    assert [text for text in printed if text not in output] == []


def test_the_support_chat_remembers_a_customer_and_takes_a_thumb(example, model, tenant):
    example("support_chat.py", "u1", "m", typed="+\nI am allergic to peanuts.\n")
    status, output = example("support_chat.py", "u1", "m", typed="What allergies do I have?\n-\n")

    assert (status, output.splitlines()[1:]) == (0, ["I see.", "Thank you."])
    assert "peanuts" in model.prompts[1][-1]["content"]
    assert signals(tenant) == ["unhelpful"]


def test_the_folder_sync_sends_what_changed_and_names_what_is_refused(example, owner, tmp_path):
    (tmp_path / "policies").mkdir()
    for name in ("policies/refunds.md", "sale.txt", "hours.txt", ".draft.md", "logo.png"):
        (tmp_path / name).write_text(f"The text of {name}")
    assert example("sync_folder.py", tmp_path, "help") == (0, "3 sent, 0 withdrawn, 0 refused.\n")

    (tmp_path / "sale.txt").unlink()
    (tmp_path / "hours.txt").write_text("Open until six.")
    (tmp_path / "broken.pdf").write_text("Not a PDF")
    status, output = example("sync_folder.py", tmp_path, "help")

    assert status == 1
    assert output.startswith("1 sent, 1 withdrawn, 1 refused.\nbroken.pdf: ")
    assert "No such file" in example("sync_folder.py", tmp_path / "unmounted", "help")[0]
    assert owner.everything() == {"The text of policies/refunds.md", "Open until six."}


def test_a_customers_whole_life_runs_over_http(example, system, settings, monkeypatch):
    name = uuid.uuid4().hex
    monkeypatch.setenv("RECALLD_SYSTEM_KEY", secret_of(system))
    ended = threading.Event()

    def work():
        while not ended.wait(0.1):
            for tenant in Tenant.objects.filter(name=name):
                with suppress(*TENANT_REMOVED):
                    run_jobs(tenant)
        connections.close_all()

    with Site() as site, ThreadPoolExecutor(1) as pool:
        settings.OUTBOUND_ALLOW, settings.FETCH_PAUSE_SECONDS = [site.host], 0
        site.publish("/refunds", "Refunds are paid within 14 days of a return.")
        site.publish("/delivery", "Parcels are delivered within three working days.")
        site.publish_sitemap(["/refunds", "/delivery"])
        worker = pool.submit(work)
        try:
            status, output = example(
                "customer_life.py", name, f"{site.url}/sitemap.xml", "When is my refund paid?"
            )
        finally:
            ended.set()
        worker.result()

    assert status == 0
    assert output.splitlines() == [
        f"Signed up {name}.",
        "Read 2 pages of the help centre.",
        f"This page should help: {site.url}/refunds",
        "The visitor signed in, and 2 turns moved to their account.",
        "Their page shows: I am allergic to walnuts.",
        "Erasing the visitor took 0 sources.",
        "Erasing the account took 3 sources.",
        "The ledger verifies: True.",
        f"{name} has 2 documents and 0 users.",
        f"Deleted {name}.",
    ]
    assert system.listed("/v1/tenants", name=name) == []


@needs_curl
def test_the_curl_example_stores_recalls_records_and_gives_a_thumb(owner):
    printed = subprocess.run([CHECKOUT / "examples" / "curl.sh"], capture_output=True, check=True).stdout

    _, answer, _, _ = map(json.loads, printed.splitlines())
    assert "14 days" in answer["context"]
    assert owner.listed("/v1/sources", user_id="u1")[-1]["turn"]["recall_ids"] == [answer["recall_id"]]
    assert signals(owner.tenant) == ["helpful"]


@needs_curl
def test_the_readmes_snippets_work(url, owner, monkeypatch):
    monkeypatch.setenv("KEY", secret_of(owner))
    for snippet in snippets(CHECKOUT / "README.md", "sh"):
        for line in re.findall(r"^curl .*", snippet.replace("\\\n", ""), re.MULTILINE):
            line, found = re.subn(r"(http://)?(localhost|127\.0\.0\.1):8000|\$RECALLD_URL", url, line)
            assert found, line
            subprocess.run(
                line.replace("curl", "curl --fail", 1), shell=True, check=True, capture_output=True
            )

    run_python_of("README.md")
