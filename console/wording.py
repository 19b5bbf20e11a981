"""Put a problem into a screen's words. Its own words are for the API, whose fields a form may not have."""

import re
from collections.abc import Mapping

from recalld_core.errors import Problem

_ANOTHER_NAME = "Rename the file, or choose another collection."
_REWORDED = {
    "would_be_shared": f"A user or a case has a source of this name in this collection. {_ANOTHER_NAME}",
    "external_id_taken": f"Another kind of source has this name in this collection. {_ANOTHER_NAME}",
    "one_subject": "Choose a fact, or type a topic.",
}
"""The API's advice for the problems with these codes is to send a field that no form has."""
_QUOTED_NAME = re.compile(r"`(\w+)`")
_PLACE_IN_FIELD = re.compile(r"[.\[].*")


def causes_of(problem: Problem, labels: Mapping[str, str]) -> list[tuple[str | None, str]]:
    """Return each cause with the name of its field, or with None if `labels` does not have that field."""
    if problem.code in _REWORDED:
        return [(None, _REWORDED[problem.code])]
    if not problem.errors or str(problem) != str(Problem.of_fields(problem.errors)):
        return [(None, str(problem))]

    def labelled(quoted: re.Match[str]) -> str:
        return f"“{labels[quoted[1]]}”" if quoted[1] in labels else quoted[0]

    return [
        (field if field in labels else None, _QUOTED_NAME.sub(labelled, cause))
        for path, causes in problem.errors.items()
        for field in [_PLACE_IN_FIELD.sub("", path)]
        for cause in causes
    ]


def in_words(problem: Problem) -> str:
    """Return what to say about a problem where there is no form."""
    return " ".join(cause for _, cause in causes_of(problem, {}))
