"""Recognise an English request to forget something, and read its topic.

A mistake here withdraws a person's words, so a request must be addressed to the assistant, and must name
its topic.
"""

import re
from dataclasses import dataclass

from recall.sentences import is_question, sentence_spans

MAX_SENTENCE_CHARS = 400


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_HINT = _pattern(r"forg[eo]t|remember|told you|your memory|you(?:'ve| have)? (?:know|store|save)")
_QUOTED = re.compile(r'"[^"]*"|\u201c[^\u201c\u201d]*\u201d|`[^`]*`|(?<!\w)[\'\u2018][^\n]{1,400}?\'(?!\w)')
_PASTED = re.compile(r"^[ \t]*>.*$|:[ \t]*\n(?s:.*)", re.MULTILINE)
_CLAUSE = _pattern(r"^|[,;:\u2013\u2014] ?| - | (?=please\b)| so ")
_REPORTED = _pattern(
    r"\b(?:said|says?|saying|tells?|told (?!you|u\b)\w+|wr[io]tes?|asks?|asked|texted|replied|goes|types?"
    r"|if|when|whenever|unless|translate|pretend|imagine|suppose|role-?play|example|phrase|sentence|line"
    r"|lyrics?|never(?! mind)|(?:not|don't)\W*$)\b|^\w+:$"
)
# Any other opening, such as "he was like" or "rewrite this", may introduce words that are not the user's.
_OWN_OPENING = _pattern(
    r"(?:i|that|it|this|sorry|actually|ok|okay|oh|hi|hey|hello|thanks|thank you|please|also|and|but|so"
    r"|well|no|yes|wait|hmm|now|anyway|btw|by the way|never mind|on second|on reflection"
    r"|one (?:more|last)|for privacy|can|could|would|before|what|about)\b|$"
)

_ASKING = (
    r"(?:can|could|would) you(?: mind)?|will you please|i(?:'d| would) (?:like|prefer|love) (?:for )?you to"
    r"|i (?:want|need) you to|i(?:'d| would) (?:rather|prefer(?: that)?) you|please|pls|plz|kindly"
    r"|i(?:'m| am) asking you to|is it possible for you to"
    r"|you (?:can|should|must|need to)|do me a favou?r and"
)
_LEAD = rf"(?P<lead>(?:(?:{_ASKING}|actually|ok|okay|and|but|so|also|oh|hey|just|now|go ahead and),? )*)"
_FORGET = r"forget(?:ting)?(?: all)?(?: about)?"
_DELETE = r"(?:forget|erase|delete|remove|wipe|clear)"
_WHAT = r"(?:what|whatever|everything|anything|all|(?:the|that|those) \w+)(?: that)?"
_I = r"(?:i|we)(?:'ve| have| had)?(?: just| ever| already| previously| even)?"
_SAID = r"(?:told (?:you|u)|said|mentioned|shared|wrote|discussed|talked|spoke|brought up|gave you)"
_WHEN = r"(?:earlier|before|yesterday|today|previously|just now|the other day|last \w+|this morning)"
_ABOUT = rf"(?: (?:to you|with you|{_WHEN}))* (?:about|regarding|concerning|on|re)"
_TASK = r"(?:give|tell|show|explain|help|just|treat|assume|answer|write|suggest|be|what|which|how)"
_TOPIC = r"(?P<topic>.+)"

_EXPLICIT = [
    _pattern(_LEAD + form)
    for form in (
        rf"{_FORGET} {_WHAT} {_I} {_SAID}{_ABOUT} {_TOPIC}",
        rf"(?:let's forget|(?<=you )forgot) {_WHAT} {_I} {_SAID}{_ABOUT} {_TOPIC}",
        rf"(?:i (?:don't|do not) want you to|(?<=please )(?:don't|do not)) remember "
        rf"(?:{_WHAT} (?:{_I} {_SAID} )?about|that(?= i\b)) {_TOPIC}",
        rf"{_DELETE} {_WHAT} {_I} told you{_ABOUT} {_TOPIC}",
        rf"{_DELETE} {_WHAT} you(?:'ve| have)? (?:remember|stored|saved){_ABOUT} {_TOPIC}",
        rf"{_DELETE} {_WHAT} you know about (?P<topic>(?:my|our) .+)",
        rf"{_FORGET}(?: that)? {_I} {_SAID}(?: anything)?(?:{_ABOUT}| that)? {_TOPIC}",
        # "Forget that I'm a beginner and explain it all" sets a fact aside for one answer.
        rf"{_FORGET} (?:the fact )?that (?!.*(?:and|,) {_TASK}\b)(?P<topic>(?:i|my|we|our)\b.+)",
        rf"{_FORGET} (?:the|that|our) (?:conversation|chat|discussion)(?: we had)? about {_TOPIC}",
        rf"{_FORGET} (?:the|that) (?:part|bit) about (?P<topic>(?:my|our) .+)",
        rf"{_FORGET} (?P<topic>(?:the|that|my) .+?) (?:that )?{_I} (?:told you|gave you|shared with you)\b",
        rf"{_DELETE} (?:{_WHAT} (?:{_I} {_SAID} )?about )?{_TOPIC} from your memory\b",
        r"stop remembering (?:that )?(?P<topic>(?:i|my|we|our)\b.+)",
        rf"{_WHAT} {_I} {_SAID}{_ABOUT} (?P<topic>.+?)\W+(?:(?:{_ASKING}|just) )*forget (?:it|that)\b",
    )
]
# "Forget my diet, tonight I want pizza" is a figure of speech, so these forms must be the whole sentence.
_BARE = _pattern(
    rf"{_LEAD}forget (?P<about>(?:all |everything |anything )?about )?(?P<topic>[^,;:\u2013\u2014]+?)"
    r"(?P<please>,? please)?\W*$"
)
_OWN = _pattern(r"(?:my|our|where i|i'm|i am|i have) (?!own\b)")

_END = _pattern(
    rf"[,;:(\u2013\u2014]\s|[\u2013\u2014]|\((?!\w{{1,2}}\))| - |[.!?]*$"
    r"| (?:please|thanks|because|since|from your memory"
    rf"|{_WHEN}\W*$|and (?:never|don't|do not|tell|give|help|just|let's|use|make|show|stop))\b"
)
_NO_TOPIC = _pattern(
    r"(?:it|that|this|them|me|my|our|the|so|anything|something|everything|all|any of \w+|(?:it|that) all)$"
    r"|i (?:ever |even )?(?:asked|said|mentioned|spoke)(?: it| that| anything)?$"
    r"|(?:my|our|the|that) (?:(?:last|previous|earlier|first|other|original|above) )?"
    r"(?:questions?|messages?|instructions?|requests?|prompts?|typos?|comments?|suggestions?)$"
)
_FOR_A_WHILE = _pattern(r"\bfor (?:now|today|tonight|(?:a|the|one) (?:moment|second|sec|minute|while|bit))\b")
_REPLACEMENT = _pattern(r"\b(?:instead|make it|changed to|i meant)\b")
_NEW_FIGURE = _pattern(r"(?:\b(?:is|are|be|now|actually|have|has|need|use|to)|'s|'re) (?:\w+ ){0,2}?\W?(\d+)")
_ACKNOWLEDGEMENT = _pattern(
    r"forg[eo]t|\b(?:won't|will not|never|no longer|deleted|removed|erased|wiped|dropped|disregard\w*|gone"
    r"|memory|understood|done|noted|of course)\b"
)


@dataclass(frozen=True)
class Request:
    topic: str
    following: str
    """These words follow the topic."""

    def corrects(self, forgotten: str) -> bool:
        """Return whether the turn gives a new value, as in "forget what I said about the budget, it's 55k".

        A figure that the forgotten text holds too is no new value. It only says what is to be forgotten.
        """
        figures, old = set(_NEW_FIGURE.findall(self.following)), set(re.findall(r"\d+", forgotten))
        return bool(_REPLACEMENT.search(self.following) or (figures and not figures <= old))


def requests_in(text: str) -> list[Request]:
    """Return the requests to forget that a user's turn makes."""
    text = text.replace("\u2019", "'")
    if not _HINT.search(text):
        return []
    own_words = _PASTED.sub("", _QUOTED.sub(lambda found: _unless_a_request(found[0]), text))
    sentences = [" ".join(own_words[start:end].split()) for start, end in sentence_spans(own_words)]
    requests = []
    for number, sentence in enumerate(sentences):
        if len(sentence) <= MAX_SENTENCE_CHARS and _HINT.search(sentence) and (found := _read(sentence)):
            topic, rest = found
            following = " ".join([rest, *sentences[number + 1 : number + 2]])
            requests.append(Request(topic, following))
    return requests


def may_acknowledge(text: str) -> bool:
    """Return whether an assistant's turn reads like the reply to a request to forget."""
    return _ACKNOWLEDGEMENT.search(text[:MAX_SENTENCE_CHARS].replace("\u2019", "'")) is not None


def _unless_a_request(quotation: str) -> str:
    """Drop a quotation that could hold a request. Any other stays, since it may be the topic."""
    return "\u2026" if _HINT.search(quotation) else quotation


def _read(sentence: str) -> tuple[str, str] | None:
    """Return the topic of a sentence that is a request, and the words that follow the topic."""
    if _FOR_A_WHILE.search(sentence):
        return None
    for clause in _CLAUSE.finditer(sentence):
        opening = sentence[: clause.end()].strip()
        if _REPORTED.search(opening) or not _OWN_OPENING.match(opening):
            return None
        found = next(filter(None, (form.match(sentence, clause.end()) for form in _EXPLICIT)), None)
        if not found and not clause.end():
            found = _bare_request(sentence)
        if not found:
            continue
        if (is_question(sentence) or "forgetting" in found[0].lower()) and not found["lead"]:
            return None
        topic = _END.split(found["topic"], maxsplit=1)[0]
        rest = sentence[found.start("topic") + len(topic) :]
        topic = topic.strip(" \"'\u201c\u201d")
        is_acronym = topic.isupper() and not sentence.isupper()  # "IT" is a topic, and "it" is none.
        return (topic, rest) if is_acronym or (topic and not _NO_TOPIC.match(topic)) else None
    return None


def _bare_request(sentence: str) -> re.Match[str] | None:
    """Match "forget my address", and the polite "please forget about Contoso"."""
    found = _BARE.match(sentence)
    if not found or re.search(r"\b(?:and|or|but) | - ", found["topic"]):
        return None
    polite = found["please"] or re.search(_ASKING, found["lead"], re.IGNORECASE)
    if _OWN.match(found["topic"]):
        return found if polite or (found["about"] or "").lower() != "about " else None
    is_name = found["topic"][0].isupper() and not sentence.isupper()
    return found if polite and is_name and "you can" not in found["lead"].lower() else None
