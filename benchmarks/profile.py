"""Measure how well facts are noticed in the model-labelled sentences of profile_sentences.txt.

Run `python -m benchmarks.profile`. The sentences are for measuring only: never fit or tune on them.
"""

import argparse
from pathlib import Path

from recall.embedders import PassageText, get_embedder, resolve_embedder_id
from recall.noticing.classifier import (
    NONE,
    Classifier,
    certain_category,
    examples,
    needs_vector,
    read_labelled,
)
from recall.noticing.clauses import clauses_of

SENTENCES = Path(__file__).with_name("profile_sentences.txt")


def categories_found(sentences: list[str], *, embedder_id: str) -> dict[str, list[str]]:
    """Return the categories of the facts that each sentence would give if it were a user's turn."""
    embedder = get_embedder(resolve_embedder_id(embedder_id))
    clauses = {sentence: clauses_of(sentence) for sentence in sentences}
    texts = [*examples(), *(clause for each in clauses.values() for clause in each)]
    embedded = embedder.embed_passages([PassageText(text) for text in texts])
    vectors = {text: rows[0] for text, rows in zip(texts, embedded, strict=True)}
    classifier = Classifier.fit({text: vectors[text] for text in examples()})

    def category(clause: str) -> str | None:
        return (
            classifier.category(clause, vectors[clause]) if needs_vector(clause) else certain_category(clause)
        )

    return {sentence: list(filter(None, map(category, each))) for sentence, each in clauses.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", default="auto")
    options = parser.parse_args()
    labels = read_labelled(SENTENCES)
    if shared := labels.keys() & examples().keys():
        parser.error(f"The classifier is fitted on this sentence: {min(shared)}")
    found = categories_found(list(labels), embedder_id=options.embedder)
    facts = [sentence for sentence, label in labels.items() if label != NONE]
    caught = [sentence for sentence in facts if found[sentence]]
    print(f"{len(labels)} model-labelled sentences, of which {len(facts)} state a fact")
    precision, recall = len(caught) / sum(map(bool, found.values())), len(caught) / len(facts)
    print(f"precision {precision:.2f}, recall {recall:.2f}")
    for label in dict.fromkeys(labels.values()):
        these = [found[sentence] for sentence in labels if labels[sentence] == label]
        noticed, right = sum(map(bool, these)), sum(label in each for each in these)
        print(f"{label}: {noticed} of {len(these)} noticed, {right} in this category")


if __name__ == "__main__":
    main()
