"""Supply the frame around every screen with its menu and with the names of actors."""

from dataclasses import dataclass
from functools import cached_property

from tenants.models import Member, Tenant
from tenants.roles import Actor, ActorKind, Permission

NAMELESS: dict[str, str] = {ActorKind.SYSTEM: "a system key", ActorKind.TOKEN: "the user"}


@dataclass(frozen=True)
class MenuEntry:
    screen: str
    label: str
    needs: Permission
    icon: str
    """The icon is an SVG path on a 16 by 16 grid."""


MENU = {
    "Work": (
        MenuEntry(
            "overview", "Overview", Permission.READ, "M2.5 13.5v-5M6.2 13.5v-11M9.8 13.5v-7M13.5 13.5v-9"
        ),
        MenuEntry("cases", "Cases", Permission.READ, "M2 3h12v8H7.5l-3 2.7V11H2z"),
        MenuEntry(
            "people",
            "People",
            Permission.READ,
            "M8 2.5a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M3 14c0-2.4 2.2-3.8 5-3.8s5 1.4 5 3.8",
        ),
        MenuEntry(
            "inspector",
            "Inspector",
            Permission.RECALL,
            "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.4 10.4 14 14",
        ),
        MenuEntry("sources", "Sources", Permission.READ, "M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4"),
        MenuEntry(
            "feeds", "Feeds", Permission.READ_FEEDS, "M3 3a10 10 0 0 1 10 10M3 7a6 6 0 0 1 6 6M3 11v2h2"
        ),
    ),
    "Quality": (
        MenuEntry("reviews", "Review", Permission.READ_LEARNING, "M2.5 2.5h11v11h-11zM5.2 8.2l2 2 3.6-4.2"),
        MenuEntry("learning", "Learning", Permission.READ_LEARNING, "M2 12l4-4 2.5 2.5L14 4.5M10.5 4.5H14V8"),
    ),
    "Audit": (
        MenuEntry(
            "history", "History", Permission.HISTORY, "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 4.8V8l2.3 1.6"
        ),
        MenuEntry("answers", "Answers", Permission.HISTORY, "M14 3H2v8h6.5l3 2.7V11H14zM5 6h6M5 8.3h3.5"),
        MenuEntry(
            "receipts",
            "Receipts",
            Permission.HISTORY,
            "M3.5 2h9v12l-2.2-1.3L8 14l-2.3-1.3L3.5 14zM6 5.5h4M6 8.5h4",
        ),
        MenuEntry("forgettings", "Forgotten", Permission.HISTORY, "M2 3h12v8H7.5l-3 2.7V11H2zM6 7h4"),
        MenuEntry("ledger", "Ledger", Permission.LEDGER, "M8 2l5 1.8V8c0 3-2.2 5-5 6-2.8-1-5-3-5-6V3.8z"),
        MenuEntry(
            "erasure", "Erasure", Permission.READ_ERASURES, "M2.5 4.5h11M6 4.5V2.5h4v2M4 4.5l.7 9h6.6l.7-9"
        ),
    ),
    "Tenant": (
        MenuEntry("policy", "Settings", Permission.READ_SETTINGS, "M2 5h12M2 11h12M5.5 3v4M10.5 9v4"),
    ),
}


def menu_for(actor: Actor) -> dict[str, list[MenuEntry]]:
    allowed = {group: [each for each in entries if actor.may(each.needs)] for group, entries in MENU.items()}
    return {group: entries for group, entries in allowed.items() if entries}


class Names:
    """This finds the display name of an actor, which tenant tables store only as a label such as `key:ID`."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant

    def of(self, label: str) -> str:
        if label not in self._known:
            kind, _, actor_id = label.partition(":")
            former = Member.objects.filter(id=actor_id).first() if kind == ActorKind.MEMBER else None
            self._known[label] = former.username if former else NAMELESS.get(kind, f"an unknown {kind}")
        return self._known[label]

    @cached_property
    def _known(self) -> dict[str, str]:
        members = self.tenant.memberships.values_list("member_id", "member__username")
        keys = self.tenant.keys.values_list("id", "name")
        return {
            ActorKind.SYSTEM.value: "recalld",
            **{f"{ActorKind.MEMBER}:{member_id}": username for member_id, username in members},
            **{f"{ActorKind.KEY}:{key_id}": f"{name} (key)" for key_id, name in keys},
        }
