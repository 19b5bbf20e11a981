"""What memory learns from feedback, and what that costs: `python -m benchmarks.learning`."""

from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.learning import cost
from benchmarks.learning.chart import chart
from benchmarks.learning.cluster import watch_a_scheduled_run
from benchmarks.learning.simulation import SAMPLE_STRIDE, VARIANTS, WEEKS, Simulation, run_scoring
from benchmarks.quality.__main__ import data_option
from benchmarks.service import start_service, url_option

TIMED_RECALLS = 400
PROBES = ("my card has not arrived", "why was I charged a fee?", "the top-up failed")

main = click.Group(help=__doc__, context_settings={"show_default": True})


@main.command()
@click.argument("variants", nargs=-1, type=click.Choice(list(VARIANTS)))
@data_option
@url_option
@click.option("--svg", type=click.Path(dir_okay=False, path_type=Path), help="Draw the curves here.")
def weeks(variants: tuple[str, ...], data: Path, url: str | None, svg: Path | None) -> None:
    """Simulate eight weeks of each variant in a new tenant, then time recalls with and without it."""
    curves = {}
    with start_service(url=url) as service:
        untaught = Simulation(service.new_tenant(), VARIANTS["named"], data=data)
        for variant in (VARIANTS[name] for name in variants or VARIANTS):
            click.echo(variant.title)
            simulation = Simulation(service.new_tenant(), variant, data=data)
            places = {week: found for week in range(WEEKS + 1) if (found := _live(simulation, week))}
            if not variant.silent_intents:
                curves[variant.title] = curve_of(places)
            queries = [test.text for test in simulation.tests[:: len(simulation.tests) // TIMED_RECALLS]]
            taught, plain = cost.time_recalls([simulation.client, untaught.client], queries)
            click.echo(f"  a recall takes {taught:.1f} ms against {plain:.1f} ms: {taught / plain:.2f} times")
    if svg:
        svg.write_text(chart(curves, title="Right intent first, on every eighth test enquiry of Banking77"))


def _live(simulation: Simulation, week: int) -> list[int]:
    """Gives the place of the right intent for each of that week's tests."""
    if week:
        for number, enquiry in enumerate(simulation.week(week)):
            simulation.visit(enquiry, user=f"{week}-{number}")
        if refusal := run_scoring(simulation.client)["refusal"]:
            click.echo(f"  week {week}: the run refused itself. {refusal}")
    places = [simulation.place(test) for test in simulation.tests_of(week)]
    if places:
        first, missed = _percent(places, 1), _percent(places, 0)
        click.echo(
            f"  week {week}: {first:.1f}% first, {100 - missed:.1f}% in the best five, of {len(places)}"
        )
    return places


def curve_of(places: dict[int, list[int]]) -> dict[int, float]:
    """On the same sample of tests in every week."""
    return {
        week: _percent(found[::SAMPLE_STRIDE] if week in (0, WEEKS) else found, 1)
        for week, found in places.items()
    }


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
        client = cost.new_memory(service, data)
        cost.add_week(service, client, recalls=2_000, weeks_ago=2)
        run_scoring(client)
        cost.add_week(service, client, recalls=20_000, weeks_ago=1)
        counts = watch_a_scheduled_run(service, client, PROBES)
    click.echo(", ".join(f"{name}: {count}" for name, count in counts.items()))
    if counts["neither"] or not counts["killed"]:
        raise click.ClickException("Every answer should be the old run's or the new one's, after a kill.")


if __name__ == "__main__":
    main()
