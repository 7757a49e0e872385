"""Reading one daemon into a mirror, and noting how that went."""

import json
import logging
from collections import Counter
from datetime import datetime, timedelta

from django.db.models import Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from matchmaking import bridge
from matchmaking.models import Daemon, Pool
from matchmaking.services.errors import ServiceError
from matchmaking.services.imports.rows import Fields
from matchmaking.services.mirror.htcondor import access_to, connection_of
from matchmaking.services.mirror.jobs import JobMirror
from matchmaking.services.mirror.priorities import priorities_store
from matchmaking.services.mirror.rows import Ad, fields_of, left_out
from matchmaking.services.mirror.slots import SlotMirror
from matchmaking.services.pools import any_pool_locked

logger = logging.getLogger(__name__)

# For a long answer. The library itself gives up on a silent daemon after 20 to 60 seconds.
SECONDS = 300
FIRST_HISTORY = 10_000
MOST_HISTORY = 100_000
MOST_SCHEDDS = 500
FAULT = "Its answer could not be stored. The server's log has the cause."


class Reader:
    """Use one for each reading of the same daemon, and those after the first are cheap."""

    def __init__(self, daemon: Daemon) -> None:
        self._key = daemon.pk
        self._slots, self._jobs = SlotMirror(), JobMirror(daemon.name)

    def read(self, pool: Pool) -> timedelta:
        """Returns how long to rest, which is longer for a daemon that is slow to read."""
        rows = Daemon.objects.filter(pk=self._key)
        daemon, began = rows.get(), timezone.now()
        interval = timedelta(seconds=connection_of(pool).refresh_seconds)
        readers = {"collector": self._collector, "schedd": self._schedd}
        try:
            warning = readers.get(daemon.kind, self._negotiator)(pool, daemon, began)
        except (bridge.BridgeError, ServiceError) as error:
            rows.update(error=str(error))
            return interval
        except Pool.DoesNotExist:
            raise
        except Exception:
            logger.exception("Cannot mirror the %s of %s", daemon, pool)
            rows.update(error=FAULT)
            return interval
        took = timezone.now() - began
        rest = max(interval, 2 * took)
        rows.update(
            read_at=Greatest(Coalesce("read_at", Value(began)), Value(began)),
            due_at=timezone.now() + 1.5 * rest + 2 * took,
            error="",
            warning=warning,
        )
        return rest

    def _collector(self, pool: Pool, daemon: Daemon, began: datetime) -> str:
        with bridge.call_each(access_to(pool), "reading.slots", seconds=SECONDS) as lines:
            _daemons_list(pool, json.loads(next(lines)), began)
            self._slots.write(pool, lines, began)
        return left_out("slot", self._slots.skipped)

    def _schedd(self, pool: Pool, daemon: Daemon, began: datetime) -> str:
        most = MOST_HISTORY if daemon.history_mark else FIRST_HISTORY
        request = {"address": daemon.address, "version": daemon.version}
        wanted = {**request, "since": daemon.history_mark, "most": most}
        before = self._jobs.versions(pool)
        with bridge.call_each(access_to(pool), "reading.jobs", wanted, SECONDS) as lines:
            history = json.loads(next(lines))
            self._jobs.write(pool, lines, before)
        Daemon.objects.filter(pk=daemon.pk).update(history_mark=history["newest"])
        warnings = [left_out("job", self._jobs.skipped)]
        if history["error"]:
            warnings.append(str(bridge.BridgeError(f"Its history is unread: {history['error']}")))
        if history["ended"] >= MOST_HISTORY:
            warnings.append(f"Only the last {MOST_HISTORY:,} jobs that ended were read.")
        return " ".join(warnings).strip()

    def _negotiator(self, pool: Pool, daemon: Daemon, began: datetime) -> str:
        ad = bridge.call(
            access_to(pool), "reading.priorities", {"address": daemon.address}, SECONDS
        )
        priorities_store(pool, ad, began)
        return ""


def _daemons_list(pool: Pool, listed: dict[str, list[Ad]], now: datetime) -> None:
    """One that the collector has dropped stays, as do its data, until an admin forgets it."""
    schedds = [fields_of(ad, now) for ad in listed["schedd"][:MOST_SCHEDDS]]
    found: dict[tuple[str, str], Fields] = {
        (Daemon.Kind.SCHEDD, name): each for each in schedds if (name := each.name("Name"))
    }
    for ad in listed["negotiator"][:1]:
        found[Daemon.Kind.NEGOTIATOR, ""] = fields_of(ad, now)
    domains = Counter(filter(None, (each.text("UidDomain", 200) for each in schedds)))
    with any_pool_locked(pool.pk):
        others = pool.daemons.exclude(kind=Daemon.Kind.COLLECTOR)
        others.update(is_listed=False)
        for (kind, name), fields in found.items():
            place = {
                "address": fields.text("MyAddress"),
                "version": fields.text("CondorVersion", 200),
            }
            if not others.filter(kind=kind, name=name).update(is_listed=True, **place):
                Daemon.objects.create(pool=pool, kind=kind, name=name, **place)
        if domains:
            Pool.objects.filter(pk=pool.pk).update(domain=domains.most_common(1)[0][0])
