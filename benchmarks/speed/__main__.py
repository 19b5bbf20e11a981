"""How fast and how heavy the running service is: `python -m benchmarks.speed`. Run it on an idle machine."""

from pathlib import Path

import click

from benchmarks.speed import chat, crowd, footprint, ingest, peers, scopes
from benchmarks.speed.chart import chart
from recall.embedders import DEFAULT_EMBEDDER

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
data_option = click.option("--data", type=FOLDER, required=True, help="The folder that holds the data sets.")
before_option = click.option(
    "--before", type=FOLDER, required=True, help="A checkout to compare this one with."
)
main = click.Group(help=__doc__, context_settings={"show_default": True})


@main.command("chat", help=chat.__doc__)
@data_option
@before_option
@click.option("--chats", default=3, type=click.IntRange(1, 10), help="The first so many.")
def measure_chat(data: Path, before: Path, chats: int) -> None:
    chat.against(before, data=data, chats=chats)


@main.command("beam", help=ingest.beam_against.__doc__)
@data_option
@before_option
@click.option("--chats", default=10, type=click.IntRange(1, 10), help="The first so many.")
def measure_beam(data: Path, before: Path, chats: int) -> None:
    ingest.beam_against(before, data=data, chats=chats)


@main.command("peers", help=peers.__doc__)
@data_option
@before_option
@click.option("--conversations", default=4, type=click.IntRange(1, 10), help="The first so many.")
@click.option("--peer", "commands", multiple=True, type=(str, str), metavar="NAME COMMAND")
@click.option("--chart", "svg", type=click.Path(dir_okay=False, path_type=Path), help="Draw the result here.")
def compare(
    data: Path, before: Path, conversations: int, commands: tuple[tuple[str, str], ...], svg: Path | None
) -> None:
    figures = peers.compare(data, before=before, conversations=conversations, peers=dict(commands))
    if svg:
        svg.write_text(chart(figures))


@main.command("ingest", help=ingest.__doc__)
@data_option
@click.option("--embedder", default=DEFAULT_EMBEDDER)
@click.option("--turns", default=5882, type=click.IntRange(1), help="Of LoCoMo's.")
@click.option("--documents", default=30, type=click.IntRange(0), help="Of 20,000 characters each.")
@click.option("--rounds", default=3, type=click.IntRange(1))
def measure_ingest(data: Path, embedder: str, turns: int, documents: int, rounds: int) -> None:
    ingest.against_the_embedder(data, embedder=embedder, turns=turns, document_count=documents, rounds=rounds)


@main.command("scopes", help=scopes.__doc__)
@data_option
@click.option("--small", default=1000, type=click.IntRange(20))
@click.option("--questions", default=250, type=click.IntRange(2, 750))
def measure_scopes(data: Path, small: int, questions: int) -> None:
    scopes.small_against_large(data, sizes=(small, 10 * small), questions=questions)


@main.command("crowd", help=crowd.__doc__)
@data_option
@before_option
@click.option("--clients", default=32, type=click.IntRange(1))
@click.option("--seconds", default=10.0, type=click.FloatRange(1), help="The length of each round.")
def measure_crowd(data: Path, before: Path, clients: int, seconds: float) -> None:
    crowd.against(before, data=data, clients=clients, seconds=seconds)


@main.command("memory", help="A web process's memory as recalls go by.")
@data_option
@click.option("--recalls", default=100_000, type=click.IntRange(1))
@click.option("--clients", default=2, type=click.IntRange(1))
def measure_memory(data: Path, recalls: int, clients: int) -> None:
    footprint.over_many_recalls(data, recalls=recalls, clients=clients)


main.command("start", help="The time to start, and the memory of everything then.")(footprint.after_a_start)

if __name__ == "__main__":
    main()
