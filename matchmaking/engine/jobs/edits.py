"""What an edit changes in a queued job. It passes the checks of a submit."""

import re
from collections.abc import Mapping

from matchmaking.classad import ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.engine.jobs.admission import KEPT_BY_SERVER, admit_ad
from matchmaking.engine.jobs.platforms import (
    DECLARING_KEYS,
    Origin,
    Source,
    declared,
    platform_attributes,
)
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit import job_arguments, job_environment
from matchmaking.formats.submit.inputs import DECIDING_KEYS

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")


def check_name(name: str) -> None:
    """Raises FormatError, whose place is the attribute."""
    if not _NAME.fullmatch(name):
        problem = "does not name an attribute; use letters, digits and _"
    elif name.lower() in KEPT_BY_SERVER:
        problem = "is kept by the server, and cannot be set"
    elif name.lower() in (*DECIDING_KEYS, "shouldtransferfiles"):
        problem = "decides the job's input files, which are fixed at submit"
    else:
        return
    raise FormatError(Place(name), f"{name[:200]} {problem}")


def edited(job: ClassAd, changes: Mapping[str, Stored], settings: PoolSettings) -> ClassAd:
    """The changes and what follows from them, with `job` as parent. Raises FormatError."""
    ad = ClassAd(changes, job)
    admit_ad(ad, job.text("Owner"), settings, Place)
    if "requestmemory" in ad.own:
        ad["MemoryRequestIsDefault"] = False
    if not ad.own.keys().isdisjoint(("args", "arguments", "env", "environment")):
        _check_quoting(ad)
    if not ad.own.keys().isdisjoint(DECLARING_KEYS):
        origin = declared(ad, Place) or Origin((), Source.DECLARED)
        if "jobplatform" not in ad.own and (source := job.text("JobPlatformSource")):
            origin = origin._replace(source=Source(source))
        ad.update(platform_attributes(ad, origin, Place))
    return ad


def _check_quoting(ad: ClassAd) -> None:
    try:
        job_arguments(ad)
        job_environment(ad)
    except ValueError as error:
        raise FormatError(Place("Arguments"), str(error)) from None
