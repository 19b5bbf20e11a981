"""Build the demo by acting out a year's story on a shifted clock, with the actions that any client uses."""

import random
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import time_machine
from django.utils import timezone

from console.demo import TENANT
from console.demo.cast import Cast
from tenants.members import add_member, reset_password
from tenants.models import MEMBER_ROLES, Member, Tenant
from tenants.roles import Actor
from tenants.tenants import create_tenant, delete_tenant

UNFINISHED = f"{TENANT}-unfinished"
USERNAMES = {role: f"demo-{role}" for role in MEMBER_ROLES}
SCORING_DAYS = (250, 150, 90, 60, 29, 22, 15, 8, 1)
BUSY_DAYS = 30

Step = Callable[[], object]


@dataclass(frozen=True)
class StoryEvent:
    day: int
    """The event happens this many days before today."""
    hour: float
    happen: Step


def ensure_demo() -> dict[str, str]:
    """Create the demo unless it exists. Reset its members' passwords, and return them by username."""
    if not Tenant.objects.filter(name=TENANT).exists():
        for leftover in Tenant.objects.filter(name=UNFINISHED):
            delete_tenant(leftover)
        tenant = live_a_year(name=UNFINISHED)
        Tenant.objects.filter(id=tenant.id).update(name=TENANT)
    members = Member.objects.filter(username__in=USERNAMES.values(), memberships__tenant__name=TENANT)
    return {member.username: reset_password(username=member.username) for member in members.order_by("id")}


def live_a_year(*, name: str) -> Tenant:
    story = tomllib.loads(Path(__file__).with_name("story.toml").read_text(encoding="utf-8"))
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    with time_machine.travel(midnight - timedelta(days=365)) as clock:
        tenant = create_tenant(name=name)
        for role, username in USERNAMES.items():
            Member.objects.get_or_create(username=username, defaults={"password": "!"})
            add_member(actor=Actor.system(tenant), username=username, role=role)
        cast = Cast(tenant, wait=lambda seconds: clock.shift(timedelta(seconds=seconds)))
        for event in sorted(_events(story, cast), key=lambda event: (-event.day, event.hour)):
            due: datetime = midnight + timedelta(days=-event.day, hours=event.hour)
            clock.move_to(max(due, timezone.now()))
            event.happen()
    return tenant


def _events(story: dict[str, Any], cast: Cast) -> Iterator[StoryEvent]:
    dice = random.Random(7)
    for document in story["documents"]:
        yield StoryEvent(document["day"], 7, partial(cast.publish, document))
    for case in story["cases"]:
        for place, exchange in enumerate(case["exchanges"]):
            yield StoryEvent(exchange["day"], 9.2 + place * 0.73, partial(cast.go_on_with, case, exchange))
    for place, day in enumerate(range(355, 0, -19)):
        enquiry = story["enquiries"][2 + place % (len(story["enquiries"]) - 2)]
        exchange = {"day": day, "asked": dice.choice(enquiry["asked"]), "answer": enquiry["answer"]}
        yield StoryEvent(day, dice.uniform(8, 18), partial(cast.go_on_with, story["fleet"], exchange))
    for chat in story["chats"]:
        yield StoryEvent(chat["day"], 18.5, partial(cast.chat_outside_a_case, chat))
    for correction in story["corrections"]:
        yield StoryEvent(correction["day"], 11, partial(cast.correct_a_fact, correction))
    yield from _everyday(story, cast, dice)
    for day in SCORING_DAYS:
        yield StoryEvent(day, 22, cast.score_and_expire)
    yield StoryEvent(136, 9, partial(cast.hold, case_id="FH-1876", reason="Open insurance claim"))
    yield StoryEvent(33, 8, cast.review_everything_as_right)
    yield StoryEvent(14, 19, cast.erase_a_former_customer)
    yield StoryEvent(1, 23, cast.open_review)


def _everyday(story: dict[str, Any], cast: Cast, dice: random.Random) -> Iterator[StoryEvent]:
    """Yield short cases for the whole year, and help centre searches for the most recent days."""
    enquiries, customers = story["enquiries"], story["customers"]
    for place, day in enumerate([*range(350, 70, -28), *range(70, 2, -4)]):
        enquiry = enquiries[0 if place % 4 == 0 else place % len(enquiries)]
        opening = partial(
            cast.short_case,
            enquiry,
            case_id=f"FH-{1500 + 23 * place}",
            customer=customers[place % len(customers)],
            asked=dice.sample(enquiry["asked"], 2 if place % 5 == 2 else 1),
        )
        yield StoryEvent(day, dice.uniform(8, 18), opening)
    for day in range(BUSY_DAYS, 0, -1):
        for _ in range(dice.randint(2, 6)):
            topic = dice.choice(story["gaps"] if dice.random() < 0.17 else enquiries)
            search = partial(
                cast.search_the_help_centre,
                dice.choice(topic["asked"]),
                wanted=topic.get("document"),
                visitor=f"visitor-{dice.randrange(1000, 9999)}",
                thumbs=dice.random() < 0.7,
            )
            yield StoryEvent(day, dice.uniform(8, 21), search)
