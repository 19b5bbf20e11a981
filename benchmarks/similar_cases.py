"""How often the first three similar cases in a case's panel hold one of the same intent.

Each case is one of Banking77's test enquiries, padded with greetings and thanks. DATA holds `banking77/`.
"""

import csv
import random
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from benchmarks.screens import signed_in
from harness.service import start_service

BATCH = 500
GREETINGS = (
    *(
        "Hi",
        "Hello there!",
        "Good morning",
        "Hey, is anyone around?",
        "Hi, I hope you are having a good day.",
    ),
    *("Hello, I have a quick question.", "Good evening, this is Sam.", "Hi team, sorry to bother you."),
)
THANKS = (
    *("Thanks!", "Thank you so much.", "Great, thanks for your help!", "Ok, got it. Have a nice day!"),
    *(
        "Perfect, that's all I needed.",
        "Cheers, bye",
        "You have been very kind, thank you.",
        "Thanks, you're a star",
    ),
)


def conversation(enquiry: str, dice: random.Random) -> list[dict[str, Any]]:
    """Return a case's turns. Only the enquiry tells one intent from another."""
    asked = dice.choice(("{}", "Hi! {}", "{} Thanks in advance.", "Hello, {}")).format(enquiry.strip())
    said = (
        *(dice.choice(GREETINGS), "Hello! How can I help you today?"),
        *(asked, "I have looked into this for you, and sent the details by email."),
        *(dice.choice(THANKS), "You're welcome!", dice.choice(THANKS)),
    )
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--cases-each", default=5, help="The number of cases for each of the 77 intents.")
@click.option("--seed", default=0)
def main(data: Path, cases_each: int, seed: int) -> None:
    dice, enquiries = random.Random(seed), defaultdict(list)
    with (data / "banking77/test.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            enquiries[row["category"]].append(row["text"])
    sample = [
        (intent, text) for intent, texts in enquiries.items() for text in dice.sample(texts, cases_each)
    ]
    dice.shuffle(sample)
    turns = [
        {**turn, "case_id": str(number), "user_id": f"user-{number}", "session_id": "chat"}
        for number, (_, text) in enumerate(sample)
        for turn in conversation(text, dice)
    ]
    with start_service() as service:
        client = service.new_tenant()
        for first in range(0, len(turns), BATCH):
            client.post("/v1/turns", {"turns": turns[first : first + BATCH]})
        client.wait_until_indexed()
        service.command("dbshell", "-c", "ANALYZE")  # as autovacuum would within a minute
        intents = {
            client.get(f"/v1/cases?case_id={number}")["results"][0]["id"]: intent
            for number, (intent, _) in enumerate(sample)
        }
        browser, first_right, any_right = signed_in(service, [client.tenant]), 0, 0
        for case, intent in intents.items():
            panel = browser.get(f"/admin/t/{client.tenant}/cases/{case}/related/?panel=1").raise_for_status()
            shown = [intents[each] for each in re.findall(r"/cases/([\w-]+)/\?turn=", panel.text)]
            first_right += intent in shown[:1]
            any_right += intent in shown[:3]
    click.echo(f"{len(sample)} cases: same intent first {first_right / len(sample):.3f}")
    click.echo(f"{len(sample)} cases: same intent in the first three {any_right / len(sample):.3f}")


if __name__ == "__main__":
    main()
