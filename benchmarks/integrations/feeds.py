"""Follow a site through an unchanged pass, edits and deletions, an outage, and a change that no pass sees.

python -m benchmarks.integrations.feeds
"""

import time
from collections import Counter
from typing import Any

import click

from harness.service import Client, start_service
from harness.sites import Answer, Site

CHANGES = 5


@click.command(help=__doc__)
@click.option("--pages", default=500)
def main(pages: int) -> None:
    paths = [f"/help/{number}" for number in range(pages)]
    edited, deleted, drifted = paths[:CHANGES], paths[CHANGES : 2 * CHANGES], paths[-1]
    with Site() as site:
        for number, path in enumerate(paths):
            site.publish(path, f"Orders of the kind {number} are delivered within {number % 9 + 1} days.")
        site.publish_sitemap(paths)
        settings = {"RECALLD_OUTBOUND_ALLOW": site.host, "RECALLD_FETCH_PAUSE_SECONDS": "0"}
        with start_service(env=settings) as service:
            watch = _Watch(service.new_tenant(), site)
            results = [watch.check("First pass", published=paths), watch.check("Unchanged pass")]
            for path in edited:
                site.publish(path, f"The article {path} has been rewritten.")
            for path in deleted:
                del site.pages[path]
            site.publish_sitemap(path for path in paths if path not in deleted)
            results.append(watch.check("Edits and deletions", published=edited, withdrawn=deleted))
            for status in (503, 404):
                site.outage = Answer(status=status)
                results.append(watch.check(f"Outage with {status}"))
            site.outage = None
            site.publish(drifted, "These orders are no longer delivered.")
            results.append(_review(watch.client, size=pages) == [site.url + drifted])
    if not all(results):
        raise SystemExit("The changes were not the expected ones.")


class _Watch:
    def __init__(self, client: Client, site: Site) -> None:
        self.client, self.site = client, site
        self.feed, self.entries = "", 0

    def check(
        self, name: str, *, published: list[str] | None = None, withdrawn: list[str] | None = None
    ) -> bool:
        """Run a pass, and return whether the ledger shows exactly these changes."""
        client = self.client
        self.site.visits.clear()
        if self.feed:
            client.post(f"{self.feed}/fetch", {})
        else:
            self.feed = "/v1/feeds/" + client.post("/v1/feeds", {"url": f"{self.site.url}/sitemap.xml"})["id"]
        while client.get(self.feed)["status"] == "fetching":
            time.sleep(0.5)
        client.wait_until_indexed()
        entries = [entry for entry in _listed(client, "/v1/ledger") if entry["sequence"] > self.entries]
        self.entries += len(entries)
        found = {
            action: sorted(
                client.get(f"/v1/sources/{entry['details']['source']}")["origin"].removeprefix(self.site.url)
                for entry in entries
                if entry["action"] == action
            )
            for action in ("version.accepted", "source.withdrawn")
        }
        counts = {action: len(paths) for action, paths in found.items()}
        click.echo(f"{name}: {counts}; answers: {dict(Counter(status for _, status in self.site.visits))}")
        return list(found.values()) == [sorted(published or ()), sorted(withdrawn or ())]


def _review(client: Client, *, size: int) -> list[str]:
    """Open a review, and return the origins that it leaves to a person."""
    review = client.post("/v1/reviews", {"size": size})["id"]
    while any(job["finished_at"] is None for job in _listed(client, "/v1/jobs?kind=check_origins")):
        time.sleep(0.5)
    items = _listed(client, f"/v1/reviews/{review}/items")
    click.echo(f"Review: {dict(Counter(item['origin_check'] for item in items))}")
    return [item["origin"] for item in items if not item["verdict"]]


def _listed(client: Client, path: str) -> list[Any]:
    page = client.get(path)
    return [*page["results"], *(_listed(client, page["next"]) if page["next"] else ())]


if __name__ == "__main__":
    main()
