"""The manual against the code, and against itself."""

import re
from dataclasses import fields

import pytest

from harness.service import CHECKOUT
from memory_project.cli import main
from recalld_core.limits import Limits
from tenants.policy import Policy

DOCS = CHECKOUT / "docs"
PAGES = sorted([*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")])


def links(page):
    found = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"

    assert {index, *(target for target, _ in links(index))} == set(DOCS.glob("*.md"))


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", main.list_commands(None)),
        ("settings.md", [f"RECALLD_MAX_{limit.name.upper()}" for limit in fields(Limits)]),
        ("settings.md", [setting.name for setting in fields(Policy)]),
    ],
    ids=["commands", "limits", "policy"],
)
def test_the_reference_leaves_nothing_out(page, names):
    text = (DOCS / page).read_text()

    assert [name for name in names if not re.search(rf"(`|## ){name}\b", text)] == []
