"""Tell when two facts say the same thing."""

import re

from recall.noticing.clauses import pattern, plainly

_FILLERS = pattern(r"""\b(?:(?:as|like) i (?:said|mentioned)|by the way|note that|remember(?: that)?
    |don't forget(?: that)?|a lot|very much|to go|really|also|just|still|again|actually|please|btw
    |do(?! not))\b""")


def wording(text: str) -> str:
    """Return a fact's words without case, punctuation or filler. Facts with one wording are repeats.

    Vectors are not compared, because "allergic to peanuts" and "allergic to walnuts" have nearly the same.
    """
    plain = plainly(text).casefold().replace("i'm", "i am").replace("don't like", "do not like")
    return " ".join(re.findall(r"[\w+#]+", _FILLERS.sub(" ", plain))) or text
