"""A clock for tests that take long, which the machine's speed does not move."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch


class SteadyClock:
    """It starts at the true time, and moves by `step` whenever it is read."""

    def __init__(self):
        self.time, self.step = datetime.now(UTC), timedelta(microseconds=100)

    def now(self, tz):
        self.time += self.step
        return self.time.astimezone(tz)

    def __instancecheck__(self, value):
        """It stands in for the class `datetime`."""
        return isinstance(value, datetime)


@contextmanager
def steady_clock():
    """Sets what `timezone.now` reads, and so reaches the defaults of fields too."""
    clock = SteadyClock()
    with patch("django.utils.timezone.datetime", clock):
        yield clock
