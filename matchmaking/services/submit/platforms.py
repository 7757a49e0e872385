"""Finding the platform of each job that is submitted."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import IO

from matchmaking.classad import ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.engine.jobs.platforms import (
    DECLARING_KEYS,
    Origin,
    Source,
    declared,
    platform_attributes,
)
from matchmaking.engine.platforms import PlatformRules, platform_of
from matchmaking.formats import submit
from matchmaking.formats.errors import Notice
from matchmaking.formats.executables import Platform, platforms_of
from matchmaking.formats.submit.inputs import DECIDING_KEYS
from matchmaking.models import Pool

PLATFORM_KEYS = (*DECIDING_KEYS, *DECLARING_KEYS, "shouldtransferfiles")

# Opens an input by its path, or gives None if it has not been uploaded yet.
Opener = Callable[[str], AbstractContextManager[IO[bytes] | None]]


def platforms_set(
    pool: Pool, read: submit.Submission, rules: PlatformRules, opener: Opener
) -> list[Notice]:
    """Completes the ads in place, and returns further warnings. Raises FormatError."""
    finder = _Finder(pool, read, rules, opener)
    shared = finder.attributes(read.shared)
    for job in read.jobs:
        if not job.own.keys().isdisjoint(PLATFORM_KEYS):
            own = finder.attributes(job)
            job.update({k: v for k, v in own.items() if v != shared[k] or k.lower() in job.own})
    read.shared.update(shared)
    return list(finder.warnings)


class _Finder:
    def __init__(
        self, pool: Pool, read: submit.Submission, rules: PlatformRules, opener: Opener
    ) -> None:
        self._pool, self._read, self._rules, self._opener = pool, read, rules, opener
        self.warnings: set[Notice] = set()
        self._of_program = cache(self._read_header)

    def attributes(self, job: ClassAd) -> dict[str, Stored]:
        place_of = self._read.place_of
        origin = declared(job, place_of) or self._found(job)
        attributes = platform_attributes(job, origin, place_of)
        is_confined = attributes["PlatformSuits"] is not True
        if origin.source == Source.POOL and is_confined and len(self._present) > 1:
            usual = f"the pool's usual platform, {attributes['JobPlatform']}"
            message = (
                f'this is taken to be for {usual}; if not, name another or "any" in +JobPlatform'
            )
            self.warnings.add(Notice(place_of("Cmd"), message))
        return attributes

    def _found(self, job: ClassAd) -> Origin:
        programs = (path for _, path, role in self._read.inputs(job) if role == "executable")
        return next(map(self._of_program, programs), None) or self._usual

    def _read_header(self, path: str) -> Origin | None:
        with self._opener(path) as file:
            if file is None:
                return Origin((), Source.UNREAD)
            platforms = tuple(platforms_of(file))
        return Origin(platforms, Source.EXECUTABLE) if platforms else None

    @cached_property
    def _usual(self) -> Origin:
        """The commonest has no release, so that old machines get scripts too."""
        usual = self._rules.usual
        commonest = tuple(platform for platform, _ in self._present.most_common(1))
        return Origin(commonest if usual is None else usual, Source.POOL)

    @cached_property
    def _present(self) -> Counter[Platform]:
        """Machines that have left count only if all have."""
        reported = self._pool.machines.exclude(reported_at=None)
        kinds = reported.values_list("hardware__opsys", "hardware__arch")
        return Counter(platform_of(*kind) for kind in kinds.filter(has_left=False) or kinds)
