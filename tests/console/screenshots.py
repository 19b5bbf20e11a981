"""Take the guides' screenshots again, from the demo: `make screenshots`."""

import io
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import click
from PIL import Image

from tests.console.browsing import DESKTOP, PHONE, chromium, running_demo, settle

IMAGES = Path(__file__).parents[2] / "docs" / "images"
IN_THE_GUIDES = {
    "operator": ("case", "person", "inspector", "review"),
    "auditor": ("recall-then", "exposure"),
}
LISTS = (
    *(
        "",
        "cases",
        "people",
        "inspector",
        "sources",
        "reviews",
        "learning",
        "learning/gaps",
        "learning/expiring",
    ),
    *("history", "history/recall", "history/changes", "answers", "receipts", "ledger", "erasure"),
    *("erasure/holds", "settings", "settings/keys", "settings/members", "settings/embedder"),
    *("settings/jobs", "settings/export", "feeds", "settings/webhooks"),
)


def scenes(home):
    """By name: where to start, and the links to follow from there."""
    then = f"{datetime.now(UTC) - timedelta(days=45):%Y-%m-%dT12:00}"
    refund = "How long do I have to return the bike?"
    listed = {
        **{name_of(path): (f"{path}/".lstrip("/"),) for path in LISTS},
        "case": ("cases/", "Refund promised under the old policy"),
        "long-case": ("cases/", "Battery loses range"),
        "person": ("people/?q=ines", "ines"),
        "conversations": ("people/?q=ines", "ines", "All outside cases"),
        "case-search": ("cases/?q=runs+out+of+power+in+winter",),
        "inspector": (f"inspector/?{urlencode({'query': refund, 'top_k': '', 'source': 'goodwill'})}",),
        "source": ("sources/", "Refund policy"),
        "source-changes": ("sources/", "Refund policy", "Show what changed"),
        "exposure": ("sources/", "Refund policy", "Version 1", "Who was given"),
        "review": ("reviews/", "Open the current review"),
        "review-tally": ("reviews/", re.compile(f"^{(datetime.now(UTC) - timedelta(days=33)).day} ")),
        "history": (f"history/?at={then}",),
        "recall-then": (f"history/recall/?{urlencode({'at': then, 'query': refund})}",),
        "history-changes": (f"history/changes/?at={datetime.now(UTC) - timedelta(days=41):%Y-%m-%dT00:00}",),
        "receipt": ("receipts/?case_id=FH-2187&purpose=live", "If I don't get on"),
        "erasure-preview": ("erasure/?kind=user&name=tomas",),
        "erasure-receipt": ("erasure/", "A user"),
    }
    return {name: (home + start, *links) for name, (start, *links) in listed.items()}


def name_of(path):
    return path.replace("/", "-") or "overview"


def stage(page, start, *links):
    page.goto(start)
    for link in links:
        with page.expect_navigation():
            page.get_by_role("main").get_by_role("link", name=link).first.click()
    for number in range(2, page.locator(".steps li").count() + 1):  # in a review, on to an item that differs
        if page.get_by_text("the same", exact=True).count():
            page.goto(f"{page.url.partition('?')[0]}?item={number}")
    settle(page)
    page.locator("summary", has_text="If I don't get on").evaluate_all(
        "all => all.forEach(each => each.click())"
    )
    page.mouse.move(0, 0)


def for_the_guides(demo, browser):
    for role, names in IN_THE_GUIDES.items():
        page = browser.new_page(viewport=DESKTOP)
        demo.sign_in(page, role)
        for name in names:
            stage(page, *scenes(demo.home)[name])
            Image.open(io.BytesIO(page.screenshot())).save(IMAGES / f"{name}.webp", quality=85, method=6)


def of_everything(demo, browser, folder, only):
    """Each screen full and empty, light and dark, on a desktop and a phone."""
    page = browser.new_page()
    demo.sign_in(page, "owner")
    empty = demo.service.new_tenant().tenant
    demo.service.command("member", "create", "demo-owner", "--role", "owner", "--tenant", empty)
    everything = {
        **scenes(demo.home),
        **{f"empty-{name_of(path)}": (f"{demo.service.url}/admin/t/{empty}/{path}",) for path in LISTS},
        **{name: (f"{demo.service.url}/admin/{name}",) for name in ("sign-in", "password")},
    }
    for name, scene in everything.items():
        if re.search(only, name):
            stage(page, *scene)
            for size in (PHONE, DESKTOP):
                page.set_viewport_size(size)
                for scheme in ("light", "dark"):
                    page.emulate_media(color_scheme=scheme)
                    page.screenshot(path=folder / f"{name}.{size['width']}.{scheme}.png")


@click.command(help=__doc__)
@click.option(
    "--everything", type=click.Path(path_type=Path), help="Instead, put every screen in this folder."
)
@click.option("--only", default="", help="With --everything: a pattern for the names to take.")
@click.option("--data-dir", type=click.Path(path_type=Path), help="Keep the demo here, for the next run.")
def main(everything, only, data_dir):
    with running_demo(data_dir=data_dir) as demo, chromium() as browser:
        if everything:
            of_everything(demo, browser, everything, only)
        else:
            IMAGES.mkdir(exist_ok=True)
            for_the_guides(demo, browser)


if __name__ == "__main__":
    main()
