"""Sending text in bulk as a user would: queued, in batches, and then waiting until all can be recalled."""

import time
from collections.abc import Mapping, Sequence

import click

from benchmarks.prose import notes
from harness.service import Client, Service

BATCH = 250
POLL_SECONDS = 0.1

Item = Mapping[str, str]
"""A turn or a document, as the API takes it."""


def send(client: Client, items: Sequence[Item]) -> list[str]:
    """Gives the sources' ids."""
    path, field = ("/v1/turns", "turns") if "content" in items[0] else ("/v1/sources/batch", "sources")
    return [
        written["id"]
        for start in range(0, len(items), BATCH)
        for written in client.post(path, {field: items[start : start + BATCH], "wait": False})["results"]
    ]


def load(client: Client, items: Sequence[Item]) -> float:
    """Gives the seconds from the first request until nothing is pending."""
    began = time.perf_counter()
    last = send(client, items)[-1]
    # Counting the whole tenant again and again would take a share of the cores.
    while client.get(f"/v1/sources/{last}")["status"] == "pending":
        time.sleep(POLL_SECONDS)
    if failed := client.wait_until_indexed()["failed"]:
        raise click.ClickException(f"{failed} writes failed.")
    return time.perf_counter() - began


def warm_up(service: Service) -> None:
    """Enough jobs for each worker to load the model."""
    load(service.new_tenant(), [{"text": text} for text in notes(400)])
