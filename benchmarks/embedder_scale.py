"""An embedder's floor and knee: the cosines that as many questions fall under as do on the default model.

Each memory holds only a part of its data set, so that some questions have no answer in it, as in real use.
"""

from pathlib import Path

import click
import numpy as np

from benchmarks.quality.datasets import banking, chunking
from recall.chunking import cut
from recall.embedders import DEFAULT_EMBEDDER, PassageText, Vectors, get_embedder, resolve_embedder_id

QUESTIONS = 400
CORPORA = ("state_of_the_union", "chatlogs")


def memories(data: Path) -> list[tuple[list[str], list[str]]]:
    """Stored texts with their questions: short enquiries, and chunks of documents."""
    enquiries, documents = banking(data), chunking(data)
    tokenizer = get_embedder(DEFAULT_EMBEDDER).tokenizer
    chunks = [
        document.text[span.start : span.end]
        for document in documents.documents
        if document.id in CORPORA
        for span in cut(document.text, tokenizer=tokenizer)
    ]
    half = [document.text for document in enquiries.documents[: len(enquiries.documents) // 2]]
    return [
        (stored, [question.text for question in suite.questions[:: len(suite.questions) // QUESTIONS]])
        for stored, suite in ((half, enquiries), (chunks, documents))
    ]


def best_cosines(embedder_id: str, samples: list[tuple[list[str], list[str]]]) -> Vectors:
    embedder = get_embedder(embedder_id)
    best = []
    for stored, questions in samples:
        vectors = np.concatenate(embedder.embed_passages([PassageText(text) for text in stored]))
        best += [(vectors @ embedder.embed_query(question)).max() for question in questions]
    return np.array(best, dtype=np.float32)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True)
@click.argument("embedders", nargs=-1, required=True)
def main(data: Path, embedders: tuple[str, ...]) -> None:
    samples, default = memories(data), get_embedder(DEFAULT_EMBEDDER)
    known = best_cosines(DEFAULT_EMBEDDER, samples)
    shares = [float((known < default.floor).mean()), float((known < default.knee).mean())]
    click.echo(
        f"Of {len(known)} questions, {shares[0]:.0%} are under the floor and {shares[1]:.0%} the knee."
    )
    for setting in embedders:
        floor, knee = np.quantile(best_cosines(resolve_embedder_id(setting), samples), shares)
        click.echo(f"{setting}: floor={floor:.3f} knee={knee:.3f}")


if __name__ == "__main__":
    main()
