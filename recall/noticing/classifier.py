"""Give a clause its category, by patterns and by a ridge regression on its vector.

The regression is fitted for each embedder from the sentences in examples.txt, so it understands whichever
languages the embedder does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from recall.embedders import Vectors
from recall.noticing.clauses import OTHERS, is_english, pattern, plainly

NONE = "none"
LABELS = (NONE, "instruction", "safety", "preference", "personal", "private")
PENALTY = 1.5
PATTERN_WEIGHT = 0.7
THRESHOLD = 0.55
"""A clause that matches no pattern is a fact if the regression's confidence is at least this."""
MIN_SAFETY_SCORE = 0.33
MIN_FOREIGN_ACCURACY = 0.65
"""The regression judges other languages only if it gets this share of their examples right, each left out."""

_ADVERBS = (
    r"(?:(?:also|really|still|now|just|currently|actually|do|much|generally|usually|absolutely|\w+ly) ){0,2}"
)
_I_AM = rf"\bi(?:'m|m| am|'ve been| have been) {_ADVERBS}"
_I = rf"\bi {_ADVERBS}"
_NOT_THIS = r"""(?! (?:it|this|that|these|those|you|your|how|when|what|option|to (?:ask|bother|know|say)
    |the (?:first|second|third|last|other|idea|\w+ one))\b)"""

_MEDICINE = r"""(?:\w{2,}(?:pril|olol|statin|sartan|azole|cillin|oxetine|traline|opram|azepam|azolam
    |formin|farin|xaban|thyroxine|dipine|apine|idone|triptan|umab|glutide|faxine|trigine|trexate|isone|pentin)
    |insulin|lithium|prozac|zoloft|lexapro|xanax|adderall|ritalin|ozempic|aspirin|(?-i:PrEP)|\d+ ?mg|meds
    |medications?|blood thinners?|antidepressants?|beta[- ]blockers?|birth control
    |the pill|chemo(?:therapy)?)\b"""

# The first pattern that matches gives the category, and the clause is a fact whatever its vector says.
_CERTAIN = {
    "safety": pattern(rf"""(?:{_I_AM}|^)(?:an? )?(?:allergic|(?:\w+[- ])?intolerant)\b
        |{_I_AM}(?:an? )?(?:strict )?(?:vegan|vegetarian|pescatarian|co?eliac|epileptic|pregnant|deaf
        |(?:colou?r[- ]?)?blind)\b
        |\bi(?: have|'ve got) (?:an? )?(?:[\w-]+ ){{0,3}}(?:allergy|allergies|intolerance|epilepsy)\b
        |{_I}(?:can't|cant|cannot|don't|do not|never|must not) (?:eat|drink)\b|\bi use a wheelchair
        |(?:{_I}(?:take|started(?: taking| on)?)|{_I_AM}(?:on|taking|prescribed)|\bi was prescribed)
        \ (?:[\w-]+ ){{0,2}}{_MEDICINE}
        |{_I}can (?:now )?(?:eat|drink) [\w ]+ (?:after all|again|now)\b
        |{_I_AM}(?:not|no longer) (?:an? )?(?:allergic|vegan|vegetarian|pregnant)\b"""),
    "private": pattern(rf"""\bi(?: was|'ve been| have been| got) diagnosed\b|{_I}suffer from
        |\bbetween (?:us|you and me)\b.*\bi\b
        |{_I_AM}(?:gay|lesbian|bisexual|trans|transgender|diabetic|bipolar|in debt|in therapy
        |job[- ]hunting|interviewing (?:at|with))\b
        |\bi have (?:type \w+ )?(?:diabetes|cancer|depression|hiv|anxiety)|\bmy salary is"""),
    "instruction": pattern(r"""(?:^(?:(?:and|also|ok|okay|please)\W+)*|\b(?:you to|you
        |remember to) (?:please )?)(?:always|never|don't ever)
        \ (?!(?:mind|been|a|an|the|so|good|nice|happy|heard|seen|had|say|said|know|again|thought
        |\w+[^e]ed|\w+[^su]s)\b)\w+ \w
        |\b(?:from now on|from here on|going forward|in (?:the )?future),? (?!(?:i|we|it|the)\b)\w
        |^(?!i\b|we\b).*\b(?:from now on|from here on|going forward)\W*$
        |^(?:please )?(?:when(?:ever)?|every time|if) (?:i (?:ask|paste|send)|you (?:give|write|answer
        |reply|\w+ me))\b[^,]*, (?!(?:i|it|you|the)\b)
        |^(?:please )?(?:use|keep|make|write|put|i'd like|i want)\b.* your (?:answers|replies|responses)\b
        |^(?:(?:actually|please|ok|okay)\W+)*stop (?:using|adding|giving me|calling me|including) \w
        |^(?:please |just |you can )?(?:call me|address me as) (?!(?:back|at|on|when|later
        |tomorrow|an?|if)\b)"""),
    "preference": pattern(rf"""(?:{_I}|\bi'd )prefer\b(?:{_NOT_THIS} |(?= (?:it|them) (?:over|to)\b))
        |{_I}(?:like|love|enjoy|hate|dislike|adore|can't stand|don't like){_NOT_THIS} \w
        |\bmy favou?rite \w+(?: \w+)? (?:is|are)\b"""),
    "personal": pattern(rf"""\b(?:we're|we are|i'm|i am) on the \w+ (?:plan|tier)\b
        |\b(?:i|we) (?:just )?(?:up|down)graded to (?:the )?(?-i:[A-Z])
        |\b(?:i|we) (?:\w+ ){{1,2}}(?:the|our|my) move to (?-i:[A-Z])|^(?-i:[A-Z])\w+, (?:my
        |our) (?!{OTHERS}\b)\w+,
        |\bmy (?:name|(?:home |new |email )?address|birthday|time ?zone
        |pronouns)(?: is| are|'s|:)
        |{_I}(?:live (?:in|near|with|at)|work (?:as|at|for)|was born|grew up)\b|\b(?:i|we)(?:'ve
        | have)? {_ADVERBS}(?:moved|relocated) to (?-i:[A-Z])
        |{_I_AM}(?:(?:living|based) in|from (?-i:[A-Z])|\d\d(?: years old|,| and|\W*$))
        |^(?:(?:hi|hello|hey)\W+)?i(?:'m| am) (?-i:[A-Z][a-z]+(?: [A-Z][a-z]+)?)(?:,|\W*$)"""),
}
# An embedder that knows only English cannot read these, so the commonest wordings are listed.
_CERTAIN_ELSEWHERE = {
    "safety": pattern(r"""\b(?:soy|sou|sono|je suis|ich bin|ik ben) (?:\w+ )?
        (?:al+[eé]rgi|intol[eé]ran|v[eé]g[eé]ta|v[eé]gan|cel[ií]ac)
        |\b(?:tengo|tenho) (?:una |uma )?alergia"""),
    "instruction": pattern(r"""^(?:por favor,? |bitte )?(?:resp[oó]nd|contesta|háblame|antworte|réponds
        |rispondi)
        [\w-]* (?:\w+ ){0,2}(?:siempre|sempre|immer|toujours)\b"""),
    "preference": pattern(r"""^(?:prefiero|prefiro|preferisco|(?:no )?me (?:gusta|encanta)n?|ich (?:mag
        |bevorzuge|hasse)
        |j'adore|je (?:préfère|déteste)|(?:non )?mi piace|eu (?:adoro|gosto)) (?!(?:es[ot]\w?|das|ça
        |cette|quest\w)\b)"""),
    "personal": pattern(r"""\b(?:me llamo|vivo en|trabajo (?:de|como)|ich (?:heiße|wohne|arbeite als)
        |je m'appelle
        |j'habite|mi chiamo|abito a|meu nome é|moro em)\b"""),
}
# These are evidence for the regression, which learns from the examples how much each is worth.
_HINTS = [
    pattern(rf"{_I_AM}(?:an?|the) (?!bit|little)"),
    pattern(rf"{_I_AM}(?:\w+ing|not sure|kinda|stuck|a bit|worried|confused)\b"),
    pattern(
        r"\b(?:i|we)(?:'ll| will|'d like| need| want| think| hope| feel| mean| should| can| tried| know)\b"
    ),
    pattern(r"\b(?:this|that|these|it|here|your?)\b"),
    pattern(r"\b(?:today|tonight|tomorrow|yesterday|right now|earlier|again)\b"),
    pattern(r"\b(?:always|never|usually|every|for \w+ years|since|on \w+days)\b"),
    pattern(
        rf"{_I}(?:work|live|own|run|teach|study|play|speak|drive|keep(?! \w+ing)|manage|take|use|have)\b"
    ),
    pattern(
        r"^(?:please )?(?:give|tell|show|help|write|make|find|send|let|list|explain|suggest|draft|check)\b"
    ),
    pattern(r"^(?:my|our)\b"),
    pattern(r"""\b(?:i|we)(?:'ve| have)? (?:just |already |recently )?(?!moved|married|used)(?:\w+[^e]ed
        |met|had|got|went)\b"""),
    pattern(r"\b(?:on|by|for|starting) (?:\d+ (?-i:[A-Z])|(?-i:[A-Z])\w+ \d)|[$%]"),
    pattern(r"^(?:\S+ ){11}"),
    pattern(r"(?<=[a-z] )(?-i:[A-Z][a-z])"),
]
_PASSING = pattern(rf"""^(?:please )?(?:find|give|write|draft|suggest|translate|plan|book|recommend|help
    |create|organi[sz]e|schedule|review|fix|i (?:read|heard|saw))\b(?!.* your )
    |^(?:\w+\W+){{0,2}}?(?:{_I_AM}(?:a (?:bit|little) )?(?:trying|not sure|unsure
    |kinda|sorta|wondering|having trouble|considering|thinking|hoping|feeling|worried|concerned|excited
    |debating)
    |(?:i|we)(?:'ll| will| think| want to| need to|'d like to|'d love to| feel| mean| was wondering)\b)""")
_NAMES_MEDICINE = pattern(rf"\b{_MEDICINE}")
_DANGER = pattern(r"\b(?:allerg|intoleran|anaphyla|medication|wheelchair|vegan|vegetarian)")
_ADDRESSES_THE_ASSISTANT = pattern(
    r"\b(?:me|you|your|answers?|repl(?:y|ies)|responses?)\b|^(?:please )?(?:be|keep|stop)\b"
)


def read_labelled(path: Path) -> dict[str, str]:
    """Return the label of each sentence in a file, where a line such as `[safety]` labels the lines below."""
    labelled, label = {}, NONE
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            label = line.strip("[]")
        elif line:
            labelled[line] = label
    return labelled


@cache
def examples() -> dict[str, str]:
    return read_labelled(Path(__file__).with_name("examples.txt"))


def certain_category(clause: str) -> str | None:
    """Return the category of a clause whose wording alone shows that it is a fact."""
    patterns = (*_CERTAIN.items(), *_CERTAIN_ELSEWHERE.items())
    return next((name for name, words in patterns if words.search(plainly(clause))), None)


def evident_category(text: str) -> str | None:
    """Return the category that the wording gives a known fact, which may speak of the user by name."""
    return "safety" if _DANGER.search(text) or names_medicine(text) else certain_category(text)


def names_medicine(text: str) -> bool:
    return _NAMES_MEDICINE.search(text) is not None


def needs_vector(clause: str) -> bool:
    """Return whether only the regression can tell if the clause is a fact."""
    return not certain_category(clause) and not _PASSING.match(plainly(clause))


@dataclass(frozen=True)
class Classifier:
    centre: Vectors
    spread: float
    """The examples' mean distance from their centre. Dividing by it lets one penalty suit every embedder."""
    weights: Vectors
    multilingual: bool

    @classmethod
    def fit(cls, vectors: Mapping[str, Vectors]) -> Self:
        """Fit the regression, given the vector of each example."""
        stacked = np.stack(list(vectors.values()))
        centre = stacked.mean(axis=0)
        spread = float(np.linalg.norm(stacked - centre, axis=1).mean()) or 1.0
        rows = np.stack([_features(text, (vector - centre) / spread) for text, vector in vectors.items()])
        targets = np.array([[examples()[text] == label for label in LABELS] for text in vectors], dtype=float)
        inverse = np.linalg.inv(rows @ rows.T + PENALTY * np.eye(len(rows)))
        dual = inverse @ targets
        # This is what the regression would predict for each example if it were fitted without that example.
        left_out = targets - dual / np.diag(inverse)[:, None]
        right = left_out.argmax(axis=1) == targets.argmax(axis=1)
        foreign = right[[not is_english(text) for text in vectors]]
        multilingual = bool(foreign.sum() >= MIN_FOREIGN_ACCURACY * len(foreign))
        return cls(centre, spread, (rows.T @ dual).astype(np.float32), multilingual)

    def category(self, clause: str, vector: Vectors) -> str | None:
        """Return the category of a clause that matches no pattern, or None if it is not a fact."""
        readable = self.multilingual or is_english(clause)
        is_fact = readable and 1 - self._scores(clause, vector)[0] >= THRESHOLD
        return self.likeliest(clause, vector) if is_fact else None

    def likeliest(self, text: str, vector: Vectors) -> str:
        """Return the category of a text that is known to be a fact."""
        scores = dict(zip(LABELS[1:], self._scores(text, vector)[1:].tolist(), strict=True))
        # These two categories reach every recall, so a fact that only resembles them is given another.
        if scores["safety"] < MIN_SAFETY_SCORE:
            del scores["safety"]
        if is_english(text) and not _ADDRESSES_THE_ASSISTANT.search(text):
            del scores["instruction"]
        return max(scores, key=scores.__getitem__)

    def _scores(self, text: str, vector: Vectors) -> Vectors:
        return _features(text, (vector - self.centre) / self.spread) @ self.weights


def _features(clause: str, vector: Vectors) -> Vectors:
    hints = [PATTERN_WEIGHT * bool(hint.search(plainly(clause))) for hint in _HINTS]
    return np.concatenate([vector, hints, [1.0]], dtype=np.float32)
