"""What the reader has to say about a file, and how much work the file has cost."""

from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.submit.limits import MAX_NOTICES, MAX_WORK, WORK_PER_JOB, WORK_TO_START


class Notices:
    """One notice for each place and topic, however many jobs share the cause."""

    def __init__(self) -> None:
        self._notices: dict[tuple[Place, str], Notice] = {}
        self._first_left_out: Place | None = None

    def add(self, place: Place, message: str, topic: str = "") -> None:
        key = (place, topic or message)
        if key in self._notices:
            return
        if len(self._notices) < MAX_NOTICES:
            self._notices[key] = Notice(place, message)
        else:
            self._first_left_out = self._first_left_out or place

    def in_order(self) -> list[Notice]:
        notices = sorted(self._notices.values(), key=lambda n: (n.place.file, n.place.line))
        if self._first_left_out:
            notices.append(Notice(self._first_left_out, f"only {MAX_NOTICES} notices are shown"))
        return notices


class Report:
    """Each job made earns more work, so a runaway file is stopped early."""

    def __init__(self) -> None:
        self.warnings = Notices()
        self.refusals = Notices()
        self.spent = 0
        self.jobs_made = 0

    def spend(self, units: int, place: Place) -> None:
        self.spent += units
        if self.spent > WORK_TO_START:
            self.expect(0, 0, place)

    def expect(self, units: int, jobs: int, place: Place) -> None:
        """Refuses now what would be refused after that much more work for that many more jobs."""
        allowed = WORK_TO_START + WORK_PER_JOB * (self.jobs_made + jobs)
        if self.spent + units > min(allowed, MAX_WORK):
            raise FormatError(
                place,
                "the jobs expand to too much text or too many files; "
                "simplify the macros or split the submission",
            )
