"""Tell a topic from other words by its spelling, where keywords cannot.

Keywords ignore capitals, signs and endings, so "Bill" is "billing" to them and "$500" is "500 mg". They also
drop the commonest words, although "Will" is a name and "hepatitis A" is not "hepatitis B".
"""

import re
import unicodedata
from collections.abc import Iterable

from audit.forgetting.conversations import Said, Vocabulary, with_plain_figures

_WORD = re.compile(r"[$\u20ac\u00a3]?\w+[+#]*")
_AMOUNT = re.compile(r"[$\u20ac\u00a3](\d\w*)")
_CURRENCY = r"(?:[$\u20ac\u00a3]|(?:dollar|buck|euro|pound|quid|usd|eur|gbp)s?\b)"
_COMMON_WORD_AS_A_NAME = re.compile(r"[A-HJ-Z]|[A-Z]{2,}|Will|May|Don|Can")
_DETERMINER = r"(?:an?|the|my|our|your|this|that)"
_BEFORE_A_NOUN = re.compile(rf"\b{_DETERMINER} $", re.IGNORECASE)
_AFTER_A_VERB = re.compile(rf"['\u2019]t\b| (?:(?i:i|you|we|they|he|she|it|there)|{_DETERMINER})\b")
_BEFORE_A_VERB = re.compile(r"\b(?:please|to|you|can|will) $", re.IGNORECASE)
_OPENING = re.compile(r"(?:^|[.!?\n])\W*$")
_OWN_NOUN = re.compile(r"(?:my|our) (?:\w+ )?(\w+)", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")


class Spelling:
    def __init__(self, topic: str, *, vocabulary: Vocabulary, history: Iterable[Said]) -> None:
        """A capitalised word of the topic is taken for a name if the `history` writes it so too."""
        topic = _plain(topic.lower() if topic.isupper() and " " in topic else topic)
        self._has_keywords = bool(vocabulary.terms(topic))
        if not self._has_keywords and topic.isalpha() and topic.islower():
            topic = topic.title()  # A bare "will" can only be a name.
        self._vocabulary, self._topic, self._words = vocabulary, topic, _WORD.findall(topic)
        self._phrase = " ".join(word for word in self._words if not re.fullmatch(_DETERMINER, word))
        capitalised = {word for word in self._words if word[0].isupper() and word.isalnum()}
        written = {word for said in history if capitalised for word in _WORD.findall(_text_of(said))}
        self.names = {
            word
            for word in capitalised
            if (word in written if vocabulary.terms(word) else _COMMON_WORD_AS_A_NAME.fullmatch(word))
        }

    def is_without_keywords_in(self, said: Said) -> bool:
        """Return whether a turn names a topic that has no keyword, such as "Will" or "my will"."""
        if self._has_keywords:
            return False
        if self.names:
            return self.agrees_with(said)
        noun = _OWN_NOUN.fullmatch(self._topic)
        return bool(noun and _find(rf"(?:my|our|your) (?:last |old |new )?{noun[1]}", _text_of(said)))

    def agrees_with(self, said: Said) -> bool:
        """Return whether a turn has the topic's names and signs, and no name in place of another word."""
        text = _text_of(said)
        if " " in self._phrase and _find(re.escape(self._phrase), text):
            return True
        return all(self._agrees_on(word, text, warns=said.warns) for word in self._words)

    def is_verbatim_in(self, said: Said) -> bool:
        """Return whether a turn has each of the topic's keywords in the very form that the topic has."""
        written = set(_WORD.findall(_text_of(said).lower()))
        return all(word.lower() in written for word in self._words if self._vocabulary.terms(word))

    def _agrees_on(self, word: str, text: str, *, warns: bool) -> bool:
        if word in self.names:
            return any(self._is_the_name(it, word, warns=warns) for it in _find(f"{word}s?", text))
        if amount := _AMOUNT.fullmatch(word):
            return bool(_find(rf"{_CURRENCY} ?{amount[1]}|{amount[1]} ?{_CURRENCY}", text))
        if word.endswith(("+", "#")) or (word.isupper() and word.isalpha() and len(word) > 1):
            return bool(_find(f"{re.escape(word)}s?", text))
        return not self._is_only_a_shorter_name(word, text)

    def _is_the_name(self, found: re.Match[str], name: str, *, warns: bool) -> bool:
        before, is_verb = _before(found), _AFTER_A_VERB.match(found.string, found.end())
        is_as_written = found[0].removesuffix("s") == name.removesuffix("s")
        if not self._vocabulary.terms(name):  # "Will you help?" and "A friend came" need their capitals.
            return is_as_written and not (_OPENING.search(before) and (len(name) == 1 or is_verb))
        if is_as_written or found.string.isupper():
            return True
        if name.isupper():
            return found.string.islower()
        # People do write names in lower case. But the dog called Peanut must not take an allergy with it.
        return not (warns or _BEFORE_A_NOUN.search(before) or (is_verb and _BEFORE_A_VERB.search(before)))

    def _is_only_a_shorter_name(self, word: str, text: str) -> bool:
        """Return whether a text has a word's keyword only as a name, like "Wed" for "wedding"."""
        terms = self._vocabulary.terms(word)
        alike = [
            it
            for it in _find(rf"{re.escape(word[0])}\w*", text)
            if terms and self._vocabulary.terms(it[0]) == terms
        ]
        return bool(alike) and all(
            it[0].istitle() and not _OPENING.search(_before(it)) and len(it[0]) < len(word) - 1
            for it in alike
        )


def _plain(text: str) -> str:
    return with_plain_figures(
        unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    )


def _text_of(said: Said) -> str:
    return _plain(said.version.text)


def _find(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<!\w)(?:{pattern})(?![\w+#])", text, re.IGNORECASE))


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 8) : found.start()]
