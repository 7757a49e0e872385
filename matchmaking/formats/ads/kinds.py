"""What an ad describes, told from its attributes."""

import re
from collections import defaultdict
from enum import StrEnum

from matchmaking.classad import ClassAd, Expr, Value

_NUMBERED = re.compile(r"(.*\D)(\d{1,9})", re.ASCII)


class Kind(StrEnum):
    SLOT = "slot"
    JOB = "job"
    SUBMITTER = "submitter"
    PRIORITIES = "priorities"  # all submitters in one ad: Name1, Priority1, Name2 ...


_BY_TYPE = {"machine": Kind.SLOT, "slot": Kind.SLOT, "job": Kind.JOB, "accounting": Kind.SUBMITTER}
_BY_ATTRIBUTE = {
    "numsubmittors": Kind.PRIORITIES,
    "priorityfactor1": Kind.PRIORITIES,
    "priorityfactor": Kind.SUBMITTER,
    "procid": Kind.JOB,
    "jobstatus": Kind.JOB,
    "state": Kind.SLOT,
    "slotid": Kind.SLOT,
}


def kind_of(ad: ClassAd) -> Kind | None:
    """None for the ads of daemons, and for anything else."""
    stated = ad.lookup("mytype")
    if isinstance(stated, str) and stated:
        return _BY_TYPE.get(stated.lower())
    return next((kind for key, kind in _BY_ATTRIBUTE.items() if key in ad.own), None)


def split_priorities(ad: ClassAd) -> list[ClassAd]:
    """The one ad of `condor_userprio -long`, as `-modular` would have printed it."""
    numbered: defaultdict[int, dict[str, Value | Expr]] = defaultdict(dict)
    for name, value in ad.own_items():
        if found := _NUMBERED.fullmatch(name):
            numbered[int(found[2])][found[1]] = value
    return [ClassAd(numbered[number]) for number in sorted(numbered)]
