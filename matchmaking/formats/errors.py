"""How a reader says what is wrong with a file."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Place:
    file: str
    line: int = 1
    column: int = 0  # from 1, where it is known

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")


@dataclass(frozen=True, slots=True)
class Notice:
    """Something in a file that its author should know about."""

    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class FormatError(Exception):
    """The file is refused. Readers raise nothing else for bad input."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(f"{place}: {message}")
        self.place = place
        self.message = message
