"""Recognise kinds of question and kinds of remark by their wording.

The patterns are English, with the commonest phrases of a few other languages. Where none matches, a query
or a turn is simply ranked by its meaning.
"""

import re
from enum import Enum, auto

from recall.keywords import terms
from recall.sentences import sentence_spans


class Intent(Enum):
    """What a query asks for, where that changes what is recalled."""

    SUBJECT = auto()
    PROFILE = auto()
    """It asks what is known about the user."""
    OVERVIEW = auto()
    """It asks for a summary, or for the course of something over time."""
    ASSISTANT = auto()
    """It asks what the assistant said."""


def _pattern(text: str) -> re.Pattern[str]:
    """Compile alternatives that stand one or more to a line."""
    return re.compile(
        rf"\b(?:{'|'.join(line.strip() for line in text.strip().splitlines())})\b", re.IGNORECASE
    )


_INTENTS = {
    Intent.PROFILE: _pattern(r"""
        (?:know|remember|learn(?:ed|t)|recall)(?: \w+){0,2} (?:about|of) me(?=\W*$|\W+so far)
        (?:have|stored|saved|tell me|told you)(?: \w+){0,2} (?:about|on) (?:me|myself)(?=\W*$|\W+so far)
        who am i|describe me|my profile(?=\W*$)
        (?:sabes|recuerdas) (?:de|sobre) m[ií]|du (?:\w+ )?über mich|(?:sais-tu|tu sais) (?:de|sur) moi
    """),
    Intent.OVERVIEW: _pattern(r"""
        summar(?:y|i[sz]e)|recap|overview|catch me up|where (?:are we|we are|do we stand|did we leave)
        (?:in|the) order in which|in (?:what|which|chronological) order|in order(?! to)|so far
        (?:throughout|across|over) (?:all )?(?:of )?our|how (?:is|are) (?:\w+ ){1,4}(?:going|coming along)
        (?:progress|status|history|timeline) (?:of|on) (?:my|our|the)|progressed|evolved
        res[uú]me(?:me|n)|zusammenfass\w+|r[ée]capitul\w+
    """),
    Intent.ASSISTANT: _pattern(r"""
        (?:did|had) you
        your (?:earlier |previous |last )?(?:advice|answer|suggestion|recommendation|list|plan)s?
        you(?:'ve| have| had)? (?:\w+ly )?(?:said|told|gave|given|made|wrote|written|came up|\w{3,}ed)
    """),
}
_EMPTY_REMARK = _pattern(r"""
    (?:do not|don.t|did not|didn.t) (?:know|have (?:any|that|this|enough|access|a record)|recall|remember)
    (?:have|has) no (?:information|record|way|memory|details)
    you(?: have not| haven.t| never| didn.t) (?:told|mention\w*|tell|shar\w+)
    (?:not|unable|n.t) (?:sure|able to (?:find|recall|tell|say))
    (?:can.?t|cannot|couldn.t) (?:find|recall|remember)
    (?:could|can|would|if) you (?:please )?(?:tell|remind|share with) me|let me know if|anything else
    (?:you.re|you are) (?:very |most )?welcome|(?:happy|glad) to help|my pleasure
    no lo s[eé]|wei(?:ß|ss) (?:\w+ ){0,2}nicht
""")
_COURTESIES = terms(
    "ok okay thanks thank very much lot great good sure yes noted understood got any time no problem sorry "
    "hi hello bye cheers course please gracias danke merci",
    language="english",
).keys()
_CHANGE = _pattern(r"""
    (?:i|we)(?:'ve| have| just| recently| finally| now){0,2} (?:moved|relocated|switched|changed|cancell?ed)
    (?:i|we)(?:'ve| have| just| recently| finally| now){0,2} (?:upgraded|downgraded|quit|left|stopped|sold)
    (?:the|my|our) move to|no longer|any ?more|instead|correction|i meant|got (?:\w+ ){1,3}wrong
    actually|scratch that|after all|turn(?:s|ed) out|stop \w+ing|broke up|resigned|stepped down
    (?:i|we)(?:'ve| have| just| had to){0,2} (?:fired?|replaced?|dropped|let go)|(?:taking|took|takes) over
    (?:is|are|was|were|been|got) (?:\w+ )?(?:moved|changed|rescheduled|postponed)
    (?:is|are|was|were|been|got) (?:\w+ )?(?:raised|increased|reduced|cut|updated|extended)
    (?:is|are|am|i.m|we.re|it.s) now|not \W?\d+|ahora|me mud[eé]|jetzt|umgezogen|d[eé]m[eé]nag[eé]
""")
CHANGE_WORDS = """
    moved move relocated switched changed upgraded downgraded quit left stopped sold cancelled canceled longer
    anymore instead correction meant wrong actually scratch rescheduled postponed raised increased reduced
    updated extended now not stop turned broke resigned stepped fired replaced dropped taking took
    ahora mudé jetzt umgezogen déménagé
"""
"""A turn that announces a change holds one of these words, so the keyword index can find such turns."""
_SUBJECT_OF_A_CHANGE = {
    _pattern(change): _pattern(subject)
    for change, subject in {
        "upgraded|downgraded": "plan|tier|subscription|licen[cs]e|edition",
        "moved to|move to|relocated": "live|lives|living|address|based in",
        "quit|resigned|new job|got promoted": "i work|my job|my employer|my boss",
        "sold": "(?:i|we) (?:drive|own|ride)",
    }.items()
}
"""Some verbs imply what they change. "We upgraded to Business" shares no word with "the Starter plan"."""
_ANSWERS_ABOUT_ONESELF = {
    _pattern(question): _pattern(statement)
    for question, statement in {
        r"my (?:(?!e-?mail|ip|web)\w+ )?address|where (?:do )?i live|(?:city|town|country) (?:am|do) i": (
            "(?:lives?|living|based|moved|resides?) (?:in|at|on|to)"
        ),
        r"my (?:\w+ )?(?:job|occupation|profession|employer)|for a living|where do i work": (
            r"(?:works?|working|employed) (?:as|at|for)|^(?:is|i.m|i am) an? (?:\w+ )?\w+(?:er|or|ist|ian)"
        ),
        "my (?:age|birthday|date of birth)|how old am i": "born|years old|birthday",
        r"my (?:\w+ )?name": "^(?:my )?name is|call me|goes by",
        "my (?:hobb(?:y|ies)|interests)|my (?:free|spare) time": r"(?:enjoys?|loves?|likes?) \w+ing|hobby",
        "my diet|dietary": "vegetarian|vegan|pescatarian|halal|kosher|gluten|lactose|keto|(?:not|n.t) eat",
        "my (?:education|degree)|did i (?:study|go to (?:university|college|school))": "studied|graduated",
    }.items()
}
"""People ask for these by a noun and state them by a verb, and a small embedder hardly relates the two."""
_DEPARTURE = _pattern("fired?|replaced?|dropped|let go|quit|left|resigned|stepped down|broke up")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}")
_FIGURE = re.compile(r"\d+")
_CORRECTED_FIGURE = re.compile(r"\b(?:not|instead of|from)\s+\W?(\d+)", re.IGNORECASE)
_DECISION = _pattern(r"""
    decid(?:e|ed)|decision|agreed|chose|settled on|(?:go|going|went) with|finished|completed|launched|signed
    hired|approved|start(?:ed|ing)|deadline|budget
""")
_LONGEST_EMPTY_REMARK = 300


def intent_of(query: str) -> Intent:
    return next((intent for intent, pattern in _INTENTS.items() if pattern.search(query)), Intent.SUBJECT)


def is_courtesy(text: str) -> bool:
    """Return whether a turn is nothing but a greeting or thanks."""
    # The first few words rule out nearly every turn.
    if not terms(" ".join(text.split(maxsplit=4)[:4]), language="english").keys() <= _COURTESIES:
        return False
    said = terms(text, language="english").keys()
    return bool(said) and said <= _COURTESIES and not said & {"yes", "no"}


def is_empty_reply(text: str) -> bool:
    """Return whether an assistant's reply only says "I don't know", or is only polite."""
    if len(text) > _LONGEST_EMPTY_REMARK:
        return False
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    return bool(sentences) and all(
        is_courtesy(each) or (_EMPTY_REMARK.search(each) and " but " not in each) for each in sentences
    )


def announces_change(text: str) -> bool:
    return _CHANGE.search(text) is not None


def subjects_changed_by(change: str) -> set[str]:
    """Return what a change clearly replaces, to be compared with the `subjects_of` an earlier statement.

    That is a figure, as in "it's 55k, not 40", a person who has gone, or what the change's verb implies.
    """
    implied = {verb.pattern for verb in _SUBJECT_OF_A_CHANGE if verb.search(change)}
    gone = _NAME.findall(change, 1)[:1] if _DEPARTURE.search(change) else []
    return {*_CORRECTED_FIGURE.findall(change), *gone, *implied}


def subjects_of(statement: str) -> set[str]:
    implied = {verb.pattern for verb, subject in _SUBJECT_OF_A_CHANGE.items() if subject.search(statement)}
    return {*_FIGURE.findall(statement), *_NAME.findall(statement), *implied}


def answers_to(query: str) -> list[re.Pattern[str]]:
    """Return the patterns of the facts that answer a question such as "What is my address?"."""
    return [statement for question, statement in _ANSWERS_ABOUT_ONESELF.items() if question.search(query)]


def records_decision(text: str) -> bool:
    return _DECISION.search(text) is not None
