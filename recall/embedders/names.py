"""Parse an embedder's id, which is `provider/model` followed by options in the form of a URL's query.

Everything that changes the vectors is part of the id, so vectors from different set-ups are never compared.
"""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode

from recall.embedders.base import Model
from recall.embedders.errors import EmbedderMisconfigured

ModelT = TypeVar("ModelT", bound=Model)

LONGEST_ID = 400
MAX_DIMENSIONS = 16_000  # This is the most that pgvector can store.
POOLINGS = ("mean", "cls", "last", "max")


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def parse(value: str) -> float:
        try:
            number = kind(value)
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise ValueError(f"must be a {'whole ' if kind is int else ''}number from {low} to {high}")
        return number

    return parse


def _pooling(value: str) -> str:
    if value not in POOLINGS:
        raise ValueError(f"must be one of {', '.join(POOLINGS)}")
    return value


_COMMON: dict[str, Callable[[str], Any]] = {
    "floor": _within(float, -1, 1),
    "knee": _within(float, 0, 1),
    "window": _within(int, 16, 8000),
    "query_prefix": str,
    "passage_prefix": str,
}
_HOSTED = {**_COMMON, "dimensions": _within(int, 1, MAX_DIMENSIONS)}
OPTIONS = {
    "local": {**_COMMON, "pooling": _pooling, "file": str},
    "openai": _HOSTED,
    "mistral": _HOSTED,
    "compatible": _HOSTED,
}


@dataclass(frozen=True, slots=True)
class EmbedderName:
    provider: str
    model: str
    options: Mapping[str, Any]

    @classmethod
    def parse(cls, setting: str) -> "EmbedderName":
        path, _, query = setting.strip().partition("?")
        provider, _, model = path.partition("/")
        if len(setting) > LONGEST_ID or not setting.strip().isprintable():
            raise _invalid(f"an id is one line of at most {LONGEST_ID} characters")
        if provider not in OPTIONS or not model.strip():
            prefixes = ", ".join(f"{each}/" for each in OPTIONS)
            raise _invalid(f"give auto, or a model's name after one of {prefixes}")
        options = {}
        for option, value in parse_qsl(query, keep_blank_values=True):
            if option not in OPTIONS[provider]:
                raise _invalid(f"the options for {provider}/ are {', '.join(OPTIONS[provider])}")
            try:
                options[option] = OPTIONS[provider][option](value)
            except ValueError as error:
                raise _invalid(f"the option {option} {error}") from None
        return cls(provider, model, options)

    def __str__(self) -> str:
        query = urlencode(sorted(self.options.items()), safe=":/")
        return f"{self.provider}/{self.model}{'?' if query else ''}{query}"

    @property
    def is_folder(self) -> bool:
        return self.provider == "local" and self.model.startswith(("/", ".", "~"))

    def applied_to(self, model: ModelT) -> ModelT:
        return replace(model, **self.options)


def whole_setting(name: str, default: int) -> int:
    try:
        return int(_within(int, 1, 1_000_000)(os.environ.get(name) or str(default)))
    except ValueError as error:
        raise EmbedderMisconfigured(f"{name} {error}.") from None


def _invalid(advice: str) -> EmbedderMisconfigured:
    # The error does not repeat the value, because people paste keys into the wrong setting.
    return EmbedderMisconfigured(f"That is not a valid embedder (RECALLD_EMBEDDER): {advice}.")
