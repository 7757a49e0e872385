"""What lint reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CONTEXT = 60


@dataclass(frozen=True, slots=True)
class Fix:
    """`replacement` takes the place of the finding's characters; `recipe` is a recipe's slug."""

    label: str
    replacement: str | None = None
    recipe: str | None = None


class Excerpt(NamedTuple):
    before: str
    marked: str
    after: str


@dataclass(frozen=True, slots=True)
class Finding:
    """About `text[start:end]`, where `text` is as typed. An error makes it unusable."""

    code: str
    severity: Literal["error", "warning"]
    start: int
    end: int
    message: str
    fix: Fix | None = None
    text: str = field(default="", repr=False)

    @property
    def excerpt(self) -> Excerpt:
        """The characters, with some of their line on each side."""
        before = self.text[: self.start].rpartition("\n")[2]
        after = self.text[self.end :].partition("\n")[0]
        return Excerpt(
            before if len(before) <= CONTEXT else f"...{before[-CONTEXT:]}",
            self.text[self.start : self.end],
            after if len(after) <= CONTEXT else f"{after[:CONTEXT]}...",
        )

    @property
    def advice(self) -> str:
        """The message and the fix, as plain sentences."""
        return f"{self.message} {self.fix.label}." if self.fix else self.message

    def fixed(self) -> str:
        """The text with the replacement made, if there is one."""
        if self.fix is None or self.fix.replacement is None:
            return self.text
        return self.text[: self.start] + self.fix.replacement + self.text[self.end :]
