"""Measure recall on your own questions."""

import sys
from dataclasses import asdict
from typing import BinaryIO

import click
from django.conf import settings

from memory_project.cli.options import json_option, tenant_option
from memory_project.cli.output import echo_json, echo_rows, printable
from recall.evaluation.questions import read_questions
from recall.evaluation.report import Report
from recall.evaluation.trials import check_questions, try_question
from recall.parsers.document import UnreadableFile
from tenants.roles import Actor


@click.command("evaluate")
@click.argument("file", type=click.File("rb"))
@click.option("--top-k", type=click.IntRange(1, settings.LIMITS.top_k), help="The tenant's, unless given.")
@click.option("--audience", "audiences", multiple=True, help="Also search this audience. May be repeated.")
@tenant_option
@json_option
def command(
    actor: Actor, file: BinaryIO, top_k: int | None, audiences: tuple[str, ...], as_json: bool
) -> None:
    """Measure recall on your own questions: the hit rate, the misses, and what each floor would silence.

    FILE is CSV or JSON lines with `question`, `sources`, and optionally `user_id` and `case_id`. `sources`
    holds the external ids that should answer, parted by `|`. Leave it empty where nothing should.
    """
    try:
        questions = read_questions(file.read())
    except UnreadableFile as fault:
        raise click.ClickException(printable(f"{file.name}: {fault}")) from None
    check_questions(questions, actor=actor)
    with click.progressbar(questions, file=sys.stderr, hidden=not sys.stderr.isatty()) as asked:
        report = Report.of(
            [try_question(each, actor=actor, top_k=top_k, audiences=audiences) for each in asked]
        )
    if as_json:
        echo_json(asdict(report))
    else:
        _echo_report(report)


def _echo_report(report: Report) -> None:
    if report.hit_rate is not None:
        click.echo(f"Hit rate: {report.hit_rate:.1%} ({report.hits} of {report.answerable})")
    if report.unanswerable:
        click.echo(f"Questions that nothing should answer: {report.unanswerable}")
    if report.misses:
        click.echo("\nMisses")
        echo_rows([asdict(miss) for miss in report.misses], as_json=False)
    click.echo(f"\nFloors ({report.floor:g} is in force)")
    echo_rows([asdict(row) for row in report.floors], as_json=False)
