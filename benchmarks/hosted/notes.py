"""What these benchmarks store, and how they check that it can be recalled."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import click

from benchmarks.prose import sentence
from harness.provider import Provider, running_provider
from harness.service import Client, Service, start_service

SMALL = "openai/text-embedding-3-small"


@dataclass(frozen=True)
class Setup:
    provider: Provider
    service: Service
    client: Client


@contextmanager
def hosted_service(embedder: str = SMALL) -> Iterator[Setup]:
    with (
        running_provider() as provider,
        start_service(env={**provider.environment, "RECALLD_EMBEDDER": embedder}) as service,
    ):
        yield Setup(provider, service, service.new_tenant())


def note(number: int) -> str:
    return f"Note {number}: {sentence(random.Random(number))}"


def user_of(number: int) -> str:
    """A hundred notes to a user, so that one recall can show them all."""
    return f"user-{number // 100}"


def source(number: int) -> dict[str, str]:
    return {"external_id": str(number), "text": note(number), "user_id": user_of(number)}


def send(client: Client, sources: Sequence[object], *, at_once: int = 1000) -> None:
    for start in range(0, len(sources), at_once):
        client.post("/v1/sources/batch", {"sources": sources[start : start + at_once], "wait": False})


def not_recalled_once(client: Client, numbers: Iterable[int]) -> int:
    """How many of these notes a recall by meaning returns never, or more than once."""
    wanted = {str(number): user_of(number) for number in numbers}
    seen = dict.fromkeys(wanted, 0)
    for user in set(wanted.values()):
        answer = client.post("/v1/recall", {"query": "any", "user_id": user, "threshold": -1, "top_k": 100})
        for result in answer["results"]:
            seen[result["external_id"]] += 1
    return sum(times != 1 for times in seen.values())


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise click.ClickException(otherwise)
