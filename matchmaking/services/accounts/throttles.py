"""Limits on guessing passwords and links, counted in the database for all web servers."""

import ipaddress
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import salted_hmac

from matchmaking.models import FailureCount
from matchmaking.services.errors import ServiceError

WINDOW = timedelta(minutes=15)


class ThrottledError(ServiceError):
    status = 429

    def __init__(self, wait: timedelta) -> None:
        self.seconds = max(1, math.ceil(wait.total_seconds()))
        minutes = math.ceil(self.seconds / 60)
        when = "a minute" if minutes == 1 else f"{minutes} minutes"
        super().__init__(f"There were too many failed tries. Try again in {when}.")


@dataclass(frozen=True)
class Throttle:
    subject: str
    failures: int  # that it allows in one window

    @property
    def key(self) -> str:
        """Keyed, since people type passwords into the field for the name."""
        return salted_hmac("throttle", ascii(self.subject), algorithm="sha256").hexdigest()


def password_throttles(*, username: str, address: str, known_browser: str = "") -> list[Throttle]:
    """A browser in which the user has signed in before counts alone, so none can lock it out."""
    if known_browser:
        return [Throttle(f"browser {known_browser}", 5)]
    network = _network(address)
    return [
        Throttle(f"pair {network} {username}", 5),
        Throttle(f"account {username}", 20),
        Throttle(f"address {network}", 50),
    ]


def link_throttles(*, address: str, known_browser: str = "") -> list[Throttle]:
    return [Throttle(f"links {known_browser or _network(address)}", 20)]


def provider_throttles(*, address: str) -> list[Throttle]:
    return [Throttle(f"provider {_network(address)}", 50)]


def present_password_throttles(*, username: str) -> list[Throttle]:
    return [Throttle(f"present {username}", 5)]


def _network(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        found = ipaddress.ip_address(address)
    except ValueError:
        return "unknown"
    if isinstance(found, ipaddress.IPv4Address):
        return str(found)
    return str(found.ipv4_mapped or ipaddress.ip_network((int(found), 64), strict=False))


@contextmanager
def guess(throttles: Sequence[Throttle]) -> Iterator[None]:
    """The block fails by raising, so no transaction may be open around it.

    It counts as a failure from the start, or many guesses at once would all get through.
    """
    # Row by row, since a statement that locks several could deadlock with `_count`.
    expired = FailureCount.objects.filter(expires_at__lte=timezone.now())
    for key in expired.values_list("pk", flat=True):
        expired.filter(pk=key).delete()
    counted = _count(throttles)
    yield
    for key in counted:
        FailureCount.objects.filter(pk=key, failures__gt=0).update(failures=F("failures") - 1)
        FailureCount.objects.filter(pk=key, failures=0).delete()


@transaction.atomic
def _count(throttles: Sequence[Throttle]) -> list[int]:
    """A refused try counts nowhere, so it neither lengthens a wait nor uses up another limit."""
    now, counted, waits = timezone.now(), [], []
    rows = FailureCount.objects.select_for_update()
    for throttle in throttles:
        row, _ = rows.get_or_create(key=throttle.key, defaults={"expires_at": now + WINDOW})
        counted.append(row.pk)
        if row.failures >= throttle.failures:
            waits.append(row.expires_at - now)
    if waits:
        raise ThrottledError(max(waits))
    rows.filter(pk__in=counted).update(failures=F("failures") + 1)
    return counted


def throttles_clear() -> None:
    FailureCount.objects.all().delete()
