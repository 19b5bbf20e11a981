"""Try each limit from both sides, and what stays within them, on a web process whose memory is capped.

python -m benchmarks.limits [edges] [rate] [awkward] [queries] [texts]
"""

import re
import time
from collections import Counter
from collections.abc import Iterator

import click

from benchmarks.limits import inputs
from benchmarks.limits.calls import MEGABYTE, Call, Outcome, send
from benchmarks.limits.meter import Meter, cap_memory, running
from harness.service import Client, Service, start_service

PARTS = ("edges", "rate", "awkward", "queries", "texts")
REFUSALS = (400, 413, 431)
CPU_SECONDS_PER_REQUEST, CPU_SECONDS_PER_MEGABYTE = 0.5, 1.0
"""What a request's size explains, before any of it is embedded."""
PROSE_CHARS = 200_000

Row = tuple[bool, str]


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--headroom", default=400, help="Megabytes that the web process may gain once it is warm.")
@click.option("--rate", default=600, help="The limit on requests a minute to run with.")
@click.option("--chars", default=inputs.LIMITS.text_chars, help="The length of each of the texts.")
@click.option(
    "--only", default="", help="Only the awkward requests and texts whose names match this pattern."
)
def main(parts: tuple[str, ...], headroom: int, rate: int, chars: int, only: str) -> None:
    passed = True
    with start_service(env={"RECALLD_MAX_REQUESTS_PER_MINUTE": str(rate), "RECALLD_WORKERS": "1"}) as service:
        client = service.new_tenant()
        notes = [{"text": f"Refunds take {days} days.", "metadata": {"a": days}} for days in range(200)]
        client.post("/v1/sources/batch", {"sources": notes})
        send(client, inputs.recall())
        cap_memory(*running(service, "web"), headroom=headroom * MEGABYTE)
        rows = {
            "edges": _edges(service, client),
            "rate": _rate(service, limit=rate),
            "awkward": _awkward(service, client, only=only),
            "queries": _queries(service, client),
            "texts": _texts(service, client, chars=chars, only=only),
        }
        for part in parts or PARTS:
            for good, row in rows[part]:
                click.echo(f"{'ok' if good else 'FAILED':7}{row}")
                passed &= good
    raise SystemExit(not passed)


def _edges(service: Service, client: Client) -> Iterator[Row]:
    for edge in inputs.EDGES:
        at, at_cost, _ = _measured(service, client, edge.of_size(edge.limit))
        just_over, _, _ = _measured(service, client, edge.of_size(edge.limit + 1))
        far_over, far_cost, _ = _measured(service, client, edge.of_size(edge.limit * 10))
        refused = just_over.status in REFUSALS and far_over.status in REFUSALS and far_over.seconds < 1
        yield (
            200 <= at.status < 300 and refused,
            f"{edge.name:22} at it: {at_cost}   one over: {just_over.status}   ten times: {far_cost}",
        )


def _rate(service: Service, *, limit: int) -> Iterator[Row]:
    """Ten times the limit, or as many as can be sent within the minute. A 405 is the cheapest that counts."""
    client, outcomes, end = service.new_tenant(), list[Outcome](), time.monotonic() + 59
    while len(outcomes) < 10 * limit and time.monotonic() < end:
        outcomes.append(send(client, Call("/v1/recall")))
    statuses, refused = Counter(each.status for each in outcomes), outcomes[limit:]
    slowest = max((each.seconds for each in refused), default=float("inf"))
    yield (
        statuses[405] == limit
        and all(each.status == 429 and each.retry_after for each in refused)
        and slowest < 1,
        f"{'Rate':22} {statuses[405]:,} let in, {statuses[429]:,} refused, the slowest in {slowest:.3f} s",
    )


def _awkward(service: Service, client: Client, *, only: str) -> Iterator[Row]:
    for name, build in inputs.AWKWARD.items():
        if re.search(only, name):
            call = build()
            outcome, cost, cpu = _measured(service, client, call)
            explained = CPU_SECONDS_PER_REQUEST + CPU_SECONDS_PER_MEGABYTE * call.size / MEGABYTE
            sizes = f"{call.size / MEGABYTE:4.1f} MB in, {len(outcome.content) / MEGABYTE:4.1f} MB out"
            yield outcome.status < 500 and cpu <= explained, f"{name:44} {sizes}   {cost}   CPU {cpu:5.2f} s"


def _queries(service: Service, client: Client) -> Iterator[Row]:
    """The model's work goes by tokens. Any character can be one, and in prose about every fifth is."""
    _, _, usual = _measured(service, client, inputs.recall(inputs.prose(inputs.LIMITS.query_chars)))
    for name, query in inputs.QUERIES.items():
        outcome, cost, cpu = _measured(service, client, inputs.recall(query))
        yield outcome.status == 200 and cpu <= 2 * 5 * usual, f"{name:44} {cost}   {cpu / usual:.1f} of prose"


def _texts(service: Service, client: Client, *, chars: int, only: str) -> Iterator[Row]:
    """Until it can be recalled, none may cost more for each character than twice what prose does."""
    _indexed(service, client, "This loads the worker's model.")
    _, usual, row = _indexed(service, client, inputs.prose(PROSE_CHARS))
    yield True, f"{'Prose':26}{row}"
    for name, build in inputs.TEXTS.items():
        if re.search(only, name):
            ready, cost, row = _indexed(service, client, build(chars))
            yield ready and cost <= 2 * usual, f"{name:26}{row}   {cost / usual:.2f} of prose"


def _measured(service: Service, client: Client, call: Call) -> tuple[Outcome, str, float]:
    meter = Meter(service)
    outcome = send(client, call)
    cpu, cost = (
        meter.cpu_seconds,
        f"{outcome.status:3} in {outcome.seconds:5.2f} s, {meter.megabytes_gained:+4.0f} MB",
    )
    client.post("/v1/erasures", {"user_id": inputs.USER})
    return outcome, cost, cpu


def _indexed(service: Service, client: Client, text: str) -> tuple[bool, float, str]:
    call = inputs.source(text)
    meter = Meter(service, "worker")
    path = f"/v1/sources/{send(client, call).json['id']}"
    while (stats := client.get(f"/v1/stats?user_id={inputs.USER}"))["pending"]:
        time.sleep(0.5)
    cpu, gained = meter.cpu_seconds, meter.megabytes_gained
    ready = client.get(path)["status"] == "ready"
    client.post("/v1/erasures", {"user_id": inputs.USER})
    row = f"{len(text):9,} chars, {stats['chunks']:6,} chunks   CPU {cpu:5.1f} s   worker {gained:+4.0f} MB"
    return ready, cpu / len(text), row


main()
