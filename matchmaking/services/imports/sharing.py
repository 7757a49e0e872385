"""Stores once what the slots of a machine, or the jobs of a submission, have in common."""

from collections.abc import Sequence

from matchmaking.models import Job, Machine, Slot, Submission
from matchmaking.services.bulk import batches, save_all

_ABSENT = object()


def share(parent: Machine | Submission, members: Sequence[Slot | Job]) -> None:
    """Cut the whole ads of unsaved `members` down to where they differ from their parent's.

    A member can override its parent's attribute but not lack it. So a saved parent gives such
    an attribute back to the members that it already has.
    """
    if parent.pk is None:
        parent.ad = dict(members[0].ad)
        for member in members[1:]:
            parent.ad = {k: v for k, v in parent.ad.items() if _same(v, member.ad.get(k, _ABSENT))}
    elif lacking := set().union(*(parent.ad.keys() - member.ad.keys() for member in members)):
        _hand_down(parent, {key: parent.ad.pop(key) for key in lacking})
    shared = parent.ad
    for member in members:
        member.ad = {k: v for k, v in member.ad.items() if not _same(v, shared.get(k, _ABSENT))}


def _same(one: object, other: object) -> bool:
    """To Python, 1 and 1.0 and True are equal."""
    if type(one) is not type(other) or one != other:
        return False
    return not isinstance(one, list | dict) or repr(one) == repr(other)


def _hand_down(parent: Machine | Submission, attributes: dict[str, object]) -> None:
    saved = parent.slots.all() if isinstance(parent, Machine) else parent.jobs.all()
    for keys in batches(saved.values_list("pk", flat=True)):
        members: Sequence[Slot | Job] = list(saved.filter(pk__in=keys))
        for member in members:
            member.ad = attributes | member.ad
        save_all(members, ["ad"])
    parent.save(update_fields=["ad"])
