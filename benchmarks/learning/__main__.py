"""What memory learns from feedback, and what that costs: `python -m benchmarks.learning`."""

from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.learning import cost
from benchmarks.learning.chart import chart
from benchmarks.learning.cluster import watch_a_scheduled_run
from benchmarks.learning.in_memory import InMemory, embed_all
from benchmarks.learning.served import Served, run_scoring
from benchmarks.learning.simulation import SAMPLE_STRIDE, VARIANTS, WEEKS, Simulation
from benchmarks.quality.__main__ import data_option
from benchmarks.quality.datasets import banking, training_enquiries
from harness.service import start_service, url_option

CURVE = "Right intent first, on every eighth test enquiry of Banking77"
PROBES = ("my card has not arrived", "why was I charged a fee?", "the top-up failed")

Curves = dict[str, dict[int, float]]

main = click.Group(help=__doc__, context_settings={"show_default": True})
variants_argument = click.argument("variants", nargs=-1, type=click.Choice(list(VARIANTS)))
svg_option = click.option(
    "--svg", type=click.Path(dir_okay=False, path_type=Path), help="Draw the curves here."
)


@main.command()
@variants_argument
@data_option
@url_option
@svg_option
def weeks(variants: tuple[str, ...], data: Path, url: str | None, svg: Path | None) -> None:
    """Simulate eight weeks of each variant in a new tenant, then time recalls with and without it."""
    curves: Curves = {}
    suite = banking(data)
    with start_service(url=url) as service:
        untaught = Served(suite, service.new_tenant())
        for variant in (VARIANTS[name] for name in variants or VARIANTS):
            memory = Served(suite, service.new_tenant())
            curves |= _simulate(Simulation(memory, variant, data=data, seed=0))
            queries = [question.text for question in suite.questions[::SAMPLE_STRIDE]]
            taught, plain = cost.time_recalls([memory.client, untaught.client], queries)
            click.echo(f"  a recall takes {taught:.1f} ms against {plain:.1f} ms: {taught / plain:.2f} times")
    if svg:
        svg.write_text(chart(curves, title=f"{CURVE}, through the service"))


@main.command()
@variants_argument
@data_option
@svg_option
@click.option("--seed", "seeds", type=int, multiple=True, default=[0], help="May be repeated.")
def in_memory(variants: tuple[str, ...], data: Path, svg: Path | None, seeds: tuple[int, ...]) -> None:
    """Simulate the same weeks with no service, which takes seconds."""
    training = (text for texts in training_enquiries(data, seed=0).values() for text in texts)
    vectors = embed_all([*training, *(question.text for question in banking(data).questions)])
    curves: Curves = {}
    for seed in seeds:
        for variant in (VARIANTS[name] for name in variants or VARIANTS):
            memory = InMemory(banking(data, seed=seed), vectors)
            curves |= _simulate(Simulation(memory, variant, data=data, seed=seed))
    if svg:
        svg.write_text(chart(curves, title=f"{CURVE}, in memory"))


def _simulate(simulation: Simulation) -> Curves:
    """Gives its curve, which is of the same sample of tests in every week."""
    click.echo(simulation.variant.title)
    curve = {}
    for week in range(WEEKS + 1):
        if week and (refusal := simulation.live(week)):
            click.echo(f"  week {week}: the run refused itself. {refusal}")
        if places := simulation.places(week):
            first, in_five = _percent(places, 1), 100 - _percent(places, 0)
            click.echo(
                f"  week {week}: {first:.1f}% first, {in_five:.1f}% in the best five, of {len(places)}"
            )
            curve[week] = _percent(places[::SAMPLE_STRIDE] if week in (0, WEEKS) else places, 1)
    return {} if simulation.silent else {simulation.variant.title: curve}


def _percent(places: Sequence[int], place: int) -> float:
    return 100 * places.count(place) / len(places)


@main.command()
@data_option
def scoring(data: Path) -> None:
    """Time a first run of 10,000 recalls and one of 100,000, and a later week of 10,000 after each."""
    with start_service() as service:
        for history in (10_000, 100_000):
            client = cost.new_memory(service, data)
            for title, recalls, weeks_ago in (("first run", history, 2), ("the week after", 10_000, 1)):
                cost.add_week(service, client, recalls=recalls, weeks_ago=weeks_ago)
                took = cost.time_scoring(client, service.processes())
                click.echo(
                    f"{title}: {took.recalls:,} recalls, {took.seconds:.1f} s, {took.megabytes:.0f} MB"
                )


@main.command()
@data_option
def cluster(data: Path) -> None:
    """Let the schedules fire, kill the workers in mid-run, and see which run each recall was given."""
    with start_service() as service:
        client = cost.new_memory(service, data, stored=3, asked=1)
        cost.add_week(service, client, recalls=100, weeks_ago=2)
        run_scoring(client)
        cost.add_week(service, client, recalls=10_000, weeks_ago=1)
        counts = watch_a_scheduled_run(service, client, PROBES)
    click.echo(", ".join(f"{name}: {count}" for name, count in counts.items()))
    if counts["neither"] or not counts["killed"]:
        raise click.ClickException("Every answer should be the old run's or the new one's, after a kill.")


if __name__ == "__main__":
    main()
