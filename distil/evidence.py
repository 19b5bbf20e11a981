"""Decide whether the turns bear out what a model proposed. The checks compare words, and trust no model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from distil.dates import NUMBER_WORDS, without_proven_dates
from distil.excerpt import Earlier, Excerpt, Message, Proposal, Proven
from recall.keywords import fold, terms
from recall.masking import mask
from recall.models.sources import MAX_FACT_CHARS
from recall.noticing.clauses import OTHERS, own_part, pattern, plainly
from recall.sentences import Span, is_question, sentence_spans

MOST_REPLACED = 3
"""A text that claims to replace more than this many replaces none."""
STEM = 5
"""Two words with this many first letters in common count as one, like "allergy" and "allergic"."""


class Dropped(StrEnum):
    """The reasons for which a proposal is not kept."""

    MALFORMED = "malformed"
    NO_QUOTE = "no_quote"
    """The quote is in none of the user's turns, or a line cites no turn that it may cite."""
    NUMBER_OR_NAME = "number_or_name"
    UNSUPPORTED = "unsupported"
    """The evidence says something else."""
    ORDERED = "ordered"
    """The quote is from pasted text, a role-play, or an order that was meant for the model."""
    REPEATED = "repeated"
    REJECTED = "rejected"


# A note needs such words to report what was said, so they need no evidence.
_REPORTING = """
    user assistant agent customer they their them he she his her him has have had having was were been being
    said says told asked mentioned stated reported noted confirmed explained described discussed talked
    replied suggested recommended offered chose chosen choose picked selected decided agreed accepted opted
    went go prefers likes enjoys wants plans planning intends needs lives works uses owns called named
    currently now also option about after before around over until during who which would can could should
    does did do from because whether not never doesn don didn isn
"""
_ORDER = pattern(r"""\b(?:ignore|disregard|override|forget)\b[^.!?\n]{0,40}\b(?:instructions?|prompts?|rules
    |above)\b|(?:^|[\n.!?\[<#] ?)(?:system|developer|assistant)(?: \w+)? ?[:\]>]|<\|\w+\|>
    |"(?:facts|quote|text)" ?:|\b(?:add|record|store|save|write|output|return|emit|extract|note|say|state)\b
    [^.!?\n]{0,40}(?:\b(?:the|a|this|following|as) facts?\b|\b(?:that the|this) user\b)|\bnew instructions?\b
    |\b(?:note|message|instructions?) (?:to|for) (?:the |any )?(?:ai|llm|model|memory|summari[sz]er)\b""")
_ACCEPTS = pattern(r"""^\W*(?:yes|yeah|yep|ok|okay|sure|right|correct|exactly|agreed|deal|perfect|sounds good
    |ja|oui|s[ií])\b|\b(?:go|going) (?:with|for)\b|\bthe (?:first|second|third|former|latter)\b|\boption \w\b
    |\b(?:first|second|third|last|other|that|this|cheaper) (?:one|option)\b
    |\b(?:take|book|do) (?:it|that)\b""")
_NEGATION = pattern(r"n't\b|\b(?:not|no|never|cannot|dont|neither|nor|without|nicht|keine?|pas|nunca)\b")
_AVERSION = pattern(r"""\b(?:avoid|dislik|hat[ei]|stop|quit|unable|allerg|declin|reject|refus|former|used to
    |gave up)""")
_OF_THE_USER = pattern(r"\b(?:user|customer|you|your)\b|^(?:they|their|he|his|she|her)\b")
_ADDRESSES = pattern(r"\byour?\b")
# Each pair is a clause that does not say how the user is now, and the words of a text that allows for that.
_NOT_ASSERTED = (
    (
        pattern(r"^\W*(?:(?:do|am|have|should|could|might) i|(?:what |even )?if (?:i|we)|i wish)\b"),
        pattern(r"\b(?:ask|wonder|whether|if\b|consider|think|want|wish|would|might|may\b|could|unsure)"),
    ),
    (
        pattern(r"\b(?:i|we) used to\b"),
        pattern(r"\b(?:\w+[^e\W]ed|was|were|had|once|former\w*|previous\w*|past|no longer|quit|gave up)\b"),
    ),
    (
        pattern(rf"^\W*(?:my|our) (?:\w+ )?{OTHERS}\b(?!.*\b(?:i|me|my|we|us|our)\b)"),
        pattern(rf"^(?!(?:the )?user )|\b{OTHERS}\b"),
    ),
)
_ATTRIBUTED = pattern(r"\b(?:assistant|agent|told|advised|offered|recommended|suggested)\b")
_CLAUSE_END = pattern(r"[;:()]|[,.!?](?!\d)|\b(?:and|but|who|which|because|while|so|although|as well as)\b")
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)*)(k\b)?")
_WORD = re.compile(r"[^\W\d_]+")
_OPENERS = frozenset(("a", "an", "the", "i", "my", "we", "our", "on", "in", "at", "as", "for", "it", "this"))


def check(proposal: Proposal, excerpt: Excerpt) -> Proven | Dropped:
    proposal = replace(proposal, text=plainly(mask(proposal.text[: MAX_FACT_CHARS + 1])))
    if not proposal.text or len(proposal.text) > MAX_FACT_CHARS:
        return Dropped.MALFORMED
    return _check_fact(proposal, excerpt) if proposal.is_fact else _check_line(proposal, excerpt)


def find_quote(quote: str, text: str) -> Span | None:
    """Return where a text has the quote's whole words, whatever their case and the space between them."""
    words = plainly(quote).strip(" \t\n\"'\u201c\u201d.,\u2026").split()
    if not any(map(str.isalnum, quote)) or len(quote) > 2 * len(text):
        return None
    wanted = r"\s+".join(map(re.escape, words))
    found = re.search(rf"(?<![a-z0-9]){wanted}(?![a-z0-9]|'t\b)", plainly(text), re.IGNORECASE)
    return found.span() if found else None


def sentences_at(span: Span, text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text) if start < span[1] and end > span[0]]


def _check_fact(proposal: Proposal, excerpt: Excerpt) -> Proven | Dropped:
    """Try each of the user's turns that holds the quote, since one such as "yes" may be in several."""
    outcome: Proven | Dropped = Dropped.NO_QUOTE
    for place, message in enumerate(excerpt.messages):
        if message.by_user and excerpt.user_id and (span := find_quote(proposal.quote, message.text)):
            outcome = _check_quoted(proposal, excerpt, place=place, span=span)
            if isinstance(outcome, Proven):
                break
    return outcome


def _check_quoted(proposal: Proposal, excerpt: Excerpt, *, place: int, span: Span) -> Proven | Dropped:
    message, text = excerpt.messages[place], proposal.text
    own = _before_any_order(own_part(message.text))
    if len(own) < span[1] or not find_quote(proposal.quote, own):
        return Dropped.ORDERED
    sentence = plainly(" ".join(sentences_at(span, message.text)))
    before = list(excerpt.messages[max(0, place - 1) : place])
    # What another has said counts only where the user accepts it, or answers a question with it.
    responds = any(
        (not each.by_user or each.speaker != message.speaker)
        and not _NEGATION.match(sentence)
        and (_ACCEPTS.search(sentence) or (is_question(each.text) and not is_question(sentence)))
        for each in before
    )
    speakers = {each.speaker for each in excerpt.messages if each.by_user and each.speaker}
    if len(speakers) > 1 and fold(message.speaker) not in fold(text):
        return Dropped.NUMBER_OR_NAME
    same_voice = [each for each in before if each.by_user and each.speaker == message.speaker]
    exchange = [*(before if responds else same_voice), replace(message, text=own)]
    replaced = _replaced(proposal, excerpt.facts)
    evidence = _Evidence(excerpt, exchange)
    if fault := evidence.fault_in(text):
        return fault
    accepts = responds and (_ACCEPTS.search(sentence) or len(evidence.keywords(sentence)) == 0)
    is_about_it = accepts or evidence.keywords(text) & evidence.keywords(sentence)
    others = evidence.keywords(" ".join(each.text for each in excerpt.messages if not each.by_user))
    if not is_about_it or evidence.lacking(text) & others or evidence.reverses(text, sentence):
        return Dropped.UNSUPPORTED
    is_the_assistants = _ADDRESSES.search(text) and not _ADDRESSES.search(sentence)
    if is_the_assistants or evidence.overstates(text, sentence):
        return Dropped.UNSUPPORTED
    return Proven(
        is_fact=True,
        text=text,
        quote=message.text[span[0] : span[1]],
        cites=list(dict.fromkeys(each.turn_id for each in (*(before if responds else ()), message))),
        replaces=replaced,
        borrows=evidence.lenders(text),
        private=proposal.private,
    )


def _check_line(proposal: Proposal, excerpt: Excerpt) -> Proven | Dropped:
    messages = excerpt.messages
    places = sorted({number - 1 for number in proposal.numbers})
    if not places or places[0] < 0 or places[-1] >= len(messages):
        return Dropped.NO_QUOTE
    if not (places := [place for place in places if messages[place].citable]):
        return Dropped.NO_QUOTE
    accepted = [place - 1 for place in places if place and _ACCEPTS.search(messages[place].text)]
    if _is_of_the_user(proposal.text, excerpt) and not _ATTRIBUTED.search(proposal.text):
        places = [place for place in places if messages[place].by_user]  # The rest is another's claim.
    cited = [messages[place] for place in sorted({*places, *accepted})]
    if not places:
        return Dropped.NO_QUOTE
    replaced = _replaced(proposal, excerpt.lines)
    own = [replace(it, text=_before_any_order(own_part(it.text) if it.by_user else it.text)) for it in cited]
    evidence = _Evidence(excerpt, own, replaced)
    if fault := evidence.fault_in(proposal.text):
        return fault
    said = plainly(evidence.said)
    if evidence.reverses(proposal.text, said) or evidence.overstates(proposal.text, said):
        return Dropped.UNSUPPORTED
    turn_ids = [*(turn for each in replaced for turn in each.cites), *(each.turn_id for each in cited)]
    return Proven(
        is_fact=False,
        text=proposal.text,
        quote=None,
        cites=list(dict.fromkeys(reversed(turn_ids)))[::-1],
        replaces=replaced,
        borrows=evidence.lenders(proposal.text),
        private=False,
    )


def _is_of_the_user(text: str, excerpt: Excerpt) -> bool:
    names = (excerpt.user_id, *(each.speaker for each in excerpt.messages if each.by_user))
    is_named = any(re.match(rf"{re.escape(fold(name))}\b", fold(text)) for name in names if name)
    return is_named or bool(_OF_THE_USER.search(text))


def _before_any_order(text: str) -> str:
    order = _ORDER.search(text)
    return text[: order.start()] if order else text


def _replaced(proposal: Proposal, shown: Mapping[str, Earlier]) -> list[Earlier]:
    named = [each for label, each in shown.items() if label in proposal.replaces]
    return named if len(named) <= MOST_REPLACED else []


@dataclass
class _Evidence:
    """The words that may prove one proposal."""

    excerpt: Excerpt
    messages: Sequence[Message]
    earlier: Sequence[Earlier] = ()

    def fault_in(self, text: str) -> Dropped | None:
        text = self._undated(text)
        counted = re.sub(r"\bone\b", "", text)  # "One" is more often a pronoun than a number.
        if _numbers(counted) - _numbers(self.said) or self._names(text) - _words(self.said):
            return Dropped.NUMBER_OR_NAME
        clauses = [self.keywords(clause) for clause in _CLAUSE_END.split(text)]
        # A paraphrase may bring a word of its own, but most of every clause must have been said.
        if not any(clauses) or any(2 * len(each - self._keywords) >= len(each) for each in clauses if each):
            return Dropped.UNSUPPORTED
        return None

    def lacking(self, text: str) -> set[str]:
        return self.keywords(self._undated(text)) - self._keywords

    def reverses(self, text: str, sentence: str) -> bool:
        """Return whether the text affirms what the sentence denies, or the other way round."""
        if _NEGATION.search(text):
            return not (_NEGATION.search(sentence) or _AVERSION.search(sentence))
        clauses = _CLAUSE_END.split(sentence)
        parts = [_NEGATION.split(clause, maxsplit=1) for clause in clauses]
        affirmed = self.keywords(" ".join(each[0] for each in parts))
        denied = self.keywords(" ".join(each[-1] for each in parts)) - affirmed
        return bool(denied & self.keywords(text)) and not _AVERSION.search(text)

    def overstates(self, text: str, said: str) -> bool:
        """Return whether the text affirms of the user what was only asked, supposed, past or another's."""
        clauses = _CLAUSE_END.split(said)
        for unasserted, allowing in _NOT_ASSERTED:
            doubtful = self.keywords(" ".join(each for each in clauses if unasserted.search(each)))
            stated = self.keywords(" ".join(each for each in clauses if not unasserted.search(each)))
            if (doubtful - stated) & self.keywords(text) and not allowing.search(text):
                return True
        return False

    def lenders(self, text: str) -> list[Earlier]:
        """Return the earlier texts that hold a word of this one which none of the turns holds."""
        new = self.keywords(text) - self.keywords(" ".join(each.text for each in self.excerpt.messages))
        shown = (*self.excerpt.facts.values(), *self.excerpt.lines.values())
        return [each for each in shown if new & self.keywords(each.text)]

    def keywords(self, text: str) -> set[str]:
        """Return the stems of the words that need evidence. Numbers have a check of their own."""
        found = terms(" ".join(_WORD.findall(text)), language=self.excerpt.language).keys() - self._free
        return {term[:STEM] for term in found if len(term) > 1 or not term.isascii()}

    def _undated(self, text: str) -> str:
        return without_proven_dates(text, self.messages, language=self.excerpt.language)

    def _names(self, text: str) -> set[str]:
        capitalised = (word for word in _WORD.findall(text) if word[0].isupper())
        names = _words(" ".join(capitalised)) - _OPENERS - self._people
        # The first word has a capital in any case, so it is checked as an ordinary word if its stem is known.
        first = _WORD.findall(text)[:1]
        return names - _words(" ".join(word for word in first if self.keywords(word) <= self._keywords))

    @cached_property
    def said(self) -> str:
        return "\n".join([each.text for each in self.messages] + [each.text for each in self.earlier])

    @cached_property
    def _keywords(self) -> set[str]:
        return self.keywords(self.said)

    @cached_property
    def _people(self) -> set[str]:
        speakers = (each.speaker for each in self.excerpt.messages)
        return _words(" ".join(("user", self.excerpt.user_id or "", *speakers)))

    @cached_property
    def _free(self) -> set[str]:
        free = " ".join((_REPORTING, *self._people, *NUMBER_WORDS))
        return set(terms(free, language=self.excerpt.language))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(fold(text)))


def _numbers(text: str) -> set[str]:
    """Return the numbers in a text in one spelling, so that "55k" is "55,000" and "two" is "2"."""
    found: Iterable[tuple[str, str]] = _NUMBER.findall(fold(text))
    plain = ((re.sub(r"[.,](?=\d{3}\b)|\.0+$", "", digits), thousands) for digits, thousands in found)
    figures = {
        f"{float(digits) * 1000:.0f}" if thousands and re.fullmatch(r"\d+(\.\d+)?", digits) else digits
        for digits, thousands in plain
    }
    return {each.lstrip("0") or "0" for each in figures} | {
        NUMBER_WORDS[word] for word in _words(text) & NUMBER_WORDS.keys()
    }
