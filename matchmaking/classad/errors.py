"""The language's two exceptions, and the limits behind them."""

MAX_LENGTH = 1_000_000  # characters in an expression
MAX_TOKENS = 200_000
MAX_NESTING = 160  # a chain such as a || b || c is one level, however long
MAX_DEPTH = 750  # nesting, added up over the attributes being evaluated
MAX_STEPS = 500_000
MAX_STRING = 1_000_000  # characters in a computed string
MAX_REGEX_SECONDS = 0.5
CHARACTERS_PER_STEP = 16

SLOW_REGEX = "A regular expression takes too long to match."


class ClassAdSyntaxError(ValueError):
    """The text is not ClassAd. `offset` counts characters from 0, `line` and `column` from 1."""

    def __init__(self, message: str, text: str, offset: int) -> None:
        super().__init__(message, text, offset)
        self.message = message
        self.text = text
        self.offset = offset
        self.line = text.count("\n", 0, offset) + 1
        self.column = offset - text.rfind("\n", 0, offset)

    def __str__(self) -> str:
        line = f"line {self.line}, " if "\n" in self.text else ""
        return f"{self.message} ({line}column {self.column})"


class BudgetExceeded(Exception):  # noqa: N818
    """An evaluation was stopped at a limit. The message is a sentence that says which."""


def check_string_size(size: int) -> None:
    if size > MAX_STRING:
        raise BudgetExceeded(f"The expression builds a string of over {MAX_STRING:,} characters.")
