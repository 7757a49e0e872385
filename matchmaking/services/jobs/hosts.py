"""Finding jobs by the machine where they run or last ran."""

from django.db import connection
from django.db.models import Q
from django.db.models.lookups import Exact, IContains, In

from matchmaking.models import Pool
from matchmaking.models.jobs import HAS_RUN, Host

MOST_LISTED = 500

# It hops along the index job_host, a step for each machine, where DISTINCT would read every job.
_HOSTS_MENTIONING = """
WITH RECURSIVE hosts(name) AS (
    SELECT '' UNION ALL SELECT (
        SELECT min(split_part(slot_name, '@', -1)) FROM matchmaking_job
        WHERE pool_id = %s AND slot_name > '' AND split_part(slot_name, '@', -1) > name
    ) FROM hosts WHERE name IS NOT NULL
) SELECT name FROM hosts WHERE strpos(upper(name), upper(%s)) > 0 LIMIT %s
"""


def ran_on(name: str) -> Q:
    """By a machine's whole name, or a slot's."""
    on_host = HAS_RUN & Q(Exact(Host("slot_name"), name.rpartition("@")[2]))
    return on_host & (Q(slot_name=name) | Q(slot_name__endswith=f"@{name}"))


def host_mentions(pool: Pool, word: str) -> Q:
    """By any part of a machine's name, which may have the slot's before it, as in slot3@node."""
    part = word.rpartition("@")[2]
    on_hosts = Q(IContains(Host("slot_name"), part))
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_HOSTS_MENTIONING, [pool.pk, part, MOST_LISTED + 1])
            names = [name for (name,) in cursor.fetchall()]
        if len(names) <= MOST_LISTED:
            on_hosts = Q(In(Host("slot_name"), names))
    return HAS_RUN & on_hosts & Q(slot_name__icontains=word)
