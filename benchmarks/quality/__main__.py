"""How often the running service recalls the right thing: `python -m benchmarks.quality`."""

import statistics
from pathlib import Path

import click

from benchmarks.quality import comparing
from benchmarks.quality.asking import ask, ask_at_the_last_turn, ask_off_topic, store
from benchmarks.quality.datasets import DATASETS, locomo
from harness.service import both_checkouts, start_service, url_option
from recall.ranking import Step

WARM_UP = 20
OFF_TOPIC_QUESTIONS = 300
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
RUN = click.Path(exists=True, dir_okay=False, path_type=Path)

data_option = click.option("--data", type=FOLDER, required=True, help="The folder that holds the data sets.")
main = click.Group(help=__doc__, context_settings={"show_default": True})


@main.command()
@click.argument("dataset", type=click.Choice(list(DATASETS)))
@data_option
@url_option
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Keep each question's result here."
)
@click.option(
    "--sample", type=click.IntRange(20), help="Ask only this many questions, chosen with a fixed seed."
)
@click.option(
    "--without",
    multiple=True,
    type=click.Choice([*(step.value for step in Step), "all"]),
    help="Ask the held-out questions again with this step off. May be repeated.",
)
@click.option(
    "--recency-penalty",
    "penalties",
    multiple=True,
    type=click.FloatRange(0, 1),
    help="Ask them again with this cut, and the clock at each conversation's last turn. May be repeated.",
)
@click.option(
    "--off-topic",
    type=click.Choice(list(DATASETS)),
    help="Also ask the questions of this unrelated set, and report how many get any result.",
)
def run(
    dataset: str,
    data: Path,
    url: str | None,
    out: Path | None,
    sample: int | None,
    without: tuple[str, ...],
    penalties: tuple[float, ...],
    off_topic: str | None,
) -> None:
    """Store DATASET in a new tenant, and ask its questions."""
    suite = DATASETS[dataset](data).sampled(sample)
    held_out = [question for question in suite.questions if not question.tuning]
    with start_service(url=url) as service:
        client = service.new_tenant()
        store(client, suite)
        outcomes = [ask(client, suite, question) for question in suite.questions]
        if out:
            comparing.save(outcomes, out)
        _report("All questions", comparing.summary(outcomes))
        _report("Held out", comparing.summary([outcome for outcome in outcomes if not outcome.tuning]))
        if off_topic:
            others = DATASETS[off_topic](data).sampled(OFF_TOPIC_QUESTIONS).questions
            found = [len(outcome.found) for outcome in ask_off_topic(client, suite, others)]
            answered = sum(map(bool, found)) / len(found)
            _report("Off topic", f"{answered:.1%} got results, {statistics.mean(found):.2f} on average")

        for step in without:
            client.request(
                "PATCH", "/v1/settings", {"ranking_steps_off": list(Step) if step == "all" else [step]}
            )
            again = [ask(client, suite, question) for question in held_out]
            _report(f"Without {step}", comparing.summary(again), comparing.difference(outcomes, again))
        for penalty in penalties:
            client.request("PATCH", "/v1/settings", {"ranking_steps_off": [], "recency_penalty": penalty})
            again = list(ask_at_the_last_turn(client, suite, held_out))
            _report(
                f"Recency cut {penalty:.0%}", comparing.summary(again), comparing.difference(outcomes, again)
            )


@main.command()
@click.argument("before", type=RUN)
@click.argument("after", type=RUN)
def compare(before: Path, after: Path) -> None:
    """Compare two files from `run --out`, question by question."""
    earlier, later = comparing.load(before), comparing.load(after)
    for name, tuning in (("Tuning", True), ("Held out", False)):
        _report(
            name, comparing.difference(earlier, [outcome for outcome in later if outcome.tuning is tuning])
        )


@main.command()
@data_option
@click.option("--before", type=FOLDER, required=True, help="Another checkout, to compare this one with.")
@click.option("--conversations", default=2, type=click.IntRange(1, 10), help="Use this many, from the last.")
def latency(data: Path, before: Path, conversations: int) -> None:
    """Time LoCoMo's recalls in two checkouts, which take turns so that a busy moment slows both."""
    suite = locomo(data)
    users = sorted({turn.user for turn in suite.turns})[-conversations:]
    suite = suite.asking([question for question in suite.questions if question.user in users])
    with both_checkouts(before) as (old, new):
        clients = {"Before": old.new_tenant(), "After": new.new_tenant()}
        for service, client in zip((old, new), clients.values(), strict=True):
            store(client, suite)
            service.command("dbshell", "-c", "ANALYZE")  # or autovacuum would change the plans in mid-run
            for question in suite.questions[:WARM_UP]:
                ask(client, suite, question)
        rounds = [
            [ask(client, suite, question) for client in clients.values()] for question in suite.questions
        ]
    medians = []
    for name, outcomes in zip(clients, zip(*rounds, strict=True), strict=True):
        cuts = statistics.quantiles([outcome.milliseconds for outcome in outcomes], n=20, method="inclusive")
        medians.append(cuts[9])
        _report(name, f"median {cuts[9]:.1f} ms, p95 {cuts[18]:.1f} ms", comparing.summary(outcomes))
    _report("Ratio of medians", f"{medians[1] / medians[0]:.2f}")


def _report(what: str, *lines: str) -> None:
    for label, line in zip((what, ""), lines, strict=False):
        click.echo(f"{label:<24}{line}")


if __name__ == "__main__":
    main()
