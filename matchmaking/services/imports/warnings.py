"""What an import passed over. A fault that recurs is told once, with a count."""

from collections import Counter

from matchmaking.formats.errors import Notice, Place


class Warnings:
    def __init__(self) -> None:
        self._first: dict[str, Notice] = {}
        self._counts: Counter[str] = Counter()

    def add(self, notice: Notice) -> None:
        self._first.setdefault(notice.message, notice)
        self._counts[notice.message] += 1

    def skipped(self, place: Place, what: str, why: object) -> None:
        self.add(Notice(place, f"Skipped {what}: {why}."))

    def sentences(self) -> list[str]:
        return [
            f"{self._first[message]}{f' ({count:,} in all)' if count > 1 else ''}"
            for message, count in self._counts.items()
        ]
