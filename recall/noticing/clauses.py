"""Cut what a user says into clauses, and keep those that could state a fact. No embedder is needed."""

import re
from collections.abc import Iterator

from recall.sentences import is_question, sentence_spans

MAX_TURN_CHARS = 20_000
"""Only this much of a turn is read. People do not type more, so the rest was pasted."""
MAX_CLAUSES = 24
MAX_CLAUSE_CHARS = 320


def pattern(words: str) -> re.Pattern[str]:
    """Compile a pattern in which line breaks are ignored, and case does not matter."""
    return re.compile(re.sub(r"\n\s*", "", words), re.IGNORECASE)


_ROLE_PLAY = pattern(r"""\b(?:role[- ]?play|pretend|act as|in character|let's play|play the (?:role|part)
    |(?:in|for) (?:this|the|my|our) (?:story|game|scene|scenario|novel|campaign)\b|my character
    |(?:^|[.!] )you(?: are|'re) (?:an?|my|the) \w+(?: \w+)? and i\b|(?:^|[.!] )imagine
    |suppose (?:that )?(?:i|we)\b
    |let's say|hypothetical|rollenspiel|stell dir vor|juego de rol|imagina que|finge que|fais semblant
    |jeu de r[oô]le)""")
# Whatever follows one of these introductions is somebody else's text, or text to be worked on.
_PASTED = pattern(r"""\b(?:translate|proofread|rewrite|rephrase|summari[sz]e|edit|correct|fix|check
    |review|improve
    |reply to|respond to|said|says|wrote|writes|reads|sent|e-?mail from|message from|the following
    |here(?:'s| is)
    |example|traduce|traduis|übersetze)\b[^.!?:\n]{0,80}:(?=\s)
    |^(?:dear \w|from: |subject: |-+ ?(?:forwarded|original))|\n(?:dear \w|from: |subject: |---)""")
_QUOTED = re.compile(
    r"""["\u201c\u201e\u00ab\u300c][^"\u201c-\u201e\u00ab\u00bb\u300c\u300d]++"""
    r"""["\u201c\u201d\u00bb\u300d]"""
    r"""|(?<!\w)['\u2018]\w(?:[^'\n]|(?<=\w)'(?=\w)){1,300}'(?!\w)|^[ \t]*>.*""",
    re.MULTILINE,
)
_HIDDEN = "\ufffc"
_ASKING = r"""(?:(?:can|could|would|will|do|did|are) you|(?:can|could|should|do|am|shall) (?:i|we)
    |(?:how|what|which|where|why|who)(?:'s)?(?! (?:is my|i|makes|means)\b)|is (?:it|there|that|this)|any)\b"""
_BOUNDARY = pattern(rf"""(?:[,;]| -| ?\u2014) ?(?:(?:and|but|so|because|since|as|considering|given that
    |also) )*
    (?=(?:i|we)\b|{_ASKING}|\u00bf)| (?:and|but|so|because) (?=i (?:\w+ )?prefer\b)
    | (?:and|but) (?=i(?:'m| am| have| take| was diagnosed| live| work)\b)""")
_QUESTION = pattern(rf"^(?:(?:hmm|ok|okay|so|and|but)\W+)*(?:{_ASKING}|what|which|\u00bf)")
_POLITE_RULE = pattern(r"^(?:can|could|would|will) you (?:please )?(?:always|never|stop) (?!be\b)")
_STATEMENT = pattern(r"^(?:(?:hi|hey|hello|well|since|as|because|given that)\W+)?(?:i|we|my|our|always)\b")
_PREFERS = pattern(r"^i (?:\w+ )?prefer\b")
_REFERS_BACK = pattern(r"^i (?:\w+ )?prefer (?:it|them|this|that)\b")

_CONDITION = pattern(r"""^(?:(?:and|but|so|what|even) )?(?:if|assuming|supposing|say) (?:i|we|my)\b
    (?! (?:ever )?(?:ask|say|paste|send))|\b(?:says|said|told me|wrote|thinks|claims) (?:that )?(?:i|he
    |she|they)\b
    |(?<!don't )(?<!not )(?<!never )\bforget\b""")
_UNREAL = pattern(r"""^(?:\w+\W+)?i (?:wish|might|may|could|would(?! (?:rather|prefer|like you|always)))\b
    |\b(?:just this once|this time|for this one|for now)\b""")
OTHERS = r"""(?:friend|brother|sister|mother|father|mum|mom|dad|parent|aunt|uncle|cousin|boss|manager
    |colleague
    |co-?worker|neighbou?r|client|customer|guest|patient|roommate|flatmate|wife|husband|partner|son
    |daughter|kid
    |child|children|girlfriend|boyfriend|grand\w+|teacher|student|niece|nephew)s?"""
_OF_OTHERS = pattern(rf"""^(?:mi|meine?|mon|ma|mio|mia|meu|minha) (?:herman|amig|vecin|jefe|madre|padre
    |kolleg|freund
    |bruder|schwester|chef|mutter|vater|ami|frère|sœur|mère|père|fratell|sorell|irmã)|^(?:(?:and|but|so
    |also|btw|note that|well)\W+)?(?:(?:he|she|they|his|her|their)\b
    |(?:my|our|a|the) (?:\w+ )?{OTHERS}\b(?! and i\b|'s name| is (?:called|named)))""")

_FIRST_PERSON = pattern(r"\b(?:i|im|ive|me|my|mine|we|our)\b")
_STANDING = pattern(r"""\b(?:always|never|from now|from here on|going forward|in (?:the )?future
    |whenever|every time
    |by default|fan of)\b|^(?:\w+ ){0,2}(?:allerg(?:y|ic)|intolerant)\b|\b(?:your|all) (?:answers|replies
    |responses|messages)
    |^(?:please )?(?:be|stop|only|skip) """)
_ENGLISH = pattern(r"""\b(?:the|is|are|it|this|that|to|of|and|for|with|you|your|thanks?|please|what|how
    |yes|ok|okay
    |good|great|not|on|at|from|about|has|have|be|i'm|my|we|i(?= [a-z])|our|im|(?<=\w )me(?= \w+(?:ly
    |\W*$)))\b""")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]")
_CODE = re.compile(r"[{}=\\]|\w\(\)|^\s*(?:#|//)")


def clauses_of(text: str) -> list[str]:
    """Return the clauses in which the writer may be speaking of themselves, exactly as they were written."""
    plain = own_part(text)
    spans = (span for start, end in sentence_spans(plain) for span in _statements(plain, start, end))
    kept = (text[start:end] for start, end in spans if _could_be_fact(plain[start:end]))
    return list(dict.fromkeys(kept))[:MAX_CLAUSES]


def own_part(text: str) -> str:
    """Return a turn with its quotations hidden, and cut off where a role-play or pasted text begins."""
    # Every replacement keeps the length, so that a position in `plain` is also one in `text`.
    plain = plainly(text[:MAX_TURN_CHARS])
    if game := _ROLE_PLAY.search(plain):
        plain = plain[: max(plain.rfind(mark, 0, game.start() + 1) for mark in ".!?\n") + 1]
    plain = _QUOTED.sub(_hide_quotation, plain)
    if pasted := _PASTED.search(plain):
        plain = plain[: pasted.start()]
    return plain


def plainly(text: str) -> str:
    return text.replace("\u2019", "'")


def is_english(clause: str) -> bool:
    return any(words.search(clause) for words in (_ENGLISH, _STANDING))


def _hide_quotation(found: re.Match[str]) -> str:
    """Hide a quotation, unless it is only a name or a title."""
    is_name = len(found[0].split()) <= 4 and not _FIRST_PERSON.search(found[0]) and ">" not in found[0]
    return found[0] if is_name else _HIDDEN * len(found[0])


def _statements(plain: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the clauses of one sentence that ask nothing."""
    breaks = list(_BOUNDARY.finditer(plain, start, end))
    starts, ends = [start, *(each.end() for each in breaks)], [*(each.start() for each in breaks), end]
    for number, (first, last) in enumerate(zip(starts, ends, strict=True)):
        clause = plain[first:last]
        if _CONDITION.search(clause):  # A condition or a report also governs the clauses that follow it.
            return
        if _UNREAL.search(clause):
            continue
        asks = _QUESTION.match(clause) or (is_question(clause) and not (number and _PREFERS.match(clause)))
        if asks and not _POLITE_RULE.match(clause):
            continue
        if number and (
            _REFERS_BACK.match(clause) or len(plain[start : ends[number - 1]].split(maxsplit=3)) <= 3
        ):
            leads_in = not _QUESTION.match(before := plain[starts[number - 1] : ends[number - 1]])
            if leads_in and (_REFERS_BACK.match(clause) or not _STATEMENT.match(before)):
                first = starts[number - 1]
        if last - first > MAX_CLAUSE_CHARS:
            last = plain.rfind(",", first, first + MAX_CLAUSE_CHARS)
        if last > first:
            yield first, last - (plain[last - 1] == "?")


def _could_be_fact(clause: str) -> bool:
    if _HIDDEN in clause or _OF_OTHERS.match(clause) or _CODE.search(clause):
        return False
    if _UNSPACED.search(clause):
        return True
    if len(clause.split()) < 2:
        return False
    return bool(_FIRST_PERSON.search(clause) or _STANDING.search(clause)) or not is_english(clause)
