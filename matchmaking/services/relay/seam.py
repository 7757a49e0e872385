"""Where a service's path divides, and the terms on which a request waits for HTCondor."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from matchmaking.models import Pool, User
from matchmaking.services.audit import audit
from matchmaking.services.mirror.htcondor import HTCondorError, UnansweredError
from matchmaking.services.mirror.refresh import refresh_request

SECONDS = 10.0
# A frozen daemon keeps each thread until its deadline, so most threads may never wait for one.
MOST_WAITING, MOST_WAITING_FOR_A_POOL = 6, 4
TURN_SECONDS = 1.0

Rest = ParamSpec("Rest")
Result = TypeVar("Result")
Step = Callable[Concatenate[Pool, Rest], Result]

_waiting = threading.Semaphore(MOST_WAITING)
_waiting_for: defaultdict[int, threading.Semaphore] = defaultdict(
    lambda: threading.Semaphore(MOST_WAITING_FOR_A_POOL)
)


def relayed(for_mirror: Step[Rest, Result]) -> Callable[[Step[Rest, Result]], Step[Rest, Result]]:
    def divide(for_own: Step[Rest, Result]) -> Step[Rest, Result]:
        @wraps(for_own)
        def step(pool: Pool, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Result:
            return (for_mirror if pool.is_mirror else for_own)(pool, *args, **kwargs)

        return step

    return divide


@contextmanager
def asking(actor: User, pool: Pool, deed: str) -> Iterator[None]:
    """Around the calls that do the deed, such as "hold 12.0". It audits what goes wrong."""
    with _turn(pool):
        try:
            yield
        except UnansweredError as error:
            audit(actor, "htcondor.unanswered", deed, pool, error=str(error))
            refresh_request(pool)
            raise UnansweredError(
                f"{error} It is unknown whether it will still {deed}; "
                "the pages will show that once it answers again."
            ) from None
        except HTCondorError as error:
            audit(actor, "htcondor.refused", deed, pool, error=str(error))
            raise HTCondorError(f"Could not {deed}. {error}") from None


@contextmanager
def _turn(pool: Pool) -> Iterator[None]:
    with ExitStack() as held:
        for turns in (_waiting_for[pool.pk], _waiting):
            if not turns.acquire(timeout=TURN_SECONDS):
                raise HTCondorError(
                    "Too many requests are waiting for HTCondor, so nothing was sent. "
                    "Try again in a few seconds."
                )
            held.callback(turns.release)
        yield
