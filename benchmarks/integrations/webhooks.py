"""Send events to a receiver that fails half the time, while the worker is killed again and again.

python -m benchmarks.integrations.webhooks
"""

import random
import time
from contextlib import suppress

import click
import psutil
from standardwebhooks import Webhook, WebhookVerificationError

from harness.service import Service, start_service
from harness.sites import Answer, Site, Visit

PATIENCE_SECONDS = 120


@click.command(help=__doc__)
@click.option("--events", default=1_000)
@click.option("--kills", default=10)
def main(events: int, kills: int) -> None:
    chance, acknowledged, unverified = random.Random(1), list[str](), list[Visit]()
    with Site() as site, start_service(env={"RECALLD_OUTBOUND_ALLOW": site.host}) as service:
        client = service.new_tenant()
        verifier = Webhook(client.post("/v1/webhooks", {"url": f"{site.url}/hook"})["secret"])
        kill_at = {events * (number + 1) // (kills + 1) for number in range(kills)}

        def receive(visit: Visit) -> Answer:
            try:
                event = verifier.verify(visit.body, visit.headers)
            except WebhookVerificationError:
                unverified.append(visit)
                return Answer(status=400)
            if chance.random() < 0.5:
                return Answer(status=500)
            acknowledged.append(event["data"]["source_id"])
            # The worker dies at the worst moment: the event has arrived, and that is not yet recorded.
            if (arrived := len(set(acknowledged))) in kill_at:
                kill_at.remove(arrived)
                _kill_worker(service)
            return Answer(status=204)

        site.pages["/hook"] = receive
        written = []
        for start in range(0, events, 50):
            notes = [{"text": f"Note {number}."} for number in range(start, min(start + 50, events))]
            written += [
                each["id"] for each in client.post("/v1/sources/batch", {"sources": notes})["results"]
            ]
        seen = -1
        while seen < (seen := len(acknowledged)) and len(set(acknowledged)) < events:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while len(acknowledged) == seen and time.monotonic() < deadline:
                time.sleep(0.2)

    in_order = [key for n, key in enumerate(acknowledged) if not n or key != acknowledged[n - 1]] == written
    click.echo(f"{len(set(acknowledged)):,} of {events:,} events arrived. In order: {in_order}.")
    click.echo(f"Requests: {len(site.visits):,}. Repeats: {len(acknowledged) - len(set(acknowledged))}.")
    click.echo(f"Kills: {kills - len(kill_at)}. Signatures that did not verify: {len(unverified)}.")
    if not in_order or unverified or kill_at:
        raise SystemExit(1)


def _kill_worker(service: Service) -> None:
    """Kill the worker with all its processes. `recalld serve` starts another."""
    assert service.process
    [worker] = [each for each in psutil.Process(service.process.pid).children() if "worker" in each.cmdline()]
    for process in (worker, *worker.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    main()
