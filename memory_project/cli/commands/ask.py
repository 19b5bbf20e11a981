"""Recall what is relevant to a query, and print it as labelled context."""

import json
from typing import Any

import click

from memory_project.cli.options import json_option, tenant_option, validated
from memory_project.cli.output import echo_json, printable
from recall.api.recall import RecallSerializer, answer_as_json
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import EmptyReason
from recall.retrieval.recall import recall
from tenants.roles import Actor

WHY_EMPTY = {
    EmptyReason.NO_MEMORY: "Nothing is stored that this query may see. Private text needs --user or --case.",
    EmptyReason.BELOW_FLOOR: "Nothing is close enough. --threshold -1 shows the nearest all the same.",
    EmptyReason.BELOW_THRESHOLD: "Nothing reaches the threshold. --threshold -1 shows the nearest.",
    EmptyReason.OVER_BUDGET: "No result fits in --max-tokens.",
}


@click.command("ask")
@click.argument("query", nargs=-1, required=True)
@click.option("--user", "user_id", metavar="ID", help="Also see this user's sources.")
@click.option("--case", "case_id", metavar="ID", help="Also see this case's sources.")
@click.option("--scope", type=click.Choice([reach.value for reach in Reach]), help="Narrow or widen that.")
@click.option("--audience", "audiences", multiple=True, help="Also see this audience's. May be repeated.")
@click.option("--collection", "collections", multiple=True, help="Search only here. May be repeated.")
@click.option("--filters", type=json.loads, metavar="JSON", help="Conditions on metadata.")
@click.option("--top-k", type=int, help="The most results.")
@click.option("--threshold", type=float, help="The least similarity of a result, from -1 to 1.")
@click.option("--max-tokens", type=int, help="The longest context.")
@click.option("--as-of", metavar="TIME", help="Recall from what was held at that time.")
@click.option("--explain", is_flag=True, help="With --json, add the parts of each score.")
@tenant_option
@json_option
def command(actor: Actor, query: tuple[str, ...], as_json: bool, **options: Any) -> None:
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}
    # An administrator's trial is no evidence of what users find helpful.
    asked = validated(RecallSerializer, query=" ".join(query), learn=False, **given)
    answer = recall(actor=actor, request=RecallRequest(**asked))
    if as_json:
        echo_json(answer_as_json(answer))
        return
    if answer.degraded:
        click.echo("The embedder could not be reached, so this search was by keywords alone.", err=True)
    if answer.empty_reason:
        click.echo(WHY_EMPTY[answer.empty_reason], err=True)
    else:
        click.echo(printable(answer.context or ""))
