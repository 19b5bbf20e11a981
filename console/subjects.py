"""Work out what a case is about from its title and its customer's words, without the small talk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings

from recall.keywords import terms
from recall.models import Case, Scope, Source, Version
from recall.models.sources import ASKING_ROLES, latest_versions
from recall.sources.turns import as_query

TURNS_READ, LATEST_USED, CHARS_OF_A_TURN = 40, 2, 400

_SENTENCE_END = re.compile(r"(?<=[.!?\u3002\uff01\uff1f])\s+|\n+")
_SMALL_TALK = terms(
    """
    hi hello hey hiya dear greetings good morning afternoon evening night day weekend today team support folks
    sir madam everyone anyone anybody someone hope doing well fine please sorry bother quick question help
    need wonder ask thanks thank thx ty ta many much lot million bunch appreciate grateful cheers advance
    ok okay alright right sure yes yeah yep no nope great perfect brilliant lovely wonderful awesome excellent
    nice cool super amazing fantastic helpful really very got get understood noted see makes sense sounds
    clear sorted solved answers works worked everything nothing else anything now again time try give go know
    let bye goodbye take care later regards kind best wishes sincerely welcome glad happy pleasure problem
    having there here all just about around up out too then oh ah not
    hola buenos buenas días tardes gracias muchas adiós hallo guten tag morgen danke vielen dank tschüss
    bonjour bonsoir salut merci beaucoup au revoir ciao grazie olá obrigado obrigada bedankt
    """,
    language="english",
).keys()
# The words of small talk can still make a question or a complaint: "When will I get it?", "Nothing works".
_TELLING = re.compile(
    r"^\W*(?:when|where|why|what|which)\b|\b(?:not|nothing)\b.*\b(?:work|solved|sorted|clear|here|there)",
    re.IGNORECASE,
)
# A name and a compliment can be any word, so they are known by their place: "This is Ana", "You're a gem".
_COURTESY = re.compile(
    r"(?:(?i:\b(?:this is|my name is|my name.s))(?: [A-Z][a-z]+){1,2}"
    r"|(?i:\b(?:thanks|thank you|cheers)\W+you(?:.re| are| were|.ve been| have been) (?:an?|the|my) \w+))\W*$"
)


@dataclass(frozen=True, kw_only=True)
class Subject:
    text: str
    turns: Sequence[Version]
    """These are the turns that the text quotes."""
    user_id: str | None
    """This is the user who spoke last, or the case's only user if none of their turns is in use."""


def without_small_talk(text: str) -> str:
    """Drop the sentences that only greet, thank or take leave."""
    return " ".join(each.strip() for each in _SENTENCE_END.split(text) if _says_something(each))


def subject_of(case: Case) -> Subject:
    """Join the title, the turn that opened the latest session, and the latest turns that say something."""
    scopes = list(Scope.objects.filter(case=case).values_list("id", flat=True))
    spoken = latest_versions().filter(scope__in=scopes, indexed=True, role__in=ASKING_ROLES)
    in_use = spoken.exclude(source__state__in=Source.OUT_OF_USE)
    turns = list(in_use.order_by("-occurred_at", "-source_id")[:TURNS_READ])[::-1]
    said = {turn: words for turn in turns if (words := _words_of(turn))}
    telling = list(said)
    session = [turn for turn in telling if turn.source.session_id == telling[-1].source.session_id]
    quoted = list(dict.fromkeys([*session[:1], *session[-LATEST_USED:]]))
    lines = [case.title.strip()[:CHARS_OF_A_TURN], *(said[turn] for turn in quoted)]
    return Subject(
        text="\n".join(filter(None, dict.fromkeys(lines)))[: settings.LIMITS.query_chars],
        turns=quoted,
        user_id=turns[-1].scope.address.user_id if turns else _only_user_of(case),
    )


def _only_user_of(case: Case) -> str | None:
    scopes = Scope.objects.filter(case=case, user__isnull=False)
    users = list(scopes.values_list("user__external_id", flat=True).distinct()[:2])
    return users[0] if len(users) == 1 else None


def _words_of(turn: Version) -> str:
    sent = turn.turn or {}
    words = turn.text if sent.get("index_text") else as_query(sent)
    return without_small_talk(words[: 10 * CHARS_OF_A_TURN])[:CHARS_OF_A_TURN]


def _says_something(sentence: str) -> bool:
    words = terms(_COURTESY.sub("", sentence), language="english")
    return bool(words.keys() - _SMALL_TALK or _TELLING.search(sentence))
