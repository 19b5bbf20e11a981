"""Seeded random sentences, for benchmarks in which what the text says does not matter."""

import random

WHO = ["The customer", "Our supplier", "The landlord", "A courier", "The auditor", "Support", "The bank"]
DID = ["disputed", "approved", "postponed", "asked about", "cancelled", "renewed", "lost", "signed"]
WHAT = ["the invoice", "a refund", "the lease", "a delivery", "the warranty", "an upgrade", "the deposit"]
WHY = ["after the audit", "before the holidays", "because of a typo", "by telephone", "without notice"]


def sentence(chance: random.Random) -> str:
    who, did, what, why = (chance.choice(words) for words in (WHO, DID, WHAT, WHY))
    return f"{who} {did} {what} for order {chance.randrange(100_000)} {why}."


def paragraphs(chance: random.Random, count: int) -> str:
    return "\n\n".join(" ".join(sentence(chance) for _ in range(5)) for _ in range(count))


def notes(count: int) -> list[str]:
    chance = random.Random(0)
    return [paragraphs(chance, 1) for _ in range(count)]
