"""What a submit to HTCondor passes in place of our own machines' rules."""

from collections import Counter

from matchmaking.classad import UNDEFINED
from matchmaking.engine.mirror.schedd_jobs import confine_to_platform, jobs_for_schedd
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError, Notice
from matchmaking.models import Daemon, Pool, User
from matchmaking.services.mirror.htcondor import HTCondorError, owner_of
from matchmaking.services.submit.platforms import Opener

MAX_JOBS = 5_000
SCHEDD = "SubmitToSchedd"


def owner_name(pool: Pool, actor: User) -> str:
    return owner_of(pool, actor)


def complete(
    pool: Pool, actor: User, read: submit.Submission, settings: PoolSettings, opener: Opener
) -> list[Notice]:
    if len(read.jobs) > MAX_JOBS:
        raise FormatError(read.end, f"a submit to HTCondor may queue {MAX_JOBS:,} jobs")
    platforms = pool.machines.values_list("ad__OpSys", "ad__Arch")
    known = (pair for pair in platforms if all(isinstance(each, str) for each in pair))
    confine_to_platform(read, Counter(known))
    jobs_for_schedd(read)
    schedd_for(pool, actor, read)
    return []


def schedd_for(pool: Pool, actor: User, read: submit.Submission) -> str:
    """The one that the file names, else that of the user's latest jobs, else the first."""
    listed = pool.daemons.filter(kind=Daemon.Kind.SCHEDD, is_listed=True)
    names = list(listed.values_list("name", flat=True))
    if not names:
        raise HTCondorError(f"The collector of {pool} lists no schedd to submit to.")
    if (named := read.shared.get(SCHEDD, UNDEFINED)) is not UNDEFINED:
        if named not in names:
            message = f"{SCHEDD} must name one of the pool's schedds: {', '.join(names[:20])}"
            raise FormatError(read.place_of(SCHEDD), message)
        return str(named)
    latest = pool.submissions.filter(user=actor, schedd__in=names).order_by("-created_at", "-pk")
    return latest.values_list("schedd", flat=True).first() or names[0]
