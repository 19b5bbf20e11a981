"""Measure recall on your own questions."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import BinaryIO

import click
from django.conf import settings

from distil.evaluation import Accuracy, Exam
from memory_project.cli.options import json_option, tenant_option
from memory_project.cli.output import echo_json, echo_rows, printable
from recall.evaluation.questions import Question, read_questions
from recall.evaluation.report import Report
from recall.evaluation.trials import check_questions, try_question
from recall.parsers.document import UnreadableFile
from tenants.roles import Actor


@click.command("evaluate")
@click.argument("file", type=click.File("rb"))
@click.option("--top-k", type=click.IntRange(1, settings.LIMITS.top_k), help="The tenant's, unless given.")
@click.option("--audience", "audiences", multiple=True, help="Also search this audience. May be repeated.")
@click.option("--answer", is_flag=True, help="Have the tenant's `chat_model` answer, and judge its answers.")
@click.option("--distil", is_flag=True, help="With --answer: first distil the turns that are still unread.")
@tenant_option
@json_option
def command(
    actor: Actor,
    file: BinaryIO,
    top_k: int | None,
    audiences: tuple[str, ...],
    answer: bool,
    distil: bool,
    as_json: bool,
) -> None:
    """Measure recall on your own questions: the hit rate, the misses, and what each floor would silence.

    FILE is CSV or JSON lines with `question`, `sources`, and optionally `user_id` and `case_id`. `sources`
    holds the external ids that should answer, parted by `|`. Leave it empty where nothing should.

    With --answer, each question that has an `answer` is also put to the tenant's model, with and without
    what was distilled. Such a question needs no `sources`.
    """
    try:
        questions = read_questions(file.read())
    except UnreadableFile as fault:
        raise click.ClickException(printable(f"{file.name}: {fault}")) from None
    check_questions(questions, actor=actor)
    sourced, answered = [it for it in questions if it.names_sources], [it for it in questions if it.answer]
    if distil and not answer:
        raise click.UsageError("--distil needs --answer.")
    if answer and not answered:
        raise click.ClickException("--answer needs questions that have an `answer`.")
    if not answer and not sourced:
        raise click.ClickException("No question has `sources`. Give them, or use --answer.")
    exam = Exam(actor=actor, top_k=top_k, audiences=audiences) if answer else None
    if exam and distil:
        exam.distil()
    trials = [try_question(each, actor=actor, top_k=top_k, audiences=audiences) for each in _counted(sourced)]
    report = Report.of(trials) if trials else None
    accuracy = exam.run(_counted(answered)) if exam else None
    if as_json:
        echo_json((asdict(report) if report else {}) | ({"answers": asdict(accuracy)} if accuracy else {}))
    if report and not as_json:
        _echo_report(report)
    if accuracy and not as_json:
        _echo_accuracy(accuracy)
    if accuracy and accuracy.stopped:
        raise click.ClickException(f"The figures cover only the questions asked so far. {accuracy.stopped}")


def _counted(questions: Sequence[Question]) -> Iterator[Question]:
    with click.progressbar(questions, file=sys.stderr, hidden=not sys.stderr.isatty()) as counted:
        yield from counted


def _echo_accuracy(accuracy: Accuracy) -> None:
    if accuracy.wrong:
        click.echo("\nWrong answers")
        echo_rows([asdict(each) for each in accuracy.wrong], as_json=False)
    click.echo(printable(f"\nAnswers, written and judged by {accuracy.model}"))
    echo_rows([asdict(each) for each in accuracy.rounds], as_json=False)
    if accuracy.distilling:
        click.echo(
            "\nDistilling: " + ", ".join(f"{name} {n:,}" for name, n in sorted(accuracy.distilling.items()))
        )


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
