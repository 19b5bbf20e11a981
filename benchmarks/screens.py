"""Whether a screen slows down with size: a case of 5,000 turns, and 10,000 cases, each against a tenth.

Data goes in through the API. The turns are stored without being indexed, since neither page reads a vector.
"""

import html
import json
import re
import statistics
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import httpx

from harness.service import Client, Service, start_service

BATCH = 1_000
TURNS_A_RECALL = 10
MEMBER = "benchmark"
SIZES = {"tenth": (1_000, 500), "full": (10_000, 5_000)}


def fill(client: Client, *, cases: int, turns: int) -> None:
    """Cases of one turn each, and one long case with recalls."""
    client.post("/v1/sources", {"text": "Refunds are paid within 14 days of a return."})
    start = datetime.now(UTC) - timedelta(days=365)

    def turn(number: int, case_id: str) -> dict[str, Any]:
        when = (start + timedelta(hours=number)).isoformat()
        said = {
            "role": ("user", "assistant")[number % 2],
            "content": f"Message {number} about a refund. " * 4,
        }
        return {
            **said,
            "case_id": case_id,
            "user_id": f"user of {case_id}",
            "occurred_at": when,
            "index": False,
        }

    sent = [*(turn(0, f"case-{n}") for n in range(cases - 1)), *(turn(n, "long") for n in range(turns))]
    for first in range(0, len(sent), BATCH):
        client.post("/v1/turns", {"turns": sent[first : first + BATCH]})
    for _ in range(turns // TURNS_A_RECALL):
        client.post("/v1/recall", {"query": "When is a refund paid?", "case_id": "long"})
    client.wait_until_indexed()


def signed_in(service: Service, tenants: list[str]) -> httpx.Client:
    for tenant in tenants:
        service.command("member", "create", MEMBER, "--role", "operator", "--tenant", tenant)
    password = service.command("member", "reset-password", MEMBER).split()[-1]
    browser = httpx.Client(base_url=service.url, trust_env=False, timeout=60)
    browser.get("/admin/sign-in/")
    form = {"username": MEMBER, "password": password, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    assert browser.post("/admin/sign-in/", data=form).is_redirect
    return browser


def pages_of(browser: httpx.Client, tenant: str) -> dict[str, str]:
    def after(url: str, label: str, *, steps: int) -> str:
        page = url
        for _ in range(steps):
            link = re.search(rf'href="([^"#]*)[^"]*"[^>]*>{label}', browser.get(page).text)
            assert link, f"{page} has no link to {label}"
            page = url + html.unescape(link[1])
        return page

    cases = f"/admin/t/{tenant}/cases/"
    case = re.findall(rf"{cases}([\w-]+)/", browser.get(cases, params={"q": "long"}).text)[0]
    return {
        "cases, first page": cases,
        "cases, tenth page": after(cases, "Next", steps=9),
        "timeline, latest page (recalls)": f"{cases}{case}/",
        "timeline, twelfth page back": after(f"{cases}{case}/", "Earlier", steps=11),
    }


def medians(browser: httpx.Client, urls: Mapping[str, str], *, rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {side: [] for side in urls}
    for _ in range(rounds):
        for side, url in urls.items():
            started = time.perf_counter()
            browser.get(url).raise_for_status()
            times[side].append(1000 * (time.perf_counter() - started))
    return {side: statistics.median(each) for side, each in times.items()}


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path), help="Keep the data here, for the next run.")
@click.option("--rounds", default=30)
def main(data_dir: Path | None, rounds: int) -> None:
    with start_service(data_dir=data_dir) as service:
        there = {tenant["name"] for tenant in json.loads(service.command("tenant", "list", "--json"))}
        for name, (cases, turns) in SIZES.items():
            if name not in there:
                fill(service.new_tenant(name), cases=cases, turns=turns)
        service.command("dbshell", "-c", "ANALYZE")  # as autovacuum would within a minute
        browser = signed_in(service, list(SIZES))
        pages = {name: pages_of(browser, name) for name in SIZES}
        for page in pages["full"]:
            tenth, full = medians(
                browser, {name: pages[name][page] for name in SIZES}, rounds=rounds
            ).values()
            click.echo(f"{page:34} a tenth {tenth:5.1f} ms   full {full:5.1f} ms   ratio {full / tenth:.2f}")


if __name__ == "__main__":
    main()
