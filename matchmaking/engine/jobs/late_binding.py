"""`$$(Name)`, `$$(Name:default)` and `$$([expression])`: text that waits for a job's slot."""

import re

from matchmaking.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    evaluate,
    parse,
    unparse,
)

REFERENCE = re.compile(r"\$\$\((?:\[(?P<expr>[^$]*?)\]|(?P<name>\w+)(?::(?P<default>[^$)]*))?)\)")


class UnboundError(Exception):
    pass


def bind_to_slot(text: str, job: ClassAd, slot: ClassAd) -> str:
    def bound(reference: re.Match[str]) -> str:
        try:
            if name := reference["name"]:
                value = "$$" if name == "DOLLARDOLLAR" else slot.evaluate(name, job)
            else:
                value = evaluate(parse(reference["expr"]), job, slot)
        except ClassAdSyntaxError as error:
            raise UnboundError(f"{reference[0]} does not parse: {error.message}") from None
        if value is not UNDEFINED and value is not ERROR:
            return value if isinstance(value, str) else unparse(value)
        if reference["default"] is None:
            raise UnboundError(f"{reference[0]} has no value on {slot.evaluate('Name')}.")
        return reference["default"]

    return REFERENCE.sub(bound, text)
