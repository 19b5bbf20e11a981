"""Parse a request's JSON body, within the size limit."""

import json
from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser

from recalld_core.errors import TooLarge


class JsonParser(BaseParser):
    """Parses JSON and lets NaN, NUL and lone surrogates through, so that the field that holds one can report
    it.
    """

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        assert parser_context is not None
        limit = settings.LIMITS.body_bytes
        if int(parser_context["request"].META["CONTENT_LENGTH"]) > limit:
            raise TooLarge(f"A JSON body can be at most {limit:,} bytes.")
        try:
            return json.loads(stream.read())
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None
        except ValueError as error:
            raise ParseError(f"The body is not valid JSON: {error}.") from None
