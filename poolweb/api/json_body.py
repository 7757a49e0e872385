"""Reading a request's JSON with a parser that bounds nesting and takes only what JSON allows."""

from typing import Any

from django.http import HttpRequest
from ninja.parser import Parser
from pydantic_core import from_json


class BadJsonError(ValueError):
    pass


class StrictParser(Parser):
    """Python's own takes NaN, half a surrogate pair, and nesting until the stack ends."""

    def parse_body(self, request: HttpRequest) -> Any:
        try:
            return from_json(request.body, allow_inf_nan=False, cache_strings=False)
        except ValueError as error:
            cause = str(error).replace("recursion limit exceeded", "nested over 200 deep")
            raise BadJsonError(f"The body cannot be read as JSON: {cause}.") from None
